//! A sharded, multi-threaded keyspace whose keys expire on time.

mod text;
mod value;
