//! The address of an entry within its table.

use std::num::NonZeroU64;

use super::heap::Handle;

/// Where an entry is. It holds until the table next gains a key, is tidied, or loses this entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place(NonZeroU64);

/// One word, so that it stays in a register: `| 1 | segment: 19 | bucket: 8 | slot: 4 | handle: 32 |`.
impl Place {
    #[inline(always)]
    pub(super) fn new(segment: u32, bucket: u8, slot: usize, handle: Handle) -> Place {
        const TOP_BIT: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();
        let spot = segment << 12 | u32::from(bucket) << 4 | slot as u32;
        Place(TOP_BIT | (u64::from(spot) << 32 | u64::from(bytemuck::cast::<_, u32>(handle))))
    }

    #[inline(always)]
    pub(super) fn segment(self) -> usize {
        (self.0.get() << 1 >> 45) as usize
    }

    #[inline(always)]
    pub(super) fn bucket(self) -> u8 {
        (self.0.get() >> 36) as u8
    }

    #[inline(always)]
    pub(super) fn slot(self) -> usize {
        (self.0.get() >> 32) as usize & 15
    }

    #[inline(always)]
    pub(super) fn handle(self) -> Handle {
        bytemuck::cast(self.0.get() as u32)
    }
}
