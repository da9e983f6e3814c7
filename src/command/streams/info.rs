//! Describing streams, groups and pending entries.

use super::{as_stream, ids, named_group, no_such_group, now, reply_each, reply_entry, reply_id};
use crate::command::{Call, Outcome, Refusal, integer, is};
use crate::resp::Reply;
use crate::value::Stream;
use crate::value::stream::{Consumer, Delivery, Group, Log, StreamId};

/// How many items of each list XINFO STREAM FULL shows unless it is told.
const DEFAULT_FULL_COUNT: usize = 10;

fn existing<'c>(call: &'c mut Call) -> Outcome<&'c Stream> {
    as_stream(call.read(2))?.ok_or(Refusal::NO_SUCH_KEY)
}

/// Writes the name of a map's field, ready for its value.
fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn reply_number(reply: &mut Reply, number: Option<impl TryInto<i64>>) {
    match number {
        Some(number) => reply.integer(number.try_into().unwrap_or(i64::MAX)),
        None => reply.null(),
    }
}

pub(super) fn stream(call: &mut Call, reply: &mut Reply) -> Outcome {
    let args = call.args;
    let stream = existing(call)?;
    let full_count = match args[3..] {
        [] => None,
        [full] if is(full, "full") => Some(DEFAULT_FULL_COUNT),
        [full, option, count] if is(full, "full") && is(option, "count") => Some(match integer(count)? {
            0 => usize::MAX,
            count => count.try_into().unwrap_or(DEFAULT_FULL_COUNT),
        }),
        _ => return Err(Refusal::subcommand_syntax(args)),
    };

    let log = &stream.log;
    reply.map(if full_count.is_some() { 9 } else { 10 });
    field(reply, "length").count(log.len());
    // There is no radix tree here. Its keys are the chunks.
    field(reply, "radix-tree-keys").count(log.chunks().len());
    field(reply, "radix-tree-nodes").count(log.chunks().len() + 1);
    reply_id(field(reply, "last-generated-id"), log.last_id());
    reply_id(field(reply, "max-deleted-entry-id"), log.max_deleted_id);
    reply_number(field(reply, "entries-added"), Some(log.entries_added));
    reply_id(field(reply, "recorded-first-entry-id"), log.first_id());
    if let Some(count) = full_count {
        reply_each(field(reply, "entries"), log.chunks().flatten().take(count), reply_entry);
        reply_each(field(reply, "groups"), stream.groups(), |reply, (name, group)| {
            reply_full_group(reply, name, group, log, count);
        });
        return Ok(());
    }
    field(reply, "groups").count(stream.groups().len());
    for (name, entry) in [("first-entry", log.first()), ("last-entry", log.last())] {
        match entry {
            Some(entry) => reply_entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// Three fields.
fn reply_progress(reply: &mut Reply, group: &Group, log: &Log) {
    reply_id(field(reply, "last-delivered-id"), group.last_delivered);
    reply_number(field(reply, "entries-read"), group.entries_read);
    reply_number(field(reply, "lag"), group.lag(log));
}

fn reply_pending(reply: &mut Reply, id: StreamId, owner: Option<&[u8]>, time: u64, delivery: Delivery) {
    reply.array(3 + usize::from(owner.is_some()));
    reply_id(reply, id);
    owner.inspect(|owner| reply.bulk(owner));
    reply_number(reply, Some(time));
    reply_number(reply, Some(delivery.count));
}

fn reply_full_group(reply: &mut Reply, name: &[u8], group: &Group, log: &Log, count: usize) {
    reply.map(7);
    field(reply, "name").bulk(name);
    reply_progress(reply, group, log);
    field(reply, "pel-count").count(group.pending().len());
    reply_each(field(reply, "pending"), group.pending().iter().take(count), |reply, (&id, pending)| {
        reply_pending(reply, id, Some(&pending.owner), pending.delivery.at, pending.delivery);
    });
    reply_each(field(reply, "consumers"), group.consumers(), |reply, consumer| {
        reply.map(5);
        field(reply, "name").bulk(consumer.name());
        field(reply, "seen-time").integer(consumer.seen_at.cast_signed());
        field(reply, "active-time").integer(consumer.active_at.map_or(-1, u64::cast_signed));
        field(reply, "pel-count").count(consumer.pending().len());
        reply_each(field(reply, "pending"), consumer.pending().iter().take(count), |reply, id| {
            let delivery = group.pending()[id].delivery;
            reply_pending(reply, *id, None, delivery.at, delivery);
        });
    });
}

pub(super) fn groups(call: &mut Call, reply: &mut Reply) -> Outcome {
    let stream = existing(call)?;
    reply_each(reply, stream.groups(), |reply, (name, group)| {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending().len());
        reply_progress(reply, group, &stream.log);
    });
    Ok(())
}

pub(super) fn consumers(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (key, name, now) = (call.args[2], call.args[3], now(call));
    let group = existing(call)?.group(name).ok_or_else(|| no_such_group(key, name))?;
    let since = |time: u64| now.saturating_sub(time).cast_signed();
    reply_each(reply, group.consumers(), |reply, consumer| {
        reply.map(4);
        field(reply, "name").bulk(consumer.name());
        field(reply, "pending").count(consumer.pending().len());
        field(reply, "idle").integer(since(consumer.seen_at));
        field(reply, "inactive").integer(consumer.active_at.map_or(-1, since));
    });
    Ok(())
}

pub(super) fn xpending(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (min_idle_ms, rest) = match call.args[3..] {
        [] => return named_group(call).map(|group| reply_pending_summary(reply, group)),
        ref rest if !(3..=6).contains(&rest.len()) => return Err(Refusal::SYNTAX),
        [option, ms, ref rest @ ..] if is(option, "idle") => (integer(ms)?.try_into().unwrap_or(0), rest),
        ref rest => (0, rest),
    };
    let &[start, end, count, ref owner @ ..] = rest else { return Err(Refusal::SYNTAX) };
    let count = integer(count)?.try_into().unwrap_or(0);
    let (start, end, now) = (ids::start(start)?, ids::end(end)?, now(call));
    let group = named_group(call)?;

    let (mut of_group, mut of_consumer);
    let pending: &mut dyn Iterator<Item = _> = if let Some(owner) = owner.first() {
        let owed = group.consumer(owner).into_iter().flat_map(|consumer| consumer.pending().range(start..));
        of_consumer = owed.map(|id| (id, &group.pending()[id]));
        &mut of_consumer
    } else {
        of_group = group.pending().range(start..);
        &mut of_group
    };
    let idle = pending
        .take_while(|(id, _)| **id <= end)
        .filter(|(_, held)| held.delivery.idle_ms(now) >= min_idle_ms);
    reply_each(reply, idle.take(count), |reply, (&id, held)| {
        reply_pending(reply, id, Some(&held.owner), held.delivery.idle_ms(now), held.delivery);
    });
    Ok(())
}

fn reply_pending_summary(reply: &mut Reply, group: &Group) {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    for extreme in [pending.first_key_value(), pending.last_key_value()] {
        reply.bulk_or_null(extreme.map(|(id, _)| id.text()));
    }
    if pending.is_empty() {
        return reply.null_array();
    }
    let owing = group.consumers().filter(|consumer| !consumer.pending().is_empty());
    reply_each(reply, owing, |reply, consumer: &Consumer| {
        reply.array(2);
        reply.bulk(consumer.name());
        reply.bulk(itoa::Buffer::new().format(consumer.pending().len()));
    });
}
