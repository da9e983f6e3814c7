//! Finding a live key among many dead ones that may not be removed, or not in time.
//!
//! Each segment has an upper bound on its deadlines and a count of them, so a search reads only segments that
//! may hold a live key. Only a later deadline touches the bound; a search tightens it.

use super::{Place, Table};
use crate::keyspace::UnixMs;

impl Table {
    /// From a random one on.
    pub(crate) fn segments_that_may_live(&self, now: UnixMs, random: u64) -> Vec<u32> {
        let segments = self.segments_from_random(random).filter(|(_, segment)| segment.may_live(now));
        segments.map(|(number, _)| number as u32).collect()
    }

    /// A segment's entries whose deadline has not passed, from a random one on.
    pub(crate) fn outliving(&self, segment: u32, now: UnixMs, random: u64) -> Vec<Place> {
        let outlives = |&place: &Place| !self.entry(place).deadline().has_passed(now);
        let mut places: Vec<Place> = self.places_of_segment(segment).filter(outlives).collect();
        let first = (random as u32 as usize).checked_rem(places.len()).unwrap_or(0);
        places.rotate_left(first);
        places
    }

    /// Makes a segment's upper bound exact. Returns whether searches pass it over from now on.
    pub(crate) fn tighten_latest(&mut self, segment: u32, now: UnixMs) -> bool {
        let latest = self.deadlines_in(segment).max().unwrap_or(0);
        let segment = &mut self.segments[segment as usize];
        segment.latest = latest;
        !segment.may_live(now)
    }

    pub(super) fn deadlines_in(&self, segment: u32) -> impl Iterator<Item = UnixMs> {
        self.places_of_segment(segment).filter_map(|place| self.entry(place).deadline().unix_ms())
    }
}
