//! Growing and shrinking, each step bounded by one segment or one page.

use std::ops::Range;

use super::entry::{Entry, Field};
use super::segment::Segment;
use super::write::set_field;
use super::{Place, Table, probe};
use crate::keyspace::Deadline;

/// Keeps a bucket's first hash within the bits of a scan's cursor.
pub(super) const MAX_DEPTH: u8 = 28;

impl Table {
    fn depth(&self) -> u8 {
        self.directory.len().ilog2() as u8
    }

    /// Makes the first segment, or splits the one that covers `hash`.
    #[cold]
    pub(super) fn grow(&mut self, hash: u64) {
        let Some((number, segment)) = self.segment_for(hash) else {
            self.directory.push(0);
            return self.install(0, Segment::new(0, 0, self.bucket_bits));
        };
        let (start, depth) = (segment.start, segment.depth + 1);
        assert!(depth <= MAX_DEPTH, "a keyed hash does not crowd this many keys into one range");
        if depth > self.depth() {
            self.directory = self.directory.iter().flat_map(|&number| [number; 2]).collect();
        }
        let upper_start = start | 1 << (64 - depth);
        let mut halves = [start, upper_start].map(|start| Segment::new(start, depth, self.bucket_bits));
        self.rehash(number, &mut halves);
        let [lower, upper] = halves;
        self.install(number, lower);
        self.install(self.segments.len() as u32, upper);
    }

    /// Splits segments until `keys` would fit, in one pause. It is for a table that is being loaded.
    pub(in crate::keyspace) fn make_room(&mut self, keys: usize) {
        let mut number = 0;
        while let Some(segment) = self.segments.get(number) {
            if keys >> segment.depth > segment.max_len() && segment.depth < MAX_DEPTH {
                self.grow(segment.start);
            } else {
                number += 1;
            }
        }
    }

    /// Copies a segment's entries to the last of `targets` that starts at or before their hash.
    fn rehash(&mut self, number: u32, targets: &mut [Segment]) {
        let hashed = |place: Place| {
            let entry = self.entry(place);
            (place.handle(), self.hasher.key(entry.key()).hash, entry.due(), entry.deadline())
        };
        let mut entries = Vec::with_capacity(self.segments[number as usize].len.into());
        self.places_of_segment(number).map(hashed).for_each(|entry| entries.push(entry));
        for (handle, hash, due, deadline) in entries {
            let target = &mut targets[targets.iter().filter(|target| target.start <= hash).count() - 1];
            let (bucket, _, displacement) = target.insert(hash, handle);
            target.lower_bound(bucket, due);
            target.count_deadline(Deadline::NEVER, deadline);
            set_field(
                &mut self.heap,
                handle,
                Field::DISPLACEMENT,
                displacement.min(Field::DISPLACEMENT.max()),
            );
        }
    }

    fn directory_range(&self, segment: &Segment) -> Range<usize> {
        let first = self.directory_index(segment.start);
        first..first + (self.directory.len() >> segment.depth)
    }

    /// Puts a segment in the place of segment `number`, or after the last.
    fn install(&mut self, number: u32, segment: Segment) {
        self.relaid = true;
        let range = self.directory_range(&segment);
        self.directory[range].fill(number);
        self.minima.set(number as usize, segment.earliest());
        match self.segments.get_mut(number as usize) {
            Some(old) => *old = segment,
            None => self.segments.push(segment),
        }
    }

    /// Takes one step towards the least memory that its keys need. Returns whether there may be another.
    pub(crate) fn tidy(&mut self) -> bool {
        if self.len == 0 {
            // Every page is already free, bar one for each size class.
            if !self.segments.is_empty() {
                (self.directory, self.segments, self.heap, self.minima) = Default::default();
            }
            // Or keys that come and go would keep the sweeper taking the page that each write needs again.
            return false;
        }
        self.merge_segments() || self.evacuate_page() || self.heap.renew(&mut self.spill_bytes)
    }

    /// Takes a step of compaction if free room is piling up faster than the sweeper takes it back, as it does
    /// when eviction empties the pages of one size to fill those of another. Buckets count as used memory, so
    /// until they are merged more keys would be evicted for them.
    pub(crate) fn compact_if_loose(&mut self) {
        if self.slack_bytes() > self.heap.live_bytes() / 16 {
            self.evacuate_page();
        }
        if self.segments.len() > 1 {
            self.merge_segments();
        }
    }

    fn merge_segments(&mut self) -> bool {
        // Well below what a split leaves, so that a table does not swing between the two.
        let max_len = self.segments[0].max_len();
        if self.len * 3 > self.segments.len() * max_len {
            return false;
        }
        let buddies = self.segments.iter().enumerate().rev().find_map(|(number, segment)| {
            let last_shared_bit = 1u64.checked_shl(64 - u32::from(segment.depth))?;
            let (buddy_number, buddy) = self.segment_for(segment.start ^ last_shared_bit)?;
            let fits = usize::from(segment.len + buddy.len) * 4 <= max_len * 3;
            (buddy.depth == segment.depth && fits).then(|| {
                let merged =
                    Segment::new(segment.start.min(buddy.start), segment.depth - 1, self.bucket_bits);
                (buddy_number.min(number as u32), buddy_number.max(number as u32), merged)
            })
        });
        let Some((kept, dropped, merged)) = buddies else { return false };
        let mut merged = [merged];
        self.rehash(kept, &mut merged);
        self.rehash(dropped, &mut merged);
        let [merged] = merged;
        self.install(kept, merged);

        let last = self.segments.pop().expect("two segments were merged");
        self.minima.set(self.segments.len(), Deadline::NEVER);
        if (dropped as usize) < self.segments.len() {
            self.install(dropped, last);
        }
        if self.segments.iter().all(|segment| segment.depth < self.depth()) {
            self.directory = self.directory.iter().copied().step_by(2).collect();
        }
        true
    }

    /// An entry has one handle to it, in its bucket, so it can be moved off a sparse page.
    fn evacuate_page(&mut self) -> bool {
        let mut moves = Vec::new();
        let evacuated = self.heap.evacuate_page(|heap, from, to| {
            let entry = Entry::new(heap, from);
            moves.push((self.hasher.key(entry.key()).hash, from, to));
            if entry.field(Field::SPILLED) != 0 {
                let (old_index, new_index) = (entry.field(Field::VALUE_LEN), heap.spill_index(to));
                *heap.spill_mut(to, new_index) = heap.spill_mut(from, old_index).take();
                set_field(heap, to, Field::VALUE_LEN, new_index);
            }
        });
        moves.iter().for_each(|&(hash, ..)| self.prefetch_bucket(hash));
        for (hash, from, to) in moves {
            let (number, segment) = self.segment_for(hash).expect("the table has entries");
            let place =
                probe(number, segment, hash, |handle| handle == from).expect("entries are in their bucket");
            self.repoint(place, to);
        }
        evacuated
    }
}
