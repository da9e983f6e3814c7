//! Commands on streams.
//!
//! What a command does may depend on the clock and on where chunks end, so the log gets its effects:
//! explicit ids, exact trims, and deliveries as XCLAIM (see `turn`).

mod claim;
mod entries;
mod feed;
mod groups;
mod ids;
mod info;
mod read;
#[cfg(test)]
mod tests;
mod turn;

use super::keys::help;
use super::{Call, Family, Handler, Keys, Outcome, Refusal, commands};
use crate::keyspace::Entry;
use crate::resp::Reply;
use crate::value::stream::{Group, StreamEntry, StreamId};
use crate::value::{Stored, Stream};

const SECOND: Keys = Keys::Range(2, 2, 1);

pub(super) const FAMILY: Family<Handler> = commands! { "stream":
    "xadd", -5, [WRITE DENYOOM FAST AT_BACK], Keys::FIRST, entries::xadd,
        "Appends an entry to a stream, and perhaps trims it.";
    "xtrim", -4, [WRITE], Keys::FIRST, entries::xtrim, "Removes a stream's oldest entries.";
    "xdel", -3, [WRITE FAST], Keys::FIRST, entries::xdel, "Removes entries by id.";
    "xsetid", -3, [WRITE DENYOOM FAST], Keys::FIRST, entries::xsetid, "Sets a stream's last id and counters.";
    "xlen", 2, [READONLY FAST], Keys::FIRST, read::xlen, "Counts a stream's entries.";
    "xrange", -4, [READONLY], Keys::FIRST, |call, reply| read::xrange(call, reply, false),
        "Gives the entries between two ids.";
    "xrevrange", -4, [READONLY AT_BACK], Keys::FIRST, |call, reply| read::xrange(call, reply, true),
        "Gives the entries between two ids, newest first.";
    "xread", -4, [READONLY BLOCKING AT_BACK], Keys::Custom(read::keys), read::xread,
        "Gives the entries after an id in several streams, or waits for some.";
    "xreadgroup", -7, [WRITE BLOCKING AT_BACK], Keys::Custom(read::keys), read::xreadgroup,
        "Delivers a group's new entries, or a consumer's pending ones.";
    "xack", -4, [WRITE FAST AT_FRONT], Keys::FIRST, groups::xack, "Acknowledges pending entries.";
    "xpending", -3, [READONLY], Keys::FIRST, info::xpending, "Describes a group's pending entries.";
    "xclaim", -6, [WRITE FAST AT_FRONT], Keys::FIRST, claim::xclaim, "Hands pending entries to a consumer.";
    "xautoclaim", -6, [WRITE FAST], Keys::FIRST, claim::xautoclaim,
        "Finds idle pending entries and hands them to a consumer.";
    "xgroup|create", -5, [WRITE DENYOOM], SECOND, groups::create, "Creates a consumer group.";
    "xgroup|setid", -5, [WRITE], SECOND, groups::setid, "Sets the id after which a group reads.";
    "xgroup|destroy", 4, [WRITE], SECOND, groups::destroy, "Removes a group.";
    "xgroup|createconsumer", 5, [WRITE DENYOOM], SECOND, groups::createconsumer,
        "Adds a consumer to a group.";
    "xgroup|delconsumer", 5, [WRITE], SECOND, groups::delconsumer,
        "Removes a consumer and forgets its pending entries.";
    "xgroup|help", 2, [LOADING STALE], Keys::None, help, "Lists these subcommands.";
    "xinfo|stream", -3, [READONLY], SECOND, info::stream, "Describes a stream.";
    "xinfo|groups", 3, [READONLY], SECOND, info::groups, "Describes a stream's groups.";
    "xinfo|consumers", 4, [READONLY], SECOND, info::consumers, "Describes a group's consumers.";
    "xinfo|help", 2, [LOADING STALE], Keys::None, help, "Lists these subcommands.";
};

/// A stream is never packed, so it can always be borrowed.
pub(super) fn as_stream(entry: Option<Entry<'_>>) -> Outcome<Option<&Stream>> {
    let stream = entry.map(|entry| entry.object().and_then(|object| Stream::from_object(object)));
    stream.map(|stream| stream.ok_or(Refusal::WRONG_TYPE)).transpose()
}

/// The group that arguments 1 and 2 name.
fn named_group<'c>(call: &'c mut Call) -> Outcome<&'c Group> {
    let (key, name) = (call.args[1], call.args[2]);
    let group = as_stream(call.read(1))?.and_then(|stream| stream.group(name));
    group.ok_or_else(|| no_such_key_or_group(key, name, ""))
}

fn no_such_key_or_group(key: &[u8], group: &[u8], context: &str) -> Refusal {
    let (key, group) = (Refusal::echo(key), Refusal::echo(group));
    Refusal::from(format!("NOGROUP No such key '{key}' or consumer group '{group}'{context}"))
}

fn no_such_group(key: &[u8], group: &[u8]) -> Refusal {
    let (key, group) = (Refusal::echo(key), Refusal::echo(group));
    Refusal::from(format!("NOGROUP No such consumer group '{group}' for key name '{key}'"))
}

/// A stream keeps its times unsigned.
fn now(call: &Call) -> u64 {
    call.txn.now().try_into().unwrap_or_default()
}

#[inline]
fn reply_id(reply: &mut Reply, id: StreamId) {
    reply.bulk(id.text());
}

fn reply_entry(reply: &mut Reply, entry: StreamEntry) {
    let fields = entry.fields();
    reply.array(2);
    reply_id(reply, entry.id);
    reply.array(fields.len() * 2);
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}

/// An array of whatever `write` makes of each item. Returns its length.
fn reply_each<T>(
    reply: &mut Reply,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) -> usize {
    let start = reply.mark();
    let len = items.into_iter().map(|item| write(reply, item)).count();
    reply.insert(start, |reply| reply.array(len));
    len
}
