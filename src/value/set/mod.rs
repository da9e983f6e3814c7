//! Sets: sorted integers or a packed sequence while small, then a table.
//!
//! In every form the members have dense positions, which a removal may change.

mod integers;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::element::{Element, Encoded};
use super::packed::Packed;
use super::table::Table;
use super::{Collection, MAX_PACKED_BYTES};
use crate::text::parse_i64;
use integers::Integers;

// Valkey's default limits, so that OBJECT ENCODING and the order of small replies agree.
const MAX_INTEGERS: usize = 512;
const MAX_SMALL_MEMBERS: usize = 128;
const MAX_SMALL_MEMBER_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub(crate) enum Set {
    Integers(Integers),
    Small(Packed),
    Large(Box<Table<()>>),
}

impl Default for Set {
    fn default() -> Self {
        Set::Integers(Integers::default())
    }
}

impl Set {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Set::Integers(integers) => integers.len(),
            Set::Small(packed) => packed.len(),
            Set::Large(table) => table.len(),
        }
    }

    #[inline]
    pub(crate) fn contains(&self, member: &[u8]) -> bool {
        self.position(member).is_some()
    }

    /// The member at a position below `len`.
    #[inline]
    pub(crate) fn at(&self, position: usize) -> Element<'_> {
        match self {
            Set::Integers(integers) => Element::from_number(integers.at(position)),
            Set::Small(packed) => Element::decode(packed.get(position).expect("the position is in the set")),
            Set::Large(table) => Element::Borrowed(table.pair(position).0),
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = Element<'_>> {
        self.range(0..self.len())
    }

    /// One step of a scan: the next cursor, and about `count` members. A small set is given whole.
    pub(crate) fn scan(&self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = Element<'_>>) {
        let range =
            if let Set::Large(table) = self { table.scan_range(cursor, count) } else { 0..self.len() };
        (range.start as u64, self.range(range))
    }

    /// Adds a member, and tells whether it is new.
    pub(crate) fn insert(&mut self, member: &[u8]) -> bool {
        let fits_small = self.len() < MAX_SMALL_MEMBERS && member.len() <= MAX_SMALL_MEMBER_BYTES;
        match self {
            Set::Integers(integers) => {
                match parse_i64(member).map(|number| (number, integers.search(number))) {
                    Some((_, Ok(_))) => return false,
                    Some((number, Err(position))) if integers.len() < MAX_INTEGERS => {
                        integers.insert(position, number);
                        return true;
                    }
                    _ if fits_small => *self = Set::Small(self.to_packed()),
                    _ => *self = Set::Large(self.to_table()),
                }
            }
            Set::Small(packed) => {
                let item = Encoded::new(member);
                if packed.position(&item, 1).is_some() {
                    return false;
                }
                if fits_small {
                    packed.push(&item);
                    return true;
                }
                *self = Set::Large(self.to_table());
            }
            Set::Large(table) => return table.insert(member, &[], ()).1,
        }
        self.insert(member)
    }

    /// Removes a member, and tells whether it was there.
    pub(crate) fn remove(&mut self, member: &[u8]) -> bool {
        self.position(member).map(|position| self.remove_at(position)).is_some()
    }

    pub(crate) fn remove_at(&mut self, position: usize) {
        match self {
            Set::Integers(integers) => integers.remove(position),
            Set::Small(packed) => packed.remove(position..position + 1),
            Set::Large(table) => drop(table.swap_remove(position)),
        }
    }

    #[inline]
    fn position(&self, member: &[u8]) -> Option<usize> {
        match self {
            Set::Integers(integers) => integers.search(parse_i64(member)?).ok(),
            Set::Small(packed) => packed.position(&Encoded::new(member), 1),
            Set::Large(table) => table.position(member),
        }
    }

    #[inline]
    fn range(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = Element<'_>> {
        // Seeking each position of a packed set would be quadratic.
        let mut packed =
            if let Set::Small(packed) = self { packed.range(range.clone()) } else { <_>::default() };
        range.map(move |position| packed.next().map_or_else(|| self.at(position), Element::decode))
    }

    fn to_packed(&self) -> Packed {
        self.iter().map(|member| Encoded::new(&member).to_vec()).collect()
    }

    fn to_table(&self) -> Box<Table<()>> {
        let mut table = Box::<Table<()>>::default();
        for member in self.iter() {
            table.insert(&member, &[], ());
        }
        table
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Set {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> Self {
        let mut set = Set::default();
        for member in members {
            set.insert(member.as_ref());
        }
        set
    }
}

impl Collection for Set {
    #[inline]
    fn from_packed(bytes: Vec<u8>) -> Self {
        // A packed sequence ends with the top byte of its count, and integers end with their width.
        match bytes.last() {
            Some(0) => Set::Small(Packed::from_bytes(bytes)),
            _ => Set::Integers(Integers::from_bytes(bytes)),
        }
    }

    #[inline]
    fn into_packed(self) -> Result<Vec<u8>, Self> {
        match self {
            Set::Integers(integers) if integers.byte_len() <= MAX_PACKED_BYTES => Ok(integers.into_bytes()),
            Set::Small(packed) if packed.byte_len() <= MAX_PACKED_BYTES => Ok(packed.into_bytes()),
            set => Err(set),
        }
    }

    fn is_spent(&self) -> bool {
        self.len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Set::Integers(integers) => integers.byte_len(),
            Set::Small(packed) => packed.heap_bytes(),
            Set::Large(table) => size_of::<Table<()>>() + table.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Set::Integers(_) => "intset",
            Set::Small(_) => "listpack",
            Set::Large(_) => "hashtable",
        }
    }
}
