//! Hashes: fields and values alternating in a packed sequence while small, then a table.
//!
//! A field may have a deadline in Unix milliseconds, and is dead once the time is later than that. A hash
//! with deadlines never lives inside its entry. It holds a dead field until that is removed, so commands read
//! through a [`LiveHash`], which hides them all.

mod deadlines;
mod live;
mod small;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::element::Element;
use super::packed::Packed;
use super::table::{Pair, Table};
use super::{Collection, MAX_PACKED_BYTES};
use deadlines::Deadlines;
pub(crate) use live::LiveHash;
use small::Small;

/// Stands for no deadline. Clients may choose any deadline from zero up.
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
    Small(Small),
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
    fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<i64>) -> bool {
        let (position, is_new) = self.table.insert(name, value, NEVER);
        self.set_deadline(position, deadline);
        is_new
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
        Hash::Small(Small::default())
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
            Hash::Small(small) => small.len(),
            Hash::Large(fields) => fields.table.len(),
        }
    }

    /// Every field, dead ones included.
    pub(crate) fn stored(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        self.range(0..self.stored_len())
    }

    /// The fields that are dead at `now`, with their deadlines, in no order.
    pub(crate) fn dead_fields(&self, now: i64) -> impl Iterator<Item = (Field<'_>, i64)> {
        self.stored()
            .filter_map(move |field| Some((field, field.deadline.filter(|&deadline| now > deadline)?)))
    }

    /// A field, even if it is dead.
    #[inline]
    pub(crate) fn get_stored<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        match self {
            Hash::Small(small) => small.get(name),
            Hash::Large(fields) => fields.table.position(name).map(|position| fields.at(position)),
        }
    }

    /// The earliest deadline of any field.
    #[inline]
    pub(crate) fn next_deadline(&self) -> Option<i64> {
        match self {
            Hash::Small(small) => small.next_deadline(),
            Hash::Large(fields) => fields.deadlines.first().map(|(deadline, _)| deadline),
        }
    }

    pub(super) fn table(&self) -> Option<&Table<i64>> {
        if let Hash::Large(fields) = self { Some(&fields.table) } else { None }
    }

    pub(super) fn prefetch(&self) {
        match self {
            Hash::Small(small) => small.prefetch(),
            Hash::Large(fields) => crate::raw::prefetch(&**fields),
        }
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

    /// Gives a field a deadline or takes it away. A missing field stays missing.
    pub(crate) fn set_deadline(&mut self, name: &[u8], deadline: Option<i64>) {
        let Some(position) = self.position(name) else { return };
        if let Hash::Small(small) = self
            && small.set_deadline(position, deadline)
        {
            return;
        }
        self.make_large().set_deadline(position, deadline);
    }

    /// Removes a field, dead or alive, and tells whether it was there.
    pub(crate) fn remove(&mut self, name: &[u8]) -> bool {
        let Some(position) = self.position(name) else { return false };
        match self {
            Hash::Small(small) => small.remove_at(position),
            Hash::Large(fields) => drop(fields.remove_at(position)),
        }
        true
    }

    /// Removes a field if it is dead at `now`.
    pub(crate) fn take_dead(&mut self, name: &[u8], now: i64) -> Option<DeadField> {
        let position = self.position(name)?;
        self.take_if_dead((self.at(position).deadline?, position), now)
    }

    /// Removes the field with the earliest deadline if it is dead at `now`.
    pub(crate) fn pop_dead(&mut self, now: i64) -> Option<DeadField> {
        let earliest = match self {
            Hash::Small(small) => small.deadlines().min(),
            Hash::Large(fields) => fields.deadlines.first(),
        };
        self.take_if_dead(earliest?, now)
    }

    fn take_if_dead(&mut self, (deadline, position): (i64, usize), now: i64) -> Option<DeadField> {
        (now > deadline).then(|| match self {
            Hash::Small(small) => small.take_at(position, deadline),
            Hash::Large(fields) => DeadField { pair: fields.remove_at(position), deadline },
        })
    }

    #[inline]
    fn position(&self, name: &[u8]) -> Option<usize> {
        match self {
            Hash::Small(small) => small.position(name),
            Hash::Large(fields) => fields.table.position(name),
        }
    }

    fn at(&self, position: usize) -> Field<'_> {
        self.range(position..position + 1).next().expect("the position is in the hash")
    }

    #[inline]
    fn range(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = Field<'_>> {
        let mut items = match self {
            Hash::Small(small) => small.items.range(range.start * 2..range.end * 2),
            Hash::Large(_) => <_>::default(),
        };
        range.map(move |position| match self {
            Hash::Small(small) => {
                let mut next = || Element::decode(items.next().expect("every field has a value"));
                Field { name: next(), value: next(), deadline: small.deadline(position) }
            }
            Hash::Large(fields) => fields.at(position),
        })
    }

    /// Every field keeps its position.
    #[inline]
    fn make_large(&mut self) -> &mut Fields {
        if let Hash::Small(_) = self {
            let mut fields = Box::<Fields>::default();
            for field in self.stored() {
                fields.insert(&field.name, &field.value, field.deadline);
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
        Hash::Small(Packed::from_bytes(bytes).into())
    }

    #[inline]
    fn into_packed(self) -> Result<Vec<u8>, Self> {
        match self {
            // The copy has no spare room, which would be much of so small a hash.
            Hash::Small(small) if small.has_deadlines() => Err(Hash::Small(small.clone())),
            Hash::Small(small) if small.items.byte_len() <= MAX_PACKED_BYTES => Ok(small.items.into_bytes()),
            hash => Err(hash),
        }
    }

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

    fn encoding(&self) -> &'static str {
        match self {
            Hash::Small(small) if !small.has_deadlines() => "listpack",
            // Valkey has this name for every hash with deadlines.
            _ => "hashtable",
        }
    }
}
