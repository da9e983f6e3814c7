//! Setting mimalloc up for a server.

use mimalloc::sys::{mi_option_allow_thp, mi_option_arena_reserve, mi_option_page_max_reclaim};

/// Huge pages would make an idle server 10 MB larger and hold on to freed memory. mimalloc's `no_thp` feature
/// is no way out: it turns them off for the whole process, the keyspace's own included.
pub(super) fn forgo_huge_pages() {
    /// The first arena starts on such a boundary, and the first allocations are near its start.
    const ARENA_ALIGN_BYTES: usize = 32 << 20;
    mimalloc::option_set_enabled(mi_option_allow_thp, false);
    // That arena was reserved before `main`, when the option was still on.
    let probe = Box::new(0u8);
    let start = (&raw const *probe).addr() & !(ARENA_ALIGN_BYTES - 1);
    crate::raw::prefer_huge_pages(
        start,
        mimalloc::option_get(mi_option_arena_reserve) as usize * 1024,
        false,
    );
    crate::raw::split_huge_pages(start, ARENA_ALIGN_BYTES);
}

/// Gives freed memory back at once, for a server that is evicting. By itself mimalloc keeps it for seconds,
/// in which values of another size can take as much again elsewhere.
pub(super) fn purge_under_pressure() {
    /// A thread takes a page over when it frees a block there, and then nobody else can give that page back.
    const PAGES_TAKEN_OVER_PER_SIZE: std::ffi::c_long = 4;
    mimalloc::option_set(mi_option_page_max_reclaim, PAGES_TAKEN_OVER_PER_SIZE);
    mimalloc::collect(true);
}
