//! A sharded, multi-threaded keyspace whose keys expire on time.

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod config;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod measure;
mod text;
mod value;
