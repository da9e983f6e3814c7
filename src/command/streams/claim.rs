//! Handing pending entries to another consumer.

use super::ids::{self, Ids};
use super::turn::{Member, Turn, take_turn};
use super::{named_group, now, reply_each, reply_entry, reply_id};
use crate::command::{Call, Outcome, Refusal, is};
use crate::resp::Reply;
use crate::text::parse_i64;
use crate::value::stream::{Delivery, StreamId};

/// XAUTOCLAIM looks at this many pending ids for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;

/// The terms on which entries change hands.
#[derive(Default)]
struct Terms {
    min_idle_ms: u64,
    /// The delivery time to record, if not the present.
    at: Option<u64>,
    deliveries: Option<u64>,
    /// Takes an entry that is not pending too.
    force: bool,
    ids_only: bool,
}

enum Attempt {
    Claimed,
    Passed,
    EntryGone,
}

impl Terms {
    fn new(call: &Call) -> Outcome<Terms> {
        let min_idle_ms = number(call, call.args[4], "min-idle-time")?.try_into().unwrap_or(0);
        Ok(Terms { min_idle_ms, ..Terms::default() })
    }

    /// Replies with the entry if it is claimed.
    fn attempt(&self, turn: &mut Turn, id: StreamId, reply: &mut Reply) -> Attempt {
        let Some(entry) = turn.log.get(id) else {
            turn.forget(id);
            return Attempt::EntryGone;
        };
        let earlier = match turn.group.pending().get(&id) {
            Some(pending) if pending.delivery.idle_ms(turn.now) >= self.min_idle_ms => pending.delivery,
            None if self.force => Delivery { at: turn.now, count: 1 },
            _ => return Attempt::Passed,
        };
        let count =
            self.deliveries.unwrap_or(if self.ids_only { earlier.count } else { earlier.next_count() });
        turn.deliver(id, Delivery { at: self.at.unwrap_or(turn.now), count });
        if self.ids_only {
            reply_id(reply, id);
        } else {
            reply_entry(reply, entry);
        }
        Attempt::Claimed
    }
}

fn number(call: &Call, arg: &[u8], what: &str) -> Outcome<i64> {
    let invalid =
        || Refusal::err(format_args!("Invalid {what} argument for {}", call.spec.name.to_uppercase()));
    parse_i64(arg).ok_or_else(invalid)
}

fn claimant<'a>(call: &Call<'a, '_>) -> Member<'a> {
    Member { group: call.args[2], consumer: call.args[3] }
}

pub(super) fn xclaim(call: &mut Call, reply: &mut Reply) -> Outcome {
    named_group(call)?;
    let (mut terms, mut last_id, now) = (Terms::new(call)?, StreamId::MIN, now(call));
    let ids: Ids = call.args[5..].iter().map_while(|arg| ids::exact(arg).ok()).collect();
    let mut args = call.args_from(5 + ids.len());
    while let Some(option) = args.next() {
        let unknown = || Refusal::err(format_args!("Unrecognized XCLAIM option '{}'", Refusal::echo(option)));
        let mut value = || args.next().ok_or_else(unknown);
        match option {
            _ if is(option, "force") => terms.force = true,
            _ if is(option, "justid") => terms.ids_only = true,
            _ if is(option, "idle") => {
                terms.at = now.checked_sub_signed(number(call, value()?, "IDLE option")?)
            }
            _ if is(option, "time") => terms.at = number(call, value()?, "TIME option")?.try_into().ok(),
            _ if is(option, "retrycount") => {
                terms.deliveries = number(call, value()?, "RETRYCOUNT option")?.try_into().ok();
            }
            _ if is(option, "lastid") => last_id = ids::exact(value()?)?,
            _ => return Err(unknown()),
        }
    }
    // A time in the future is a client's mistake, but from a primary it only means that our clock is behind.
    terms.at = terms.at.filter(|&at| at <= now || call.txn.is_replaying());

    take_turn(call, 1, claimant(call), |turn| {
        turn.group.last_delivered = turn.group.last_delivered.max(last_id);
        let start = reply.mark();
        let claimed =
            ids.iter().filter(|&&id| matches!(terms.attempt(turn, id, reply), Attempt::Claimed)).count();
        reply.insert(start, |reply| reply.array(claimed));
    })
}

pub(super) fn xautoclaim(call: &mut Call, reply: &mut Reply) -> Outcome {
    const MAX_COUNT: i64 = i64::MAX / size_of::<StreamId>() as i64;
    let (mut terms, from, mut count) = (Terms::new(call)?, ids::start(call.args[5])?, 100);
    let mut args = call.args_from(6);
    while let Some(option) = args.next() {
        if is(option, "count") {
            let wanted = parse_i64(args.value()?).filter(|count| (1..=MAX_COUNT).contains(count));
            count = wanted.ok_or(Refusal::new("ERR COUNT must be > 0"))? as usize;
        } else if is(option, "justid") {
            terms.ids_only = true;
        } else {
            return Err(Refusal::SYNTAX);
        }
    }
    named_group(call)?;

    take_turn(call, 1, claimant(call), |turn| {
        let pending_from = |turn: &Turn, id| turn.group.pending().range(id..).next().map(|(&id, _)| id);
        let (start, mut claimed, mut gone) = (reply.mark(), 0, Vec::new());
        let mut next = pending_from(turn, from);
        for _ in 0..count.saturating_mul(ATTEMPTS_PER_CLAIM) {
            let Some(id) = next.filter(|_| claimed + gone.len() < count) else { break };
            match terms.attempt(turn, id, reply) {
                Attempt::Claimed => claimed += 1,
                Attempt::EntryGone => gone.push(id),
                Attempt::Passed => {}
            }
            next = id.next().and_then(|after| pending_from(turn, after));
        }
        reply.insert(start, |reply| {
            reply.array(3);
            reply_id(reply, next.unwrap_or(StreamId::MIN));
            reply.array(claimed);
        });
        reply_each(reply, gone, reply_id);
    })
}
