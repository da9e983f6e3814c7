//! The table's invariants, for tests to check as often as they like.

use std::collections::HashSet;

use super::{Place, Table};

impl Table {
    /// Visits every entry, and panics at the first fault.
    pub(crate) fn check_invariants(&self) {
        let places: Vec<Place> = self.places().collect();
        assert_eq!(places.len(), self.len);
        assert_eq!(self.segments.iter().map(|segment| usize::from(segment.len)).sum::<usize>(), self.len);
        assert_eq!(
            places.iter().map(|&place| self.entry(place).key()).collect::<HashSet<_>>().len(),
            self.len
        );
        for &place in &places {
            let (entry, segment) = (self.entry(place), &self.segments[place.segment()]);
            assert_eq!(
                self.find(self.hasher.key(entry.key())),
                Some(place),
                "an entry is where its hash leads"
            );
            assert!(*segment.bound(place.bucket()) <= entry.due(), "a bucket's bound covers its entries");
            assert!(segment.earliest() <= entry.due() && self.earliest_bound() <= segment.earliest());
        }
        for (segment, number) in self.segments.iter().zip(0..) {
            let deadlines = || self.deadlines_in(number);
            assert_eq!(deadlines().count(), usize::from(segment.expiring));
            assert!(deadlines().all(|deadline| deadline <= segment.latest));
        }
        let entries = || places.iter().map(|&place| self.entry(place));
        let deadlines = || entries().filter_map(|entry| entry.deadline().unix_ms());
        assert_eq!(self.deadlines(), (deadlines().count(), deadlines().map(|instant| instant as u128).sum()));
        assert_eq!(
            entries().map(|entry| entry.memory_bytes()).sum::<usize>(),
            self.heap.live_bytes() + self.spill_bytes
        );
    }
}
