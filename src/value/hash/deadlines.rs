//! The deadlines of a hash's fields in order, each with its field's position.
//!
//! They are kept in sorted runs, none empty. Unlike a B-tree, that costs a small hash little and lets
//! `HLEN` count a backlog of dead fields by whole runs.

use std::collections::VecDeque;

const MAX_RUN: usize = 128;

type Due = (i64, usize);

#[derive(Clone, Debug, Default)]
pub(super) struct Deadlines {
    runs: VecDeque<Vec<Due>>,
    len: usize,
}

impl Deadlines {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Takes runs to be two thirds full.
    pub(super) fn heap_bytes(&self) -> usize {
        self.runs.capacity() * size_of::<Vec<Due>>() + self.len * size_of::<Due>() * 3 / 2
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Due> {
        self.runs.front()?.first().copied()
    }

    pub(super) fn last(&self) -> Option<i64> {
        self.runs.back()?.last().map(|&(deadline, _)| deadline)
    }

    #[inline]
    pub(super) fn count_before(&self, now: i64) -> usize {
        if self.first().is_none_or(|(deadline, _)| deadline >= now) {
            return 0;
        }
        let (run, offset) = self.locate((now, 0));
        self.runs.range(..run).map(Vec::len).sum::<usize>() + offset
    }

    pub(super) fn insert(&mut self, deadline: i64, position: usize) {
        let due = (deadline, position);
        self.len += 1;
        if self.runs.is_empty() {
            self.runs.reserve_exact(1);
            return self.runs.push_back(vec![due]);
        }
        let (index, offset) = self.locate(due);
        let run = &mut self.runs[index];
        run.insert(offset, due);
        if run.len() == MAX_RUN {
            // Deadlines mostly arrive in order; halving then would leave every run half empty.
            let tail = run.split_off(offset.max(MAX_RUN / 2));
            self.runs.insert(index + 1, tail);
        }
    }

    pub(super) fn remove(&mut self, deadline: i64, position: usize) {
        let (index, offset) = self.locate((deadline, position));
        let removed = self.runs[index].remove(offset);
        debug_assert_eq!(removed, (deadline, position));
        self.len -= 1;
        let left = self.runs[index].len();
        let joins_previous =
            index > 0 && left < MAX_RUN / 4 && self.runs[index - 1].len() + left < MAX_RUN / 2;
        if left == 0 || joins_previous {
            let run = self.runs.remove(index).unwrap_or_default();
            if joins_previous {
                self.runs[index - 1].extend(run);
            }
            if self.runs.len() < self.runs.capacity() / 8 {
                self.runs.shrink_to(self.runs.len() * 2);
            }
        }
    }

    /// The run and the offset at which `due` is or would be.
    fn locate(&self, due: Due) -> (usize, usize) {
        let is_before = |run: &Vec<Due>| run[run.len() - 1] < due;
        let last = self.runs.len() - 1;
        // The sweep works at the front and new deadlines go to the back, so the ends are tried first.
        let index = if last == 0 || !is_before(&self.runs[0]) {
            0
        } else if is_before(&self.runs[last - 1]) {
            last
        } else {
            self.runs.partition_point(is_before)
        };
        (index, self.runs[index].partition_point(|&other| other < due))
    }
}
