//! Moving the log into the append-only file.
//!
//! A failed write is taken back and tried again. A failed sync *spoils* the file, because the kernel may have
//! dropped the pages, and only a rewrite mends that. Writes are refused meanwhile.

mod receipts;
mod syncer;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Waker;

use crossbeam_utils::atomic::AtomicCell;
use parking_lot::{Condvar, Mutex};

use super::AppendFsync;
use super::disk::Appendable;
use super::log::{KEPT_BUFFER_BYTES, Log, Position};
use crate::keyspace::{Engine, Modes, Txn};
pub(crate) use receipts::Turn;
#[cfg(feature = "server")]
pub(crate) use receipts::{Durability, Receipt};
use syncer::Queue;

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
        // The file is held only over a write, which takes them all unless it fails.
        (self.log.pending_bytes() + self.tail.try_lock().map_or(0, |tail| tail.unwritten.len())) as u64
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
            self.sync_or_spoil(file)?;
            self.synced.store(position, SeqCst);
        }
        Ok(())
    }

    fn sync_or_spoil(&self, file: &dyn Appendable) -> io::Result<()> {
        file.sync().map_err(|error| {
            self.is_spoilt.store(true, SeqCst);
            self.fail(error)
        })
    }

    /// In an exclusive transaction, adds a line that is no command after all that has been logged, and syncs.
    pub(super) fn annotate(&self, line: &str) -> io::Result<()> {
        let (_syncing, mut tail) = (self.syncing.lock(), self.tail.lock());
        let Some(file) = tail.file.clone() else { return Ok(()) };
        tail.end = self.log.drain_into(&mut tail.unwritten);
        tail.unwritten.extend_from_slice(line.as_bytes());
        self.write_taken(&mut tail).and_then(|()| self.sync_or_spoil(&*file))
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
