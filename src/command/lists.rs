//! Commands that add to, read and edit one list. Those that take elements off it are in `list_pops`.

use super::args::{at_least, negatable, unlimited_if_zero};
use super::{Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Event, EventClass};
use crate::resp::Reply;
use crate::text::clamp_range;
use crate::value::{Collection, End, List, ListView};

pub(super) const FAMILY: Family<Handler> = commands! { "list":
    "lpush", -3, [WRITE DENYOOM FAST AT_FRONT], Keys::FIRST,
        |call, reply| push(call, reply, End::Front, true),
        "Adds elements at a list's head.";
    "rpush", -3, [WRITE DENYOOM FAST AT_BACK], Keys::FIRST, |call, reply| push(call, reply, End::Back, true),
        "Adds elements at a list's tail.";
    "lpushx", -3, [WRITE DENYOOM FAST AT_FRONT], Keys::FIRST,
        |call, reply| push(call, reply, End::Front, false),
        "Adds elements at the head of a list that exists.";
    "rpushx", -3, [WRITE DENYOOM FAST AT_BACK], Keys::FIRST,
        |call, reply| push(call, reply, End::Back, false),
        "Adds elements at the tail of a list that exists.";
    "llen", 2, [READONLY FAST], Keys::FIRST, llen, "Counts a list's elements.";
    "lindex", 3, [READONLY AT_FRONT], Keys::FIRST, lindex, "Gives the element at an index.";
    "lrange", 4, [READONLY AT_FRONT], Keys::FIRST, lrange, "Gives the elements between two indexes.";
    "lpos", -3, [READONLY AT_FRONT], Keys::FIRST, lpos, "Gives the indexes at which an element occurs.";
    "lset", 4, [WRITE DENYOOM AT_FRONT], Keys::FIRST, lset, "Replaces the element at an index.";
    "linsert", 5, [WRITE DENYOOM], Keys::FIRST, linsert, "Adds an element before or after another.";
    "lrem", 4, [WRITE], Keys::FIRST, lrem, "Removes occurrences of an element.";
    "ltrim", 4, [WRITE AT_FRONT AT_BACK], Keys::FIRST, ltrim, "Keeps only the elements between two indexes.";
};

pub(super) fn push_event(end: End) -> Event {
    EventClass::List.event(if end == End::Front { "lpush" } else { "rpush" })
}

#[inline]
fn push(call: &mut Call, reply: &mut Reply, end: End, creates: bool) -> Outcome {
    let elements = call.args_from(2);
    reply.count(call.write(1).modify(|list: &mut List, edit| {
        if creates || list.len() > 0 {
            elements.for_each(|element| list.push(end, element));
            edit.raise(push_event(end));
        }
        list.len()
    })?);
    Ok(())
}

fn llen(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(call.read_or_empty::<List>(1)?.len());
    Ok(())
}

/// The index that an argument names, if the list has it. A negative one counts from the tail.
fn index_in(list: ListView, arg: &[u8]) -> Outcome<Option<usize>> {
    let index = integer(arg)?;
    let from_head = if index < 0 { index + list.len() as i64 } else { index };
    Ok(usize::try_from(from_head).ok().filter(|&index| index < list.len()))
}

fn lindex(call: &mut Call, reply: &mut Reply) -> Outcome {
    let index = call.args[2];
    match call.read_collection::<List>(1)? {
        Some(list) => reply.bulk_or_null(index_in(list, index)?.and_then(|index| list.get(index))),
        None => reply.null(),
    }
    Ok(())
}

fn lrange(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (start, end) = (integer(call.args[2])?, integer(call.args[3])?);
    let list = call.read_or_empty::<List>(1)?;
    let range = clamp_range(start, end, list.len());
    reply.array(range.len());
    list.range(range).for_each(|element| reply.bulk(element));
    Ok(())
}

/// The end that a signed count starts from, and its size.
fn signed_count(count: i64) -> (End, usize) {
    (if count < 0 { End::Back } else { End::Front }, count.unsigned_abs() as usize)
}

fn lpos(call: &mut Call, reply: &mut Reply) -> Outcome {
    const ZERO_RANK: Refusal = Refusal::new(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative \
         to start from the end of the list",
    );
    let (wanted, mut args) = (call.args[2], call.args_from(3));
    let (mut rank, mut count, mut depth) = (1, None, 0);
    while let Some(option) = args.next() {
        let value = args.value()?;
        if is(option, "rank") {
            rank = Some(negatable(value)?).filter(|&rank| rank != 0).ok_or(ZERO_RANK)?;
        } else if is(option, "count") {
            count = Some(at_least(0, value, Refusal::new("ERR COUNT can't be negative"))?);
        } else if is(option, "maxlen") {
            depth = at_least(0, value, Refusal::new("ERR MAXLEN can't be negative"))?;
        } else {
            return Err(Refusal::SYNTAX);
        }
    }
    let list = call.read_or_empty::<List>(1)?;
    let (from, rank) = signed_count(rank);
    let (start, most, mut found) = (reply.mark(), count.map_or(1, unlimited_if_zero), 0);
    let mut skipped = 1..rank;
    list.search(wanted, from, unlimited_if_zero(depth), |position| {
        if skipped.next().is_none() {
            reply.count(position);
            found += 1;
        }
        found < most
    });
    if count.is_some() {
        reply.insert(start, |reply| reply.array(found));
    } else if found == 0 {
        reply.null();
    }
    Ok(())
}

fn lset(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (index, element) = (call.args[2], call.args[3]);
    call.write(1).modify(|list: &mut List, edit| {
        if list.len() == 0 {
            return Err(Refusal::NO_SUCH_KEY);
        }
        list.set(index_in(list.view(), index)?.ok_or(Refusal::new("ERR index out of range"))?, element);
        edit.raise(EventClass::List.event("lset"));
        reply.ok();
        Ok(())
    })?
}

fn linsert(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (side, pivot, element) = (call.args[2], call.args[3], call.args[4]);
    if !is(side, "before") && !is(side, "after") {
        return Err(Refusal::SYNTAX);
    }
    reply.integer(call.write(1).modify(|list: &mut List, edit| {
        let mut found = None;
        list.view().search(pivot, End::Front, usize::MAX, |index| {
            found = Some(index);
            false
        });
        let Some(index) = found else {
            return if list.len() == 0 { 0 } else { -1 };
        };
        list.insert(index + usize::from(is(side, "after")), element);
        edit.raise(EventClass::List.event("linsert"));
        list.len() as i64
    })?);
    Ok(())
}

fn lrem(call: &mut Call, reply: &mut Reply) -> Outcome {
    let ((from, limit), element) = (signed_count(negatable(call.args[2])?), call.args[3]);
    reply.count(call.write(1).modify(|list: &mut List, edit| {
        let removed = list.remove_equal(element, from, unlimited_if_zero(limit));
        edit.raise_if(removed > 0, EventClass::List.event("lrem"));
        removed
    })?);
    Ok(())
}

fn ltrim(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (start, end) = (integer(call.args[2])?, integer(call.args[3])?);
    call.write(1).modify(|list: &mut List, edit| {
        edit.raise_if(list.len() > 0, EventClass::List.event("ltrim"));
        let kept = clamp_range(start, end, list.len());
        list.trim(End::Back, list.len() - kept.end);
        list.trim(End::Front, kept.start);
    })?;
    reply.ok();
    Ok(())
}
