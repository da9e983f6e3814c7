//! A table's records by position, in pages of equal cells.
//!
//! A cell is `link, length, key length, key, value`, so a search that reaches it has all that it needs. Each
//! page finds the width that costs it least, so members of like size take no allocation. One that does not
//! fit is an outlier: it is boxed, and its cell holds [`OUTLIER`] and its place in the page's list of those.

use smallvec::SmallVec;

use crate::raw::{prefetch, prefetch_address, prefetch_bytes};

const PAGE_CELLS: usize = 256;
const LINK_BYTES: usize = size_of::<Link>();
const LENGTHS_BYTES: usize = 2;
const HEADER_BYTES: usize = LINK_BYTES + LENGTHS_BYTES;
const OUTLIER: u8 = u8::MAX;
/// What an outlier costs beyond its bytes, with the allocator's rounding and something for being slower.
const OUTLIER_BYTES: usize = size_of::<Outlier>() + 24;
/// A cell with more room than this to spare suggests a narrower page.
const TOLERATED_SPARE_BYTES: usize = 8;

/// A record's place in its bucket's chain. Cells are not aligned.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
pub(super) struct Link {
    pub(super) hash: u32,
    pub(super) next: u32,
}

/// A key and a value end to end, out of their table.
pub(crate) struct Pair {
    key_len: usize,
    bytes: SmallVec<[u8; 64]>,
}

impl Pair {
    #[inline]
    pub(crate) fn new(key: &[u8], value: &[u8]) -> Self {
        let mut bytes = SmallVec::with_capacity(key.len() + value.len());
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value);
        Pair { key_len: key.len(), bytes }
    }

    /// The key and the value.
    #[inline]
    pub(crate) fn split(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(self.key_len)
    }
}

#[derive(Clone, Debug)]
struct Outlier {
    bytes: Box<[u8]>,
    key_len: u32,
    cell: u8,
}

#[derive(Clone, Debug, Default)]
struct Page {
    cells: Vec<u8>,
    outliers: Vec<Outlier>,
    outlier_bytes: usize,
    width: u16,
    len: u16,
    /// The writes since the width was chosen that it did not suit.
    misfits: u16,
}

impl Page {
    /// From its lengths on.
    #[inline(always)]
    fn cell(&self, cell: usize) -> &[u8] {
        &self.cells[cell * usize::from(self.width) + LINK_BYTES..]
    }

    #[inline(always)]
    fn cell_mut(&mut self, cell: usize) -> &mut [u8] {
        &mut self.cells[cell * usize::from(self.width) + LINK_BYTES..]
    }

    #[inline(always)]
    fn link(&self, cell: usize) -> Link {
        bytemuck::pod_read_unaligned(&self.cells[cell * usize::from(self.width)..][..LINK_BYTES])
    }

    #[inline(always)]
    fn link_mut(&mut self, cell: usize) -> &mut Link {
        bytemuck::from_bytes_mut(&mut self.cells[cell * usize::from(self.width)..][..LINK_BYTES])
    }

    fn room(&self) -> usize {
        usize::from(self.width) - HEADER_BYTES
    }

    /// By lengths, which unlike capacities are the same in a clone.
    fn heap_bytes(&self) -> usize {
        self.cells.len() + self.outliers.len() * size_of::<Outlier>() + self.outlier_bytes
    }

    #[inline(always)]
    fn get(&self, cell: usize) -> (&[u8], &[u8]) {
        match *self.cell(cell) {
            [OUTLIER, index, ..] => {
                let outlier = &self.outliers[usize::from(index)];
                outlier.bytes.split_at(outlier.key_len as usize)
            }
            [len, key_len, ref bytes @ ..] => bytes[..len.into()].split_at(key_len.into()),
            _ => unreachable!("a cell has a header"),
        }
    }

    /// Empties a cell, and gives its outlier if it had one.
    #[inline]
    fn clear(&mut self, cell: usize) -> Option<Outlier> {
        let header = self.cell_mut(cell).first_chunk_mut().expect("a cell has a header");
        let [OUTLIER, index] = std::mem::take(header) else { return None };
        let outlier = self.outliers.swap_remove(index.into());
        if let Some(moved) = self.outliers.get(usize::from(index)) {
            self.cell_mut(moved.cell.into())[1] = index;
        }
        self.outlier_bytes -= outlier.bytes.len();
        Some(outlier)
    }

    /// The cell must be empty.
    #[inline]
    fn write(&mut self, cell: usize, key: &[u8], value: &[u8]) {
        let len = key.len() + value.len();
        let Some(spare) = self.room().checked_sub(len) else {
            return self.write_outlier(cell, key.len(), [key, value].concat().into());
        };
        self.misfits += u16::from(spare > TOLERATED_SPARE_BYTES);
        let (header, bytes) = self.cell_mut(cell).split_at_mut(LENGTHS_BYTES);
        header.copy_from_slice(&[len as u8, key.len() as u8]);
        bytes[..key.len()].copy_from_slice(key);
        if !value.is_empty() {
            bytes[key.len()..len].copy_from_slice(value);
        }
    }

    fn write_outlier(&mut self, cell: usize, key_len: usize, bytes: Box<[u8]>) {
        let key_len = u32::try_from(key_len).expect("values are limited to 32 bits of length");
        let header = [OUTLIER, self.outliers.len() as u8];
        self.cell_mut(cell)[..LENGTHS_BYTES].copy_from_slice(&header);
        self.misfits += u16::from(bytes.len() < usize::from(OUTLIER) || self.room() > TOLERATED_SPARE_BYTES);
        self.outlier_bytes += bytes.len();
        self.outliers.push(Outlier { bytes, key_len, cell: cell as u8 });
    }

    /// The room in a cell with which the present records cost least.
    fn best_room(&self) -> usize {
        let mut counts = [0u16; OUTLIER as usize];
        for (key, value) in (0..self.len.into()).map(|cell| self.get(cell)) {
            counts.get_mut(key.len() + value.len()).into_iter().for_each(|count| *count += 1);
        }
        let mut saved = 0;
        let costs = counts.into_iter().enumerate().map(|(room, count)| {
            saved += usize::from(count) * (room + OUTLIER_BYTES);
            ((room * usize::from(self.len)) as isize - saved as isize, room)
        });
        costs.min().map_or(0, |(_, room)| room)
    }

    #[cold]
    fn refit(&mut self) {
        let width = self.best_room() + HEADER_BYTES;
        if width != usize::from(self.width) {
            let cells = vec![0; width * usize::from(self.len)];
            let fitted = Page { cells, width: width as u16, len: self.len, ..Page::default() };
            let mut old = std::mem::replace(self, fitted);
            for cell in 0..self.len.into() {
                *self.link_mut(cell) = old.link(cell);
                self.put(cell, old.take(cell));
            }
        }
        self.misfits = 0;
    }

    #[inline]
    fn take(&mut self, cell: usize) -> Pair {
        let [len, key_len, ref bytes @ ..] = *self.cell(cell) else { unreachable!("a cell has a header") };
        let inline = SmallVec::from_slice(&bytes[..if len == OUTLIER { 0 } else { len.into() }]);
        match self.clear(cell) {
            Some(Outlier { bytes, key_len, .. }) => {
                Pair { key_len: key_len as usize, bytes: SmallVec::from_vec(bytes.into_vec()) }
            }
            None => Pair { key_len: key_len.into(), bytes: inline },
        }
    }

    /// As [`Page::write`], without copying a long value.
    #[inline]
    fn put(&mut self, cell: usize, pair: Pair) {
        if pair.bytes.len() > self.room() {
            return self.write_outlier(cell, pair.key_len, pair.bytes.into_boxed_slice());
        }
        let (key, value) = pair.split();
        self.write(cell, key, value);
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    pages: Vec<Page>,
    page_bytes: usize,
}

impl Records {
    /// With what the allocator typically adds.
    pub(super) fn heap_bytes(&self) -> usize {
        self.page_bytes + self.page_bytes / 10 + self.pages.capacity() * size_of::<Page>()
    }

    /// The key and the value.
    #[inline(always)]
    pub(super) fn get(&self, position: usize) -> (&[u8], &[u8]) {
        self.pages[position / PAGE_CELLS].get(position % PAGE_CELLS)
    }

    #[inline(always)]
    pub(super) fn link(&self, position: usize) -> Link {
        self.pages[position / PAGE_CELLS].link(position % PAGE_CELLS)
    }

    #[inline(always)]
    pub(super) fn link_mut(&mut self, position: usize) -> &mut Link {
        self.pages[position / PAGE_CELLS].link_mut(position % PAGE_CELLS)
    }

    /// Adds an empty record at `position`, which is the length so far.
    #[inline]
    pub(super) fn push(&mut self, position: usize) {
        if position == self.pages.len() * PAGE_CELLS {
            if self.pages.last().is_some_and(|full| full.misfits > 0) {
                self.edit(position - 1, |full, _| full.refit());
            }
            let width = self.pages.last().map_or(HEADER_BYTES as u16, |full| full.width);
            self.pages.reserve_exact(usize::from(position == 0));
            self.pages.push(Page { width, ..Page::default() });
        }
        self.edit(position, |page, cell| {
            let width = usize::from(page.width);
            if page.cells.len() + width > page.cells.capacity() {
                page.cells.reserve_exact(width * (position / 4 + 2).min(PAGE_CELLS - cell));
            }
            page.cells.resize(page.cells.len() + width, 0);
            page.len += 1;
        });
    }

    /// Drops the empty record at `position`, which is the last.
    #[inline]
    pub(super) fn pop(&mut self, position: usize) {
        self.edit(position, |page, cell| {
            page.len -= 1;
            page.cells.truncate(cell * usize::from(page.width));
            if position == cell && page.cells.len() < page.cells.capacity() / 4 {
                page.cells.shrink_to_fit();
                page.outliers.shrink_to_fit();
            }
        });
        // An emptied page waits a little, so that a size hovering at its edge does not allocate each time.
        self.pages.truncate((position + PAGE_CELLS / 2).div_ceil(PAGE_CELLS));
        if self.pages.len() < self.pages.capacity() / 8 {
            self.pages.shrink_to(self.pages.len() * 2);
        }
    }

    #[inline]
    pub(super) fn set(&mut self, position: usize, key: &[u8], value: &[u8]) {
        self.edit(position, |page, cell| {
            page.clear(cell);
            page.write(cell, key, value);
        });
    }

    #[inline]
    pub(super) fn clear(&mut self, position: usize) {
        self.edit(position, |page, cell| drop(page.clear(cell)));
    }

    /// Leaves the record empty.
    #[inline]
    pub(super) fn take(&mut self, position: usize) -> Pair {
        self.edit(position, Page::take)
    }

    /// Moves a record with its link into an empty one, and leaves it empty.
    #[inline]
    pub(super) fn relocate(&mut self, from: usize, to: usize) {
        *self.link_mut(to) = self.link(from);
        let pair = self.take(from);
        self.edit(to, |page, cell| page.put(cell, pair));
    }

    /// Choosing a width reads the whole page, so that waits until the writes have paid for it.
    #[inline(always)]
    fn edit<R>(&mut self, position: usize, change: impl FnOnce(&mut Page, usize) -> R) -> R {
        let page = &mut self.pages[position / PAGE_CELLS];
        let before = page.heap_bytes();
        let result = change(page, position % PAGE_CELLS);
        if page.misfits > page.len / 2 {
            page.refit();
        }
        self.page_bytes = self.page_bytes + page.heap_bytes() - before;
        result
    }

    /// Starts loading what says where the first records are.
    #[inline]
    pub(super) fn prefetch_pages(&self) {
        self.pages.iter().take(4).for_each(prefetch);
    }

    /// A position just past the end is where the next record will go.
    #[inline(always)]
    pub(super) fn prefetch(&self, position: usize) {
        let Some(Page { cells, width, .. }) = self.pages.get(position / PAGE_CELLS) else { return };
        let (start, width) =
            (cells.as_ptr().addr() + position % PAGE_CELLS * usize::from(*width), usize::from(*width));
        // Counting the lines that it straddles would take a branch that cannot be predicted.
        (0..width).step_by(64).chain([width - 1]).for_each(|offset| prefetch_address(start + offset));
    }

    /// Follows [`Records::prefetch`], for a record that may lie outside its cell.
    #[inline(always)]
    pub(super) fn prefetch_outlier(&self, position: usize) {
        let page = &self.pages[position / PAGE_CELLS];
        if let [OUTLIER, index, ..] = *page.cell(position % PAGE_CELLS) {
            prefetch_bytes(&page.outliers[usize::from(index)].bytes);
        }
    }
}
