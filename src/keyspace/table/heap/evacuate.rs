//! Compacting a size class, by moving the entries of one thinly filled page to the others.

use super::{Class, FREE_MARK, Handle, Heap, MAX_ENTRY_BYTES, PAGE_BYTES};

impl Heap {
    /// A thinly filled page of a class that has more free room than its next page would bring.
    fn sparse_page(&self) -> Option<usize> {
        const CANDIDATES: usize = 8;
        const TOLERATED_SLACK: usize = 24;
        let (_, state) = self.classes.iter().enumerate().find(|(class, state)| {
            let (class, excess) = (Class(*class as u8), state.slots - state.live);
            let excess = excess.saturating_sub(state.live / TOLERATED_SLACK);
            // Reckoned for a larger class, so that one near a border does not swing between two sizes of
            // page.
            let page_bytes = |live| class.page_bytes(live, self.classes_in_use);
            excess > 1 && excess * class.slot_bytes() > page_bytes(state.live).max(page_bytes(2 * state.live))
        })?;
        let fullness = |&page: &usize| {
            usize::from(self.states[page].live) * PAGE_BYTES / usize::from(self.states[page].capacity)
        };
        state.open.iter().take(CANDIDATES).map(|&page| page as usize).min_by_key(fullness)
    }

    /// Empties and frees one sparse page, if there is one. `moved` gets each entry's old and new handle.
    pub(in crate::keyspace::table) fn evacuate_page(
        &mut self,
        mut moved: impl FnMut(&mut Heap, Handle, Handle),
    ) -> bool {
        let Some(page) = self.sparse_page() else { return false };
        self.close(page);
        let class = self.states[page].class;
        let size = class.slot_bytes();
        let mut copy = [0; MAX_ENTRY_BYTES];
        for offset in (0..usize::from(self.states[page].untouched)).step_by(size) {
            let from = Handle::new(page, offset);
            if self.slot(from)[8..16] != FREE_MARK {
                copy[..size].copy_from_slice(&self.slot(from)[..size]);
                self.classes[usize::from(class.0)].live -= 1;
                self.live_bytes -= size;
                let to = self.allocate(class);
                self.slot_mut(to)[..size].copy_from_slice(&copy[..size]);
                moved(self, from, to);
            }
        }
        self.remove_page(page);
        true
    }
}
