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
use super::{Collection, Member, if_few};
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

    #[inline(always)]
    pub(crate) fn contains(self, member: &[u8]) -> bool {
        self.position(member).is_some()
    }

    #[inline(always)]
    pub(crate) fn has(self, member: Member) -> bool {
        match (self, member) {
            (SetView::Integers(integers), Member::Number(number)) => integers.search(number).is_ok(),
            (SetView::Small(items), Member::Stored(stored)) => items.find::<1>(stored).is_some(),
            (SetView::Large(table), _) => table.search_member(member).is_ok(),
            _ => self.contains(&member.text()),
        }
    }

    /// Whether both are views of one large set.
    pub(crate) fn is(self, other: SetView) -> bool {
        matches!((self, other), (SetView::Large(left), SetView::Large(right)) if std::ptr::eq(left, right))
    }

    #[inline]
    pub(crate) fn members(self) -> impl ExactSizeIterator<Item = Member<'a>> {
        self.members_in(0..self.len())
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
        self.members_in(range).map(Member::text)
    }

    #[inline(always)]
    fn members_in(self, range: Range<usize>) -> impl ExactSizeIterator<Item = Member<'a>> {
        // Seeking each position of a packed set would be quadratic.
        let mut packed =
            if let SetView::Small(items) = self { items.range(range.clone()) } else { <_>::default() };
        range.map(move |position| match self {
            SetView::Integers(integers) => Member::Number(integers.at(position)),
            SetView::Small(_) => Member::Stored(packed.next().expect("the position is in the set")),
            SetView::Large(table) => table.member(position),
        })
    }

    fn to_packed(self) -> Packed {
        let mut builder = Builder::default();
        self.iter().for_each(|member| builder.push(&Encoded::new(&member)));
        builder.finish()
    }

    fn to_table(self) -> Box<Table> {
        let mut table = Box::<Table>::default();
        self.members().for_each(|member| _ = add_to_table(&mut table, member));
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
        let fits_small = fits_small(self.len(), member);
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
            Set::Large(table) => return add_to_table(table, Member::Text(member)),
        }
        self.insert(member)
    }

    /// As [`Set::insert`].
    #[inline]
    pub(crate) fn add(&mut self, member: Member) -> bool {
        match (&mut *self, member) {
            (Set::Integers(integers), Member::Number(number)) if integers.len() < MAX_INTEGERS => {
                integers.search(number).map_err(|position| integers.insert(position, number)).is_err()
            }
            (Set::Large(table), _) => add_to_table(table, member),
            _ => self.insert(&member.text()),
        }
    }

    /// Builds the set that inserting these members, which must be distinct, would give.
    pub(crate) fn of_distinct<'a>(mut members: impl Iterator<Item = Member<'a>>) -> Set {
        let mut set = Set::default();
        while let Some(member) = members.next() {
            set.add(member);
            // A packed set would be searched and moved for each member.
            if let Set::Small(packed) = &set {
                let (mut builder, mut misfit) = (Builder::default(), None);
                packed.items().iter().for_each(|item| builder.push(item));
                for (len, member) in (packed.len()..).zip(members.by_ref()) {
                    let text = member.text();
                    if !fits_small(len, &text) {
                        misfit = Some(member);
                        break;
                    }
                    builder.push(&Encoded::new(&text));
                }
                set = Set::Small(builder.finish());
                misfit.into_iter().for_each(|member| _ = set.add(member));
            }
        }
        set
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

/// Tells whether the member is new.
#[inline(always)]
fn add_to_table(table: &mut Table, member: Member) -> bool {
    table.search_member(member).map_err(|vacancy| table.add(vacancy, &member.text(), &[])).is_err()
}

/// Whether a packed set of `len` members may take this one too.
#[inline]
fn fits_small(len: usize, member: &[u8]) -> bool {
    len < MAX_SMALL_MEMBERS && member.len() <= MAX_SMALL_MEMBER_BYTES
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
