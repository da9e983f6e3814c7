//! The keyspace: shards, locking, expiry and eviction. It knows no socket and no wire format.
//!
//! An [`Engine`] owns the shards. All work on keys happens in a [`Txn`], which holds the locks and sees one
//! instant. Looking a key up expires it if it is dead; changing one goes through a [`Slot`], and from there
//! through `changes`, where everything that must hear of a change is told.

mod changes;
mod engine;
mod expiry;
mod feed;
mod hash_slot;
mod journal;
mod key;
mod locks;
mod memory;
mod owned;
pub(crate) mod prefetch;
mod shard;
mod slot;
mod snapshot;
mod stats;
mod strings;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod threads;
mod time;
mod txn;
mod whole;

pub(crate) use changes::{Change, Event, EventClass, Observer};
pub(crate) use engine::{Engine, ListenerFn, Modes, Options};
#[cfg(feature = "server")]
pub(crate) use expiry::baseline::{Walk, Walked};
pub(crate) use expiry::fields::KeyUse;
pub use expiry::listener::Expired;
pub use expiry::sweep::Swept;
pub(crate) use feed::Route;
pub use feed::{ExpiryFeed, FeedStats};
#[cfg(feature = "server")]
pub(crate) use hash_slot::{HASH_SLOTS, hash_slot};
pub(crate) use journal::{Effects, Journal, Stamp};
pub(crate) use key::{Key, KeyHasher, MAX_SHARDS};
pub(crate) use locks::{Claim, Patience};
pub(crate) use memory::evict::Room;
pub use memory::policy::EvictionPolicy;
pub(crate) use memory::recency::Usage;
pub(crate) use owned::OwnedValue;
pub use owned::Value;
pub(crate) use slot::{Edit, Slot};
pub(crate) use snapshot::capture::Capture;
pub(crate) use snapshot::fresh::Fresh;
pub(crate) use snapshot::items::{Item, Items, ValueRef};
pub(crate) use stats::histogram::Histogram;
pub use stats::{DbStats, ExpiryStats, LagHistogram, ShardStats, Stats};
pub use strings::{Condition, MAX_STRING_BYTES};
pub(crate) use table::{Entry, Payload};
#[cfg(test)]
pub(crate) use tests::{Fixture, Transcript};
pub(crate) use threads::Threads;
pub use time::clock::ManualClock;
pub(crate) use time::clock::{Clock, Tick, system_time, unix_ms, wall_clock};
#[cfg(feature = "server")]
pub(crate) use time::clock::{skew_wall_clock, stop_wall_clock};
pub(crate) use time::deadline::{Deadline, UnixMs};
pub(crate) use txn::Txn;
pub use whole::Cursor;

/// The number of a logical database.
pub(crate) type DbIndex = usize;
