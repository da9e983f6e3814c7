//! `cluster-enabled yes`: one server that presents itself as a whole cluster.
//!
//! It owns every slot, so it never redirects. It still refuses keys of different slots in one request, so
//! that an application that works here works on a cluster of many.

mod commands;
mod slot_keys;

pub(super) use commands::FAMILY;
pub(super) use slot_keys::SlotWalk;

use super::dispatch::Request;
use super::flags::SessionFlags;
use crate::command::{Outcome, Refusal};
use crate::keyspace::hash_slot;

pub(super) const CROSS_SLOT: Refusal = Refusal::new("CROSSSLOT Keys in request don't hash to the same slot");

/// The slots of the keys met so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Slots {
    #[default]
    None,
    One(u16),
    Several,
}

impl Slots {
    pub(super) fn with<'k>(self, keys: impl Iterator<Item = &'k [u8]>) -> Slots {
        keys.map(hash_slot).fold(self, |slots, slot| match slots {
            Slots::None => Slots::One(slot),
            Slots::One(only) if only == slot => slots,
            Slots::One(_) | Slots::Several => Slots::Several,
        })
    }
}

/// The arguments that place a request in a slot.
fn routed<'a>(request: &Request<'a, '_>) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
    let (args, positions) = (request.args, request.keyed().positions());
    let channels = match request.command.spec.name {
        "ssubscribe" | "sunsubscribe" => &args[1..],
        "spublish" => &args[1..2],
        _ => &[],
    };
    positions.map(move |position| args[position]).chain(channels.iter().copied())
}

pub(super) fn admit(request: &mut Request) -> Outcome {
    let (name, keys) = (request.command.spec.name, routed(request));
    if keys.clone().nth(1).is_some() && Slots::None.with(keys.clone()) == Slots::Several {
        return Err(CROSS_SLOT);
    }
    let session = &mut *request.session;
    if !session.flags.contains(SessionFlags::MULTI) {
        session.queued_slots = Slots::None;
    } else if name == "exec" && session.queued_slots == Slots::Several {
        return Err(CROSS_SLOT);
    } else {
        session.queued_slots = session.queued_slots.with(keys);
    }
    admit_name(name)
}

/// This holds inside scripts too.
pub(super) fn admit_name(command: &str) -> Outcome {
    match command {
        "swapdb" => Err(Refusal::new("ERR SWAPDB is not allowed in cluster mode")),
        "replicaof" | "slaveof" => Err(Refusal::new("ERR REPLICAOF not allowed in cluster mode.")),
        _ => Ok(()),
    }
}
