//! A B-tree that counts the items under each child, so that it finds by order and by rank alike.
//!
//! The tree does not know how ties are broken, so each search brings its own [`Seek`]. A branch records each
//! child's size and exact last item, so it never mentions an item that has gone. Only the root may be empty.

mod iter;
mod node;
mod seek;

use std::mem;
use std::ops::Range;

use super::End;
use crate::raw::prefetch_address;
pub(super) use iter::Iter;
use node::{Child, Node, child_at, child_for, total};
pub(super) use seek::{At, Seek, While};

/// The most items in a leaf, or children in a branch. Tests use a small one to get deep trees.
const WIDTH: usize = if cfg!(test) { 8 } else { 48 };

/// A position in a table, and what it is ordered by.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct Item<S> {
    pub(super) score: S,
    pub(super) index: u32,
}

#[derive(Clone)]
pub(super) struct RankTree<S: Copy> {
    root: Node<S>,
    len: usize,
}

impl<S: Copy> Default for RankTree<S> {
    fn default() -> Self {
        RankTree { root: Node::Leaf(Vec::new()), len: 0 }
    }
}

impl<S: Copy> RankTree<S> {
    /// Its nodes are as full as rising scores would leave them.
    pub(super) fn of_sorted(items: &[Item<S>]) -> Self {
        const FILL: usize = WIDTH - WIDTH / 8;
        let mut level: Vec<_> = items.chunks(FILL).map(|items| Node::Leaf(items.to_vec())).collect();
        while level.len() > 1 {
            let (parents, mut children) = (level.len().div_ceil(FILL), level.into_iter().map(Child::new));
            level = (0..parents).map(|_| Node::Branch(children.by_ref().take(FILL).collect())).collect();
        }
        level.pop().map_or_else(RankTree::default, |root| RankTree { root, len: items.len() })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_bytes(&self) -> usize {
        // Leaves are about two thirds full, and the branches add little.
        self.len * size_of::<Item<S>>() * 5 / 3
    }

    pub(super) fn count_before(&self, point: impl Seek<S>) -> usize {
        let (mut node, mut count) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(items) => return count + point.count(items, |&item| item),
                Node::Branch(children) => {
                    let at = child_for(children, point);
                    count += total(&children[..at]) as usize;
                    node = &children[at].node;
                }
            }
        }
    }

    /// The item with this rank, which must exist.
    #[inline]
    pub(super) fn get(&self, rank: usize) -> Item<S> {
        let (leaf, at) = self.locate(rank);
        leaf[at]
    }

    /// Starts loading the root, or one end of it.
    pub(super) fn prefetch_root(&self, end: Option<End>) {
        match (&self.root, end) {
            (Node::Branch(children), Some(End::Front)) => prefetch_all(&children[..2]),
            (Node::Branch(children), Some(End::Back)) => prefetch_all(&children[children.len() - 2..]),
            (Node::Branch(children), None) => prefetch_all(children),
            (Node::Leaf(_), _) => {}
        }
    }

    /// Starts loading the leaf where a search would end.
    pub(super) fn prefetch_leaf(&self, point: impl Seek<S>) -> &[Item<S>] {
        let mut node = &self.root;
        loop {
            match node {
                Node::Leaf(items) => {
                    prefetch_all(items);
                    return items;
                }
                Node::Branch(children) => node = &children[child_for(children, point)].node,
            }
        }
    }

    /// Starts loading the item with this rank, and those that removing it would move.
    pub(super) fn prefetch_rank(&self, rank: usize) -> &Item<S> {
        let (leaf, at) = self.locate(rank);
        prefetch_all(&leaf[at..]);
        &leaf[at]
    }

    /// The leaf that holds `rank`, and the place in it.
    #[inline]
    fn locate(&self, mut rank: usize) -> (&[Item<S>], usize) {
        let (mut node, mut len) = (&self.root, self.len);
        loop {
            match node {
                Node::Leaf(items) => return (items, rank),
                Node::Branch(children) => {
                    let at;
                    (at, rank) = child_at(children, len, rank);
                    (node, len) = (&children[at].node, children[at].count as usize);
                }
            }
        }
    }

    /// Puts `item` at a point.
    pub(super) fn insert(&mut self, item: Item<S>, point: impl Seek<S>) {
        self.len += 1;
        if let Some(upper) = self.root.insert(item, point) {
            let lower = mem::replace(&mut self.root, Node::Leaf(Vec::new()));
            self.root = Node::Branch(vec![Child::new(lower), Child::new(upper)]);
        }
    }

    /// Removes the first item after a point, which must exist.
    pub(super) fn remove(&mut self, point: impl Seek<S>) {
        self.root.remove(point);
        self.shorten(1);
    }

    /// Removes the first of these ranks and those after it in the same leaf, shows them to `visit` and counts
    /// them. Some item must remain.
    pub(super) fn remove_run(&mut self, ranks: Range<usize>, visit: impl FnOnce(&[Item<S>])) -> usize {
        let removed = self.root.remove_run(self.len, ranks.start, ranks.len(), visit);
        self.shorten(removed);
        removed
    }

    #[inline]
    fn shorten(&mut self, removed: usize) {
        self.len -= removed;
        while let Node::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = children.remove(0).node;
        }
    }

    /// Replaces the first item after the point `from` with `item`, which belongs at `to`, if that is so near
    /// that no branch need know. Returns whether it was.
    pub(super) fn shift(&mut self, from: impl Seek<S>, to: impl Seek<S>, item: Item<S>) -> bool {
        let mut node = &mut self.root;
        let items = loop {
            match node {
                Node::Leaf(items) => break items,
                Node::Branch(children) => {
                    let at = child_for(children, from);
                    node = &mut children[at].node;
                }
            }
        };
        let (old, new) = (from.count(items, |&item| item), to.count(items, |&item| item));
        if new == 0 || old + 1 == items.len() || new == items.len() {
            return false;
        }
        if old < new {
            items.copy_within(old + 1..new, old);
        } else {
            items.copy_within(new..old, new + 1);
        }
        items[new - usize::from(old < new)] = item;
        true
    }

    /// Changes the index of the first item after a point, which must exist.
    pub(super) fn reindex(&mut self, point: impl Seek<S>, index: u32) {
        self.root.reindex(point, index);
    }

    /// The items with these ranks, which must exist.
    pub(super) fn range(&self, ranks: Range<usize>) -> Iter<'_, S> {
        Iter::new(self, ranks)
    }
}

#[inline]
fn prefetch_all<T>(entries: &[T]) {
    const LINE_BYTES: usize = 64;
    let (start, bytes) = (entries.as_ptr().addr(), size_of_val(entries));
    (0..bytes / LINE_BYTES + 2).for_each(|line| prefetch_address(start + line * LINE_BYTES));
}
