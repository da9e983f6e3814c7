//! Moving the log into the append-only file, and saying when a write may be acknowledged.
//!
//! Whoever is about to acknowledge writes puts them in the file first, one system call for a whole batch.
//! Syncs happen on a thread of their own, each for everyone who waits by then.
//!
//! A failed write is taken back and tried again. A failed sync *spoils* the file, because the kernel may have
//! dropped the pages, and only a rewrite mends that. Writes are refused meanwhile.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::{Condvar, Mutex};

use super::AppendFsync;
use super::disk::Appendable;
use super::log::{KEPT_BUFFER_BYTES, Log, Position};
use crate::keyspace::{Engine, Modes, Txn};

/// How often the thread writes what nobody waits for, such as expiries, and retries after a failure.
const TICK: Duration = Duration::from_millis(100);
const SYNC_PERIOD: Duration = Duration::from_secs(1);
/// How long a writer waits for another's turn at the file before it leaves the work to the thread.
const TURN_PATIENCE: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Tail {
    file: Option<Arc<dyn Appendable>>,
    len: u64,
    /// Taken from the log, up to `end`.
    unwritten: Vec<u8>,
    end: Position,
    /// A failed write may have left something beyond `len`.
    is_ragged: bool,
}

/// Those who wait for the thread's next round.
#[derive(Default)]
struct Queue {
    wakers: Vec<Waker>,
    wants_sync: bool,
    stopping: bool,
}

pub(crate) struct Appender {
    engine: Arc<Engine>,
    pub(super) log: Arc<Log>,
    fsync: AtomicCell<AppendFsync>,
    /// The kernel tells only one of two concurrent syncs of a failure. Taken before `tail`.
    syncing: Mutex<()>,
    tail: Mutex<Tail>,
    /// The manifest lists the file, so a restart would load it.
    is_live: AtomicBool,
    is_spoilt: AtomicBool,
    written: AtomicU64,
    synced: AtomicU64,
    /// Of all the log's files.
    total_bytes: AtomicU64,
    failure: Mutex<Option<Arc<io::Error>>>,
    /// Odd during a failure.
    failures_begun_and_ended: AtomicU64,
    queue: Mutex<Queue>,
    queued: Condvar,
}

/// Taken before some work, to tell afterwards whether it wrote.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    own_commits: u64,
    failures: u64,
}

#[cfg(feature = "server")]
impl Turn {
    /// For work that reports a write which another thread made for it.
    pub(crate) const WROTE: Turn = Turn { own_commits: u64::MAX, failures: 0 };
}

/// What some work's results must wait for.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    position: Position,
    pub(crate) wrote: bool,
}

pub(crate) enum Durability {
    Reached,
    Pending,
    Failed(Arc<io::Error>),
}

impl Appender {
    pub(super) fn new(engine: Arc<Engine>, log: Arc<Log>, fsync: AppendFsync) -> Appender {
        Appender {
            engine,
            log,
            fsync: AtomicCell::new(fsync),
            syncing: Mutex::default(),
            tail: Mutex::default(),
            is_live: AtomicBool::default(),
            is_spoilt: AtomicBool::default(),
            written: AtomicU64::default(),
            synced: AtomicU64::default(),
            total_bytes: AtomicU64::default(),
            failure: Mutex::default(),
            failures_begun_and_ended: AtomicU64::default(),
            queue: Mutex::default(),
            queued: Condvar::new(),
        }
    }

    #[inline]
    pub(crate) fn begin_turn(&self) -> Turn {
        Turn { own_commits: Log::own_commits(), failures: self.failures_begun_and_ended.load(SeqCst) }
    }

    /// `None` if the results of the work since `turn`, on this thread, may be shown at once.
    #[inline]
    pub(crate) fn end_turn(&self, turn: Turn) -> Option<Receipt> {
        if !self.is_live.load(SeqCst) {
            return None;
        }
        // Writes are refused throughout a failure, so whatever was logged then is a read's expiry.
        let was_refusing =
            turn.failures % 2 == 1 && turn.failures == self.failures_begun_and_ended.load(SeqCst);
        let wrote = turn.own_commits != Log::own_commits() && !was_refusing;
        (wrote || self.fsync.load() == AppendFsync::Always)
            .then(|| Receipt { position: self.log.end(), wrote })
    }

    /// After `Pending`, the waker is woken when it is worth asking again.
    pub(crate) fn check(&self, receipt: Receipt, waker: impl FnOnce() -> Waker) -> Durability {
        let needs_sync = self.fsync.load() == AppendFsync::Always;
        let is_reached =
            || (if needs_sync { &self.synced } else { &self.written }).load(SeqCst) >= receipt.position;
        if !needs_sync
            && !is_reached()
            && let Some(mut tail) = self.tail.try_lock_for(TURN_PATIENCE)
        {
            let _ = self.write(&mut tail);
        }
        if is_reached() {
            return Durability::Reached;
        }
        match self.failure() {
            Some(cause) if receipt.wrote => Durability::Failed(cause),
            None if self.is_live.load(SeqCst) => {
                self.enqueue(waker(), needs_sync);
                Durability::Pending
            }
            _ => Durability::Reached,
        }
    }

    /// [`Appender::end_turn`] and [`Appender::check`], for a thread that may sleep.
    pub(crate) fn settle(&self, turn: Turn) -> Result<(), Arc<io::Error>> {
        struct Sleeper(Thread);

        impl Wake for Sleeper {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let Some(receipt) = self.end_turn(turn) else { return Ok(()) };
        loop {
            match self.check(receipt, || Arc::new(Sleeper(thread::current())).into()) {
                Durability::Reached => return Ok(()),
                Durability::Failed(cause) => return Err(cause),
                Durability::Pending => thread::park(),
            }
        }
    }

    /// Whether a restart after a power cut would have the log up to `position`. If not, a sync is asked for,
    /// and unless the file is failing or not yet live the waker hears of it.
    #[cfg(feature = "server")]
    pub(crate) fn is_synced(&self, position: Position, waker: impl FnOnce() -> Waker) -> bool {
        let is_synced = self.is_sound() && self.synced.load(SeqCst) >= position;
        if !is_synced && self.is_sound() && self.failure().is_none() {
            self.enqueue(waker(), true);
        }
        is_synced
    }

    /// As [`Appender::is_synced`], without asking for a sync.
    #[cfg(feature = "server")]
    pub(crate) fn has_synced(&self, position: Position) -> bool {
        self.is_sound() && self.synced.load(SeqCst) >= position
    }

    fn enqueue(&self, waker: Waker, wants_sync: bool) {
        let mut queue = self.queue.lock();
        queue.wakers.push(waker);
        queue.wants_sync |= wants_sync;
        self.queued.notify_one();
    }

    /// The body of its thread.
    pub(super) fn run(&self) {
        let mut last_sync = Instant::now();
        loop {
            let round = self.next_round();
            let is_due = match self.fsync.load() {
                AppendFsync::Always => true,
                AppendFsync::EverySecond => last_sync.elapsed() + TICK >= SYNC_PERIOD,
                AppendFsync::No => false,
            };
            // Failures are recorded for those whom they concern.
            let _ = if is_due || round.wants_sync || round.stopping {
                last_sync = Instant::now();
                self.sync()
            } else {
                self.write(&mut self.tail.lock())
            };
            round.wakers.into_iter().for_each(Waker::wake);
            if round.stopping {
                return;
            }
        }
    }

    fn next_round(&self) -> Queue {
        let mut queue = self.queue.lock();
        if queue.wakers.is_empty() && !queue.stopping {
            if self.engine.modes().contains(Modes::JOURNALED) {
                self.queued.wait_for(&mut queue, TICK);
            } else {
                self.queued.wait(&mut queue);
            }
        }
        std::mem::take(&mut queue)
    }

    pub(super) fn stop(&self) {
        self.queue.lock().stopping = true;
        self.queued.notify_one();
    }

    #[cfg(feature = "server")]
    pub(super) fn set_fsync(&self, fsync: AppendFsync) {
        self.fsync.store(fsync);
    }

    /// Whether the file is listed and can be trusted.
    pub(super) fn is_sound(&self) -> bool {
        self.is_live.load(SeqCst) && !self.is_spoilt.load(SeqCst)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_live.load(SeqCst) || self.failure().is_some()
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.total_bytes.load(SeqCst)
    }

    #[cfg(feature = "server")]
    pub(super) fn unwritten_bytes(&self) -> u64 {
        self.log.end().saturating_sub(self.written.load(SeqCst))
    }

    pub(super) fn failure(&self) -> Option<Arc<io::Error>> {
        self.failure.lock().clone()
    }

    fn set_failure(&self, cause: Option<Arc<io::Error>>) {
        let mut failure = self.failure.lock();
        if failure.is_some() != cause.is_some() {
            match &cause {
                Some(cause) => {
                    tracing::error!(%cause, "Cannot write the append-only file; writes are refused")
                }
                None => tracing::warn!("Writes are accepted again"),
            }
            // The count is odd only while the mode is on.
            self.engine.switch(Modes::LOG_FAILED, true);
            self.failures_begun_and_ended.fetch_add(1, SeqCst);
            self.engine.switch(Modes::LOG_FAILED, cause.is_some());
        }
        *failure = cause;
    }

    /// Has writes refused until the log works again.
    pub(super) fn fail(&self, error: io::Error) -> io::Error {
        let copy = io::Error::new(error.kind(), error.to_string());
        self.set_failure(Some(Arc::new(error)));
        copy
    }

    fn write(&self, tail: &mut Tail) -> io::Result<()> {
        tail.end = self.log.drain_into(&mut tail.unwritten);
        self.write_taken(tail)
    }

    fn write_taken(&self, tail: &mut Tail) -> io::Result<()> {
        let Some(file) = &tail.file else { return Ok(()) };
        if self.is_spoilt.load(SeqCst) {
            tail.unwritten.clear();
            return Err(io::Error::other("an earlier sync failed"));
        }
        if !tail.unwritten.is_empty() {
            let trimmed = if tail.is_ragged { file.truncate(tail.len) } else { Ok(()) };
            if let Err(error) = trimmed.and_then(|()| file.append(&tail.unwritten)) {
                let _ = file.truncate(tail.len);
                tail.is_ragged = true;
                return Err(self.fail(error));
            }
            tail.len += tail.unwritten.len() as u64;
            self.total_bytes.fetch_add(tail.unwritten.len() as u64, SeqCst);
            tail.unwritten.clear();
            tail.unwritten.shrink_to(KEPT_BUFFER_BYTES);
        }
        if std::mem::take(&mut tail.is_ragged) && self.is_live.load(SeqCst) {
            self.set_failure(None);
        }
        self.written.store(tail.end, SeqCst);
        Ok(())
    }

    /// Writes and syncs all that has been logged.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let _syncing = self.syncing.lock();
        let mut tail = self.tail.lock();
        self.write(&mut tail)?;
        let (file, position) = (tail.file.clone(), tail.end);
        drop(tail);
        file.map_or(Ok(()), |file| self.sync_file(&*file, position))
    }

    fn sync_file(&self, file: &dyn Appendable, position: Position) -> io::Result<()> {
        if self.synced.load(SeqCst) < position {
            file.sync().map_err(|error| {
                self.is_spoilt.store(true, SeqCst);
                self.fail(error)
            })?;
            self.synced.store(position, SeqCst);
        }
        Ok(())
    }

    /// Sends the log on to `file`, which has `len` bytes, from the point at which `begin` gives an exclusive
    /// transaction, if it does. If it `continues` the present file, that is first given all that came before.
    pub(super) fn switch_to<'e, T>(
        &self,
        file: &Arc<dyn Appendable>,
        len: u64,
        continues: bool,
        begin: impl FnOnce() -> Option<(Txn<'e>, T)>,
    ) -> Option<(io::Result<()>, T)> {
        let (_syncing, mut tail) = (self.syncing.lock(), self.tail.lock());
        let (mut txn, begun) = begin()?;
        if continues && !self.is_sound() {
            return Some((Err(io::Error::other("the log broke off as its rewrite began")), begun));
        }
        let (mut rest, end) = self.log.cut(&mut txn, true);
        drop(txn);
        if let Some(old) = tail.file.clone().filter(|_| continues) {
            tail.unwritten.append(&mut rest);
            tail.end = end;
            if let Err(error) = self.write_taken(&mut tail).and_then(|()| self.sync_file(&*old, end)) {
                return Some((Err(error), begun));
            }
        } else {
            self.is_live.store(false, SeqCst);
            self.is_spoilt.store(false, SeqCst);
        }
        *tail = Tail { file: Some(Arc::clone(file)), len, end, ..Tail::default() };
        self.enqueue(Waker::noop().clone(), false);
        Some((Ok(()), begun))
    }

    /// The manifest now lists the file, after others of `earlier_bytes`. Returns the size of them all.
    pub(super) fn go_live(&self, earlier_bytes: u64) -> u64 {
        let tail = self.tail.lock();
        self.total_bytes.store(earlier_bytes + tail.len, SeqCst);
        self.is_live.store(tail.file.is_some(), SeqCst);
        if self.is_sound() && !tail.is_ragged {
            self.set_failure(None);
        }
        earlier_bytes + tail.len
    }

    /// In an exclusive transaction, stops using the file. What it has not been given is dropped.
    pub(super) fn detach(&self, txn: &mut Txn) {
        let mut tail = self.tail.lock();
        self.is_live.store(false, SeqCst);
        *tail = Tail::default();
        self.log.cut(txn, false);
    }

    /// For when the log is no longer wanted, so that its failure no longer matters.
    pub(super) fn forget_failure(&self) {
        self.set_failure(None);
    }
}
