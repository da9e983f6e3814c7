//! State that each thread keeps on a cache line of its own, and that any thread can gather.
//!
//! Threads take the stripes in turn. Two that come to share one lose speed and nothing else.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD_NUMBER: usize = THREADS_SEEN.fetch_add(1, Relaxed);
}

/// A number of this thread's own. They count up from zero.
#[inline]
pub(crate) fn thread_number() -> usize {
    THREAD_NUMBER.with(|number| *number)
}

/// A power of two of stripes.
pub(crate) struct Striped<T>(Box<[CachePadded<T>]>);

impl<T: Default> Default for Striped<T> {
    /// Enough for a request thread and a sweeper on each core, and a few others.
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Striped((0..(2 * cores).next_power_of_two().max(8)).map(|_| CachePadded::default()).collect())
    }
}

impl<T> Striped<T> {
    #[inline]
    pub(crate) fn own(&self) -> &T {
        &self.0[thread_number() & (self.0.len() - 1)]
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.iter().map(|stripe| &**stripe)
    }
}
