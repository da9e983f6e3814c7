//! The library's public face. It calls the same keyspace operations and handlers as the server does.

mod batch;
mod builder;
mod collections;
mod db;
mod expiry;
mod feed;
mod guard;
mod keyspace;
mod storage;
mod strings;
mod transaction;

pub use batch::BatchRead;
pub use builder::Builder;
pub use collections::{HashKey, ListKey, Page, SetKey, SortedSetKey, Store};
pub use db::Db;
pub use expiry::{Expiry, Ttl};
pub use feed::{FeedConsumer, FeedEntry};
pub use keyspace::{Keyspace, WeakKeyspace};
pub use strings::Update;
pub use transaction::Transaction;
