//! The expiry feed: each expired key becomes an entry of a stream in its own database.
//!
//! An expiry is noted in its transaction's [`Outbox`]. As the command ends, and before any lock is released,
//! the transaction also takes the stream's shard and appends what it noted. That shard is the *leaf* of the
//! lock order, so taking it late cannot deadlock. The removal and the entry are therefore one transaction to
//! readers, the log, snapshots and replicas, and nothing about the feed has to be saved but the stream
//! itself.
//!
//! Only a primary feeds. A replica, like a replay, gets the entries as XADD.

mod append;
mod outbox;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::changes::Scope;
use super::table::{Place, Table};
use super::{Engine, Key, Modes, OwnedValue, Txn, UnixMs};
use crate::text::glob_matches;
use crate::value::stream::StreamId;
use crate::value::{Kind, Stored, Stream};
pub(super) use outbox::Outbox;

/// The settings of the expiry feed, for [`Builder::expiry_feed`](crate::Builder::expiry_feed).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ExpiryFeed {
    key: Box<[u8]>,
    pattern: Box<[u8]>,
    max_len: Option<usize>,
}

impl ExpiryFeed {
    /// Feeds every expired key to the stream at `key` in the same database, and drops no entry.
    pub fn new(key: impl AsRef<[u8]>) -> ExpiryFeed {
        ExpiryFeed { key: key.as_ref().into(), pattern: Box::new(*b"*"), max_len: None }
    }

    /// Feeds only the keys that match a glob, as in `KEYS`.
    pub fn matching(self, pattern: impl AsRef<[u8]>) -> ExpiryFeed {
        ExpiryFeed { pattern: pattern.as_ref().into(), ..self }
    }

    /// Drops the oldest entries beyond this many in a database, and counts them in [`FeedStats::dropped`].
    /// Zero drops none.
    pub fn max_len(self, entries: usize) -> ExpiryFeed {
        ExpiryFeed { max_len: Some(entries).filter(|&entries| entries > 0), ..self }
    }
}

/// The state of the expiry feed, over all databases.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeedStats {
    /// Entries that the streams hold.
    pub len: usize,
    /// The age of the oldest entry that is still to be acknowledged; zero if there is none.
    pub oldest_unacknowledged: Duration,
    /// Entries appended.
    pub fed: u64,
    /// Entries dropped for [`ExpiryFeed::max_len`].
    pub dropped: u64,
    /// Values that were in the way at the stream's key, and were moved into the stream.
    pub displaced: u64,
}

/// Makes a RESTORE payload of a value as it was at an instant. The file format lies above the keyspace.
pub(crate) type Dump = fn(&OwnedValue, UnixMs) -> Vec<u8>;

/// The settings in force.
pub(crate) struct Route {
    pub(crate) settings: ExpiryFeed,
    hash: u64,
    dump: Dump,
}

impl Route {
    pub(crate) fn key(&self) -> Key<'_> {
        Key { bytes: &self.settings.key, hash: self.hash }
    }

    /// Whether this key's expiry, or its fields', is fed. Nothing may leave such a key out for being dead.
    #[inline]
    pub(crate) fn wants(&self, key: &[u8]) -> bool {
        glob_matches(&self.settings.pattern, key)
    }

    /// Where the stream is in a table. Eviction must pass it over.
    pub(super) fn find_in(&self, table: &Table) -> Option<Place> {
        table.find(self.key()).filter(|&place| table.entry(place).kind() == Kind::Stream)
    }
}

/// What the engine keeps for the feed.
#[derive(Default)]
pub(crate) struct Feed {
    route: Mutex<Option<Arc<Route>>>,
    fed: AtomicU64,
    dropped: AtomicU64,
    displaced: AtomicU64,
    /// Counts the appends, for the library's waiting consumers.
    generation: Mutex<u64>,
    appended: Condvar,
}

impl Feed {
    /// `None` while the feed is off. It changes only in an exclusive transaction.
    pub(crate) fn route(&self) -> Option<Arc<Route>> {
        self.route.lock().clone()
    }

    pub(crate) fn generation(&self) -> u64 {
        *self.generation.lock()
    }

    /// Waits for an append after `generation`. Returns false if `until` comes first.
    pub(crate) fn wait(&self, generation: u64, until: Instant) -> bool {
        let mut current = self.generation.lock();
        !self.appended.wait_while_until(&mut current, |current| *current == generation, until).timed_out()
    }

    fn announce(&self, entries: usize) {
        self.fed.fetch_add(entries as u64, Relaxed);
        *self.generation.lock() += 1;
        self.appended.notify_all();
    }

    #[cfg(feature = "server")]
    pub(super) fn reset_stats(&self) {
        [&self.fed, &self.dropped, &self.displaced].iter().for_each(|counter| counter.store(0, Relaxed));
    }
}

impl Scope<'_> {
    /// Takes no lock while the feed is off.
    pub(super) fn feed_route(&self) -> Option<Arc<Route>> {
        self.modes.contains(Modes::FEEDING).then(|| self.engine.feed.route())?
    }

    /// Whether this transaction appends to the feed and trims it, rather than being told what a primary did.
    #[inline(always)]
    pub(super) fn is_feeding(&self) -> bool {
        self.modes.contains(Modes::FEEDING) && !self.modes.contains(Modes::REPLICA) && !self.replaying
    }
}

impl Txn<'_> {
    /// Turns the feed on, off or elsewhere, in an exclusive transaction.
    pub(crate) fn set_feed(&mut self, settings: Option<ExpiryFeed>, dump: Dump) {
        let engine = self.engine();
        let route = settings.map(|settings| Route { hash: engine.key(&settings.key).hash, settings, dump });
        let leaf = route.as_ref().map(|route| engine.shard_of(route.hash));
        // Each switch waits out those who hold a shard, so nobody takes the old leaf late once it has moved,
        // and nobody takes the new one late while a claim still treats it as any other shard.
        self.switch(Modes::FEEDING, false);
        engine.locks.set_leaf(leaf);
        *engine.feed.route.lock() = route.map(Arc::new);
        self.switch(Modes::FEEDING, leaf.is_some());
        self.held.rest();
    }

    /// Whether acknowledged entries are to be trimmed from the stream at `key`.
    #[inline]
    pub(crate) fn is_feed(&self, key: &[u8]) -> bool {
        self.scope.is_feeding() && self.engine().feed.route().is_some_and(|route| route.key().bytes == key)
    }
}

impl Engine {
    /// The caller must hold no shard.
    pub(super) fn feed_stats(&self, now: UnixMs) -> FeedStats {
        let Feed { fed, dropped, displaced, .. } = &*self.feed;
        let [fed, dropped, displaced] = [fed, dropped, displaced].map(|counter| counter.load(Relaxed));
        let mut stats = FeedStats { fed, dropped, displaced, ..FeedStats::default() };
        let Some(route) = self.feed.route() else { return stats };
        let shard = self.locks.inspect(self.shard_of(route.hash));
        let streams = shard
            .tables
            .values()
            .filter_map(|table| Stream::from_object(table.entry(route.find_in(table)?).object()?));
        for stream in streams {
            stats.len += stream.log.len();
            if let Some(oldest) = stream.log.range(stream.first_needed_id(), StreamId::MAX).next() {
                let age = Duration::from_millis(now.unsigned_abs().saturating_sub(oldest.id.ms));
                stats.oldest_unacknowledged = stats.oldest_unacknowledged.max(age);
            }
        }
        stats
    }
}
