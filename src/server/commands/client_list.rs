//! CLIENT INFO, LIST and KILL, and the filters that the last two share.

use std::sync::Arc;

use super::client::either;
use crate::command::{Args, Outcome, Refusal, is};
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::session::client::Client;
use crate::server::session::profile::Profile;
use crate::text::parse_i64;

type Filter<'a> = Box<dyn Fn(&Client, &Profile) -> bool + 'a>;

fn positive(arg: &[u8], what: &str) -> Outcome<u64> {
    match parse_i64(arg) {
        Some(number @ 1..) => Ok(number as u64),
        Some(_) => Err(Refusal::err(format_args!("{what} should be greater than 0"))),
        None => Err(Refusal::err(format_args!("{what} is not an integer or out of range"))),
    }
}

fn id_filter<'a>(args: &mut Args) -> Outcome<Filter<'a>> {
    let mut ids = Vec::new();
    while let Some(id) = args.0.first().filter(|arg| parse_i64(arg).is_some()) {
        ids.push(positive(id, "client-id")?);
        args.next();
    }
    ids.sort_unstable();
    if ids.is_empty() {
        return Err(Refusal::SYNTAX);
    }
    Ok(Box::new(move |client, _| ids.binary_search(&client.id).is_ok()))
}

fn type_filter<'a>(name: &[u8]) -> Outcome<Filter<'a>> {
    let kind = match &name.to_ascii_lowercase()[..] {
        b"normal" => "normal",
        b"pubsub" => "pubsub",
        b"replica" | b"slave" => "replica",
        b"primary" | b"master" => "primary",
        _ => return Err(Refusal::err(format_args!("Unknown client type '{}'", Refusal::echo(name)))),
    };
    Ok(Box::new(move |_, profile| profile.kind() == kind))
}

fn filter<'a>(option: &[u8], value: &'a [u8]) -> Outcome<Filter<'a>> {
    Ok(match &option.to_ascii_lowercase()[..] {
        b"type" => type_filter(value)?,
        b"addr" => Box::new(move |client, _| client.peer.to_string().as_bytes() == value),
        b"laddr" => Box::new(move |client, _| client.local.to_string().as_bytes() == value),
        b"name" => Box::new(move |_, profile| profile.name == value),
        b"user" if value == b"default" => Box::new(|_, _| true),
        b"user" => return Err(Refusal::err(format_args!("No such user '{}'", Refusal::echo(value)))),
        b"maxage" => {
            let seconds = positive(value, "maxage")?;
            Box::new(move |_, profile| profile.connected.elapsed().as_secs() >= seconds)
        }
        b"idle" => {
            let seconds = positive(value, "idle")?;
            Box::new(move |_, profile| profile.active.elapsed().as_secs() >= seconds)
        }
        _ => return Err(Refusal::SYNTAX),
    })
}

/// The clients that pass all the filters in `args`, oldest first.
fn select(request: &Request, mut args: Args, mut skips_caller: bool) -> Outcome<Vec<Arc<Client>>> {
    let mut filters = Vec::new();
    while let Some(option) = args.next() {
        if is(option, "id") {
            filters.push(id_filter(&mut args)?);
        } else if is(option, "skipme") {
            skips_caller = either(args.value()?, "yes", "no")?;
        } else {
            filters.push(filter(option, args.value()?)?);
        }
    }
    let caller = &request.session.client;
    caller.profile.lock().update(request.session);
    let mut clients: Vec<_> = request.server().clients.iter().map(|client| Arc::clone(&client)).collect();
    clients.retain(|client| {
        let is_skipped = client.is_killed() || skips_caller && client.id == caller.id;
        !is_skipped && filters.iter().all(|filter| filter(client, &client.profile.lock()))
    });
    clients.sort_unstable_by_key(|client| client.id);
    Ok(clients)
}

fn describe(clients: &[Arc<Client>], reply: &mut Reply) -> Outcome {
    let mut text = String::new();
    clients.iter().for_each(|client| client.profile.lock().describe(client, &mut text));
    reply.verbatim(text);
    Ok(())
}

pub(super) fn info(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.session.client.profile.lock().update(request.session);
    describe(std::slice::from_ref(&request.session.client), reply)
}

pub(super) fn list(request: &mut Request, reply: &mut Reply) -> Outcome {
    describe(&select(request, request.args_from(2), false)?, reply)
}

pub(super) fn kill(request: &mut Request, reply: &mut Reply) -> Outcome {
    let victims = if let [address] = request.args[2..] {
        let victims = select(request, Args(&[b"addr", address]), false)?;
        victims.first().ok_or(Refusal::new("ERR No such client"))?;
        reply.ok();
        victims
    } else {
        select(request, request.args_from(2), true).inspect(|victims| reply.count(victims.len()))?
    };
    for victim in victims {
        if victim.id == request.session.client.id {
            request.session.closing = true;
        } else {
            victim.kill();
        }
    }
    Ok(())
}
