//! Managing consumer groups, and acknowledging entries.

use super::{feed, ids, no_such_group};
use crate::command::{Call, Outcome, Refusal, integer, is};
use crate::keyspace::{Edit, EventClass};
use crate::resp::Reply;
use crate::value::Stream;
use crate::value::stream::{Group, Log};

/// What follows the id in XGROUP CREATE and SETID.
#[derive(Default)]
struct Options {
    make_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(call: &Call, creating: bool) -> Outcome<Options> {
        let (mut args, mut options) = (call.args_from(5), Options::default());
        while let Some(option) = args.next() {
            if creating && is(option, "mkstream") {
                options.make_stream = true;
            } else if is(option, "entriesread") && !args.0.is_empty() {
                options.entries_read = match integer(args.value()?)? {
                    ..-1 => return Err(Refusal::new("ERR value for ENTRIESREAD must be positive or -1")),
                    read => read.try_into().ok(),
                };
            } else {
                return Err(Refusal::subcommand_syntax(call.args));
            }
        }
        Ok(options)
    }
}

/// Changes the stream that an XGROUP subcommand names.
fn change_stream<R>(
    call: &mut Call,
    may_create: bool,
    change: impl FnOnce(&mut Stream, &mut Edit) -> Outcome<R>,
) -> Outcome<R> {
    let mut slot = call.write(2);
    if !slot.exists() && !may_create {
        return Err(Refusal::new(
            "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
             the MKSTREAM option to create an empty stream automatically.",
        ));
    }
    slot.modify(change)?
}

/// Changes the group that an XGROUP subcommand names.
fn change_group<R>(call: &mut Call, change: impl FnOnce(&mut Group, &Log, &mut Edit) -> R) -> Outcome<R> {
    let (key, name) = (call.args[2], call.args[3]);
    change_stream(call, false, |stream, edit| {
        stream
            .update_group(name, |group, log| change(group, log, edit))
            .ok_or_else(|| no_such_group(key, name))
    })
}

pub(super) fn create(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (options, args) = (Options::parse(call, true)?, call.args);
    reply.ok();
    change_stream(call, options.make_stream, |stream, edit| {
        let id = match args[4] {
            _ if args.len() > 8 => return Err(Refusal::subcommand_syntax(args)),
            b"$" => stream.log.last_id(),
            id => ids::exact(id)?,
        };
        if !stream.add_group(args[3], Group::new(id, options.entries_read)) {
            return Err(Refusal::new("BUSYGROUP Consumer Group name already exists"));
        }
        edit.raise(EventClass::Stream.event("xgroup-create"));
        Ok(())
    })
}

pub(super) fn setid(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (options, args) = (Options::parse(call, false)?, call.args);
    reply.ok();
    change_group(call, |group, log, edit| {
        group.last_delivered = match args[4] {
            _ if args.len() > 7 => return Err(Refusal::subcommand_syntax(args)),
            b"$" => log.last_id(),
            id => ids::or_extreme(id, 0)?,
        };
        group.entries_read = options.entries_read;
        edit.raise(EventClass::Stream.event("xgroup-setid"));
        Ok(())
    })?
}

pub(super) fn destroy(call: &mut Call, reply: &mut Reply) -> Outcome {
    let name = call.args[3];
    let removed = change_stream(call, false, |stream, edit| {
        Ok(stream.remove_group(name).inspect(|_| edit.raise(EventClass::Stream.event("xgroup-destroy"))))
    })?;
    reply.flag(removed.is_some());
    if removed.is_none() {
        return Ok(());
    }
    call.log(call.args);
    feed::trim(call, 2, &[])
}

pub(super) fn createconsumer(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (name, now) = (call.args[4], super::now(call));
    change_group(call, |group, _, edit| {
        let added = group.add_consumer(name, now, None);
        if added {
            edit.raise(EventClass::Stream.event("xgroup-createconsumer"));
        }
        reply.flag(added);
    })
}

pub(super) fn delconsumer(call: &mut Call, reply: &mut Reply) -> Outcome {
    let name = call.args[4];
    change_group(call, |group, _, edit| {
        let owed = group.remove_consumer(name);
        if owed.is_some() {
            edit.raise(EventClass::Stream.event("xgroup-delconsumer"));
        }
        reply.count(owed.unwrap_or(0));
    })
}

pub(super) fn xack(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (name, ids) = (call.args[2], &call.args[3..]);
    let acknowledged = call.write(1).modify(|stream: &mut Stream, edit| {
        stream.update_group(name, |group, _| {
            let mut ids = ids::all_exact(ids)?;
            ids.retain(|id| group.acknowledge(*id));
            if !ids.is_empty() {
                edit.quietly();
            }
            Outcome::Ok(ids)
        })
    })?;
    let acknowledged = acknowledged.transpose()?.unwrap_or_default();
    reply.count(acknowledged.len());
    if acknowledged.is_empty() {
        return Ok(());
    }
    call.log(call.args);
    feed::trim(call, 1, &acknowledged)
}
