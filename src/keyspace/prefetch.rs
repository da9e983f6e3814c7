//! Overlapping the cache misses of keys that are about to be used.
//!
//! As each key is hashed its bucket is prefetched, which needs no lock. For a batch of keys the entries follow,
//! and then any objects behind them. These are only hints: nothing depends on what they find.

use smallvec::SmallVec;

use super::key::shard_of;
use super::table::{Signposts, Table};
use super::{DbIndex, Engine};
use crate::raw::Lines;
use crate::value::Object;

/// Below this the keyspace sits in a core's own cache, and prefetching costs more than it saves.
const PREFETCH_FROM_BYTES: usize = 1 << 20;

impl Engine {
    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, db: DbIndex, hash: u64) {
        if let Some(shards) = self.signposts[db].get() {
            shards[shard_of(hash, shards.len())].prefetch_bucket(hash);
        }
    }

    /// Follows [`Engine::prefetch_bucket`], for a few dozen keys. A busy shard is passed over.
    #[inline(never)]
    pub(crate) fn prefetch_entries(&self, db: DbIndex, hashes: impl ExactSizeIterator<Item = u64>) {
        if hashes.len() < 2 || !self.memory.is_above(PREFETCH_FROM_BYTES) {
            return;
        }
        // Taking a lock waits for an earlier prefetch to find its page, so all are located before any is fetched.
        let (mut lines, mut spilled) = (Lines::default(), SmallVec::<[u64; 64]>::new());
        for hash in hashes {
            if self.peek_table(db, hash, |table| table.locate_entry(hash, &mut lines)) == Some(true) {
                spilled.push(hash);
            }
        }
        lines.prefetch();
        for step in [Object::prefetch, Object::prefetch_contents] {
            spilled
                .iter()
                .for_each(|&hash| _ = self.peek_table(db, hash, |table| table.prefetch_object(hash, step)));
        }
    }

    #[inline(always)]
    fn peek_table<R>(&self, db: DbIndex, hash: u64, peek: impl FnOnce(&Table) -> R) -> Option<R> {
        self.locks.try_inspect(self.shard_of(hash))?.tables.get(db).map(peek)
    }

    #[cold]
    pub(super) fn point_signposts(&self, db: DbIndex, shard: usize, table: &mut Table) {
        let signposts = &self.signposts[db];
        if table.len() > 0 || signposts.get().is_some() {
            let shards = signposts.get_or_init(|| (0..self.shards()).map(|_| Signposts::default()).collect());
            shards[shard].point_to(table);
        }
    }
}
