//! Commands that set and read the deadlines of hash fields. Each logs absolute deadlines, and only for the
//! fields that it changed.

use smallvec::SmallVec;

use super::expiry::{Conditions, TimeForm};
use super::hashes::{HDEL, HSET, describe, value};
use super::{Args, Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Deadline, Event, EventClass, UnixMs};
use crate::resp::Reply;
use crate::value::hash::Found;
use crate::value::{Collection, Hash};

pub(super) const FAMILY: Family<Handler> = commands! { "hash":
    "hexpire", -6, [WRITE FAST AT_LAST], Keys::FIRST, |call, reply| hexpire(call, reply, TimeForm::Ex),
        "Sets fields' time to live in seconds.";
    "hpexpire", -6, [WRITE FAST AT_LAST], Keys::FIRST, |call, reply| hexpire(call, reply, TimeForm::Px),
        "Sets fields' time to live in milliseconds.";
    "hexpireat", -6, [WRITE FAST AT_LAST], Keys::FIRST, |call, reply| hexpire(call, reply, TimeForm::ExAt),
        "Sets fields' deadline in Unix seconds.";
    "hpexpireat", -6, [WRITE FAST AT_LAST], Keys::FIRST, |call, reply| hexpire(call, reply, TimeForm::PxAt),
        "Sets fields' deadline in Unix milliseconds.";
    "httl", -5, [READONLY FAST AT_LAST], Keys::FIRST, |call, reply| httl(call, reply, TimeForm::Ex),
        "Gives fields' time to live in seconds.";
    "hpttl", -5, [READONLY FAST AT_LAST], Keys::FIRST, |call, reply| httl(call, reply, TimeForm::Px),
        "Gives fields' time to live in milliseconds.";
    "hexpiretime", -5, [READONLY FAST AT_LAST], Keys::FIRST, |call, reply| httl(call, reply, TimeForm::ExAt),
        "Gives fields' deadlines in Unix seconds.";
    "hpexpiretime", -5, [READONLY FAST AT_LAST], Keys::FIRST, |call, reply| httl(call, reply, TimeForm::PxAt),
        "Gives fields' deadlines in Unix milliseconds.";
    "hpersist", -5, [WRITE FAST AT_LAST], Keys::FIRST, hpersist, "Removes fields' deadlines.";
    "hgetex", -5, [WRITE FAST AT_LAST], Keys::FIRST, hgetex,
        "Gives fields' values and changes their deadlines.";
    "hsetex", -6, [WRITE DENYOOM FAST], Keys::FIRST, hsetex,
        "Sets fields, perhaps on a condition or with a deadline.";
    "hgetdel", -5, [WRITE FAST AT_LAST], Keys::FIRST, hgetdel, "Gives fields' values and removes the fields.";
};

const HEXPIRE: Event = EventClass::Hash.event("hexpire");
const HPERSIST: Event = EventClass::Hash.event("hpersist");

const BAD_FIELD_COUNT: Refusal =
    Refusal::new("ERR numfields should be greater than 0 and match the provided number of fields");

/// The answer for a field that is not there.
const MISSING: i64 = -2;

/// Reads `numfields` and the `width` arguments of each field, which must be all that is left.
fn counted(mut args: Args, width: usize, mismatch: Refusal) -> Outcome<Args> {
    let count = args.next().map_or(Ok(0), integer)?;
    if count > 0 && count.checked_mul(width as i64) == Some(args.0.len() as i64) {
        Ok(args)
    } else {
        Err(mismatch)
    }
}

/// The options before FIELDS, and what follows it.
fn split_at_fields(Args(args): Args) -> Outcome<(Args, Args)> {
    let keyword = args[..args.len() - 1].iter().position(|arg| is(arg, "fields")).ok_or(BAD_FIELD_COUNT)?;
    Ok((Args(&args[..keyword]), Args(&args[keyword + 1..])))
}

/// Unlike a key's, a field's time may be zero but not negative.
fn instant(call: &Call, form: TimeForm, amount: &[u8]) -> Outcome<UnixMs> {
    match integer(amount)? {
        ..0 => Err(Refusal::invalid_expire_time(call.spec.name)),
        amount => form.instant(amount, call),
    }
}

/// Gives the deadline `instant` to each named field that `decide` accepts. It is shown the field, and whether
/// the deadline is already over.
fn set_deadlines<'a>(
    call: &mut Call,
    names: Args<'a>,
    instant: Option<UnixMs>,
    mut decide: impl FnMut(Option<Found>, bool) -> bool,
) -> Outcome {
    let (key, now, mut changed) = (call.args[1], call.txn.field_time(), SmallVec::<[&'a [u8]; 4]>::new());
    let mut slot = call.write(1);
    let over = slot.is_already_over(instant.into());
    slot.modify_field_deadlines(names, instant, |hash, edit, deadline| {
        for name in names {
            let field = hash.live(now).get(name);
            if decide(field, over)
                && let Some(Found { position, .. }) = field
            {
                hash.set_deadline(position, deadline);
                changed.push(name);
            }
        }
        match instant {
            _ if changed.is_empty() => {}
            Some(_) if over => edit.quietly(),
            Some(_) => edit.raise(HEXPIRE),
            None => edit.raise(HPERSIST),
        }
    })?;
    if call.txn.is_journaled() && !changed.is_empty() && !over {
        let (mut digits, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
        let count = count.format(changed.len()).as_bytes();
        match instant.map(|instant| digits.format(instant).as_bytes()) {
            Some(instant) => call.log_each(&[b"HPEXPIREAT", key, instant, b"FIELDS", count], changed),
            None => call.log_each(&[b"HPERSIST", key, b"FIELDS", count], changed),
        }
    }
    Ok(())
}

fn hexpire(call: &mut Call, reply: &mut Reply, form: TimeForm) -> Outcome {
    let (options, fields) = split_at_fields(call.args_from(3))?;
    let conditions = Conditions::parse(options)?;
    let names = counted(fields, 1, BAD_FIELD_COUNT)?;
    let instant = instant(call, form, call.args[2])?;
    reply.array(names.0.len());
    set_deadlines(call, names, Some(instant), |field, over| {
        let allowed = field.map(|field| conditions.allow(field.deadline.into(), Deadline::at(instant)));
        reply.integer(match allowed {
            None => MISSING,
            Some(true) if over => 2,
            Some(allowed) => allowed.into(),
        });
        allowed == Some(true)
    })
}

fn hpersist(call: &mut Call, reply: &mut Reply) -> Outcome {
    let names = counted(call.args_from(3), 1, BAD_FIELD_COUNT)?;
    reply.array(names.0.len());
    set_deadlines(call, names, None, |field, _| {
        let answer = field.map_or(MISSING, |field| if field.deadline.is_some() { 1 } else { -1 });
        reply.integer(answer);
        answer == 1
    })
}

fn httl(call: &mut Call, reply: &mut Reply, form: TimeForm) -> Outcome {
    let (names, now) = (counted(call.args_from(3), 1, Refusal::SYNTAX)?, call.txn.now());
    reply.array(names.0.len());
    describe(call, reply, names, |field, reply| {
        reply.integer(field.map_or(MISSING, |field| form.express(field.deadline.into(), now)));
    })
}

fn hgetdel(call: &mut Call, reply: &mut Reply) -> Outcome {
    let names = counted(call.args_from(3), 1, BAD_FIELD_COUNT)?;
    reply.array(names.0.len());
    let removed = call.write(1).modify_fields(names, |hash, edit| {
        let mut removed = false;
        for name in names {
            value(hash.view().get_stored(name), reply);
            removed |= hash.remove(name);
        }
        edit.raise_if(removed, HDEL);
        removed
    })?;
    if removed {
        call.log_each(&[b"HDEL", call.args[1]], names);
    }
    Ok(())
}

/// The options of HGETEX and HSETEX. One may be repeated, but not contradicted.
#[derive(Default)]
struct Options<'a> {
    time: Option<(TimeForm, &'a [u8])>,
    /// PERSIST for the one, KEEPTTL for the other.
    without_time: bool,
    /// Whether the key must exist, or must not.
    key_exists: Option<bool>,
    /// Whether all the fields must exist, or none may.
    fields_exist: Option<bool>,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>, setting: bool) -> Outcome<Self> {
        let mut options = Options::default();
        while let Some(option) = args.next() {
            let agrees = |condition: &mut Option<bool>, wanted| condition.replace(wanted) != Some(!wanted);
            let accepted = if let Some(form) = TimeForm::from_keyword(option) {
                options.time.replace((form, args.value()?)).is_none_or(|(earlier, _)| earlier == form)
            } else if is(option, if setting { "keepttl" } else { "persist" }) {
                options.without_time = true;
                true
            } else if is(option, "nx") || is(option, "xx") {
                setting && agrees(&mut options.key_exists, is(option, "xx"))
            } else if is(option, "fnx") || is(option, "fxx") {
                setting && agrees(&mut options.fields_exist, is(option, "fxx"))
            } else {
                false
            };
            if !accepted || options.without_time && options.time.is_some() {
                return Err(Refusal::SYNTAX);
            }
        }
        Ok(options)
    }

    /// A key of another type is reported before a bad time.
    fn instant(&self, call: &mut Call) -> Outcome<Option<UnixMs>> {
        self.time.map(|(form, amount)| instant(call, form, amount)).transpose().or_else(|refusal| {
            call.write(1).collection::<Hash>()?;
            Err(refusal)
        })
    }
}

fn hgetex(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (options, fields) = split_at_fields(call.args_from(2))?;
    let options = Options::parse(options, false)?;
    let names = counted(fields, 1, BAD_FIELD_COUNT)?;
    let instant = options.instant(call)?;
    reply.array(names.0.len());
    if instant.is_none() && !options.without_time {
        return describe(call, reply, names, value);
    }
    set_deadlines(call, names, instant, |field, _| {
        value(field, reply);
        field.is_some_and(|field| instant.is_some() || field.deadline.is_some())
    })
}

fn hsetex(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (options, fields) = split_at_fields(call.args_from(2))?;
    let options = Options::parse(options, true)?;
    let pairs = counted(fields, 2, BAD_FIELD_COUNT)?;
    if let Some(wanted) = options.key_exists
        && call.write(1).collection::<Hash>()?.is_some() != wanted
    {
        reply.flag(false);
        return Ok(());
    }
    let (key, names, instant) = (call.args[1], pairs.step_by(2), options.instant(call)?);
    let mut slot = call.write_adding(1, pairs.0.len() / 2)?;
    let over = slot.is_already_over(instant.into());
    let done = slot.modify_field_deadlines(names.clone(), instant, |hash, edit, deadline| {
        let fields_agree =
            |wanted| names.clone().all(|name| hash.view().get_stored(name).is_some() == wanted);
        if !options.fields_exist.is_none_or(fields_agree) {
            return false;
        }
        for [name, value] in pairs.0.as_chunks().0 {
            let deadline = if options.without_time {
                hash.view().get_stored(name).and_then(|field| field.deadline)
            } else {
                deadline
            };
            hash.insert(name, value, deadline);
        }
        edit.raise(HSET);
        edit.raise_if(deadline.is_some(), HEXPIRE);
        true
    })?;
    if call.txn.is_journaled() && done && !over {
        match instant.map(|instant| instant.to_string()) {
            Some(instant) => call.log_each(&[b"HSETEX", key, b"PXAT", instant.as_bytes(), b"FIELDS"], fields),
            None if options.without_time => call.log_each(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS"], fields),
            None => call.log_each(&[b"HSET", key], pairs),
        }
    }
    reply.flag(done);
    Ok(())
}
