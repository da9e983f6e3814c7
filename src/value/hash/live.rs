//! A hash at one instant: the one place where dead fields are hidden.
//!
//! Nothing here removes anything, so it serves a replica as it does a primary whose sweep is behind.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_with;

use super::{Field, Found, HashView};

#[derive(Clone, Copy)]
pub(crate) struct LiveHash<'a> {
    hash: HashView<'a>,
    now: i64,
}

impl<'a> LiveHash<'a> {
    #[inline]
    pub(super) fn new(hash: HashView<'a>, now: i64) -> Self {
        LiveHash { hash, now }
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        match self.hash {
            HashView::Small(small) => {
                small.len() - small.deadlines().filter(|&(deadline, _)| self.now > deadline).count()
            }
            HashView::Large(fields) => fields.table.len() - fields.deadlines.count_before(self.now),
        }
    }

    /// Whether every field is dead.
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        match self.hash {
            HashView::Large(fields) if fields.deadlines.len() == fields.table.len() => {
                fields.deadlines.last().is_none_or(|deadline| self.now > deadline)
            }
            HashView::Large(_) => false,
            HashView::Small(_) => self.len() == 0,
        }
    }

    #[inline(always)]
    pub(crate) fn get(self, name: &[u8]) -> Option<Found<'a>> {
        self.hash.get_stored(name).filter(|found| self.shows(found.deadline))
    }

    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.hash.stored().filter(move |field| self.shows(field.deadline))
    }

    /// One step of a scan: the next cursor, and up to `count` fields. A small hash is given whole.
    pub(crate) fn scan(self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = Field<'a>>) {
        let range = match self.hash {
            HashView::Small(_) => 0..self.hash.stored_len(),
            HashView::Large(fields) => fields.table.scan_range(cursor, count),
        };
        (range.start as u64, self.hash.range(range).filter(move |field| self.shows(field.deadline)))
    }

    /// A live field at random. The hash is walked only if nearly all its fields are dead.
    pub(crate) fn random(self) -> Option<Field<'a>> {
        const TRIES: usize = 100;
        let tries = (0..TRIES).map_while(|_| fastrand::choice(0..self.hash.stored_len()));
        let mut fields = tries.map(|position| self.hash.at(position));
        fields
            .find(|field| self.shows(field.deadline))
            .or_else(|| self.iter().nth(fastrand::choice(0..self.len())?))
    }

    /// Numbers the live fields from zero, in no fixed order, for so many random `picks`. If dead fields are
    /// in the way and the picks are few, a number is given its field when it is first used.
    pub(crate) fn numbered(self, picks: usize) -> impl FnMut(usize) -> Field<'a> {
        let (len, stored_len) = (self.len(), self.hash.stored_len());
        let listed = (len < stored_len && picks > len / 8).then(|| Vec::from_iter(self.iter()));
        let (mut positions, mut taken) = (BTreeMap::new(), BTreeSet::new());
        move |number| match &listed {
            Some(fields) => fields[number],
            None if len == stored_len => self.hash.at(number),
            None => self.hash.at(*positions.entry(number).or_insert_with(|| {
                repeat_with(|| fastrand::usize(..stored_len))
                    .find(|&position| self.shows(self.hash.at(position).deadline) && taken.insert(position))
                    .expect("the draws never end")
            })),
        }
    }

    #[inline]
    fn shows(self, deadline: Option<i64>) -> bool {
        deadline.is_none_or(|deadline| self.now <= deadline)
    }
}
