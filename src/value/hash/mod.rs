//! Hashes: fields and values alternating in a packed sequence while small, then a table.
//!
//! A field may have a deadline in Unix milliseconds, and is dead once the time is later than that. Only the
//! table form has deadlines. A hash holds a dead field until it is removed, so commands read through a
//! [`LiveHash`], which hides them all.

mod deadlines;
mod live;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::element::{Element, Encoded};
use super::packed::Packed;
use super::table::{Pair, Table};
use super::{Collection, MAX_PACKED_BYTES};
use deadlines::Deadlines;
pub(crate) use live::LiveHash;

// Valkey's default limits, so that OBJECT ENCODING and the order of small replies agree.
const MAX_SMALL_FIELDS: usize = 512;
const MAX_SMALL_ITEM_BYTES: usize = 64;

/// Stands for no deadline in the table. Clients may choose any deadline from zero up.
const NEVER: i64 = i64::MIN;

/// A field as it is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    pub(crate) name: Element<'a>,
    pub(crate) value: Element<'a>,
    pub(crate) deadline: Option<i64>,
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

#[derive(Clone, Debug)]
pub(crate) enum Hash {
    Small(Packed),
    Large(Box<Fields>),
}

/// The table form. `deadlines` has exactly the positions whose deadline is not [`NEVER`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields {
    table: Table<i64>,
    deadlines: Deadlines,
}

impl Fields {
    #[inline]
    fn at(&self, position: usize) -> Field<'_> {
        let (name, value) = self.table.pair(position);
        let deadline = Some(*self.table.extra(position)).filter(|&deadline| deadline != NEVER);
        Field { name: Element::Borrowed(name), value: Element::Borrowed(value), deadline }
    }

    #[inline]
    fn set_deadline(&mut self, position: usize, deadline: Option<i64>) {
        let new = deadline.unwrap_or(NEVER);
        let old = std::mem::replace(self.table.extra_mut(position), new);
        if old != new && old != NEVER {
            self.deadlines.remove(old, position);
        }
        if old != new && new != NEVER {
            self.deadlines.insert(new, position);
        }
    }

    fn remove_at(&mut self, position: usize) -> Pair {
        self.set_deadline(position, None);
        let last = self.table.len() - 1;
        let moved_deadline = *self.table.extra(last);
        if moved_deadline != NEVER {
            self.deadlines.remove(moved_deadline, last);
            self.deadlines.insert(moved_deadline, position);
        }
        self.table.swap_remove(position).0
    }
}

impl Default for Hash {
    fn default() -> Self {
        Hash::Small(Packed::default())
    }
}

impl Hash {
    /// The hash as it appears at `now`.
    #[inline]
    pub(crate) fn live(&self, now: i64) -> LiveHash<'_> {
        LiveHash::new(self, now)
    }

    /// The number of fields, dead ones included.
    #[inline]
    pub(crate) fn stored_len(&self) -> usize {
        match self {
            Hash::Small(packed) => packed.len() / 2,
            Hash::Large(fields) => fields.table.len(),
        }
    }

    /// Every field, dead ones included.
    pub(crate) fn stored(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        self.range(0..self.stored_len())
    }

    /// A field, even if it is dead.
    #[inline]
    pub(crate) fn get_stored<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        match self {
            Hash::Small(packed) => {
                let value = packed.find(&Encoded::new(name), 2)?.1.next()?;
                Some(Field { name: Element::Borrowed(name), value: Element::decode(value), deadline: None })
            }
            Hash::Large(fields) => fields.table.position(name).map(|position| fields.at(position)),
        }
    }

    /// The earliest deadline of any field.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<i64> {
        let Hash::Large(fields) = self else { return None };
        fields.deadlines.first().map(|(deadline, _)| deadline)
    }

    /// Sets a field's value and deadline, and tells whether the field is new.
    pub(crate) fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<i64>) -> bool {
        if let Hash::Small(packed) = self
            && deadline.is_none()
            && name.len().max(value.len()) <= MAX_SMALL_ITEM_BYTES
        {
            let (name, value) = (Encoded::new(name), Encoded::new(value));
            if let Some(index) = packed.position(&name, 2) {
                packed.replace(index + 1, &value);
                return false;
            }
            if packed.len() / 2 < MAX_SMALL_FIELDS {
                packed.splice(packed.len()..packed.len(), &[&name, &value]);
                return true;
            }
        }
        let fields = self.make_large();
        let (position, is_new) = fields.table.insert(name, value, NEVER);
        fields.set_deadline(position, deadline);
        is_new
    }

    /// Gives a field a deadline or takes it away. A missing field stays missing.
    pub(crate) fn set_deadline(&mut self, name: &[u8], deadline: Option<i64>) {
        if deadline.is_some() || matches!(self, Hash::Large(_)) {
            let fields = self.make_large();
            if let Some(position) = fields.table.position(name) {
                fields.set_deadline(position, deadline);
            }
        }
    }

    /// Removes a field, dead or alive, and tells whether it was there.
    pub(crate) fn remove(&mut self, name: &[u8]) -> bool {
        match self {
            Hash::Small(packed) => {
                packed.position(&Encoded::new(name), 2).map(|index| packed.remove(index..index + 2)).is_some()
            }
            Hash::Large(fields) => {
                fields.table.position(name).map(|position| fields.remove_at(position)).is_some()
            }
        }
    }

    /// Removes a field if it is dead at `now`.
    pub(crate) fn take_dead(&mut self, name: &[u8], now: i64) -> Option<DeadField> {
        let Hash::Large(fields) = self else { return None };
        let position = fields.table.position(name)?;
        let deadline = fields.at(position).deadline.filter(|&deadline| now > deadline)?;
        Some(DeadField { pair: fields.remove_at(position), deadline })
    }

    /// Removes the field with the earliest deadline if it is dead at `now`.
    pub(crate) fn pop_dead(&mut self, now: i64) -> Option<DeadField> {
        let Hash::Large(fields) = self else { return None };
        let (deadline, position) = fields.deadlines.first().filter(|&(deadline, _)| now > deadline)?;
        Some(DeadField { pair: fields.remove_at(position), deadline })
    }

    #[inline]
    fn range(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = Field<'_>> {
        let mut items = match self {
            Hash::Small(packed) => packed.range(range.start * 2..range.end * 2),
            Hash::Large(_) => <_>::default(),
        };
        range.map(move |position| match self {
            Hash::Small(_) => {
                let mut next = || Element::decode(items.next().expect("every field has a value"));
                Field { name: next(), value: next(), deadline: None }
            }
            Hash::Large(fields) => fields.at(position),
        })
    }

    #[inline]
    fn make_large(&mut self) -> &mut Fields {
        if let Hash::Small(_) = self {
            let mut fields = Box::<Fields>::default();
            for field in self.stored() {
                fields.table.insert(&field.name, &field.value, NEVER);
            }
            *self = Hash::Large(fields);
        }
        let Hash::Large(fields) = self else { unreachable!("it was just converted") };
        fields
    }
}

impl Collection for Hash {
    #[inline]
    fn from_packed(bytes: Vec<u8>) -> Self {
        Hash::Small(Packed::from_bytes(bytes))
    }

    #[inline]
    fn into_packed(self) -> Result<Vec<u8>, Self> {
        match self {
            Hash::Small(packed) if packed.byte_len() <= MAX_PACKED_BYTES => Ok(packed.into_bytes()),
            hash => Err(hash),
        }
    }

    fn is_spent(&self) -> bool {
        self.stored_len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Hash::Small(packed) => packed.heap_bytes(),
            Hash::Large(fields) => {
                size_of::<Fields>() + fields.table.heap_bytes() + fields.deadlines.heap_bytes()
            }
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Hash::Small(_) => "listpack",
            Hash::Large(_) => "hashtable",
        }
    }
}
