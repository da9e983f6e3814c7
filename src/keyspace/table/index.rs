//! The expires index: finding the buckets that may hold something due, and tightening their bounds.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::entry::PREFIX_BYTES;
use super::{Entry, Place, Table};
use crate::keyspace::Deadline;
use crate::raw::prefetch;

/// Enough for their cache misses to overlap, and few enough to visit in a few microseconds.
const BUCKETS_PER_VISIT: usize = 16;
const BUCKETS_PER_SAMPLE: usize = 8;

/// Segments and buckets, each with the bound that the visit finds.
type Visit = SmallVec<[(u32, u8, Deadline); BUCKETS_PER_VISIT]>;

impl Table {
    /// No entry is due before this. It may be stale: nothing need be due then.
    #[inline]
    pub(crate) fn earliest_bound(&self) -> Deadline {
        self.minima.root()
    }

    /// Makes the index cover the entry at `place`.
    #[inline]
    pub(super) fn index(&mut self, place: Place) {
        let due = self.entry(place).due();
        self.indexed_lately = if due.is_set() { 32 } else { self.indexed_lately.saturating_sub(1) };
        if due.is_set() && self.segments[place.segment()].lower_bound(place.bucket(), due) {
            self.minima.lower(place.segment(), due);
        }
    }

    /// Visits a bounded number of the buckets whose bound is before `limit`, from the earliest segment on.
    ///
    /// `on_due` gets each entry that is due before `limit`. It may remove or edit that entry and no other,
    /// and returns when the entry is next due. The visited buckets' bounds end up exact.
    #[inline]
    pub(crate) fn visit_due(
        &mut self,
        limit: Deadline,
        mut on_due: impl FnMut(&mut Table, Place) -> Deadline,
    ) {
        let mut buckets = Visit::new();
        self.minima.visit_before(limit, &mut |number| {
            self.add_to_visit(
                &mut buckets,
                number,
                self.segments[number].buckets_before(limit),
                BUCKETS_PER_VISIT,
            )
        });
        self.visit(buckets, |table, place| {
            let due = table.entry(place).due();
            if due < limit { on_due(table, place) } else { due }
        });
    }

    /// Visits the entries of a few buckets from a random one on: all of them, or those with a deadline, which
    /// the index finds however rare they are.
    #[inline]
    pub(crate) fn visit_sample(
        &mut self,
        random: u64,
        with_deadline: bool,
        mut sample: impl FnMut(Entry, Place),
    ) {
        let mut buckets = Visit::new();
        let _ = self.segments_from_random(random).try_for_each(|(number, segment)| {
            let wanted = |&bucket: &u8| match with_deadline {
                true => segment.bound(bucket).is_set(),
                false => {
                    self.len > self.segments.len() * segment.bucket_count()
                        || !segment.bucket(bucket).is_empty()
                }
            };
            let has_any = !with_deadline || segment.earliest().is_set();
            let candidates = segment.buckets_from(random as u8).take_while(|_| has_any).filter(wanted);
            self.add_to_visit(&mut buckets, number, candidates, BUCKETS_PER_SAMPLE)
        });
        self.visit(buckets, |table, place| {
            let entry = table.entry(place);
            if !with_deadline || entry.deadline().is_set() {
                sample(entry, place);
            }
            entry.due()
        });
    }

    #[inline]
    fn add_to_visit(
        &self,
        visit: &mut Visit,
        number: usize,
        buckets: impl Iterator<Item = u8>,
        most: usize,
    ) -> ControlFlow<()> {
        for bucket in buckets {
            prefetch(self.segments[number].bucket(bucket));
            visit.push((number as u32, bucket, Deadline::NEVER));
            if visit.len() == most {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    /// `each` returns when the entry is next due, and the buckets get the earliest of those as their bounds.
    #[inline]
    fn visit(&mut self, mut buckets: Visit, mut each: impl FnMut(&mut Table, Place) -> Deadline) {
        for &(number, bucket, _) in &buckets {
            self.places_in(number, bucket).for_each(|place| self.heap.prefetch(place.handle(), PREFIX_BYTES));
        }
        for (number, bucket, bound) in &mut buckets {
            for place in self.places_in(*number, *bucket) {
                *bound = (*bound).min(each(self, place));
            }
        }
        for run in buckets.chunk_by(|a, b| a.0 == b.0) {
            let number = run[0].0 as usize;
            let earliest =
                self.segments[number].set_bounds(run.iter().map(|&(_, bucket, bound)| (bucket, bound)));
            self.minima.set(number, earliest);
        }
    }
}
