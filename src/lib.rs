//! A sharded, multi-threaded keyspace whose keys expire on time.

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
#[cfg(feature = "server")]
mod server;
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
