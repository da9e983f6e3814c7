//! Commands about the connection itself.

use super::SessionHandler;
use crate::command::args::small_integer;
use crate::command::{Family, Keys, Outcome, Refusal, commands, is};
use crate::keyspace::Modes;
use crate::resp::{Protocol, Reply};
use crate::server::dispatch::Request;
use crate::server::dispatch::access;
use crate::server::flags::SessionFlags;
use crate::text::parse_i64;

/// The Redis release whose commands and replies clients may expect. Several refuse to work with less.
pub(in crate::server) const REDIS_VERSION: &str = "7.4.0";

pub(super) const FAMILY: Family<SessionHandler> = commands! { "connection":
    "ping", -1, [FAST], Keys::None, ping, "Answers PONG, or with its argument.";
    "echo", 2, [LOADING STALE FAST], Keys::None, echo, "Answers with its argument.";
    "select", 2, [LOADING STALE FAST], Keys::None, select, "Changes the connection's database.";
    "hello", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY], Keys::None, hello,
        "Chooses the protocol version and describes the server.";
    "quit", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY NOT_QUEUED], Keys::None, quit,
        "Closes the connection.";
};

fn ping(request: &mut Request, reply: &mut Reply) -> Outcome {
    let is_listening = request.session.flags.contains(SessionFlags::SUBSCRIBED) && !reply.is_resp3();
    match request.args[1..] {
        [] | [_] if is_listening => {
            reply.array(2);
            reply.bulk("pong");
            reply.bulk(request.args.get(1).copied().unwrap_or_default());
        }
        [] => reply.raw(b"+PONG\r\n"),
        [message] => reply.bulk(message),
        _ => return Err(Refusal::arity("ping")),
    }
    Ok(())
}

fn echo(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.bulk(request.args[1]);
    Ok(())
}

fn select(request: &mut Request, reply: &mut Reply) -> Outcome {
    let index = usize::try_from(small_integer(request.args[1])?).or(Err(Refusal::NO_SUCH_DATABASE))?;
    request.session.db = request.server().engine.database(index)?;
    reply.ok();
    Ok(())
}

/// A name must stay one word in CLIENT LIST.
pub(super) fn client_name(name: &[u8]) -> Outcome<&[u8]> {
    const REFUSAL: Refusal =
        Refusal::new("ERR Client names cannot contain spaces, newlines or special characters.");
    if name.iter().all(u8::is_ascii_graphic) { Ok(name) } else { Err(REFUSAL) }
}

fn hello(request: &mut Request, reply: &mut Reply) -> Outcome {
    let mut args = request.args_from(1);
    let protocol = match args.next().map(parse_i64) {
        None => request.session.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Refusal::new("NOPROTO unsupported protocol version")),
        Some(None) => return Err(Refusal::new("ERR Protocol version is not an integer or out of range")),
    };
    let (mut name, mut login) = (None, None);
    while let Some(option) = args.next() {
        match args.next() {
            Some(value) if is(option, "setname") => name = Some(client_name(value)?),
            Some(user) if is(option, "auth") && !args.0.is_empty() => login = Some((user, args.value()?)),
            _ => {
                return Err(Refusal::err(format_args!(
                    "Syntax error in HELLO option '{}'",
                    Refusal::echo(option)
                )));
            }
        }
    }
    access::log_in_with_hello(request, login)?;
    if let Some(name) = name {
        request.session.name = name.to_vec();
    }
    request.session.set_protocol(protocol, reply);

    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.count(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.count(request.session.client.id as usize);
    let mode = if request.config().cluster_enabled { "cluster" } else { "standalone" };
    let role = if request.server().engine.modes().contains(Modes::REPLICA) { "replica" } else { "master" };
    ["mode", mode, "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn quit(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.session.closing = true;
    reply.ok();
    Ok(())
}
