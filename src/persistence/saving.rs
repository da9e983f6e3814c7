//! Writing `dump.rdb` on request, and putting everything on disk at the end.

use std::sync::Arc;

use super::disk::Replacement;
use super::jobs::BUSY_WAIT;
use super::{Bookmark, Dead, Result, Snapshot, StorageError, Store};
use crate::keyspace::{Claim, Txn};

/// The answer to a request for a snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Begun {
    /// Its instant is the request's. It is the save with this number.
    Now(u64),
    AlreadySaving,
    /// A rewrite or a full sync is in the way.
    Busy,
}

impl Store {
    /// In an exclusive transaction. `None` while another snapshot is being taken.
    fn begin_marked(&self, txn: &mut Txn, dead: Dead) -> Option<Snapshot> {
        let mut snapshot = Snapshot::begin(&self.engine, txn, dead)?;
        // Earlier writes of the same EXEC are in the data, and not yet in the stream.
        if !txn.has_effects() {
            snapshot.mark(self.appender.log.ask_follower(|follower| follower.bookmark()).flatten());
        }
        Some(snapshot)
    }

    /// In an exclusive transaction that has changed nothing.
    pub(crate) fn begin_save(&self, txn: &mut Txn) -> Begun {
        // They may want the state.
        txn.wait_out_others();
        self.update(|state| {
            if state.save.started.is_some() {
                return Begun::AlreadySaving;
            }
            let is_free = state.is_open && !state.is_busy();
            let Some(snapshot) = is_free.then(|| self.begin_marked(txn, self.dead())).flatten() else {
                return Begun::Busy;
            };
            state.handed_over = Some(snapshot);
            state.save.start();
            Begun::Now(state.save.ended + 1)
        })
    }

    /// `None` while it is being written.
    #[cfg(feature = "server")]
    pub(crate) fn outcome_of_save(&self, number: u64) -> Option<Result> {
        let save = &self.state.lock().save;
        (save.ended >= number).then(|| save.outcome())
    }

    /// Takes a snapshot as soon as one can be, and waits until it is on disk.
    pub(crate) fn save(&self) -> Result {
        let number = loop {
            if let Begun::Now(number) = self.begin_save(&mut self.engine.lock(&Claim::exclusive())) {
                break number;
            }
            std::thread::sleep(BUSY_WAIT);
        };
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.save.ended < number);
        state.save.outcome()
    }

    /// Syncs the log, or without one takes a snapshot.
    pub(crate) fn make_durable(&self) -> Result {
        let settings = self.settings();
        if !settings.append_only {
            return self.save();
        }
        let synced = self.appender.sync();
        let lost = self.appender.failure().map(|cause| std::io::Error::new(cause.kind(), cause));
        lost.map_or(synced, Err).map_err(StorageError::io(&settings.log_folder()))
    }

    /// Ends a save that has been started.
    pub(super) fn write_snapshot(&self, snapshot: Snapshot) -> Result {
        let (settings, changes) = (self.settings(), snapshot.changes());
        let outcome = self.claim_folder().and_then(|()| {
            let file = Replacement::begin(&*self.disk, &settings.folder, &settings.snapshot_name);
            let written = file.and_then(|mut file| {
                snapshot.write(&mut file, settings.format, &self.saving).and_then(|()| file.commit())
            });
            written.map(drop).map_err(StorageError::io(&settings.snapshot_path()))
        });
        self.update(|state| {
            state.save.end("The snapshot", &outcome);
            if outcome.is_ok() {
                (state.saved_at, state.saved_changes) = (self.engine.now(), changes);
            }
        });
        outcome
    }

    /// Puts everything on disk, with a snapshot if `save` says so or else if there are save points. Nothing
    /// can change until the result is dropped. After a failure the store carries on as before.
    pub(crate) fn close(&self, save: Option<bool>) -> Result<Option<Txn<'_>>> {
        let (was_open, settings) =
            self.update(|state| (std::mem::take(&mut state.is_open), Arc::clone(&state.settings)));
        let save = save.unwrap_or(!settings.save_points.is_empty());
        if was_open {
            self.cancel_jobs();
        }
        if !was_open || !save && !settings.append_only {
            return Ok(None);
        }
        let closed = self.rewrite_if_lacking().and_then(|()| {
            let mut txn = self.engine.lock(&Claim::exclusive());
            txn.wait_out_others();
            let bookmark = self.appender.log.ask_follower(|follower| follower.last_bookmark()).flatten();
            self.end_log(bookmark.as_ref()).map_err(StorageError::io(&settings.log_folder()))?;
            // Replicas that resume must hear of each dead key's removal, after the restart.
            let dead = if bookmark.is_some() { Dead::Keep } else { self.dead() };
            if save { self.save_at_once(&mut txn, dead) } else { Ok(()) }.map(|()| Some(txn))
        });
        self.update(|state| state.is_open = closed.is_err());
        closed
    }

    fn end_log(&self, bookmark: Option<&Bookmark>) -> std::io::Result<()> {
        self.appender.sync()?;
        bookmark.map_or(Ok(()), |bookmark| self.appender.annotate(&bookmark.annotation()))
    }

    fn cancel_jobs(&self) {
        while self.state.lock().is_busy() {
            self.engine.cancel_capture();
            std::thread::sleep(BUSY_WAIT);
        }
    }

    /// Writes a snapshot on this thread, in place of any that is under way. No job may start meanwhile.
    pub(super) fn save_at_once(&self, txn: &mut Txn, dead: Dead) -> Result {
        loop {
            if let Some(snapshot) = self.begin_marked(txn, dead) {
                self.update(|state| state.save.start());
                return self.write_snapshot(snapshot);
            }
            self.engine.cancel_capture();
            std::thread::sleep(BUSY_WAIT);
        }
    }
}
