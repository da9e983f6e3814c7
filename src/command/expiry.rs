//! Commands that set and read deadlines.

use super::{Args, Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Deadline, UnixMs};
use crate::resp::Reply;

pub(super) const FAMILY: Family<Handler> = commands! { "generic":
    "expire", -3, [WRITE FAST], Keys::FIRST, |call, reply| expire(call, reply, TimeForm::Ex),
        "Sets a key's time to live in seconds.";
    "pexpire", -3, [WRITE FAST], Keys::FIRST, |call, reply| expire(call, reply, TimeForm::Px),
        "Sets a key's time to live in milliseconds.";
    "expireat", -3, [WRITE FAST], Keys::FIRST, |call, reply| expire(call, reply, TimeForm::ExAt),
        "Sets a key's deadline in Unix seconds.";
    "pexpireat", -3, [WRITE FAST], Keys::FIRST, |call, reply| expire(call, reply, TimeForm::PxAt),
        "Sets a key's deadline in Unix milliseconds.";
    "ttl", 2, [READONLY FAST], Keys::FIRST, |call, reply| ttl(call, reply, TimeForm::Ex),
        "Gives a key's time to live in seconds.";
    "pttl", 2, [READONLY FAST], Keys::FIRST, |call, reply| ttl(call, reply, TimeForm::Px),
        "Gives a key's time to live in milliseconds.";
    "expiretime", 2, [READONLY FAST], Keys::FIRST, |call, reply| ttl(call, reply, TimeForm::ExAt),
        "Gives a key's deadline in Unix seconds.";
    "pexpiretime", 2, [READONLY FAST], Keys::FIRST, |call, reply| ttl(call, reply, TimeForm::PxAt),
        "Gives a key's deadline in Unix milliseconds.";
    "persist", 2, [WRITE FAST], Keys::FIRST, persist, "Removes a key's deadline.";
};

/// The four ways to state a time, by SET's names for them. Every one becomes a deadline here.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeForm {
    Ex,
    Px,
    ExAt,
    PxAt,
}

impl TimeForm {
    #[inline]
    pub(super) fn from_keyword(arg: &[u8]) -> Option<TimeForm> {
        // Setting this bit makes a capital small, and makes nothing else a letter.
        match (arg.first_chunk()?.map(|byte| byte | 0x20), &arg[2..]) {
            ([b'e', b'x'], []) => Some(TimeForm::Ex),
            ([b'p', b'x'], []) => Some(TimeForm::Px),
            ([b'e', b'x'], rest) if is(rest, "at") => Some(TimeForm::ExAt),
            ([b'p', b'x'], rest) if is(rest, "at") => Some(TimeForm::PxAt),
            _ => None,
        }
    }

    fn unit_ms(self) -> i64 {
        if matches!(self, TimeForm::Ex | TimeForm::ExAt) { 1000 } else { 1 }
    }

    fn base(self, now: UnixMs) -> UnixMs {
        if matches!(self, TimeForm::Ex | TimeForm::Px) { now } else { 0 }
    }

    #[inline(always)]
    pub(super) fn instant(self, amount: i64, call: &Call) -> Outcome<UnixMs> {
        let instant =
            amount.checked_mul(self.unit_ms()).and_then(|ms| ms.checked_add(self.base(call.txn.now())));
        instant.ok_or_else(|| Refusal::invalid_expire_time(call.spec.name))
    }

    /// For SET and its relatives, which refuse an amount that is not positive.
    #[inline(always)]
    pub(super) fn positive_instant(self, arg: &[u8], call: &Call) -> Outcome<UnixMs> {
        match integer(arg)? {
            ..=0 => Err(Refusal::invalid_expire_time(call.spec.name)),
            amount => self.instant(amount, call),
        }
    }

    /// To the nearest unit, or -1 for no deadline.
    pub(super) fn express(self, deadline: Deadline, now: UnixMs) -> i64 {
        deadline.unix_ms().map_or(-1, |instant| {
            let (ms, unit) = ((instant - self.base(now)).max(0), self.unit_ms());
            ms / unit + i64::from(ms % unit * 2 >= unit)
        })
    }
}

/// NX, XX, GT and LT.
#[derive(Clone, Copy, Default)]
pub(super) struct Conditions {
    none_yet: bool,
    has_one: bool,
    later: bool,
    earlier: bool,
}

impl Conditions {
    #[inline]
    pub(super) fn parse(args: Args) -> Outcome<Conditions> {
        let mut all = Conditions::default();
        for arg in args {
            match arg {
                _ if is(arg, "nx") => all.none_yet = true,
                _ if is(arg, "xx") => all.has_one = true,
                _ if is(arg, "gt") => all.later = true,
                _ if is(arg, "lt") => all.earlier = true,
                _ => return Err(Refusal::err(format_args!("Unsupported option {}", Refusal::echo(arg)))),
            }
        }
        if all.none_yet && (all.has_one || all.later || all.earlier) {
            Err(Refusal::new("ERR NX and XX, GT or LT options at the same time are not compatible"))
        } else if all.later && all.earlier {
            Err(Refusal::new("ERR GT and LT options at the same time are not compatible"))
        } else {
            Ok(all)
        }
    }

    #[inline]
    pub(super) fn allow(self, current: Deadline, new: Deadline) -> bool {
        !(self.none_yet && current.is_set()
            || self.has_one && !current.is_set()
            || self.later && new <= current
            || self.earlier && new >= current)
    }
}

#[inline]
fn expire(call: &mut Call, reply: &mut Reply, form: TimeForm) -> Outcome {
    let conditions = Conditions::parse(call.args_from(3))?;
    let instant = form.instant(integer(call.args[2])?, call)?;
    let mut slot = call.write(1);
    reply.flag(conditions.allow(slot.deadline(), Deadline::at(instant)) && slot.expire_at(instant));
    Ok(())
}

fn ttl(call: &mut Call, reply: &mut Reply, form: TimeForm) -> Outcome {
    let deadline = call.inspect(1).map(|entry| entry.deadline());
    reply.integer(deadline.map_or(-2, |deadline| form.express(deadline, call.txn.now())));
    Ok(())
}

fn persist(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.flag(call.write(1).persist());
    Ok(())
}
