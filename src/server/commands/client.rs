//! CLIENT and RESET: a connection's own state, and control over the others.

use super::connection::client_name;
use super::{SessionHandler, client_list, client_tracking, help, transactions};
use crate::command::args::timeout_ms;
use crate::command::{Family, Keys, Outcome, Refusal, commands, integer, is};
use crate::resp::{Protocol, Reply};
use crate::server::dispatch::Request;
use crate::server::dispatch::pause;
use crate::server::flags::SessionFlags;
use crate::server::observe::monitor;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "connection":
    "client|id", 2, [NOSCRIPT LOADING STALE], Keys::None, id, "Returns the connection's number.";
    "client|setname", 3, [NOSCRIPT LOADING STALE], Keys::None, setname, "Names the connection.";
    "client|getname", 2, [NOSCRIPT LOADING STALE], Keys::None, getname, "Returns the connection's name.";
    "client|setinfo", 4, [NOSCRIPT LOADING STALE], Keys::None, setinfo,
        "Notes the client library's name or version.";
    "client|info", 2, [NOSCRIPT LOADING STALE], Keys::None, client_list::info, "Describes the connection.";
    "client|list", -2, [ADMIN NOSCRIPT LOADING STALE], Keys::None, client_list::list,
        "Describes the connections that match filters.";
    "client|kill", -3, [ADMIN NOSCRIPT LOADING STALE], Keys::None, client_list::kill,
        "Closes the connections that match filters.";
    "client|unblock", -3, [ADMIN NOSCRIPT LOADING STALE], Keys::None, unblock,
        "Ends another connection's wait for a key or for replicas.";
    "client|reply", 3, [NOSCRIPT LOADING STALE NO_MULTI], Keys::None, reply_mode,
        "Turns replies on or off, or skips the next.";
    "client|no-evict", 3, [ADMIN NOSCRIPT LOADING STALE], Keys::None, no_evict,
        "Exempts the connection from maxmemory-clients.";
    "client|no-touch", 3, [NOSCRIPT LOADING STALE], Keys::None, no_touch,
        "Keeps the connection's commands from counting as uses of keys.";
    "client|pause", -3, [ADMIN NOSCRIPT LOADING STALE], Keys::None, begin_pause,
        "Holds back writes or all commands for a while.";
    "client|unpause", 2, [ADMIN NOSCRIPT LOADING STALE], Keys::None, end_pause, "Ends a pause.";
    "client|tracking", -3, [NOSCRIPT LOADING STALE], Keys::None, client_tracking::tracking,
        "Turns invalidation messages for client-side caching on or off.";
    "client|caching", 3, [NOSCRIPT LOADING STALE], Keys::None, client_tracking::caching,
        "Says whether the next command's keys are tracked.";
    "client|getredir", 2, [NOSCRIPT LOADING STALE], Keys::None, client_tracking::getredir,
        "Returns the connection that gets the invalidations.";
    "client|trackinginfo", 2, [NOSCRIPT LOADING STALE], Keys::None, client_tracking::trackinginfo,
        "Describes the connection's tracking.";
    "client|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
    "reset", 1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY NOT_QUEUED], Keys::None, reset,
        "Makes the connection as it was when new.";
};

/// Reads a word that is one of two.
pub(super) fn either(arg: &[u8], yes: &str, no: &str) -> Outcome<bool> {
    if is(arg, yes) || is(arg, no) { Ok(is(arg, yes)) } else { Err(Refusal::SYNTAX) }
}

fn id(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.count(request.session.client.id as usize);
    Ok(())
}

fn setname(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.session.name = client_name(request.args[2])?.to_vec();
    reply.ok();
    Ok(())
}

fn getname(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(Some(&request.session.name).filter(|name| !name.is_empty()));
    Ok(())
}

fn setinfo(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (attribute, value) = (Refusal::echo(request.args[2]), request.args[3]);
    let is_name = either(request.args[2], "lib-name", "lib-ver")
        .map_err(|_| Refusal::err(format_args!("Unrecognized option '{attribute}'")))?;
    client_name(value).map_err(|_| {
        Refusal::err(format_args!("{attribute} cannot contain spaces, newlines or special characters."))
    })?;
    let mut profile = request.session.client.profile.lock();
    let field = if is_name { &mut profile.library_name } else { &mut profile.library_version };
    *field = String::from_utf8_lossy(value).into_owned();
    reply.ok();
    Ok(())
}

fn unblock(request: &mut Request, reply: &mut Reply) -> Outcome {
    const BAD_REASON: Refusal = Refusal::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
    let is_error = match request.args[3..] {
        [reason] => either(reason, "error", "timeout").or(Err(BAD_REASON))?,
        _ => false,
    };
    let refusal = is_error.then_some(Refusal::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"));
    let (server, id) = (request.server(), integer(request.args[2])? as u64);
    reply.flag(
        server.audience.waiters.unblock(id, refusal.clone())
            || server.replication.waiting.unblock(id, refusal),
    );
    Ok(())
}

fn reply_mode(request: &mut Request, reply: &mut Reply) -> Outcome {
    let flags = &mut request.session.flags;
    if is(request.args[2], "skip") {
        flags.insert(SessionFlags::REPLY_SKIP);
    } else if either(request.args[2], "on", "off")? {
        flags.remove(SessionFlags::SILENT);
        reply.ok();
    } else {
        flags.insert(SessionFlags::REPLY_OFF);
    }
    Ok(())
}

fn no_evict(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.session.client.profile.lock().no_evict = either(request.args[2], "on", "off")?;
    reply.ok();
    Ok(())
}

fn no_touch(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.session.flags.set(SessionFlags::NO_TOUCH, either(request.args[2], "on", "off")?);
    reply.ok();
    Ok(())
}

fn begin_pause(request: &mut Request, reply: &mut Reply) -> Outcome {
    const BAD_MODE: Refusal = Refusal::new("ERR CLIENT PAUSE mode must be WRITE or ALL");
    let reads_too = match request.args[3..] {
        [mode] => either(mode, "all", "write").or(Err(BAD_MODE))?,
        _ => true,
    };
    if let Some(length) = timeout_ms(request.args[2], request.server().engine.now())? {
        pause::begin(request, length, reads_too)?;
    }
    if request.session.park.is_none() {
        reply.ok();
    }
    Ok(())
}

fn end_pause(request: &mut Request, reply: &mut Reply) -> Outcome {
    pause::end(request.server());
    reply.ok();
    Ok(())
}

fn reset(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (server, session) = (request.server(), &mut *request.session);
    transactions::end(server, session);
    server.audience.forget(&server.engine, session);
    monitor::leave(server, session);
    session.log_out(&request.worker.config());
    session.client.drain_pushes(reply);
    session.set_protocol(Protocol::Resp2, reply);
    session.flags.remove(SessionFlags::SILENT | SessionFlags::NO_TOUCH);
    session.client.profile.lock().no_evict = false;
    (session.db, session.name) = (0, Vec::new());
    reply.status("RESET");
    Ok(())
}
