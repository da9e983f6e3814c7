//! The eviction policies, and how each ranks a key.

use crate::keyspace::{Engine, Entry, UnixMs};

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

    pub(super) fn needs_deadline(self) -> bool {
        self as u8 >= EvictionPolicy::VolatileLru as u8
    }

    /// The lower, the sooner it goes.
    #[inline]
    pub(super) fn rank(self, entry: Entry, engine: &Engine, now: UnixMs) -> i64 {
        match self {
            EvictionPolicy::AllKeysLru | EvictionPolicy::VolatileLru => now - entry.idle_ms(now),
            EvictionPolicy::AllKeysLfu | EvictionPolicy::VolatileLfu => {
                (i64::from(entry.score(engine, now)) << 40) - entry.coarse_idle_ms(now)
            }
            EvictionPolicy::VolatileTtl => entry.deadline().unix_ms().unwrap_or(i64::MAX),
            _ => 0,
        }
    }
}
