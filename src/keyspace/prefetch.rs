//! Overlapping the cache misses of keys that are about to be used.
//!
//! The buckets of a batch are prefetched first, which needs no lock. The entries follow,
//! and then any objects behind them. These are only hints: nothing depends on what they find.

use smallvec::SmallVec;

use super::key::shard_of;
use super::shard::Shard;
use super::table::{Signposts, Table};
use super::{DbIndex, Engine};
use crate::raw::{Lines, prefetch_address};
use crate::value::{Object, Search};

/// Below this the keyspace sits in a core's own cache, and prefetching costs more than it saves.
const PREFETCH_FROM_BYTES: usize = 1 << 20;

/// Past this many keys the first would leave the cache before they were used.
const MOST_KEYS: usize = 256;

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

    /// For a few dozen keys. A busy shard is passed over. Returns whether any has an object, which makes
    /// [`Engine::prefetch_members`] worth while.
    #[inline(never)]
    pub(crate) fn prefetch(&self, db: DbIndex, hashes: &[u64], for_writing: bool) -> bool {
        if hashes.len() < 2 || !self.memory.is_above(PREFETCH_FROM_BYTES) {
            return false;
        }
        // A prefetch holds up the instructions behind it until its page is found, and only those that stand close
        // together overlap. So each step locates everything before it fetches anything.
        let (hashes, mut lines) = (&hashes[..hashes.len().min(MOST_KEYS)], Lines::default());
        hashes
            .iter()
            .filter_map(|&hash| self.bucket_address(db, hash))
            .for_each(|address| lines.add_line(address));
        lines.prefetch();
        let mut spilled = SmallVec::<[u64; 64]>::new();
        self.peek_tables(db, hashes, |table, hash, _| {
            if table.locate_entry(hash, for_writing, &mut lines) {
                spilled.push(hash);
            }
        });
        lines.prefetch();
        for step in [Object::prefetch, Object::prefetch_contents] {
            self.peek_tables(db, &spilled, |table, hash, _| _ = table.probable_object(hash).map(step));
        }
        !spilled.is_empty()
    }

    /// Follows [`Engine::prefetch`], for keys that are each about to be searched for a member.
    #[inline(never)]
    pub(crate) fn prefetch_members<'m>(&self, db: DbIndex, searches: impl Iterator<Item = (u64, &'m [u8])>) {
        let (mut hashes, members): (SmallVec<[u64; 32]>, SmallVec<[&[u8]; 32]>) = searches.unzip();
        let mut searches: SmallVec<[Search; 32]> = members.into_iter().map(Search::Key).collect();
        while !hashes.is_empty() {
            let mut unfinished = SmallVec::<[(u64, Search); 32]>::new();
            self.peek_tables(db, &hashes, |table, hash, index| {
                let next =
                    table.probable_object(hash).and_then(|object| object.prefetch_search(searches[index]));
                unfinished.extend(next.map(|search| (hash, search)));
            });
            (hashes, searches) = unfinished.into_iter().unzip();
        }
    }

    /// Taking a lock waits for all earlier loads, so a few are taken together, and the lookups under them overlap.
    #[inline(always)]
    fn peek_tables(&self, db: DbIndex, hashes: &[u64], mut peek: impl FnMut(&Table, u64, usize)) {
        const TOGETHER: usize = 8;
        for (group, first) in hashes.chunks(TOGETHER).zip((0..).step_by(TOGETHER)) {
            let mut guards: [_; TOGETHER] = Default::default();
            for (guard, &hash) in guards.iter_mut().zip(group) {
                *guard = self.locks.try_inspect(self.shard_of(hash));
            }
            for ((own, &hash), index) in guards.iter().zip(group).zip(first..) {
                let holds = |shard: &&Shard| shard.ledger.index == self.shard_of(hash);
                let shard = own.as_deref().or_else(|| guards.iter().filter_map(Option::as_deref).find(holds));
                if let Some(table) = shard.and_then(|shard| shard.tables.get(db)) {
                    peek(table, hash, index);
                }
            }
        }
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
