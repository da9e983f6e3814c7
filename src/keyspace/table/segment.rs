//! A segment: one page of buckets for one range of hashes, with a lower bound on each bucket's deadlines.
//!
//! An entry whose home bucket is full goes to the next one with room. Each bucket counts the entries that
//! went past it, so a lookup knows where to stop and a removal leaves no tombstone.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use super::heap::Handle;
use crate::keyspace::{Deadline, UnixMs};
use crate::raw::{PAGE_BYTES, Page, matching_bytes};

pub(super) const SLOTS: usize = 12;
pub(super) const BUCKETS: usize = PAGE_BYTES / size_of::<Bucket>();
pub(crate) const FULL_BUCKET_BITS: u8 = BUCKETS.ilog2() as u8;
/// Buckets under one node of the tree of bounds.
const GROUP: usize = 16;
const VACANT: u8 = 0;

/// One cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Bucket {
    tags: [u8; SLOTS],
    passed: u16,
    /// A bit for the tag of each entry that passed, cleared when none is left.
    passed_tags: u16,
    pub(super) handles: [Handle; SLOTS],
}

/// Slot numbers, as the bits of a mask.
#[derive(Clone, Copy)]
pub(super) struct Slots(u32);

impl Iterator for Slots {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let slot = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        slot
    }
}

#[inline(always)]
fn tag(hash: u64) -> u8 {
    (hash as u8).max(VACANT + 1)
}

#[inline(always)]
fn tag_bit(hash: u64) -> u16 {
    1 << (hash & 15)
}

impl Bucket {
    #[inline(always)]
    fn tagged(&self, tag: u8) -> Slots {
        let line: &[[u8; 16]; 4] = bytemuck::cast_ref(self);
        Slots(matching_bytes(line[0], tag) & ((1 << SLOTS) - 1))
    }

    #[inline(always)]
    pub(super) fn candidates(&self, hash: u64) -> Slots {
        self.tagged(tag(hash))
    }

    #[inline(always)]
    pub(super) fn occupied(&self) -> Slots {
        Slots(self.tagged(VACANT).0 ^ ((1 << SLOTS) - 1))
    }

    #[inline(always)]
    pub(super) fn may_have_passed(&self, hash: u64) -> bool {
        self.passed_tags & tag_bit(hash) != 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tags == [VACANT; SLOTS]
    }

    pub(super) fn any_passed(&self) -> bool {
        self.passed != 0
    }
}

struct Bounds {
    groups: [Deadline; BUCKETS / GROUP],
    buckets: [Deadline; BUCKETS],
}

pub(super) struct Segment {
    page: Page,
    bounds: Box<Bounds>,
    /// The lowest hash that it covers. All of its hashes share their first `depth` bits.
    pub(super) start: u64,
    /// No entry has a later deadline. With `expiring`, it tells that all of them are dead.
    pub(super) latest: UnixMs,
    pub(super) len: u16,
    /// The entries that have a deadline.
    pub(super) expiring: u16,
    pub(super) depth: u8,
    /// Below the page's 8 only in tests.
    bucket_bits: u8,
}

impl Segment {
    pub(super) const BYTES: usize = PAGE_BYTES + size_of::<Bounds>() + size_of::<Segment>();

    pub(super) fn new(start: u64, depth: u8, bucket_bits: u8) -> Segment {
        let mut page = Page::new();
        *page = Zeroable::zeroed();
        let bounds = Bounds { groups: [Deadline::NEVER; _], buckets: [Deadline::NEVER; _] };
        Segment { page, bounds: Box::new(bounds), start, latest: 0, len: 0, expiring: 0, depth, bucket_bits }
    }

    #[inline(always)]
    pub(super) fn bucket_count(&self) -> usize {
        1 << self.bucket_bits
    }

    /// Past five sixths full, probes grow long.
    #[inline(always)]
    pub(super) fn max_len(&self) -> usize {
        self.bucket_count() * SLOTS * 5 / 6
    }

    #[inline(always)]
    pub(super) fn bucket(&self, bucket: u8) -> &Bucket {
        &bytemuck::cast_ref::<_, [Bucket; BUCKETS]>(&*self.page)[usize::from(bucket)]
    }

    #[inline(always)]
    pub(super) fn bucket_mut(&mut self, bucket: u8) -> &mut Bucket {
        &mut bytemuck::cast_mut::<_, [Bucket; BUCKETS]>(&mut *self.page)[usize::from(bucket)]
    }

    /// Homes are in hash order, which is what lets a scan's cursor be a hash.
    #[inline(always)]
    pub(super) fn home(&self, hash: u64) -> u8 {
        (hash << self.depth >> (64 - self.bucket_bits)) as u8
    }

    pub(super) fn hashes_of_home(&self, home: u8) -> RangeInclusive<u64> {
        let shift = 64 - self.depth - self.bucket_bits;
        let first = self.start | u64::from(home) << shift;
        first..=first | ((1 << shift) - 1)
    }

    /// The first bucket from `home` on that may be an entry's home, or else the last.
    pub(super) fn skip_unused_homes(&self, home: u8) -> u8 {
        let last = self.wrap(u8::MAX);
        (home..last)
            .find(|&home| !self.bucket(home).is_empty() || self.bucket(home).any_passed())
            .unwrap_or(last)
    }

    #[inline(always)]
    pub(super) fn wrap(&self, bucket: u8) -> u8 {
        bucket & (self.bucket_count() - 1) as u8
    }

    #[inline(always)]
    pub(super) fn after(&self, bucket: u8) -> u8 {
        self.wrap(bucket.wrapping_add(1))
    }

    /// Every bucket, once around.
    pub(super) fn buckets_from(&self, first: u8) -> impl Iterator<Item = u8> {
        (0..self.bucket_count()).map(move |step| self.wrap(first.wrapping_add(step as u8)))
    }

    /// Returns the bucket and slot, and how far that is from home. There must be room.
    #[inline]
    pub(super) fn insert(&mut self, hash: u64, handle: Handle) -> (u8, usize, u32) {
        self.len += 1;
        let (mut index, mut displacement) = (self.home(hash), 0);
        loop {
            let bucket = self.bucket_mut(index);
            if let Some(slot) = bucket.tagged(VACANT).next() {
                bucket.tags[slot] = tag(hash);
                bucket.handles[slot] = handle;
                return (index, slot, displacement);
            }
            bucket.passed += 1;
            bucket.passed_tags |= tag_bit(hash);
            index = self.after(index);
            displacement += 1;
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, mut home: u8, bucket: u8, slot: usize) {
        self.len -= 1;
        self.bucket_mut(bucket).tags[slot] = VACANT;
        while home != bucket {
            let passed = self.bucket_mut(home);
            passed.passed -= 1;
            if passed.passed == 0 {
                passed.passed_tags = 0;
            }
            home = self.after(home);
        }
    }

    /// An entry that is added or removed has [`Deadline::NEVER`] on its other side.
    #[inline(always)]
    pub(super) fn count_deadline(&mut self, old: Deadline, new: Deadline) {
        self.expiring = self.expiring + u16::from(new.is_set()) - u16::from(old.is_set());
        // `NEVER` comes out below zero.
        self.latest = self.latest.max(new.to_bits().cast_signed());
    }

    pub(super) fn may_live(&self, now: UnixMs) -> bool {
        self.len > self.expiring || self.len > 0 && self.latest >= now
    }

    #[inline(always)]
    pub(super) fn bound(&self, bucket: u8) -> &Deadline {
        &self.bounds.buckets[usize::from(bucket)]
    }

    /// Returns whether its group's bound fell too, in which case the segment's may have.
    #[inline]
    pub(super) fn lower_bound(&mut self, bucket: u8, due: Deadline) -> bool {
        let lower = |bound: &mut Deadline| (due < *bound).then(|| *bound = due).is_some();
        lower(&mut self.bounds.buckets[usize::from(bucket)])
            && lower(&mut self.bounds.groups[usize::from(bucket) / GROUP])
    }

    /// Sets the bounds of some buckets, and returns the segment's.
    pub(super) fn set_bounds(&mut self, bounds: impl Iterator<Item = (u8, Deadline)>) -> Deadline {
        let mut changed_groups = 0;
        for (bucket, bound) in bounds {
            self.bounds.buckets[usize::from(bucket)] = bound;
            changed_groups |= 1 << (usize::from(bucket) / GROUP);
        }
        for group in Slots(changed_groups) {
            self.bounds.groups[group] = earliest(&self.bounds.buckets[group * GROUP..][..GROUP]);
        }
        self.earliest()
    }

    pub(super) fn earliest(&self) -> Deadline {
        earliest(&self.bounds.groups)
    }

    /// The buckets whose bound is before `limit`.
    pub(super) fn buckets_before(&self, limit: Deadline) -> impl Iterator<Item = u8> {
        let before = move |bounds: &[Deadline]| {
            Slots(bounds.iter().enumerate().fold(0, |mask, (i, &bound)| mask | u32::from(bound < limit) << i))
        };
        before(&self.bounds.groups).flat_map(move |group| {
            before(&self.bounds.buckets[group * GROUP..][..GROUP]).map(move |i| (group * GROUP + i) as u8)
        })
    }
}

fn earliest(bounds: &[Deadline]) -> Deadline {
    bounds.iter().copied().fold(Deadline::NEVER, Deadline::min)
}
