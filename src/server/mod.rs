//! The Redis-compatible server.
//!
//! The main thread accepts connections and deals them out to request threads ([`net::worker`]). The thread
//! that reads a request runs it under the shard's lock. It never sleeps on a long wait: it parks that
//! connection, serves the others, and runs the request again when it is woken.

mod allocator;
mod audience;
mod cluster;
mod commands;
mod dispatch;
mod feed;
mod flags;
mod info;
mod net;
mod observe;
mod persistence;
mod replication;
mod script;
mod session;
mod state;

pub(crate) use net::listen::run;
