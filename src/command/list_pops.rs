//! Commands that take elements off lists. A blocking one is logged as the plain command that it amounted to.

use std::ops::Range;

use smallvec::SmallVec;

use super::args::{at_least, multi_pop_options, timeout_seconds};
use super::lists::push_event;
use super::{Call, Family, Handler, Keys, Outcome, Refusal, commands, is};
use crate::keyspace::{Edit, Event, EventClass};
use crate::resp::Reply;
use crate::value::{Collection, End, Kind, List, ListView};

const ALL_BUT_LAST: Keys = Keys::Range(1, -2, 1);

pub(super) const FAMILY: Family<Handler> = commands! { "list":
    "lpop", -2, [WRITE FAST AT_FRONT], Keys::FIRST, |call, reply| pop(call, reply, End::Front),
        "Takes elements from a list's head.";
    "rpop", -2, [WRITE FAST AT_BACK], Keys::FIRST, |call, reply| pop(call, reply, End::Back),
        "Takes elements from a list's tail.";
    "blpop", -3, [WRITE BLOCKING AT_FRONT], ALL_BUT_LAST, |call, reply| blocking_pop(call, reply, End::Front),
        "Takes the head of the first list that has one, or waits.";
    "brpop", -3, [WRITE BLOCKING AT_BACK], ALL_BUT_LAST, |call, reply| blocking_pop(call, reply, End::Back),
        "Takes the tail of the first list that has one, or waits.";
    "lmpop", -4, [WRITE AT_FRONT AT_BACK], Keys::Counted(1, 1), lmpop,
        "Takes elements from the first list that has any.";
    "blmpop", -5, [WRITE BLOCKING AT_FRONT AT_BACK], Keys::Counted(2, 1), blmpop,
        "Takes elements from the first list that has any, or waits.";
    "lmove", 5, [WRITE DENYOOM AT_FRONT AT_BACK], Keys::FIRST_TWO,
        |call, reply| lmove(call, reply, ends(call)?).map(drop),
        "Moves an element from one list to another.";
    "rpoplpush", 3, [WRITE DENYOOM AT_FRONT AT_BACK], Keys::FIRST_TWO,
        |call, reply| lmove(call, reply, TAIL_TO_HEAD).map(drop),
        "Moves one list's tail to another's head.";
    "blmove", 6, [WRITE DENYOOM BLOCKING AT_FRONT AT_BACK], Keys::FIRST_TWO,
        |call, reply| blocking_move(call, reply, ends(call)?),
        "Moves an element from one list to another, or waits.";
    "brpoplpush", 4, [WRITE DENYOOM BLOCKING AT_FRONT AT_BACK], Keys::FIRST_TWO,
        |call, reply| blocking_move(call, reply, TAIL_TO_HEAD),
        "Moves one list's tail to another's head, or waits.";
};

const TAIL_TO_HEAD: (End, End) = (End::Back, End::Front);

fn end(arg: &[u8]) -> Outcome<End> {
    [End::Front, End::Back].into_iter().find(|end| is(arg, end.keyword())).ok_or(Refusal::SYNTAX)
}

fn ends(call: &Call) -> Outcome<(End, End)> {
    Ok((end(call.args[3])?, end(call.args[4])?))
}

/// Its name is also that of the command.
fn pop_event(end: End) -> Event {
    EventClass::List.event(if end == End::Front { "lpop" } else { "rpop" })
}

/// Replies with up to `count` elements as it takes them, after what `header` writes for their number.
/// Returns that number, or `None` for a missing list.
#[inline]
fn take(
    call: &mut Call,
    reply: &mut Reply,
    key: usize,
    (end, count): (End, usize),
    header: impl FnOnce(&mut Reply, usize),
) -> Outcome<Option<usize>> {
    Ok(call.write(key).modify(|list: &mut List, edit| {
        let view = Some(list.view()).filter(|view| view.len() > 0)?;
        let taken = count.min(view.len());
        header(reply, taken);
        match end {
            _ if taken == 1 => reply.bulk_or_null(view.outermost(end)),
            End::Front => view.range(view.span(end, taken)).for_each(|element| reply.bulk(element)),
            End::Back => view.range(view.span(end, taken)).rev().for_each(|element| reply.bulk(element)),
        }
        list.trim(end, taken);
        edit.raise_if(taken > 0, pop_event(end));
        Some(taken)
    })?)
}

#[inline]
fn pop(call: &mut Call, reply: &mut Reply, end: End) -> Outcome {
    match call.args[2..] {
        [] if take(call, reply, 1, (end, 1), |_, _| {})?.is_none() => reply.null(),
        [] => {}
        [count] => {
            let count = at_least(0, count, Refusal::NOT_POSITIVE)?;
            if take(call, reply, 1, (end, count), Reply::array)?.is_none() {
                reply.null_array();
            }
        }
        _ => return Err(Refusal::arity(call.spec.name)),
    }
    Ok(())
}

/// Pops from the first of `keys` that has a list: an array of up to `count` elements, or else one alone.
/// Returns whether there was a list.
fn pop_first(
    call: &mut Call,
    reply: &mut Reply,
    keys: Range<usize>,
    end: End,
    count: Option<usize>,
) -> Outcome<bool> {
    for key in keys {
        let name = call.args[key];
        let header = |reply: &mut Reply, taken| {
            reply.array(2);
            reply.bulk(name);
            count.inspect(|_| reply.array(taken));
        };
        if let Some(taken) = take(call, reply, key, (end, count.unwrap_or(1)), header)? {
            call.log(&[pop_event(end).name.as_bytes(), name, itoa::Buffer::new().format(taken).as_bytes()]);
            return Ok(true);
        }
    }
    reply.null_array();
    Ok(false)
}

fn blocking_pop(call: &mut Call, reply: &mut Reply, end: End) -> Outcome {
    let keys = 1..call.args.len() - 1;
    let timeout = timeout_seconds(call.args[keys.end], call.txn.now())?;
    if !pop_first(call, reply, keys.clone(), end, None)? {
        call.wait_for(Kind::List, keys, timeout);
    }
    Ok(())
}

fn lmpop(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (keys, end, count) = multi_pop_options(call.args, 1, end)?;
    pop_first(call, reply, keys, end, Some(count)).map(drop)
}

fn blmpop(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (keys, end, count) = multi_pop_options(call.args, 2, end)?;
    let timeout = timeout_seconds(call.args[1], call.txn.now())?;
    if !pop_first(call, reply, keys.clone(), end, Some(count))? {
        call.wait_for(Kind::List, keys, timeout);
    }
    Ok(())
}

/// Returns whether there was an element to move.
fn lmove(call: &mut Call, reply: &mut Reply, (from, to): (End, End)) -> Outcome<bool> {
    let outermost =
        |list: ListView| list.outermost(from).map(|element| SmallVec::<[u8; 64]>::from_slice(&element));
    // The push comes first, so that rotating a list of one keeps its key and deadline.
    let push = |list: &mut List, edit: &mut Edit, element: &[u8]| {
        list.push(to, element);
        edit.raise(push_event(to));
    };
    let pop = |list: &mut List, edit: &mut Edit| {
        list.trim(from, 1);
        edit.raise(pop_event(from));
    };
    let element = if call.args[1] == call.args[2] {
        call.write(1).modify(|list: &mut List, edit| {
            outermost(list.view()).inspect(|element| {
                push(list, edit, element);
                pop(list, edit);
            })
        })?
    } else {
        let element = call.write(1).collection::<List>()?.and_then(outermost);
        if let Some(element) = &element {
            call.write(2).modify(|list, edit| push(list, edit, element))?;
            call.write(1).modify(pop)?;
        }
        element
    };
    reply.bulk_or_null(element.as_ref());
    Ok(element.is_some())
}

fn blocking_move(call: &mut Call, reply: &mut Reply, (from, to): (End, End)) -> Outcome {
    let args = call.args;
    let timeout = timeout_seconds(args[args.len() - 1], call.txn.now())?;
    if lmove(call, reply, (from, to))? {
        call.log(&[b"LMOVE", args[1], args[2], from.keyword().as_bytes(), to.keyword().as_bytes()]);
    } else {
        call.wait_for(Kind::List, 1..2, timeout);
    }
    Ok(())
}
