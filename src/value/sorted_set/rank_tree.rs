//! A B-tree that counts the items under each child, so that it finds by order and by rank alike.
//!
//! The tree does not know the order. Each search brings a predicate, `before`, which holds for the items
//! up to some point and for none after it. A branch records each child's size and exact last item, so it
//! never mentions an item that has gone. Only the root may be empty.

use std::mem;
use std::ops::Range;

use crate::raw::prefetch;

/// The most items in a leaf, or children in a branch. Tests use a small one to get deep trees.
const WIDTH: usize = if cfg!(test) { 8 } else { 48 };

/// Leaves are about two thirds full, and the branches add little.
pub(super) const TYPICAL_BYTES_PER_ITEM: usize = size_of::<Item>() * 5 / 3;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Item {
    pub(super) score: f64,
    pub(super) index: u32,
}

#[derive(Clone)]
pub(super) struct RankTree(Node);

#[derive(Clone)]
enum Node {
    Leaf(Vec<Item>),
    Branch(Vec<Child>),
}

#[derive(Clone)]
struct Child {
    last: Item,
    count: u32,
    node: Node,
}

impl Default for RankTree {
    fn default() -> Self {
        RankTree(Node::Leaf(Vec::new()))
    }
}

impl RankTree {
    pub(super) fn count_before(&self, before: impl Fn(Item) -> bool + Copy) -> usize {
        let (mut node, mut count) = (&self.0, 0);
        loop {
            match node {
                Node::Leaf(items) => return count + search(items, |&item| before(item)),
                Node::Branch(children) => {
                    let at = child_for(children, before);
                    count += total(&children[..at]) as usize;
                    node = &children[at].node;
                }
            }
        }
    }

    /// Starts loading the leaf where a search would end.
    pub(super) fn prefetch_leaf(&self, before: impl Fn(Item) -> bool + Copy) {
        let mut node = &self.0;
        loop {
            match node {
                Node::Leaf(items) => return prefetch_all(items),
                Node::Branch(children) => node = &children[child_for(children, before)].node,
            }
        }
    }

    /// Puts `item` after those that are `before` it.
    pub(super) fn insert(&mut self, item: Item, before: impl Fn(Item) -> bool + Copy) {
        if let Some(upper) = self.0.insert(item, before) {
            let lower = mem::take(self).0;
            self.0 = Node::Branch(vec![Child::new(lower), Child::new(upper)]);
        }
    }

    /// Removes the first item that is not `before`, which must exist.
    pub(super) fn remove(&mut self, before: impl Fn(Item) -> bool + Copy) {
        self.0.remove(before);
        while let Node::Branch(children) = &mut self.0
            && children.len() == 1
        {
            self.0 = children.remove(0).node;
        }
    }

    /// Changes the index of the first item that is not `before`, which must exist.
    pub(super) fn reindex(&mut self, before: impl Fn(Item) -> bool + Copy, index: u32) {
        self.0.reindex(before, index);
    }

    /// The items with these ranks, which must exist.
    pub(super) fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        Iter { root: &self.0, ranks, front: &[], back: &[] }
    }
}

/// The child that holds the first item that is not `before`, or else the last child.
#[inline]
fn child_for(children: &[Child], before: impl Fn(Item) -> bool) -> usize {
    // Pops and rising scores stay at the ends.
    match children {
        [first, ..] if !before(first.last) => 0,
        [.., next_to_last, _] if before(next_to_last.last) => children.len() - 1,
        _ => search(&children[..children.len() - 1], |child| before(child.last)),
    }
}

/// Asks for the whole node at once, since a binary search would wait for one cache line after another.
#[inline]
fn search<T>(entries: &[T], before: impl Fn(&T) -> bool) -> usize {
    prefetch_all(entries);
    entries.partition_point(before)
}

#[inline]
fn prefetch_all<T>(entries: &[T]) {
    const LINE_BYTES: usize = 64;
    entries.iter().step_by(LINE_BYTES / size_of::<T>()).chain(entries.last()).for_each(prefetch);
}

fn total(children: &[Child]) -> u32 {
    children.iter().map(|child| child.count).sum()
}

/// Inserts into a node's entries, and returns the upper part if they had to be split for it.
fn insert_splitting<T>(entries: &mut Vec<T>, at: usize, entry: T) -> Option<Vec<T>> {
    if entries.len() < WIDTH {
        entries.reserve_exact(WIDTH - entries.len());
        entries.insert(at, entry);
        return None;
    }
    // Rising scores, such as times, would otherwise leave every node half empty.
    let kept = if at == WIDTH { WIDTH - WIDTH / 8 } else { WIDTH / 2 };
    let mut upper = Vec::with_capacity(WIDTH);
    upper.extend(entries.drain(kept..));
    match at.checked_sub(kept) {
        Some(at) => upper.insert(at, entry),
        None => entries.insert(at, entry),
    }
    Some(upper)
}

/// Joins the children at `left` and after it, if both exist and one node has room to spare for them.
fn merge_if_thin(children: &mut Vec<Child>, left: usize) -> bool {
    let Some([lower, upper]) = children.get_mut(left..left + 2) else { return false };
    if lower.node.width() + upper.node.width() > WIDTH * 3 / 4 {
        return false;
    }
    match (&mut lower.node, &mut upper.node) {
        (Node::Leaf(lower), Node::Leaf(upper)) => lower.append(upper),
        (Node::Branch(lower), Node::Branch(upper)) => lower.append(upper),
        _ => unreachable!("all leaves are at one depth"),
    }
    (lower.last, lower.count) = (upper.last, lower.count + upper.count);
    children.remove(left + 1);
    true
}

impl Child {
    fn new(node: Node) -> Self {
        Child { last: node.last(), count: node.count(), node }
    }
}

impl Node {
    fn width(&self) -> usize {
        match self {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => children.len(),
        }
    }

    fn count(&self) -> u32 {
        match self {
            Node::Leaf(items) => items.len() as u32,
            Node::Branch(children) => total(children),
        }
    }

    fn last(&self) -> Item {
        match self {
            Node::Leaf(items) => items[items.len() - 1],
            Node::Branch(children) => children[children.len() - 1].last,
        }
    }

    /// Returns the node's upper part if it split.
    fn insert(&mut self, item: Item, before: impl Fn(Item) -> bool + Copy) -> Option<Node> {
        match self {
            Node::Leaf(items) => {
                let at = search(items, |&other| before(other));
                insert_splitting(items, at, item).map(Node::Leaf)
            }
            Node::Branch(children) => {
                let at = child_for(children, before);
                let child = &mut children[at];
                let upper = child.node.insert(item, before).map(Child::new);
                child.last = child.node.last();
                child.count = child.count + 1 - upper.as_ref().map_or(0, |upper| upper.count);
                insert_splitting(children, at + 1, upper?).map(Node::Branch)
            }
        }
    }

    fn remove(&mut self, before: impl Fn(Item) -> bool + Copy) {
        match self {
            Node::Leaf(items) => {
                items.remove(search(items, |&item| before(item)));
            }
            Node::Branch(children) => {
                let at = child_for(children, before);
                let child = &mut children[at];
                child.node.remove(before);
                child.count -= 1;
                if child.count == 0 {
                    children.remove(at);
                    return;
                }
                child.last = child.node.last();
                if child.node.width() < WIDTH / 2 && !merge_if_thin(children, at) && at > 0 {
                    merge_if_thin(children, at - 1);
                }
            }
        }
    }

    fn reindex(&mut self, before: impl Fn(Item) -> bool + Copy, index: u32) {
        match self {
            Node::Leaf(items) => {
                let at = search(items, |&item| before(item));
                items[at].index = index;
            }
            Node::Branch(children) => {
                let at = child_for(children, before);
                children[at].node.reindex(before, index);
                children[at].last = children[at].node.last();
            }
        }
    }

    /// The leaf that holds `rank`, and the place in it.
    fn locate(&self, mut rank: usize) -> (&[Item], usize) {
        let mut node = self;
        loop {
            match node {
                Node::Leaf(items) => return (items, rank),
                Node::Branch(children) => {
                    let mut at = 0;
                    while let Some(rest) = rank.checked_sub(children[at].count as usize) {
                        (rank, at) = (rest, at + 1);
                    }
                    node = &children[at].node;
                }
            }
        }
    }
}

/// Walks a range of ranks from either end, descending from the root once for each leaf.
#[derive(Clone)]
pub(super) struct Iter<'a> {
    root: &'a Node,
    ranks: Range<usize>,
    front: &'a [Item],
    back: &'a [Item],
}

impl Iterator for Iter<'_> {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        let rank = self.ranks.next()?;
        if self.front.is_empty() {
            let (leaf, at) = self.root.locate(rank);
            self.front = &leaf[at..];
        }
        self.front.split_off_first().copied()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Item> {
        let rank = self.ranks.next_back()?;
        if self.back.is_empty() {
            let (leaf, at) = self.root.locate(rank);
            self.back = &leaf[..=at];
        }
        self.back.split_off_last().copied()
    }
}
