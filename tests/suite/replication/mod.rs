//! Primaries and replicas, all of them Ebbtide. The helpers also serve the tests with real peers.

mod convergence;
pub mod effects;
mod expiry;
mod failures;
mod protocol;
mod refusals;
mod relay;
pub mod restarts;
mod soak;
pub mod workload;

use crate::support::{Server, eventually};

/// Points `replica` at a port, and waits until it has the data.
pub fn follow(replica: &Server, port: u16) {
    let mut client = replica.client();
    client.ok(&format!("REPLICAOF 127.0.0.1 {port}"));
    client.await_info("master_link_status", "up");
}

/// A primary and its replica, both with these flags.
pub fn pair(flags: &[&str]) -> (Server, Server) {
    let (primary, replica) = (Server::with(flags), Server::with(flags));
    follow(&replica, primary.port());
    (primary, replica)
}

pub fn number(server: &Server, field: &str) -> i64 {
    server.client().info(field).unwrap_or_else(|| panic!("INFO has no {field}")).parse().unwrap()
}

/// Waits until `replica` has applied all that `primary` has done.
#[track_caller]
pub fn catch_up(primary: &Server, replica: &Server) {
    let (mut ahead, mut behind) = (primary.client(), replica.client());
    eventually("the replica has caught up", || {
        behind.info("master_link_status").as_deref() == Some("up")
            && ["master_replid", "master_repl_offset"]
                .iter()
                .all(|field| ahead.info(field) == behind.info(field))
    });
}

/// How many full and partial syncs a server has given.
pub fn syncs(server: &Server) -> (i64, i64) {
    (number(server, "sync_full"), number(server, "sync_partial_ok"))
}
