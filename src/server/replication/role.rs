//! Becoming a replica or a primary, at one point in the order of transactions.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use super::backlog::new_id;
use super::link::Link;
use super::refresh;
use crate::command::Refusal;
use crate::config::Config;
use crate::keyspace::{Claim, Modes, Txn};
use crate::server::state::Server;

pub(super) const UNBLOCKED: Refusal = Refusal::new(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

/// Follows the primary that the settings name, if any.
pub(in crate::server) fn start(server: &Arc<Server>) -> io::Result<()> {
    match server.config().replicaof.clone() {
        Some(primary) => follow(server, &mut server.engine.lock(&Claim::exclusive()), primary),
        None => Ok(()),
    }
}

/// In an exclusive transaction: whether the log goes into the backlog from here on, starting with a SELECT.
pub(super) fn feed_backlog(server: &Server, txn: &mut Txn, on: bool) {
    server.persistence.log().feed_follower(txn, on);
    server.replication.backlog.set_logged_to(on);
}

/// In an exclusive transaction: the data no longer follows the stream, so the next sync is a full one.
pub(in crate::server) fn leave_stream(server: &Server, txn: &mut Txn) {
    feed_backlog(server, txn, false);
    server.replication.backlog.disown();
    server.replication.link().inspect(|link| link.hang_up());
}

/// Once this returns, nothing more from the old link is applied.
fn replace_link(server: &Server, txn: &mut Txn, link: Option<Arc<Link>>) {
    let primary = link.as_ref().map(|link| link.primary.clone());
    if let Some(old) = std::mem::replace(&mut server.replication.role.lock().link, link) {
        old.stop();
    }
    txn.switch(Modes::REPLICA, primary.is_some());
    let Ok(()) =
        server.reconfigure(|config| Ok::<_, Infallible>(Config { replicaof: primary, ..config.clone() }));
    refresh(server);
}

/// In an exclusive transaction. The data and its offset stay, so that the new primary can go on from them.
pub(super) fn follow(server: &Arc<Server>, txn: &mut Txn, primary: (String, u16)) -> io::Result<()> {
    tracing::info!(host = primary.0, port = primary.1, "Following a primary");
    let was_primary = !txn.modes().contains(Modes::REPLICA);
    replace_link(server, txn, Some(Link::start(server, primary)?));
    if was_primary {
        feed_backlog(server, txn, false);
        // Earlier writes of the same EXEC will never reach the stream.
        if txn.has_effects() {
            server.replication.backlog.disown();
        }
        for client in &server.clients {
            server.audience.waiters.unblock(client.id, Some(UNBLOCKED));
        }
        server.replication.waiting.wake_all();
    }
    Ok(())
}

/// In an exclusive transaction.
pub(super) fn promote(server: &Server, txn: &mut Txn) {
    let backlog = &server.replication.backlog;
    replace_link(server, txn, None);
    backlog.branch(new_id());
    let position = backlog.position();
    feed_backlog(server, txn, position.first.is_some());
    tracing::info!(offset = position.offset, "Promoted to primary");
}
