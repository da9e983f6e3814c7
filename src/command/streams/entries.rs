//! Adding and removing entries.

use smallvec::SmallVec;

use super::ids::{self, NewId};
use super::now;
use crate::command::{Args, Call, Outcome, Refusal, integer, is};
use crate::keyspace::{Edit, EventClass};
use crate::resp::Reply;
use crate::value::Stream;
use crate::value::stream::{Log, StreamId, Threshold};

/// The most entries that an approximate trim removes unless LIMIT says otherwise.
const DEFAULT_TRIM_LIMIT: usize = 10_000;

/// The options that XADD and XTRIM share.
#[derive(Default)]
struct Trim {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<usize>,
}

impl Trim {
    /// Reads the value of `option`, if that is one of these options and has one.
    #[inline]
    fn take(&mut self, option: &[u8], args: &mut Args) -> Outcome<bool> {
        let unsigned = |arg, refusal| usize::try_from(integer(arg)?).or(Err(Refusal::new(refusal)));
        if args.0.is_empty() {
            return Ok(false);
        } else if is(option, "limit") {
            self.limit = Some(unsigned(args.value()?, "ERR The LIMIT argument must be >= 0.")?);
            return Ok(true);
        } else if !is(option, "maxlen") && !is(option, "minid") {
            return Ok(false);
        } else if self.threshold.is_some() {
            return Err(syntax("MAXLEN and MINID options at the same time are not compatible"));
        }
        if matches!(args.0, [b"~" | b"=", _, ..]) {
            self.approximate = args.value()? == b"~";
        }
        self.threshold = Some(if is(option, "maxlen") {
            Threshold::MaxLen(unsigned(args.value()?, "ERR The MAXLEN argument must be >= 0.")?)
        } else {
            Threshold::MinId(ids::exact(args.value()?)?)
        });
        Ok(true)
    }

    fn check(&self, required: bool) -> Outcome {
        match (self.threshold, self.limit) {
            (None, Some(1..)) => Err(syntax("LIMIT cannot be used without specifying a trimming strategy")),
            (None, _) if required => Err(syntax("XTRIM must be called with a trimming strategy")),
            (_, Some(_)) if !self.approximate => {
                Err(syntax("LIMIT cannot be used without the special ~ option"))
            }
            _ => Ok(()),
        }
    }

    /// Returns how many entries went.
    #[inline]
    fn apply(&self, log: &mut Log, edit: &mut Edit) -> usize {
        let Some(threshold) = self.threshold else { return 0 };
        let removed = match self.limit {
            _ if !self.approximate => log.trim(threshold),
            Some(0) => log.trim_chunks(threshold, usize::MAX),
            limit => log.trim_chunks(threshold, limit.unwrap_or(DEFAULT_TRIM_LIMIT)),
        };
        if removed > 0 {
            edit.raise(EventClass::Stream.event("xtrim"));
        }
        removed
    }
}

fn syntax(reason: &str) -> Refusal {
    Refusal::err(format_args!("syntax error, {reason}"))
}

pub(super) fn xadd(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (mut args, mut trim, mut may_create) = (call.args_from(2), Trim::default(), true);
    let mut wanted = NewId::Automatic;
    while let Some(arg) = args.next() {
        if is(arg, "nomkstream") {
            may_create = false;
        } else if !trim.take(arg, &mut args)? {
            wanted = NewId::parse(arg)?;
            break;
        }
    }
    trim.check(false)?;
    let (pairs @ [_, ..], []) = args.0.as_chunks::<2>() else { return Err(Refusal::arity("xadd")) };
    if wanted == NewId::Exact(StreamId::MIN) {
        return Err(Refusal::new("ERR The ID specified in XADD must be greater than 0-0"));
    }

    let now = now(call);
    let mut slot = call.write(1);
    if !may_create && !slot.exists() {
        reply.null();
        return Ok(());
    }
    let (id, trimmed_to) = slot.modify(|Stream { log, .. }, edit| {
        let id = choose_id(wanted, log, now)?;
        if !log.append(id, pairs.iter().map(|&[name, value]| (name, value))) {
            return Err(Refusal::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            ));
        }
        edit.raise(EventClass::Stream.event("xadd"));
        Ok((id.text(), (trim.apply(log, edit) > 0).then_some(log.len())))
    })??;
    reply.bulk(&id);

    if call.txn.is_journaled() {
        let mut digits = itoa::Buffer::new();
        let mut effect = SmallVec::<[&[u8]; 16]>::from_slice(&[b"XADD", call.args[1]]);
        if let Some(len) = trimmed_to {
            effect.extend([b"MAXLEN", digits.format(len).as_bytes()]);
        }
        effect.push(&id);
        effect.extend_from_slice(args.0);
        call.log(&effect);
    }
    Ok(())
}

/// The id may still turn out too low.
fn choose_id(wanted: NewId, log: &Log, now: u64) -> Outcome<StreamId> {
    const EXHAUSTED: Refusal =
        Refusal::new("ERR The stream has exhausted the last possible ID, unable to add more items");
    let (last, automatic) = (log.last_id(), log.next_id(now).ok_or(EXHAUSTED)?);
    Ok(match wanted {
        NewId::Automatic => automatic,
        NewId::Within(ms) if ms == last.ms => StreamId::new(ms, last.seq.saturating_add(1)),
        NewId::Within(ms) => StreamId::new(ms, 0),
        NewId::Exact(id) => id,
    })
}

pub(super) fn xtrim(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (mut args, mut trim) = (call.args_from(2), Trim::default());
    while let Some(option) = args.next() {
        if !trim.take(option, &mut args)? {
            return Err(Refusal::SYNTAX);
        }
    }
    trim.check(true)?;
    let (removed, len) =
        call.write(1).modify(|Stream { log, .. }, edit| (trim.apply(log, edit), log.len()))?;
    if removed > 0 {
        call.log(&[b"XTRIM", call.args[1], b"MAXLEN", itoa::Buffer::new().format(len).as_bytes()]);
    }
    reply.count(removed);
    Ok(())
}

pub(super) fn xdel(call: &mut Call, reply: &mut Reply) -> Outcome {
    let ids = ids::all_exact(&call.args[2..]);
    let mut slot = call.write(1);
    // A missing key answers before a bad id does.
    let ids = if slot.exists() { ids } else { Ok(ids::Ids::new()) };
    reply.count(slot.modify(|Stream { log, .. }, edit| {
        let removed = ids?.into_iter().filter(|&id| log.remove(id)).count();
        if removed > 0 {
            edit.raise(EventClass::Stream.event("xdel"));
        }
        Outcome::Ok(removed)
    })??);
    Ok(())
}

pub(super) fn xsetid(call: &mut Call, reply: &mut Reply) -> Outcome {
    let too_small =
        |what, than| Err(Refusal::err(format_args!("The {what} specified in XSETID is smaller than {than}")));
    let id = ids::exact(call.args[2])?;
    let (mut args, mut added, mut max_deleted) = (call.args_from(3), None, StreamId::MIN);
    while let Some(option) = args.next() {
        if is(option, "entriesadded") {
            let count = u64::try_from(integer(args.value()?)?);
            added = Some(count.or(Err(Refusal::new("ERR entries_added must be positive")))?);
        } else if is(option, "maxdeletedid") {
            max_deleted = ids::exact(args.value()?)?;
            if id < max_deleted {
                return too_small("ID", "the provided max_deleted_entry_id");
            }
        } else {
            return Err(Refusal::SYNTAX);
        }
    }

    let mut slot = call.write(1);
    if !slot.exists() {
        return Err(Refusal::NO_SUCH_KEY);
    }
    reply.ok();
    slot.modify(|Stream { log, .. }, edit| {
        let top = log.last().map_or(StreamId::MIN, |entry| entry.id);
        if id < log.max_deleted_id {
            return too_small("ID", "current max_deleted_entry_id");
        } else if id >= top && added.is_some_and(|added| added < log.len() as u64) {
            return too_small("entries_added", "the target stream length");
        } else if !log.set_last_id(id) {
            return too_small("ID", "the target stream top item");
        }
        log.entries_added = added.unwrap_or(log.entries_added);
        if max_deleted != StreamId::MIN {
            log.max_deleted_id = max_deleted;
        }
        edit.raise(EventClass::Stream.event("xsetid"));
        Ok(())
    })?
}
