//! The measuring tools: `ebbtide compare`, `ebbtide bench`, and the load client that the benchmarks share.
//!
//! Public only so that the benchmarks can use it; it is not part of the library's stable interface.

pub mod client;
pub mod keys;
pub mod load;
pub mod output;
pub mod timing;
pub mod usage;
