//! The state that all threads share, and the ways to begin a transaction on it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;

use super::expiry::coordinator::Schedule;
use super::expiry::listener::Listener;
use super::feed::Feed;
use super::key::shard_of;
use super::locks::Locks;
use super::memory::limit::Memory;
use super::memory::reclaim::Reclaimer;
use super::shard::Shard;
use super::snapshot::capture::Captures;
use super::table::{FULL_BUCKET_BITS, Signposts, Table};
use super::{Claim, Clock, DbIndex, Expired, Journal, Key, KeyHasher, Observer, Patience, Txn, UnixMs};
use crate::error::{Error, Result};

bitflags::bitflags! {
    /// What is switched on. A transaction reads this once, under its locks, so that everything that is off
    /// costs one branch between them.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct Modes: u32 {
        /// The observer hears of every change.
        const OBSERVED = 1;
        /// The journal gets every transaction's effects.
        const JOURNALED = 1 << 1;
        const LISTENED = 1 << 2;
        const TRACK_RECENCY = 1 << 3;
        /// With `TRACK_RECENCY`: count uses rather than note the last one.
        const TRACK_FREQUENCY = 1 << 4;
        const REPLICA = 1 << 5;
        const PAUSED = 1 << 6;
        const LOADING = 1 << 7;
        /// Sweeps wait for a replica to catch up with their deletions.
        const REPLICA_BEHIND = 1 << 24;
        /// The expiry feed is on.
        const FEEDING = 1 << 8;
        /// Writes should wait for a snapshot to catch up with them.
        const CAPTURE_BEHIND = 1 << 16;
        const LOG_FAILED = 1 << 17;
        const SAVE_FAILED = 1 << 18;

        /// Writes should be refused, since they cannot be made durable.
        const UNWRITABLE = Self::LOG_FAILED.bits() | Self::SAVE_FAILED.bits();

        /// Dead keys are hidden but stay, and nothing is evicted.
        const HOLDING = Self::REPLICA.bits() | Self::PAUSED.bits() | Self::LOADING.bits();
    }
}

pub(crate) type ListenerFn = Box<dyn Fn(Expired) + Send + Sync>;

/// What cannot change once an engine is built.
pub(crate) struct Options {
    pub(crate) databases: usize,
    /// A power of two.
    pub(crate) shards: usize,
    pub(crate) clock: Clock,
    pub(crate) hasher: KeyHasher,
    pub(crate) listener: Option<ListenerFn>,
    /// Whether [`super::Threads`] will be started on it.
    pub(crate) threaded: bool,
}

/// Every request reads these fields, so those that are written while it runs are padded.
pub(crate) struct Engine {
    pub(super) locks: Locks<Shard>,
    pub(crate) hasher: KeyHasher,
    pub(crate) clock: Clock,
    modes: AtomicU32,
    /// By database, then by shard.
    pub(super) signposts: Box<[OnceLock<Box<[Signposts]>>]>,
    databases: usize,
    /// Tests lower it, to resize with few keys.
    pub(crate) bucket_bits: u8,
    pub(crate) memory: Memory,
    pub(crate) schedule: Schedule,
    pub(crate) feed: CachePadded<Feed>,
    pub(super) observer: OnceLock<Arc<dyn Observer>>,
    pub(super) journal: OnceLock<Arc<dyn Journal>>,
    pub(super) listener: Option<CachePadded<Listener>>,
    pub(super) reclaimer: Reclaimer,
    pub(super) captures: CachePadded<Captures>,
}

impl Engine {
    pub(crate) fn new(options: Options) -> Engine {
        let modes = if options.listener.is_some() { Modes::LISTENED } else { Modes::empty() };
        Engine {
            locks: Locks::new((0..options.shards).map(Shard::new)),
            hasher: options.hasher,
            clock: options.clock,
            modes: AtomicU32::new(modes.bits()),
            databases: options.databases,
            signposts: (0..options.databases).map(|_| OnceLock::new()).collect(),
            bucket_bits: FULL_BUCKET_BITS,
            memory: Memory::new(),
            schedule: Schedule::new(options.shards),
            feed: CachePadded::default(),
            observer: OnceLock::new(),
            journal: OnceLock::new(),
            listener: options.listener.map(|call| Listener::new(call, options.threaded).into()),
            captures: CachePadded::default(),
            reclaimer: Reclaimer::new(options.threaded),
        }
    }

    pub(crate) fn databases(&self) -> usize {
        self.databases
    }

    pub(crate) fn database(&self, index: usize) -> Result<DbIndex> {
        if index < self.databases { Ok(index) } else { Err(Error::NoSuchDatabase) }
    }

    #[inline(always)]
    pub(crate) fn shards(&self) -> usize {
        self.locks.len()
    }

    pub(crate) fn now(&self) -> UnixMs {
        self.clock.now()
    }

    #[inline(always)]
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        self.hasher.key(bytes)
    }

    #[inline(always)]
    pub(crate) fn shard_of(&self, hash: u64) -> usize {
        shard_of(hash, self.shards())
    }

    /// Only with [`KeyHasher::by_slot`].
    #[cfg(feature = "server")]
    pub(crate) fn shard_of_slot(&self, slot: u16) -> usize {
        usize::from(slot) % self.shards()
    }

    pub(super) fn new_table(&self) -> Table {
        Table::new(self.hasher, self.bucket_bits)
    }

    #[inline(always)]
    pub(crate) fn modes(&self) -> Modes {
        Modes::from_bits_retain(self.modes.load(Ordering::Acquire))
    }

    /// Transactions under way keep the modes that they began with; [`Txn::switch`] waits them out.
    pub(crate) fn switch(&self, modes: Modes, on: bool) {
        if on {
            self.modes.fetch_or(modes.bits(), Ordering::SeqCst);
        } else {
            self.modes.fetch_and(!modes.bits(), Ordering::SeqCst);
        }
        if modes.intersects(Modes::HOLDING | Modes::REPLICA_BEHIND) {
            self.schedule.wake();
        }
    }

    /// It is called while [`Modes::OBSERVED`] is on. Only the first one set counts.
    pub(crate) fn set_observer(&self, observer: Arc<dyn Observer>) {
        self.observer.get_or_init(|| observer);
    }

    /// It is called while [`Modes::JOURNALED`] is on. Only the first one set counts.
    pub(crate) fn set_journal(&self, journal: Arc<dyn Journal>) {
        self.journal.get_or_init(|| journal);
    }

    /// A transaction that holds nothing yet. The hot paths lock it in place.
    #[inline(always)]
    pub(crate) fn begin(&self) -> Txn<'_> {
        Txn::new(self)
    }

    /// A transaction on one shard's keys. `None` only when patience runs out.
    pub(crate) fn try_lock_shard(&self, shard: usize, patience: Patience) -> Option<Txn<'_>> {
        let mut txn = self.begin();
        txn.take_shard(shard, patience).then_some(txn)
    }

    pub(crate) fn lock_shard(&self, shard: usize) -> Txn<'_> {
        self.try_lock_shard(shard, Patience::Forever).expect("patience is endless")
    }

    /// `None` only when patience runs out.
    pub(crate) fn try_lock(&self, claim: &Claim, patience: Patience) -> Option<Txn<'_>> {
        let mut txn = self.begin();
        txn.take(claim, patience).then_some(txn)
    }

    pub(crate) fn lock(&self, claim: &Claim) -> Txn<'_> {
        self.try_lock(claim, Patience::Forever).expect("patience is endless")
    }
}
