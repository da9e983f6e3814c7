//! The table behind large sets and hashes: pairs of byte strings, found by key or by position.
//!
//! Positions are dense, so a random member costs one lookup. Removal moves the last slot into the hole and
//! nothing ever moves up, so a scan from the top down meets everything that was there throughout.
//! Buckets are chains that split and merge one at a time (linear hashing) and storage is paged, so no
//! operation pauses in proportion to the size, and memory returns as a sweep empties the table.

use std::hash::{BuildHasher, RandomState};
use std::ops::{Index, IndexMut, Range};
use std::sync::LazyLock;

use siphasher::sip::SipHasher13;

use crate::raw::{prefetch, same_bytes};

const END_OF_CHAIN: u32 = u32::MAX;
const PAGE_ITEMS: usize = 1024;
const INLINE_BYTES: usize = 21;

/// Clients choose the keys, so the hash is keyed.
fn hash_of(key: &[u8]) -> u32 {
    static SECRET: LazyLock<[u64; 2]> = LazyLock::new(|| [(); 2].map(|()| RandomState::new().hash_one(0)));
    SipHasher13::new_with_keys(SECRET[0], SECRET[1]).hash(key) as u32
}

/// A key and a value end to end, with no allocation when they are short.
#[derive(Clone, Debug)]
pub(crate) enum Pair {
    Inline { key_len: u8, len: u8, bytes: [u8; INLINE_BYTES] },
    Boxed { key_len: u32, bytes: Box<[u8]> },
}

const _: () = assert!(size_of::<Pair>() == 24);

impl Pair {
    pub(super) fn new(key: &[u8], value: &[u8]) -> Self {
        let len = key.len() + value.len();
        if len > INLINE_BYTES {
            let key_len = u32::try_from(key.len()).expect("values are limited to 32 bits of length");
            return Pair::Boxed { key_len, bytes: [key, value].concat().into() };
        }
        let mut bytes = [0; INLINE_BYTES];
        bytes[..key.len()].copy_from_slice(key);
        bytes[key.len()..len].copy_from_slice(value);
        Pair::Inline { key_len: key.len() as u8, len: len as u8, bytes }
    }

    /// The key and the value.
    #[inline]
    pub(crate) fn split(&self) -> (&[u8], &[u8]) {
        match self {
            Pair::Inline { key_len, len, bytes } => bytes[..*len as usize].split_at(*key_len as usize),
            Pair::Boxed { key_len, bytes } => bytes.split_at(*key_len as usize),
        }
    }

    fn heap_bytes(&self) -> usize {
        if let Pair::Boxed { bytes, .. } = self { bytes.len() } else { 0 }
    }
}

/// A vector that never copies more than a page.
#[derive(Clone, Debug)]
struct Paged<T> {
    pages: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Paged { pages: Vec::new(), len: 0 }
    }
}

impl<T> Paged<T> {
    fn push(&mut self, item: T) {
        if self.len == self.pages.len() * PAGE_ITEMS {
            if self.pages.is_empty() {
                self.pages.reserve_exact(1);
            }
            self.pages.push(Vec::new());
        }
        let page = &mut self.pages[self.len / PAGE_ITEMS];
        if page.len() == page.capacity() {
            let wanted = self.len / 4 + 2;
            page.reserve_exact(wanted.min(PAGE_ITEMS - page.len()));
        }
        page.push(item);
        self.len += 1;
    }

    fn pop(&mut self) -> T {
        self.len -= 1;
        let page = &mut self.pages[self.len / PAGE_ITEMS];
        let item = page.pop().expect("the page holds the last item");
        if self.len < page.capacity() / 4 {
            page.shrink_to(self.len * 2);
        }
        // An emptied page waits a little, so that a size hovering at its edge does not allocate each time.
        self.pages.truncate((self.len + PAGE_ITEMS / 2).div_ceil(PAGE_ITEMS));
        if self.pages.len() < self.pages.capacity() / 8 {
            self.pages.shrink_to(self.pages.len() * 2);
        }
        item
    }

    fn heap_bytes(&self) -> usize {
        let items =
            self.pages.split_last().map_or(0, |(last, full)| full.len() * PAGE_ITEMS + last.capacity());
        items * size_of::<T>() + self.pages.capacity() * size_of::<Vec<T>>()
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE_ITEMS][index % PAGE_ITEMS]
    }
}

impl<T> IndexMut<usize> for Paged<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages[index / PAGE_ITEMS][index % PAGE_ITEMS]
    }
}

#[derive(Clone, Debug)]
struct Slot<Extra> {
    hash: u32,
    next: u32,
    pair: Pair,
    extra: Extra,
}

/// Where a key that is missing would go.
pub(super) struct Vacancy {
    hash: u32,
}

/// How far the prefetching of a search has come. Each step reads what the one before it fetched.
#[derive(Clone, Copy)]
pub(crate) enum Search<'a> {
    Key(&'a [u8]),
    Head { hash: u32 },
    Slot { hash: u32, position: u32, steps_left: u8 },
}

/// Pairs with distinct keys, each with an `Extra`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table<Extra> {
    slots: Paged<Slot<Extra>>,
    /// The first slot of each bucket's chain. There are one to two buckets for each slot.
    heads: Paged<u32>,
    boxed_bytes: usize,
}

impl<Extra> Table<Extra> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.slots.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.slots.heap_bytes() + self.heads.heap_bytes() + self.boxed_bytes
    }

    /// The key and value at a position.
    #[inline]
    pub(super) fn pair(&self, position: usize) -> (&[u8], &[u8]) {
        self.slots[position].pair.split()
    }

    #[inline]
    pub(super) fn extra(&self, position: usize) -> &Extra {
        &self.slots[position].extra
    }

    pub(super) fn extra_mut(&mut self, position: usize) -> &mut Extra {
        &mut self.slots[position].extra
    }

    #[inline]
    pub(super) fn position(&self, key: &[u8]) -> Option<usize> {
        self.search(key).ok()
    }

    #[inline]
    pub(super) fn search(&self, key: &[u8]) -> Result<usize, Vacancy> {
        let hash = hash_of(key);
        self.find(hash, key).ok_or(Vacancy { hash })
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

    /// Adds the key that a search did not find, and gives its position.
    pub(super) fn add(&mut self, Vacancy { hash }: Vacancy, key: &[u8], value: &[u8], extra: Extra) -> usize {
        let position = self.len();
        assert!(position < END_OF_CHAIN as usize, "a collection is limited to 2^32 - 1 elements");
        if position == self.heads.len {
            self.split_bucket();
        }
        let pair = Pair::new(key, value);
        self.boxed_bytes += pair.heap_bytes();
        self.slots.push(Slot { hash, next: END_OF_CHAIN, pair, extra });
        self.link(position);
        position
    }

    #[inline]
    pub(super) fn prefetch_slot(&self, position: usize) {
        let slot = &self.slots[position];
        prefetch(&slot.hash);
        prefetch(&slot.extra);
        prefetch(&slot.pair);
    }

    /// The table may have changed since the last step, or be another, so no position is trusted.
    pub(super) fn prefetch_search<'a>(&self, search: Search<'a>) -> Option<Search<'a>> {
        /// Few chains are longer.
        const SLOTS_FOLLOWED: u8 = 2;
        let (hash, position, steps_left) = match search {
            _ if self.len() == 0 => return None,
            Search::Key(key) => {
                let hash = hash_of(key);
                prefetch(&self.heads[self.bucket(hash)]);
                return Some(Search::Head { hash });
            }
            Search::Head { hash } => (hash, self.heads[self.bucket(hash)], SLOTS_FOLLOWED),
            Search::Slot { position, .. } if position as usize >= self.len() => return None,
            Search::Slot { hash, position, steps_left } => {
                let slot = &self.slots[position as usize];
                if slot.hash == hash {
                    if let Pair::Boxed { bytes, .. } = &slot.pair {
                        crate::raw::prefetch_bytes(bytes);
                    }
                    return None;
                }
                (hash, slot.next, steps_left.checked_sub(1)?)
            }
        };
        ((position as usize) < self.len()).then(|| {
            self.prefetch_slot(position as usize);
            Search::Slot { hash, position, steps_left }
        })
    }

    /// Starts loading the link to a slot, which removing or moving the slot will need.
    #[inline]
    pub(super) fn prefetch_link(&self, position: usize) {
        prefetch(&self.heads[self.bucket(self.slots[position].hash)]);
    }

    /// Removes the slot at a position, which the last slot then takes.
    pub(super) fn swap_remove(&mut self, position: usize) -> (Pair, Extra) {
        let last = self.len() - 1;
        *self.link_to(position) = self.slots[position].next;
        if position != last {
            *self.link_to(last) = position as u32;
        }
        let mut removed = self.slots.pop();
        if position != last {
            std::mem::swap(&mut removed, &mut self.slots[position]);
        }
        self.boxed_bytes -= removed.pair.heap_bytes();
        while self.heads.len > 2 * self.len() {
            let chain = self.heads.pop();
            self.relink(chain);
        }
        (removed.pair, removed.extra)
    }

    /// The positions that one step of a scan visits. Their start is the next cursor.
    pub(super) fn scan_range(&self, cursor: u64, count: usize) -> Range<usize> {
        let end = if cursor == 0 { self.len() } else { cursor.min(self.len() as u64) as usize };
        end.saturating_sub(count)..end
    }

    #[inline]
    fn find(&self, hash: u32, key: &[u8]) -> Option<usize> {
        if self.len() == 0 {
            return None;
        }
        let mut position = self.heads[self.bucket(hash)];
        while position != END_OF_CHAIN {
            let slot = &self.slots[position as usize];
            if slot.hash == hash && same_bytes(slot.pair.split().0, key) {
                return Some(position as usize);
            }
            position = slot.next;
        }
        None
    }

    fn set_value(&mut self, position: usize, key: &[u8], value: &[u8]) {
        match &mut self.slots[position].pair {
            Pair::Boxed { bytes, .. } if bytes.len() == key.len() + value.len() => {
                bytes[key.len()..].copy_from_slice(value);
            }
            pair => {
                self.boxed_bytes -= pair.heap_bytes();
                *pair = Pair::new(key, value);
                self.boxed_bytes += pair.heap_bytes();
            }
        }
    }

    #[inline]
    fn bucket(&self, hash: u32) -> usize {
        let span = self.heads.len.next_power_of_two();
        let bucket = hash as usize & (span - 1);
        if bucket < self.heads.len { bucket } else { bucket - span / 2 }
    }

    fn split_bucket(&mut self) {
        let added = self.heads.len;
        self.heads.push(END_OF_CHAIN);
        if let Some(top_bit) = added.checked_ilog2() {
            let chain = std::mem::replace(&mut self.heads[added - (1 << top_bit)], END_OF_CHAIN);
            self.relink(chain);
            // Buckets split in order, so the next split's first slot is known already.
            let next = self.heads[added + 1 - (1 << (added + 1).ilog2())];
            if next != END_OF_CHAIN {
                self.prefetch_slot(next as usize);
            }
        }
    }

    /// Puts each slot of a detached chain in the bucket where it now belongs.
    fn relink(&mut self, mut chain: u32) {
        while chain != END_OF_CHAIN {
            let position = chain as usize;
            chain = self.slots[position].next;
            self.link(position);
        }
    }

    fn link(&mut self, position: usize) {
        let bucket = self.bucket(self.slots[position].hash);
        self.slots[position].next = std::mem::replace(&mut self.heads[bucket], position as u32);
    }

    /// The head or `next` that points to a slot.
    fn link_to(&mut self, position: usize) -> &mut u32 {
        let bucket = self.bucket(self.slots[position].hash);
        let mut previous = self.heads[bucket] as usize;
        if previous == position {
            return &mut self.heads[bucket];
        }
        while self.slots[previous].next as usize != position {
            previous = self.slots[previous].next as usize;
        }
        &mut self.slots[previous].next
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::seeding::seeded;

    fn numbered(count: u32) -> Table<u32> {
        let mut table = Table::default();
        for number in 0..count {
            assert!(table.insert(&number.to_le_bytes(), &vec![7; number as usize % 40], number).1);
        }
        table
    }

    #[test]
    fn keys_are_found_and_memory_returns_as_the_table_empties() {
        let mut table = numbered(5000);
        let full_bytes = table.heap_bytes();
        for number in 0..5000u32 {
            let position = table.position(&number.to_le_bytes()).unwrap();
            assert_eq!(table.swap_remove(position).1, number);
            assert_eq!(table.position(&number.to_le_bytes()), None);
        }
        assert!(table.heap_bytes() < full_bytes / 100);
    }

    #[test]
    fn a_scan_meets_every_key_that_stayed() {
        let mut rng = seeded();
        let mut table = numbered(3000);
        let mut unseen: HashSet<u32> = (0..3000).collect();
        let mut cursor = 0;
        loop {
            let range = table.scan_range(cursor, 10);
            cursor = range.start as u64;
            for position in range {
                unseen.remove(table.extra(position));
            }
            if cursor == 0 {
                break;
            }
            table.insert(&rng.u64(..).to_le_bytes(), b"", u32::MAX);
            for _ in 0..rng.usize(..8) {
                unseen.remove(&table.swap_remove(rng.usize(..table.len())).1);
            }
        }
        assert!(unseen.is_empty());
    }
}
