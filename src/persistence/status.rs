//! What only the server asks of the store: its state for INFO, and work that nobody waits for.

use super::jobs::Job;
use super::{Dead, Result, StorageError, Store};
use crate::keyspace::{Txn, UnixMs};

pub(crate) struct Status {
    pub(crate) save: Job,
    pub(crate) rewrite: Job,
    /// A rewrite is running, or about to.
    pub(crate) is_rewriting: bool,
    /// One is wanted, and must wait.
    pub(crate) is_rewrite_waiting: bool,
    pub(crate) saved_at: UnixMs,
    pub(crate) saved_changes: u64,
    /// Keys written, of how many.
    pub(crate) progress: (u64, u64),
    /// Keys kept, and keys found dead.
    pub(crate) loaded_keys: (u64, u64),
    pub(crate) log_is_failing: bool,
    pub(crate) log_bytes: u64,
    pub(crate) log_base_bytes: u64,
    pub(crate) log_unwritten_bytes: u64,
}

impl Store {
    pub(crate) fn status(&self) -> Status {
        let state = self.state.lock();
        let is_rewriting =
            state.rewrite.started.is_some() || state.save.started.is_none() && self.is_rewrite_due(&state);
        Status {
            save: state.save.clone(),
            rewrite: state.rewrite.clone(),
            is_rewriting,
            is_rewrite_waiting: !is_rewriting && (state.rewrite.is_scheduled || self.lacks_log(&state)),
            saved_at: state.saved_at,
            saved_changes: state.saved_changes,
            progress: if self.engine.is_capturing() { self.saving.get() } else { (0, 0) },
            loaded_keys: state.loaded_keys,
            log_is_failing: self.appender.failure().is_some(),
            log_bytes: self.appender.total_bytes(),
            log_base_bytes: state.log_base_bytes,
            log_unwritten_bytes: self.appender.unwritten_bytes(),
        }
    }

    pub(crate) fn schedule_save(&self) {
        self.update(|state| state.save.is_scheduled = true);
    }

    pub(crate) fn schedule_rewrite(&self) {
        self.update(|state| state.rewrite.is_scheduled = true);
    }

    /// Returns the job as it was.
    pub(crate) fn cancel_save(&self) -> Job {
        self.update(|state| {
            let before = state.save.clone();
            state.save.is_scheduled = false;
            before.started.inspect(|_| self.engine.cancel_capture());
            before
        })
    }

    /// In the exclusive transaction that has installed other data: the log no longer leads to it, so it is
    /// made anew, and without one a snapshot is due. Until then a restart finds the old data.
    pub(crate) fn data_replaced(&self, txn: &mut Txn) {
        self.appender.detach(txn);
        self.update(|state| {
            state.save.is_scheduled |= !state.settings.append_only && !state.settings.save_points.is_empty();
        });
    }

    /// In an exclusive transaction, saves if `save` and then loads the snapshot. `None` while a job is
    /// running.
    pub(crate) fn reload(&self, txn: &mut Txn, save: bool) -> Option<Result> {
        let is_free = |state: &super::State| state.is_open && !state.is_busy() && !self.engine.is_capturing();
        self.update(|state| is_free(state).then(|| state.is_open = false))?;
        let reloaded = self.reload_alone(txn, save);
        self.update(|state| state.is_open = true);
        Some(reloaded)
    }

    fn reload_alone(&self, txn: &mut Txn, save: bool) -> Result {
        // A key that went without a DEL in the log would live on in a replay or a replica.
        let (settings, dead) = (self.settings(), if txn.is_journaled() { Dead::Keep } else { self.dead() });
        if save {
            self.save_at_once(txn, dead)?;
        }
        let missing = || StorageError::io(&settings.snapshot_path())(std::io::ErrorKind::NotFound.into());
        self.install(txn, self.load_snapshot_file(&settings, dead)?.ok_or_else(missing)?);
        if !save {
            self.data_replaced(txn);
        }
        Ok(())
    }
}
