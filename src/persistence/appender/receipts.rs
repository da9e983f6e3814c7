//! Saying when a write may be acknowledged.
//!
//! Whoever is about to acknowledge writes puts them in the file first, one system call for a whole batch. A
//! sync is left to the appender's thread.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use super::Appender;
use crate::persistence::AppendFsync;
use crate::persistence::log::{Log, Position};

/// How long a writer waits for another's turn at the file before it leaves the work to the thread.
const TURN_PATIENCE: Duration = Duration::from_millis(1);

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

    #[cfg(feature = "server")]
    pub(crate) fn syncs_before_replies(&self) -> bool {
        self.fsync.load() == AppendFsync::Always
    }

    /// Has a receipt wait for all that is logged by now.
    #[cfg(feature = "server")]
    pub(crate) fn extend(&self, receipt: &mut Receipt) {
        receipt.position = self.log.end();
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
}
