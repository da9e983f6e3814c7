//! Snapshots and rewrites: when they are due, and running them one at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::disk::{FolderLock, Replacement};
use super::{Dead, Result, Snapshot, Storage, StorageError, Store};
use crate::keyspace::{Claim, Txn, UnixMs};

/// How often the log's growth is looked at, and the save points.
const LOG_TICK: Duration = Duration::from_millis(100);
const SAVE_TICK: Duration = Duration::from_secs(1);
/// A job that failed is tried again after this, doubled with each failure in a row up to a limit.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// How soon a job looks again for the keyspace to be free.
pub(super) const BUSY_WAIT: Duration = Duration::from_millis(2);

/// One kind of job, past and present.
#[derive(Clone, Default)]
pub(crate) struct Job {
    pub(crate) is_scheduled: bool,
    pub(crate) started: Option<Instant>,
    /// How many have ended, well or badly.
    pub(crate) ended: u64,
    pub(crate) last_duration: Option<Duration>,
    pub(crate) failures_in_a_row: u32,
    last_error: Option<StorageError>,
    retry_at: Option<Instant>,
}

impl Job {
    fn start(&mut self) {
        (self.is_scheduled, self.started) = (false, Some(Instant::now()));
    }

    fn end(&mut self, what: &str, outcome: &Result) {
        self.ended += 1;
        self.last_duration = self.started.take().map(|started| started.elapsed());
        self.last_error = outcome.clone().err();
        match outcome {
            Ok(()) => {
                (self.failures_in_a_row, self.retry_at) = (0, None);
                tracing::info!(ms = self.last_duration.unwrap_or_default().as_millis(), "{what} is on disk");
            }
            Err(error) if error.is_cancellation() => tracing::info!("{what} was cancelled"),
            Err(error) => {
                let wait = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures_in_a_row));
                self.retry_at = Some(Instant::now() + wait.min(LAST_RETRY));
                self.failures_in_a_row += 1;
                tracing::error!(%error, "{what} failed");
            }
        }
    }

    fn outcome(&self) -> Result {
        self.last_error.clone().map_or(Ok(()), Err)
    }

    fn may_retry(&self) -> bool {
        self.retry_at.is_none_or(|at| at <= Instant::now())
    }
}

pub(super) struct State {
    pub(super) settings: Arc<Storage>,
    pub(super) folder_lock: Option<FolderLock>,
    /// No job starts until the files are loaded, or while they are being closed.
    pub(super) is_open: bool,
    pub(super) stopping: bool,
    /// Begun by another thread, for ours to write.
    handed_over: Option<Snapshot>,
    pub(super) save: Job,
    pub(super) rewrite: Job,
    pub(super) saved_at: UnixMs,
    pub(super) saved_changes: u64,
    /// The log's size after it was last loaded or rewritten.
    pub(super) log_base_bytes: u64,
    /// How many keys the last load kept, and how many it found dead.
    pub(super) loaded_keys: (u64, u64),
}

impl State {
    pub(super) fn new(settings: Storage, now: UnixMs) -> State {
        State {
            settings: Arc::new(settings),
            folder_lock: None,
            is_open: false,
            stopping: false,
            handed_over: None,
            save: Job::default(),
            rewrite: Job::default(),
            saved_at: now,
            saved_changes: 0,
            log_base_bytes: 0,
            loaded_keys: (0, 0),
        }
    }

    pub(super) fn save_failure_stops_writes(&self) -> Option<&StorageError> {
        let applies = self.settings.failed_save_stops_writes && !self.settings.save_points.is_empty();
        self.save.last_error.as_ref().filter(|_| applies && self.save.failures_in_a_row > 0)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.save.started.or(self.rewrite.started).is_some()
    }
}

/// The answer to a request for a snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Begun {
    /// Its instant is the request's. It is the save with this number.
    Now(u64),
    AlreadySaving,
    /// A rewrite or a full sync is in the way.
    Busy,
}

enum Task {
    Save(Snapshot),
    Rewrite,
    StopLog,
}

impl Store {
    /// In an exclusive transaction that has changed nothing.
    pub(crate) fn begin_save(&self, txn: &mut Txn) -> Begun {
        // They may want the state.
        txn.wait_out_others();
        self.update(|state| {
            if state.save.started.is_some() {
                return Begun::AlreadySaving;
            }
            let is_free = state.is_open && !state.is_busy();
            let Some(snapshot) = is_free.then(|| Snapshot::begin(&self.engine, txn, self.dead())).flatten()
            else {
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

    /// The body of its thread.
    pub(super) fn run_jobs(&self) {
        while let Some(task) = self.next_task() {
            match task {
                Task::Save(snapshot) => _ = self.write_snapshot(snapshot),
                Task::Rewrite => _ = self.finish_rewrite(),
                Task::StopLog => self.stop_log(),
            }
        }
    }

    fn next_task(&self) -> Option<Task> {
        let mut state = self.state.lock();
        loop {
            if let Some(snapshot) = state.handed_over.take() {
                return Some(Task::Save(snapshot));
            } else if state.stopping {
                return None;
            } else if !state.is_open || state.is_busy() {
                self.changed.wait(&mut state);
            } else if !state.settings.append_only && self.appender.is_in_use() {
                return Some(Task::StopLog);
            } else if self.is_rewrite_due(&state) {
                state.rewrite.start();
                return Some(Task::Rewrite);
            } else if !self.begin_save_if_due(&mut state) {
                self.rest(&mut state);
            }
        }
    }

    fn rest(&self, state: &mut MutexGuard<State>) {
        // The state was let go while the save points were looked at, so a notification may have been missed.
        let has_work = state.stopping
            || state.handed_over.is_some()
            || state.save.is_scheduled
            || state.rewrite.is_scheduled;
        match state.settings.append_only || self.appender.is_in_use() {
            _ if has_work => _ = self.changed.wait_for(state, BUSY_WAIT),
            true => _ = self.changed.wait_for(state, LOG_TICK),
            false if state.settings.is_automatic() => _ = self.changed.wait_for(state, SAVE_TICK),
            false => self.changed.wait(state),
        }
    }

    /// Whether the log is wanted and must be made anew from memory.
    pub(super) fn lacks_log(&self, state: &State) -> bool {
        state.settings.append_only && !self.appender.is_sound()
    }

    pub(super) fn is_rewrite_due(&self, state: &State) -> bool {
        let (settings, size) = (&state.settings, self.appender.total_bytes());
        let growth_percent = size.saturating_sub(state.log_base_bytes) * 100 / state.log_base_bytes.max(1);
        let has_grown = self.appender.is_sound()
            && size > settings.rewrite_min_bytes
            && (1..=growth_percent).contains(&settings.rewrite_growth_percent);
        state.rewrite.is_scheduled || (has_grown || self.lacks_log(state)) && state.rewrite.may_retry()
    }

    fn begin_save_if_due(&self, state: &mut MutexGuard<State>) -> bool {
        let elapsed_seconds = (self.engine.now() - state.saved_at).max(0) as u64 / 1000;
        let has_failed = state.save.failures_in_a_row > 0;
        let reached =
            state.settings.save_points.iter().filter(|point| has_failed || point.seconds <= elapsed_seconds);
        let enough = reached
            .map(|point| if has_failed { 0 } else { state.saved_changes.saturating_add(point.changes) })
            .min();
        let (enough, is_scheduled) = (enough.filter(|_| state.save.may_retry()), state.save.is_scheduled);
        MutexGuard::unlocked(state, || {
            let is_due = is_scheduled || enough.is_some_and(|enough| self.engine.changes() >= enough);
            let txn = is_due.then(|| self.exclusive()).flatten();
            txn.is_some_and(|mut txn| matches!(self.begin_save(&mut txn), Begun::Now(_)))
        })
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

    /// Ends a rewrite that has been started.
    fn finish_rewrite(&self) -> Result {
        let outcome = self.claim_folder().and_then(|()| self.rewrite());
        if let Err(error) = &outcome
            && !error.is_cancellation()
            && self.lacks_log(&self.state.lock())
        {
            self.appender.fail(std::io::Error::other(error.clone()));
        }
        self.update(|state| state.rewrite.end("The rewritten log", &outcome));
        outcome
    }

    /// For a thread that has the store to itself.
    pub(super) fn rewrite_if_lacking(&self) -> Result {
        let is_lacking = self.update(|state| self.lacks_log(state).then(|| state.rewrite.start()));
        is_lacking.map_or(Ok(()), |()| self.finish_rewrite())
    }

    fn stop_log(&self) {
        let _ = self.appender.sync();
        if let Some(mut txn) = self.exclusive() {
            self.appender.detach(&mut txn);
            self.appender.forget_failure();
        } else {
            std::thread::sleep(BUSY_WAIT);
        }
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
            self.appender.sync().map_err(StorageError::io(&settings.log_folder()))?;
            if save { self.save_at_once(&mut txn, self.dead()) } else { Ok(()) }.map(|()| Some(txn))
        });
        self.update(|state| state.is_open = closed.is_err());
        closed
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
            if let Some(snapshot) = Snapshot::begin(&self.engine, txn, dead) {
                self.update(|state| state.save.start());
                return self.write_snapshot(snapshot);
            }
            self.engine.cancel_capture();
            std::thread::sleep(BUSY_WAIT);
        }
    }
}
