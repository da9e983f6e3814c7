//! The measuring tools: `ebbtide compare`, `ebbtide bench`, and the load client that the benchmarks share.
//!
//! A `workload` is planned in full from a seed. `run` plays it on the real clock against a store, in process
//! or over the wire, while the `ledger` knows which keys should be alive; whatever else the store holds is
//! dead.
//!
//! Public only so that the benchmarks and tests can use it; it is not part of the library's stable interface.

pub mod bench;
pub mod client;
pub mod compare;
pub mod keys;
mod ledger;
pub mod load;
mod outcome;
pub mod output;
mod report;
mod run;
pub mod timing;
pub mod usage;
pub mod wire;
mod workload;
