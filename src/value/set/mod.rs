//! Sets: sorted integers or a packed sequence while small, then a table.
//!
//! In every form the members have dense positions, which a removal may change.

mod bulk;
mod integers;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::element::{Element, Encoded};
use super::packed::{Builder, Items, Packed};
use super::table::Table;
use super::{Collection, if_few};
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
    Large(Box<Table>),
}

impl Default for Set {
    fn default() -> Self {
        Set::Integers(Integers::default())
    }
}

#[derive(Clone, Copy)]
pub(crate) enum SetView<'a> {
    Integers(Integers<&'a [u8]>),
    Small(Items<'a>),
    Large(&'a Table),
}

impl Default for SetView<'_> {
    fn default() -> Self {
        SetView::Small(Items::default())
    }
}

impl<'a> SetView<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            SetView::Integers(integers) => integers.len(),
            SetView::Small(packed) => packed.len(),
            SetView::Large(table) => table.len(),
        }
    }

    #[inline]
    pub(crate) fn contains(self, member: &[u8]) -> bool {
        self.position(member).is_some()
    }

    /// The member at a position below `len`.
    #[inline]
    pub(crate) fn at(self, position: usize) -> Element<'a> {
        match self {
            SetView::Integers(integers) => Element::from_number(integers.at(position)),
            SetView::Small(packed) => {
                Element::decode(packed.get(position).expect("the position is in the set"))
            }
            SetView::Large(table) => Element::Borrowed(table.pair(position).0),
        }
    }

    pub(crate) fn iter(self) -> impl ExactSizeIterator<Item = Element<'a>> {
        self.range(0..self.len())
    }

    /// One step of a scan: the next cursor, and about `count` members. A small set is given whole.
    pub(crate) fn scan(self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = Element<'a>>) {
        let range =
            if let SetView::Large(table) = self { table.scan_range(cursor, count) } else { 0..self.len() };
        (range.start as u64, self.range(range))
    }

    #[inline(always)]
    fn position(self, member: &[u8]) -> Option<usize> {
        match self {
            SetView::Integers(integers) => integers.search(parse_i64(member)?).ok(),
            SetView::Small(packed) => packed.find::<1>(&Encoded::new(member)).map(|(position, _)| position),
            SetView::Large(table) => table.position(member),
        }
    }

    #[inline]
    fn range(self, range: Range<usize>) -> impl ExactSizeIterator<Item = Element<'a>> {
        // Seeking each position of a packed set would be quadratic.
        let mut packed =
            if let SetView::Small(packed) = self { packed.range(range.clone()) } else { <_>::default() };
        range.map(move |position| packed.next().map_or_else(|| self.at(position), Element::decode))
    }

    fn to_packed(self) -> Packed {
        let mut builder = Builder::default();
        self.iter().for_each(|member| builder.push(&Encoded::new(&member)));
        builder.finish()
    }

    fn to_table(self) -> Box<Table> {
        let mut table = Box::<Table>::default();
        for member in self.iter() {
            table.insert(&member, &[]);
        }
        table
    }
}

impl Set {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.view().len()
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
                    _ if fits_small => *self = Set::Small(self.view().to_packed()),
                    _ => *self = Set::Large(self.view().to_table()),
                }
            }
            Set::Small(packed) => {
                let item = Encoded::new(member);
                if packed.items().find::<1>(&item).is_some() {
                    return false;
                }
                if fits_small {
                    packed.insert(packed.len(), &item);
                    return true;
                }
                *self = Set::Large(self.view().to_table());
            }
            Set::Large(table) => {
                return table.search(member).map_err(|vacancy| table.add(vacancy, member, &[])).is_err();
            }
        }
        self.insert(member)
    }

    /// Removes a member, and tells whether it was there.
    pub(crate) fn remove(&mut self, member: &[u8]) -> bool {
        self.view().position(member).map(|position| self.remove_at(position)).is_some()
    }

    pub(crate) fn remove_at(&mut self, position: usize) {
        match self {
            Set::Integers(integers) => integers.remove(position),
            Set::Small(packed) => packed.remove(position..position + 1),
            Set::Large(table) => table.swap_remove(position),
        }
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

/// A packed sequence ends with the top byte of its count, and integers end with their width.
#[inline(always)]
fn is_integers(packed: &[u8]) -> bool {
    packed.last() != Some(&0)
}

impl Collection for Set {
    type View<'a> = SetView<'a>;

    #[inline(always)]
    fn view(&self) -> SetView<'_> {
        match self {
            Set::Integers(integers) => SetView::Integers(Integers(&integers.0)),
            Set::Small(packed) => SetView::Small(packed.items()),
            Set::Large(table) => SetView::Large(table),
        }
    }

    #[inline(always)]
    fn view_packed(bytes: &[u8]) -> SetView<'_> {
        if is_integers(bytes) {
            SetView::Integers(Integers(bytes))
        } else {
            SetView::Small(Items::new(bytes))
        }
    }

    #[inline(always)]
    fn from_packed(bytes: Vec<u8>) -> Self {
        if is_integers(&bytes) {
            Set::Integers(Integers(bytes))
        } else {
            Set::Small(Packed::from_bytes(bytes))
        }
    }

    #[inline(always)]
    fn packed(&self) -> Option<&[u8]> {
        match self {
            Set::Integers(integers) => if_few(&integers.0),
            Set::Small(packed) => if_few(packed.items().bytes()),
            Set::Large(_) => None,
        }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Set::Integers(integers) => integers.0.capacity(),
            Set::Small(packed) => packed.heap_bytes(),
            Set::Large(table) => size_of::<Table>() + table.heap_bytes(),
        }
    }

    fn encoding(view: SetView) -> &'static str {
        match view {
            SetView::Integers(_) => "intset",
            SetView::Small(_) => "listpack",
            SetView::Large(_) => "hashtable",
        }
    }
}
