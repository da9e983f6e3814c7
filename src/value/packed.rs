//! A sequence of byte strings in one allocation: the building block of every small collection.
//!
//! The layout is `items, lengths, count`: the items end to end, one length byte for each, and a `u32`.
//! Keeping the lengths together makes seeking a vector sum, lets a search skip items of the wrong length
//! without touching them, and allows walking from either end. An item of [`LONG`] bytes or more has its
//! real length both before and after it. An empty sequence has no bytes.
//!
//! Only this module writes the bytes, so reading validates nothing. An index out of range panics.

use std::ops::Range;

use crate::raw::same_bytes;

/// The length byte of an item that is framed by its length.
const LONG: u8 = u8::MAX;
const WORD: usize = size_of::<u32>();

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Packed(Vec<u8>);

impl Packed {
    /// Takes back what [`Packed::into_bytes`] gave.
    #[inline]
    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Self {
        Packed(bytes)
    }

    #[inline]
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// The number of items, in constant time.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.last_chunk().map_or(0, |count| u32::from_le_bytes(*count) as usize)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The size of the packed form.
    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.0.capacity()
    }

    pub(crate) fn prefetch(&self) {
        crate::raw::prefetch_bytes(&self.0);
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    #[inline]
    pub(crate) fn iter(&self) -> Iter<'_> {
        let body = &self.0[..self.0.len().saturating_sub(WORD)];
        let (items, lengths) = body.split_at(body.len() - self.len());
        Iter { items, lengths }
    }

    /// The items at these indexes.
    #[inline]
    pub(crate) fn range(&self, range: Range<usize>) -> Iter<'_> {
        let all = self.iter();
        Iter { items: &all.items[all.byte_range(range.clone())], lengths: &all.lengths[range] }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&[u8]> {
        self.iter().nth(index)
    }

    /// The index of the first item equal to `wanted` among items 0, `stride`, 2 * `stride` and so on.
    #[inline]
    pub(crate) fn position(&self, wanted: &[u8], stride: usize) -> Option<usize> {
        self.find(wanted, stride).map(|(index, _)| index)
    }

    /// Like [`Packed::position`], with the items that follow the match.
    #[inline]
    pub(crate) fn find(&self, wanted: &[u8], stride: usize) -> Option<(usize, Iter<'_>)> {
        let mut rest = self.iter();
        let mut candidate = 0;
        for index in 0..rest.len() {
            let item = rest.next()?;
            if index == candidate {
                if same_bytes(item, wanted) {
                    return Some((index, rest));
                }
                candidate += stride;
            }
        }
        None
    }

    pub(crate) fn push(&mut self, item: &[u8]) {
        self.insert(self.len(), item);
    }

    pub(crate) fn insert(&mut self, index: usize, item: &[u8]) {
        self.splice(index..index, &[item]);
    }

    pub(crate) fn replace(&mut self, index: usize, item: &[u8]) {
        self.splice(index..index + 1, &[item]);
    }

    pub(crate) fn remove(&mut self, range: Range<usize>) {
        self.splice(range, &[]);
    }

    /// Puts `items` in place of those in `range`.
    pub(crate) fn splice(&mut self, range: Range<usize>, items: &[&[u8]]) {
        let old = self.iter();
        let count = old.len() - range.len() + items.len();
        if count == 0 {
            return self.0.clear();
        }
        let (old_bytes, lengths_at) = (old.byte_range(range.clone()), old.items.len());
        let new_bytes: usize = items.iter().map(|item| stored_size(item)).sum();
        let (old_size, size) = (self.0.len(), lengths_at - old_bytes.len() + new_bytes + count + WORD);
        if size > self.0.capacity() {
            // Doubling would waste too much of a collection that is meant to be small.
            self.0.reserve_exact(size + size / 8 - old_size);
        }
        self.0.resize(old_size.max(size), 0);

        // Two stretches stay: from the replaced items to their lengths, and the lengths after those.
        let middle = old_bytes.end..lengths_at + range.start;
        let last = lengths_at + range.end..old_size.saturating_sub(WORD);
        let middle_at = old_bytes.start + new_bytes;
        let new_lengths = middle_at + middle.len()..size - WORD - last.len();
        let mut moves = [(middle, middle_at), (last, new_lengths.end)];
        if moves[0].1 > moves[0].0.start {
            moves.reverse();
        }
        for (stretch, to) in moves {
            if stretch.start != to && !stretch.is_empty() {
                self.0.copy_within(stretch, to);
            }
        }
        self.0.truncate(size);

        let mut at = old_bytes.start;
        for (length_at, item) in new_lengths.zip(items) {
            self.0[length_at] = u8::try_from(item.len()).unwrap_or(LONG);
            store(item, &mut self.0[at..][..stored_size(item)]);
            at += stored_size(item);
        }
        self.0[size - WORD..].copy_from_slice(&word(count));
    }

    /// Moves the items from `index` on into a new sequence.
    pub(crate) fn split_off(&mut self, index: usize) -> Packed {
        let tail = self.range(index..self.len()).collect();
        self.remove(index..self.len());
        tail
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let owned: Vec<T> = items.into_iter().collect();
        let mut packed = Packed::default();
        packed.splice(0..0, &owned.iter().map(T::as_ref).collect::<Vec<_>>());
        packed
    }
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

/// The size of a long item with both frames, from either of them.
fn framed_size(frame: Option<&[u8; WORD]>) -> usize {
    u32::from_le_bytes(*frame.expect("a long item is framed")) as usize + 2 * WORD
}

/// The bytes taken by items with these lengths, unless one of them is long.
#[inline]
fn short_total(lengths: &[u8]) -> Option<usize> {
    let (total, longest) =
        lengths.iter().fold((0, 0), |(total, longest), &len| (total + len as usize, len.max(longest)));
    (longest != LONG).then_some(total)
}

/// Walks a [`Packed`] from either end. `nth` skips without visiting the items.
#[derive(Clone, Debug, Default)]
pub(crate) struct Iter<'a> {
    items: &'a [u8],
    lengths: &'a [u8],
}

impl Iter<'_> {
    /// Where item `index` starts, counted from the nearer end.
    #[inline]
    fn offset(&self, index: usize) -> usize {
        let (before, after) = self.lengths.split_at(index);
        if before.len() <= after.len() {
            short_total(before).unwrap_or_else(|| self.clone().take(index).map(stored_size).sum())
        } else {
            let walk = || self.clone().rev().take(after.len()).map(stored_size).sum();
            self.items.len() - short_total(after).unwrap_or_else(walk)
        }
    }

    #[inline]
    fn byte_range(&self, range: Range<usize>) -> Range<usize> {
        let start = self.offset(range.start);
        let rest = Iter { items: &self.items[start..], lengths: &self.lengths[range.start..] };
        start..start + rest.offset(range.len())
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
        let skipped = skipped.min(self.len());
        *self = Iter { items: &self.items[self.offset(skipped)..], lengths: &self.lengths[skipped..] };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;

    fn random_item(rng: &mut fastrand::Rng) -> Vec<u8> {
        let len = if rng.u8(..8) == 0 { rng.usize(253..258) } else { rng.usize(..4) };
        (0..len).map(|_| rng.u8(254..)).collect()
    }

    fn random_range(rng: &mut fastrand::Rng, len: usize) -> Range<usize> {
        let start = rng.usize(..=len);
        start..rng.usize(start..=len.min(start + 3))
    }

    #[test]
    fn behaves_as_a_vector_of_byte_strings() {
        let mut rng = seeded();
        let (mut packed, mut model) = (Packed::default(), Vec::<Vec<u8>>::new());
        for _ in 0..3000 {
            let range = random_range(&mut rng, model.len());
            if rng.u8(..50) == 0 {
                assert!(packed.split_off(range.start).iter().eq(&model.split_off(range.start)));
            } else {
                let items: Vec<_> = (0..rng.usize(..5)).map(|_| random_item(&mut rng)).collect();
                packed.splice(range.clone(), &items.iter().map(Vec::as_slice).collect::<Vec<_>>());
                model.splice(range, items);
            }
            assert_eq!((packed.len(), packed.is_empty()), (model.len(), model.is_empty()));
            assert!(packed.iter().eq(&model));
            assert!(packed.iter().rev().eq(model.iter().rev()));
            let range = random_range(&mut rng, model.len());
            assert_eq!(packed.get(range.end), model.get(range.end).map(Vec::as_slice));
            assert!(packed.range(range.clone()).eq(&model[range]));
            let wanted = random_item(&mut rng);
            let expected = (0..model.len()).step_by(2).find(|&index| model[index] == wanted);
            assert_eq!(packed.position(&wanted, 2), expected);
        }
    }

    #[test]
    fn a_short_item_costs_one_byte() {
        let packed: Packed = ["ab", "", "cde"].into_iter().collect();
        assert_eq!(packed.into_bytes(), b"abcde\x02\x00\x03\x03\x00\x00\x00");
    }
}
