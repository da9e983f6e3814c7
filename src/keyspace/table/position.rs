//! Visiting entries in the order of their slots, a few at a time, for the baselines of `ebbtide compare`.

use super::entry::PREFIX_BYTES;
use super::{Place, Table};

/// A slot of the table, occupied or not.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Position {
    segment: u32,
    bucket: u8,
    slot: u8,
}

impl Table {
    /// Adds up to `count` entries from `from` on to `places`, prefetched, and returns where the next one is.
    ///
    /// `only_with_deadlines` passes over buckets that hold no deadline without reading them, which stands in
    /// for Redis's separate table of such keys.
    pub(crate) fn collect_from(
        &self,
        from: Position,
        count: usize,
        only_with_deadlines: bool,
        places: &mut Vec<Place>,
    ) -> Option<Position> {
        if only_with_deadlines && self.deadlines().0 == 0 {
            return None;
        }
        for (number, segment) in (from.segment..).zip(self.segments.get(from.segment as usize..)?) {
            let first = if number == from.segment { from.bucket.into() } else { 0 };
            let buckets = (first..segment.bucket_count()).map(|bucket| bucket as u8);
            let wanted = buckets.filter(|&bucket| !only_with_deadlines || segment.bound(bucket).is_set());
            for place in wanted.flat_map(|bucket| self.places_in(number, bucket)) {
                let position = Position { segment: number, bucket: place.bucket(), slot: place.slot() as u8 };
                if position < from {
                    continue;
                }
                if places.len() == count {
                    return Some(position);
                }
                self.heap.prefetch(place.handle(), PREFIX_BYTES);
                places.push(place);
            }
        }
        None
    }
}
