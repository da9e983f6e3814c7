//! The memory limit, and making room under it.
//!
//! Dead keys go first. Live ones are chosen by sampling: a round looks at a few buckets of one table and
//! evicts the entries that rank among the lowest of all that were sampled lately, in any shard. So the choice
//! is global however keys spread, and a round needs one lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::shard::{REPORT_STEP_BYTES, Shard};
use super::table::{Place, Table};
use super::whole::weighted_choice;
use super::{Deadline, Engine, Entry, Event, Modes, Patience, Tick, Txn, UnixMs};

/// How long one call makes room before it lets its thread serve others.
const TURN: Duration = Duration::from_micros(200);
const SAMPLE: usize = 96;
/// Ranks remembered for the cutoff.
const HISTORY: usize = 256;
/// Older ranks say little about the keys that are there now.
const HISTORY_LIFE: Duration = Duration::from_millis(100);
/// A table can address 32 GiB of pages. The rest is for their free room, and for the writes under way.
const FULL_TABLE_BYTES: usize = 24 << 30;

/// Which keys go when the memory limit is reached. Dead keys always go first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EvictionPolicy {
    /// None: writes that need memory are refused.
    #[default]
    NoEviction,
    /// The least recently used.
    AllKeysLru,
    /// The least frequently used.
    AllKeysLfu,
    /// Any.
    AllKeysRandom,
    /// The least recently used of those with a deadline.
    VolatileLru,
    /// The least frequently used of those with a deadline.
    VolatileLfu,
    /// Any with a deadline.
    VolatileRandom,
    /// Those with the earliest deadlines.
    VolatileTtl,
}

impl EvictionPolicy {
    /// With Redis's names, in the order of their discriminants.
    pub(crate) const NAMED: [(&str, EvictionPolicy); 8] = [
        ("noeviction", EvictionPolicy::NoEviction),
        ("allkeys-lru", EvictionPolicy::AllKeysLru),
        ("allkeys-lfu", EvictionPolicy::AllKeysLfu),
        ("allkeys-random", EvictionPolicy::AllKeysRandom),
        ("volatile-lru", EvictionPolicy::VolatileLru),
        ("volatile-lfu", EvictionPolicy::VolatileLfu),
        ("volatile-random", EvictionPolicy::VolatileRandom),
        ("volatile-ttl", EvictionPolicy::VolatileTtl),
    ];

    /// The name that Redis gives it.
    pub fn name(self) -> &'static str {
        EvictionPolicy::NAMED[self as usize].0
    }

    pub(crate) fn counts_uses(self) -> bool {
        matches!(self, EvictionPolicy::AllKeysLfu | EvictionPolicy::VolatileLfu)
    }

    fn needs_deadline(self) -> bool {
        self as u8 >= EvictionPolicy::VolatileLru as u8
    }

    /// The lower, the sooner it goes.
    #[inline]
    fn rank(self, entry: Entry, engine: &Engine, now: UnixMs) -> i64 {
        match self {
            EvictionPolicy::AllKeysLru | EvictionPolicy::VolatileLru => now - entry.idle_ms(now),
            EvictionPolicy::AllKeysLfu | EvictionPolicy::VolatileLfu => {
                (i64::from(entry.frequency(engine, now)) << 40) - entry.coarse_idle_ms(now)
            }
            EvictionPolicy::VolatileTtl => entry.deadline().unix_ms().unwrap_or(i64::MAX),
            _ => 0,
        }
    }
}

/// Whether a write that needs memory may go ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Room {
    Enough,
    /// Some was made. Serve others, then ask again.
    Pending,
    /// Nothing more may go.
    Full,
}

/// The ranks sampled lately.
struct History {
    ranks: Vec<i64>,
    next: usize,
    rounds: usize,
    updated: Tick,
}

impl History {
    /// Adds a sample. Returns the rank up to which keys go, once enough of the keyspace has been seen.
    fn cutoff(&mut self, sample: &[(i64, Place)], one_in: usize, shards: usize) -> Option<i64> {
        if self.updated.elapsed() > HISTORY_LIFE {
            (self.next, self.rounds) = (0, 0);
            self.ranks.clear();
        }
        self.updated = Tick::now();
        self.rounds += 1;
        // A part of each sample, so that the history spans several shards.
        for &(rank, _) in sample.iter().take(SAMPLE / 3) {
            match self.ranks.get_mut(self.next) {
                Some(old) => *old = rank,
                None => self.ranks.push(rank),
            }
            self.next = (self.next + 1) % HISTORY;
        }
        let enough = self.ranks.len() == HISTORY || self.rounds > shards && !self.ranks.is_empty();
        let mut ranks = SmallVec::<[i64; HISTORY]>::from_slice(&self.ranks);
        enough.then(|| *ranks.select_nth_unstable(self.ranks.len() / one_in).1)
    }
}

pub(crate) struct Memory {
    used: CachePadded<AtomicUsize>,
    /// The most that `used` has been. It changes seldom, so the hot paths can read it.
    peak: AtomicUsize,
    /// The least `used` that is too much.
    excess_from: AtomicUsize,
    /// After the limit was lowered, the least that a write has found in use.
    low_water: AtomicUsize,
    /// Tests lower it.
    pub(super) full_table_bytes: usize,
    policy: AtomicU8,
    /// Keys sampled for each one evicted are twice this.
    pub(crate) samples: AtomicU32,
    pub(crate) lfu_log_factor: AtomicU32,
    pub(crate) lfu_decay_minutes: AtomicU32,
    next_shard: CachePadded<AtomicUsize>,
    history: Mutex<History>,
}

impl Memory {
    pub(super) fn new() -> Memory {
        Memory {
            used: CachePadded::default(),
            peak: AtomicUsize::new(0),
            excess_from: AtomicUsize::new(usize::MAX),
            low_water: AtomicUsize::new(0),
            full_table_bytes: FULL_TABLE_BYTES,
            policy: AtomicU8::new(EvictionPolicy::NoEviction as u8),
            samples: AtomicU32::new(5),
            lfu_log_factor: AtomicU32::new(10),
            lfu_decay_minutes: AtomicU32::new(1),
            next_shard: CachePadded::default(),
            history: Mutex::new(History { ranks: Vec::new(), next: 0, rounds: 0, updated: Tick::now() }),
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
    pub(super) fn add(&self, bytes: isize) {
        if bytes != 0 {
            let used = self.used.fetch_add(bytes as usize, Relaxed).wrapping_add_signed(bytes);
            if used > self.peak() {
                self.peak.fetch_max(used, Relaxed);
            }
        }
    }

    #[inline]
    pub(super) fn is_above(&self, bytes: usize) -> bool {
        self.used() > bytes
    }

    #[inline(always)]
    pub(crate) fn is_over_limit(&self) -> bool {
        let excess_from = self.excess_from.load(Relaxed);
        excess_from != usize::MAX && self.used() >= excess_from
    }

    /// Takes in a table's change. One that grows too large to address brings the limit down to what is in use.
    pub(super) fn account_for(&self, table: &mut Table) {
        let change = table.take_unreported_bytes();
        self.add(change);
        if change > 0
            && table.entry_bytes() > self.full_table_bytes
            && self.excess_from.fetch_min(self.used(), Relaxed) == usize::MAX
        {
            tracing::warn!("A shard is full, so memory is limited to what is in use. Set more shards");
        }
    }

    /// Whether memory has fallen since a write last asked. On the way down to a lowered limit that is enough, or
    /// every write would wait for the whole way.
    fn is_ebbing(&self) -> bool {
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
    }

    /// Comes before a write that may need memory, with no lock held.
    #[inline(always)]
    pub(crate) fn make_room(&self) -> Room {
        if !self.memory.is_over_limit() {
            return Room::Enough;
        }
        match self.make_room_for_a_turn() {
            Room::Pending if self.memory.is_ebbing() => Room::Enough,
            room => room,
        }
    }

    /// Works towards the limit for about [`TURN`].
    #[cold]
    pub(crate) fn make_room_for_a_turn(&self) -> Room {
        let (start, policy) = (Tick::now(), self.memory.policy());
        let (mut shard, mut barren_shards) = (0, 0);
        while self.memory.is_over_limit() && !self.modes().intersects(Modes::HOLDING) {
            let (most_due, due) = self.schedule.most_due();
            let has_dead = due.has_passed(self.now());
            if !has_dead && (policy == EvictionPolicy::NoEviction || barren_shards >= self.shards()) {
                return Room::Full;
            }
            if barren_shards == 0 && start.elapsed() > TURN {
                return Room::Pending;
            }
            if has_dead || policy == EvictionPolicy::VolatileTtl && due.is_set() {
                let Some(txn) = self.try_lock_shard(most_due, Patience::Brief) else { return Room::Pending };
                if has_dead {
                    barren_shards = 0;
                    txn.sweep_slice(most_due);
                    continue;
                } else if txn.evict_earliest(most_due) {
                    continue;
                }
            }
            // Consecutive for this caller, so that a run of barren shards means all of them.
            shard = if barren_shards == 0 { self.memory.next_shard.fetch_add(1, Relaxed) } else { shard + 1 };
            shard %= self.shards();
            let Some(txn) = self.try_lock_shard(shard, Patience::Brief) else { return Room::Pending };
            barren_shards = if txn.evict_by_sampling(shard, policy) { 0 } else { barren_shards + 1 };
        }
        Room::Enough
    }
}

impl Txn<'_> {
    /// Evicts the keys at the index's earliest bound, or tightens a stale one. Returns false if the bound is
    /// held by something that this policy may not evict.
    fn evict_earliest(mut self, index: usize) -> bool {
        let (scope, shard) = self.shard(index);
        let Some((db, bound)) = shard.most_due().filter(|(_, bound)| bound.is_set()) else { return true };
        let Shard { tables, ledger } = shard;
        let mut pinned = false;
        let feed = scope.engine.feed.route().and_then(|route| route.find_in(&tables[db]));
        tables[db].visit_due(Deadline::from_bits(bound.to_bits() + 1), |table, place| {
            let entry = table.entry(place);
            let spared = entry.deadline() > bound || feed == Some(place);
            // A key that has died meanwhile is left to expire, so that the feed gets it.
            if spared || entry.deadline().has_passed(scope.now()) || !scope.engine.memory.is_over_limit() {
                pinned |= spared;
                return entry.due();
            }
            scope.evict(table, ledger, db, place);
            Deadline::NEVER
        });
        tables[db].compact_if_loose();
        shard.publish(scope.engine);
        self.end_slice();
        !pinned
    }

    /// Returns whether the shard holds any key that the policy may evict.
    fn evict_by_sampling(mut self, index: usize, policy: EvictionPolicy) -> bool {
        let (scope, shard) = self.shard(index);
        let engine = scope.engine;
        let route = engine.feed.route();
        let feed_in = |table: &Table| route.as_ref()?.find_in(table);
        let eligible = |table: &Table| {
            let feed = feed_in(table).map(|place| table.entry(place));
            if policy.needs_deadline() {
                table.deadlines().0 - usize::from(feed.is_some_and(|feed| feed.deadline().is_set()))
            } else {
                table.len() - usize::from(feed.is_some())
            }
        };
        let counts: SmallVec<[usize; 16]> = shard.tables.iter().map(eligible).collect();
        let Some(db) = weighted_choice(&counts) else { return false };
        let (table, ledger) = shard.table(engine, db);

        let mut sample = SmallVec::<[(i64, Place); SAMPLE]>::new();
        table.visit_sample(fastrand::u64(..), policy.needs_deadline(), |entry, place| {
            sample.push((policy.rank(entry, engine, scope.now()), place));
        });
        if let Some(feed) = feed_in(table) {
            sample.retain(|(_, place)| *place != feed);
        }
        let one_in = 2 * engine.memory.samples.load(Relaxed).max(1) as usize;
        if let Some(cutoff) = engine.memory.history.lock().cutoff(&sample, one_in, engine.shards()) {
            // Ties at the cutoff would otherwise take a whole sample from one spot.
            let most = sample.len().div_ceil(one_in) * 2;
            sample.retain(|(rank, _)| *rank <= cutoff);
            sample.sort_unstable_by_key(|&(rank, _)| rank);
            sample.truncate(most);
        } else {
            sample.clear();
        }
        for (_, place) in sample {
            if engine.memory.is_over_limit() && scope.admit(table, ledger, db, place, false) {
                scope.evict(table, ledger, db, place);
            }
        }
        table.compact_if_loose();
        shard.publish(engine);
        self.end_slice();
        true
    }
}

impl super::changes::Scope<'_> {
    fn evict(&mut self, table: &mut Table, ledger: &mut super::shard::Ledger, db: usize, place: Place) {
        if !self.modes.intersects(Modes::HOLDING) {
            ledger.evicted += 1;
            self.remove(table, ledger, db, place, Event::EVICTED);
            self.engine.memory.account_for(table);
        }
    }
}
