//! A vector in pages, so that growing or shrinking it never pauses in proportion to its length.

use std::ops::{Index, IndexMut};

use crate::raw::prefetch;

const PAGE_ITEMS: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Paged<T> {
    pages: Vec<Vec<T>>,
    pub(super) len: usize,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Paged { pages: Vec::new(), len: 0 }
    }
}

impl<T> Paged<T> {
    pub(super) fn push(&mut self, item: T) {
        if self.len == self.pages.len() * PAGE_ITEMS {
            if self.pages.is_empty() {
                self.pages.reserve_exact(1);
            }
            self.pages.push(Vec::new());
        }
        let page = &mut self.pages[self.len / PAGE_ITEMS];
        if page.len() == page.capacity() {
            let wanted = self.len / 4 + 2;
            page.reserve_exact(wanted.min(PAGE_ITEMS - page.len()));
        }
        page.push(item);
        self.len += 1;
    }

    pub(super) fn pop(&mut self) -> T {
        self.len -= 1;
        let page = &mut self.pages[self.len / PAGE_ITEMS];
        let item = page.pop().expect("the page holds the last item");
        if self.len < page.capacity() / 4 {
            page.shrink_to(self.len * 2);
        }
        // An emptied page waits a little, so that a size hovering at its edge does not allocate each time.
        self.pages.truncate((self.len + PAGE_ITEMS / 2).div_ceil(PAGE_ITEMS));
        if self.pages.len() < self.pages.capacity() / 8 {
            self.pages.shrink_to(self.pages.len() * 2);
        }
        item
    }

    /// Leaves out the last page's spare room, since looking at that would miss the cache.
    pub(super) fn heap_bytes(&self) -> usize {
        self.len * size_of::<T>() + self.pages.capacity() * size_of::<Vec<T>>()
    }

    /// Starts loading what says where an item is.
    #[inline]
    pub(super) fn prefetch_page(&self, index: usize) {
        self.pages.get(index / PAGE_ITEMS).inspect(|&page| prefetch(page));
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE_ITEMS][index % PAGE_ITEMS]
    }
}

impl<T> IndexMut<usize> for Paged<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages[index / PAGE_ITEMS][index % PAGE_ITEMS]
    }
}
