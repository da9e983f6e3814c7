//! Lists: one packed sequence while small, then a deque of them.
//!
//! Indexes count from the head. One out of range panics, except in [`List::get`].

mod chunks;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::element::{Element, Encoded};
use super::packed::Packed;
use super::{Collection, MAX_PACKED_BYTES};
use chunks::Chunks;

/// A list stays in one piece up to this size, as on Valkey.
const MAX_SMALL_BYTES: usize = 8192;

/// An end of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// The head, which Redis calls left.
    Front,
    /// The tail, which Redis calls right.
    Back,
}

impl End {
    /// Redis's word for it.
    pub(crate) fn keyword(self) -> &'static str {
        if self == End::Front { "LEFT" } else { "RIGHT" }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum List {
    Small(Packed),
    Large(Box<Chunks>),
}

impl Default for List {
    fn default() -> Self {
        List::Small(Packed::default())
    }
}

impl List {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            List::Small(packed) => packed.len(),
            List::Large(chunks) => chunks.len(),
        }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<Element<'_>> {
        if index >= self.len() {
            return None;
        }
        let (chunk, offset) = self.locate(index);
        self.chunk(chunk).get(offset).map(Element::decode)
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Element<'_>> {
        self.range(0..self.len())
    }

    #[inline]
    pub(crate) fn range(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Element<'_>> {
        self.stored(range).map(Element::decode)
    }

    /// The indexes of the elements equal to `wanted` among the `depth` nearest to `from`, nearest first.
    pub(crate) fn positions(&self, wanted: &[u8], from: End, depth: usize) -> impl Iterator<Item = usize> {
        let (wanted, mut indexes) = (Encoded::new(wanted), self.span(from, depth));
        let mut items = self.stored(indexes.clone());
        std::iter::from_fn(move || {
            loop {
                let (index, item) = match from {
                    End::Front => indexes.next().zip(items.next())?,
                    End::Back => indexes.next_back().zip(items.next_back())?,
                };
                if *item == *wanted {
                    return Some(index);
                }
            }
        })
    }

    /// The indexes of up to `count` elements at one end.
    #[inline]
    pub(crate) fn span(&self, end: End, count: usize) -> Range<usize> {
        match end {
            End::Front => 0..count.min(self.len()),
            End::Back => self.len().saturating_sub(count)..self.len(),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, end: End, element: &[u8]) {
        let item = Encoded::new(element);
        match self.with_room_for(&item) {
            List::Small(packed) => packed.insert(if end == End::Front { 0 } else { packed.len() }, &item),
            List::Large(chunks) => chunks.push(end, &item),
        }
    }

    pub(crate) fn insert(&mut self, index: usize, element: &[u8]) {
        if index == self.len() {
            return self.push(End::Back, element);
        }
        self.splice(index, 0, element);
    }

    pub(crate) fn set(&mut self, index: usize, element: &[u8]) {
        self.splice(index, 1, element);
    }

    /// Removes up to `count` elements from one end.
    #[inline]
    pub(crate) fn trim(&mut self, end: End, count: usize) {
        let span = self.span(end, count);
        match self {
            List::Small(packed) => packed.remove(span),
            List::Large(chunks) => chunks.trim(end, span.len()),
        }
        self.shrink();
    }

    /// Removes up to `limit` elements equal to `element`, those nearest to `from` first, and counts them.
    pub(crate) fn remove_equal(&mut self, element: &[u8], from: End, limit: usize) -> usize {
        let item = Encoded::new(element);
        let removed = match self {
            List::Small(packed) => chunks::remove_equal(packed, &item, from, limit),
            List::Large(chunks) => chunks.remove_equal(&item, from, limit),
        };
        self.shrink();
        removed
    }

    fn splice(&mut self, index: usize, replaced: usize, element: &[u8]) {
        let item = Encoded::new(element);
        match self.with_room_for(&item) {
            List::Small(packed) => packed.splice(index..index + replaced, &[&item]),
            List::Large(chunks) => chunks.splice(index, replaced, &item),
        }
    }

    #[inline]
    fn with_room_for(&mut self, item: &[u8]) -> &mut Self {
        if let List::Small(packed) = self
            && packed.byte_len() + item.len() > MAX_SMALL_BYTES
        {
            *self = List::Large(Box::new(Chunks::from(std::mem::take(packed))));
        }
        self
    }

    #[inline]
    fn shrink(&mut self) {
        if let List::Large(chunks) = self
            && let Some(packed) = chunks.take_if_small()
        {
            *self = List::Small(packed);
        }
    }

    /// The chunk that holds an index, and the index within it.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        match self {
            List::Small(_) => (0, index),
            List::Large(chunks) => chunks.locate(index),
        }
    }

    #[inline]
    fn chunk(&self, chunk: usize) -> &Packed {
        match self {
            List::Small(packed) => packed,
            List::Large(chunks) => chunks.get(chunk),
        }
    }

    #[inline]
    fn stored(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> {
        let (chunks, start, end) = if range.is_empty() {
            (0..0, 0, 0)
        } else {
            let ((first, start), (last, end)) = (self.locate(range.start), self.locate(range.end - 1));
            (first..last + 1, start, end + 1)
        };
        chunks.clone().flat_map(move |index| {
            let chunk = self.chunk(index);
            let start = if index == chunks.start { start } else { 0 };
            chunk.range(start..if index + 1 == chunks.end { end } else { chunk.len() })
        })
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut list = List::default();
        elements.into_iter().for_each(|element| list.push(End::Back, element.as_ref()));
        list
    }
}

impl Collection for List {
    #[inline]
    fn from_packed(bytes: Vec<u8>) -> Self {
        List::Small(Packed::from_bytes(bytes))
    }

    #[inline]
    fn into_packed(self) -> Result<Vec<u8>, Self> {
        match self {
            List::Small(packed) if packed.byte_len() <= MAX_PACKED_BYTES => Ok(packed.into_bytes()),
            list => Err(list),
        }
    }

    fn is_spent(&self) -> bool {
        self.len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match self {
            List::Small(packed) => packed.heap_bytes(),
            List::Large(chunks) => chunks.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            List::Small(_) => "listpack",
            List::Large(_) => "quicklist",
        }
    }
}
