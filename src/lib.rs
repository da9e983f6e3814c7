//! A sharded, multi-threaded keyspace whose keys expire on time.
//!
//! ```
//! use std::time::Duration;
//!
//! let keyspace = ebbtide::Keyspace::builder().build()?;
//! let db = keyspace.db(0)?;
//! db.set_with_ttl("session:7", "ada", Duration::from_secs(30))?;
//! assert_eq!(db.read("session:7", |bytes| bytes.len())?, Some(3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Builder`] for the settings and at [`Db`] for the operations. A dead key is never seen, and
//! background sweepers remove it within milliseconds of its deadline. The default feature `server` builds the
//! `ebbtide` program; turn it off to get the library alone.

// The lower layers have hooks that only the server calls. The default build still reports what nobody uses.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod api;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
mod command;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod config;
mod error;
#[cfg(all(test, feature = "server"))]
mod fuzzing;
#[cfg(all(test, feature = "server"))]
mod generated_docs;
mod keyspace;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod measure;
mod persistence;
mod raw;
mod rdb;
mod resp;
#[cfg(test)]
mod seeding;
#[cfg(feature = "server")]
mod server;
mod striped;
mod text;
mod value;

pub use api::{
    BatchRead, Builder, Db, Expiry, FeedConsumer, FeedEntry, HashKey, Keyspace, ListKey, Page, SetKey,
    SortedSetKey, Store, Transaction, Ttl, Update, WeakKeyspace,
};
pub use error::{BuildError, Error, Result};
pub use keyspace::{
    Condition, Cursor, DbStats, EvictionPolicy, Expired, ExpiryFeed, ExpiryStats, FeedStats, LagHistogram,
    MAX_STRING_BYTES, ManualClock, ShardStats, Stats, Swept, Value,
};
pub use persistence::{AppendFsync, Storage, StorageError};
pub use rdb::RdbFormat;
pub use resp::Response;
pub use value::Kind;

/// Runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/collections.md")]
#[doc = include_str!("../docs/expiry-feed.md")]
#[doc = include_str!("../docs/persistence.md")]
struct Manual;
