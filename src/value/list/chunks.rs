//! A long list as a deque of packed chunks.
//!
//! No chunk is empty, and one with several items stays near [`CHUNK_BYTES`], so an edit moves little.

use std::collections::VecDeque;

use super::End;
use crate::value::packed::Packed;

const CHUNK_BYTES: usize = 2048;
/// The most that a chunk of one item adds to the item's size.
const MAX_FRAMING: usize = 13;

#[derive(Clone, Debug, Default)]
pub(crate) struct Chunks {
    chunks: VecDeque<Packed>,
    len: usize,
    /// The chunks' sizes. Capacities would not do: a clone does not keep them.
    bytes: usize,
}

impl From<Packed> for Chunks {
    fn from(packed: Packed) -> Self {
        let mut chunks = Chunks::default();
        packed.iter().for_each(|item| chunks.push(End::Back, item));
        chunks
    }
}

impl Chunks {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.chunks.capacity() * size_of::<Packed>() + self.bytes
    }

    #[inline]
    pub(super) fn get(&self, chunk: usize) -> &Packed {
        &self.chunks[chunk]
    }

    /// The chunk that holds an index and the index within it, found from the nearer end.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let (mut chunk, mut start) =
            if index < self.len / 2 { (0, 0) } else { (self.chunks.len(), self.len) };
        while start > index {
            chunk -= 1;
            start -= self.chunks[chunk].len();
        }
        while start + self.chunks[chunk].len() <= index {
            start += self.chunks[chunk].len();
            chunk += 1;
        }
        (chunk, index - start)
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, item: &[u8]) {
        let outer = self.chunks.get(self.nth_from(end, 0));
        if outer.is_none_or(|chunk| chunk.byte_len() + item.len() + MAX_FRAMING > CHUNK_BYTES) {
            self.open_chunk(end, item.len());
        }
        self.edit(self.nth_from(end, 0), |chunk| {
            chunk.insert(if end == End::Front { 0 } else { chunk.len() }, item);
        });
    }

    /// Puts `item` at `index`, in place of `replaced` items (none or one).
    pub(super) fn splice(&mut self, index: usize, replaced: usize, item: &[u8]) {
        let (chunk, offset) = self.locate(index);
        self.edit(chunk, |chunk| chunk.splice(offset..offset + replaced, &[item]));
        self.split_if_oversized(chunk);
    }

    #[inline]
    pub(super) fn trim(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let outer = self.nth_from(end, 0);
            let len = self.chunks[outer].len();
            let taken = count.min(len);
            self.edit(outer, |chunk| {
                chunk.remove(if end == End::Front { 0..taken } else { len - taken..len })
            });
            if taken == len {
                self.chunks.remove(outer);
                self.release_spare_slots();
            }
            count -= taken;
        }
    }

    pub(super) fn remove_equal(&mut self, item: &[u8], from: End, limit: usize) -> usize {
        let (mut removed, mut visited) = (0, 0);
        while removed < limit && visited < self.chunks.len() {
            let chunk = self.nth_from(from, visited);
            removed += self.edit(chunk, |chunk| remove_equal(chunk, item, from, limit - removed));
            visited += 1;
        }
        // Only the visited chunks are gone over, so a removal near an end stays cheap.
        let start = if from == End::Front { 0 } else { self.chunks.len() - visited };
        let mut kept = start;
        for chunk in start..start + visited {
            if !self.chunks[chunk].is_empty() {
                self.chunks.swap(kept, chunk);
                kept += 1;
            }
        }
        self.chunks.drain(kept..start + visited);
        self.release_spare_slots();
        removed
    }

    /// The whole list, if it is down to one ordinary chunk.
    #[inline]
    pub(super) fn take_if_small(&mut self) -> Option<Packed> {
        (self.chunks.len() <= 1 && self.bytes <= CHUNK_BYTES)
            .then(|| self.chunks.pop_back().unwrap_or_default())
    }

    #[inline]
    fn nth_from(&self, end: End, steps: usize) -> usize {
        if end == End::Front { steps } else { self.chunks.len().saturating_sub(steps + 1) }
    }

    #[inline]
    fn edit<R>(&mut self, chunk: usize, change: impl FnOnce(&mut Packed) -> R) -> R {
        let chunk = &mut self.chunks[chunk];
        let (len, bytes) = (chunk.len(), chunk.byte_len());
        let result = change(chunk);
        self.len = self.len + chunk.len() - len;
        self.bytes = self.bytes + chunk.byte_len() - bytes;
        result
    }

    /// Adds an empty chunk with room for as many items of this length as will fit.
    fn open_chunk(&mut self, end: End, item_len: usize) {
        let outer = self.nth_from(end, 0);
        if let Some(full) = self.chunks.get_mut(outer) {
            release_spare_bytes(full);
        }
        let size = item_len + MAX_FRAMING;
        let chunk = Packed::from_bytes(Vec::with_capacity(size * (CHUNK_BYTES / size).max(1)));
        match end {
            End::Front => self.chunks.push_front(chunk),
            End::Back => self.chunks.push_back(chunk),
        }
    }

    fn split_if_oversized(&mut self, index: usize) {
        let chunk = &self.chunks[index];
        if chunk.byte_len() > CHUNK_BYTES && chunk.len() > 1 {
            let tail = self.edit(index, |chunk| chunk.split_off(chunk.len() / 2));
            self.chunks.insert(index + 1, Packed::default());
            self.edit(index + 1, |chunk| *chunk = tail);
            self.split_if_oversized(index + 1);
            self.split_if_oversized(index);
        } else {
            release_spare_bytes(&mut self.chunks[index]);
        }
    }

    fn release_spare_slots(&mut self) {
        if self.chunks.len() < self.chunks.capacity() / 8 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
    }
}

fn release_spare_bytes(chunk: &mut Packed) {
    if chunk.byte_len() < chunk.heap_bytes() / 4 * 3 {
        chunk.shrink_to_fit();
    }
}

/// Removes up to `limit` items equal to `item` from one chunk, and counts them.
pub(super) fn remove_equal(chunk: &mut Packed, item: &[u8], from: End, limit: usize) -> usize {
    let equal: Vec<usize> =
        chunk.iter().enumerate().filter_map(|(index, other)| (other == item).then_some(index)).collect();
    let count = equal.len().min(limit);
    let chosen = if from == End::Front { &equal[..count] } else { &equal[equal.len() - count..] };
    chosen.iter().rev().for_each(|&index| chunk.remove(index..index + 1));
    if count > 0 {
        release_spare_bytes(chunk);
    }
    count
}
