//! One request's way from the checks to its handler.

pub(super) mod access;
mod admit;
pub(super) mod pause;
pub(super) mod pipeline;
mod request;
mod run;

use admit::{admit, make_room};
pub(super) use request::Request;
pub(super) use run::{execute, track};

use super::commands::{COMMANDS, transactions};
use super::flags::SessionFlags;
use super::net::limits;
use super::net::worker::Worker;
use super::session::Session;
use crate::command::{Flags, Outcome, Refusal};
use crate::resp::{Mark, Reply};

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

/// Applies CLIENT REPLY and CLIENT CACHING to a request that is over, and adds what it pushed to its own
/// client.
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
