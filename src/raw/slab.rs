//! A page, or a smaller run of bytes from the global allocator, in one word.
//!
//! Both are read the same way, with no branch, so a lookup does not pay for there being two kinds.

use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use super::pages::{PAGE_BYTES, Page};

/// The small ones are size classes of common allocators, which therefore add nothing to them.
pub(crate) const SLAB_SIZES: [usize; 16] =
    [256, 384, 512, 640, 768, 896, 1024, 1280, 1536, 1792, 2048, 2560, 3072, 3584, 4096, PAGE_BYTES];
/// It leaves the low bits of an address free for an index into the sizes.
const ALIGN: usize = SLAB_SIZES.len();

/// Sole ownership of its bytes, which are arbitrary at first. The word is their address plus their size's
/// index.
pub(crate) struct Slab(NonNull<u8>);

// SAFETY: a `Slab` owns plain bytes exclusively, as a `Box<[u8]>` would.
unsafe impl Send for Slab {}
// SAFETY: as above; shared access gives only `&[u8]`.
unsafe impl Sync for Slab {}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, ALIGN).expect("slabs are small")
}

impl Slab {
    /// `bytes` is one of [`SLAB_SIZES`].
    pub(crate) fn new(bytes: usize) -> Slab {
        let index = SLAB_SIZES.iter().position(|&size| size == bytes).expect("the size is a slab's");
        let start = if bytes == PAGE_BYTES {
            Page::new().into_raw()
        } else {
            // SAFETY: no size is zero.
            let start = unsafe { alloc_zeroed(layout(bytes)) };
            NonNull::new(start).unwrap_or_else(|| handle_alloc_error(layout(bytes)))
        };
        Slab(start.map_addr(|address| address | index))
    }

    #[inline(always)]
    fn parts(&self) -> (NonNull<u8>, usize) {
        let index = self.0.addr().get() % ALIGN;
        // SAFETY: this undoes the addition in `new`, within the same allocation.
        (unsafe { self.0.sub(index) }, SLAB_SIZES[index])
    }
}

impl Deref for Slab {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        let (start, bytes) = self.parts();
        // SAFETY: it owns that many initialised bytes there.
        unsafe { slice::from_raw_parts(start.as_ptr(), bytes) }
    }
}

impl DerefMut for Slab {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        let (start, bytes) = self.parts();
        // SAFETY: as in `deref`, and nobody else owns them.
        unsafe { slice::from_raw_parts_mut(start.as_ptr(), bytes) }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: the size says where `new` took the bytes from, and they are not used again.
        unsafe {
            match self.parts() {
                (start, PAGE_BYTES) => drop(Page::from_raw(start)),
                (start, bytes) => dealloc(start.as_ptr(), layout(bytes)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_of_every_size_keep_their_own_bytes() {
        let mut slabs: Vec<Slab> = SLAB_SIZES.repeat(3).into_iter().map(Slab::new).collect();
        slabs.iter_mut().zip(1..).for_each(|(slab, mark)| slab.fill(mark));
        for ((slab, bytes), mark) in slabs.iter().zip(SLAB_SIZES.repeat(3)).zip(1..) {
            assert_eq!(**slab, vec![mark; bytes]);
        }
    }
}
