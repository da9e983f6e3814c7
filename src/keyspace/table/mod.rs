//! One shard's part of one database: a hash table that is also its own expires index.
//!
//! A directory maps the high bits of a hash to a segment (extendible hashing), so the table grows and
//! shrinks one page of buckets at a time. The table knows nothing of the time or of who watches a change.
//!
//! Invariant: a bucket's bound is never later than what any of its entries is due at, and each node above it
//! never later than its children. Only an earlier deadline touches the index; a sweep tightens it.

mod debt;
mod entry;
mod heap;
mod index;
#[cfg(any(test, feature = "server"))]
mod invariants;
mod minima;
mod place;
#[cfg(feature = "server")]
mod position;
mod resize;
mod segment;
mod signposts;
mod survivors;
#[cfg(test)]
mod tests;
mod walk;
mod write;

use debt::Debt;
pub(crate) use entry::{Entry, Field, Payload};
pub(crate) use heap::MAX_ENTRY_BYTES;
use heap::{Handle, Heap, LARGE_ENTRY_BYTES};
use minima::Minima;
pub(crate) use place::Place;
#[cfg(feature = "server")]
pub(super) use position::Position;
pub(crate) use segment::FULL_BUCKET_BITS;
use segment::Segment;
pub(crate) use signposts::Signposts;

use super::{Key, KeyHasher};
use crate::raw::{Lines, prefetch, same_bytes};
use crate::value::Object;

/// What a lookup reads comes first.
#[repr(C)]
pub(crate) struct Table {
    /// Segment numbers; empty, or a power of two long.
    directory: Vec<u32>,
    segments: Vec<Segment>,
    heap: Heap,
    minima: Minima,
    len: usize,
    debt: Option<Box<Debt>>,
    with_deadline: usize,
    deadline_sum: u128,
    spill_bytes: usize,
    /// Set when a write reads the index, and counted down by those that need not: only then are bounds
    /// prefetched.
    indexed_lately: u8,
    reported_bytes: usize,
    hasher: KeyHasher,
    bucket_bits: u8,
    /// The [`Field::PAID_MARK`] of the entries that owe a snapshot nothing.
    paid_mark: u8,
    /// Its segments have moved since its [`Signposts`] were pointed to it.
    pub(crate) relaid: bool,
}

impl Table {
    /// Allocates nothing.
    pub(crate) fn new(hasher: KeyHasher, bucket_bits: u8) -> Table {
        Table {
            directory: Vec::new(),
            segments: Vec::new(),
            heap: Heap::default(),
            minima: Minima::default(),
            len: 0,
            debt: None,
            paid_mark: 0,
            with_deadline: 0,
            deadline_sum: 0,
            spill_bytes: 0,
            indexed_lately: 0,
            reported_bytes: 0,
            hasher,
            bucket_bits,
            relaid: true,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// How many keys have a deadline, and the sum of those deadlines.
    pub(crate) fn deadlines(&self) -> (usize, u128) {
        (self.with_deadline, self.deadline_sum)
    }

    /// The memory that its keys need. The first segment is a fixed cost, which no eviction could save.
    #[inline]
    fn used_bytes(&self) -> usize {
        self.heap.live_bytes() + self.spill_bytes + self.segments.len().saturating_sub(1) * Segment::BYTES
    }

    /// The part of that which is on its pages.
    pub(crate) fn entry_bytes(&self) -> usize {
        self.heap.live_bytes()
    }

    pub(crate) fn page_bytes(&self) -> usize {
        self.heap.page_bytes()
    }

    /// The change in its memory since it last reported one.
    #[inline(always)]
    pub(crate) fn unreported_bytes(&self) -> isize {
        self.used_bytes().wrapping_sub(self.reported_bytes) as isize
    }

    pub(crate) fn take_unreported_bytes(&mut self) -> isize {
        let change = self.unreported_bytes();
        self.reported_bytes = self.used_bytes();
        self.heap.note_allocated(self.spill_bytes);
        change
    }

    /// The change that takes back all that it has reported.
    pub(crate) fn take_reported_bytes(&mut self) -> isize {
        -(std::mem::take(&mut self.reported_bytes) as isize)
    }

    /// Memory that is not counted as used, and that no compaction can save.
    pub(crate) fn overhead_bytes(&self) -> usize {
        self.heap.overhead_bytes(self.spill_bytes) + self.segments.len().min(1) * Segment::BYTES
    }

    /// The free room on its pages.
    pub(crate) fn slack_bytes(&self) -> usize {
        self.heap.page_bytes() - self.heap.live_bytes()
    }

    #[inline(always)]
    fn directory_index(&self, hash: u64) -> usize {
        directory_index(hash, self.directory.len())
    }

    #[inline(always)]
    fn segment_for(&self, hash: u64) -> Option<(u32, &Segment)> {
        let &number = self.directory.get(self.directory_index(hash))?;
        Some((number, &self.segments[number as usize]))
    }

    #[inline(always)]
    pub(crate) fn entry(&self, place: Place) -> Entry<'_> {
        Entry::new(&self.heap, place.handle())
    }

    /// Finds a key whether it is alive or dead.
    #[inline(always)]
    pub(crate) fn find(&self, key: Key) -> Option<Place> {
        let (number, segment) = self.segment_for(key.hash)?;
        probe(
            number,
            segment,
            key.hash,
            #[inline(always)]
            |handle| same_bytes(Entry::new(&self.heap, handle).key(), key.bytes),
        )
    }

    pub(super) fn prefetch_bucket(&self, hash: u64) {
        if let Some((_, segment)) = self.segment_for(hash) {
            prefetch(segment.bucket(segment.home(hash)));
        }
    }

    /// Starts loading what inserting a key reads.
    #[inline]
    pub(super) fn prefetch_insertion(&self, hash: u64) {
        if let Some((_, segment)) = self.segment_for(hash) {
            let home = segment.home(hash);
            [home, segment.after(home)].into_iter().for_each(|bucket| prefetch(segment.bucket(bucket)));
            if self.indexed_lately > 0 {
                prefetch(segment.bound(home));
            }
        }
    }

    /// Adds what using the key will read to `lines`. Returns whether that includes a spill, which makes
    /// [`Table::probable_object`] worth while.
    #[inline(always)]
    pub(crate) fn locate_entry(&self, hash: u64, for_writing: bool, lines: &mut Lines) -> bool {
        let Some((number, segment)) = self.segment_for(hash) else { return false };
        if for_writing && self.indexed_lately > 0 {
            // A new key or an earlier deadline reads its bucket's bound.
            lines.add(segment.bound(segment.home(hash)), 1);
        }
        let Some(place) = probe(number, segment, hash, |_| true) else { return false };
        if self.heap.live_bytes() + self.spill_bytes > self.len * LARGE_ENTRY_BYTES {
            return self.heap.locate_slot(place.handle(), lines);
        }
        lines.add(self.heap.slot(place.handle()).as_ptr(), 64);
        false
    }

    /// The object that the key probably has.
    pub(crate) fn probable_object(&self, hash: u64) -> Option<&Object> {
        let (number, segment) = self.segment_for(hash)?;
        self.entry(probe(number, segment, hash, |_| true)?).object().map(|object| &**object)
    }
}

#[inline(always)]
fn directory_index(hash: u64, directory_len: usize) -> usize {
    (((hash >> 32) * directory_len as u64) >> 32) as usize
}

/// Follows a hash's probe sequence to the first entry that `is_wanted`.
#[inline(always)]
fn probe(number: u32, segment: &Segment, hash: u64, is_wanted: impl Fn(Handle) -> bool) -> Option<Place> {
    let home = segment.home(hash);
    let mut index = home;
    loop {
        let bucket = segment.bucket(index);
        for slot in bucket.candidates(hash) {
            let handle = bucket.handles[slot];
            if is_wanted(handle) {
                return Some(Place::new(number, index, slot, handle));
            }
        }
        index = segment.after(index);
        if !bucket.may_have_passed(hash) || index == home {
            return None;
        }
    }
}
