//! A stream's entries, and the counters from which a group's lag is worked out.
//!
//! Every chunk holds at least one live entry and is filed under the id that it began with. No live
//! entry is above `last_id`. A clone shares the chunks' bytes.

use std::collections::BTreeMap;

use super::chunk::{Chunk, Entries, Entry, Pairs};
use super::{StreamId, count_one_more};

/// How far a trim goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Threshold {
    /// Keep this many of the newest entries.
    MaxLen(usize),
    /// Keep the entries from this id on.
    MinId(StreamId),
}

/// The entries of a stream.
#[derive(Clone, Default)]
pub(crate) struct Log {
    chunks: BTreeMap<StreamId, Chunk>,
    len: usize,
    chunks_bytes: usize,
    last_id: StreamId,
    /// How many entries it has ever had.
    pub(crate) entries_added: u64,
    /// The highest id removed by [`Log::remove`]. Trimming leaves no hole, so it does not count.
    pub(crate) max_deleted_id: StreamId,
}

impl Log {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.chunks_bytes
    }

    /// The id that a new entry must exceed. It outlives its entry.
    pub(crate) fn last_id(&self) -> StreamId {
        self.last_id
    }

    /// Moves the last id, unless that would put it below an entry.
    #[must_use]
    pub(crate) fn set_last_id(&mut self, id: StreamId) -> bool {
        let allowed = self.last().is_none_or(|last| last.id <= id);
        if allowed {
            self.last_id = id;
        }
        allowed
    }

    /// The id for an entry added at `now`, unless ids have run out.
    pub(crate) fn next_id(&self, now: u64) -> Option<StreamId> {
        if now > self.last_id.ms { Some(StreamId::new(now, 0)) } else { self.last_id.next() }
    }

    /// Adds an entry, unless `id` does not exceed the last id.
    #[must_use]
    pub(crate) fn append<'a>(&mut self, id: StreamId, fields: impl Pairs<'a>) -> bool {
        if id <= self.last_id {
            return false;
        }
        self.last_id = id;
        self.len += 1;
        self.entries_added = count_one_more(self.entries_added);

        let mut expected_bytes = 0;
        if let Some(mut tail) = self.chunks.last_entry() {
            let tail = tail.get_mut();
            let before = tail.heap_bytes();
            if tail.try_push(id, fields.clone()) {
                self.chunks_bytes += tail.heap_bytes() - before;
                return true;
            }
            tail.seal();
            expected_bytes = tail.capacity();
        }
        let chunk = Chunk::new(id, fields, expected_bytes);
        self.chunks_bytes += chunk.heap_bytes();
        self.chunks.insert(id, chunk);
        true
    }

    pub(crate) fn first(&self) -> Option<Entry<'_>> {
        self.chunks.first_key_value()?.1.entries().next()
    }

    pub(crate) fn last(&self) -> Option<Entry<'_>> {
        self.chunks.last_key_value()?.1.entries().next_back()
    }

    /// The first entry's id, or [`StreamId::MIN`] if there is none.
    pub(crate) fn first_id(&self) -> StreamId {
        self.first().map_or(StreamId::MIN, |entry| entry.id)
    }

    pub(crate) fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.chunks.range(..=id).next_back()?.1.range(id, id).next()
    }

    /// The entries from `start` to `end` inclusive.
    pub(crate) fn range(
        &self,
        start: StreamId,
        end: StreamId,
    ) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        let from = self.chunks.range(..=start).next_back().map_or(start, |(&base, _)| base);
        self.chunks.range(from.min(end)..=end).flat_map(move |(_, chunk)| chunk.range(start, end))
    }

    /// The entries above `id`.
    pub(crate) fn after(&self, id: StreamId) -> impl Iterator<Item = Entry<'_>> + Clone {
        id.next().into_iter().flat_map(|start| self.range(start, StreamId::MAX))
    }

    /// All entries, in runs that are never empty and suit one node of an RDB file.
    pub(crate) fn chunks(&self) -> impl ExactSizeIterator<Item = Entries<'_>> {
        self.chunks.values().map(Chunk::entries)
    }

    pub(crate) fn remove(&mut self, id: StreamId) -> bool {
        let Some((&base, chunk)) = self.chunks.range_mut(..=id).next_back() else { return false };
        if !chunk.remove(id) {
            return false;
        }
        if chunk.len() == 0 {
            self.chunks_bytes -= chunk.heap_bytes();
            self.chunks.remove(&base);
        }
        self.len -= 1;
        self.max_deleted_id = self.max_deleted_id.max(id);
        true
    }

    /// Removes the oldest entries up to the threshold, and says how many.
    pub(crate) fn trim(&mut self, threshold: Threshold) -> usize {
        let before = self.len;
        self.trim_chunks(threshold, usize::MAX);
        if let Some(mut head) = self.chunks.first_entry() {
            let chunk = head.get_mut();
            let held = chunk.len();
            match threshold {
                Threshold::MaxLen(keep) => chunk.remove_first(self.len.saturating_sub(keep)),
                Threshold::MinId(id) => chunk.remove_before(id),
            }
            self.len -= held - chunk.len();
            if chunk.len() == 0 {
                self.chunks_bytes -= head.remove().heap_bytes();
            }
        }
        before - self.len
    }

    /// Like [`Log::trim`], but removes only whole chunks and at most `limit` entries.
    pub(crate) fn trim_chunks(&mut self, threshold: Threshold, limit: usize) -> usize {
        let mut removed = 0;
        while let Some(head) = self.chunks.first_entry() {
            let held = head.get().len();
            let wholly_past = match threshold {
                Threshold::MaxLen(keep) => self.len - held >= keep,
                Threshold::MinId(id) => head.get().entries().next_back().is_some_and(|last| last.id < id),
            };
            if !wholly_past || removed + held > limit {
                break;
            }
            self.chunks_bytes -= head.remove().heap_bytes();
            self.len -= held;
            removed += held;
        }
        removed
    }

    /// Whether a hole at or after `id` makes counting from there unreliable.
    pub(super) fn has_holes_from(&self, id: StreamId) -> bool {
        !self.is_empty() && self.max_deleted_id != StreamId::MIN && id <= self.max_deleted_id
    }

    /// How many entries were ever added up to `id`. That is known only at the two ends of the stream.
    pub(crate) fn entries_up_to(&self, id: StreamId) -> Option<u64> {
        if self.entries_added == 0 || (self.is_empty() && id <= self.last_id) {
            return Some(self.entries_added);
        }
        if id > self.last_id || (id != StreamId::MIN && id < self.max_deleted_id) {
            return None;
        }
        if id == self.last_id {
            return Some(self.entries_added);
        }
        let first_id = self.first_id();
        let gone = self.entries_added.saturating_sub(self.len as u64);
        (id <= first_id && self.max_deleted_id < first_id).then(|| gone + u64::from(id == first_id))
    }
}
