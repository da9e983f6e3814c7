//! The total of memory in use, and the limit on it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::evict::History;
use crate::keyspace::shard::REPORT_STEP_BYTES;
use crate::keyspace::table::Table;
use crate::keyspace::{Engine, EvictionPolicy, Modes};

/// A table can address 32 GiB of pages. The rest is for their free room, and for the writes under way.
const FULL_TABLE_BYTES: usize = 24 << 30;

pub(crate) struct Memory {
    used: CachePadded<AtomicUsize>,
    /// The most that `used` has been. It changes seldom, so the hot paths can read it.
    peak: AtomicUsize,
    /// The least `used` that is too much.
    excess_from: AtomicUsize,
    /// After the limit was lowered, the least that a write has found in use.
    low_water: AtomicUsize,
    part_filled_pages: AtomicUsize,
    /// What `used` includes for them.
    charged: AtomicUsize,
    /// Tests lower it.
    pub(in crate::keyspace) full_table_bytes: usize,
    policy: AtomicU8,
    /// Keys sampled for each one evicted are twice this.
    pub(crate) samples: AtomicU32,
    pub(crate) lfu_log_factor: AtomicU32,
    pub(crate) lfu_decay_minutes: AtomicU32,
    pub(super) next_shard: CachePadded<AtomicUsize>,
    pub(super) history: Mutex<History>,
}

impl Memory {
    pub(in crate::keyspace) fn new() -> Memory {
        Memory {
            used: CachePadded::default(),
            peak: AtomicUsize::new(0),
            excess_from: AtomicUsize::new(usize::MAX),
            low_water: AtomicUsize::new(0),
            part_filled_pages: AtomicUsize::new(0),
            charged: AtomicUsize::new(0),
            full_table_bytes: FULL_TABLE_BYTES,
            policy: AtomicU8::new(EvictionPolicy::NoEviction as u8),
            samples: AtomicU32::new(5),
            lfu_log_factor: AtomicU32::new(10),
            lfu_decay_minutes: AtomicU32::new(1),
            next_shard: CachePadded::default(),
            history: Mutex::new(History::new()),
        }
    }

    /// Each table may be a few kilobytes from what it has reported.
    #[inline]
    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(crate) fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    #[inline(always)]
    pub(in crate::keyspace) fn add(&self, bytes: isize) {
        if bytes != 0 {
            let used = self.used.fetch_add(bytes as usize, Relaxed).wrapping_add_signed(bytes);
            if used > self.peak() {
                self.peak.fetch_max(used, Relaxed);
            }
        }
    }

    #[inline]
    pub(in crate::keyspace) fn is_above(&self, bytes: usize) -> bool {
        self.used() > bytes
    }

    #[inline(always)]
    pub(crate) fn is_over_limit(&self) -> bool {
        let excess_from = self.excess_from.load(Relaxed);
        excess_from != usize::MAX && self.used() >= excess_from
    }

    /// Takes in a table's change. One that grows too large to address brings the limit down to what is in
    /// use.
    pub(in crate::keyspace) fn account_for(&self, table: &mut Table) {
        let change = table.take_unreported_bytes();
        self.add(change);
        if change > 0
            && table.entry_bytes() > self.full_table_bytes
            && self.excess_from.fetch_min(self.used(), Relaxed) == usize::MAX
        {
            tracing::warn!("A shard is full, so memory is limited to what is in use. Set more shards");
        }
    }

    /// Takes in a change, which wraps, in the number of part-filled pages. Under a limit their free room counts as
    /// used once it is more than a small share, or many sizes of value would take resident memory well past it.
    /// Evicting frees none of that room, so the charge is capped, and a small limit is spared it.
    pub(in crate::keyspace) fn charge_for_part_filled(&self, change: usize) {
        const FROM_LIMIT_BYTES: usize = 32 << 20;
        let pages = self.part_filled_pages.fetch_add(change, Relaxed).wrapping_add(change);
        let charge = match self.excess_from.load(Relaxed) {
            limit @ FROM_LIMIT_BYTES..usize::MAX => {
                (pages * (crate::raw::PAGE_BYTES * 3 / 4)).saturating_sub(limit / 20).min(limit / 5 * 2)
            }
            _ => 0,
        };
        self.add(charge.wrapping_sub(self.charged.swap(charge, Relaxed)) as isize);
    }

    /// Whether memory has fallen since a write last asked. On the way down to a lowered limit that is enough,
    /// or every write would wait for the whole way.
    pub(super) fn is_ebbing(&self) -> bool {
        let used = self.used();
        self.policy() != EvictionPolicy::NoEviction && used < self.low_water.fetch_min(used, Relaxed)
    }

    pub(crate) fn policy(&self) -> EvictionPolicy {
        EvictionPolicy::NAMED[usize::from(self.policy.load(Relaxed))].1
    }
}

impl Engine {
    pub(crate) fn set_memory_limit(&self, bytes: Option<usize>, policy: EvictionPolicy) {
        self.switch(Modes::TRACK_FREQUENCY, policy.counts_uses());
        if bytes.is_some() {
            self.switch(Modes::TRACK_RECENCY, true);
        }
        self.memory.policy.store(policy as u8, Relaxed);
        // Allows for what one table has not yet reported, so that a tiny limit holds too.
        let excess_from = bytes.map_or(usize::MAX, |bytes| bytes.saturating_sub(REPORT_STEP_BYTES));
        if excess_from < self.memory.excess_from.swap(excess_from, Relaxed) {
            self.memory.low_water.store(self.memory.used(), Relaxed);
        }
        self.memory.charge_for_part_filled(0);
    }
}
