//! Compacting what a table keeps in the global allocator: its spilled values and its small pages.
//!
//! An allocator cannot move a block, and one survivor keeps a whole page of its own resident. So once a good
//! part of those bytes has gone, each block that is left is copied to a new one, and the copies lie close
//! together. That needs no knowledge of the allocator, and copies at most two bytes for each that was freed.

use std::sync::Arc;

use super::{Heap, Spill};
use crate::keyspace::table::entry::LARGEST_SHARING_BYTES;
use crate::value::Object;

/// A smaller fall is not worth a pass.
const LEAST_FALL_BYTES: usize = 64 << 10;
/// What one step copies, counting a cache line for each page or slot that it passes.
const STEP_BYTES: usize = 32 << 10;
const LINE_BYTES: usize = 64;
/// A collection is many blocks, and a larger one would take too long to copy.
const LARGEST_COLLECTION_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Renewal {
    /// The most that the allocator has held since the last pass began.
    peak_bytes: usize,
    /// The page and the place in its side array that a pass under way has come to.
    next: Option<(usize, usize)>,
}

impl Heap {
    #[inline]
    pub(in crate::keyspace::table) fn note_allocated(&mut self, spill_bytes: usize) {
        self.renewal.peak_bytes = self.renewal.peak_bytes.max(spill_bytes + self.small_page_bytes);
    }

    /// Takes a step of a pass, if one is due, and returns whether it did. A copy may be smaller than its
    /// original, so this keeps `spill_bytes` in step.
    pub(in crate::keyspace::table) fn renew(&mut self, spill_bytes: &mut usize) -> bool {
        let held = *spill_bytes + self.small_page_bytes;
        if self.renewal.peak_bytes >= held + LEAST_FALL_BYTES.max(held / 2) && self.renewal.next.is_none() {
            self.renewal = Renewal { peak_bytes: held, next: Some((0, 0)) };
        }
        let Some((mut page, mut index)) = self.renewal.next else { return false };
        let mut spent = 0;
        while spent < STEP_BYTES && page < self.pages.len() {
            spent += LINE_BYTES;
            if let Some(place) = self.states[page].spills.get_mut(index) {
                spent += place.as_mut().map_or(0, |spill| renew_spill(spill, spill_bytes));
                index += 1;
            } else {
                let small = &mut self.states[page].small;
                *small = Box::from(&**small);
                spent += small.len();
                (page, index) = (page + 1, 0);
            }
        }
        self.renewal.next = (page < self.pages.len()).then_some((page, index));
        true
    }
}

/// Returns the bytes copied. A value that a reply or a snapshot still shares is left, as it would not be
/// freed.
fn renew_spill(spill: &mut Spill, spill_bytes: &mut usize) -> usize {
    let before = spill.bytes();
    let most = spill.object.bytes().map_or(LARGEST_COLLECTION_BYTES, |_| LARGEST_SHARING_BYTES);
    if before > most || Arc::strong_count(&spill.object) > 1 {
        return 0;
    }
    *spill = Spill { key: spill.key.clone(), object: Arc::new(Object::clone(&spill.object)) };
    *spill_bytes = *spill_bytes + spill.bytes() - before;
    before
}
