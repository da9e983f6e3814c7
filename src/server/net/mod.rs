//! Sockets, and the threads that move their bytes.

pub(super) mod buffered;
pub(super) mod connection;
mod inflow;
mod input;
pub(super) mod large_args;
pub(super) mod limits;
pub(super) mod listen;
mod output;
pub(super) mod stream;
mod systemd;
pub(super) mod worker;
