//! Commands on sets.

use std::collections::HashSet;
use std::ops::Range;

use smallvec::SmallVec;

use super::args::{ScanOptions, at_least, counting_limit};
use super::picks::Picks;
use super::{Call, Family, Handler, Keys, Outcome, Refusal, commands};
use crate::keyspace::{Event, EventClass, OwnedValue};
use crate::resp::Reply;
use crate::value::{Collection, MAX_MEMBERS, Member, Set, SetView};

pub(super) const FAMILY: Family<Handler> = commands! { "set":
    "sadd", -3, [WRITE DENYOOM FAST AT_EACH], Keys::FIRST,
        |call, reply| change_each(call, reply, Set::insert, SADD),
        "Adds members to a set.";
    "srem", -3, [WRITE FAST AT_EACH], Keys::FIRST, |call, reply| change_each(call, reply, Set::remove, SREM),
        "Removes members from a set.";
    "smove", 4, [WRITE FAST AT_LAST], Keys::FIRST_TWO, smove, "Moves a member from one set to another.";
    "spop", -2, [WRITE FAST], Keys::FIRST, spop, "Takes members at random.";
    "scard", 2, [READONLY FAST], Keys::FIRST, scard, "Counts a set's members.";
    "sismember", 3, [READONLY FAST AT_EACH], Keys::FIRST, contains, "Tells whether a set has a member.";
    "smismember", -3, [READONLY FAST AT_EACH], Keys::FIRST, smismember,
        "Tells which of several members a set has.";
    "smembers", 2, [READONLY], Keys::FIRST, smembers, "Gives every member of a set.";
    "srandmember", -2, [READONLY], Keys::FIRST, srandmember, "Gives members at random.";
    "sscan", -3, [READONLY], Keys::FIRST, sscan, "Walks over a set, a few members at a time.";
    "sinter", -2, [READONLY], Keys::ALL, |call, reply| combine(call, reply, intersection),
        "Gives the members that all the sets have.";
    "sunion", -2, [READONLY], Keys::ALL, |call, reply| combine(call, reply, union),
        "Gives the members that any of the sets has.";
    "sdiff", -2, [READONLY], Keys::ALL, |call, reply| combine(call, reply, difference),
        "Gives the members that only the first set has.";
    "sinterstore", -3, [WRITE DENYOOM], Keys::ALL, |call, reply| store(call, reply, intersection),
        "Stores the members that all the sets have.";
    "sunionstore", -3, [WRITE DENYOOM], Keys::ALL, |call, reply| store(call, reply, union),
        "Stores the members that any of the sets has.";
    "sdiffstore", -3, [WRITE DENYOOM], Keys::ALL, |call, reply| store(call, reply, difference),
        "Stores the members that only the first set has.";
    "sintercard", -3, [READONLY], Keys::Counted(1, 1), sintercard,
        "Counts the members that all the sets have.";
};

const SADD: Event = EventClass::Set.event("sadd");
const SREM: Event = EventClass::Set.event("srem");

#[inline(always)]
fn change_each(
    call: &mut Call,
    reply: &mut Reply,
    change: impl Fn(&mut Set, &[u8]) -> bool,
    event: Event,
) -> Outcome {
    let members = call.args_from(2);
    let most_added = if event == SADD { members.0.len() } else { 0 };
    reply.count(call.write_adding(1, most_added)?.modify(|set: &mut Set, edit| {
        let changed = members.filter(|member| change(set, member)).count();
        edit.raise_if(changed > 0, event);
        changed
    })?);
    Ok(())
}

fn smove(call: &mut Call, reply: &mut Reply) -> Outcome {
    let member = call.args[3];
    let found = call.write(1).collection::<Set>()?.map(|set| set.contains(member));
    if found == Some(true) && call.args[1] != call.args[2] {
        call.write_adding(2, 1)?.collection::<Set>()?;
        call.write(1).modify(|set: &mut Set, edit| edit.raise_if(set.remove(member), SREM))?;
        call.write(2).modify(|set: &mut Set, edit| edit.raise_if(set.insert(member), SADD))?;
    } else if found.is_some() {
        call.write(2).collection::<Set>()?;
    }
    reply.flag(found == Some(true));
    Ok(())
}

fn spop(call: &mut Call, reply: &mut Reply) -> Outcome {
    let count = match call.args[2..] {
        [] => None,
        [count] => Some(at_least(0, count, Refusal::NOT_POSITIVE)?),
        _ => return Err(Refusal::SYNTAX),
    };
    let (journaled, mut popped) = (call.txn.is_journaled(), Vec::new());
    call.write(1).modify(|set: &mut Set, edit| {
        let taken = count.unwrap_or(1).min(set.len());
        match count {
            Some(_) => reply.set(taken),
            None if taken == 0 => reply.null(),
            None => {}
        }
        for _ in 0..taken {
            let position = fastrand::usize(..set.len());
            let member = set.view().at(position);
            reply.bulk(member);
            popped.extend(journaled.then(|| member.to_vec()));
            set.remove_at(position);
        }
        edit.raise_if(taken > 0, EventClass::Set.event("spop"));
    })?;
    if !popped.is_empty() {
        call.log_each(&[b"SREM", call.args[1]], popped.iter().map(Vec::as_slice));
    }
    Ok(())
}

fn scard(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(call.read_or_empty::<Set>(1)?.len());
    Ok(())
}

fn contains(call: &mut Call, reply: &mut Reply) -> Outcome {
    let members = call.args_from(2);
    let set = call.read_or_empty::<Set>(1)?;
    members.for_each(|member| reply.flag(set.contains(member)));
    Ok(())
}

fn smismember(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.array(call.args.len() - 2);
    contains(call, reply)
}

fn smembers(call: &mut Call, reply: &mut Reply) -> Outcome {
    let set = call.read_or_empty::<Set>(1)?;
    reply.set(set.len());
    set.iter().for_each(|member| reply.bulk(member));
    Ok(())
}

fn srandmember(call: &mut Call, reply: &mut Reply) -> Outcome {
    let picks = match call.args[2..] {
        [] => None,
        [count] => Some(Picks::parse(count)?),
        _ => return Err(Refusal::SYNTAX),
    };
    let set = call.read_or_empty::<Set>(1)?;
    match picks {
        Some(picks) => {
            picks.reply(set.len(), false, reply, |position, reply| reply.bulk(set.at(position)))?
        }
        None => reply.bulk_or_null(fastrand::choice(0..set.len()).map(|position| set.at(position))),
    }
    Ok(())
}

fn sscan(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (cursor, args) = (ScanOptions::cursor(call.args[2])?, call.args_from(3));
    let (start, mut next, mut found) = (reply.mark(), 0, 0);
    if let Some(set) = call.read_collection::<Set>(1)? {
        let options = ScanOptions::parse(args, |option, _| Err(ScanOptions::misplaced(option)))?;
        let members;
        (next, members) = set.scan(cursor, options.count);
        found = members.filter(|member| options.matches(member)).map(|member| reply.bulk(member)).count();
    }
    ScanOptions::finish(reply, start, next, found);
    Ok(())
}

type Members<'a> = Box<dyn Iterator<Item = Member<'a>> + 'a>;

/// Gives each member of the result once. There is at least one set.
type Operation = for<'a> fn(&'a mut [SetView<'_>]) -> Outcome<Members<'a>>;

/// Among more sets than this, asking each about a member costs more than gathering their members.
const FEW_SETS: usize = 4;

fn intersection<'a>(sets: &'a mut [SetView]) -> Outcome<Members<'a>> {
    sets.sort_by_key(|set| set.len());
    let (smallest, others) = (sets[0], &sets[1..]);
    let is_in_all =
        move |&member: &Member| others.iter().all(|other| other.is(smallest) || other.has(member));
    Ok(Box::new(smallest.members().filter(is_in_all)))
}

/// The members of `set` that none of `others` has.
fn beyond<'a>(set: SetView<'a>, others: &'a [SetView]) -> impl Iterator<Item = Member<'a>> {
    let set = if others.iter().any(|other| other.is(set)) { SetView::default() } else { set };
    set.members().filter(|&member| !others.iter().any(|other| other.has(member)))
}

fn total_len(sets: &[SetView]) -> usize {
    sets.iter().map(|set| set.len()).sum()
}

fn union<'a>(sets: &'a mut [SetView]) -> Outcome<Members<'a>> {
    Refusal::unless_members_fit(total_len(sets))?;
    let (sets, mut seen) = (&*sets, Set::default());
    Ok(if sets.len() <= FEW_SETS {
        Box::new((0..sets.len()).flat_map(|index| beyond(sets[index], &sets[..index])))
    } else {
        Box::new(sets.iter().flat_map(|set| set.members()).filter(move |&member| seen.add(member)))
    })
}

fn difference<'a>(sets: &'a mut [SetView]) -> Outcome<Members<'a>> {
    let (first, others) = (sets[0], &sets[1..]);
    // Asking each of many small sets about every member would be quadratic.
    if total_len(others) < MAX_MEMBERS.min(first.len() * others.len().saturating_sub(1) / 2) {
        let mut excluded = Set::default();
        others.iter().flat_map(|set| set.members()).for_each(|member| _ = excluded.add(member));
        return Ok(Box::new(first.members().filter(move |&member| !excluded.view().has(member))));
    }
    Ok(Box::new(beyond(first, others)))
}

/// Shows `consume` the result of an operation on the sets at `keys`, where a missing one is empty.
fn operate<R>(
    call: &mut Call,
    keys: Range<usize>,
    operation: Operation,
    consume: impl FnOnce(Members) -> R,
) -> Outcome<R> {
    // A key that is named again adds nothing but a copy, which matters only if there are many.
    let (mut values, mut named, args) = (SmallVec::<[_; FEW_SETS]>::new(), HashSet::new(), call.args);
    for key in keys.clone().filter(|&key| key < keys.start + FEW_SETS || named.insert(args[key])) {
        values.push(call.read(key).map(|entry| entry.to_owned()));
    }
    let mut sets = SmallVec::<[SetView; FEW_SETS]>::new();
    for value in &values {
        sets.push(value.as_ref().map(OwnedValue::collection::<Set>).transpose()?.unwrap_or_default());
    }
    operation(&mut sets).map(consume)
}

fn combine(call: &mut Call, reply: &mut Reply, operation: Operation) -> Outcome {
    let start = reply.mark();
    let len = operate(call, 1..call.args.len(), operation, |members| {
        members.map(|member| reply.bulk(member.text())).count()
    })?;
    reply.insert(start, |reply| reply.set(len));
    Ok(())
}

fn store(call: &mut Call, reply: &mut Reply, operation: Operation) -> Outcome {
    let result = operate(call, 2..call.args.len(), operation, |members| Set::of_distinct(members))?;
    reply.count(result.len());
    let event = EventClass::Set.event(call.spec.name);
    call.write(1).put_collection(result, event);
    Ok(())
}

fn sintercard(call: &mut Call, reply: &mut Reply) -> Outcome {
    let keys = 2..2 + at_least(1, call.args[1], Refusal::NO_KEYS)?;
    if keys.end > call.args.len() {
        return Err(Refusal::new("ERR Number of keys can't be greater than number of args"));
    }
    let limit = counting_limit(call.args_from(keys.end))?;
    reply.count(operate(call, keys, intersection, |members| members.take(limit).count())?);
    Ok(())
}
