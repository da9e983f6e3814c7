//! The first position in each bucket's chain, in pages, so that growing never copies much.

use std::ops::{Index, IndexMut};

const PAGE_HEADS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(super) struct Heads {
    /// Apart from the rest, which saves most tables a cache miss.
    first: Vec<u32>,
    rest: Vec<Vec<u32>>,
    len: usize,
}

impl Heads {
    pub(super) fn filled(head: u32, len: usize) -> Heads {
        let mut pages = (0..len).step_by(PAGE_HEADS).map(|start| vec![head; PAGE_HEADS.min(len - start)]);
        Heads { first: pages.next().unwrap_or_default(), rest: pages.collect(), len }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// By its length, which unlike its capacity is the same in a clone.
    pub(super) fn heap_bytes(&self) -> usize {
        self.len * size_of::<u32>()
    }

    pub(super) fn push(&mut self, head: u32) {
        if self.len == (self.rest.len() + 1) * PAGE_HEADS {
            self.rest.push(Vec::new());
        }
        let (page, wanted) = (self.rest.last_mut().unwrap_or(&mut self.first), self.len / 4 + 4);
        if page.len() == page.capacity() {
            page.reserve_exact(wanted.min(PAGE_HEADS - page.len()));
        }
        page.push(head);
        self.len += 1;
    }

    pub(super) fn pop(&mut self) -> u32 {
        let head = self.rest.last_mut().unwrap_or(&mut self.first).pop().expect("there is a bucket");
        self.len -= 1;
        if self.rest.pop_if(|page| page.is_empty()).is_some() && self.rest.len() < self.rest.capacity() / 4 {
            self.rest.shrink_to_fit();
        }
        if self.len < self.first.capacity() / 4 {
            self.first.shrink_to_fit();
        }
        head
    }
}

impl Index<usize> for Heads {
    type Output = u32;

    #[inline(always)]
    fn index(&self, bucket: usize) -> &u32 {
        let page = if bucket < PAGE_HEADS { &self.first } else { &self.rest[bucket / PAGE_HEADS - 1] };
        &page[bucket % PAGE_HEADS]
    }
}

impl IndexMut<usize> for Heads {
    #[inline(always)]
    fn index_mut(&mut self, bucket: usize) -> &mut u32 {
        let page =
            if bucket < PAGE_HEADS { &mut self.first } else { &mut self.rest[bucket / PAGE_HEADS - 1] };
        &mut page[bucket % PAGE_HEADS]
    }
}
