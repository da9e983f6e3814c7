//! The table behind large sets, sorted sets and hashes: pairs of byte strings, found by key or by position.
//!
//! Positions are dense, so a random member costs one lookup. Removal moves the last key into the gap, at once
//! or (see `holes`) later. Nothing ever moves up, so a scan from the top down meets everything that was there
//! throughout. Buckets are chains that split and merge a few at a time (linear hashing) and storage is paged,
//! so no operation pauses in proportion to the size, and memory returns as a sweep empties the table.

mod bulk;
mod heads;
mod holes;
mod probe;
mod records;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use smallvec::SmallVec;

use super::Member;
use crate::raw::same_bytes;
pub(super) use bulk::TableBuilder;
use heads::Heads;
use holes::Holes;
pub(super) use probe::Probe;
pub(crate) use records::Pair;
use records::{Link, Records};

/// The most members of a set, sorted set or hash, since positions have 32 bits. Whoever adds members checks
/// it first. Tests use one that they can reach.
pub(crate) const MAX_MEMBERS: usize = if cfg!(test) { 1 << 17 } else { 4_000_000_000 };

const END_OF_CHAIN: u32 = u32::MAX;
/// The buckets that split or merge together, so that their cache misses overlap.
const BURST: usize = 16;

#[inline]
fn hash_of(key: &[u8]) -> u32 {
    static SECRET: LazyLock<[u64; 2]> = LazyLock::new(|| [(); 2].map(|()| RandomState::new().hash_one(0)));
    super::keyed_hash(&SECRET, key) as u32
}

/// Where a key that is missing would go.
pub(super) struct Vacancy {
    hash: u32,
}

/// Pairs with distinct keys.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    /// There are about one to two buckets for each position.
    heads: Heads,
    records: Records,
    /// Holes included.
    positions: usize,
    holes: Holes,
}

impl Table {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.positions - self.holes.len
    }

    /// Holes included.
    #[inline]
    pub(super) fn positions(&self) -> usize {
        self.positions
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.heads.heap_bytes() + self.records.heap_bytes()
    }

    /// The key and value at a position.
    #[inline(always)]
    pub(super) fn pair(&self, position: usize) -> (&[u8], &[u8]) {
        self.records.get(position)
    }

    #[inline]
    pub(super) fn position(&self, key: &[u8]) -> Option<usize> {
        self.search(key).ok()
    }

    /// The key at a position.
    #[inline(always)]
    pub(super) fn member(&self, position: usize) -> Member<'_> {
        Member::Hashed(self.pair(position).0, self.records.link(position).hash)
    }

    #[inline(always)]
    pub(super) fn search_member(&self, member: Member) -> Result<usize, Vacancy> {
        match member {
            Member::Hashed(key, hash) => self.search_hashed(key, hash),
            other => self.search(&other.text()),
        }
    }

    pub(super) fn search(&self, key: &[u8]) -> Result<usize, Vacancy> {
        self.search_hashed(key, hash_of(key))
    }

    #[inline(always)]
    fn search_hashed(&self, key: &[u8], hash: u32) -> Result<usize, Vacancy> {
        self.find(hash, |position| same_bytes(self.pair(position).0, key)).ok_or(Vacancy { hash })
    }

    #[inline(always)]
    fn find(&self, hash: u32, is_wanted: impl Fn(usize) -> bool) -> Option<usize> {
        let mut position = if self.positions == 0 { END_OF_CHAIN } else { self.heads[self.bucket(hash)] };
        while position != END_OF_CHAIN {
            let link = self.records.link(position as usize);
            if link.hash == hash && is_wanted(position as usize) {
                return Some(position as usize);
            }
            position = link.next;
        }
        None
    }

    /// Sets a key's value, and gives its position and whether it is new.
    pub(super) fn insert(&mut self, key: &[u8], value: &[u8]) -> (usize, bool) {
        match self.search(key) {
            Ok(position) => {
                self.set_value(position, key, value);
                (position, false)
            }
            Err(vacancy) => (self.add(vacancy, key, value), true),
        }
    }

    /// `key` is the one at `position`.
    pub(super) fn set_value(&mut self, position: usize, key: &[u8], value: &[u8]) {
        self.records.set(position, key, value);
    }

    /// Adds the key that a search did not find, and gives its position.
    pub(super) fn add(&mut self, Vacancy { hash }: Vacancy, key: &[u8], value: &[u8]) -> usize {
        let position = self.take_hole().unwrap_or_else(|| {
            if self.positions == self.heads.len() {
                self.split_buckets();
            }
            self.records.push(self.positions);
            self.positions += 1;
            self.positions - 1
        });
        self.records.set(position, key, value);
        self.link(position, hash);
        position
    }

    /// Removes the key at a position, which the last key then takes. There must be no holes.
    pub(super) fn swap_remove(&mut self, position: usize) {
        self.unlink(position);
        self.records.clear(position);
        if position != self.positions - 1 {
            self.move_last_to(position);
        }
        self.pop();
    }

    /// Takes the key and value out of a position that is about to be removed.
    pub(super) fn take_pair(&mut self, position: usize) -> Pair {
        self.records.take(position)
    }

    /// The positions that one step of a scan visits. Their start is the next cursor.
    pub(super) fn scan_range(&self, cursor: u64, count: usize) -> Range<usize> {
        let end = if cursor == 0 { self.positions } else { cursor.min(self.positions as u64) as usize };
        end.saturating_sub(count)..end
    }

    /// `position` must be unlinked and empty, and the last is left so.
    fn move_last_to(&mut self, position: usize) {
        let last = self.positions - 1;
        self.redirect(last, position as u32);
        self.records.relocate(last, position);
    }

    /// The last position must be unlinked and empty.
    fn pop(&mut self) {
        self.positions -= 1;
        self.records.pop(self.positions);
        if self.heads.len() >= 2 * self.positions + BURST {
            self.merge_buckets();
        }
    }

    #[inline(always)]
    fn bucket(&self, hash: u32) -> usize {
        let span = self.heads.len().next_power_of_two();
        let bucket = hash as usize & (span - 1);
        std::hint::select_unpredictable(bucket < self.heads.len(), bucket, bucket.wrapping_sub(span / 2))
    }

    #[cold]
    fn split_buckets(&mut self) {
        let added = self.heads.len()..self.heads.len() + self.heads.len().clamp(1, BURST);
        added.clone().for_each(|_| self.heads.push(END_OF_CHAIN));
        let sources = added.filter_map(|bucket| Some(bucket - (1 << bucket.checked_ilog2()?)));
        let chains = sources.map(|source| std::mem::replace(&mut self.heads[source], END_OF_CHAIN)).collect();
        self.relink(chains);
    }

    #[cold]
    fn merge_buckets(&mut self) {
        let chains = (0..BURST).map(|_| self.heads.pop()).collect();
        self.relink(chains);
    }

    /// Puts each key of some detached chains in the bucket where it now belongs.
    fn relink(&mut self, mut chains: SmallVec<[u32; BURST]>) {
        while !chains.is_empty() {
            chains.retain(|chain| *chain != END_OF_CHAIN);
            chains.iter().for_each(|&chain| self.prefetch_position(chain as usize));
            for chain in &mut chains {
                let Link { hash, next } = self.records.link(*chain as usize);
                self.link(std::mem::replace(chain, next) as usize, hash);
            }
        }
    }

    #[inline(always)]
    fn link(&mut self, position: usize, hash: u32) {
        let bucket = self.bucket(hash);
        let next = std::mem::replace(&mut self.heads[bucket], position as u32);
        *self.records.link_mut(position) = Link { hash, next };
    }

    #[inline]
    fn unlink(&mut self, position: usize) {
        self.redirect(position, self.records.link(position).next);
    }

    /// Has whatever leads to a position lead to `target`.
    fn redirect(&mut self, position: usize, target: u32) {
        let bucket = self.bucket(self.records.link(position).hash);
        let mut previous = self.heads[bucket] as usize;
        if previous == position {
            self.heads[bucket] = target;
            return;
        }
        loop {
            let link = self.records.link_mut(previous);
            previous = link.next as usize;
            if previous == position {
                link.next = target;
                return;
            }
        }
    }
}
