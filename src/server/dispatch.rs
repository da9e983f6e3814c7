//! One request's way from the checks to its handler.

use std::rc::Rc;

use super::commands::{Action, COMMANDS, Command, transactions};
use super::flags::{ServerFlags, SessionFlags};
use super::session::{Park, Session};
use super::state::Server;
use super::worker::Worker;
use super::{access, limits, observe};
use super::{blocking, pause, replication};
use crate::command::{Args, Call, Flags, Handler, Keyed, Outcome, Refusal, Spec, whole_or_nothing};
use crate::config::Config;
use crate::keyspace::{Claim, Modes, Patience, Room, Txn};
use crate::resp::{Mark, Protocol, Reply};

pub(super) struct Request<'a, 'e> {
    pub(super) worker: &'e Worker,
    pub(super) session: &'a mut Session,
    pub(super) command: &'static Command,
    pub(super) args: &'a [&'a [u8]],
    /// Of its keys; empty if they were not worked out.
    pub(super) hashes: &'a [u64],
    /// The transaction of the EXEC or script that it is a part of. Such a request cannot park.
    pub(super) txn: Option<&'a mut Txn<'e>>,
}

impl<'a, 'e> Request<'a, 'e> {
    pub(super) fn server(&self) -> &'e Server {
        &self.worker.server
    }

    pub(super) fn config(&self) -> Rc<Config> {
        self.worker.config()
    }

    pub(super) fn args_from(&self, position: usize) -> Args<'a> {
        Args(self.args.get(position..).unwrap_or_default())
    }

    #[inline(always)]
    pub(super) fn keyed(&self) -> Keyed<'a> {
        Keyed { spec: &self.command.spec, args: self.args, hashes: self.hashes }
    }

    /// The command's flags. EXEC also has those of its commands that decide whether it may run.
    pub(super) fn flags(&self) -> Flags {
        const INHERITED: Flags = Flags::WRITE.union(Flags::DENYOOM).union(Flags::MAY_REPLICATE);
        let spec = &self.command.spec;
        if spec.name != "exec" {
            return spec.flags;
        }
        let queue = &self.session.queue;
        (spec.flags | queue.flags & INHERITED).difference(queue.lacking & (Flags::STALE | Flags::LOADING))
    }

    /// Runs `work` in the transaction that the request is a part of, or else in a new one. If that cannot be had
    /// at once the request is parked, and `work` does not run.
    pub(super) fn in_transaction(
        &mut self,
        claim: &Claim,
        work: impl FnOnce(&mut Session, &mut Txn<'e>) -> Outcome,
    ) -> Outcome {
        if let Some(txn) = &mut self.txn {
            return work(self.session, txn);
        }
        let Some(mut txn) = self.server().engine.try_lock(claim, Patience::Brief) else {
            return self.park(Park::shortly());
        };
        if is_held_back(&mut txn, self) {
            return self.park(Park::next_turn());
        }
        begin(&mut txn, self.session);
        work(self.session, &mut txn)
    }

    /// Leaves the request to be run again. It must have written no reply.
    pub(super) fn park(&mut self, park: Park) -> Outcome {
        self.session.park = Some(park);
        Ok(())
    }
}

/// A request from a client.
#[inline(always)]
pub(super) fn serve(request: &mut Request, reply: &mut Reply) {
    request.session.last_command = Some(request.command);
    if !request.session.flags.is_empty() || !request.server().flags.get().is_empty() {
        return serve_with_care(request, reply);
    }
    let admitted = make_room(request.command.spec.flags, request);
    proceed(admitted, request, reply);
}

#[cold]
fn serve_with_care(request: &mut Request, reply: &mut Reply) {
    let (start, flags_before) = (reply.mark(), request.session.flags);
    // A blocked command was admitted when it first ran.
    let mut admitted = if flags_before.contains(SessionFlags::BLOCKED) { Ok(()) } else { admit(request) };
    let is_queued = flags_before.contains(SessionFlags::MULTI)
        && !request.command.spec.flags.contains(Flags::NOT_QUEUED)
        && request.session.park.is_none();
    if is_queued {
        admitted = admitted.and_then(|()| transactions::enqueue(request, reply));
    }
    if !is_queued || admitted.is_err() {
        let spoil =
            |refusal| transactions::spoil(request.server(), request.session, Some(request.command), refusal);
        proceed(admitted.map_err(spoil), request, reply);
    }
    if request.session.park.is_none() {
        conclude(request.session, flags_before, start, reply);
    }
}

/// Applies CLIENT REPLY and CLIENT CACHING to a request that is over, and adds what it pushed to its own client.
fn conclude(session: &mut Session, flags_before: SessionFlags, start: Mark, reply: &mut Reply) {
    let name = session.last_command.map_or("", |command| command.spec.name);
    // Confirmations of subscriptions are messages rather than replies.
    if (flags_before & session.flags).intersects(SessionFlags::SILENT) && !name.ends_with("subscribe") {
        reply.rewind(start);
    }
    if name != "client|reply" {
        session.flags.remove(SessionFlags::REPLY_SKIP);
    }
    if !name.starts_with("client|") && !session.flags.contains(SessionFlags::MULTI) {
        session.flags.remove(SessionFlags::CACHING);
    }
    if session.flags.intersects(SessionFlags::TRACKING | SessionFlags::SUBSCRIBED) {
        session.client.drain_pushes(reply);
    }
}

#[inline(always)]
fn proceed(admitted: Outcome, request: &mut Request, reply: &mut Reply) {
    let outcome = match admitted {
        Ok(()) if request.session.park.is_some() => return,
        Ok(()) => {
            reply.limit_to(request.worker.max_reply_bytes.get());
            execute(request, reply)
        }
        Err(refusal) => {
            request.worker.meter.counters.command(request.command).rejected.add(1);
            Err(refusal)
        }
    };
    if let Err(refusal) = outcome {
        if refusal == Refusal::REPLY_TOO_LARGE
            && limits::closes_for_cut_reply(request.worker, request.session)
        {
            return;
        }
        refuse(request.worker, &refusal, reply);
    }
}

/// The checks that come before a command is queued or run, in Redis's order. One may park it.
fn admit(request: &mut Request) -> Outcome {
    access::admit(request)?;
    admit_in_context(request)?;
    super::persistence::refuse_while_loading(request)?;
    if request.server().flags.get().contains(ServerFlags::CLUSTER) {
        super::cluster::admit(request)?;
    }
    replication::admit(request)?;
    super::script::busy::admit(request)?;
    if request.server().flags.get().contains(ServerFlags::PAUSED) {
        pause::hold_back(request)?;
    }
    if request.session.park.is_none() {
        make_room(request.flags(), request)?;
    }
    Ok(())
}

/// Refuses what has no place in a transaction, or among a RESP2 subscriber's messages.
fn admit_in_context(request: &Request) -> Outcome {
    let (session, Spec { name, flags, .. }) = (&request.session, request.command.spec);
    if session.flags.contains(SessionFlags::MULTI) && flags.contains(Flags::NO_MULTI) {
        return Err(Refusal::err(format_args!("Command '{name}' not allowed inside a transaction")));
    }
    if session.flags.contains(SessionFlags::SUBSCRIBED)
        && session.protocol == Protocol::Resp2
        && !name.ends_with("subscribe")
        && !["ping", "quit", "reset"].contains(&name)
    {
        return Err(Refusal::err(format_args!(
            "Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
        )));
    }
    Ok(())
}

#[inline(always)]
fn make_room(flags: Flags, request: &mut Request) -> Outcome {
    super::persistence::admit_write(flags, request)?;
    if flags.contains(Flags::DENYOOM) {
        match request.server().engine.make_room() {
            Room::Enough => {}
            Room::Pending => return request.park(Park::next_turn()),
            Room::Full => return Err(Refusal::OUT_OF_MEMORY),
        }
    }
    Ok(())
}

/// Runs a command that has been admitted. After an error nothing has been written to `reply`.
#[inline(always)]
pub(super) fn execute(request: &mut Request, reply: &mut Reply) -> Outcome {
    let begun = observe::begin(request);
    let outcome = match request.command.action {
        Action::Data(handler) => execute_data(request, handler, reply),
        Action::Session(handler) => {
            let start = reply.mark();
            let outcome = observe::monitor::around(request, |request| handler(request, reply));
            whole_or_nothing(outcome, reply, start)
        }
    };
    observe::end(request, begun, outcome.is_err());
    outcome
}

#[inline(always)]
fn execute_data(request: &mut Request, handler: Handler, reply: &mut Reply) -> Outcome {
    let (keyed, may_retry) = (request.keyed(), request.txn.is_none());
    let mut own;
    let txn = match &mut request.txn {
        Some(txn) => &mut **txn,
        None if keyed.spec.flags.contains(Flags::BLOCKING) => {
            return blocking::execute(request, handler, reply);
        }
        None => {
            own = request.worker.server.engine.begin();
            if !keyed.lock(&mut own, Patience::Brief) {
                return request.park(Park::shortly());
            }
            if is_held_back(&mut own, request) {
                return request.park(Park::next_turn());
            }
            begin(&mut own, request.session);
            &mut own
        }
    };
    let mut call = Call::new(txn, request.session.db, keyed);
    (call.max_string_bytes, call.may_retry) = (request.worker.max_string_bytes.get(), may_retry);
    let outcome = call.run(handler, reply);
    track(&request.worker.server, request.session, keyed);
    match outcome {
        Err(refusal) if refusal == Refusal::NOT_YET => request.park(Park::next_turn()),
        outcome => outcome,
    }
}

/// Comes after a data command and before its transaction ends.
#[inline(always)]
pub(super) fn track(server: &Server, session: &Session, keyed: Keyed) {
    if session.flags.contains(SessionFlags::TRACKING) && keyed.spec.flags.contains(Flags::READONLY) {
        let keys = keyed.positions().map(|position| keyed.args[position]);
        server.audience.tracking.remember(&server.engine, session, keys);
    }
}

/// Whether a request must let go of the locks that it has just taken, and come again.
#[inline(always)]
fn is_held_back(txn: &mut Txn, request: &Request) -> bool {
    txn.modes().intersects(Modes::PAUSED | Modes::REPLICA | Modes::OBSERVED) && must_come_again(txn, request)
}

/// It is a write that was admitted just before a pause began or the server became a replica, or blocked clients
/// come before it.
#[inline(never)]
fn must_come_again(txn: &mut Txn, request: &Request) -> bool {
    let modes = txn.modes();
    if modes.contains(Modes::PAUSED) {
        // No blocked client is served now, so a read must not wait for one.
        return request.flags().intersects(pause::WRITES);
    }
    modes.contains(Modes::REPLICA)
        && request.flags().contains(Flags::WRITE)
        && replication::is_read_only(request.worker, modes)
        || blocking::is_overtaking(txn, request)
}

/// Marks a new transaction as this session's.
#[inline(always)]
fn begin(txn: &mut Txn, session: &Session) {
    txn.set_origin(session.client.id);
    if session.flags.contains(SessionFlags::NO_TOUCH) {
        txn.set_no_touch();
    }
}

/// Every error reply.
#[cold]
pub(super) fn refuse(worker: &Worker, refusal: &Refusal, reply: &mut Reply) {
    worker.meter.counters.count_error(refusal.text());
    reply.error(refusal.text());
}

/// A request that names no command, or has the wrong number of arguments.
#[cold]
pub(super) fn refuse_unknown(worker: &Worker, session: &mut Session, args: &[&[u8]], reply: &mut Reply) {
    if access::is_http(args) {
        tracing::warn!(address = %session.client.peer, "Closing a client that sent HTTP");
        session.closing = true;
        return;
    }
    session.last_command = COMMANDS.find(args);
    if let Some(command) = session.last_command {
        worker.meter.counters.command(command).rejected.add(1);
    }
    let refusal = transactions::spoil(&worker.server, session, session.last_command, COMMANDS.why_not(args));
    let start = reply.mark();
    refuse(worker, &refusal, reply);
    conclude(session, session.flags, start, reply);
}
