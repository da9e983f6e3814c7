//! The ordered log: every transaction's effects as one stream of RESP commands.
//!
//! A transaction encodes its effects into a buffer of its own, and copies them here while it still holds its
//! shards. So any prefix of the stream that ends between transactions is a state that existed. The copy is
//! all that happens under the one lock, and each transaction knows its place in the stream at once.
//!
//! The stream has two consumers: the append-only file, and a [`Follower`]. Lock order: shards, the log, and
//! then whatever the follower takes.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::keyspace::{DbIndex, Effects, Journal, Modes, Txn};
use crate::resp::encode_request;

/// More room than this is given back once it is empty.
pub(super) const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// A count of the bytes that have ever been logged for the file.
pub(crate) type Position = u64;

/// A consumer of the stream, such as replication's backlog.
pub(crate) trait Follower: Send + Sync {
    /// One whole transaction. It is called under the log's lock and the transaction's, so it must not wait.
    fn append(&self, commands: &[u8]);
}

#[derive(Default)]
struct State {
    /// What the file has yet to take.
    pending: Vec<u8>,
    /// The database that the stream last selected.
    db: Option<DbIndex>,
    feeds_file: bool,
    follower: Option<Arc<dyn Follower>>,
}

#[derive(Default)]
pub(crate) struct Log {
    state: Mutex<State>,
    end: AtomicU64,
}

thread_local! {
    static OWN_COMMITS: Cell<u64> = const { Cell::new(0) };
}

impl Log {
    /// Covers every change that anyone can have seen.
    #[inline]
    pub(crate) fn end(&self) -> Position {
        self.end.load(Ordering::Acquire)
    }

    /// How many transactions this thread has logged to any file. It tells whether some work logged anything.
    #[inline]
    pub(crate) fn own_commits() -> u64 {
        OWN_COMMITS.get()
    }

    /// In an exclusive transaction: from this point on the stream also goes to `follower`, or to none.
    #[cfg(feature = "server")]
    pub(crate) fn set_follower(&self, txn: &mut Txn, follower: Option<Arc<dyn Follower>>) {
        self.change_consumers(txn, |state| state.follower = follower);
    }

    /// In an exclusive transaction. Returns what the file had yet to take, and where that ends.
    pub(super) fn cut(&self, txn: &mut Txn, feeds_file: bool) -> (Vec<u8>, Position) {
        self.change_consumers(txn, |state| {
            state.feeds_file = feeds_file;
            (std::mem::take(&mut state.pending), self.end())
        })
    }

    fn change_consumers<R>(&self, txn: &mut Txn, change: impl FnOnce(&mut State) -> R) -> R {
        // This waits out the transactions under way, which must not find the log locked.
        txn.switch(Modes::JOURNALED, true);
        let mut state = self.state.lock();
        let result = change(&mut state);
        state.db = None;
        let is_wanted = state.feeds_file || state.follower.is_some();
        drop(state);
        txn.switch(Modes::JOURNALED, is_wanted);
        result
    }

    /// Moves what the file has yet to take to the end of `out`, and returns where that ends.
    pub(super) fn drain_into(&self, out: &mut Vec<u8>) -> Position {
        let mut state = self.state.lock();
        if out.is_empty() {
            std::mem::swap(out, &mut state.pending);
        } else {
            out.append(&mut state.pending);
        }
        self.end()
    }
}

impl State {
    #[inline]
    fn select(&mut self, db: DbIndex) {
        if self.db.replace(db) != Some(db) {
            encode_request(&mut self.pending, &[b"SELECT", itoa::Buffer::new().format(db).as_bytes()]);
        }
    }
}

impl Journal for Log {
    fn encode(&self, out: &mut Vec<u8>, args: &[&[u8]]) {
        encode_request(out, args);
    }

    fn commit(&self, effects: &Effects) {
        let state = &mut *self.state.lock();
        let start = state.pending.len();
        for (index, (db, command)) in effects.commands().enumerate() {
            state.select(db);
            if index == 0 && effects.is_atomic() {
                encode_request(&mut state.pending, &[b"MULTI"]);
            }
            state.pending.extend_from_slice(command);
        }
        if effects.is_atomic() {
            encode_request(&mut state.pending, &[b"EXEC"]);
        }
        if let Some(follower) = &state.follower {
            follower.append(&state.pending[start..]);
        }
        if state.feeds_file {
            let end = self.end() + (state.pending.len() - start) as u64;
            self.end.store(end, Ordering::Release);
            OWN_COMMITS.set(OWN_COMMITS.get() + 1);
        } else {
            state.pending.clear();
            state.pending.shrink_to(KEPT_BUFFER_BYTES);
        }
    }
}
