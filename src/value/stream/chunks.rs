//! A stream's chunks, in the order of the ids that they began with.
//!
//! The last one stays out of the tree, so an append follows no pointers and a short stream has no tree.
//! Invariant: the tree is empty if there is no last chunk.

use std::collections::BTreeMap;

use super::StreamId;
use super::chunk::Chunk;

#[derive(Clone, Default)]
pub(super) struct Chunks {
    last: Option<Chunk>,
    earlier: BTreeMap<StreamId, Chunk>,
}

impl Chunks {
    pub(super) fn first(&self) -> Option<&Chunk> {
        self.earlier.values().next().or(self.last())
    }

    pub(super) fn first_mut(&mut self) -> Option<&mut Chunk> {
        self.earlier.values_mut().next().or(self.last.as_mut())
    }

    pub(super) fn last(&self) -> Option<&Chunk> {
        self.last.as_ref()
    }

    pub(super) fn last_mut(&mut self) -> Option<&mut Chunk> {
        self.last.as_mut()
    }

    /// The only chunk that can hold `id`.
    pub(super) fn holding(&self, id: StreamId) -> Option<&Chunk> {
        let last = self.last().filter(|last| last.base() <= id);
        last.or_else(|| Some(self.earlier.range(..=id).next_back()?.1))
    }

    pub(super) fn holding_mut(&mut self, id: StreamId) -> Option<&mut Chunk> {
        let last = self.last.as_mut().filter(|last| last.base() <= id);
        last.or_else(|| Some(self.earlier.range_mut(..=id).next_back()?.1))
    }

    /// The chunks that may have entries from `start` to `end` inclusive.
    pub(super) fn covering(
        &self,
        start: StreamId,
        end: StreamId,
    ) -> impl DoubleEndedIterator<Item = &Chunk> + Clone {
        let from = self.holding(start).map_or(start, Chunk::base);
        self.earlier.range(from.min(end)..=end).map(|(_, chunk)| chunk).chain(self.last())
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        // A chain does not count as exact.
        let mut all = self.earlier.values().chain(self.last());
        (0..all.size_hint().0).map(move |_| all.next().expect("the chunks were counted"))
    }

    pub(super) fn push(&mut self, chunk: Chunk) {
        if let Some(full) = self.last.replace(chunk) {
            self.earlier.insert(full.base(), full);
        }
    }

    /// Removes the chunk that began with `base`, which must exist.
    pub(super) fn remove(&mut self, base: StreamId) {
        if self.earlier.remove(&base).is_none() {
            self.last = self.earlier.pop_last().map(|(_, chunk)| chunk);
        }
    }
}
