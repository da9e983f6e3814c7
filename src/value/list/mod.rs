//! Lists: one packed sequence while small, then a deque of them.
//!
//! Indexes count from the head. One out of range panics, except in [`ListView::get`].

mod bulk;
mod chunks;
#[cfg(test)]
mod tests;

use std::ops::Range;

use smallvec::SmallVec;

use super::element::{Element, Encoded};
use super::packed::{Items, Packed};
use super::{Collection, if_few};
pub(crate) use bulk::ListBuilder;
pub(super) use chunks::Chunks;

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

#[derive(Clone, Copy)]
pub(crate) enum ListView<'a> {
    Small(Items<'a>),
    Large(&'a Chunks),
}

impl Default for ListView<'_> {
    fn default() -> Self {
        ListView::Small(Items::default())
    }
}

impl<'a> ListView<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            ListView::Small(items) => items.len(),
            ListView::Large(chunks) => chunks.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(self, index: usize) -> Option<Element<'a>> {
        if index >= self.len() {
            return None;
        }
        let (chunk, offset) = self.locate(index);
        self.chunk(chunk).get(offset).map(Element::decode)
    }

    /// The element at one end.
    #[inline(always)]
    pub(crate) fn outermost(self, end: End) -> Option<Element<'a>> {
        let items = match self {
            ListView::Small(items) => items,
            ListView::Large(chunks) => chunks.outermost(end),
        };
        if end == End::Front { items.iter().next() } else { items.iter().next_back() }.map(Element::decode)
    }

    pub(crate) fn iter(self) -> impl DoubleEndedIterator<Item = Element<'a>> {
        self.range(0..self.len())
    }

    #[inline(always)]
    pub(crate) fn range(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Element<'a>> {
        let (chunks, start, end) = if range.is_empty() {
            (0..0, 0, 0)
        } else {
            let ((first, start), (last, end)) = (self.locate(range.start), self.locate(range.end - 1));
            (first..last + 1, start, end + 1)
        };
        let stored = chunks.clone().flat_map(move |index| {
            let chunk = self.chunk(index);
            let start = if index == chunks.start { start } else { 0 };
            chunk.range(start..if index + 1 == chunks.end { end } else { chunk.len() })
        });
        stored.map(Element::decode)
    }

    /// Shows `visit` the indexes of the elements equal to `wanted` among the `depth` nearest to `from`,
    /// nearest first, for as long as it returns true.
    pub(crate) fn search(self, wanted: &[u8], from: End, depth: usize, mut visit: impl FnMut(usize) -> bool) {
        let (wanted, span) = (Encoded::new(wanted), self.span(from, depth));
        let mut left = span.clone();
        while !left.is_empty() {
            let index = if from == End::Front { left.start } else { left.end - 1 };
            let (chunk, offset) = self.locate(index);
            let (chunk, start) = (self.chunk(chunk), index - offset);
            let found = chunks::equal_indexes(chunk, &wanted).map(|offset| start + offset);
            let mut found = found.filter(|index| span.contains(index));
            let goes_on = if from == End::Front {
                left.start += chunk.len();
                found.all(&mut visit)
            } else {
                left.end = start;
                found.collect::<SmallVec<[usize; 8]>>().into_iter().rev().all(&mut visit)
            };
            if !goes_on {
                return;
            }
        }
    }

    /// The indexes of up to `count` elements at one end.
    #[inline]
    pub(crate) fn span(self, end: End, count: usize) -> Range<usize> {
        match end {
            End::Front => 0..count.min(self.len()),
            End::Back => self.len().saturating_sub(count)..self.len(),
        }
    }

    /// The chunk that holds an index, and the index within it.
    #[inline]
    fn locate(self, index: usize) -> (usize, usize) {
        match self {
            ListView::Small(_) => (0, index),
            ListView::Large(chunks) => chunks.locate(index),
        }
    }

    #[inline]
    fn chunk(self, chunk: usize) -> Items<'a> {
        match self {
            ListView::Small(items) => items,
            ListView::Large(chunks) => chunks.get(chunk),
        }
    }
}

impl List {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.view().len()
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
        let span = self.view().span(end, count);
        if span.is_empty() {
            return;
        }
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
            List::Small(packed) => packed.splice(index..index + replaced, [&item]),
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
}

impl<T: AsRef<[u8]>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut list = ListBuilder::default();
        elements.into_iter().for_each(|element| list.push(element.as_ref()));
        list.finish()
    }
}

impl Collection for List {
    type View<'a> = ListView<'a>;

    #[inline(always)]
    fn view(&self) -> ListView<'_> {
        match self {
            List::Small(packed) => ListView::Small(packed.items()),
            List::Large(chunks) => ListView::Large(chunks),
        }
    }

    #[inline(always)]
    fn view_packed(bytes: &[u8]) -> ListView<'_> {
        ListView::Small(Items::new(bytes))
    }

    #[inline(always)]
    fn from_packed(bytes: Vec<u8>) -> Self {
        List::Small(Packed::from_bytes(bytes))
    }

    #[inline(always)]
    fn packed(&self) -> Option<&[u8]> {
        if let List::Small(packed) = self { if_few(packed.items().bytes()) } else { None }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match self {
            List::Small(packed) => packed.heap_bytes(),
            List::Large(chunks) => chunks.heap_bytes(),
        }
    }

    fn encoding(view: ListView) -> &'static str {
        match view {
            ListView::Small(_) => "listpack",
            ListView::Large(_) => "quicklist",
        }
    }
}
