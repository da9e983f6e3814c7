//! The Redis-compatible server.
//!
//! The main thread accepts connections and deals them out to request threads ([`worker`]). The thread that
//! reads a request runs it under the shard's lock. It never sleeps on a long wait: it parks that connection,
//! serves the others, and runs the request again when it is woken.

mod access;
mod audience;
mod blocking;
mod buffered;
mod client;
mod cluster;
mod commands;
mod connection;
mod dispatch;
mod feed;
mod flags;
mod info;
mod input;
mod limits;
mod listen;
mod metrics;
mod notifications;
mod observe;
mod output;
mod pause;
mod persistence;
mod pipeline;
mod profile;
mod pubsub;
mod registry;
mod replication;
mod script;
mod session;
mod state;
mod stream;
mod tracking;
mod watch;
mod worker;

pub(crate) use listen::run;
