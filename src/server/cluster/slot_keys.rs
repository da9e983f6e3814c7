//! Finding the keys of one slot. They share a shard, which is walked in short slices between other requests.

use crate::command::{Outcome, Refusal, integer};
use crate::keyspace::{Claim, Cursor, HASH_SLOTS, hash_slot};
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::session::Park;

const KEYS_PER_SLICE: usize = 512;

/// A walk between two of its slices.
pub(in crate::server) struct SlotWalk {
    cursor: Cursor,
    count: usize,
    names: Vec<Vec<u8>>,
}

fn slot(arg: &[u8], refusal: Refusal) -> Outcome<u16> {
    u16::try_from(integer(arg)?).ok().filter(|&slot| slot < HASH_SLOTS).ok_or(refusal)
}

/// Counts the slot's keys, or collects `wanted` of them. `None` while the request is parked.
fn walk(request: &mut Request, slot: u16, wanted: Option<usize>) -> Outcome<Option<SlotWalk>> {
    let shard = request.server().engine.shard_of_slot(slot);
    let start = || SlotWalk { cursor: Cursor::start_of(shard), count: 0, names: Vec::new() };
    let mut walk = request.session.slot_walk.take().map_or_else(start, |walk| *walk);
    let (mut claim, mut is_over) = (Claim::default(), false);
    claim.add_shard(shard);
    let mut effort = if request.txn.is_some() { usize::MAX } else { KEYS_PER_SLICE };
    request.in_transaction(&claim, |_, txn| {
        let next = txn.scan_shard(0, walk.cursor, &mut effort, &mut |entry| {
            if hash_slot(entry.key()) == slot {
                walk.count += 1;
                walk.names
                    .extend(wanted.filter(|&wanted| walk.count <= wanted).map(|_| entry.key().to_vec()));
            }
        });
        match next.filter(|next| next.shard() == shard && wanted.is_none_or(|wanted| walk.count < wanted)) {
            Some(next) => walk.cursor = next,
            None => is_over = true,
        }
        Ok(())
    })?;
    if is_over {
        return Ok(Some(walk));
    }
    request.session.slot_walk = Some(Box::new(walk));
    request.session.park.get_or_insert_with(Park::next_turn);
    Ok(None)
}

pub(super) fn count(request: &mut Request, reply: &mut Reply) -> Outcome {
    let slot = slot(request.args[2], Refusal::new("ERR Invalid slot"))?;
    if let Some(walk) = walk(request, slot, None)? {
        reply.count(walk.count);
    }
    Ok(())
}

pub(super) fn list(request: &mut Request, reply: &mut Reply) -> Outcome {
    const INVALID: Refusal = Refusal::new("ERR Invalid slot or number of keys");
    let slot = slot(request.args[2], INVALID)?;
    let wanted = usize::try_from(integer(request.args[3])?).or(Err(INVALID))?;
    if let Some(walk) = walk(request, slot, Some(wanted))? {
        reply.array(walk.names.len());
        walk.names.iter().for_each(|name| reply.bulk(name));
    }
    Ok(())
}
