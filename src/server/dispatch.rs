//! One request's way from the checks to its handler.

use std::rc::Rc;

use super::commands::{Action, COMMANDS, Command};
use super::session::{Park, Session};
use super::state::Server;
use super::worker::Worker;
use super::{access, observe};
use crate::command::{Args, Call, Flags, Handler, Keyed, Outcome, Refusal};
use crate::config::Config;
use crate::keyspace::{Claim, Patience, Room, Txn};
use crate::resp::Reply;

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
        match self.server().engine.try_lock(claim, Patience::Brief) {
            Some(mut txn) => {
                begin(&mut txn, self.session);
                work(self.session, &mut txn)
            }
            None => self.park(Park::shortly()),
        }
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
    if !request.session.flags.is_empty() || !request.server().flags.get().is_empty() {
        return serve_with_care(request, reply);
    }
    let admitted = make_room(request);
    proceed(admitted, request, reply);
}

#[cold]
fn serve_with_care(request: &mut Request, reply: &mut Reply) {
    let admitted = admit(request);
    proceed(admitted, request, reply);
}

#[inline(always)]
fn proceed(admitted: Outcome, request: &mut Request, reply: &mut Reply) {
    let outcome = match admitted {
        Ok(()) if request.session.park.is_some() => return,
        Ok(()) => execute(request, reply),
        Err(refusal) => {
            request.worker.meter.counters.command(request.command).rejected.add(1);
            Err(refusal)
        }
    };
    if let Err(refusal) = outcome {
        refuse(request.worker, &refusal, reply);
    }
}

/// The checks that come before a command is queued or run, in Redis's order. One may park it.
fn admit(request: &mut Request) -> Outcome {
    access::admit(request)?;
    make_room(request)?;
    Ok(())
}

#[inline(always)]
fn make_room(request: &mut Request) -> Outcome {
    if request.command.spec.flags.contains(Flags::DENYOOM) {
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
            observe::monitor::around(request, |request| handler(request, reply))
                .inspect_err(|_| reply.rewind(start))
        }
    };
    observe::end(request, begun, outcome.is_err());
    outcome
}

#[inline(always)]
fn execute_data(request: &mut Request, handler: Handler, reply: &mut Reply) -> Outcome {
    let keyed = request.keyed();
    let mut own;
    let txn = match &mut request.txn {
        Some(txn) => &mut **txn,
        None => {
            own = request.worker.server.engine.begin();
            if !keyed.lock(&mut own, Patience::Brief) {
                return request.park(Park::shortly());
            }
            begin(&mut own, request.session);
            &mut own
        }
    };
    let mut call = Call::new(txn, request.session.db, keyed);
    call.max_string_bytes = request.worker.max_string_bytes.get();
    call.run(handler, reply)
}

/// Marks a new transaction as this session's.
#[inline(always)]
fn begin(txn: &mut Txn, session: &Session) {
    txn.set_origin(session.client.id);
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
    if let Some(command) = COMMANDS.find(args) {
        worker.meter.counters.command(command).rejected.add(1);
    }
    refuse(worker, &COMMANDS.why_not(args), reply);
}
