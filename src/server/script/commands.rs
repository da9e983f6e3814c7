//! EVAL, EVALSHA, their read-only forms, and SCRIPT.

use super::busy::{self, Timer};
use super::cache::{Cache, Digest};
use super::engine::{Engine, Invocation};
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
const NO_SCRIPT: Refusal = Refusal::new("NOSCRIPT No matching script.");

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "scripting":
    "eval", -3, [NOSCRIPT STALE SKIP_MONITOR MAY_REPLICATE EXCLUSIVE], KEYS,
        |request, reply| evaluate(request, None, Flags::empty(), reply),
        "Runs a Lua script as one atomic step.";
    "eval_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR EXCLUSIVE], KEYS,
        |request, reply| evaluate(request, None, Flags::NO_WRITES, reply),
        "Runs a Lua script that may not write.";
    "evalsha", -3, [NOSCRIPT STALE SKIP_MONITOR MAY_REPLICATE EXCLUSIVE], KEYS,
        |request, reply| evaluate_cached(request, Flags::empty(), reply),
        "Runs a cached script, named by its SHA-1.";
    "evalsha_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR EXCLUSIVE], KEYS,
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
    evaluate(request, Some(Digest::parse(request.args[1]).ok_or(NO_SCRIPT)?), imposed, reply)
}

/// Without a digest, the first argument is the source.
fn evaluate(request: &mut Request, digest: Option<Digest>, imposed: Flags, reply: &mut Reply) -> Outcome {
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
    let memory_limit_bytes = config.lua_memory_limit;
    request.in_transaction(&Claim::exclusive(), |session, txn| {
        worker.server.scripts.with_engine(|engine, cache| {
            let digest = digest.map_or_else(|| engine.load(cache, args[1], memory_limit_bytes), Ok)?;
            let script = cache.get(&digest).ok_or(NO_SCRIPT)?;
            let declared = script.flags;
            if declared.contains(Flags::DECLARED) && !declared.contains(imposed) {
                return Err(Refusal::new("ERR Can not execute a script with write flag using *_ro command."));
            }
            let (db, timer) = (session.db, Timer::start(worker, config.busy_reply_threshold));
            let mut host = ScriptHost {
                worker,
                session,
                txn,
                timer,
                flags: declared | imposed,
                is_memory_full,
                slots: Slots::None,
            };
            host.admit_script()?;
            let outcome = engine.run(
                &Invocation { digest, script, keys, arguments, memory_limit_bytes },
                &mut host,
                reply,
            );
            host.session.db = db;
            outcome
        })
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

fn with_engine(request: &mut Request, work: impl FnOnce(&mut Engine, &mut Cache) -> Outcome) -> Outcome {
    let scripts = &request.server().scripts;
    request.in_transaction(&Claim::exclusive(), |_, _| scripts.with_engine(work))
}

fn exists(request: &mut Request, reply: &mut Reply) -> Outcome {
    let names = &request.args[2..];
    with_engine(request, |_, cache| {
        reply.array(names.len());
        for name in names {
            reply.flag(Digest::parse(name).is_some_and(|digest| cache.peek(&digest).is_some()));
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
    with_engine(request, |engine, cache| {
        (*engine, *cache) = (Engine::new(), Cache::default());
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
    let (source, memory_limit_bytes) = (request.args[2], request.config().lua_memory_limit);
    with_engine(request, |engine, cache| {
        let digest = engine.load(cache, source, memory_limit_bytes)?;
        cache.pin(&digest);
        reply.bulk(digest.hex());
        Ok(())
    })
}

fn show(request: &mut Request, reply: &mut Reply) -> Outcome {
    let digest = Digest::parse(request.args[2]).ok_or(NO_SCRIPT)?;
    with_engine(request, |_, cache| {
        reply.bulk(&cache.get(&digest).ok_or(NO_SCRIPT)?.source);
        Ok(())
    })
}
