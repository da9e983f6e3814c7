//! The system calls that map memory, give it back, and choose between small and huge pages.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr;

use super::pages::{CHUNK_BYTES, PAGE_BYTES};

/// Only Linux frees the memory on `MADV_DONTNEED`.
const GIVE_BACK: libc::c_int = if cfg!(target_os = "linux") { libc::MADV_DONTNEED } else { libc::MADV_FREE };

/// Maps a chunk aligned to its size, by mapping two and trimming the ends.
pub(super) fn map_chunk(huge: bool) -> usize {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping, at an address of the kernel's choosing, overlaps nothing.
    let mapping = unsafe { libc::mmap(ptr::null_mut(), 2 * CHUNK_BYTES, access, kind, -1, 0) };
    if mapping == libc::MAP_FAILED {
        handle_alloc_error(Layout::new::<[u8; CHUNK_BYTES]>());
    }
    let start = mapping.expose_provenance();
    let base = (start + CHUNK_BYTES) & !(CHUNK_BYTES - 1);
    // SAFETY: both ranges lie in the mapping just made, outside the chunk that is kept.
    unsafe {
        unmap(start, base - start);
        unmap(base + CHUNK_BYTES, start + CHUNK_BYTES - base);
    }
    prefer_huge_pages(base, CHUNK_BYTES, huge);
    base
}

/// # Safety
/// The range must be mapped by this module and never be used again.
pub(super) unsafe fn unmap(address: usize, bytes: usize) {
    if bytes > 0 {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(address), bytes) };
    }
}

/// Frees the memory behind whole pages, which stay mapped.
///
/// # Safety
/// The pages must be of a mapped chunk, and nobody may have a use for their contents.
pub(super) unsafe fn give_back(address: usize, bytes: usize) {
    // SAFETY: the caller's promise. Where the system's pages are larger than ours the call would reach past
    // them, so it is not made.
    unsafe {
        if libc::sysconf(libc::_SC_PAGESIZE) as usize <= PAGE_BYTES {
            libc::madvise(ptr::with_exposed_provenance_mut(address), bytes, GIVE_BACK);
        }
    }
}

/// A hint, so any range will do, mapped or not.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages(base: usize, bytes: usize, huge: bool) {
    let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: this advice changes how memory is backed, never what it holds.
    unsafe { libc::madvise(ptr::with_exposed_provenance_mut(base), bytes, advice) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_base: usize, _bytes: usize, _huge: bool) {}

/// Has the kernel break up the huge pages in a range, and free the parts that hold only zeros. Also a hint.
#[cfg(feature = "server")]
pub(crate) fn split_huge_pages(base: usize, bytes: usize) {
    for _start in (base..base + bytes).step_by(CHUNK_BYTES) {
        // SAFETY: this advice keeps the contents. Given for a part of a huge page, it splits that page.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(ptr::with_exposed_provenance_mut(_start), 1, libc::MADV_COLD)
        };
    }
}
