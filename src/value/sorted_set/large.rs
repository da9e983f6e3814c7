//! A large sorted set: a table from member to score, and a [`RankTree`] of the table's indexes.
//!
//! A member's bytes are stored once, in the table. The tree repeats the score, so a search reads a member
//! only to break a tie. The table is dense: removal moves its last member into the gap, and the tree is
//! told the new index.

use std::ops::Range;

use super::Scored;
use super::rank_tree::{self, Item, RankTree};

type Table = crate::value::table::Table<f64>;

/// A smaller set is not worth an extra search of the tree.
const PREFETCH_FROM_MEMBERS: usize = if cfg!(test) { 8 } else { 16_000 };

#[derive(Clone, Default)]
pub(super) struct Large {
    pub(super) table: Table,
    order: RankTree,
}

impl Large {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.table.heap_bytes() + self.len() * rank_tree::TYPICAL_BYTES_PER_ITEM
    }

    pub(super) fn score(&self, member: &[u8]) -> Option<f64> {
        self.table.position(member).map(|index| *self.table.extra(index))
    }

    /// The indexes that one step of a scan visits. Their start is the next cursor.
    pub(super) fn scan_range(&self, cursor: u64, count: usize) -> Range<usize> {
        self.table.scan_range(cursor, count)
    }

    #[inline]
    pub(super) fn pick(&self, index: usize) -> Scored<'_> {
        scored_at(&self.table, index)
    }

    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let index = self.table.position(member)?;
        Some((self.order.count_before(precedes(&self.table, index)), *self.table.extra(index)))
    }

    pub(super) fn count_by_score(&self, before: impl Fn(f64) -> bool) -> usize {
        self.order.count_before(|item| before(item.score))
    }

    pub(super) fn count_by_member(&self, before: impl Fn(&[u8]) -> bool) -> usize {
        self.order.count_before(|item| before(self.pick(item.index as usize).0))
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
        let old = found.as_ref().ok().map(|&index| *self.table.extra(index));
        let Some(score) = decide(old) else { return old };
        let index = match found {
            Ok(index) => {
                self.order.remove(precedes(&self.table, index));
                *self.table.extra_mut(index) = score;
                index
            }
            Err(vacancy) => self.table.add(vacancy, member, b"", score),
        };
        self.order.insert(Item { score, index: index as u32 }, precedes(&self.table, index));
        old
    }

    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        self.table.position(member).map(|index| self.remove_index(index)).is_some()
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        if ranks.len() == self.len() {
            *self = Large::default();
            return;
        }
        // Pops come in runs, so the next to go is most often a neighbour of these.
        let neighbour = ranks.start.checked_sub(1).unwrap_or(ranks.end);
        self.table.prefetch_slot(self.index_at(neighbour));
        ranks.rev().for_each(|rank| self.remove_index(self.index_at(rank)));
    }

    fn index_at(&self, rank: usize) -> usize {
        self.order.range(rank..rank + 1).next().expect("the rank is in the set").index as usize
    }

    fn remove_index(&mut self, index: usize) {
        self.table.prefetch_link(index);
        self.order.remove(precedes(&self.table, index));
        let last = self.len() - 1;
        if index != last {
            self.order.reindex(precedes(&self.table, last), index as u32);
        }
        self.table.swap_remove(index);
        // Whichever member goes next, the one that is now last will move into its place.
        if let Some(last) = last.checked_sub(1).filter(|&last| last >= PREFETCH_FROM_MEMBERS) {
            self.table.prefetch_link(last);
            self.order.prefetch_leaf(precedes(&self.table, last));
        }
    }
}

#[inline]
fn scored_at(table: &Table, index: usize) -> Scored<'_> {
    (table.pair(index).0, *table.extra(index))
}

/// Tells whether an item comes before the table's member at `index`.
#[inline]
fn precedes(table: &Table, index: usize) -> impl Fn(Item) -> bool + Copy {
    let score = *table.extra(index);
    move |item| {
        if item.score == score { wins_tie(table, item.index as usize, index) } else { item.score < score }
    }
}

/// Not inlined, so that the comparison of scores is.
#[inline(never)]
fn wins_tie(table: &Table, index: usize, other: usize) -> bool {
    index != other && table.pair(index).0 < table.pair(other).0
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
    items: rank_tree::Iter<'a>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        self.items.next().map(|item| scored_at(self.table, item.index as usize))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.items.next_back().map(|item| scored_at(self.table, item.index as usize))
    }
}
