//! A sequence of byte strings in one allocation: the building block of every small collection.
//!
//! The layout is `items, lengths, count`: the items end to end, one length byte for each, and a `u32`.
//! Keeping the lengths together makes seeking a vector sum, and allows walking from either end. An item of
//! [`LONG`] bytes or more has its real length both before and after it. An empty sequence has no bytes.
//!
//! Only this module writes the bytes, so reading validates nothing. An index out of range panics.

mod items;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use items::{Items, Iter};

use super::allocation_size;

/// The length byte of an item that is framed by its length.
const LONG: u8 = u8::MAX;
const WORD: usize = size_of::<u32>();
/// A smaller buffer is not worth shrinking.
const SHRINK_FROM_BYTES: usize = 1024;

/// A sequence that can be changed. [`Packed::items`] reads it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Packed {
    buffer: Vec<u8>,
    /// The spare room before the first item, which saves a change near the front from moving the rest.
    start: usize,
}

impl Packed {
    /// Takes back a copy of what [`Items::bytes`] gave.
    #[inline(always)]
    pub(crate) fn from_bytes(buffer: Vec<u8>) -> Self {
        Packed { buffer, start: 0 }
    }

    #[inline(always)]
    pub(crate) fn items(&self) -> Items<'_> {
        Items::new(&self.buffer[self.start..])
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items().len()
    }

    /// The size of the packed form.
    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.buffer.len() - self.start
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.buffer.capacity()
    }

    /// Gives back spare room. It copies, since an allocator may keep a block that is only asked to shrink.
    #[cold]
    pub(crate) fn shrink_to_fit(&mut self) {
        if allocation_size(self.byte_len()) < self.heap_bytes() {
            *self = Packed::from_bytes(self.items().bytes().to_vec());
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, index: usize, item: &[u8]) {
        self.splice(index..index, [item]);
    }

    #[inline]
    pub(crate) fn replace(&mut self, index: usize, item: &[u8]) {
        self.splice(index..index + 1, [item]);
    }

    #[inline]
    pub(crate) fn remove(&mut self, range: Range<usize>) {
        self.splice(range, []);
        if self.heap_bytes() > SHRINK_FROM_BYTES.max(4 * self.byte_len()) {
            self.shrink_to_fit();
        }
    }

    /// Puts `items` in place of those in `range`.
    pub(crate) fn splice<const N: usize>(&mut self, range: Range<usize>, items: [&[u8]; N]) {
        let old = self.items().iter();
        let count = old.len() - range.len() + N;
        if count == 0 {
            self.start = 0;
            return self.buffer.clear();
        }
        // Three stretches stay: the items before, from the items after to their lengths, and those lengths.
        let (replaced, lengths_at) = (old.byte_range(range.clone()), self.start + old.item_bytes());
        let head = self.start..self.start + replaced.start;
        let middle = self.start + replaced.end..lengths_at + range.start;
        let tail = lengths_at + range.end..lengths_at + old.len();
        let added: usize = items.iter().map(|item| stored_size(item)).sum();
        let size = head.len() + added + middle.len() + N + tail.len() + WORD;

        self.start = self.make_room(size, &head, added, &middle);
        let (mut item_at, end) = (self.start + head.len(), self.start + size);
        let new_lengths_at = item_at + added + middle.len();
        if end > self.buffer.len() {
            self.buffer.resize(end, 0);
        }
        let moves = [(head, self.start), (middle, item_at + added), (tail, new_lengths_at + N)];
        move_stretches(&mut self.buffer, moves);
        self.buffer.truncate(end);

        for (length_at, item) in (new_lengths_at..).zip(items) {
            self.buffer[length_at] = length_byte(item);
            store(item, &mut self.buffer[item_at..][..stored_size(item)]);
            item_at += stored_size(item);
        }
        self.buffer[end - WORD..].copy_from_slice(&word(count));
    }

    /// Where a sequence of `size` bytes should start, so that little moves when `added` bytes go between
    /// `head` and `middle`.
    #[inline(always)]
    fn make_room(&mut self, size: usize, head: &Range<usize>, added: usize, middle: &Range<usize>) -> usize {
        let fits = |start: &usize| start + size <= self.buffer.capacity();
        let nearer_front = head.len() < middle.len().saturating_sub(self.len());
        let keeping_middle = middle.start.checked_sub(head.len() + added).filter(|_| nearer_front);
        if let Some(start) = keeping_middle.filter(fits) {
            return start;
        }
        let grows_at_front = nearer_front && head.is_empty();
        if !grows_at_front && fits(&self.start) {
            return self.start;
        }
        if !fits(&0) {
            self.buffer.reserve_exact(allocation_size(size) - self.buffer.len());
        }
        // Each further item at the front needs its own bytes before, and a length byte behind.
        let spare = self.buffer.capacity() - size;
        if grows_at_front { spare - spare / (added + 1) } else { 0 }
    }

    /// Moves the items from `index` on into a new sequence.
    pub(crate) fn split_off(&mut self, index: usize) -> Packed {
        let tail = self.items().range(index..self.len()).collect();
        self.remove(index..self.len());
        tail
    }
}

/// The stretches are in order and stay so, and none may be overwritten before it has moved.
#[inline(always)]
fn move_stretches(buffer: &mut [u8], moves: [(Range<usize>, usize); 3]) {
    for (stretch, to) in moves.clone() {
        if to < stretch.start && !stretch.is_empty() {
            buffer.copy_within(stretch, to);
        }
    }
    for (stretch, to) in moves.into_iter().rev() {
        if to > stretch.start && !stretch.is_empty() {
            buffer.copy_within(stretch, to);
        }
    }
}

/// Makes a sequence from front to back, without moving the lengths for each item.
#[derive(Default)]
pub(crate) struct Builder {
    buffer: Vec<u8>,
    lengths: smallvec::SmallVec<[u8; 256]>,
}

impl Builder {
    /// For so many items of so many bytes in all.
    #[inline]
    pub(crate) fn with_room(len: usize, bytes: usize) -> Builder {
        Builder { buffer: Vec::with_capacity(bytes + len + WORD), lengths: <_>::default() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.lengths.len()
    }

    /// As [`Packed::byte_len`] would give.
    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.buffer.len() + self.len() + if self.lengths.is_empty() { 0 } else { WORD }
    }

    #[inline]
    pub(crate) fn push(&mut self, item: &[u8]) {
        let (at, length) = (self.buffer.len(), length_byte(item));
        self.buffer.reserve(if self.buffer.capacity() == 0 { 256 } else { 0 });
        if length == LONG {
            self.buffer.resize(at + stored_size(item), 0);
            store(item, &mut self.buffer[at..]);
        } else {
            self.buffer.extend_from_slice(item);
        }
        self.lengths.push(length);
    }

    pub(crate) fn finish(mut self) -> Packed {
        if !self.lengths.is_empty() {
            self.buffer.extend_from_slice(&self.lengths);
            self.buffer.extend_from_slice(&word(self.lengths.len()));
        }
        let mut packed = Packed::from_bytes(self.buffer);
        if packed.byte_len() > super::MAX_PACKED_BYTES {
            packed.shrink_to_fit();
        }
        packed
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut builder = Builder::default();
        items.into_iter().for_each(|item| builder.push(item.as_ref()));
        builder.finish()
    }
}

#[inline]
fn length_byte(item: &[u8]) -> u8 {
    u8::try_from(item.len()).unwrap_or(LONG)
}

#[inline]
fn word(number: usize) -> [u8; WORD] {
    u32::try_from(number).expect("values and their counts are limited to 32 bits").to_le_bytes()
}

#[inline]
fn stored_size(item: &[u8]) -> usize {
    if item.len() < LONG as usize { item.len() } else { item.len() + 2 * WORD }
}

#[inline]
fn store(item: &[u8], place: &mut [u8]) {
    if place.len() == item.len() {
        place.copy_from_slice(item);
    } else {
        place[..WORD].copy_from_slice(&word(item.len()));
        place[WORD..WORD + item.len()].copy_from_slice(item);
        place[WORD + item.len()..].copy_from_slice(&word(item.len()));
    }
}
