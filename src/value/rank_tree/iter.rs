//! Reading a run of a tree's items in order.

use std::ops::Range;

use super::{Item, RankTree};

/// Walks a range of ranks from either end, descending from the root once for each leaf. On entering one it
/// shows `foresee` the items that are to come from there.
#[derive(Clone)]
pub(crate) struct Iter<'a, S: Copy> {
    tree: &'a RankTree<S>,
    ranks: Range<usize>,
    front: &'a [Item<S>],
    back: &'a [Item<S>],
}

impl<'a, S: Copy> Iter<'a, S> {
    pub(super) fn new(tree: &'a RankTree<S>, ranks: Range<usize>) -> Self {
        Iter { tree, ranks, front: &[], back: &[] }
    }

    pub(crate) fn len(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub(crate) fn next(&mut self, foresee: impl Fn(&Item<S>)) -> Option<Item<S>> {
        let rank = self.ranks.next()?;
        if self.front.is_empty() {
            let (leaf, at) = self.tree.locate(rank);
            self.front = &leaf[at..];
            self.front[1..].iter().take(self.len()).for_each(foresee);
        }
        self.front.split_off_first().copied()
    }

    #[inline]
    pub(crate) fn next_back(&mut self, foresee: impl Fn(&Item<S>)) -> Option<Item<S>> {
        let rank = self.ranks.next_back()?;
        if self.back.is_empty() {
            let (leaf, at) = self.tree.locate(rank);
            self.back = &leaf[..=at];
            leaf[..at].iter().rev().take(self.len()).for_each(foresee);
        }
        self.back.split_off_last().copied()
    }
}
