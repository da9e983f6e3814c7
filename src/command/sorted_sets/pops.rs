//! Taking members from either end. Every form is logged as ZPOPMIN or ZPOPMAX of the key that gave.

use std::ops::Range;

use super::ranges::part;
use super::{Layout, Side, event};
use crate::command::args::{at_least, multi_pop_options, timeout_seconds};
use crate::command::{Call, Outcome, Refusal, is};
use crate::resp::Reply;
use crate::value::sorted_set::Iter;
use crate::value::{Collection, Kind, SortedSet};

/// Pops up to `count` members, which `show` sees first. Returns whether there were any.
fn pop(call: &mut Call, key: usize, from: Side, count: usize, show: impl FnOnce(Iter)) -> Outcome<bool> {
    let name = if from == Side::Low { "zpopmin" } else { "zpopmax" };
    let popped = call.write(key).modify(|set: &mut SortedSet, edit| {
        let ranks = part(0..set.len(), 0..count, from);
        if !ranks.is_empty() {
            show(set.view().range(ranks.clone()));
            set.remove_range(ranks.clone());
            edit.raise(event(name));
        }
        ranks.len()
    })?;
    if popped > 0 && call.txn.is_journaled() {
        call.log(&[name.as_bytes(), call.args[key], itoa::Buffer::new().format(popped).as_bytes()]);
    }
    Ok(popped > 0)
}

pub(super) fn zpop(call: &mut Call, reply: &mut Reply, from: Side) -> Outcome {
    let (count, layout) = match call.args[2..] {
        [] => (1, Layout::Alternating),
        [count] => (at_least(0, count, Refusal::NOT_POSITIVE)?, Layout::of(reply, true)),
        _ => return Err(Refusal::SYNTAX),
    };
    if !pop(call, 1, from, count, |members| layout.write(reply, members, from))? {
        reply.array(0);
    }
    Ok(())
}

pub(super) fn bzpop(call: &mut Call, reply: &mut Reply, from: Side) -> Outcome {
    let (args, keys) = (call.args, 1..call.args.len() - 1);
    let timeout = timeout_seconds(args[keys.end], call.txn.now())?;
    for key in keys.clone() {
        let show = |members: Iter| {
            reply.array(3);
            reply.bulk(args[key]);
            members.for_each(|scored| Layout::Alternating.put(reply, scored));
        };
        if pop(call, key, from, 1, show)? {
            return Ok(());
        }
    }
    reply.null_array();
    call.wait_for(Kind::SortedSet, keys, timeout);
    Ok(())
}

fn side(arg: &[u8]) -> Outcome<Side> {
    match arg {
        _ if is(arg, "min") => Ok(Side::Low),
        _ if is(arg, "max") => Ok(Side::High),
        _ => Err(Refusal::SYNTAX),
    }
}

pub(super) fn zmpop(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (keys, from, count) = multi_pop_options(call.args, 1, side)?;
    pop_first(call, reply, keys, from, count).map(drop)
}

pub(super) fn bzmpop(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (keys, from, count) = multi_pop_options(call.args, 2, side)?;
    let timeout = timeout_seconds(call.args[1], call.txn.now())?;
    if !pop_first(call, reply, keys.clone(), from, count)? {
        call.wait_for(Kind::SortedSet, keys, timeout);
    }
    Ok(())
}

/// Replies as ZMPOP does, and returns whether any key had members.
fn pop_first(
    call: &mut Call,
    reply: &mut Reply,
    keys: Range<usize>,
    from: Side,
    count: usize,
) -> Outcome<bool> {
    for key in keys {
        let name = call.args[key];
        let show = |members: Iter| {
            reply.array(2);
            reply.bulk(name);
            Layout::Pairs.write(reply, members, from);
        };
        if pop(call, key, from, count, show)? {
            return Ok(true);
        }
    }
    reply.null_array();
    Ok(false)
}
