//! Tests against real servers and clients, found under the folder that `EBBTIDE_PEERS` names.

mod applications;
pub mod differential;
mod effects;
mod expiry_feed;
mod files;
mod harness;
mod large_values;
mod lua;
mod migration;
mod operations;
mod restarts;
mod sampling;
mod sentinel;
mod twemproxy;
