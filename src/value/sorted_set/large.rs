//! A large sorted set: a table from member to score, and a [`RankTree`] of the table's indexes.
//!
//! A member's bytes are stored once, in the table. The tree repeats the score, so a search reads a member
//! only to break a tie. The table is dense: removal moves its last member into the gap, and the tree is
//! told the new index.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use indexmap::map::raw_entry_v1::RawEntryMut;
use smallvec::SmallVec;

use super::Scored;
use super::rank_tree::{self, Item, RankTree};

/// Members up to this long need no allocation of their own.
const INLINE_BYTES: usize = 16;

type Member = SmallVec<[u8; INLINE_BYTES]>;
type Table = IndexMap<Member, f64, RandomState>;

#[derive(Clone, Default)]
pub(super) struct Large {
    table: Table,
    order: RankTree,
    /// The total length of the members that have allocations.
    spilled_bytes: usize,
}

impl Large {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        // Beside each pair the table keeps its hash, its index and a control byte.
        const SLOT_BYTES: usize = size_of::<(Member, f64)>() + 2 * size_of::<usize>() + 1;
        size_of::<Self>()
            + self.table.capacity() * SLOT_BYTES
            + self.len() * rank_tree::TYPICAL_BYTES_PER_ITEM
            + self.spilled_bytes
    }

    pub(super) fn score(&self, member: &[u8]) -> Option<f64> {
        self.table.get(member).copied()
    }

    #[inline]
    pub(super) fn pick(&self, index: usize) -> Scored<'_> {
        scored_at(&self.table, index)
    }

    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let (index, _, &score) = self.table.get_full(member)?;
        Some((self.order.count_before(precedes(&self.table, index)), score))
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
        let hash = self.table.hasher().hash_one(member);
        let entry = self.table.raw_entry_mut_v1().from_key_hashed_nocheck(hash, member);
        let old = if let RawEntryMut::Occupied(found) = &entry { Some(*found.get()) } else { None };
        let Some(score) = decide(old) else { return old };
        let index = entry.index();
        if let RawEntryMut::Vacant(vacancy) = entry {
            vacancy.insert_hashed_nocheck(hash, Member::from_slice(member), score);
            self.spilled_bytes += spilled_bytes(member);
        } else {
            self.order.remove(precedes(&self.table, index));
            self.table[index] = score;
        }
        let item = Item { score, index: index.try_into().expect("a collection has fewer than 2^32 members") };
        self.order.insert(item, precedes(&self.table, index));
        old
    }

    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        self.table.get_index_of(member).map(|index| self.remove_index(index)).is_some()
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        for rank in ranks.rev() {
            let item = self.order.range(rank..rank + 1).next().expect("the range holds one member");
            self.remove_index(item.index as usize);
        }
    }

    fn remove_index(&mut self, index: usize) {
        self.spilled_bytes -= spilled_bytes(self.pick(index).0);
        self.order.remove(precedes(&self.table, index));
        let last = self.len() - 1;
        if index != last {
            self.order.reindex(precedes(&self.table, last), index as u32);
        }
        self.table.swap_remove_index(index);
        if self.len() < self.table.capacity() / 8 {
            self.table.shrink_to(2 * self.len());
        }
    }
}

#[inline]
fn scored_at(table: &Table, index: usize) -> Scored<'_> {
    let (member, &score) = table.get_index(index).expect("the tree holds the table's indexes");
    (member, score)
}

/// Tells whether an item comes before the table's member at `index`.
#[inline]
fn precedes(table: &Table, index: usize) -> impl Fn(Item) -> bool + Copy {
    let (member, score) = scored_at(table, index);
    move |item| {
        if item.score == score {
            item.index as usize != index && scored_at(table, item.index as usize).0 < member
        } else {
            item.score < score
        }
    }
}

fn spilled_bytes(member: &[u8]) -> usize {
    if member.len() > INLINE_BYTES { member.len() } else { 0 }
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
