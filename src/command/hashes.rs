//! Commands on hashes. Those about the deadlines of fields are in `field_expiry`.
//!
//! Every read goes through [`read`] and every write through `Slot::modify_fields`, so none meets a dead
//! field.

use std::iter::once;

use super::args::ScanOptions;
use super::picks::Picks;
use super::{Args, Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Event, EventClass};
use crate::resp::Reply;
use crate::text::{DecimalError, add_decimal};
use crate::value::hash::{Field, Found, LiveHash};
use crate::value::{Collection, Element, Hash};

pub(super) const FAMILY: Family<Handler> = commands! { "hash":
    "hset", -4, [WRITE DENYOOM FAST AT_FIRST], Keys::FIRST,
        |call, reply| set(call).map(|added| reply.count(added)),
        "Sets fields of a hash, which lose their deadlines.";
    "hmset", -4, [WRITE DENYOOM FAST AT_FIRST], Keys::FIRST, |call, reply| set(call).map(|_| reply.ok()),
        "The old form of HSET.";
    "hsetnx", 4, [WRITE DENYOOM FAST AT_FIRST], Keys::FIRST, hsetnx, "Sets a field if it is missing.";
    "hdel", -3, [WRITE FAST AT_EACH], Keys::FIRST, hdel, "Removes fields from a hash.";
    "hincrby", 4, [WRITE DENYOOM FAST AT_FIRST], Keys::FIRST, hincrby, "Adds to a counter in a field.";
    "hincrbyfloat", 4, [WRITE DENYOOM FAST AT_FIRST], Keys::FIRST, hincrbyfloat,
        "Adds to a decimal number in a field.";
    "hget", 3, [READONLY FAST AT_EACH], Keys::FIRST,
        |call, reply| describe(call, reply, call.args_from(2), value),
        "Gives a field's value.";
    "hmget", -3, [READONLY FAST AT_EACH], Keys::FIRST, hmget, "Gives the values of several fields.";
    "hexists", 3, [READONLY FAST AT_EACH], Keys::FIRST,
        |call, reply| describe(call, reply, call.args_from(2), |field, reply| reply.flag(field.is_some())),
        "Tells whether a hash has a field.";
    "hstrlen", 3, [READONLY FAST AT_EACH], Keys::FIRST, hstrlen, "Gives the length of a field's value.";
    "hlen", 2, [READONLY FAST], Keys::FIRST, |call, reply| read(call, |hash| reply.count(hash.len())),
        "Counts a hash's live fields.";
    "hgetall", 2, [READONLY], Keys::FIRST,
        |call, reply| list(call, reply, Reply::map, |field, reply| name_and_value(field, reply, true)),
        "Gives every field with its value.";
    "hkeys", 2, [READONLY], Keys::FIRST,
        |call, reply| list(call, reply, Reply::array, |field, reply| reply.bulk(field.name)),
        "Gives every field's name.";
    "hvals", 2, [READONLY], Keys::FIRST,
        |call, reply| list(call, reply, Reply::array, |field, reply| reply.bulk(field.value)),
        "Gives every field's value.";
    "hrandfield", -2, [READONLY], Keys::FIRST, hrandfield, "Gives fields at random.";
    "hscan", -3, [READONLY], Keys::FIRST, hscan, "Walks over a hash, a few fields at a time.";
};

pub(super) const HSET: Event = EventClass::Hash.event("hset");
pub(super) const HDEL: Event = EventClass::Hash.event("hdel");

/// Shows `look` the live fields of argument 1. A missing key has none.
#[inline(always)]
fn read<R>(call: &mut Call, look: impl FnOnce(LiveHash) -> R) -> Outcome<R> {
    let now = call.txn.field_time();
    Ok(look(call.read_or_empty::<Hash>(1)?.live(now)))
}

/// Answers for each of the named fields.
#[inline]
pub(super) fn describe(
    call: &mut Call,
    reply: &mut Reply,
    names: Args,
    answer: impl Fn(Option<Found>, &mut Reply),
) -> Outcome {
    read(call, |hash| names.for_each(|name| answer(hash.get(name), reply)))
}

#[inline(always)]
pub(super) fn value(field: Option<Found>, reply: &mut Reply) {
    match field {
        Some(field) => reply.bulk(&*field.value()),
        None => reply.null(),
    }
}

#[inline]
fn name_and_value(field: Field, reply: &mut Reply, with_value: bool) {
    reply.bulk(field.name);
    if with_value {
        reply.bulk(field.value);
    }
}

fn hstrlen(call: &mut Call, reply: &mut Reply) -> Outcome {
    describe(call, reply, call.args_from(2), |field, reply| {
        reply.count(field.map_or(0, |field| field.value().len()))
    })
}

fn hmget(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.array(call.args.len() - 2);
    describe(call, reply, call.args_from(2), value)
}

#[inline]
fn list(
    call: &mut Call,
    reply: &mut Reply,
    header: fn(&mut Reply, usize),
    write: impl Fn(Field, &mut Reply),
) -> Outcome {
    read(call, |hash| {
        header(reply, hash.len());
        hash.iter().for_each(|field| write(field, reply));
    })
}

/// Returns how many fields are new.
#[inline]
fn set(call: &mut Call) -> Outcome<usize> {
    let (pairs, []) = call.args[2..].as_chunks::<2>() else { return Err(Refusal::arity(call.spec.name)) };
    Ok(call.write_adding(1, pairs.len())?.modify_fields(
        pairs.iter().map(|&[name, _]| name),
        |hash, edit| {
            edit.raise(HSET);
            pairs.iter().filter(|[name, value]| hash.insert(name, value, None)).count()
        },
    )?)
}

fn hsetnx(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (name, value) = (call.args[2], call.args[3]);
    reply.flag(call.write_adding(1, 1)?.modify_fields(once(name), |hash, edit| {
        let added = hash.view().get_stored(name).is_none() && hash.insert(name, value, None);
        edit.raise_if(added, HSET);
        added
    })?);
    Ok(())
}

fn hdel(call: &mut Call, reply: &mut Reply) -> Outcome {
    let names = call.args_from(2);
    reply.count(call.write(1).modify_fields(names, |hash, edit| {
        let removed = names.filter(|name| hash.remove(name)).count();
        edit.raise_if(removed > 0, HDEL);
        removed
    })?);
    Ok(())
}

fn store_sum(hash: &mut Hash, position: Option<usize>, name: &[u8], sum: &[u8]) {
    match position {
        Some(position) => hash.set_value(position, name, sum),
        None => _ = hash.insert(name, sum, None),
    }
}

fn hincrby(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (name, by) = (call.args[2], integer(call.args[3])?);
    call.write_adding(1, 1)?.modify_fields(once(name), |hash, edit| {
        let found = hash.view().get_stored(name);
        let current = found.map_or(Some(0), Found::integer).ok_or(Refusal::HASH_VALUE_NOT_AN_INTEGER)?;
        let position = found.map(|found| found.position);
        let sum = current.checked_add(by).ok_or(Refusal::OVERFLOW)?;
        store_sum(hash, position, name, itoa::Buffer::new().format(sum).as_bytes());
        edit.raise(EventClass::Hash.event("hincrby"));
        reply.integer(sum);
        Ok(())
    })?
}

fn hincrbyfloat(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (key, name, by) = (call.args[1], call.args[2], call.args[3]);
    add_decimal(b"0", by).map_err(|error| match error {
        DecimalError::NotFinite => Refusal::new("ERR value is NaN or Infinity"),
        _ => Refusal::NOT_A_FLOAT,
    })?;
    let (sum, deadline) =
        call.write_adding(1, 1)?.modify_fields(once(name), |hash, edit| -> Outcome<_> {
            let found = hash.view().get_stored(name);
            let (position, deadline) =
                (found.map(|found| found.position), found.and_then(|found| found.deadline));
            let current = found.map_or(Element::Borrowed(b"0"), Found::value);
            let sum = add_decimal(&current, by).map_err(|error| match error {
                DecimalError::NotFinite => Refusal::new("ERR increment would produce NaN or Infinity"),
                _ => Refusal::new("ERR hash value is not a float"),
            })?;
            store_sum(hash, position, name, &sum);
            edit.raise(EventClass::Hash.event("hincrbyfloat"));
            Ok((sum, deadline))
        })??;
    // The sum is logged, since another machine might round differently.
    match deadline {
        Some(_) => call.log(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS", b"1", name, &sum]),
        None => call.log(&[b"HSET", key, name, &sum]),
    }
    reply.bulk(sum);
    Ok(())
}

fn hrandfield(call: &mut Call, reply: &mut Reply) -> Outcome {
    let [count, rest @ ..] = &call.args[2..] else {
        return read(call, |hash| reply.bulk_or_null(hash.random().map(|field| field.name)));
    };
    let (picks, with_values) = Picks::parse_with(count, rest, "withvalues")?;
    read(call, |hash| {
        let mut field = hash.numbered(picks.most());
        picks.reply(hash.len(), with_values, reply, |number, reply| {
            name_and_value(field(number), reply, with_values)
        })
    })?
}

fn hscan(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (cursor, args) = (ScanOptions::cursor(call.args[2])?, call.args_from(3));
    let (start, mut with_values) = (reply.mark(), true);
    let (next, found) = read(call, |hash| -> Outcome<_> {
        if hash.is_empty() {
            return Ok((0, 0));
        }
        let options = ScanOptions::parse(args, |option, _| {
            with_values = false;
            if is(option, "novalues") { Ok(()) } else { Err(ScanOptions::misplaced(option)) }
        })?;
        let (next, fields) = hash.scan(cursor, options.count);
        let matching = fields.filter(|field| options.matches(&field.name));
        Ok((next, matching.map(|field| name_and_value(field, reply, with_values)).count()))
    })??;
    ScanOptions::finish(reply, start, next, if with_values { 2 * found } else { found });
    Ok(())
}
