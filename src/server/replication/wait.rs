//! WAIT: parking a client until enough replicas have acknowledged what was written before it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::replica::Replica;
use super::role::UNBLOCKED;
use crate::command::args::timeout_ms;
use crate::command::{Outcome, Refusal, integer};
use crate::keyspace::Modes;
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::flags::SessionFlags;
use crate::server::session::Park;
use crate::server::session::client::Client;
use crate::server::state::Server;

#[derive(Clone, Copy)]
pub(super) struct Wait {
    offset: u64,
    deadline: Option<Instant>,
}

struct Waiter {
    client: Arc<Client>,
    /// Set by CLIENT UNBLOCK: an error, or `Ok` to end as if the time were up.
    verdict: Option<Outcome>,
}

/// The clients that are in WAIT, by id.
#[derive(Default)]
pub(in crate::server) struct Waiting(Mutex<HashMap<u64, Waiter>>);

impl Waiting {
    /// Returns whether its wait has been cut short.
    fn enter(&self, client: &Arc<Client>) -> bool {
        let new = || Waiter { client: Arc::clone(client), verdict: None };
        self.0.lock().entry(client.id).or_insert_with(new).verdict.is_some()
    }

    pub(super) fn remove(&self, client: &Client) -> Option<Outcome> {
        self.0.lock().remove(&client.id)?.verdict
    }

    pub(super) fn wake_all(&self) {
        self.0.lock().values().for_each(|waiter| waiter.client.wake());
    }

    pub(in crate::server) fn clients(&self) -> usize {
        self.0.lock().len()
    }

    /// Ends a client's wait with an error, or as if it had timed out. Returns whether it was waiting.
    pub(in crate::server) fn unblock(&self, client: u64, refusal: Option<Refusal>) -> bool {
        let mut waiters = self.0.lock();
        let Some(waiter) = waiters.get_mut(&client).filter(|waiter| waiter.verdict.is_none()) else {
            return false;
        };
        waiter.verdict = Some(refusal.map_or(Ok(()), Err));
        waiter.client.wake();
        true
    }
}

/// For WAITAOF: how many replicas have the stream on disk up to `offset`, which starts as that of the last
/// write.
pub(in crate::server) fn synced_replicas(server: &Server, offset: &mut Option<u64>) -> usize {
    let backlog = &server.replication.backlog;
    let offset = *offset.get_or_insert_with(|| backlog.written());
    backlog.replicas().iter().filter(|replica| replica.standing().synced >= Some(offset)).count()
}

fn begin(request: &Request) -> Outcome<Wait> {
    let server = request.server();
    if server.engine.modes().contains(Modes::REPLICA) {
        return Err(Refusal::new(
            "ERR WAIT cannot be used with replica instances. Please also note that if a replica is \
             configured to be writable (which is not the default) writes to replicas are just local and are \
             not propagated.",
        ));
    }
    let deadline = timeout_ms(request.args[2], server.engine.now())?
        .and_then(|timeout| Instant::now().checked_add(timeout));
    Ok(Wait { offset: server.replication.backlog.written(), deadline })
}

pub(super) fn wait(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (server, wanted) = (request.server(), integer(request.args[1])?);
    let (replication, client) = (&server.replication, Arc::clone(&request.session.client));
    let wait = request.session.peer.wait.take().map_or_else(|| begin(request), Ok)?;
    // Before counting, so that no acknowledgement falls between the two.
    let is_unblocked = replication.waiting.enter(&client);
    let has_it =
        |replica: &&Arc<Replica>| replica.is_online() && replica.standing().acknowledged >= Some(wait.offset);
    let count = replication.backlog.replicas().iter().filter(has_it).count();
    let is_demoted = server.engine.modes().contains(Modes::REPLICA);
    let is_over = count as i64 >= wanted
        || is_demoted
        || is_unblocked
        || request.txn.is_some()
        || wait.deadline.is_some_and(|deadline| deadline <= Instant::now());
    request.session.flags.set(SessionFlags::BLOCKED, !is_over);
    if !is_over {
        replication.backlog.ask_for_acknowledgements(wait.offset);
        request.session.peer.wait = Some(wait);
        return request.park(Park::Wait(wait.deadline));
    }
    replication.waiting.remove(&client).transpose()?;
    if is_demoted {
        return Err(UNBLOCKED);
    }
    reply.count(count);
    Ok(())
}
