//! The deadlines of a hash's fields in order, each with its field's position.

use crate::value::rank_tree::{Item, RankTree};

type Due = (i64, usize);

#[derive(Clone, Default)]
pub(super) struct Deadlines {
    /// Kept at hand, since every lookup of the hash asks for it.
    first: Option<Due>,
    order: RankTree<i64>,
}

#[inline]
fn due(item: Item<i64>) -> Due {
    (item.score, item.index as usize)
}

impl Deadlines {
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.order.heap_bytes()
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Due> {
        self.first
    }

    pub(super) fn last(&self) -> Option<i64> {
        self.len().checked_sub(1).map(|rank| self.order.get(rank).score)
    }

    #[inline]
    pub(super) fn count_before(&self, now: i64) -> usize {
        if self.first.is_none_or(|(deadline, _)| deadline >= now) {
            return 0;
        }
        self.order.count_before(|item| due(item).0 < now)
    }

    pub(super) fn insert(&mut self, deadline: i64, position: usize) {
        let new = (deadline, position);
        self.order.insert(Item { score: deadline, index: position as u32 }, |item| due(item) < new);
        self.first = Some(self.first.map_or(new, |first| first.min(new)));
    }

    pub(super) fn remove(&mut self, deadline: i64, position: usize) {
        let old = (deadline, position);
        self.order.remove(|item| due(item) < old);
        if self.len() == 0 {
            *self = Deadlines::default();
        } else if self.first == Some(old) {
            self.first = Some(due(self.order.get(0)));
        }
    }
}
