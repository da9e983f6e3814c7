//! The input and output that wait in all connections together. Most turns leave none, and touch nothing here.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub(in crate::server) struct Buffered {
    bytes: AtomicUsize,
    holders: AtomicUsize,
}

impl Buffered {
    #[inline]
    pub(in crate::server) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

/// One connection's part, given back when it is dropped.
pub(in crate::server) struct Share {
    all: Arc<Buffered>,
    bytes: usize,
}

impl Share {
    pub(in crate::server) fn new(all: &Arc<Buffered>) -> Share {
        all.holders.fetch_add(1, Relaxed);
        Share { all: Arc::clone(all), bytes: 0 }
    }

    pub(in crate::server) fn set(&mut self, bytes: usize) {
        self.all.bytes.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }

    /// Whether all together are over `limit`, and this one holds more than an even part of it.
    pub(super) fn is_to_blame(&self, limit: usize) -> bool {
        self.all.bytes() > limit && self.bytes > limit / self.all.holders.load(Relaxed).max(1)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
        self.all.holders.fetch_sub(1, Relaxed);
    }
}
