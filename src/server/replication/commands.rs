//! The commands that set up replication.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::link::Phase;
use super::replica::{Introduction, Replica};
use super::sender::{self, Opening};
use super::{info, role, wait};
use crate::command::{Family, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::Claim;
use crate::rdb::RdbFormat;
use crate::resp::Reply;
use crate::server::commands::SessionHandler;
use crate::server::dispatch::Request;
use crate::server::flags::SessionFlags;
use crate::server::session::Park;
use crate::text::{parse_i64, parse_u64};

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "server":
    "replicaof", 3, [ADMIN NOSCRIPT LOADING STALE EXCLUSIVE], Keys::None, replicaof,
        "Follows a primary, or with NO ONE becomes one.";
    "slaveof", 3, [ADMIN NOSCRIPT LOADING STALE EXCLUSIVE], Keys::None, replicaof, "The same as REPLICAOF.";
    "role", 1, [NOSCRIPT LOADING STALE FAST], Keys::None, info::role,
        "Gives the server's role, offset and replicas.";
    "wait", 3, [BLOCKING], Keys::None, wait::wait,
        "Waits until replicas have acknowledged the writes so far.";
    "replconf", -1, [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY], Keys::None, replconf,
        "For replicas: describes the replica or acknowledges an offset.";
    "psync", -3, [ADMIN NOSCRIPT NO_MULTI], Keys::None, psync,
        "For replicas: asks for the stream from an offset.";
    "sync", 1, [ADMIN NOSCRIPT NO_MULTI], Keys::None, sync, "Asks for a snapshot and then the stream.";
};

/// Each has a thread.
const MAX_REPLICAS: usize = 256;
const MAX_HOST_BYTES: usize = 255;

/// It must stay one field of a line of INFO.
fn host(arg: &[u8]) -> Outcome<String> {
    let is_plain = arg.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-_%".contains(byte));
    if is_plain && (1..=MAX_HOST_BYTES).contains(&arg.len()) {
        Ok(String::from_utf8_lossy(arg).into())
    } else {
        Err(Refusal::new("ERR Invalid host name or address"))
    }
}

fn port(arg: &[u8]) -> Option<u16> {
    parse_i64(arg)?.try_into().ok()
}

fn replicaof(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (server, args) = (&request.worker.server, request.args);
    let primary = if is(args[1], "no") && is(args[2], "one") {
        None
    } else {
        Some((host(args[1])?, port(args[2]).ok_or(Refusal::new("ERR Invalid master port"))?))
    };
    request.in_transaction(&Claim::exclusive(), |_, txn| {
        match (server.replication.link(), primary) {
            (Some(link), Some(primary)) if link.primary == primary => {
                reply.status("OK Already connected to specified master");
                return Ok(());
            }
            (_, Some(primary)) => role::follow(server, txn, primary).map_err(Refusal::err)?,
            (Some(_), None) => role::promote(server, txn),
            (None, None) => {}
        }
        reply.ok();
        Ok(())
    })
}

fn introduce(introduction: &mut Introduction, option: &[u8], value: &[u8]) -> Outcome {
    match &option.to_ascii_lowercase()[..] {
        b"listening-port" => introduction.port = port(value).ok_or(Refusal::NOT_AN_INTEGER)?,
        b"ip-address" => introduction.host = Some(host(value)?),
        b"rdb-only" => introduction.wants_only_snapshot = integer(value)? != 0,
        b"capa" if is(value, "eof") => introduction.takes_marks = true,
        b"capa" if is(value, "psync2") => introduction.takes_new_ids = true,
        // Redis tells no version, but only Redis 8 and later offer this.
        b"capa" if is(value, "rdb-channel-repl") => introduction.format = Some(RdbFormat::Redis8),
        b"capa" => {}
        b"version" => {
            let major = value.split(|&byte| byte == b'.').next().and_then(parse_i64);
            let major = major.ok_or(Refusal::new("ERR Unrecognized version format"))?;
            introduction.format = Some(if major >= 9 { RdbFormat::Valkey9 } else { RdbFormat::Redis7 });
        }
        _ => {
            return Err(Refusal::err(format_args!(
                "Unrecognized REPLCONF option: {}",
                Refusal::echo(option)
            )));
        }
    }
    Ok(())
}

/// ACK and GETACK get no reply.
fn replconf(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (pairs, []) = request.args[1..].as_chunks() else { return Err(Refusal::SYNTAX) };
    for &[option, value] in pairs {
        if is(option, "ack") || is(option, "getack") {
            if let (Some(replica), Some(offset)) = (&request.session.peer.replica, parse_u64(value)) {
                let synced = pairs
                    .iter()
                    .find(|[option, _]| is(option, "fack"))
                    .and_then(|[_, value]| parse_u64(value));
                // Without a file, Redis says 0.
                replica.acknowledge(offset, synced.filter(|&offset| offset > 0));
                request.server().replication.waiting.wake_all();
            } else if request.txn.is_some() {
                reply.ok();
            }
            return Ok(());
        }
        introduce(request.session.peer.introduction.get_or_insert_default(), option, value)?;
    }
    reply.ok();
    Ok(())
}

fn psync(request: &mut Request, reply: &mut Reply) -> Outcome {
    if request.args.len() > 3 {
        return Err(Refusal::SYNTAX);
    }
    // It names the first byte that it lacks, counting from 1.
    let offset = u64::try_from(integer(request.args[2])?).ok().and_then(|next| next.checked_sub(1));
    attach(request, reply, offset.map(|offset| (request.args[1], offset)), Opening::Full)
}

fn sync(request: &mut Request, reply: &mut Reply) -> Outcome {
    attach(request, reply, None, Opening::Plain)
}

/// Hands the sending side of the connection to a thread of its own, which also answers the request.
fn attach(request: &mut Request, reply: &Reply, has: Option<(&[u8], u64)>, otherwise: Opening) -> Outcome {
    let server = &request.worker.server;
    let replication = &server.replication;
    if reply.len() > 0 {
        return request.park(Park::next_turn());
    }
    if replication.link().is_some_and(|link| link.phase() != Phase::Up) {
        return Err(Refusal::new("NOMASTERLINK Can't SYNC while not connected with my master"));
    }
    if replication.backlog.replicas().len() >= MAX_REPLICAS {
        return Err(Refusal::err(format_args!("a server can have at most {MAX_REPLICAS} replicas")));
    }
    let session = &mut *request.session;
    let introduction = *session.peer.introduction.take().unwrap_or_default();
    let replica = Arc::new(Replica::new(Arc::clone(&session.client), introduction));
    let id = replication.backlog.attach(&replica, has);
    let counter = if id.is_some() { &replication.partial_syncs } else { &replication.full_syncs };
    counter.fetch_add(1, SeqCst);
    replication.refused_partial_syncs.fetch_add(u64::from(has.is_some() && id.is_none()), SeqCst);
    session.flags.insert(SessionFlags::REPLICA | SessionFlags::REPLY_OFF);
    if let Err(error) = sender::start(server, &replica, id.map_or(otherwise, Opening::Continue)) {
        replica.close(error);
    }
    session.peer.replica = Some(replica);
    Ok(())
}
