//! A stream's entries, and the counters from which a group's lag is worked out.
//!
//! Every chunk holds at least one live entry. No live entry is above `last_id`.
//! A clone shares the chunks' bytes.

use super::chunk::{Chunk, Entries, Entry, Pairs};
use super::chunks::Chunks;
use super::{StreamId, count_one_more};

/// How far a trim goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Threshold {
    /// Keep this many of the newest entries.
    MaxLen(usize),
    /// Keep the entries from this id on.
    MinId(StreamId),
}

/// The entries of a stream. What every command reads comes first.
#[derive(Clone, Default)]
#[repr(C)]
pub(crate) struct Log {
    len: usize,
    chunks_bytes: usize,
    last_id: StreamId,
    /// How many entries it has ever had.
    pub(crate) entries_added: u64,
    chunks: Chunks,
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
        if let Some(tail) = self.chunks.last_mut() {
            let before = tail.heap_bytes();
            if tail.try_push(id, fields.clone()) {
                self.chunks_bytes += tail.heap_bytes() - before;
                return true;
            }
            tail.seal();
            // Room for a whole chunk saves growing it, but would be much of a short stream.
            expected_bytes = tail.capacity().min(self.chunks_bytes / 8);
        }
        let chunk = Chunk::new(id, fields, expected_bytes);
        self.chunks_bytes += chunk.heap_bytes();
        self.chunks.push(chunk);
        true
    }

    /// Starts loading what [`Log::append`] touches.
    pub(crate) fn prefetch_end(&self) {
        self.chunks.last().inspect(|last| last.prefetch_end());
    }

    /// Starts loading what a search of the newest entries reads.
    pub(crate) fn prefetch_newest(&self) {
        self.chunks.last().inspect(|last| last.prefetch_start());
    }

    pub(crate) fn first(&self) -> Option<Entry<'_>> {
        self.chunks.first()?.entries().next()
    }

    pub(crate) fn last(&self) -> Option<Entry<'_>> {
        self.chunks.last()?.entries().next_back()
    }

    /// The first entry's id, or [`StreamId::MIN`] if there is none.
    pub(crate) fn first_id(&self) -> StreamId {
        self.first().map_or(StreamId::MIN, |entry| entry.id)
    }

    pub(crate) fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.chunks.holding(id)?.range(id, id).next()
    }

    /// The entries from `start` to `end` inclusive.
    pub(crate) fn range(
        &self,
        start: StreamId,
        end: StreamId,
    ) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        self.chunks.covering(start, end).flat_map(move |chunk| chunk.range(start, end))
    }

    /// The entries above `id`.
    pub(crate) fn after(&self, id: StreamId) -> impl Iterator<Item = Entry<'_>> + Clone {
        id.next().into_iter().flat_map(|start| self.range(start, StreamId::MAX))
    }

    /// All entries, in runs that are never empty and suit one node of an RDB file.
    pub(crate) fn chunks(&self) -> impl ExactSizeIterator<Item = Entries<'_>> {
        self.chunks.iter().map(Chunk::entries)
    }

    pub(crate) fn remove(&mut self, id: StreamId) -> bool {
        let removed = self.remove_from(|chunks| chunks.holding_mut(id), |chunk| chunk.remove(id)) > 0;
        if removed {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        removed
    }

    /// Counts the entries that `remove` takes from a chunk, and drops the chunk if none is left.
    fn remove_from(
        &mut self,
        choose: impl FnOnce(&mut Chunks) -> Option<&mut Chunk>,
        remove: impl FnOnce(&mut Chunk),
    ) -> usize {
        let Some(chunk) = choose(&mut self.chunks) else { return 0 };
        let held = chunk.len();
        remove(chunk);
        let (left, base) = (chunk.len(), chunk.base());
        if left == 0 {
            self.chunks_bytes -= chunk.heap_bytes();
            self.chunks.remove(base);
        }
        self.len -= held - left;
        held - left
    }

    /// Removes the oldest entries up to the threshold, and says how many.
    pub(crate) fn trim(&mut self, threshold: Threshold) -> usize {
        let (removed, len) = (self.trim_chunks(threshold, usize::MAX), self.len);
        removed
            + self.remove_from(Chunks::first_mut, |chunk| match threshold {
                Threshold::MaxLen(keep) => chunk.remove_first(len.saturating_sub(keep)),
                Threshold::MinId(id) => chunk.remove_before(id),
            })
    }

    /// Like [`Log::trim`], but removes only whole chunks and at most `limit` entries.
    pub(crate) fn trim_chunks(&mut self, threshold: Threshold, limit: usize) -> usize {
        let mut removed = 0;
        while let Some(head) = self.chunks.first() {
            let held = head.len();
            let wholly_past = match threshold {
                Threshold::MaxLen(keep) => self.len - held >= keep,
                Threshold::MinId(id) => head.entries().next_back().is_some_and(|last| last.id < id),
            };
            if !wholly_past || removed + held > limit {
                break;
            }
            removed += self.remove_from(Chunks::first_mut, |chunk| chunk.remove_first(held));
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
