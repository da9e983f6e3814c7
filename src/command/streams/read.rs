//! Reading entries: by range, after an id, or as a member of a group.

use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::time::Duration;

use smallvec::SmallVec;

use super::ids::{self, Ids};
use super::turn::{Member, Turn, take_turn};
use super::{as_stream, feed, no_such_key_or_group, reply_each, reply_entry, reply_id};
use crate::command::args::timeout_ms;
use crate::command::{Args, Block, Call, Outcome, Positions, Refusal, integer, is};
use crate::resp::Reply;
use crate::value::Kind;
use crate::value::stream::{Delivery, StreamEntry, StreamId};

pub(super) fn xlen(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(as_stream(call.read(1))?.map_or(0, |stream| stream.log.len()));
    Ok(())
}

pub(super) fn xrange(call: &mut Call, reply: &mut Reply, reversed: bool) -> Outcome {
    let (start, end) = if reversed { (3, 2) } else { (2, 3) };
    let (start, end) = (ids::start(call.args[start])?, ids::end(call.args[end])?);
    let (mut args, mut count) = (call.args_from(4), usize::MAX);
    while args.take_keyword("count") {
        count = integer(args.value()?)?.try_into().unwrap_or(0);
    }
    if args.next().is_some() {
        return Err(Refusal::SYNTAX);
    }
    match as_stream(call.read(1))?.map(|stream| stream.log.range(start, end)) {
        None => reply.array(0),
        Some(_) if count == 0 => reply.null_array(),
        Some(entries) if reversed => _ = reply_each(reply, entries.rev().take(count), reply_entry),
        Some(entries) => _ = reply_each(reply, entries.take(count), reply_entry),
    }
    Ok(())
}

/// The keys of XREAD and XREADGROUP: the first half of what follows STREAMS.
pub(super) fn keys(args: &[&[u8]]) -> Positions {
    let mut at = 1;
    while let Some(option) = args.get(at).filter(|option| !is(option, "streams")) {
        at += match option {
            _ if is(option, "group") => 3,
            _ if is(option, "noack") => 1,
            _ => 2,
        };
    }
    let start = args.len().min(at + 1);
    Positions { start, end: start.midpoint(args.len()), ..Positions::NONE }
}

/// The options of XREAD and XREADGROUP.
struct Reading<'a> {
    count: usize,
    /// With BLOCK, the timeout.
    block: Option<Option<Duration>>,
    member: Option<Member<'a>>,
    acknowledged: bool,
    /// Their ids follow them.
    keys: Range<usize>,
}

impl<'a> Reading<'a> {
    fn parse(call: &Call<'a, '_>, in_group: bool) -> Outcome<Self> {
        let only_in_group = |name| {
            Refusal::err(format_args!(
                "The {name} option is only supported by XREADGROUP. You called XREAD instead."
            ))
        };
        let Positions { start, end, .. } = keys(call.args);
        let mut reading =
            Reading { count: usize::MAX, block: None, member: None, acknowledged: false, keys: start..end };
        let mut args = call.args_from(1);
        loop {
            let option = args.value()?;
            if is(option, "streams") && !args.0.is_empty() {
                break;
            } else if is(option, "count") {
                let count = usize::try_from(integer(args.value()?)?).ok();
                reading.count = count.filter(|&count| count > 0).unwrap_or(usize::MAX);
            } else if is(option, "block") {
                reading.block = Some(timeout_ms(args.value()?, call.txn.now())?);
            } else if is(option, "group") {
                let member = Member { group: args.value()?, consumer: args.value()? };
                reading.member = Some(in_group.then_some(member).ok_or_else(|| only_in_group("GROUP"))?);
            } else if is(option, "noack") {
                reading.acknowledged = in_group.then_some(true).ok_or_else(|| only_in_group("NOACK"))?;
            } else {
                return Err(Refusal::SYNTAX);
            }
        }
        let Args(keys_and_ids) = args;
        if keys_and_ids.len() % 2 == 1 {
            let (name, newest) = (call.spec.name, if in_group { '>' } else { '$' });
            return Err(Refusal::err(format_args!(
                "Unbalanced '{name}' list of streams: for each stream key an ID or '{newest}' must be \
                 specified."
            )));
        }
        Ok(reading)
    }

    fn id_position(&self, key_position: usize) -> usize {
        key_position + self.keys.len()
    }

    /// Replies with the streams for which `write`, given the key's position, wrote something worth showing.
    /// If there are none, gives the wish to wait, if BLOCK asks for that.
    fn reply(
        &self,
        call: &mut Call,
        reply: &mut Reply,
        mut write: impl FnMut(&mut Call, &mut Reply, usize) -> Outcome<bool>,
    ) -> Outcome<Option<Box<Block>>> {
        let (start, mut shown) = (reply.mark(), 0);
        for position in self.keys.clone() {
            let before = reply.mark();
            if !reply.is_resp3() {
                reply.array(2);
            }
            reply.bulk(call.args[position]);
            if reply.is_cut() {
                return Ok(None);
            }
            if write(call, reply, position)? {
                shown += 1;
            } else {
                reply.rewind(before);
            }
        }
        if shown > 0 {
            reply.insert(start, |reply| if reply.is_resp3() { reply.map(shown) } else { reply.array(shown) });
            return Ok(None);
        }
        reply.null_array();
        let (keys, group) = (self.keys.clone(), self.member.as_ref().map(|member| member.group.into()));
        let block = |timeout| Block { keys, kind: Kind::Stream, timeout, retry_with: None, group };
        Ok(self.block.map(block).map(Box::new))
    }
}

pub(super) fn xread(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (reading, args) = (Reading::parse(call, false)?, call.args);
    let mut pinned = SmallVec::<[_; 4]>::new();
    call.block = reading.reply(call, reply, |call, reply, position| {
        let log = as_stream(call.read(position))?.map(|stream| &stream.log);
        let after = match args[reading.id_position(position)] {
            b"$" => {
                pinned.push((reading.id_position(position), log.map_or(StreamId::MIN, |log| log.last_id())));
                return Ok(false);
            }
            b"+" => log.and_then(|log| log.last_id().previous()).unwrap_or(StreamId::MIN),
            b">" => {
                return Err(Refusal::new(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
                     <consumer> option.",
                ));
            }
            id => ids::exact(id)?,
        };
        Ok(log.is_some_and(|log| reply_each(reply, log.after(after).take(reading.count), reply_entry) > 0))
    })?;
    if let Some(block) = call.block.as_mut().filter(|_| !pinned.is_empty()) {
        let retry = block.retry_with.insert(args.iter().map(|arg| arg.to_vec()).collect());
        pinned.into_iter().for_each(|(position, id)| retry[position] = id.text().to_vec());
    }
    Ok(())
}

/// Stands for `>`. In Redis the highest id does too.
const NEW_ENTRIES: StreamId = StreamId::MAX;

pub(super) fn xreadgroup(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (reading, args) = (Reading::parse(call, true)?, call.args);
    let member = reading.member.ok_or(Refusal::new("ERR Missing GROUP option for XREADGROUP"))?;
    let cursor = |position| {
        if as_stream(call.read(position))?.and_then(|stream| stream.group(member.group)).is_none() {
            return Err(no_such_key_or_group(
                args[position],
                member.group,
                " in XREADGROUP with GROUP option",
            ));
        }
        group_cursor(args[reading.id_position(position)])
    };
    let cursors = reading.keys.clone().map(cursor).collect::<Outcome<Ids>>()?;
    call.block = reading.reply(call, reply, |call, reply, position| {
        let mut shown = true;
        take_turn(call, position, member, |turn| match cursors[position - reading.keys.start] {
            NEW_ENTRIES => shown = deliver_new(turn, &reading, reply) > 0,
            after => repeat_pending(turn, after, reading.count, reply),
        })?;
        if reading.acknowledged && shown {
            feed::trim(call, position, &[])?;
        }
        Ok(shown)
    })?;
    Ok(())
}

fn group_cursor(arg: &[u8]) -> Outcome<StreamId> {
    match *arg {
        [b'>'] => Ok(NEW_ENTRIES),
        [sign @ (b'$' | b'+')] => Err(Refusal::err(format_args!(
            "The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
             consumer by specifying a proper ID, or use the > ID to get new messages. The {0} ID would just \
             return an empty result set.",
            char::from(sign)
        ))),
        _ => ids::exact(arg),
    }
}

/// Stops short of the limit on a reply, since what has been delivered cannot be taken back with it.
fn deliver_new(turn: &mut Turn, reading: &Reading, reply: &mut Reply) -> usize {
    /// More than the protocol adds to a string, or to an entry.
    const FRAMING_BYTES: usize = 64;
    let (mut room, mut first) = (reply.room(), true);
    let fits = |entry: &StreamEntry| {
        let fields = entry.fields().map(|(name, value)| name.len() + value.len() + FRAMING_BYTES);
        room = room.saturating_sub(fields.sum::<usize>() + FRAMING_BYTES);
        std::mem::take(&mut first) || room > 0
    };
    let entries = turn.log.after(turn.group.last_delivered).take(reading.count).take_while(fits);
    reply_each(reply, entries, |reply, entry| {
        turn.group.advance(entry.id, turn.log);
        if !reading.acknowledged {
            turn.deliver(entry.id, Delivery { at: turn.now, count: 1 });
        }
        reply_entry(reply, entry);
    })
}

fn repeat_pending(turn: &mut Turn, after: StreamId, count: usize, reply: &mut Reply) {
    let owed = turn
        .group
        .consumer(turn.consumer)
        .map(|consumer| consumer.pending().range((Excluded(after), Unbounded)));
    let owed: Ids = owed.into_iter().flatten().copied().take(count).collect();
    reply.array(owed.len());
    for id in owed {
        if let Some(entry) = turn.log.get(id) {
            let count = turn.group.pending()[&id].delivery.next_count();
            turn.repeat(id, Delivery { at: turn.now, count });
            reply_entry(reply, entry);
        } else {
            reply.array(2);
            reply_id(reply, id);
            reply.null_array();
        }
    }
}
