//! The keyspace: shards, locking, expiry and eviction. It knows no socket and no wire format.
//!
//! An [`Engine`] owns the shards. All work on keys happens in a [`Txn`], which holds the locks and sees one
//! instant. Looking a key up expires it if it is dead; changing one goes through a [`Slot`], and from there
//! through `changes`, where everything that must hear of a change is told.

#[cfg(feature = "server")]
mod baseline;
mod capture;
mod changes;
mod clock;
mod coordinator;
mod deadline;
mod engine;
mod evict;
mod feed;
mod fields;
#[cfg(test)]
pub(crate) mod fixture;
mod fresh;
mod hash_slot;
mod histogram;
mod items;
mod journal;
mod key;
mod listener;
mod locks;
#[cfg(test)]
mod model_tests;
mod owned;
mod prefetch;
mod recency;
mod reclaim;
mod shard;
mod slot;
mod stats;
mod strings;
mod sweep;
mod table;
mod threads;
#[cfg(test)]
mod transcript;
mod txn;
#[cfg(test)]
mod upkeep_tests;
mod whole;

#[cfg(feature = "server")]
pub(crate) use baseline::{Walk, Walked};
pub(crate) use capture::Capture;
pub(crate) use changes::{Change, Event, EventClass, Observer};
pub use clock::ManualClock;
#[cfg(feature = "server")]
pub(crate) use clock::skew_wall_clock;
pub(crate) use clock::{Clock, Tick, system_time, unix_ms, wall_clock};
pub(crate) use deadline::{Deadline, UnixMs};
pub(crate) use engine::{Engine, ListenerFn, Modes, Options};
pub use evict::EvictionPolicy;
pub(crate) use evict::Room;
pub(crate) use feed::Route;
pub use feed::{ExpiryFeed, FeedStats};
pub(crate) use fresh::Fresh;
#[cfg(feature = "server")]
pub(crate) use hash_slot::{HASH_SLOTS, hash_slot};
pub(crate) use histogram::Histogram;
pub(crate) use items::{Item, Items, ValueRef};
pub(crate) use journal::{Effects, Journal};
pub(crate) use key::{Key, KeyHasher, MAX_SHARDS};
pub use listener::Expired;
pub(crate) use locks::{Claim, Patience};
pub(crate) use owned::OwnedValue;
pub use owned::Value;
pub(crate) use recency::Usage;
pub(crate) use slot::{Edit, Slot};
pub use stats::{DbStats, ExpiryStats, LagHistogram, ShardStats, Stats};
pub use strings::{Condition, MAX_STRING_BYTES};
pub use sweep::Swept;
pub(crate) use table::{Entry, Payload};
pub(crate) use threads::Threads;
#[cfg(test)]
pub(crate) use transcript::Transcript;
pub(crate) use txn::Txn;
pub use whole::Cursor;

/// The number of a logical database.
pub(crate) type DbIndex = usize;
