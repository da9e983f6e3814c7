//! The total of memory in use, and the limit on it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use crossbeam_channel::Sender;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::evict::History;
use super::tally::Tally;
use crate::keyspace::shard::REPORT_STEP_BYTES;
use crate::keyspace::table::Table;
use crate::keyspace::{Engine, EvictionPolicy, Modes, Txn};
use crate::striped::Striped;

/// A table can address 32 GiB of pages. The rest is for their free room, and for the writes under way.
const FULL_TABLE_BYTES: usize = 24 << 30;

/// Whatever requests write here has a cache line to itself.
pub(crate) struct Memory {
    used: Tally,
    /// The least `used` that is too much.
    excess_from: AtomicUsize,
    /// After the limit was lowered, the least that a write has found in use.
    low_water: CachePadded<AtomicUsize>,
    /// The tables' overhead, and what `used` includes for it.
    overhead: CachePadded<Mutex<(usize, usize)>>,
    /// Tests lower it.
    pub(crate) full_table_bytes: AtomicUsize,
    /// Some table has been crowded, and may still be.
    has_crowded_table: AtomicBool,
    policy: AtomicU8,
    /// Keys sampled for each one evicted are twice this.
    pub(crate) samples: AtomicU32,
    pub(crate) lfu_log_factor: AtomicU32,
    pub(crate) lfu_decay_minutes: AtomicU32,
    pub(super) history: Striped<Mutex<History>>,
    /// Gets a message, if it has room for one, whenever a write finds the limit reached.
    pub(crate) pressure_alarm: OnceLock<Sender<()>>,
}

impl Memory {
    pub(in crate::keyspace) fn new() -> Memory {
        Memory {
            used: Tally::default(),
            excess_from: AtomicUsize::new(usize::MAX),
            low_water: CachePadded::default(),
            overhead: CachePadded::default(),
            full_table_bytes: FULL_TABLE_BYTES.into(),
            has_crowded_table: AtomicBool::new(false),
            policy: AtomicU8::new(EvictionPolicy::NoEviction as u8),
            samples: AtomicU32::new(5),
            lfu_log_factor: AtomicU32::new(10),
            lfu_decay_minutes: AtomicU32::new(1),
            history: Striped::default(),
            pressure_alarm: OnceLock::new(),
        }
    }

    /// Each table may be a few kilobytes from what it has reported. It visits every thread's balance, so it
    /// is not for the path of a request.
    pub(crate) fn used(&self) -> usize {
        self.used.gather()
    }

    pub(crate) fn peak(&self) -> usize {
        self.used.peak()
    }

    #[inline(always)]
    pub(in crate::keyspace) fn add(&self, bytes: isize) {
        if bytes != 0 {
            self.used.add(bytes);
        }
    }

    #[inline]
    pub(in crate::keyspace) fn is_above(&self, bytes: usize) -> bool {
        self.used.rough() > bytes
    }

    /// As this thread sees it, which is right to within 1%.
    #[inline(always)]
    pub(crate) fn is_over_limit(&self) -> bool {
        let excess_from = self.excess_from.load(Relaxed);
        excess_from != usize::MAX && self.used.estimate() >= excess_from
    }

    /// A write is refused only on the exact count.
    pub(super) fn is_surely_over_limit(&self) -> bool {
        self.used() >= self.excess_from.load(Relaxed)
    }

    /// The idle pages that are kept for the next writes.
    pub(in crate::keyspace) fn reserve_bytes(&self) -> usize {
        (1 << 20) + self.used.rough() / 64
    }

    /// Whether its pages reach halfway from full to the end of what it can address.
    fn is_crowded(&self, table: &Table) -> bool {
        table.page_bytes() > self.full_table_bytes.load(Relaxed) / 6 * 7
    }

    #[inline(always)]
    pub(crate) fn has_crowded_table(&self) -> bool {
        self.has_crowded_table.load(Relaxed)
    }

    /// Takes in a table's change. One that grows too large to address brings the limit down to what is in
    /// use.
    pub(in crate::keyspace) fn account_for(&self, table: &mut Table) {
        let change = table.take_unreported_bytes();
        self.add(change);
        if self.is_crowded(table) {
            self.has_crowded_table.store(true, Relaxed);
        }
        if change > 0
            && table.entry_bytes() > self.full_table_bytes.load(Relaxed)
            && self.excess_from.fetch_min(self.used(), Relaxed) == usize::MAX
        {
            tracing::warn!("A shard is full, so memory is limited to what is in use. Set more shards");
        }
    }

    /// Takes in a change in the tables' overhead. Under a limit it counts as used once it is more than a
    /// small share, or many databases would take resident memory well past the limit. Evicting frees little
    /// of it, so the charge is capped, and a small limit is spared it.
    pub(in crate::keyspace) fn charge_for_overhead(&self, change: isize) {
        const FROM_LIMIT_BYTES: usize = 32 << 20;
        let (overhead, charged) = &mut *self.overhead.lock();
        *overhead = overhead.wrapping_add_signed(change);
        let charge = match self.excess_from.load(Relaxed) {
            limit @ FROM_LIMIT_BYTES..usize::MAX => overhead.saturating_sub(limit / 32).min(limit / 5 * 2),
            _ => 0,
        };
        self.add(charge.wrapping_sub(std::mem::replace(charged, charge)) as isize);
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

impl Txn<'_> {
    /// Whether any database is crowded in a key's shard.
    pub(crate) fn is_crowded(&mut self, hash: u64) -> bool {
        let engine = self.engine();
        self.shard(engine.shard_of(hash)).1.tables.values().any(|table| engine.memory.is_crowded(table))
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
        self.memory.charge_for_overhead(0);
    }
}
