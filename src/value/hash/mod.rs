//! Hashes: fields and values alternating in a packed sequence while small, then a table.
//!
//! A field may have a deadline in Unix milliseconds, and is dead once the time is later than that. A hash
//! with deadlines never lives inside its entry. It holds a dead field until that is removed, so commands read
//! through a [`LiveHash`], which hides them all.

mod bulk;
mod deadlines;
mod live;
mod small;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::element::{Element, stored_number};
use super::packed::{Items, Packed};
use super::table::{Pair, Table};
use super::{Collection, if_few};
use crate::text::parse_i64;
use deadlines::Deadlines;
pub(crate) use live::LiveHash;
use small::{Small, SmallView};

/// Stands for no deadline. Clients may choose any deadline from zero up.
const NEVER: i64 = i64::MIN;

/// A field as it is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    pub(crate) name: Element<'a>,
    pub(crate) value: Element<'a>,
    pub(crate) deadline: Option<i64>,
}

/// A field that was looked up. Unlike a [`Field`] it fits in registers.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    /// It holds until a field is removed.
    pub(crate) position: usize,
    pub(crate) deadline: Option<i64>,
    stored: &'a [u8],
    is_encoded: bool,
}

impl<'a> Found<'a> {
    #[inline(always)]
    pub(crate) fn value(self) -> Element<'a> {
        if self.is_encoded { Element::decode(self.stored) } else { Element::Borrowed(self.stored) }
    }

    /// Its value, if that is an integer.
    #[inline]
    pub(crate) fn integer(self) -> Option<i64> {
        stored_number(self.stored).filter(|_| self.is_encoded).or_else(|| parse_i64(self.stored))
    }
}

/// A field that has been taken out of its hash.
pub(crate) struct DeadField {
    pair: Pair,
    pub(crate) deadline: i64,
}

impl DeadField {
    pub(crate) fn name(&self) -> &[u8] {
        self.pair.split().0
    }

    pub(crate) fn value(&self) -> &[u8] {
        self.pair.split().1
    }
}

#[derive(Clone)]
pub(crate) enum Hash {
    Small(Small),
    Large(Box<Fields>),
}

/// The table form.
#[derive(Clone, Default)]
pub(crate) struct Fields {
    pub(super) table: Table,
    deadlines: Deadlines,
}

impl Fields {
    #[inline(always)]
    fn at(&self, position: usize) -> Field<'_> {
        let (name, value) = self.table.pair(position);
        let deadline = self.deadlines.of(position);
        Field { name: Element::Borrowed(name), value: Element::Borrowed(value), deadline }
    }

    #[inline]
    fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<i64>) -> bool {
        let (position, is_new) = self.table.insert(name, value);
        self.deadlines.set(position, deadline);
        is_new
    }

    fn remove_at(&mut self, position: usize) {
        self.deadlines.swap_remove(position, self.table.len() - 1);
        self.table.swap_remove(position);
    }
}

impl Default for Hash {
    fn default() -> Self {
        Hash::Small(Small::default())
    }
}

#[derive(Clone, Copy)]
pub(crate) enum HashView<'a> {
    Small(SmallView<'a>),
    Large(&'a Fields),
}

impl Default for HashView<'_> {
    fn default() -> Self {
        HashView::Small(SmallView::default())
    }
}

impl<'a> HashView<'a> {
    /// The hash as it appears at `now`.
    #[inline]
    pub(crate) fn live(self, now: i64) -> LiveHash<'a> {
        LiveHash::new(self, now)
    }

    /// The number of fields, dead ones included.
    #[inline]
    pub(crate) fn stored_len(self) -> usize {
        match self {
            HashView::Small(small) => small.len(),
            HashView::Large(fields) => fields.table.len(),
        }
    }

    /// Every field, dead ones included.
    pub(crate) fn stored(self) -> impl ExactSizeIterator<Item = Field<'a>> {
        self.range(0..self.stored_len())
    }

    /// The fields that are dead at `now`, with their deadlines, in no order.
    pub(crate) fn dead_fields(self, now: i64) -> impl Iterator<Item = (Field<'a>, i64)> {
        self.stored()
            .filter_map(move |field| Some((field, field.deadline.filter(|&deadline| now > deadline)?)))
    }

    /// A field, even if it is dead.
    #[inline(always)]
    pub(crate) fn get_stored(self, name: &[u8]) -> Option<Found<'a>> {
        match self {
            HashView::Small(small) => small.get(name),
            HashView::Large(Fields { table, deadlines }) => table.position(name).map(|position| Found {
                position,
                deadline: deadlines.of(position),
                stored: table.pair(position).1,
                is_encoded: false,
            }),
        }
    }

    /// The earliest deadline of any field.
    #[inline]
    pub(crate) fn next_deadline(self) -> Option<i64> {
        match self {
            HashView::Small(small) => small.next_deadline(),
            HashView::Large(fields) => fields.deadlines.first().map(|(deadline, _)| deadline),
        }
    }

    fn at(self, position: usize) -> Field<'a> {
        self.range(position..position + 1).next().expect("the position is in the hash")
    }

    #[inline(always)]
    fn range(self, range: Range<usize>) -> impl ExactSizeIterator<Item = Field<'a>> {
        let mut items = match self {
            HashView::Small(small) => small.items.range(range.start * 2..range.end * 2),
            HashView::Large(_) => <_>::default(),
        };
        range.map(move |position| match self {
            HashView::Small(small) => {
                let mut next = || Element::decode(items.next().expect("every field has a value"));
                Field { name: next(), value: next(), deadline: small.deadline(position) }
            }
            HashView::Large(fields) => fields.at(position),
        })
    }
}

impl Hash {
    /// The hash as it appears at `now`.
    #[inline]
    pub(crate) fn live(&self, now: i64) -> LiveHash<'_> {
        self.view().live(now)
    }

    /// The number of fields, dead ones included.
    #[inline]
    pub(crate) fn stored_len(&self) -> usize {
        self.view().stored_len()
    }

    /// The earliest deadline of any field.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<i64> {
        self.view().next_deadline()
    }

    /// Sets a field's value and deadline, and tells whether the field is new.
    pub(crate) fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<i64>) -> bool {
        if let Hash::Small(small) = self
            && let Some(is_new) = small.insert(name, value, deadline)
        {
            return is_new;
        }
        self.make_large().insert(name, value, deadline)
    }

    /// Changes the value of the field `name`, which is at `position`, and keeps its deadline.
    pub(crate) fn set_value(&mut self, position: usize, name: &[u8], value: &[u8]) {
        if let Hash::Small(small) = self
            && small.set_value(position, value)
        {
            return;
        }
        self.make_large().table.set_value(position, name, value);
    }

    /// Gives the field at a position a deadline or takes it away.
    pub(crate) fn set_deadline(&mut self, position: usize, deadline: Option<i64>) {
        if let Hash::Small(small) = self
            && small.set_deadline(position, deadline)
        {
            return;
        }
        self.make_large().deadlines.set(position, deadline);
    }

    /// Removes a field, dead or alive, and tells whether it was there.
    pub(crate) fn remove(&mut self, name: &[u8]) -> bool {
        let Some(Found { position, .. }) = self.view().get_stored(name) else { return false };
        match self {
            Hash::Small(small) => small.remove_at(position),
            Hash::Large(fields) => fields.remove_at(position),
        }
        true
    }

    /// Removes a field if it is dead at `now`.
    pub(crate) fn take_dead(&mut self, name: &[u8], now: i64) -> Option<DeadField> {
        let Found { position, deadline, .. } = self.view().get_stored(name)?;
        self.take_if_dead((deadline?, position), now)
    }

    /// Removes the field with the earliest deadline if it is dead at `now`.
    pub(crate) fn pop_dead(&mut self, now: i64) -> Option<DeadField> {
        let earliest = match self {
            Hash::Small(small) => small.view().deadlines().min(),
            Hash::Large(fields) => fields.deadlines.first(),
        };
        self.take_if_dead(earliest?, now)
    }

    fn take_if_dead(&mut self, (deadline, position): (i64, usize), now: i64) -> Option<DeadField> {
        (now > deadline).then(|| match self {
            Hash::Small(small) => small.take_at(position, deadline),
            Hash::Large(fields) => {
                let pair = fields.table.take_pair(position);
                fields.remove_at(position);
                DeadField { pair, deadline }
            }
        })
    }

    /// Every field keeps its position.
    #[inline]
    fn make_large(&mut self) -> &mut Fields {
        if let Hash::Small(_) = self {
            let mut fields = Box::<Fields>::default();
            for field in self.view().stored() {
                fields.insert(&field.name, &field.value, field.deadline);
            }
            *self = Hash::Large(fields);
        }
        let Hash::Large(fields) = self else { unreachable!("it was just converted") };
        fields
    }
}

impl Collection for Hash {
    type View<'a> = HashView<'a>;

    #[inline(always)]
    fn view(&self) -> HashView<'_> {
        match self {
            Hash::Small(small) => HashView::Small(small.view()),
            Hash::Large(fields) => HashView::Large(fields),
        }
    }

    #[inline(always)]
    fn view_packed(bytes: &[u8]) -> HashView<'_> {
        HashView::Small(SmallView { items: Items::new(bytes), deadlines: &[] })
    }

    #[inline(always)]
    fn from_packed(bytes: Vec<u8>) -> Self {
        Hash::Small(Packed::from_bytes(bytes).into())
    }

    #[inline(always)]
    fn packed(&self) -> Option<&[u8]> {
        match self.view() {
            HashView::Small(small) if !small.has_deadlines() => if_few(small.items.bytes()),
            _ => None,
        }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.stored_len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Hash::Small(small) => small.heap_bytes(),
            Hash::Large(fields) => {
                size_of::<Fields>() + fields.table.heap_bytes() + fields.deadlines.heap_bytes()
            }
        }
    }

    fn encoding(view: HashView) -> &'static str {
        match view {
            HashView::Small(small) if !small.has_deadlines() => "listpack",
            // Valkey has this name for every hash with deadlines.
            _ => "hashtable",
        }
    }
}
