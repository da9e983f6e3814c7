//! Commands that wait for a key, across request threads.
//!
//! A command that finds nothing joins its keys' queues while it still holds their locks, so no write can fall
//! between the two. A write marks the queue ready, and once its command is over the writer's own thread runs
//! the waiting commands, oldest first, and hands each client its reply. Where that thread cannot (it is a
//! sweeper, or a script keeps it out), the oldest waiter's thread is woken to do it. Any other
//! request that comes upon a ready queue serves it first, so nobody sees what belongs to a waiter.
//!
//! Lock order: shards, then a waiter's state, then the registry.

mod queues;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::command::{Block, Call, Flags, Handler, Keyed, Outcome, Refusal, Spec};
use crate::keyspace::{Claim, Modes, Patience, Txn};
use crate::resp::{Protocol, Reply};
use crate::server::audience;
use crate::server::dispatch::{self, Request};
use crate::server::flags::SessionFlags;
use crate::server::net::worker::Worker;
use crate::server::session::client::Client;
use crate::server::session::{Park, Session};
use crate::server::state::Server;
use queues::QueueName;
pub(in crate::server) use queues::Waiters;

enum State {
    Waiting,
    Served(Outcome<Reply>),
    TimedOut,
}

/// A blocked command, with all that another thread needs to run it.
pub(in crate::server) struct Waiter {
    client: Arc<Client>,
    protocol: Protocol,
    spec: &'static Spec,
    handler: Handler,
    args: Vec<Vec<u8>>,
    block: Block,
    queues: Vec<QueueName>,
    claim: Claim,
    /// Its place in every queue.
    ticket: u64,
    deadline: Option<Instant>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum Duty {
    /// This is no request thread.
    Exempt,
    Idle,
    Due,
}

thread_local! {
    static DUTY: Cell<Duty> = const { Cell::new(Duty::Exempt) };
    /// The queues that this thread is to serve when its present command is over.
    static READY: RefCell<VecDeque<QueueName>> = const { RefCell::new(VecDeque::new()) };
}

/// Promises that this thread calls [`serve_ready`] after each command.
pub(in crate::server) fn enlist_thread() {
    DUTY.set(Duty::Idle);
}

/// Returns whether this thread will serve the queue.
fn take_on(name: QueueName) -> bool {
    if DUTY.get() == Duty::Exempt {
        return false;
    }
    DUTY.set(Duty::Due);
    READY.with_borrow_mut(|ready| {
        if ready.back() != Some(&name) {
            ready.push_back(name);
        }
    });
    true
}

/// Serves the clients that the command just run has made ready. The thread must hold no shard.
#[inline(always)]
pub(in crate::server) fn serve_ready(worker: &Worker) {
    if DUTY.get() == Duty::Due {
        serve_queues(worker);
    }
}

#[cold]
fn serve_queues(worker: &Worker) {
    while let Some(name) = READY.with_borrow_mut(VecDeque::pop_front) {
        serve_queue(worker, &name);
    }
    DUTY.set(Duty::Idle);
}

fn serve_queue(worker: &Worker, name: &QueueName) {
    let (engine, waiters) = (&worker.server.engine, &worker.server.audience.waiters);
    let Some(round) = waiters.begin_round(name) else { return };
    let (mut ticket, mut sated_groups) = (0, Vec::new());
    while let Some(waiter) =
        waiters.next_after(name, ticket, |waiter| !sated_groups.contains(&waiter.block.group))
    {
        ticket = waiter.ticket;
        let txn = engine.try_lock(&waiter.claim, Patience::Brief);
        let Some(mut txn) = txn.filter(|txn| !txn.modes().contains(Modes::PAUSED)) else {
            return waiters.delegate(name);
        };
        let entry = txn.peek(name.db, engine.key(&name.key));
        let kind = entry.map(|entry| entry.kind());
        if waiter.block.is_sated(entry) {
            sated_groups.push(waiter.block.group.clone());
        } else if kind == Some(waiter.block.kind) || waiter.block.group.is_some() {
            waiter.retry(worker, txn);
        } else if kind.is_none() && !round.retry_when_gone {
            break;
        }
    }
    waiters.end_round(name, round);
}

impl Waiter {
    fn retry(&self, worker: &Worker, mut txn: Txn) {
        let mut state = self.state.lock();
        if !matches!(*state, State::Waiting) || self.client.has_gone() {
            return;
        }
        txn.set_origin(self.client.id);
        let args: Vec<&[u8]> = self.args.iter().map(Vec::as_slice).collect();
        let mut reply = Reply::new(self.protocol);
        reply.limit_to(worker.max_reply_bytes.get());
        let mut call = Call::new(&mut txn, self.queues[0].db, Keyed::unhashed(self.spec, &args));
        let outcome = call.run(self.handler, &mut reply);
        if call.block.is_none() {
            // The effects are in the log before the client can hear of them.
            drop(txn);
            *state = State::Served(outcome.map(|()| reply));
            worker.server.audience.waiters.remove(self);
            self.client.wake();
        }
    }

    /// Ends the wait with an error or as a timeout, unless it has ended already.
    fn interrupt(&self, waiters: &Waiters, refusal: Option<Refusal>) -> bool {
        let mut state = self.state.lock();
        let was_waiting = matches!(*state, State::Waiting);
        if was_waiting {
            *state = refusal.map_or(State::TimedOut, |refusal| State::Served(Err(refusal)));
            waiters.remove(self);
        }
        // This may be the waiter that was woken to serve a queue.
        self.queues.iter().for_each(|name| waiters.delegate(name));
        was_waiting
    }
}

impl Waiters {
    /// Ends a client's wait with an error, or as if it had timed out. Returns whether it was waiting.
    pub(in crate::server) fn unblock(&self, client: u64, refusal: Option<Refusal>) -> bool {
        let waiter = self.of_client(client).filter(|waiter| waiter.interrupt(self, refusal));
        waiter.inspect(|waiter| waiter.client.wake()).is_some()
    }

    pub(in crate::server) fn abandon(&self, session: &mut Session) {
        session.flags.remove(SessionFlags::BLOCKED);
        if let Some(waiter) = session.waiter.take() {
            waiter.interrupt(self, None);
        }
    }
}

/// Whether a key that the request has locked has a ready queue. If so this thread will serve it.
#[inline]
pub(in crate::server) fn is_overtaking(txn: &mut Txn, request: &Request) -> bool {
    let (engine, waiters, db) = (txn.engine(), &request.server().audience.waiters, request.session.db);
    if waiters.clients() == 0 {
        return false;
    }
    if txn.is_exclusive() {
        return waiters.help_any_ready(txn);
    }
    let is_overtaking = |keyed: Keyed| {
        let mut keys = keyed.positions().map(|position| engine.key(keyed.args[position]));
        keys.any(|key| waiters.help_if_ready(engine.shard_of(key.hash), db, key.bytes))
    };
    match request.command.spec.name {
        "exec" => request.session.queue.any(is_overtaking),
        _ => is_overtaking(request.keyed()),
    }
}

/// Runs a command that may block, outside any transaction or script; or looks at it again if it has blocked.
pub(in crate::server) fn execute(request: &mut Request, handler: Handler, reply: &mut Reply) -> Outcome {
    if let Some(waiter) = request.session.waiter.clone() {
        return resume(request, &waiter, reply);
    }
    if !audience::join(request)? {
        return Ok(());
    }
    let (server, keyed, spec) = (request.server(), request.keyed(), &request.command.spec);
    let mut claim = Claim::default();
    keyed.claim(&server.engine, &mut claim);
    request.in_transaction(&claim, |session, txn| {
        let (start, mut call) = (reply.mark(), Call::new(txn, session.db, keyed));
        call.run(handler, reply)?;
        dispatch::track(server, session, keyed);
        if let Some(block) = call.block {
            reply.rewind(start);
            wait(server, session, (spec, handler), keyed.args, claim.clone(), *block);
        }
        Ok(())
    })
}

/// Puts the session in its keys' queues, and parks it. The keys must still be locked.
fn wait(
    server: &Server,
    session: &mut Session,
    (spec, handler): (&'static Spec, Handler),
    args: &[&[u8]],
    claim: Claim,
    mut block: Block,
) {
    let waiters = &server.audience.waiters;
    let name = |key: &&[u8]| QueueName::new(&server.engine, session.db, key);
    let waiter = Arc::new(Waiter {
        client: Arc::clone(&session.client),
        protocol: session.protocol,
        spec,
        handler,
        args: block.retry_with.take().unwrap_or_else(|| args.iter().map(|arg| arg.to_vec()).collect()),
        queues: args[block.keys.clone()].iter().map(name).collect(),
        claim,
        ticket: waiters.next_ticket(),
        deadline: block.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        block,
        state: Mutex::new(State::Waiting),
    });
    waiters.add(&waiter);
    session.flags.insert(SessionFlags::BLOCKED);
    session.park = Some(Park::Wait(waiter.deadline));
    session.waiter = Some(waiter);
}

fn resume(request: &mut Request, waiter: &Waiter, reply: &mut Reply) -> Outcome {
    let waiters = &request.server().audience.waiters;
    let help = |name: &&QueueName| waiters.help_if_ready(name.shard, name.db, &name.key);
    let has_ready_queue = waiter.queues.iter().filter(help).count() > 0;
    serve_ready(request.worker);
    if waiter.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        waiter.interrupt(waiters, None);
    }
    let mut state = waiter.state.lock();
    if matches!(*state, State::Waiting) {
        // If a script kept this thread out just now, nobody else will remind it.
        let until = if has_ready_queue { Park::shortly().until() } else { waiter.deadline };
        return request.park(Park::Wait(until));
    }
    request.session.flags.remove(SessionFlags::BLOCKED);
    request.session.waiter = None;
    match std::mem::replace(&mut *state, State::TimedOut) {
        State::Served(served) => {
            reply.raw(served?.bytes());
            request.session.was_written_for |= waiter.spec.flags.contains(Flags::WRITE);
        }
        _ => reply.null_array(),
    }
    Ok(())
}
