//! Fixed-size pages, cut from large mappings that the whole process shares.
//!
//! Taking memory straight from the operating system makes resident size follow live data whichever global
//! allocator the program uses, and lets a large keyspace sit on huge pages.
//!
//! Invariant: each page of a chunk is in exactly one of five states: owned by a [`Page`], in a thread's
//! stock, in the chunk's `warm` mask, in its `cold` mask, or claimed by a running [`Pool::release`].
//!
//! Lock order: a stock, then the pool.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::mapping::{give_back, map_chunk, prefer_huge_pages, unmap};
use crate::striped::Striped;

/// Small, because each table in use has one, and compaction moves one at a time.
pub(crate) const PAGE_BYTES: usize = 16 << 10;
/// One huge page, and one bit of a `u128` for each of our pages.
pub(super) const CHUNK_BYTES: usize = PAGE_BYTES * u128::BITS as usize;
/// A huge page is resident as a whole, so a small keyspace does without.
const CHUNKS_WITHOUT_HUGE_PAGES: usize = 2;

/// Pages go between a stock and the pool this many at a time.
const BATCH: usize = 32;

static POOL: CachePadded<Mutex<Pool>> = CachePadded::new(Mutex::new(Pool::new()));
/// A copy of the pool's `warm_pages`, to read without its lock.
static IDLE_PAGES: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
/// Each thread's free pages. One that frees about as many as it takes never goes to the pool.
static STOCKS: LazyLock<Striped<Mutex<Vec<usize>>>> = LazyLock::new(Striped::default);

fn with_pool(work: impl FnOnce(&mut Pool)) {
    let mut pool = POOL.lock();
    work(&mut pool);
    IDLE_PAGES.store(pool.warm_pages, Relaxed);
}

/// The contents of a page, aligned to a cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Block(pub(crate) [u8; PAGE_BYTES]);

/// Sole ownership of one page. A new one holds arbitrary bytes.
pub(crate) struct Page(NonNull<Block>);

// SAFETY: a `Page` owns plain bytes exclusively, as a `Box<Block>` would.
unsafe impl Send for Page {}
// SAFETY: as above; shared access gives only `&Block`.
unsafe impl Sync for Page {}

impl Page {
    pub(crate) fn new() -> Page {
        let mut stock = STOCKS.own().lock();
        if stock.is_empty() {
            with_pool(|pool| stock.resize_with(BATCH, || pool.take()));
            // The resident ones came first, and should be used first.
            stock.reverse();
        }
        let address = stock.pop().expect("it was just filled");
        Page(NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("no mapping starts at zero"))
    }
}

impl Deref for Page {
    type Target = Block;

    #[inline(always)]
    fn deref(&self) -> &Block {
        // SAFETY: a chunk stays mapped while any of its pages is owned, pages are aligned to their size,
        // and anonymous memory is always initialised.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Page {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Block {
        // SAFETY: as in `deref`, and the pool gives a page to one owner at a time.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut stock = STOCKS.own().lock();
        stock.push(self.0.addr().get());
        if stock.len() == 2 * BATCH {
            with_pool(|pool| stock.drain(..BATCH).for_each(|address| pool.put(address)));
        }
    }
}

/// Resident memory in the pool's free pages.
pub(crate) fn idle_page_bytes() -> usize {
    IDLE_PAGES.load(Relaxed) * PAGE_BYTES
}

/// Gives one chunk's idle pages back to the operating system, unless at most `keep_bytes` are idle.
/// Returns whether it did.
pub(crate) fn release_idle_pages(keep_bytes: usize) -> bool {
    if keep_bytes > 0 && idle_page_bytes() <= keep_bytes {
        return false;
    }
    // A few pages in a stock would keep their whole chunks mapped.
    for stock in STOCKS.iter() {
        let mut stock = stock.lock();
        with_pool(|pool| stock.drain(..).for_each(|address| pool.put(address)));
    }
    let released = Pool::release(&POOL, keep_bytes);
    // Brings `IDLE_PAGES` up to date.
    with_pool(|_| {});
    released
}

/// A chunk's free pages.
struct Chunk {
    /// Used before, so resident.
    warm: u128,
    /// Never used, or given back.
    cold: u128,
}

/// Pages go out from the lowest address and back to the system from the highest, so chunks empty out.
struct Pool {
    chunks: BTreeMap<usize, Chunk>,
    with_warm: BTreeSet<usize>,
    with_cold: BTreeSet<usize>,
    warm_pages: usize,
}

impl Pool {
    const fn new() -> Pool {
        Pool {
            chunks: BTreeMap::new(),
            with_warm: BTreeSet::new(),
            with_cold: BTreeSet::new(),
            warm_pages: 0,
        }
    }

    fn take(&mut self) -> usize {
        let warm = !self.with_warm.is_empty();
        if !warm && self.with_cold.is_empty() {
            let base = map_chunk(self.chunks.len() >= CHUNKS_WITHOUT_HUGE_PAGES);
            self.chunks.insert(base, Chunk { warm: 0, cold: u128::MAX });
            self.with_cold.insert(base);
        }
        let candidates = if warm { &mut self.with_warm } else { &mut self.with_cold };
        let base = *candidates.first().expect("a chunk has a free page");
        let chunk = self.chunks.get_mut(&base).expect("listed chunks exist");
        let mask = if warm { &mut chunk.warm } else { &mut chunk.cold };
        let index = mask.trailing_zeros() as usize;
        *mask &= *mask - 1;
        if *mask == 0 {
            candidates.remove(&base);
        }
        self.warm_pages -= usize::from(warm);
        base + index * PAGE_BYTES
    }

    fn put(&mut self, address: usize) {
        let base = address & !(CHUNK_BYTES - 1);
        let chunk = self.chunks.get_mut(&base).expect("an owned page's chunk exists");
        if chunk.warm == 0 {
            self.with_warm.insert(base);
        }
        chunk.warm |= 1 << ((address - base) / PAGE_BYTES);
        self.warm_pages += 1;
    }

    /// The system calls run outside the lock, on pages that are in neither mask meanwhile.
    fn release(shared: &Mutex<Pool>, keep_bytes: usize) -> bool {
        let mut pool = shared.lock();
        if pool.warm_pages * PAGE_BYTES <= keep_bytes {
            return false;
        }
        let base = pool.with_warm.pop_last().expect("warm pages are listed");
        let chunk = pool.chunks.get_mut(&base).expect("listed chunks exist");
        let claimed = std::mem::take(&mut chunk.warm);
        let unused = claimed | chunk.cold == u128::MAX;
        pool.warm_pages -= claimed.count_ones() as usize;
        if unused {
            pool.chunks.remove(&base);
            pool.with_cold.remove(&base);
            drop(pool);
            // SAFETY: no page of this chunk is owned, and the pool has forgotten it.
            unsafe { unmap(base, CHUNK_BYTES) };
            return true;
        }
        drop(pool);
        // Or the kernel would fill the holes again to rebuild the huge page.
        prefer_huge_pages(base, CHUNK_BYTES, false);
        let mut rest = claimed;
        while rest != 0 {
            let first = rest.trailing_zeros();
            let count = (rest >> first).trailing_ones();
            rest &= u128::MAX.checked_shl(first + count).unwrap_or(0);
            // SAFETY: these pages are claimed, so nobody sees their contents go.
            unsafe { give_back(base + first as usize * PAGE_BYTES, count as usize * PAGE_BYTES) };
        }
        let mut pool = shared.lock();
        pool.chunks.get_mut(&base).expect("a chunk with claimed pages stays").cold |= claimed;
        pool.with_cold.insert(base);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owned_pages_keep_their_bytes_while_others_are_released() {
        let churn = |seed: u64| {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut owned: Vec<(Page, u8)> = Vec::new();
            for _ in 0..20 {
                for _ in 0..rng.usize(..300) {
                    let (mut page, mark) = (Page::new(), rng.u8(1..));
                    (*page).0.fill(mark);
                    owned.push((page, mark));
                }
                rng.shuffle(&mut owned);
                owned.truncate(rng.usize(..=owned.len()));
                while release_idle_pages(0) {}
                assert!(owned.iter().all(|(page, mark)| (**page).0 == [*mark; PAGE_BYTES]), "seed {seed}");
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(|| churn(1));
            churn(2);
        });
    }

    #[test]
    fn a_chunk_is_unmapped_with_its_last_page() {
        let pool = Mutex::new(Pool::new());
        let mut taken: Vec<usize> = (0..300).map(|_| pool.lock().take()).collect();
        assert_eq!(pool.lock().chunks.len(), 3);
        let last = taken.swap_remove(7);
        taken.into_iter().for_each(|address| pool.lock().put(address));
        while Pool::release(&pool, 0) {}
        assert_eq!(pool.lock().chunks.len(), 1);
        pool.lock().put(last);
        assert!(!Pool::release(&pool, PAGE_BYTES));
        assert!(Pool::release(&pool, 0));
        assert!(pool.lock().chunks.is_empty());
    }
}
