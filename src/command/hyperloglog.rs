//! Commands on HyperLogLog counters.

use super::{Call, Family, Handler, Keys, Outcome, Refusal, commands};
use crate::keyspace::{Event, EventClass, Modes};
use crate::resp::Reply;
use crate::value::hyperloglog::{self, Fault, News, Observation, Union};

pub(super) const FAMILY: Family<Handler> = commands! { "hyperloglog":
    "pfadd", -2, [WRITE DENYOOM FAST AT_EACH], Keys::FIRST, pfadd,
        "Adds elements to a counter of distinct elements.";
    "pfcount", -2, [READONLY MAY_REPLICATE], Keys::ALL, pfcount,
        "Estimates how many distinct elements the counters have seen.";
    "pfmerge", -2, [WRITE DENYOOM], Keys::ALL, pfmerge, "Adds counters into the first one.";
};

const PFADD: Event = EventClass::String.event("pfadd");

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Refusal {
        Refusal::new(match fault {
            Fault::NotACounter => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            Fault::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}

fn pfadd(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (mut observations, mut news) = (call.args_from(2).map(Observation::of), None);
    let mut slot = call.write(1);
    // Most additions to a full counter change nothing, and need not copy or log it.
    if let Some(counter) = slot.string()? {
        hyperloglog::validate(counter)?;
        while news.is_none() {
            let Some(seen) = observations.next() else {
                reply.flag(false);
                return Ok(());
            };
            news = News::of(counter, seen)?;
        }
    }
    reply.flag(true);
    Ok(slot.edit_string(|counter, edit| {
        edit.raise(PFADD);
        hyperloglog::start_if_empty(counter);
        news.map(|news| news.record(counter)).transpose()?;
        observations.try_for_each(|seen| hyperloglog::record(counter, seen))
    })??)
}

/// Takes in the counters of all the command's keys.
fn absorb_keys(call: &mut Call, union: &mut Union) -> Outcome {
    for key in 1..call.args.len() {
        call.read_string(key)?.map(|counter| union.absorb(counter)).transpose()?;
    }
    Ok(())
}

fn pfcount(call: &mut Call, reply: &mut Reply) -> Outcome {
    let estimate = if call.args.len() == 2 { estimate_one(call)? } else { estimate_union(call)? };
    reply.integer(estimate as i64);
    Ok(())
}

fn estimate_union(call: &mut Call) -> Outcome<u64> {
    let mut union = Union::default();
    absorb_keys(call, &mut union)?;
    Ok(union.estimate())
}

/// Uses the estimate in the counter's header, and renews it where this server may write.
fn estimate_one(call: &mut Call) -> Outcome<u64> {
    let Some(counter) = call.read_string(1)? else { return Ok(0) };
    if let Some(estimate) = hyperloglog::cached_estimate(counter)? {
        return Ok(estimate);
    }
    let estimate = hyperloglog::estimate(counter)?;
    if call.txn.is_replaying() || !call.txn.engine().modes().intersects(Modes::REPLICA | Modes::PAUSED) {
        call.write(1).patch_string(0, |counter, edit| {
            hyperloglog::cache_estimate(counter, estimate);
            edit.quietly();
        })?;
    }
    Ok(estimate)
}

fn pfmerge(call: &mut Call, reply: &mut Reply) -> Outcome {
    let mut union = Union::default();
    absorb_keys(call, &mut union)?;
    reply.ok();
    Ok(call.write(1).edit_string(|counter, edit| {
        edit.raise(PFADD);
        hyperloglog::start_if_empty(counter);
        union.merge_into(counter)
    })??)
}
