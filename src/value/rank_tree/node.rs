//! The leaves and branches of a tree, and how they split and merge.
//!
//! A change goes down to its leaf, and brings each branch up to date on the way back.

use super::{Item, Seek, WIDTH};

#[derive(Clone)]
pub(super) enum Node<S: Copy> {
    Leaf(Vec<Item<S>>),
    Branch(Vec<Child<S>>),
}

#[derive(Clone)]
pub(super) struct Child<S: Copy> {
    last: Item<S>,
    pub(super) count: u32,
    pub(super) node: Node<S>,
}

/// The child that holds the first item after a point, or else the last child.
#[inline]
pub(super) fn child_for<S: Copy>(children: &[Child<S>], point: impl Seek<S>) -> usize {
    // Pops and rising scores stay at the ends.
    match children {
        [first, ..] if !point.is_before(first.last) => 0,
        [.., next_to_last, _] if point.is_before(next_to_last.last) => children.len() - 1,
        _ => point.count(&children[..children.len() - 1], |child| child.last),
    }
}

/// The child that holds `rank` among `len` items, counted from the nearer end, and the rank within it.
#[inline]
pub(super) fn child_at<S: Copy>(children: &[Child<S>], len: usize, rank: usize) -> (usize, usize) {
    let (mut at, mut start) = if rank < len / 2 { (0, 0) } else { (children.len(), len) };
    while start > rank {
        at -= 1;
        start -= children[at].count as usize;
    }
    while start + children[at].count as usize <= rank {
        start += children[at].count as usize;
        at += 1;
    }
    (at, rank - start)
}

pub(super) fn total<S: Copy>(children: &[Child<S>]) -> u32 {
    children.iter().map(|child| child.count).sum()
}

/// Inserts into a node's entries, and returns the upper part if they had to be split for it.
fn insert_splitting<T>(entries: &mut Vec<T>, at: usize, entry: T) -> Option<Vec<T>> {
    if entries.len() < WIDTH {
        if entries.len() == entries.capacity() {
            entries.reserve_exact((entries.len() + 1).min(WIDTH - entries.len()));
        }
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
fn merge_if_thin<S: Copy>(children: &mut Vec<Child<S>>, left: usize) -> bool {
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

/// Brings a branch up to date after items have left its child `at`.
#[inline]
fn note_removal<S: Copy>(children: &mut Vec<Child<S>>, at: usize, removed: usize) {
    let child = &mut children[at];
    child.count -= removed as u32;
    if child.count == 0 {
        children.remove(at);
        return;
    }
    child.last = child.node.last();
    if child.node.width() < WIDTH / 2 && !merge_if_thin(children, at) && at > 0 {
        merge_if_thin(children, at - 1);
    }
}

impl<S: Copy> Child<S> {
    pub(super) fn new(node: Node<S>) -> Self {
        Child { last: node.last(), count: node.count(), node }
    }
}

impl<S: Copy> Node<S> {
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

    fn last(&self) -> Item<S> {
        match self {
            Node::Leaf(items) => items[items.len() - 1],
            Node::Branch(children) => children[children.len() - 1].last,
        }
    }

    /// Returns the node's upper part if it split.
    pub(super) fn insert(&mut self, item: Item<S>, point: impl Seek<S>) -> Option<Node<S>> {
        match self {
            Node::Leaf(items) => {
                let at = point.count(items, |&item| item);
                insert_splitting(items, at, item).map(Node::Leaf)
            }
            Node::Branch(children) => {
                let at = child_for(children, point);
                let child = &mut children[at];
                let upper = child.node.insert(item, point).map(Child::new);
                child.last = child.node.last();
                child.count = child.count + 1 - upper.as_ref().map_or(0, |upper| upper.count);
                insert_splitting(children, at + 1, upper?).map(Node::Branch)
            }
        }
    }

    pub(super) fn remove(&mut self, point: impl Seek<S>) {
        match self {
            Node::Leaf(items) => {
                items.remove(point.count(items, |&item| item));
            }
            Node::Branch(children) => {
                let at = child_for(children, point);
                children[at].node.remove(point);
                note_removal(children, at, 1);
            }
        }
    }

    pub(super) fn remove_run(
        &mut self,
        len: usize,
        rank: usize,
        most: usize,
        visit: impl FnOnce(&[Item<S>]),
    ) -> usize {
        match self {
            Node::Leaf(items) => {
                let run = rank..len.min(rank + most);
                visit(&items[run.clone()]);
                items.drain(run).len()
            }
            Node::Branch(children) => {
                let (at, rank) = child_at(children, len, rank);
                let child = &mut children[at];
                let removed = child.node.remove_run(child.count as usize, rank, most, visit);
                note_removal(children, at, removed);
                removed
            }
        }
    }

    pub(super) fn reindex(&mut self, point: impl Seek<S>, index: u32) {
        match self {
            Node::Leaf(items) => {
                let at = point.count(items, |&item| item);
                items[at].index = index;
            }
            Node::Branch(children) => {
                let at = child_for(children, point);
                children[at].node.reindex(point, index);
                children[at].last = children[at].node.last();
            }
        }
    }
}
