//! A small hash: names and values alternating in a packed sequence, and a few deadlines beside it.

use super::{DeadField, Found, NEVER};
use crate::value::element::{Element, Encoded};
use crate::value::packed::{Items, Packed};
use crate::value::table::Pair;

// Valkey's default limits, so that OBJECT ENCODING and the order of small replies agree.
pub(super) const MAX_FIELDS: usize = 512;
pub(super) const MAX_ITEM_BYTES: usize = 64;
/// Only this many of the first fields may have deadlines, since every lookup searches them for the earliest.
const MAX_DEADLINES: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Small {
    items: Packed,
    /// By position. It ends with the last field that has a deadline.
    deadlines: Box<[i64]>,
}

impl From<Packed> for Small {
    #[inline]
    fn from(items: Packed) -> Small {
        Small { items, deadlines: Box::default() }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SmallView<'a> {
    pub(super) items: Items<'a>,
    pub(super) deadlines: &'a [i64],
}

impl<'a> SmallView<'a> {
    #[inline]
    pub(super) fn len(self) -> usize {
        self.items.len() / 2
    }

    #[inline]
    pub(super) fn has_deadlines(self) -> bool {
        !self.deadlines.is_empty()
    }

    #[inline]
    pub(super) fn deadline(self, position: usize) -> Option<i64> {
        self.deadlines.get(position).copied().filter(|&deadline| deadline != NEVER)
    }

    #[inline]
    pub(super) fn next_deadline(self) -> Option<i64> {
        // One less turns NEVER into the greatest, so that the search has no branch.
        self.deadlines.iter().map(|deadline| deadline.wrapping_sub(1)).min().map(|earliest| earliest + 1)
    }

    pub(crate) fn prefetch(self, front_bytes: usize) {
        self.items.prefetch(front_bytes);
        crate::raw::prefetch_bytes(bytemuck::cast_slice(self.deadlines));
    }

    /// Each deadline with its field's position.
    #[inline]
    pub(super) fn deadlines(self) -> impl Iterator<Item = (i64, usize)> {
        self.deadlines.iter().copied().zip(0..).filter(|&(deadline, _)| deadline != NEVER)
    }

    #[inline(always)]
    pub(super) fn get(self, name: &[u8]) -> Option<Found<'a>> {
        let (position, mut rest) = self.items.find::<2>(&Encoded::new(name))?;
        Some(Found { position, deadline: self.deadline(position), stored: rest.next()?, is_encoded: true })
    }
}

impl Small {
    #[inline(always)]
    pub(super) fn view(&self) -> SmallView<'_> {
        SmallView { items: self.items.items(), deadlines: &self.deadlines }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.items.heap_bytes() + size_of_val(&*self.deadlines)
    }

    /// Sets a field and tells whether it is new, unless it does not fit in this form.
    #[inline]
    pub(super) fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<i64>) -> Option<bool> {
        if name.len().max(value.len()) > MAX_ITEM_BYTES {
            return None;
        }
        let found = self.view().get(name).map(|found| found.position);
        let position = found.unwrap_or(self.view().len());
        if position == MAX_FIELDS || !self.set_deadline(position, deadline) {
            return None;
        }
        match found {
            Some(_) => self.items.replace(2 * position + 1, &Encoded::new(value)),
            None => {
                self.items.splice(2 * position..2 * position, [&Encoded::new(name), &Encoded::new(value)])
            }
        }
        Some(found.is_none())
    }

    /// Returns false if the value does not fit in this form.
    #[inline]
    pub(super) fn set_value(&mut self, position: usize, value: &[u8]) -> bool {
        let fits = value.len() <= MAX_ITEM_BYTES;
        if fits {
            self.items.replace(2 * position + 1, &Encoded::new(value));
        }
        fits
    }

    /// Returns false if this field cannot have a deadline in this form.
    #[inline]
    pub(super) fn set_deadline(&mut self, position: usize, deadline: Option<i64>) -> bool {
        match (self.deadlines.get_mut(position), deadline) {
            (None, None) => {}
            (None, Some(_)) if position >= MAX_DEADLINES => return false,
            (Some(old), Some(new)) => *old = new,
            (Some(_), None) => self.edit_deadlines(|deadlines| deadlines[position] = NEVER),
            (None, Some(new)) => self.edit_deadlines(|deadlines| {
                deadlines.reserve_exact(position + 1 - deadlines.len());
                deadlines.resize(position, NEVER);
                deadlines.push(new);
            }),
        }
        true
    }

    pub(super) fn remove_at(&mut self, position: usize) {
        self.items.remove(2 * position..2 * position + 2);
        if position < self.deadlines.len() {
            self.edit_deadlines(|deadlines| _ = deadlines.remove(position));
        }
    }

    pub(super) fn take_at(&mut self, position: usize, deadline: i64) -> DeadField {
        let item =
            |index| Element::decode(self.items.items().get(index).expect("the position is in the hash"));
        let pair = Pair::new(&item(2 * position), &item(2 * position + 1));
        self.remove_at(position);
        DeadField { pair, deadline }
    }

    fn edit_deadlines(&mut self, edit: impl FnOnce(&mut Vec<i64>)) {
        if self.deadlines.is_empty() {
            // It is about to leave its entry, and spare room would be much of so small a hash.
            self.items.shrink_to_fit();
        }
        let mut deadlines = std::mem::take(&mut self.deadlines).into_vec();
        edit(&mut deadlines);
        while deadlines.pop_if(|deadline| *deadline == NEVER).is_some() {}
        self.deadlines = deadlines.into();
    }
}
