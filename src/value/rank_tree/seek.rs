//! The ways of naming a point in the order, and of finding it among one node's entries.

use super::{Item, WIDTH};

/// A point in the order.
pub(crate) trait Seek<S>: Copy {
    /// It must hold for the items up to the point, and for none after it.
    fn is_before(self, item: Item<S>) -> bool;

    /// How many entries are before the point.
    #[inline]
    fn count<T>(self, entries: &[T], item: impl Fn(&T) -> Item<S>) -> usize {
        entries.partition_point(|entry| self.is_before(item(entry)))
    }
}

/// The point where a predicate stops holding.
#[derive(Clone, Copy)]
pub(crate) struct While<F>(pub(crate) F);

impl<S, F: Fn(Item<S>) -> bool + Copy> Seek<S> for While<F> {
    #[inline]
    fn is_before(self, item: Item<S>) -> bool {
        self.0(item)
    }
}

/// The point after all lower scores, and after the items with this score whose index `wins_tie`.
#[derive(Clone, Copy)]
pub(crate) struct At<S, F> {
    pub(crate) score: S,
    pub(crate) wins_tie: F,
}

impl<S: PartialOrd + Copy, F: Fn(usize) -> bool + Copy> Seek<S> for At<S, F> {
    #[inline(always)]
    fn is_before(self, Item { score, index }: Item<S>) -> bool {
        if score == self.score { (self.wins_tie)(index as usize) } else { score < self.score }
    }

    /// Each step of a bisection would wait for the last. This takes two steps of independent comparisons, by
    /// score alone: one among groups of entries, and one within a group.
    #[inline(always)]
    fn count<T>(self, entries: &[T], item: impl Fn(&T) -> Item<S>) -> usize {
        const GROUP: usize = WIDTH.isqrt() + 1;
        let Some(last) = entries.len().checked_sub(1) else { return 0 };
        let is_lower = |at: usize| usize::from({ item(&entries[at.min(last)]).score } < self.score);
        let start = GROUP * (1..GROUP).map(|group| is_lower(group * GROUP - 1)).sum::<usize>();
        let lower = (start + (0..GROUP - 1).map(|at| is_lower(start + at)).sum::<usize>()).min(entries.len());
        match &entries[lower..] {
            [first, rest @ ..] if self.is_before(item(first)) => {
                lower + 1 + rest.partition_point(|entry| self.is_before(item(entry)))
            }
            _ => lower,
        }
    }
}
