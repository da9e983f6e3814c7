//! Visiting entries without their keys: in hash order, or at random.

use super::segment::Segment;
use super::{Field, Place, Table};

impl Table {
    /// Works on a copy of the bucket, so the caller may remove entries as it goes.
    #[inline(always)]
    pub(super) fn places_in(&self, segment: u32, bucket: u8) -> impl Iterator<Item = Place> + use<> {
        let contents = self.segments[segment as usize].bucket(bucket);
        let handles = contents.handles;
        contents.occupied().map(move |slot| Place::new(segment, bucket, slot, handles[slot]))
    }

    /// Adds the entries with hashes from `from` to the end of the next home bucket that may have any, within
    /// one segment, and returns the hash to go on from. A position in hash order survives any resize, so no
    /// key is missed or seen twice.
    pub(crate) fn scan(&self, from: u64, places: &mut impl Extend<Place>) -> Option<u64> {
        let (number, segment) = self.segment_for(from).filter(|_| self.len > 0)?;
        let home = segment.skip_unused_homes(segment.home(from));
        let hashes = segment.hashes_of_home(home);
        let (is_whole, last) = (from <= *hashes.start(), *hashes.end());
        let mut bucket = home;
        loop {
            self.places_in(number, bucket).for_each(|place| self.heap.prefetch(place.handle(), 48));
            let in_range = |place: &Place| match self.entry(*place).field(Field::DISPLACEMENT) {
                near if is_whole && near < Field::DISPLACEMENT.max() => {
                    segment.wrap(bucket.wrapping_sub(near as u8)) == home
                }
                _ => (from.max(*hashes.start())..=last)
                    .contains(&self.hasher.key(self.entry(*place).key()).hash),
            };
            places.extend(self.places_in(number, bucket).filter(in_range));
            let more = segment.bucket(bucket).any_passed();
            bucket = segment.after(bucket);
            if !more || bucket == home {
                return last.checked_add(1);
            }
        }
    }

    /// Every entry, in no order.
    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        (0..self.segments.len()).flat_map(|number| self.places_of_segment(number as u32))
    }

    pub(super) fn places_of_segment(&self, number: u32) -> impl Iterator<Item = Place> {
        const LOOKAHEAD: u8 = 2;
        let segment = &self.segments[number as usize];
        (0..segment.bucket_count()).flat_map(move |bucket| {
            let ahead = segment.wrap((bucket as u8).wrapping_add(LOOKAHEAD));
            self.places_in(number, ahead).for_each(|place| self.heap.prefetch(place.handle(), 32));
            self.places_in(number, bucket as u8)
        })
    }

    /// The segments that hold anything, from a random one on.
    pub(super) fn segments_from_random(&self, random: u64) -> impl Iterator<Item = (usize, &Segment)> {
        let first = (((random >> 32) * self.segments.len() as u64) >> 32) as usize;
        let numbers = (first..self.segments.len()).chain(0..first);
        numbers.map(|number| (number, &self.segments[number])).filter(|(_, segment)| segment.len > 0)
    }

    /// Every entry, from a random bucket on.
    pub(crate) fn places_from_random(&self, random: u64) -> impl Iterator<Item = Place> {
        self.segments_from_random(random).flat_map(move |(number, segment)| {
            segment.buckets_from(random as u8).flat_map(move |bucket| self.places_in(number as u32, bucket))
        })
    }
}
