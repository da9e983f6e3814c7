//! MEMORY.

use super::{SessionHandler, help};
use crate::command::{Family, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::Claim;
use crate::raw::idle_page_bytes;
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::info::resident_bytes;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "server":
    "memory|usage", -3, [READONLY], Keys::Range(2, 2, 1), usage,
        "Gives the bytes that a key and its value take; SAMPLES is not needed.";
    "memory|stats", 2, [EXCLUSIVE], Keys::None, stats, "Shows where the memory goes.";
    "memory|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
};

fn usage(request: &mut Request, reply: &mut Reply) -> Outcome {
    let mut options = request.args_from(3);
    while let Some(option) = options.next() {
        if !is(option, "samples") || integer(options.value()?)? < 0 {
            return Err(Refusal::SYNTAX);
        }
    }
    let engine = &request.server().engine;
    let (key, mut claim) = (engine.key(request.args[2]), Claim::default());
    request.keyed().claim(engine, &mut claim);
    request.in_transaction(&claim, |session, txn| {
        match txn.peek(session.db, key) {
            Some(entry) => reply.count(entry.memory_bytes()),
            None => reply.null(),
        }
        Ok(())
    })
}

fn stats(request: &mut Request, reply: &mut Reply) -> Outcome {
    let engine = &request.server().engine;
    let (stats, resident) = (engine.stats(), resident_bytes());
    let sizes = [
        ("peak.allocated", engine.memory.peak()),
        ("total.allocated", stats.used_bytes),
        ("keys.count", stats.keys),
        ("keys.bytes-per-key", stats.used_bytes.checked_div(stats.keys).unwrap_or(0)),
        ("dataset.bytes", stats.used_bytes),
        ("pages.slack", stats.slack_bytes),
        ("pages.idle", idle_page_bytes()),
        ("allocator.resident", resident),
        ("fragmentation.bytes", resident.saturating_sub(stats.used_bytes)),
    ];
    reply.map(sizes.len() + 1);
    for (name, size) in sizes {
        reply.bulk(name);
        reply.count(size);
    }
    reply.bulk("fragmentation");
    reply.double(resident as f64 / stats.used_bytes.max(1) as f64);
    Ok(())
}
