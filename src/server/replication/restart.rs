//! Stopping and starting again without a full sync.
//!
//! A replica goes on from the bookmark in its files. So does a primary, but under a new id, as after a
//! promotion: its files may be older than what some replica has, and that one must not resume.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::backlog::new_id;
use super::replica::Replica;
use super::role::{feed_backlog, leave_stream};
use crate::keyspace::{Claim, Modes, Patience};
use crate::persistence::{Bookmark, Dropped};
use crate::server::state::Server;

/// For a server that is stopping, and whose data stands still: gives the replicas a while to get all of it.
pub(in crate::server) fn see_replicas_off(server: &Server) {
    const PATIENCE: Duration = Duration::from_secs(5);
    let (backlog, began) = (&server.replication.backlog, Instant::now());
    backlog.seal();
    // They must also be sent what follows the last write, since they can resume only from the very end.
    let (written, end) = (backlog.written(), backlog.offset());
    let lacks_some = |replica: &Arc<Replica>| {
        replica.standing().acknowledged.is_some_and(|has| has < written || replica.position() < Some(end))
    };
    while backlog.replicas().iter().any(lacks_some) && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1));
    }
}

/// For a server that has failed to stop.
pub(in crate::server) fn carry_on(server: &Server) {
    server.replication.backlog.unseal();
}

/// For a server that has just loaded the stream's data up to `bookmark`, less the `dropped` keys.
pub(in crate::server) fn resume(server: &Server, Bookmark { id, offset, db }: Bookmark, dropped: Dropped) {
    let (backlog, mut txn) = (&server.replication.backlog, server.engine.lock(&Claim::exclusive()));
    if txn.modes().contains(Modes::REPLICA) {
        // Unless it became one while it was loading as a primary.
        if dropped.is_empty() {
            backlog.restart(id, offset, db);
        }
        return;
    }
    backlog.restart(id, offset, db);
    backlog.branch(new_id());
    backlog.await_replicas();
    feed_backlog(server, &mut txn, true);
    dropped.iter().for_each(|(db, key)| txn.log(*db, &[b"DEL", key]));
    txn.set_independent();
}

/// Recording the stream slows every write, so it ends if no replica has come back while one could resume.
pub(in crate::server) fn give_up_on_absent_replicas(server: &Server) {
    let backlog = &server.replication.backlog;
    if backlog.is_awaiting_in_vain()
        && let Some(mut txn) = server.engine.try_lock(&Claim::exclusive(), Patience::Brief)
        && backlog.is_awaiting_in_vain()
    {
        leave_stream(server, &mut txn);
    }
}
