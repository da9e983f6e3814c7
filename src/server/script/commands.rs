//! EVAL, EVALSHA, their read-only forms, and SCRIPT.

use super::busy::{self, Timer};
use super::cache::{Cache, Digest};
use super::engine::{Engine, Invocation, NO_SCRIPT, Name};
use super::host::ScriptHost;
use super::shebang::Flags;
use crate::command::{Family, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Claim, EvictionPolicy, Room};
use crate::resp::Reply;
use crate::server::cluster::Slots;
use crate::server::commands::{SessionHandler, help};
use crate::server::dispatch::Request;
use crate::server::session::Park;

const KEYS: Keys = Keys::Counted(2, 1);

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "scripting":
    "eval", -3, [NOSCRIPT STALE SKIP_MONITOR MAY_REPLICATE], KEYS,
        |request, reply| evaluate(request, Name::Source(request.args[1]), Flags::empty(), reply),
        "Runs a Lua script as one atomic step.";
    "eval_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR], KEYS,
        |request, reply| evaluate(request, Name::Source(request.args[1]), Flags::NO_WRITES, reply),
        "Runs a Lua script that may not write.";
    "evalsha", -3, [NOSCRIPT STALE SKIP_MONITOR MAY_REPLICATE], KEYS,
        |request, reply| evaluate_cached(request, Flags::empty(), reply),
        "Runs a cached script, named by its SHA-1.";
    "evalsha_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR], KEYS,
        |request, reply| evaluate_cached(request, Flags::NO_WRITES, reply),
        "Runs a cached script that may not write.";
    "script|exists", -3, [NOSCRIPT STALE EXCLUSIVE], Keys::None, exists,
        "Tells which of these scripts are cached.";
    "script|flush", -2, [NOSCRIPT STALE EXCLUSIVE], Keys::None, flush, "Empties the script cache.";
    "script|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
    "script|kill", 2, [NOSCRIPT STALE ALLOW_BUSY], Keys::None, kill,
        "Ends a script that has run too long, unless it has written.";
    "script|load", 3, [NOSCRIPT STALE EXCLUSIVE], Keys::None, load,
        "Caches a script until SCRIPT FLUSH, and gives its SHA-1.";
    "script|show", 3, [NOSCRIPT STALE EXCLUSIVE], Keys::None, show, "Gives a cached script's source.";
};

fn evaluate_cached(request: &mut Request, imposed: Flags, reply: &mut Reply) -> Outcome {
    evaluate(request, Name::Digest(&Digest::parse(request.args[1]).ok_or(NO_SCRIPT)?), imposed, reply)
}

fn evaluate(request: &mut Request, name: Name, imposed: Flags, reply: &mut Reply) -> Outcome {
    let (worker, config, args) = (request.worker, request.config(), request.args);
    let key_count =
        usize::try_from(integer(args[2])?).or(Err(Refusal::new("ERR Number of keys can't be negative")))?;
    let (keys, arguments) = args[3..]
        .split_at_checked(key_count)
        .ok_or(Refusal::new("ERR Number of keys can't be greater than number of args"))?;
    let is_memory_full = match room(request, imposed, config.maxmemory_policy) {
        Room::Enough => false,
        Room::Full => true,
        Room::Pending => return request.park(Park::next_turn()),
    };
    let (scripts, memory_limit_bytes) = (&worker.server.scripts, config.lua_memory_limit);
    let (found, mut claim) = (scripts.find(name), Claim::default());
    let is_confined = found.as_ref().is_some_and(|found| found.script.is_confined);
    if is_confined {
        request.keyed().claim(&worker.server.engine, &mut claim);
        request.anchor(&mut claim);
    } else {
        claim.make_exclusive();
    }
    request.in_transaction(&claim, |session, txn| {
        let compiled = match found.filter(|found| found.script.is_cached()) {
            Some(found) => found,
            None => scripts.prepare(name, memory_limit_bytes)?,
        };
        let declared = compiled.script.flags;
        if declared.contains(Flags::DECLARED) && !declared.contains(imposed) {
            return Err(Refusal::new("ERR Can not execute a script with write flag using *_ro command."));
        }
        // Others could not be served by a thread that holds shards, and a confined script ends by itself.
        let threshold_ms = if is_confined { 0 } else { config.busy_reply_threshold };
        let (db, timer) = (session.db, Timer::start(worker, session.trace.tick, threshold_ms));
        let (flags, slots) = (declared | imposed, Slots::None);
        let mut host = ScriptHost { worker, session, txn, timer, flags, is_memory_full, slots };
        host.admit_script()?;
        let invocation = Invocation { compiled: &compiled, keys, arguments, memory_limit_bytes };
        let outcome = scripts.with_engine(|engine| engine.run(&invocation, &mut host, reply));
        host.session.db = db;
        outcome
    })
}

/// Evicts before the script starts, because nothing is evicted while it runs.
fn room(request: &Request, imposed: Flags, policy: EvictionPolicy) -> Room {
    let engine = &request.server().engine;
    match request.txn {
        _ if imposed.contains(Flags::NO_WRITES) => Room::Enough,
        None => engine.make_room(),
        Some(_) if policy == EvictionPolicy::NoEviction && engine.memory.is_over_limit() => Room::Full,
        Some(_) => Room::Enough,
    }
}

fn with_cache(request: &mut Request, work: impl FnOnce(&mut Engine, &mut Cache) -> Outcome) -> Outcome {
    let scripts = &request.server().scripts;
    request.in_transaction(&Claim::exclusive(), |_, _| scripts.with_cache(work))
}

fn exists(request: &mut Request, reply: &mut Reply) -> Outcome {
    let names = &request.args[2..];
    with_cache(request, |_, cache| {
        reply.array(names.len());
        for name in names {
            reply.flag(Digest::parse(name).is_some_and(|digest| cache.get(&digest).is_some()));
        }
        Ok(())
    })
}

fn flush(request: &mut Request, reply: &mut Reply) -> Outcome {
    match request.args[2..] {
        [] => {}
        [mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(Refusal::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option")),
    }
    with_cache(request, |engine, cache| {
        cache.clear();
        engine.restart();
        reply.ok();
        Ok(())
    })
}

fn kill(request: &mut Request, reply: &mut Reply) -> Outcome {
    match busy::kill(request.server()) {
        Some(outcome) => outcome.map(|()| reply.ok()),
        // Parked while a script runs, so it is tried again once that script is overdue.
        None => request.in_transaction(&Claim::exclusive(), |_, _| {
            Err(Refusal::new("NOTBUSY No scripts in execution right now."))
        }),
    }
}

fn load(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (source, memory_limit_bytes) = (Name::Source(request.args[2]), request.config().lua_memory_limit);
    with_cache(request, |engine, cache| {
        let digest = engine.prepare(cache, source, memory_limit_bytes)?.script.digest;
        cache.pin(&digest);
        reply.bulk(digest.hex());
        Ok(())
    })
}

fn show(request: &mut Request, reply: &mut Reply) -> Outcome {
    let digest = Digest::parse(request.args[2]).ok_or(NO_SCRIPT)?;
    with_cache(request, |_, cache| {
        reply.bulk(&cache.get(&digest).ok_or(NO_SCRIPT)?.source);
        Ok(())
    })
}
