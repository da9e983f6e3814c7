//! Reading a packed sequence where it lies, be that in an entry or in a [`super::Packed`].

use std::ops::Range;

use super::{LONG, WORD, length_byte, stored_size};
use crate::raw::{prefetch_bytes, same_bytes};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    /// Takes back what [`Items::bytes`] gave.
    #[inline(always)]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Items(bytes)
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The number of items, in constant time.
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.0.last_chunk().map_or(0, |count| u32::from_le_bytes(*count) as usize)
    }

    #[inline(always)]
    pub(crate) fn iter(self) -> Iter<'a> {
        let body = &self.0[..self.0.len().saturating_sub(WORD)];
        let (items, lengths) = body.split_at(body.len() - self.len());
        Iter { items, lengths }
    }

    /// The items at these indexes.
    #[inline(always)]
    pub(crate) fn range(self, range: Range<usize>) -> Iter<'a> {
        let all = self.iter();
        Iter { items: &all.items[all.byte_range(range.clone())], lengths: &all.lengths[range] }
    }

    #[inline]
    pub(crate) fn get(self, index: usize) -> Option<&'a [u8]> {
        self.iter().nth(index)
    }

    /// Takes the items in groups of `GROUP`, and gives the number of the first group that begins with
    /// `wanted`, and the items after that one.
    #[inline(always)]
    pub(crate) fn find<const GROUP: usize>(self, wanted: &[u8]) -> Option<(usize, Iter<'a>)> {
        self.find_among::<GROUP>(self.iter(), wanted)
    }

    /// As [`Items::find`], among the last items, which `rest` has yet to give.
    #[inline(always)]
    pub(crate) fn find_among<const GROUP: usize>(
        self,
        rest: Iter<'a>,
        wanted: &[u8],
    ) -> Option<(usize, Iter<'a>)> {
        let Iter { items, lengths } = rest;
        let onwards = &self.0[self.iter().items.len() - items.len()..];
        let (group, start) = Self::locate::<GROUP>(onwards, lengths, wanted)?;
        let rest =
            Iter { items: &items[start + stored_size(wanted)..], lengths: &lengths[group * GROUP + 1..] };
        Some((group, rest))
    }

    /// The number of the group, and where it starts. Members often share a prefix, so an item is compared
    /// only if its length and its last word agree, which takes one branch.
    fn locate<const GROUP: usize>(items: &[u8], lengths: &[u8], wanted: &[u8]) -> Option<(usize, usize)> {
        let (length, word_at) = (length_byte(wanted), wanted.len().saturating_sub(WORD));
        let last_word = match wanted.last_chunk() {
            Some(&word) => u32::from_le_bytes(word),
            None => wanted.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)),
        };
        let mask = if length == LONG { 0 } else { ((1u64 << (8 * wanted.len().min(WORD))) - 1) as u32 };
        // `items` runs on to the count, so there is a whole word even for a short one at the end.
        let words = items.get(word_at..)?;
        let mut start = 0;
        for (number, group) in lengths.as_chunks::<GROUP>().0.iter().enumerate() {
            let word = u32::from_le_bytes(*words.get(start..start + WORD)?.first_chunk()?);
            if (word ^ last_word) & mask | u32::from(group[0] ^ length) == 0
                && same_bytes(Iter { items: &items[start..], lengths: group }.next()?, wanted)
            {
                return Some((number, start));
            }
            for &length in group {
                start +=
                    if length == LONG { framed_size(items[start..].first_chunk()) } else { length.into() };
            }
        }
        None
    }

    /// Starts loading the count, the last lengths, and this much from the front.
    pub(crate) fn prefetch(self, front_bytes: usize) {
        const BACK_BYTES: usize = 256;
        let (front, back) = self.0.split_at(self.0.len().saturating_sub(BACK_BYTES));
        prefetch_bytes(back);
        front[..front.len().min(front_bytes)].chunks(1024).for_each(prefetch_bytes);
    }
}

/// The size of a long item with both frames, from either of them.
#[cold]
fn framed_size(frame: Option<&[u8; WORD]>) -> usize {
    u32::from_le_bytes(*frame.expect("a long item is framed")) as usize + 2 * WORD
}

/// The bytes taken by items with these lengths, unless one of them is long. It adds eight at a time.
#[inline(always)]
fn short_total(lengths: &[u8]) -> Option<usize> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    const EACH_PAIR: u64 = u64::MAX / 0xffff;
    let (words, rest) = lengths.as_chunks();
    let (mut total, mut long) = (0, false);
    for word in words.iter().map(|&word| u64::from_le_bytes(word)) {
        let pairs = (word & (EACH_PAIR * 0xff)) + (word >> 8 & (EACH_PAIR * 0xff));
        total += (pairs.wrapping_mul(EACH_PAIR) >> 48) as usize;
        long |= (!word).wrapping_sub(EACH_BYTE) & word & (EACH_BYTE << 7) != 0;
    }
    for &length in rest {
        if length == LONG {
            return None;
        }
        total += usize::from(length);
    }
    (!long).then_some(total)
}

/// Walks [`Items`] from either end. `nth` skips without visiting the items.
#[derive(Clone, Debug, Default)]
pub(crate) struct Iter<'a> {
    items: &'a [u8],
    lengths: &'a [u8],
}

impl Iter<'_> {
    #[inline(always)]
    pub(super) fn item_bytes(&self) -> usize {
        self.items.len()
    }

    /// The items before `index`, and the rest.
    #[inline(always)]
    pub(crate) fn split_at(&self, index: usize) -> (Self, Self) {
        let (items, lengths) = (self.items.split_at(self.offset(index)), self.lengths.split_at(index));
        (Iter { items: items.0, lengths: lengths.0 }, Iter { items: items.1, lengths: lengths.1 })
    }

    /// Where item `index` starts, counted from the nearer end.
    #[inline(always)]
    fn offset(&self, index: usize) -> usize {
        let (before, after) = self.lengths.split_at(index);
        let from_front = before.len() <= after.len();
        match short_total(if from_front { before } else { after }) {
            Some(total) if from_front => total,
            Some(total) => self.items.len() - total,
            None => self.clone().walk_to(index),
        }
    }

    #[cold]
    fn walk_to(self, index: usize) -> usize {
        match self.len() - index {
            after if after < index => {
                self.items.len() - self.rev().take(after).map(stored_size).sum::<usize>()
            }
            _ => self.take(index).map(stored_size).sum(),
        }
    }

    #[inline(always)]
    pub(super) fn byte_range(&self, range: Range<usize>) -> Range<usize> {
        let (before, rest) = self.split_at(range.start);
        before.items.len()..before.items.len() + rest.offset(range.len())
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let length = *self.lengths.split_off_first()?;
        if length != LONG {
            return self.items.split_off(..length as usize);
        }
        let framed = self.items.split_off(..framed_size(self.items.first_chunk()))?;
        Some(&framed[WORD..framed.len() - WORD])
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<&'a [u8]> {
        *self = self.split_at(skipped.min(self.len())).1;
        self.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.lengths.len(), Some(self.lengths.len()))
    }
}

impl<'a> DoubleEndedIterator for Iter<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let length = *self.lengths.split_off_last()?;
        if length != LONG {
            return self.items.split_off(self.items.len() - length as usize..);
        }
        let framed = self.items.split_off(self.items.len() - framed_size(self.items.last_chunk())..)?;
        Some(&framed[WORD..framed.len() - WORD])
    }
}

impl ExactSizeIterator for Iter<'_> {}
