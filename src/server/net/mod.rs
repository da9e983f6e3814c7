//! Sockets, and the threads that move their bytes.
//!
//! [`listen`] accepts a socket and sends it to a [`worker`] through its [`mailbox`]. The worker keeps it
//! among its [`seats`] and gives the [`connection`] turns. A turn reads through [`inflow`], writes through
//! [`output`], and ends with a check against the [`limits`].

pub(super) mod buffered;
mod connection;
mod inflow;
mod input;
pub(super) mod large_args;
pub(super) mod limits;
pub(super) mod listen;
pub(super) mod mailbox;
mod output;
mod seats;
pub(super) mod stream;
mod systemd;
pub(super) mod worker;
