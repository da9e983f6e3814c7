//! Overlapping the cache misses of keys that are about to be used.
//!
//! The buckets of a batch are prefetched first, which needs no lock. The entries follow,
//! and then any objects behind them. These are only hints: nothing depends on what they find.

use smallvec::SmallVec;

use super::key::shard_of;
use super::table::{Signposts, Table};
use super::{DbIndex, Engine};
use crate::raw::{Lines, prefetch_address};
use crate::value::Object;

/// Below this the keyspace sits in a core's own cache, and prefetching costs more than it saves.
const PREFETCH_FROM_BYTES: usize = 1 << 20;

impl Engine {
    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, db: DbIndex, hash: u64) {
        self.bucket_address(db, hash).into_iter().for_each(prefetch_address);
    }

    #[inline(always)]
    fn bucket_address(&self, db: DbIndex, hash: u64) -> Option<usize> {
        let shards = self.signposts[db].get()?;
        shards[shard_of(hash, shards.len())].bucket_address(hash)
    }

    /// For a few dozen keys. A busy shard is passed over.
    #[inline(never)]
    pub(crate) fn prefetch(
        &self,
        db: DbIndex,
        hashes: impl ExactSizeIterator<Item = u64> + Clone,
        for_writing: bool,
    ) {
        if hashes.len() < 2 || !self.memory.is_above(PREFETCH_FROM_BYTES) {
            return;
        }
        // A prefetch holds up the instructions behind it until its page is found, and only those that stand close
        // together overlap. So each step locates everything before it fetches anything.
        let mut lines = Lines::default();
        hashes
            .clone()
            .filter_map(|hash| self.bucket_address(db, hash))
            .for_each(|address| lines.add_line(address));
        lines.prefetch();
        let mut spilled = SmallVec::<[u64; 64]>::new();
        for hash in hashes {
            if self.peek_table(db, hash, |table| table.locate_entry(hash, for_writing, &mut lines))
                == Some(true)
            {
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
