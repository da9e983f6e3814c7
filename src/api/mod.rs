//! The library's public face. It calls the same keyspace operations and handlers as the server does.

mod batch;
mod builder;
mod collections;
mod db;
mod feed;
mod guard;
mod keyspace;
mod storage;
mod transaction;

pub use batch::BatchRead;
pub use builder::Builder;
pub use collections::{HashKey, ListKey, Page, SetKey, SortedSetKey, Store};
pub use db::{Db, Expiry, Ttl, Update};
pub use feed::{FeedConsumer, FeedEntry};
pub use keyspace::{Keyspace, WeakKeyspace};
pub use transaction::Transaction;
