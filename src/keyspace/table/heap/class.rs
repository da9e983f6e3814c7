//! The sizes of slots, and of the pages that hold them.

use super::ALIGN;
use crate::raw::PAGE_BYTES;

/// Steps of a tenth, until the sizes that divide a page evenly lie further apart than that.
const SIZES: [u16; 52] = [
    24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 144, 152, 160, 168, 176, 184, 192, 208,
    224, 240, 256, 280, 304, 336, 368, 400, 440, 480, 528, 584, 648, 712, 776, 856, 960, 1088, 1168, 1256,
    1360, 1488, 1632, 1816, 2048, 2336, 2728, 3272, 4096,
];
pub(crate) const MAX_ENTRY_BYTES: usize = SIZES[SIZES.len() - 1] as usize;

/// Size classes of common allocators, which therefore add nothing to them.
const SMALL_PAGE_SIZES: [usize; 15] =
    [256, 384, 512, 640, 768, 896, 1024, 1280, 1536, 1792, 2048, 2560, 3072, 3584, 4096];
/// Up to this many classes in use all have whole pages, which are quicker to read.
pub(super) const FEW_CLASSES: usize = 4;
/// And so does any class with this much in it.
const WHOLE_PAGES_FROM_BYTES: usize = 3 * PAGE_BYTES;

/// The smallest class for each size, in units of [`ALIGN`].
const CLASS_FOR_SIZE: [u8; MAX_ENTRY_BYTES / ALIGN + 1] = {
    let mut classes = [0; MAX_ENTRY_BYTES / ALIGN + 1];
    let (mut units, mut class) = (0, 0);
    while units < classes.len() {
        if units * ALIGN > SIZES[class] as usize {
            class += 1;
        }
        classes[units] = class as u8;
        units += 1;
    }
    classes
};

/// A slot size, and whether its pages have a side array for spills.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::keyspace::table) struct Class(pub(super) u8);

impl Class {
    #[inline]
    pub(in crate::keyspace::table) fn fitting(entry_bytes: usize, spilled: bool) -> Class {
        Class(CLASS_FOR_SIZE[entry_bytes.div_ceil(ALIGN)] * 2 + u8::from(spilled))
    }

    #[inline]
    pub(super) fn slot_bytes(self) -> usize {
        usize::from(SIZES[usize::from(self.0 / 2)])
    }

    /// The size of the next page for a class that has `live` entries: a small part of them, closely filled.
    pub(super) fn page_bytes(self, live: usize, classes_in_use: usize) -> usize {
        let slot = self.slot_bytes();
        if live * slot >= WHOLE_PAGES_FROM_BYTES || classes_in_use <= FEW_CLASSES {
            return PAGE_BYTES;
        }
        let fitting = &SMALL_PAGE_SIZES[SMALL_PAGE_SIZES.partition_point(|&bytes| bytes < slot)..];
        let modest = fitting.iter().take_while(|&&bytes| bytes <= live * slot / 8);
        *modest.max_by_key(|&&bytes| bytes / slot * PAGE_BYTES / bytes).unwrap_or(&fitting[0])
    }
}
