//! A long list as a deque of packed chunks.
//!
//! No chunk is empty, and one with several items stays near [`CHUNK_BYTES`], so an edit moves little. Items
//! have consecutive numbers, which wrap, and each chunk knows its first. So an index is found by bisection,
//! and a change renumbers only the chunks between it and one end.

use std::collections::VecDeque;

use super::{End, MAX_SMALL_BYTES};
use crate::value::packed::{Items, Packed};

/// mimalloc's pages of 64 KiB hold nine of these, but only seven of 8 KiB.
pub(super) const CHUNK_BYTES: usize = 7168;
/// A push moves its chunk's length bytes.
const CHUNK_ITEMS: usize = 1024;
/// The most that a chunk of one item adds to the item's size.
const MAX_FRAMING: usize = 13;
/// From this many chunks on, room for a whole one is little to set aside.
const PREALLOCATE_FROM_CHUNKS: usize = 32;

/// Whether a chunk of so many items and bytes has no room for `item`.
#[inline]
pub(super) fn is_full(len: usize, bytes: usize, item: &[u8]) -> bool {
    bytes + item.len() + MAX_FRAMING > CHUNK_BYTES || len >= CHUNK_ITEMS
}

#[derive(Clone, Debug)]
struct Chunk {
    packed: Packed,
    first: usize,
}

impl Chunk {
    fn end(&self) -> usize {
        self.first.wrapping_add(self.packed.len())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Chunks {
    chunks: VecDeque<Chunk>,
    len: usize,
    /// The chunks' sizes. Capacities would not do: a clone does not keep them.
    bytes: usize,
}

impl From<Packed> for Chunks {
    fn from(packed: Packed) -> Self {
        let (len, bytes) = (packed.len(), packed.byte_len());
        Chunks { chunks: (len > 0).then_some(Chunk { packed, first: 0 }).into_iter().collect(), len, bytes }
    }
}

impl Chunks {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.chunks.capacity() * size_of::<Chunk>() + self.bytes
    }

    #[inline]
    pub(super) fn get(&self, chunk: usize) -> Items<'_> {
        self.chunks[chunk].packed.items()
    }

    #[inline]
    pub(crate) fn outermost(&self, end: End) -> Items<'_> {
        self.get(self.nth_from(end, 0))
    }

    /// Starts loading what [`Chunks::outermost`] reads.
    pub(crate) fn prefetch_chunk(&self, end: End) {
        crate::raw::prefetch(&self.chunks[self.nth_from(end, 0)]);
    }

    /// The chunk that holds an index, and the index within it.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let (origin, last) = (self.chunks[0].first, self.chunks.len() - 1);
        let start = |chunk: &Chunk| chunk.first.wrapping_sub(origin);
        let chunk = if start(&self.chunks[last]) <= index {
            last
        } else if index < start(&self.chunks[1]) {
            0
        } else {
            self.chunks.partition_point(|chunk| start(chunk) <= index) - 1
        };
        (chunk, index - start(&self.chunks[chunk]))
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, item: &[u8]) {
        let is_full = |Chunk { packed, .. }: &Chunk| is_full(packed.len(), packed.byte_len(), item);
        if self.chunks.get(self.nth_from(end, 0)).is_none_or(is_full) {
            self.open_chunk(end, item.len());
        }
        self.edit(self.nth_from(end, 0), end, |chunk| {
            chunk.insert(if end == End::Front { 0 } else { chunk.len() }, item);
        });
    }

    /// Adds a whole chunk at the back, unless it is empty.
    pub(super) fn append(&mut self, mut packed: Packed) {
        if packed.len() > 0 {
            release_spare_bytes(&mut packed);
            (self.len, self.bytes) = (self.len + packed.len(), self.bytes + packed.byte_len());
            self.chunks.push_back(Chunk { first: self.chunks.back().map_or(0, Chunk::end), packed });
        }
    }

    /// Puts `item` at `index`, in place of `replaced` items (none or one).
    pub(super) fn splice(&mut self, index: usize, replaced: usize, item: &[u8]) {
        let (chunk, offset) = self.locate(index);
        self.edit(chunk, End::Front, |chunk| chunk.splice(offset..offset + replaced, [item]));
        if replaced == 0 {
            self.renumber(End::Front, chunk);
        }
        self.split_if_oversized(chunk);
    }

    #[inline]
    pub(super) fn trim(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let outer = self.nth_from(end, 0);
            let len = self.chunks[outer].packed.len();
            let taken = count.min(len);
            self.edit(outer, end, |chunk| {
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
            let here = self.edit(chunk, from, |chunk| remove_equal(chunk, item, from, limit - removed));
            if here > 0 {
                release_spare_bytes(&mut self.chunks[chunk].packed);
            }
            removed += here;
            visited += 1;
        }
        if removed == 0 {
            return 0;
        }
        self.renumber(from, visited - 1);
        // Only the visited chunks are gone over, so a removal near an end stays cheap.
        let start = if from == End::Front { 0 } else { self.chunks.len() - visited };
        let mut kept = start;
        for chunk in start..start + visited {
            if self.chunks[chunk].packed.byte_len() > 0 {
                self.chunks.swap(kept, chunk);
                kept += 1;
            }
        }
        self.chunks.drain(kept..start + visited);
        self.release_spare_slots();
        removed
    }

    /// The whole list, if it is down to one chunk that is far from full.
    #[inline]
    pub(super) fn take_if_small(&mut self) -> Option<Packed> {
        (self.chunks.len() <= 1 && self.bytes <= MAX_SMALL_BYTES / 2)
            .then(|| self.chunks.pop_back().map(|chunk| chunk.packed).unwrap_or_default())
    }

    #[inline]
    fn nth_from(&self, end: End, steps: usize) -> usize {
        if end == End::Front { steps } else { self.chunks.len().saturating_sub(steps + 1) }
    }

    /// The chunk's numbers give way towards `end`.
    #[inline(always)]
    fn edit<R>(&mut self, chunk: usize, end: End, change: impl FnOnce(&mut Packed) -> R) -> R {
        let Chunk { packed, first } = &mut self.chunks[chunk];
        let (len, bytes) = (packed.len(), packed.byte_len());
        let result = change(packed);
        if end == End::Front {
            *first = first.wrapping_add(len).wrapping_sub(packed.len());
        }
        self.len = self.len + packed.len() - len;
        self.bytes = self.bytes + packed.byte_len() - bytes;
        result
    }

    /// Makes the numbers of the `count` chunks at one end follow on from the rest.
    fn renumber(&mut self, end: End, count: usize) {
        for chunk in (0..count).rev() {
            let chunk = self.nth_from(end, chunk);
            self.chunks[chunk].first = match end {
                End::Front => self.chunks[chunk + 1].first.wrapping_sub(self.chunks[chunk].packed.len()),
                End::Back => self.chunks[chunk - 1].end(),
            };
        }
    }

    /// Adds an empty chunk. In a long list it has room for as many items of this length as will fit.
    #[cold]
    fn open_chunk(&mut self, end: End, item_len: usize) {
        let outer = self.nth_from(end, 0);
        let first = self.chunks.get_mut(outer).map_or(0, |full| {
            full.packed.shrink_to_fit();
            if end == End::Front { full.first } else { full.end() }
        });
        let is_long = self.chunks.len() >= PREALLOCATE_FROM_CHUNKS && item_len < CHUNK_BYTES / 4;
        let room = if is_long { CHUNK_BYTES.min((item_len + 2) * CHUNK_ITEMS) } else { 0 };
        let chunk = Chunk { packed: Packed::from_bytes(Vec::with_capacity(room)), first };
        match end {
            End::Front => self.chunks.push_front(chunk),
            End::Back => self.chunks.push_back(chunk),
        }
    }

    fn split_if_oversized(&mut self, index: usize) {
        let packed = &self.chunks[index].packed;
        if packed.byte_len() > CHUNK_BYTES && packed.len() > 1 {
            let tail = self.edit(index, End::Back, |chunk| chunk.split_off(chunk.len() / 2));
            self.chunks
                .insert(index + 1, Chunk { packed: Packed::default(), first: self.chunks[index].end() });
            self.edit(index + 1, End::Back, |chunk| *chunk = tail);
            self.split_if_oversized(index + 1);
            self.split_if_oversized(index);
        } else {
            release_spare_bytes(&mut self.chunks[index].packed);
        }
    }

    fn release_spare_slots(&mut self) {
        if self.chunks.len() < self.chunks.capacity() / 8 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
    }
}

/// Spare room is not counted as memory in use, so a chunk away from the ends keeps little of it.
fn release_spare_bytes(chunk: &mut Packed) {
    if chunk.byte_len() < chunk.heap_bytes() / 4 * 3 {
        chunk.shrink_to_fit();
    }
}

/// The indexes of a chunk's items that equal `item`, lowest first.
pub(super) fn equal_indexes<'a>(chunk: Items<'a>, item: &'a [u8]) -> impl Iterator<Item = usize> {
    let mut rest = chunk.iter();
    std::iter::from_fn(move || {
        (_, rest) = chunk.find_among::<1>(rest.clone(), item)?;
        Some(chunk.len() - rest.len() - 1)
    })
}

/// Removes up to `limit` items equal to `item` from one chunk, and counts them.
pub(super) fn remove_equal(chunk: &mut Packed, item: &[u8], from: End, limit: usize) -> usize {
    let sought = if from == End::Front { limit } else { usize::MAX };
    let equal: smallvec::SmallVec<[usize; 8]> = equal_indexes(chunk.items(), item).take(sought).collect();
    let chosen = &equal[equal.len().saturating_sub(limit)..];
    for run in chosen.chunk_by(|left, right| left + 1 == *right).rev() {
        chunk.remove(run[0]..run[0] + run.len());
    }
    chosen.len()
}

#[cfg(test)]
mod tests {
    use crate::value::{Collection, End, List};

    #[test]
    fn a_list_that_is_thinned_one_element_at_a_time_holds_little_more_than_it_counts() {
        let element = |number: usize| format!("element:{number:092}");
        let mut list: List = (0..2000).map(element).collect();
        for number in (0..2000).filter(|number| number % 3 > 0) {
            assert_eq!(list.remove_equal(element(number).as_bytes(), End::Front, 1), 1);
        }
        let List::Large(chunks) = &list else { panic!("it has many chunks") };
        let held: usize = chunks.chunks.iter().map(|chunk| chunk.packed.heap_bytes()).sum();
        assert!(held < list.heap_bytes() * 3 / 2, "{held} against {}", list.heap_bytes());
    }
}
