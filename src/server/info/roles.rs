//! The server's part in a cluster.

use super::Report;
use crate::server::state::Server;

pub(super) fn cluster(server: &Server, report: &mut Report) {
    report.field("cluster_enabled", u8::from(server.config().cluster_enabled));
}
