//! A large sorted set: a table from member to score, and a [`RankTree`] of the table's indexes.
//!
//! A member's bytes are stored once, in the table. The tree repeats the score, so a search reads a member
//! only to break a tie. Moving a member in the table costs a search of the tree, so a removal leaves a hole,
//! which has no score, and members move only when the holes have become many.

use std::ops::Range;

use super::Scored;
use crate::value::rank_tree::{self, At, Item, RankTree, Seek, While};
use crate::value::table::{Probe, Table};
use crate::value::{End, Member};

/// The table is compacted to stay within this many positions for each member.
const MAX_POSITIONS_PER_MEMBER: usize = 3;

#[derive(Clone, Default)]
pub(crate) struct Large {
    pub(in crate::value) table: Table,
    pub(super) order: RankTree<f64>,
}

impl Large {
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.table.heap_bytes() + self.order.heap_bytes()
    }

    #[inline]
    pub(super) fn score(&self, member: Member) -> Option<f64> {
        self.table.search_member(member).ok().map(|index| score_at(&self.table, index))
    }

    /// Returns the next cursor.
    pub(super) fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(Scored<'a>)) -> u64 {
        let indexes = self.table.scan_range(cursor, count);
        indexes.clone().filter_map(|index| scored_at(&self.table, index)).for_each(visit);
        indexes.start as u64
    }

    #[inline]
    pub(super) fn pick(&self, number: usize) -> Scored<'_> {
        let is_dense = self.len() == self.table.positions();
        let index = if is_dense { number } else { self.order.get(number).index as usize };
        scored_at(&self.table, index).expect("it is no hole")
    }

    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let index = self.table.position(member)?;
        Some((self.order.count_before(present_place(&self.table, index)), score_at(&self.table, index)))
    }

    pub(super) fn count_by_score(&self, score: f64, or_equal: bool) -> usize {
        self.order.count_before(At { score, wins_tie: |_| or_equal })
    }

    pub(super) fn count_by_member(&self, before: impl Fn(&[u8]) -> bool) -> usize {
        self.order.count_before(While(|item: Item<f64>| before(self.table.pair(item.index as usize).0)))
    }

    pub(super) fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        Iter { table: &self.table, items: self.order.range(ranks) }
    }

    /// Returns the old score, and stores the new one if `decide` gives any.
    pub(super) fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let found = self.table.search(member);
        let old = found.as_ref().ok().map(|&index| score_at(&self.table, index));
        let Some(score) = decide(old) else { return old };
        let bytes = score.to_ne_bytes();
        let index = found.unwrap_or_else(|vacancy| self.table.add(vacancy, member, &bytes));
        let (item, to) = (Item { score, index: index as u32 }, place(&self.table, index, score));
        let from = old.map(|old| place(&self.table, index, old));
        if !from.is_some_and(|from| self.order.shift(from, to, item)) {
            from.into_iter().for_each(|from| self.order.remove(from));
            self.order.insert(item, to);
        }
        if old.is_some() {
            self.table.set_value(index, member, &bytes);
        }
        old
    }

    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        let Some(index) = self.table.position(member) else { return false };
        self.order.remove(present_place(&self.table, index));
        self.table.vacate(index);
        self.compact();
        true
    }

    pub(super) fn remove_range(&mut self, mut ranks: Range<usize>) {
        if ranks.len() == self.len() {
            *self = Large::default();
            return;
        }
        while !ranks.is_empty() {
            ranks.end -= self.order.remove_run(ranks.clone(), |run| {
                run[1..].iter().for_each(|item| self.table.prefetch_position(item.index as usize));
                run.iter().for_each(|item| self.table.vacate(item.index as usize));
            });
        }
        self.compact();
    }

    /// The work is in proportion to the removals since the last call.
    #[inline]
    fn compact(&mut self) {
        while self.table.positions() > MAX_POSITIONS_PER_MEMBER * self.len() {
            let last = self.table.positions() - 1;
            if scored_at(&self.table, last).is_none() {
                self.table.drop_last_hole();
            } else {
                self.order.reindex(present_place(&self.table, last), self.table.oldest_hole() as u32);
                self.table.move_last_into_hole();
            }
        }
    }

    /// Starts loading the top of the order, or one end of that.
    pub(in crate::value) fn prefetch_root(&self, end: Option<End>) {
        self.order.prefetch_root(end);
    }

    /// Starts loading the part of the order where a score belongs.
    pub(in crate::value) fn prefetch_score(&self, score: f64) -> &[Item<f64>] {
        self.order.prefetch_leaf(At { score, wins_tie: |_| false })
    }

    /// The same for the score of the member that a probe has been followed to.
    pub(in crate::value) fn prefetch_place_of(&self, probe: Probe) {
        if let Some(index) = probe.position() {
            self.prefetch_score(score_at(&self.table, index));
        }
    }

    /// Starts loading the part of the order that has the member with `depth` others between it and an end.
    pub(in crate::value) fn prefetch_near(&self, end: End, depth: usize) -> Option<&Item<f64>> {
        let from_back = self.len().checked_sub(depth + 1)?;
        Some(self.order.prefetch_rank(if end == End::Front { depth } else { from_back }))
    }
}

/// `None` for a hole.
#[inline]
fn scored_at(table: &Table, index: usize) -> Option<Scored<'_>> {
    let (member, score) = table.pair(index);
    Some((member, f64::from_ne_bytes(score.try_into().ok()?)))
}

#[inline]
fn score_at(table: &Table, index: usize) -> f64 {
    scored_at(table, index).expect("it is no hole").1
}

/// Where the table's member at `index` belongs if it has this score.
#[inline]
fn place(table: &Table, index: usize, score: f64) -> impl Seek<f64> {
    At { score, wins_tie: move |other| other != index && wins_tie(table, other, index) }
}

#[inline]
fn present_place(table: &Table, index: usize) -> impl Seek<f64> {
    place(table, index, score_at(table, index))
}

/// Not inlined, so that the comparison of scores is.
#[inline(never)]
fn wins_tie(table: &Table, index: usize, other: usize) -> bool {
    table.pair(index).0 < table.pair(other).0
}

impl<'a> FromIterator<Scored<'a>> for Large {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let mut large = Large::default();
        for (member, score) in members {
            large.update(member, |_| Some(score));
        }
        large
    }
}

#[derive(Clone)]
pub(super) struct Iter<'a> {
    table: &'a Table,
    items: rank_tree::Iter<'a, f64>,
}

impl<'a> Iter<'a> {
    #[inline]
    fn next_item(&mut self) -> Option<Item<f64>> {
        self.items.next(|coming| self.table.prefetch_position(coming.index as usize))
    }

    #[inline]
    pub(super) fn next_member(&mut self) -> Option<(Member<'a>, f64)> {
        self.next_item().map(|item| (self.table.member(item.index as usize), item.score))
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        self.next_item().map(|item| (self.table.pair(item.index as usize).0, item.score))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.items.len(), Some(self.items.len()))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let item = self.items.next_back(|coming| self.table.prefetch_position(coming.index as usize))?;
        Some((self.table.pair(item.index as usize).0, item.score))
    }
}
