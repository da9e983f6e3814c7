//! What the server remembers about keys, divided as the keyspace is so that threads rarely meet.
//!
//! A part is locked after its shard, if at all, and never together with another part.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use indexmap::IndexMap;
use parking_lot::Mutex;

pub(in crate::server) type Entries<T> = IndexMap<Box<[u8]>, T>;

struct Part<T> {
    /// Lets a change to a shard with no entries pass without a lock.
    len: AtomicUsize,
    entries: Mutex<Entries<T>>,
}

pub(in crate::server) struct Registry<T>(Box<[Part<T>]>);

impl<T> Registry<T> {
    pub(in crate::server) fn new(shards: usize) -> Self {
        Registry((0..shards).map(|_| Part { len: AtomicUsize::new(0), entries: Mutex::default() }).collect())
    }

    pub(in crate::server) fn shards(&self) -> std::ops::Range<usize> {
        0..self.0.len()
    }

    pub(in crate::server) fn len(&self) -> usize {
        self.0.iter().map(|part| part.len.load(SeqCst)).sum()
    }

    pub(in crate::server) fn edit<R>(&self, shard: usize, edit: impl FnOnce(&mut Entries<T>) -> R) -> R {
        /// Up to this much room is kept for entries that come and go.
        const KEPT_ENTRIES: usize = 16;
        let part = &self.0[shard];
        let mut entries = part.entries.lock();
        let result = edit(&mut entries);
        if entries.capacity() > 4 * entries.len().max(KEPT_ENTRIES) {
            entries.shrink_to_fit();
        }
        part.len.store(entries.len(), SeqCst);
        result
    }

    /// Like [`Registry::edit`], unless the shard has no entries.
    #[inline]
    pub(in crate::server) fn find<R>(
        &self,
        shard: usize,
        find: impl FnOnce(&mut Entries<T>) -> Option<R>,
    ) -> Option<R> {
        if self.0[shard].len.load(SeqCst) == 0 { None } else { self.edit(shard, find) }
    }

    pub(in crate::server) fn for_each(&self, mut visit: impl FnMut(usize, &[u8], &mut T)) {
        for shard in self.shards() {
            self.edit(shard, |entries| entries.iter_mut().for_each(|(key, entry)| visit(shard, key, entry)));
        }
    }
}
