//! Tests against real servers and clients, found under the folder that `EBBTIDE_PEERS` names.

mod differential;
mod harness;
mod large_values;
mod operations;
mod sampling;
