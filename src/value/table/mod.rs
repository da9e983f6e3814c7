//! The table behind large sets, sorted sets and hashes: pairs of byte strings, found by key or by position.
//!
//! Positions are dense, so a random member costs one lookup. Removal moves the last key into the gap, at once
//! or (see `holes`) later. Nothing ever moves up, so a scan from the top down meets everything that was there
//! throughout. Buckets are chains that split and merge one at a time (linear hashing) and storage is paged,
//! so no operation pauses in proportion to the size, and memory returns as a sweep empties the table.

mod holes;
mod paged;
mod records;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use siphasher::sip::SipHasher13;

use crate::raw::{prefetch, same_bytes};
use holes::Holes;
use paged::Paged;
pub(crate) use records::Pair;
use records::Records;

/// The most members of a set, sorted set or hash, since positions have 32 bits. Whoever adds members checks
/// it first. Tests use one that they can reach.
pub(crate) const MAX_MEMBERS: usize = if cfg!(test) { 1 << 17 } else { 4_000_000_000 };

const END_OF_CHAIN: u32 = u32::MAX;

/// Clients choose the keys, so the hash is keyed.
#[inline]
fn hash_of(key: &[u8]) -> u32 {
    static SECRET: LazyLock<[u64; 2]> = LazyLock::new(|| [(); 2].map(|()| RandomState::new().hash_one(0)));
    SipHasher13::new_with_keys(SECRET[0], SECRET[1]).hash(key) as u32
}

#[derive(Clone, Copy, Debug)]
struct Link<Extra> {
    hash: u32,
    next: u32,
    extra: Extra,
}

/// Where a key that is missing would go.
pub(super) struct Vacancy {
    hash: u32,
}

/// How far the prefetching of a search has come. Each step reads what the one before it fetched.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    Page {
        hash: u32,
    },
    Head {
        hash: u32,
    },
    Link {
        hash: u32,
        position: u32,
    },
    /// For the key that is at this position.
    Known {
        position: u32,
    },
}

/// Pairs with distinct keys, each with an `Extra`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table<Extra> {
    /// The first position in each bucket's chain. There are one to two buckets for each position.
    heads: Paged<u32>,
    links: Paged<Link<Extra>>,
    records: Records,
    holes: Holes,
}

impl<Extra: Copy> Table<Extra> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.positions() - self.holes.len
    }

    /// Holes included.
    #[inline]
    pub(super) fn positions(&self) -> usize {
        self.links.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.heads.heap_bytes() + self.links.heap_bytes() + self.records.heap_bytes()
    }

    /// The key and value at a position.
    #[inline(always)]
    pub(super) fn pair(&self, position: usize) -> (&[u8], &[u8]) {
        self.records.get(position)
    }

    #[inline]
    pub(super) fn extra(&self, position: usize) -> &Extra {
        &self.links[position].extra
    }

    pub(super) fn extra_mut(&mut self, position: usize) -> &mut Extra {
        &mut self.links[position].extra
    }

    #[inline]
    pub(super) fn position(&self, key: &[u8]) -> Option<usize> {
        self.search(key).ok()
    }

    pub(super) fn search(&self, key: &[u8]) -> Result<usize, Vacancy> {
        let hash = hash_of(key);
        let mut position = if self.heads.len == 0 { END_OF_CHAIN } else { self.heads[self.bucket(hash)] };
        while position != END_OF_CHAIN {
            let link = &self.links[position as usize];
            if link.hash == hash && same_bytes(self.pair(position as usize).0, key) {
                return Ok(position as usize);
            }
            position = link.next;
        }
        Err(Vacancy { hash })
    }

    /// Sets a key's value, and gives its position and whether it is new. Only a new key takes `extra`.
    pub(super) fn insert(&mut self, key: &[u8], value: &[u8], extra: Extra) -> (usize, bool) {
        match self.search(key) {
            Ok(position) => {
                self.set_value(position, key, value);
                (position, false)
            }
            Err(vacancy) => (self.add(vacancy, key, value, extra), true),
        }
    }

    /// `key` is the one at `position`.
    pub(super) fn set_value(&mut self, position: usize, key: &[u8], value: &[u8]) {
        self.records.set(position, key, value);
    }

    /// Adds the key that a search did not find, and gives its position.
    pub(super) fn add(&mut self, Vacancy { hash }: Vacancy, key: &[u8], value: &[u8], extra: Extra) -> usize {
        let link = Link { hash, next: END_OF_CHAIN, extra };
        let position = self.take_hole().unwrap_or_else(|| {
            let position = self.positions();
            if position == self.heads.len {
                self.split_bucket();
            }
            self.links.push(link);
            self.records.push(position);
            position
        });
        self.links[position] = link;
        self.records.set(position, key, value);
        self.link(position);
        position
    }

    /// Removes the key at a position, which the last key then takes. There must be no holes.
    pub(super) fn swap_remove(&mut self, position: usize) {
        self.unlink(position);
        self.records.clear(position);
        if position != self.positions() - 1 {
            self.move_last_to(position);
        }
        self.pop();
        // Whichever key goes next, the one that is now last will move into its place.
        if let Some(last) = self.positions().checked_sub(1) {
            prefetch(&self.heads[self.bucket(self.links[last].hash)]);
        }
    }

    /// Takes the key and value out of a position that is about to be removed.
    pub(super) fn take_pair(&mut self, position: usize) -> Pair {
        self.records.take(position)
    }

    /// The positions that one step of a scan visits. Their start is the next cursor.
    pub(super) fn scan_range(&self, cursor: u64, count: usize) -> Range<usize> {
        let end = if cursor == 0 { self.positions() } else { cursor.min(self.positions() as u64) as usize };
        end.saturating_sub(count)..end
    }

    #[inline]
    pub(super) fn prefetch_pair(&self, position: usize) {
        self.records.prefetch(position);
    }

    #[inline]
    pub(super) fn prefetch_position(&self, position: usize) {
        prefetch(&self.links[position]);
        self.records.prefetch(position);
    }

    /// The first step of prefetching a search.
    #[inline]
    pub(super) fn begin_search(&self, key: &[u8]) -> Option<Search> {
        let hash = (self.heads.len > 0).then(|| hash_of(key))?;
        self.heads.prefetch_page(self.bucket(hash));
        self.links.prefetch_page(0);
        self.records.prefetch_pages();
        Some(Search::Page { hash })
    }

    /// The table must not have changed since the step before.
    #[inline]
    pub(super) fn continue_search(&self, search: Search) -> Option<Search> {
        let fetch_head = |hash| {
            prefetch(&self.heads[self.bucket(hash)]);
            Some(Search::Head { hash })
        };
        let (hash, position) = match search {
            Search::Page { hash } => return fetch_head(hash),
            Search::Known { position } => return fetch_head(self.links[position as usize].hash),
            Search::Head { hash } => (hash, self.heads[self.bucket(hash)]),
            Search::Link { hash, position } => {
                let link = &self.links[position as usize];
                if link.hash == hash {
                    self.records.prefetch_outlier(position as usize);
                    return None;
                }
                (hash, link.next)
            }
        };
        (position != END_OF_CHAIN).then(|| {
            self.prefetch_position(position as usize);
            Search::Link { hash, position }
        })
    }

    /// `position` must be unlinked and empty, and the last is left so.
    fn move_last_to(&mut self, position: usize) {
        let last = self.positions() - 1;
        *self.link_to(last) = position as u32;
        self.links[position] = self.links[last];
        let pair = self.records.take(last);
        self.records.put(position, pair);
    }

    /// The last position must be unlinked and empty.
    fn pop(&mut self) {
        self.links.pop();
        self.records.pop(self.positions());
        while self.heads.len > 2 * self.positions() {
            let chain = self.heads.pop();
            self.relink(chain);
        }
    }

    #[inline]
    fn bucket(&self, hash: u32) -> usize {
        let span = self.heads.len.next_power_of_two();
        let bucket = hash as usize & (span - 1);
        std::hint::select_unpredictable(bucket < self.heads.len, bucket, bucket.wrapping_sub(span / 2))
    }

    fn split_bucket(&mut self) {
        /// Buckets split in order, so the chains of the next ones can be fetched meanwhile.
        const AHEAD: usize = 2;
        let source = |added: usize| added - (1 << added.ilog2());
        let added = self.heads.len;
        self.heads.push(END_OF_CHAIN);
        if added > 0 {
            let chain = std::mem::replace(&mut self.heads[source(added)], END_OF_CHAIN);
            self.relink(chain);
            let coming = self.heads[source(added + AHEAD)];
            if coming != END_OF_CHAIN {
                prefetch(&self.links[coming as usize]);
            }
        }
    }

    /// Puts each key of a detached chain in the bucket where it now belongs.
    fn relink(&mut self, mut chain: u32) {
        while chain != END_OF_CHAIN {
            let position = chain as usize;
            chain = self.links[position].next;
            self.link(position);
        }
    }

    #[inline]
    fn link(&mut self, position: usize) {
        let bucket = self.bucket(self.links[position].hash);
        self.links[position].next = std::mem::replace(&mut self.heads[bucket], position as u32);
    }

    #[inline]
    fn unlink(&mut self, position: usize) {
        *self.link_to(position) = self.links[position].next;
    }

    /// The head or `next` that points to a position.
    fn link_to(&mut self, position: usize) -> &mut u32 {
        let bucket = self.bucket(self.links[position].hash);
        let mut previous = self.heads[bucket] as usize;
        if previous == position {
            return &mut self.heads[bucket];
        }
        while self.links[previous].next as usize != position {
            previous = self.links[previous].next as usize;
        }
        &mut self.links[previous].next
    }
}
