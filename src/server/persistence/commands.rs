//! Commands that save, and that wait for the disk.

use std::time::{Duration, Instant};

use super::{StopOptions, replies};
use crate::command::args::{at_least, timeout_ms};
use crate::command::{Family, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Claim, Modes};
use crate::persistence::{Begun, Position};
use crate::resp::Reply;
use crate::server::commands::SessionHandler;
use crate::server::dispatch::Request;
use crate::server::replication::{leave_stream, synced_replicas};
use crate::server::session::Park;

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "server":
    "save", 1, [ADMIN NOSCRIPT NO_MULTI], Keys::None, save,
        "Takes a snapshot and answers when it is on disk. Other clients are served meanwhile.";
    "bgsave", -1, [ADMIN NOSCRIPT], Keys::None, bgsave,
        "Starts a snapshot of this instant; or SCHEDULEs or CANCELs one.";
    "lastsave", 1, [LOADING STALE FAST], Keys::None, lastsave, "Gives the time of the last snapshot.";
    "bgrewriteaof", 1, [ADMIN NOSCRIPT], Keys::None, bgrewriteaof, "Starts a rewrite of the append-only log.";
    "waitaof", 4, [BLOCKING], Keys::None, waitaof,
        "Waits until earlier writes are synced to the log, here and on replicas.";
};

const ALREADY_SAVING: Refusal = Refusal::new("ERR Background save already in progress");
/// How often WAITAOF looks at what wakes nobody, such as a log that is still being made.
const WAITAOF_RECHECK: Duration = Duration::from_millis(20);

/// What a parked command of this family waits for.
#[derive(Clone, Copy)]
pub(in crate::server) enum Awaited {
    Save(u64),
    Sync { position: Position, offset: Option<u64>, deadline: Option<Instant> },
    Stop { failures: u64 },
}

/// `None` if the request has been parked.
fn begin_save(request: &mut Request) -> Outcome<Option<Begun>> {
    let (persistence, mut begun) = (&request.server().persistence, None);
    request.in_transaction(&Claim::exclusive(), |_, txn| {
        begun = Some(persistence.begin_save(txn));
        Ok(())
    })?;
    Ok(begun)
}

fn save(request: &mut Request, reply: &mut Reply) -> Outcome {
    let number = match request.session.awaited.take() {
        Some(Awaited::Save(number)) => number,
        _ => match begin_save(request)? {
            Some(Begun::Now(number)) => number,
            Some(Begun::AlreadySaving) => return Err(ALREADY_SAVING),
            Some(Begun::Busy) | None => return request.park(Park::shortly()),
        },
    };
    let Some(outcome) = request.server().persistence.outcome_of_save(number) else {
        request.session.awaited = Some(Awaited::Save(number));
        return request.park(Park::shortly());
    };
    outcome.map(|()| reply.ok()).map_err(Refusal::err)
}

fn bgsave(request: &mut Request, reply: &mut Reply) -> Outcome {
    let persistence = &request.server().persistence;
    let may_schedule = match request.args[1..] {
        [] => false,
        [option] if is(option, "schedule") => true,
        [option] if is(option, "cancel") => return cancel_save(request, reply),
        _ => return Err(Refusal::SYNTAX),
    };
    // The instant cannot fall inside a transaction.
    let is_inner = request.txn.is_some();
    let inner =
        || if persistence.status().save.started.is_some() { Begun::AlreadySaving } else { Begun::Busy };
    match if is_inner { Some(inner()) } else { begin_save(request)? } {
        None => {}
        Some(Begun::Now(_)) => reply.status("Background saving started"),
        Some(Begun::AlreadySaving) => return Err(ALREADY_SAVING),
        Some(Begun::Busy) if !is_inner && !may_schedule && persistence.status().is_rewriting => {
            return Err(Refusal::new(
                "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in \
                 order to schedule a BGSAVE whenever possible.",
            ));
        }
        Some(Begun::Busy) => {
            persistence.schedule_save();
            reply.status("Background saving scheduled");
        }
    }
    Ok(())
}

fn cancel_save(request: &mut Request, reply: &mut Reply) -> Outcome {
    match request.server().persistence.cancel_save() {
        job if job.started.is_some() => reply.status("Background saving cancelled"),
        job if job.is_scheduled => reply.status("Scheduled background saving cancelled"),
        _ => return Err(Refusal::new("ERR Background saving is currently not in progress or scheduled")),
    }
    Ok(())
}

fn lastsave(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.integer(request.server().persistence.status().saved_at / 1000);
    Ok(())
}

fn bgrewriteaof(request: &mut Request, reply: &mut Reply) -> Outcome {
    let persistence = &request.server().persistence;
    let status = persistence.status();
    if status.is_rewriting {
        return Err(Refusal::new("ERR Background append only file rewriting already in progress"));
    }
    persistence.schedule_rewrite();
    let must_wait = status.save.started.is_some() || request.txn.is_some();
    reply.status(format!(
        "Background append only file rewriting {}",
        if must_wait { "scheduled" } else { "started" }
    ));
    Ok(())
}

fn waitaof(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (server, awaited) = (request.server(), request.session.awaited.take());
    let wants_local = match integer(request.args[1])? {
        count @ (0 | 1) => count == 1,
        _ => return Err(Refusal::new("ERR value is out of range, value must between 0 and 1")),
    };
    let wanted_replicas = at_least(0, request.args[2], Refusal::NOT_POSITIVE)?;
    let timeout = timeout_ms(request.args[3], server.engine.now())?;
    if server.engine.modes().contains(Modes::REPLICA) {
        return Err(Refusal::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas \
             are just local and are not propagated.",
        ));
    }
    let has_log = request.config().appendonly;
    if wants_local && !has_log {
        return Err(Refusal::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    let (position, mut offset, deadline) = match awaited {
        Some(Awaited::Sync { position, offset, deadline }) => (position, offset, deadline),
        _ => (
            server.persistence.log().end(),
            None,
            timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        ),
    };
    let local =
        has_log && server.persistence.appender.is_synced(position, || replies::waker(request.session));
    let replicas = synced_replicas(server, &mut offset);
    let is_over = request.txn.is_some() || deadline.is_some_and(|deadline| deadline <= Instant::now());
    if !is_over && (wants_local && !local || replicas < wanted_replicas) {
        request.session.awaited = Some(Awaited::Sync { position, offset, deadline });
        let recheck = Instant::now() + WAITAOF_RECHECK;
        return request.park(Park::Wait(Some(deadline.map_or(recheck, |deadline| deadline.min(recheck)))));
    }
    reply.array(2);
    reply.count(local.into());
    reply.count(replicas);
    Ok(())
}

/// There is no reply unless it fails: the client sees the connection close once the server has stopped.
pub(in crate::server) fn shutdown(request: &mut Request, _: &mut Reply) -> Outcome {
    let mut options = StopOptions::default();
    for option in request.args_from(1) {
        match options.save {
            None | Some(true) if is(option, "save") => options.save = Some(true),
            None | Some(false) if is(option, "nosave") => options.save = Some(false),
            _ if is(option, "force") => options.force = true,
            _ if is(option, "now") => options.now = true,
            _ if is(option, "abort") && request.args.len() == 2 => {
                return Err(Refusal::new("ERR No shutdown in progress."));
            }
            _ => return Err(Refusal::SYNTAX),
        }
    }
    let mut stop = request.server().lifecycle.stop.lock();
    match request.session.awaited.take() {
        Some(Awaited::Stop { failures }) if failures == stop.1 => {}
        Some(Awaited::Stop { .. }) => return Err(Refusal::new("ERR Errors trying to SHUTDOWN. Check logs.")),
        _ => {
            stop.0 = options;
            request.server().request_stop().map_err(Refusal::err)?;
        }
    }
    request.session.awaited = Some(Awaited::Stop { failures: stop.1 });
    request.park(Park::shortly())
}

/// DEBUG RELOAD, which keeps everybody waiting as it does in Redis.
pub(in crate::server) fn reload(request: &mut Request, reply: &mut Reply) -> Outcome {
    let save = match request.args[2..] {
        [] => true,
        [option] if is(option, "nosave") => false,
        _ => return Err(Refusal::new("ERR DEBUG RELOAD only supports the NOSAVE option.")),
    };
    let (server, mut outcome) = (request.server(), None);
    request.in_transaction(&Claim::exclusive(), |_, txn| {
        outcome = server.persistence.reload(txn, save);
        if !save && matches!(outcome, Some(Ok(()))) {
            leave_stream(server, txn);
        }
        Ok(())
    })?;
    match outcome {
        Some(outcome) => outcome.map(|()| reply.ok()).map_err(Refusal::err),
        None if request.txn.is_some() => Err(ALREADY_SAVING),
        None => request.park(Park::shortly()),
    }
}
