//! The subcommands of CLIENT for client-side caching.

use std::sync::Arc;

use super::client::either;
use crate::command::{Outcome, Refusal, integer};
use crate::resp::Reply;
use crate::server::audience;
use crate::server::audience::tracking::{Mode, Tracker};
use crate::server::dispatch::Request;
use crate::server::flags::SessionFlags;
use crate::server::session::Session;

/// Every write is compared with every prefix.
const MAX_PREFIXES: usize = 1024;

/// The options as they were given, before they are checked against each other.
struct Options {
    tracker: Tracker,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
}

fn parse_options(request: &Request) -> Outcome<Options> {
    let client = Arc::clone(&request.session.client);
    let mut tracker =
        Tracker { client, redirect: None, mode: Mode::Reads, prefixes: Vec::new(), no_loop: false };
    let (mut broadcast, mut opt_in, mut opt_out) = (false, false, false);
    let mut args = request.args_from(3);
    while let Some(option) = args.next() {
        match &option.to_ascii_lowercase()[..] {
            b"bcast" => broadcast = true,
            b"optin" => opt_in = true,
            b"optout" => opt_out = true,
            b"noloop" => tracker.no_loop = true,
            b"prefix" => tracker.prefixes.push(args.value()?.into()),
            b"redirect" => {
                let id = args.value()?;
                if tracker.redirect.is_some() {
                    return Err(Refusal::new("ERR A client can only redirect to a single other client"));
                }
                let target = request.server().clients.get(&(integer(id)? as u64));
                let target =
                    target.ok_or(Refusal::new("ERR The client ID you want redirect to does not exist"))?;
                tracker.redirect = Some(Arc::clone(&target));
            }
            _ => return Err(Refusal::SYNTAX),
        }
    }
    Ok(Options { tracker, broadcast, opt_in, opt_out })
}

impl Options {
    fn mode(&self, old: Option<Mode>) -> Outcome<Mode> {
        Err(Refusal::err(match (self.broadcast, self.opt_in, self.opt_out, old) {
            (false, ..) if !self.tracker.prefixes.is_empty() => {
                "PREFIX option requires BCAST mode to be enabled"
            }
            (broadcast, .., Some(old)) if broadcast != (old == Mode::Broadcast) => {
                "You can't switch BCAST mode on/off before disabling tracking for this client, and then \
                 re-enabling it with a different mode."
            }
            (true, false, false, _) => return Ok(Mode::Broadcast),
            (true, ..) => "OPTIN and OPTOUT are not compatible with BCAST",
            (_, true, true, _) => "You can't specify both OPTIN mode and OPTOUT mode",
            (_, true, _, Some(Mode::OptOut)) | (_, _, true, Some(Mode::OptIn)) => {
                "You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then \
                 re-enabling it with a different mode."
            }
            (_, true, ..) => return Ok(Mode::OptIn),
            (_, _, true, _) => return Ok(Mode::OptOut),
            _ => return Ok(Mode::Reads),
        }))
    }
}

/// Adds a client's earlier prefixes to its new ones. Giving none means every key.
fn merge_prefixes(new: &mut Vec<Box<[u8]>>, old: &[Box<[u8]>]) -> Outcome {
    if new.len() + old.len() > MAX_PREFIXES {
        return Err(Refusal::err(format_args!("A client can track at most {MAX_PREFIXES} prefixes")));
    }
    for (index, prefix) in new.iter().enumerate() {
        for (others, which) in [(old, "an existing"), (&new[index + 1..], "another provided")] {
            if let Some(other) =
                others.iter().find(|other| other.starts_with(prefix) || prefix.starts_with(other))
            {
                let (prefix, other) = (Refusal::echo(prefix), Refusal::echo(other));
                return Err(Refusal::err(format_args!(
                    "Prefix '{prefix}' overlaps with {which} prefix '{other}'. Prefixes for a single client \
                     must not overlap."
                )));
            }
        }
    }
    if new.is_empty() {
        new.push(Box::default());
    }
    new.extend_from_slice(old);
    new.sort();
    new.dedup();
    Ok(())
}

pub(super) fn tracking(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (options, tracking) = (parse_options(request)?, &request.server().audience.tracking);
    if either(request.args[2], "on", "off")? {
        let old = request.session.tracker.as_deref();
        let mut tracker = Tracker { mode: options.mode(old.map(|old| old.mode))?, ..options.tracker };
        if tracker.mode == Mode::Broadcast {
            merge_prefixes(&mut tracker.prefixes, old.map_or(&[], |old| &old.prefixes))?;
        }
        if !audience::join(request)? {
            return Ok(());
        }
        tracking.start(request.session, tracker);
    } else {
        tracking.stop(request.session);
    }
    reply.ok();
    Ok(())
}

pub(super) fn caching(request: &mut Request, reply: &mut Reply) -> Outcome {
    let tracker = request.session.tracker.as_ref().ok_or(Refusal::new(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT \
         mode enabled",
    ))?;
    let (mode, word, name) = if either(request.args[2], "yes", "no")? {
        (Mode::OptIn, "YES", "OPTIN")
    } else {
        (Mode::OptOut, "NO", "OPTOUT")
    };
    if tracker.mode != mode {
        return Err(Refusal::err(format_args!(
            "CLIENT CACHING {word} is only valid when tracking is enabled in {name} mode."
        )));
    }
    request.session.flags.insert(SessionFlags::CACHING);
    reply.ok();
    Ok(())
}

fn redirection(session: &Session) -> i64 {
    session
        .tracker
        .as_ref()
        .map_or(-1, |tracker| tracker.redirect.as_ref().map_or(0, |target| target.id as i64))
}

pub(super) fn getredir(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.integer(redirection(request.session));
    Ok(())
}

fn flag_names(tracker: &Tracker, is_marked: bool) -> Vec<&'static str> {
    let flags = [
        ("on", true),
        ("bcast", tracker.mode == Mode::Broadcast),
        ("optin", tracker.mode == Mode::OptIn),
        ("caching-yes", tracker.mode == Mode::OptIn && is_marked),
        ("optout", tracker.mode == Mode::OptOut),
        ("caching-no", tracker.mode == Mode::OptOut && is_marked),
        ("noloop", tracker.no_loop),
        ("broken_redirect", tracker.is_redirect_broken()),
    ];
    flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
}

pub(super) fn trackinginfo(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (tracker, is_marked) =
        (request.session.tracker.as_deref(), request.session.flags.contains(SessionFlags::CACHING));
    let flags = tracker.map_or(vec!["off"], |tracker| flag_names(tracker, is_marked));
    let prefixes = tracker.map_or(&[][..], |tracker| &tracker.prefixes);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("redirect");
    reply.integer(redirection(request.session));
    reply.bulk("prefixes");
    reply.array(prefixes.len());
    prefixes.iter().for_each(|prefix| reply.bulk(prefix));
    Ok(())
}
