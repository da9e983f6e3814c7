//! Adding, removing and looking up members one by one.

use smallvec::SmallVec;

use super::{Layout, Side, event};
use crate::command::args::ScanOptions;
use crate::command::picks::Picks;
use crate::command::{Call, Outcome, Refusal, is};
use crate::resp::Reply;
use crate::text::{parse_f64, push_f64};
use crate::value::SortedSet;

/// The options of ZADD.
#[derive(Clone, Copy, Default)]
struct Adding {
    only_new: bool,
    only_existing: bool,
    only_higher: bool,
    only_lower: bool,
    count_changes: bool,
    increment: bool,
}

impl Adding {
    /// Whether the argument was an option.
    fn take(&mut self, arg: &[u8]) -> bool {
        *match arg {
            [b'0'..=b'9', ..] => return false,
            _ if is(arg, "nx") => &mut self.only_new,
            _ if is(arg, "xx") => &mut self.only_existing,
            _ if is(arg, "gt") => &mut self.only_higher,
            _ if is(arg, "lt") => &mut self.only_lower,
            _ if is(arg, "ch") => &mut self.count_changes,
            _ if is(arg, "incr") => &mut self.increment,
            _ => return false,
        } = true;
        true
    }

    fn check(self, args_left: usize) -> Outcome {
        let exclusive = u8::from(self.only_new) + u8::from(self.only_higher) + u8::from(self.only_lower);
        if args_left == 0 || args_left % 2 == 1 {
            Err(Refusal::SYNTAX)
        } else if self.only_new && self.only_existing {
            Err(Refusal::new("ERR XX and NX options at the same time are not compatible"))
        } else if exclusive > 1 {
            Err(Refusal::new("ERR GT, LT, and/or NX options at the same time are not compatible"))
        } else if self.increment && args_left > 2 {
            Err(Refusal::new("ERR INCR option supports a single increment-element pair"))
        } else {
            Ok(())
        }
    }

    /// The score that a member should get, unless the conditions rule it out. It may be NaN.
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increment { old + given } else { given };
        let ruled_out = self.only_new || self.only_higher && new <= old || self.only_lower && new >= old;
        (!ruled_out).then_some(new)
    }
}

pub(super) fn zadd(call: &mut Call, reply: &mut Reply) -> Outcome {
    add(call, reply, Adding::default())
}

pub(super) fn zincrby(call: &mut Call, reply: &mut Reply) -> Outcome {
    add(call, reply, Adding { increment: true, ..Adding::default() })
}

fn add(call: &mut Call, reply: &mut Reply, mut options: Adding) -> Outcome {
    let args = call.args_from(2).0;
    let pairs = &args[args.iter().take_while(|arg| options.take(arg)).count()..];
    options.check(pairs.len())?;
    let mut scores = SmallVec::<[f64; 8]>::new();
    for score in pairs.iter().step_by(2) {
        scores.push(parse_f64(score).ok_or(Refusal::NOT_A_FLOAT)?);
    }
    let (mut counted, mut latest) = (0, None);
    call.write_adding(1, scores.len())?.modify(|set: &mut SortedSet, edit| {
        let (members, mut changed) = (pairs[1..].iter().step_by(2).copied(), false);
        set.prepare_for(members.clone());
        for (&given, member) in scores.iter().zip(members) {
            let old = set.update(member, |old| {
                latest = options.decide(old, given);
                latest.filter(|score| !score.is_nan())
            });
            if latest.is_some_and(|score| !score.is_nan()) && latest != old {
                changed = true;
                counted += usize::from(old.is_none() || options.count_changes);
            }
        }
        if changed {
            edit.raise(event(if options.increment { "zincr" } else { "zadd" }));
        }
    })?;
    match latest {
        _ if !options.increment => reply.count(counted),
        Some(score) if score.is_nan() => {
            return Err(Refusal::new("ERR resulting score is not a number (NaN)"));
        }
        score => reply_score(reply, score),
    }
    Ok(())
}

fn reply_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

pub(super) fn zrem(call: &mut Call, reply: &mut Reply) -> Outcome {
    let members = call.args_from(2);
    reply.count(call.write(1).modify(|set: &mut SortedSet, edit| {
        let removed = members.filter(|member| set.remove(member)).count();
        if removed > 0 {
            edit.raise(event("zrem"));
        }
        removed
    })?);
    Ok(())
}

pub(super) fn zcard(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(call.read_or_empty::<SortedSet>(1)?.len());
    Ok(())
}

/// Writes the score of each member that is named, with no header.
pub(super) fn zscore(call: &mut Call, reply: &mut Reply) -> Outcome {
    let members = call.args_from(2);
    let set = call.read_or_empty::<SortedSet>(1)?;
    members.for_each(|member| reply_score(reply, set.score(member)));
    Ok(())
}

pub(super) fn zmscore(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.array(call.args.len() - 2);
    zscore(call, reply)
}

pub(super) fn rank(call: &mut Call, reply: &mut Reply, from: Side) -> Outcome {
    let (member, with_score) = match call.args[2..] {
        [member] => (member, false),
        [member, option] if is(option, "withscore") => (member, true),
        [_, _] => return Err(Refusal::SYNTAX),
        _ => return Err(Refusal::arity(call.spec.name)),
    };
    let set = call.read_or_empty::<SortedSet>(1)?;
    let position = |rank| if from == Side::Low { rank } else { set.len() - 1 - rank };
    match (set.rank(member), with_score) {
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
        (Some((rank, _)), false) => reply.count(position(rank)),
        (Some((rank, score)), true) => {
            reply.array(2);
            reply.count(position(rank));
            reply.double(score);
        }
    }
    Ok(())
}

pub(super) fn zrandmember(call: &mut Call, reply: &mut Reply) -> Outcome {
    let counted =
        call.args[2..].split_first().map(|(count, rest)| Picks::parse_with(count, rest, "withscores"));
    let counted = counted.transpose()?;
    let set = call.read_or_empty::<SortedSet>(1)?;
    let Some((picks, with_scores)) = counted else {
        reply.bulk_or_null(fastrand::choice(0..set.len()).map(|index| set.pick(index).0));
        return Ok(());
    };
    let layout = if with_scores { Layout::Alternating } else { Layout::Members };
    picks.reply(set.len(), with_scores, reply, |index, reply| layout.put(reply, set.pick(index)))
}

pub(super) fn zscan(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (cursor, args) = (ScanOptions::cursor(call.args[2])?, call.args_from(3));
    let start = reply.mark();
    let Some(set) = call.read_collection::<SortedSet>(1)? else {
        ScanOptions::finish(reply, start, 0, 0);
        return Ok(());
    };
    let mut with_scores = true;
    let options = ScanOptions::parse(args, |option, _| {
        with_scores = false;
        if is(option, "noscores") { Ok(()) } else { Err(ScanOptions::misplaced(option)) }
    })?;
    let (mut items, mut digits) = (0, Vec::new());
    let cursor = set.scan(cursor, options.count, |(member, score)| {
        if options.matches(member) {
            reply.bulk(member);
            items += 1 + usize::from(with_scores);
            if with_scores {
                digits.clear();
                push_f64(&mut digits, score);
                reply.bulk(&digits);
            }
        }
    });
    ScanOptions::finish(reply, start, cursor, items);
    Ok(())
}
