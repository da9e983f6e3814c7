//! The pages that a table's entries live on, in size classes.
//!
//! The table owns its pages, so sweepers on different shards free memory without meeting in an allocator, and
//! dropping a table frees whole pages. Among many classes, one with few entries gets small pages from the
//! global allocator, down to one slot each, or shards x databases x classes part-filled pages would outweigh
//! the data.
//!
//! Invariant: a page is listed in its class's `open` exactly while it has a free slot, except while it is
//! being evacuated.

mod class;
mod evacuate;
mod renew;

use std::hint::cold_path;

use super::entry::Spill;
use crate::raw::{Lines, PAGE_BYTES, Page, prefetch, prefetch_bytes};
pub(super) use class::Class;
use class::FEW_CLASSES;
pub(crate) use class::MAX_ENTRY_BYTES;
use renew::Renewal;

const ALIGN: usize = 8;
const OFFSET_BITS: u32 = (PAGE_BYTES / ALIGN).ilog2();

/// Up to this size an entry's first line is most of it, so only that is prefetched.
pub(super) const LARGE_ENTRY_BYTES: usize = 96;

/// A free slot holds the next free offset where an entry has its deadline, and this for a header.
const FREE_MARK: [u8; 8] = [0xff; 8];
const END_OF_LIST: u16 = u16::MAX;

/// A page's number and an offset in it. Half a pointer, so twelve fit in a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Handle(u32);

impl Handle {
    fn new(page: usize, offset: usize) -> Handle {
        Handle((page as u32) << OFFSET_BITS | (offset / ALIGN) as u32)
    }

    #[inline(always)]
    fn page(self) -> usize {
        (self.0 >> OFFSET_BITS) as usize
    }

    #[inline(always)]
    fn offset(self) -> usize {
        self.0 as usize * ALIGN % PAGE_BYTES
    }
}

struct PageState {
    class: Class,
    live: u16,
    capacity: u16,
    /// Slots from here on have never been used, so their memory may not be resident yet.
    untouched: u16,
    first_free: u16,
    position_in_open: u32,
    spills: Box<[Option<Spill>]>,
    /// The bytes of a small page. A whole one is in the heap's `pages`.
    small: Box<[u8]>,
}

#[derive(Default)]
struct ClassState {
    open: Vec<u32>,
    slots: usize,
    live: usize,
}

impl PageState {
    fn bytes(&self) -> usize {
        if self.small.is_empty() { PAGE_BYTES } else { self.small.len() }
    }

    /// The end of the page that no slot fits in, and its bookkeeping.
    fn overhead_bytes(&self) -> usize {
        let unused_end = self.bytes() - usize::from(self.capacity) * self.class.slot_bytes();
        unused_end + size_of::<PageState>() + size_of::<Page>()
    }
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Heap {
    /// Apart from `states`, so that a lookup reads as little as can be.
    pages: Vec<Option<Page>>,
    live_bytes: usize,
    states: Vec<PageState>,
    vacant: Vec<u32>,
    classes: Vec<ClassState>,
    /// Those that have a page.
    classes_in_use: usize,
    page_bytes: usize,
    /// The part of that which is the global allocator's.
    small_page_bytes: usize,
    page_overhead_bytes: usize,
    renewal: Renewal,
}

impl Heap {
    /// The bytes of the slots in use.
    #[inline]
    pub(super) fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    /// What it takes beyond its slots and spills. An allocator's pages are about seven eighths full while
    /// blocks come and go.
    pub(super) fn overhead_bytes(&self, spill_bytes: usize) -> usize {
        let in_allocator = (spill_bytes + self.small_page_bytes) / 8;
        let part_filled =
            if self.classes_in_use <= FEW_CLASSES { self.classes_in_use * PAGE_BYTES / 2 } else { 0 };
        in_allocator + part_filled + self.page_overhead_bytes + self.classes.len() * size_of::<ClassState>()
    }

    /// From the slot's start to the end of its page.
    #[inline(always)]
    pub(super) fn slot(&self, handle: Handle) -> &[u8] {
        if let Some(page) = self.pages[handle.page()].as_deref() {
            return &page.0[handle.offset()..];
        }
        cold_path();
        &self.states[handle.page()].small[handle.offset()..]
    }

    #[inline(always)]
    pub(super) fn slot_mut(&mut self, handle: Handle) -> &mut [u8] {
        if let Some(page) = self.pages[handle.page()].as_deref_mut() {
            return &mut page.0[handle.offset()..];
        }
        cold_path();
        &mut self.states[handle.page()].small[handle.offset()..]
    }

    /// Prefetches the lines that hold the slot's first `bytes`.
    #[inline(always)]
    pub(super) fn prefetch(&self, handle: Handle, bytes: usize) {
        let slot = self.slot(handle);
        prefetch(&slot[0]);
        prefetch(&slot[bytes.min(slot.len()) - 1]);
    }

    /// Adds a whole slot and its place in the side array to `lines`. Returns whether it has such a place.
    #[inline(never)]
    pub(super) fn locate_slot(&self, handle: Handle, lines: &mut Lines) -> bool {
        let spills = &self.states[handle.page()].spills;
        lines.add(self.slot(handle).as_ptr(), self.slot_bytes(handle));
        !spills.is_empty()
            && spills
                .get(self.spill_index(handle) as usize)
                .inspect(|&spill| lines.add(spill, size_of::<Spill>()))
                .is_some()
    }

    #[inline]
    pub(super) fn class(&self, handle: Handle) -> Class {
        self.states[handle.page()].class
    }

    pub(super) fn slot_bytes(&self, handle: Handle) -> usize {
        self.class(handle).slot_bytes()
    }

    pub(super) fn spill_index(&self, handle: Handle) -> u32 {
        (handle.offset() / self.slot_bytes(handle)) as u32
    }

    pub(super) fn spill(&self, handle: Handle, index: u32) -> &Spill {
        self.states[handle.page()].spills[index as usize].as_ref().expect("a spilled entry has its spill")
    }

    pub(super) fn spill_mut(&mut self, handle: Handle, index: u32) -> &mut Option<Spill> {
        &mut self.states[handle.page()].spills[index as usize]
    }

    /// The caller writes an entry there before any other call.
    #[inline]
    pub(super) fn allocate(&mut self, class: Class) -> Handle {
        let open = self.classes.get(usize::from(class.0)).and_then(|state| state.open.last());
        let page = match open {
            Some(&page) => page as usize,
            None => self.add_page(class),
        };
        let handle = match self.states[page].first_free {
            END_OF_LIST => {
                let offset = self.states[page].untouched;
                self.states[page].untouched += class.slot_bytes() as u16;
                Handle::new(page, offset.into())
            }
            offset => {
                let handle = Handle::new(page, offset.into());
                let slot = self.slot(handle);
                self.states[page].first_free = u16::from_ne_bytes([slot[0], slot[1]]);
                handle
            }
        };
        let (state, class_state) = (&mut self.states[page], &mut self.classes[usize::from(class.0)]);
        state.live += 1;
        class_state.live += 1;
        if state.live == state.capacity {
            class_state.open.pop();
        }
        self.live_bytes += class.slot_bytes();
        if class.slot_bytes() > LARGE_ENTRY_BYTES {
            self.prefetch_next_slot(class);
        }
        handle
    }

    /// A collection that grows or shrinks moves between classes, and would wait for a cold slot each time.
    #[inline(never)]
    fn prefetch_next_slot(&self, class: Class) {
        if let Some(&page) = self.classes[usize::from(class.0)].open.last() {
            let state = &self.states[page as usize];
            let offset = if state.first_free == END_OF_LIST { state.untouched } else { state.first_free };
            prefetch_bytes(&self.slot(Handle::new(page as usize, offset.into()))[..class.slot_bytes()]);
        }
    }

    #[inline]
    pub(super) fn free(&mut self, handle: Handle) {
        let page = handle.page();
        let next = std::mem::replace(&mut self.states[page].first_free, handle.offset() as u16);
        let slot = &mut self.slot_mut(handle)[..16];
        slot[..2].copy_from_slice(&next.to_ne_bytes());
        slot[8..].copy_from_slice(&FREE_MARK);

        let state = &mut self.states[page];
        let class_state = &mut self.classes[usize::from(state.class.0)];
        if state.live == state.capacity {
            state.position_in_open = class_state.open.len() as u32;
            class_state.open.push(page as u32);
        }
        state.live -= 1;
        class_state.live -= 1;
        self.live_bytes -= state.class.slot_bytes();
        // The last open page stays, or setting and deleting one key would go to the pool each time. One
        // with a single slot is no dearer to replace than any small allocation.
        if state.live == 0 && (class_state.open.len() > 1 || state.capacity == 1) {
            self.close(page);
            self.remove_page(page);
        }
    }

    #[cold]
    fn add_page(&mut self, class: Class) -> usize {
        let classes = self.classes.len().max(usize::from(class.0) + 1);
        self.classes.resize_with(classes, ClassState::default);
        let class_state = &mut self.classes[usize::from(class.0)];
        self.classes_in_use += usize::from(class_state.slots == 0);
        let bytes = class.page_bytes(class_state.live, self.classes_in_use);
        let capacity = bytes / class.slot_bytes();
        let spills = (0..capacity * usize::from(class.0 % 2)).map(|_| None).collect();
        let state = PageState {
            class,
            live: 0,
            capacity: capacity as u16,
            untouched: 0,
            first_free: END_OF_LIST,
            position_in_open: 0,
            spills,
            small: vec![0; bytes % PAGE_BYTES].into(),
        };
        self.page_bytes += bytes;
        self.small_page_bytes += state.small.len();
        self.page_overhead_bytes += state.overhead_bytes();
        let page = self.vacant.pop().map_or(self.pages.len(), |page| page as usize);
        if page == self.pages.len() {
            assert!(page < 1 << (32 - OFFSET_BITS), "a shard holds at most 32 GiB of one database's entries");
            self.pages.push(None);
            self.states.push(state);
        } else {
            self.states[page] = state;
        }
        self.pages[page] = (bytes == PAGE_BYTES).then(Page::new);
        class_state.open.push(page as u32);
        class_state.slots += capacity;
        page
    }

    /// Takes a page off the open list.
    fn close(&mut self, page: usize) {
        let position = self.states[page].position_in_open;
        let open = &mut self.classes[usize::from(self.states[page].class.0)].open;
        open.swap_remove(position as usize);
        if let Some(&moved) = open.get(position as usize) {
            self.states[moved as usize].position_in_open = position;
        }
    }

    /// Its entries must have been counted out.
    fn remove_page(&mut self, page: usize) {
        let state = &mut self.states[page];
        let class_state = &mut self.classes[usize::from(state.class.0)];
        class_state.slots -= usize::from(state.capacity);
        self.classes_in_use -= usize::from(class_state.slots == 0);
        self.page_bytes -= state.bytes();
        self.small_page_bytes -= state.small.len();
        self.page_overhead_bytes -= state.overhead_bytes();
        (state.spills, state.small, self.pages[page]) = Default::default();
        self.vacant.push(page as u32);
    }
}
