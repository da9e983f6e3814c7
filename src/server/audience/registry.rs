//! What the server remembers about keys, divided as the keyspace is so that threads rarely meet.
//!
//! A part is locked after its shard, if at all, and never together with another part.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use indexmap::IndexMap;
use parking_lot::Mutex;

pub(in crate::server) type Entries<T> = IndexMap<Box<[u8]>, T>;

pub(in crate::server) struct Registry<T> {
    parts: Box<[Mutex<Entries<T>>]>,
    /// Lets a change to a shard with no entries pass without a lock.
    lens: Box<[AtomicUsize]>,
}

impl<T> Registry<T> {
    pub(in crate::server) fn new(shards: usize) -> Self {
        let (parts, lens): (Vec<_>, Vec<_>) = (0..shards).map(|_| Default::default()).unzip();
        Registry { parts: parts.into(), lens: lens.into() }
    }

    pub(in crate::server) fn shards(&self) -> std::ops::Range<usize> {
        0..self.parts.len()
    }

    /// The shards that have entries.
    pub(in crate::server) fn occupied(&self) -> impl Iterator<Item = usize> {
        self.lens.iter().enumerate().filter(|(_, len)| len.load(SeqCst) > 0).map(|(shard, _)| shard)
    }

    pub(in crate::server) fn len(&self) -> usize {
        self.lens.iter().map(|len| len.load(SeqCst)).sum()
    }

    pub(in crate::server) fn edit<R>(&self, shard: usize, edit: impl FnOnce(&mut Entries<T>) -> R) -> R {
        /// Up to this much room is kept for entries that come and go.
        const KEPT_ENTRIES: usize = 16;
        let mut entries = self.parts[shard].lock();
        let result = edit(&mut entries);
        if entries.capacity() > 4 * entries.len().max(KEPT_ENTRIES) {
            entries.shrink_to_fit();
        }
        if self.lens[shard].load(SeqCst) != entries.len() {
            self.lens[shard].store(entries.len(), SeqCst);
        }
        result
    }

    /// Like [`Registry::edit`], unless the shard has no entries.
    #[inline]
    pub(in crate::server) fn find<R>(
        &self,
        shard: usize,
        find: impl FnOnce(&mut Entries<T>) -> Option<R>,
    ) -> Option<R> {
        if self.lens[shard].load(SeqCst) == 0 { None } else { self.edit(shard, find) }
    }

    pub(in crate::server) fn for_each(&self, mut visit: impl FnMut(usize, &[u8], &mut T)) {
        for shard in self.occupied() {
            self.edit(shard, |entries| entries.iter_mut().for_each(|(key, entry)| visit(shard, key, entry)));
        }
    }
}
