//! Keeping the keyspace on disk, in Redis's formats.

mod log;
mod snapshot;

pub(crate) use log::{Follower, Log};
pub(crate) use snapshot::{Dead, Loaded, Progress, Snapshot, load};
