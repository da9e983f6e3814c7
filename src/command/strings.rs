//! Commands on strings.

use super::expiry::TimeForm;
use super::{Args, Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Condition, Deadline, Entry, Event, EventClass, Slot, UnixMs};
use crate::resp::Reply;
use crate::text::{DecimalError, add_decimal, parse_i64};

pub(super) const FAMILY: Family<Handler> = commands! { "string":
    "get", 2, [READONLY FAST], Keys::FIRST, get, "Gives a key's string.";
    "mget", -2, [READONLY FAST], Keys::ALL, mget, "Gives the strings of several keys.";
    "getex", -2, [WRITE FAST], Keys::FIRST, getex, "Gives a key's string and changes its deadline.";
    "getdel", 2, [WRITE FAST], Keys::FIRST, getdel, "Gives a key's string and deletes the key.";
    "getset", 3, [WRITE DENYOOM FAST], Keys::FIRST, getset, "Sets a key's string and gives the old one.";
    "set", -3, [WRITE DENYOOM], Keys::FIRST, set,
        "Sets a key's string, perhaps on a condition or with a deadline.";
    "setnx", 3, [WRITE DENYOOM FAST], Keys::FIRST, msetnx, "Sets a key's string if the key is missing.";
    "setex", 4, [WRITE DENYOOM], Keys::FIRST, |call, reply| setex(call, reply, TimeForm::Ex),
        "Sets a key's string and its time to live in seconds.";
    "psetex", 4, [WRITE DENYOOM], Keys::FIRST, |call, reply| setex(call, reply, TimeForm::Px),
        "Sets a key's string and its time to live in milliseconds.";
    "mset", -3, [WRITE DENYOOM], Keys::Range(1, -1, 2), mset, "Sets the strings of several keys.";
    "msetnx", -3, [WRITE DENYOOM], Keys::Range(1, -1, 2), msetnx,
        "Sets the strings of several keys if all are missing.";
    "msetex", -4, [WRITE DENYOOM], Keys::Counted(1, 2), msetex,
        "Sets the strings of several keys, with one deadline.";
    "delifeq", 3, [WRITE FAST], Keys::FIRST, delifeq, "Deletes a key if it holds the given string.";
    "incr", 2, [WRITE DENYOOM FAST], Keys::FIRST, |call, reply| increment(call, reply, 1),
        "Adds one to a counter.";
    "decr", 2, [WRITE DENYOOM FAST], Keys::FIRST, |call, reply| increment(call, reply, -1),
        "Takes one from a counter.";
    "incrby", 3, [WRITE DENYOOM FAST], Keys::FIRST,
        |call, reply| increment(call, reply, integer(call.args[2])?),
        "Adds to a counter.";
    "decrby", 3, [WRITE DENYOOM FAST], Keys::FIRST, decrby, "Takes from a counter.";
    "incrbyfloat", 3, [WRITE DENYOOM FAST], Keys::FIRST, incrbyfloat, "Adds to a decimal number.";
    "append", 3, [WRITE DENYOOM FAST], Keys::FIRST, append, "Adds bytes to the end of a string.";
    "strlen", 2, [READONLY FAST], Keys::FIRST, strlen, "Gives a string's length.";
    "getrange", 4, [READONLY], Keys::FIRST, getrange, "Gives a part of a string.";
    "substr", 4, [READONLY], Keys::FIRST, getrange, "The old name of GETRANGE.";
    "setrange", 4, [WRITE DENYOOM], Keys::FIRST, setrange, "Overwrites a part of a string.";
    "lcs", -3, [READONLY], Keys::FIRST_TWO, super::lcs::lcs,
        "Finds the longest subsequence that two strings share.";
};

#[inline(always)]
fn reply_string(entry: Option<Entry>, reply: &mut Reply) -> Outcome {
    match entry {
        Some(entry) => reply.stored_string(entry.string()?, entry.object()),
        None => reply.null(),
    }
    Ok(())
}

fn get(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply_string(call.read(1), reply)
}

fn mget(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.array(call.args.len() - 1);
    (1..call.args.len())
        .try_for_each(|key| reply_string(call.read(key).filter(|entry| entry.string().is_ok()), reply))
}

#[derive(Clone, Copy, PartialEq)]
enum Lifetime<T> {
    Keep,
    Persist,
    Until(T),
}

/// The options of SET, MSETEX and GETEX.
#[derive(Default)]
struct Options<'a> {
    condition: Option<Condition<'a>>,
    lifetime: Option<Lifetime<UnixMs>>,
    get: bool,
}

impl<'a> Options<'a> {
    /// Accepts the four forms of time, and the keywords in `allowed`. One may be repeated, but not
    /// contradicted.
    #[inline(always)]
    fn parse(call: &Call, mut args: Args<'a>, allowed: &[&str]) -> Outcome<Options<'a>> {
        fn choose<T: PartialEq + Copy>(chosen: &mut Option<T>, choice: T) -> Outcome {
            if *chosen.get_or_insert(choice) == choice { Ok(()) } else { Err(Refusal::SYNTAX) }
        }
        let (mut options, mut lifetime, mut amount) = (Options::default(), None, &b""[..]);
        while let Some(arg) = args.next() {
            if let Some(form) = TimeForm::from_keyword(arg) {
                choose(&mut lifetime, Lifetime::Until(form))?;
                amount = args.value()?;
                continue;
            }
            match allowed.iter().copied().find(|keyword| is(arg, keyword)) {
                Some("nx") => choose(&mut options.condition, Condition::Missing)?,
                Some("xx") => choose(&mut options.condition, Condition::Present)?,
                Some("ifeq") if options.condition.is_none() => {
                    options.condition = Some(Condition::Equals(args.value()?))
                }
                Some("keepttl") => choose(&mut lifetime, Lifetime::Keep)?,
                Some("persist") => choose(&mut lifetime, Lifetime::Persist)?,
                Some("get") => options.get = true,
                _ => return Err(Refusal::SYNTAX),
            }
        }
        options.lifetime = match lifetime {
            Some(Lifetime::Until(form)) => Some(Lifetime::Until(form.positive_instant(amount, call)?)),
            Some(Lifetime::Keep) => Some(Lifetime::Keep),
            Some(Lifetime::Persist) => Some(Lifetime::Persist),
            None => None,
        };
        Ok(options)
    }

    #[inline(always)]
    fn allow(&self, slot: &Slot) -> Outcome<bool> {
        let Some(condition) = self.condition else { return Ok(true) };
        Ok(condition.holds(slot)?)
    }

    #[inline(always)]
    fn set(&self, slot: &mut Slot, value: &[u8]) {
        match self.lifetime {
            Some(Lifetime::Keep) => slot.set_keeping_deadline(value),
            Some(Lifetime::Until(instant)) => slot.set(value, Deadline::at(instant)),
            Some(Lifetime::Persist) | None => slot.set(value, Deadline::NEVER),
        }
    }
}

fn set(call: &mut Call, reply: &mut Reply) -> Outcome {
    let options = Options::parse(call, call.args_from(3), &["nx", "xx", "get", "keepttl", "ifeq"])?;
    let value = call.args[2];
    if options.get {
        get(call, reply)?;
    }
    let mut slot = call.write(1);
    let allowed = options.allow(&slot)?;
    if allowed {
        options.set(&mut slot, value);
    }
    match (options.get, allowed) {
        (true, _) => {}
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    Ok(())
}

fn setex(call: &mut Call, reply: &mut Reply, form: TimeForm) -> Outcome {
    let (instant, value) = (form.positive_instant(call.args[2], call)?, call.args[3]);
    call.write(1).set(value, Deadline::at(instant));
    reply.ok();
    Ok(())
}

fn getset(call: &mut Call, reply: &mut Reply) -> Outcome {
    get(call, reply)?;
    let value = call.args[2];
    call.write(1).set(value, Deadline::NEVER);
    Ok(())
}

fn getex(call: &mut Call, reply: &mut Reply) -> Outcome {
    let options = Options::parse(call, call.args_from(2), &["persist"])?;
    get(call, reply)?;
    match options.lifetime {
        Some(Lifetime::Until(instant)) => call.write(1).expire_at(instant),
        Some(Lifetime::Persist) => call.write(1).persist(),
        Some(Lifetime::Keep) | None => false,
    };
    Ok(())
}

fn getdel(call: &mut Call, reply: &mut Reply) -> Outcome {
    get(call, reply)?;
    call.write(1).remove(Event::DEL);
    Ok(())
}

fn delifeq(call: &mut Call, reply: &mut Reply) -> Outcome {
    let expected = call.args[2];
    let mut slot = call.write(1);
    reply.flag(slot.string()? == Some(expected) && slot.remove(Event::DEL));
    Ok(())
}

/// Sets the keys and values that alternate in `pairs`: all, or none if the condition fails for any.
fn set_pairs(call: &mut Call, pairs: std::ops::Range<usize>, options: &Options) -> Outcome<bool> {
    if pairs.len() % 2 == 1 {
        return Err(Refusal::arity(call.spec.name));
    }
    for key in pairs.clone().step_by(2).take_while(|_| options.condition.is_some()) {
        if !options.allow(&call.write(key))? {
            return Ok(false);
        }
    }
    let args = call.args;
    pairs.step_by(2).for_each(|key| options.set(&mut call.write(key), args[key + 1]));
    Ok(true)
}

fn mset(call: &mut Call, reply: &mut Reply) -> Outcome {
    set_pairs(call, 1..call.args.len(), &Options::default())?;
    reply.ok();
    Ok(())
}

fn msetnx(call: &mut Call, reply: &mut Reply) -> Outcome {
    let options = Options { condition: Some(Condition::Missing), ..Options::default() };
    reply.flag(set_pairs(call, 1..call.args.len(), &options)?);
    Ok(())
}

fn msetex(call: &mut Call, reply: &mut Reply) -> Outcome {
    let count = parse_i64(call.args[1]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let end = 2 + 2 * count.ok_or(Refusal::new("ERR invalid numkeys value or out of range"))? as usize;
    let options =
        Options::parse(call, Args(call.args.get(end..).ok_or(Refusal::SYNTAX)?), &["nx", "xx", "keepttl"])?;
    reply.flag(set_pairs(call, 2..end, &options)?);
    Ok(())
}

fn increment(call: &mut Call, reply: &mut Reply, by: i64) -> Outcome {
    reply.integer(call.write(1).increment(by)?);
    Ok(())
}

fn decrby(call: &mut Call, reply: &mut Reply) -> Outcome {
    let by = integer(call.args[2])?.checked_neg().ok_or(Refusal::new("ERR decrement would overflow"))?;
    increment(call, reply, by)
}

fn incrbyfloat(call: &mut Call, reply: &mut Reply) -> Outcome {
    let by = call.args[2];
    let mut slot = call.write(1);
    let sum = add_decimal(slot.string()?.unwrap_or(b"0"), by).map_err(|error| match error {
        DecimalError::NotFinite => Refusal::new("ERR increment would produce NaN or Infinity"),
        DecimalError::BadCurrent | DecimalError::BadIncrement => Refusal::NOT_A_FLOAT,
    })?;
    slot.set_string(&sum, slot.deadline(), EventClass::String.event("incrbyfloat"));
    reply.bulk(sum);
    Ok(())
}

/// Writes `bytes` at `offset`, or at the end, filling any gap with zeros. Returns the new length.
fn write_at(call: &mut Call, offset: Option<usize>, bytes: &[u8], event: &'static str) -> Outcome<usize> {
    let max_bytes = call.max_string_bytes;
    let mut slot = call.write(1);
    let start = offset.unwrap_or(slot.string()?.map_or(0, <[u8]>::len));
    let end = start.checked_add(bytes.len()).filter(|&end| end <= max_bytes).ok_or(Refusal::TOO_LARGE)?;
    Ok(slot.patch_string(end, |string, edit| {
        string[start..end].copy_from_slice(bytes);
        edit.raise(EventClass::String.event(event));
        string.len()
    })?)
}

fn append(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(write_at(call, None, call.args[2], "append")?);
    Ok(())
}

fn setrange(call: &mut Call, reply: &mut Reply) -> Outcome {
    let offset =
        usize::try_from(integer(call.args[2])?).or(Err(Refusal::new("ERR offset is out of range")))?;
    reply.count(match call.args[3] {
        [] => call.write(1).string()?.map_or(0, <[u8]>::len),
        bytes => write_at(call, Some(offset), bytes, "setrange")?,
    });
    Ok(())
}

fn strlen(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(call.read_string(1)?.map_or(0, <[u8]>::len));
    Ok(())
}

/// Unlike LRANGE, an end before the start of the string counts as its first byte.
fn getrange(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (start, end) = (integer(call.args[2])?, integer(call.args[3])?);
    let string = call.read_string(1)?.unwrap_or_default();
    let index = |index: i64| if index < 0 { (string.len() as i64 + index).max(0) } else { index } as usize;
    let range = index(start)..string.len().min(index(end) + 1);
    reply.bulk(string.get(range).filter(|_| !(end < start && start < 0)).unwrap_or_default());
    Ok(())
}
