//! The deadlines of a large hash's fields, by position and in order. Fields without one cost nothing here
//! unless their neighbours have one.

use super::NEVER;
use crate::value::rank_tree::{At, Item, RankTree, Seek};

const PAGE_FIELDS: usize = 256;

type Due = (i64, usize);

#[derive(Clone, Default)]
pub(super) struct Deadlines {
    /// Kept at hand, since every lookup of the hash asks for it.
    first: Option<Due>,
    order: RankTree<i64>,
    /// By position. Each page ends with its last deadline. Empty pages stay for as long as their fields do,
    /// or a lone deadline would cost time in proportion to the hash whenever it came and went.
    pages: Vec<Vec<i64>>,
    page_items: usize,
}

#[inline]
fn due(item: Item<i64>) -> Due {
    (item.score, item.index as usize)
}

#[inline]
fn place((deadline, position): Due) -> impl Seek<i64> {
    At { score: deadline, wins_tie: move |other| other < position }
}

impl Deadlines {
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.order.heap_bytes()
            + self.page_items * size_of::<i64>()
            + self.pages.len() * size_of::<Vec<i64>>()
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
        self.order.count_before(place((now, 0)))
    }

    #[inline(always)]
    pub(super) fn of(&self, position: usize) -> Option<i64> {
        let page = self.first.and(self.pages.get(position / PAGE_FIELDS))?;
        page.get(position % PAGE_FIELDS).copied().filter(|&deadline| deadline != NEVER)
    }

    #[inline]
    pub(super) fn set(&mut self, position: usize, deadline: Option<i64>) {
        let old = self.of(position);
        if old != deadline {
            match deadline {
                Some(deadline) => *self.cell(position) = deadline,
                None => self.clear_cell(position),
            }
            deadline.into_iter().for_each(|deadline| self.insert((deadline, position)));
            old.into_iter().for_each(|deadline| self.remove((deadline, position)));
        }
    }

    /// Follows the removal of the field at `position`, which the `last` one then takes.
    #[inline]
    pub(super) fn swap_remove(&mut self, position: usize, last: usize) {
        if self.pages.is_empty() {
            return;
        }
        self.set(position, self.of(last));
        self.set(last, None);
        self.pages.truncate(last.div_ceil(PAGE_FIELDS));
        if self.pages.len() < self.pages.capacity() / 8 {
            self.pages.shrink_to_fit();
        }
    }

    fn cell(&mut self, position: usize) -> &mut i64 {
        let (page, at) = (position / PAGE_FIELDS, position % PAGE_FIELDS);
        self.pages.resize_with(self.pages.len().max(page + 1), Vec::new);
        let page = &mut self.pages[page];
        if at >= page.len() {
            page.reserve_exact((at + 1).next_power_of_two() - page.len());
            self.page_items += at + 1 - page.len();
            page.resize(at + 1, NEVER);
        }
        &mut page[at]
    }

    fn clear_cell(&mut self, position: usize) {
        let page = &mut self.pages[position / PAGE_FIELDS];
        page[position % PAGE_FIELDS] = NEVER;
        while page.pop_if(|deadline| *deadline == NEVER).is_some() {
            self.page_items -= 1;
        }
        if page.len() <= page.capacity() / 8 {
            page.shrink_to_fit();
        }
    }

    fn insert(&mut self, new: Due) {
        self.order.insert(Item { score: new.0, index: new.1 as u32 }, place(new));
        self.first = Some(self.first.map_or(new, |first| first.min(new)));
    }

    fn remove(&mut self, old: Due) {
        self.order.remove(place(old));
        if self.len() == 0 {
            (self.first, self.order) = Default::default();
        } else if self.first == Some(old) {
            self.first = Some(due(self.order.get(0)));
        }
    }
}
