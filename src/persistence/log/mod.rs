//! The ordered log: every transaction's effects as one stream of RESP commands.
//!
//! A transaction commits, while it still holds its shards, to its own thread's *lane*, and writes nothing
//! that other threads write. Whoever needs the stream *merges* the lanes into it: a request thread before a
//! batch of replies, a replica's sender, or a lane that has grown long. A merge closes one *round* of
//! commits.
//!
//! Any prefix of the stream that ends between transactions is a state that existed, because the stream has
//! transaction A before B whenever A's commit came before B's:
//!
//! - A commit joins the round that is open, and rounds only advance. So B's round is not earlier than A's.
//! - Within a round, commits are sorted by *stamp*. A stamp exceeds the last of its lane and of each shard
//!   that is held, and is left in them. That orders all that share a key or a thread, whatever clocks do.
//! - Exclusive work has let go of its shards by the time it commits, so it raises a *fence* instead, and
//!   commits are sorted by fence first.
//! - A stamp is also no less than the cycle counter. That orders transactions which only clients connect, as
//!   when one reads a key and tells another to write. A lane that is alone in its round skips the reading:
//!   all that it has done comes before the first stamp of any other.
//!
//! The stream has two consumers: the append-only file, and a [`Follower`]. Lock order: shards, the stream, a
//! lane, the round's roll. The follower is called with no lane held.

mod lanes;
mod sheet;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::sync::{OnceLock, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::Bookmark;
use crate::keyspace::{DbIndex, Effects, Journal, Modes, Stamp, Tick, Txn};
use crate::resp::encode_request;
use lanes::Lanes;

/// More room than this is given back once it is empty.
pub(super) const KEPT_BUFFER_BYTES: usize = 1 << 20;
/// A lane that holds this much is merged by its own thread.
const LANE_BYTES: usize = KEPT_BUFFER_BYTES / 2;

/// The number of a round. It stands for all that was committed in that round and before.
pub(crate) type Position = u64;

/// Replication's backlog.
pub(crate) trait Follower: Send + Sync {
    /// Whole transactions, after which `db` is selected. It is called under the stream's lock.
    fn append(&self, commands: &[u8], db: DbIndex);

    /// There is something to [merge](Log::merge). It is called under a transaction's locks.
    fn stir(&self);

    /// In an exclusive transaction that has waited out the others: where the data stands, if that is known.
    fn bookmark(&self) -> Option<Bookmark>;

    /// The same for a server that is stopping: nothing may follow the bookmark.
    fn last_bookmark(&self) -> Option<Bookmark>;
}

#[derive(Default)]
struct Stream {
    /// What the file has yet to take.
    pending: Vec<u8>,
    /// The database that it last selected.
    db: Option<DbIndex>,
    /// The last round that it has.
    merged: Position,
    feeds_file: bool,
    feeds_follower: bool,
}

pub(crate) struct Log {
    lanes: Lanes,
    stream: Mutex<Stream>,
    follower: OnceLock<Weak<dyn Follower>>,
}

thread_local! {
    static OWN_COMMITS: Cell<u64> = const { Cell::new(0) };
}

impl Default for Log {
    fn default() -> Log {
        Log::with_counter(|| Tick::now().cycles())
    }
}

impl Log {
    fn with_counter(counter: fn() -> Stamp) -> Log {
        Log { lanes: Lanes::new(counter), stream: Mutex::default(), follower: OnceLock::new() }
    }

    /// Covers every change that anyone can have seen.
    #[inline]
    pub(crate) fn end(&self) -> Position {
        self.lanes.last_used_round()
    }

    /// How many transactions this thread has committed to any log. It tells whether some work logged
    /// anything.
    #[inline]
    pub(crate) fn own_commits() -> u64 {
        OWN_COMMITS.get()
    }

    /// Only the first one set counts.
    #[cfg(feature = "server")]
    pub(crate) fn set_follower(&self, follower: Weak<dyn Follower>) {
        self.follower.get_or_init(|| follower);
    }

    pub(super) fn ask_follower<R>(&self, question: impl FnOnce(&dyn Follower) -> R) -> Option<R> {
        Some(question(&*self.follower.get()?.upgrade()?))
    }

    /// In an exclusive transaction: whether the stream goes to the follower from this point on.
    #[cfg(feature = "server")]
    pub(crate) fn feed_follower(&self, txn: &mut Txn, on: bool) {
        self.change_consumers(txn, |stream| stream.feeds_follower = on);
    }

    /// In an exclusive transaction. Returns what the file had yet to take, and where that ends.
    pub(super) fn cut(&self, txn: &mut Txn, feeds_file: bool) -> (Vec<u8>, Position) {
        self.change_consumers(txn, |stream| {
            stream.feeds_file = feeds_file;
            (std::mem::take(&mut stream.pending), stream.merged)
        })
    }

    fn change_consumers<R>(&self, txn: &mut Txn, change: impl FnOnce(&mut Stream) -> R) -> R {
        // This waits out the transactions under way, which must not find the stream locked.
        txn.switch(Modes::JOURNALED, true);
        let mut stream = self.merged();
        let result = change(&mut stream);
        stream.db = None;
        let is_wanted = stream.feeds_file || stream.feeds_follower;
        drop(stream);
        txn.switch(Modes::JOURNALED, is_wanted);
        result
    }

    /// Whether there are commits that no merge has begun on.
    #[cfg(feature = "server")]
    pub(crate) fn has_unmerged(&self) -> bool {
        self.lanes.is_round_used()
    }

    /// Gives the consumers every transaction that has committed.
    pub(crate) fn merge(&self) {
        drop(self.merged());
    }

    fn merged(&self) -> MutexGuard<'_, Stream> {
        let mut guard = self.stream.lock();
        let Stream { pending, db, merged, feeds_file, feeds_follower } = &mut *guard;
        let start = pending.len();
        let Some(round) = self.lanes.close_round(|sheets| sheet::interleave(sheets, pending, db)) else {
            return guard;
        };
        *merged = round;
        if *feeds_follower {
            self.ask_follower(|follower| follower.append(&pending[start..], db.unwrap_or_default()));
        }
        if !*feeds_file {
            pending.clear();
            pending.shrink_to(KEPT_BUFFER_BYTES);
        }
        guard
    }

    /// Moves what the file has yet to take to the end of `out`, and returns where that ends.
    pub(super) fn drain_into(&self, out: &mut Vec<u8>) -> Position {
        let mut stream = self.merged();
        if out.is_empty() {
            std::mem::swap(out, &mut stream.pending);
        } else {
            out.append(&mut stream.pending);
        }
        stream.merged
    }

    /// How much the file has yet to take.
    #[cfg(feature = "server")]
    pub(super) fn pending_bytes(&self) -> usize {
        self.merged().pending.len()
    }
}

impl Journal for Log {
    fn encode(&self, out: &mut Vec<u8>, args: &[&[u8]]) {
        encode_request(out, args);
    }

    fn commit(&self, effects: &Effects, after: Option<Stamp>) -> Stamp {
        let commit = self.lanes.commit(effects, after);
        OWN_COMMITS.set(OWN_COMMITS.get() + 1);
        if commit.lane_bytes >= LANE_BYTES {
            self.merge();
        } else if commit.is_first_of_round {
            self.ask_follower(|follower| follower.stir());
        }
        commit.stamp
    }
}
