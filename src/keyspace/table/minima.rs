//! A binary tree of minima over the segments' bounds.

use std::ops::ControlFlow;

use crate::keyspace::Deadline;

/// Node 1 is the root, node `n` has children `2n` and `2n + 1`, and the upper half are the leaves.
#[derive(Default)]
pub(super) struct Minima(Vec<Deadline>);

impl Minima {
    fn leaves(&self) -> usize {
        self.0.len() / 2
    }

    #[inline]
    pub(super) fn root(&self) -> Deadline {
        self.0.get(1).copied().unwrap_or(Deadline::NEVER)
    }

    #[inline]
    pub(super) fn lower(&mut self, leaf: usize, bound: Deadline) {
        let mut node = self.leaves() + leaf;
        while node > 0 && bound < self.0[node] {
            self.0[node] = bound;
            node /= 2;
        }
    }

    pub(super) fn set(&mut self, leaf: usize, bound: Deadline) {
        if leaf >= self.leaves() {
            let old =
                std::mem::replace(&mut self.0, vec![Deadline::NEVER; 2 * (leaf + 1).next_power_of_two()]);
            old[old.len() / 2..].iter().enumerate().for_each(|(leaf, &bound)| self.lower(leaf, bound));
        }
        let mut node = self.leaves() + leaf;
        self.0[node] = bound;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
        }
    }

    /// Visits the leaves before `limit`, starting with the earliest.
    pub(super) fn visit_before(&self, limit: Deadline, visit: &mut impl FnMut(usize) -> ControlFlow<()>) {
        if self.root() < limit {
            let _ = self.descend(1, limit, visit);
        }
    }

    fn descend(
        &self,
        node: usize,
        limit: Deadline,
        visit: &mut impl FnMut(usize) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if self.0[node] >= limit {
            return ControlFlow::Continue(());
        }
        if node >= self.leaves() {
            return visit(node - self.leaves());
        }
        let earlier = 2 * node + usize::from(self.0[2 * node + 1] < self.0[2 * node]);
        self.descend(earlier, limit, visit)?;
        self.descend(earlier ^ 1, limit, visit)
    }
}
