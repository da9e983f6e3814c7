//! Overlapping the cache misses of keys that are about to be used.
//!
//! The buckets of a batch are prefetched first, which needs no lock. The entries follow,
//! and then any objects behind them. These are only hints: nothing depends on what they find.

use std::ops::{Deref, Range};

use super::key::shard_of;
use super::shard::Shard;
use super::table::{Signposts, Table};
use super::{DbIndex, Engine};
use crate::raw::{Lines, prefetch_address};
use crate::value::{Aim, Trails};

/// Below this the keyspace sits in a core's own cache, and prefetching costs more than it saves.
const PREFETCH_FROM_BYTES: usize = 1 << 20;

/// The commands to prefetch for at once: enough to keep the memory busy, and few enough for their pages to
/// stay in the first-level TLB.
pub(crate) const BATCH_COMMANDS: usize = 32;
/// Past this many keys the first would leave the cache before they were used.
pub(crate) const BATCH_KEYS: usize = 256;

/// The keys whose entries are located under one round of locks.
const TOGETHER: usize = 8;
/// The objects that are followed at once, with their shards locked meanwhile.
const TRAILS: usize = 16;

#[inline(always)]
fn bucket_address(shards: &[Signposts], hash: u64) -> Option<usize> {
    shards[shard_of(hash, shards.len())].bucket_address(hash)
}

impl Engine {
    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, db: DbIndex, hash: u64) {
        let address = self.signposts[db].get().and_then(|shards| bucket_address(shards, hash));
        address.into_iter().for_each(prefetch_address);
    }

    /// For a few dozen keys. A busy shard is passed over. Returns whether any has an object, which makes
    /// [`Engine::prefetch_objects`] worth while.
    #[inline(never)]
    pub(crate) fn prefetch(&self, db: DbIndex, hashes: &[u64], for_writing: bool) -> bool {
        if hashes.len() < 2 || !self.memory.is_above(PREFETCH_FROM_BYTES) {
            return false;
        }
        let hashes = if hashes.iter().all(|&hash| hash == hashes[0]) { &hashes[..1] } else { hashes };
        // A prefetch holds up the instructions behind it until its page is found, and only those that stand
        // close together overlap. So each step locates everything before it fetches anything.
        let (hashes, mut lines) = (&hashes[..hashes.len().min(BATCH_KEYS)], Lines::default());
        let Some(shards) = self.signposts[db].get() else { return false };
        for group in hashes.chunks(BATCH_COMMANDS) {
            let mut addresses = [0; BATCH_COMMANDS];
            for (address, &hash) in addresses.iter_mut().zip(group) {
                *address = bucket_address(shards, hash).unwrap_or_default();
            }
            addresses[..group.len()].iter().copied().for_each(prefetch_address);
        }
        let mut any_spilled = false;
        for group in hashes.chunks(TOGETHER) {
            let guards = self.try_shards::<TOGETHER>(group.iter().copied());
            for (own, &hash) in guards.iter().zip(group) {
                if let Some(table) = self.table_among(own, &guards, db, hash) {
                    any_spilled |= table.locate_entry(hash, for_writing, &mut lines);
                }
            }
        }
        lines.prefetch();
        any_spilled
    }

    /// Follows [`Engine::prefetch`]. Each key is a hash, with the part of `aims` that concerns its value.
    #[inline(never)]
    pub(crate) fn prefetch_objects(&self, db: DbIndex, keys: &[(u64, Range<usize>)], aims: &[Aim]) {
        for group in keys[..keys.len().min(BATCH_KEYS)].chunks(TRAILS) {
            let guards = self.try_shards::<TRAILS>(group.iter().map(|(hash, _)| *hash));
            let mut trails = Trails::default();
            for (own, (hash, wanted)) in guards.iter().zip(group) {
                let table = self.table_among(own, &guards, db, *hash);
                if let Some(object) = table.and_then(|table| table.probable_object(*hash)) {
                    trails.add(object, &aims[wanted.clone()]);
                }
            }
            trails.follow();
        }
    }

    /// Taking a lock waits for all earlier loads, so several are taken together, and the lookups under them
    /// overlap.
    #[inline(always)]
    fn try_shards<const N: usize>(
        &self,
        hashes: impl Iterator<Item = u64>,
    ) -> [Option<impl Deref<Target = Shard>>; N] {
        let mut guards = [const { None }; N];
        for (guard, hash) in guards.iter_mut().zip(hashes) {
            *guard = self.locks.try_inspect(self.shard_of(hash));
        }
        guards
    }

    /// A key without a guard of its `own` may share its shard with another.
    #[inline(always)]
    fn table_among<'g, G: Deref<Target = Shard>>(
        &self,
        own: &'g Option<G>,
        guards: &'g [Option<G>],
        db: DbIndex,
        hash: u64,
    ) -> Option<&'g Table> {
        let holds = |shard: &&Shard| shard.ledger.index == self.shard_of(hash);
        own.as_deref().or_else(|| guards.iter().filter_map(Option::as_deref).find(holds))?.tables.get(db)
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
