//! Snapshots and rewrites: when they are due, and running them one at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::disk::FolderLock;
use super::saving::Begun;
use super::{Result, Snapshot, Storage, StorageError, Store};
use crate::keyspace::UnixMs;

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
    pub(super) fn start(&mut self) {
        (self.is_scheduled, self.started) = (false, Some(Instant::now()));
    }

    pub(super) fn end(&mut self, what: &str, outcome: &Result) {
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

    pub(super) fn outcome(&self) -> Result {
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
    pub(super) handed_over: Option<Snapshot>,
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

enum Task {
    Save(Snapshot),
    Rewrite,
    StopLog,
}

impl Store {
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

    fn stop_log(&self) {
        let _ = self.appender.sync();
        if let Some(mut txn) = self.exclusive() {
            self.appender.detach(&mut txn);
            self.appender.forget_failure();
        } else {
            std::thread::sleep(BUSY_WAIT);
        }
    }
}
