//! The server's part in replication and a cluster.

use super::Report;
use crate::keyspace::Modes;
use crate::server::state::Server;

pub(super) fn replication(server: &Server, report: &mut Report) {
    report.field("role", if server.engine.modes().contains(Modes::REPLICA) { "slave" } else { "master" });
}

pub(super) fn cluster(server: &Server, report: &mut Report) {
    report.field("cluster_enabled", u8::from(server.config().cluster_enabled));
}
