//! Commands on keys of any type, and on whole databases.

use std::task::Poll;

use super::args::{ScanOptions, small_integer};
use super::{Call, DATA_COMMANDS, Family, Handler, Keys, Outcome, Refusal, commands, is, sort};
use crate::keyspace::{Cursor, DbIndex, Entry, Event, EventClass, Key, Patience};
use crate::resp::Reply;
use crate::text::{glob_matches, parse_i64};
use crate::value::Kind;

const SECOND: Keys = Keys::Range(2, 2, 1);

pub(super) const FAMILY: Family<Handler> = commands! { "generic":
    "del", -2, [WRITE], Keys::ALL, del, "Deletes keys. Large values are freed in the background.";
    "unlink", -2, [WRITE FAST], Keys::ALL, del, "The same as DEL.";
    "exists", -2, [READONLY FAST], Keys::ALL,
        |call, reply| count(call, reply, |call, key| call.inspect(key).is_some()),
        "Counts the keys that exist.";
    "touch", -2, [READONLY FAST], Keys::ALL,
        |call, reply| count(call, reply, |call, key| call.read(key).is_some()),
        "Counts the keys that exist, and marks them as used.";
    "type", 2, [READONLY FAST], Keys::FIRST, kind, "Gives a key's type.";
    "rename", 3, [WRITE], Keys::FIRST_TWO, rename, "Renames a key, which keeps its deadline.";
    "renamenx", 3, [WRITE FAST], Keys::FIRST_TWO, renamenx, "Renames a key if the new name is free.";
    "copy", -3, [WRITE DENYOOM], Keys::FIRST_TWO, copy, "Copies a key with its deadline.";
    "move", 3, [WRITE FAST], Keys::FIRST, move_to_db, "Moves a key to another database.";
    "randomkey", 1, [READONLY EXCLUSIVE], Keys::None, randomkey, "Gives a live key at random.";
    "keys", 2, [READONLY EXCLUSIVE], Keys::None, keys, "Gives every key that matches a pattern.";
    "scan", -2, [READONLY EXCLUSIVE], Keys::None, scan, "Walks over the keys, a few at a time.";
    "dbsize", 1, [READONLY FAST EXCLUSIVE], Keys::None, dbsize, "Counts the database's keys.";
    "swapdb", 3, [WRITE FAST EXCLUSIVE], Keys::None, swapdb, "Swaps two databases.";
    "flushdb", -1, [WRITE EXCLUSIVE], Keys::None, |call, reply| flush(call, reply, call.db..call.db + 1),
        "Deletes the database's keys.";
    "flushall", -1, [WRITE EXCLUSIVE], Keys::None,
        |call, reply| flush(call, reply, 0..call.txn.engine().databases()),
        "Deletes the keys of all databases.";
    "object|encoding", 3, [READONLY], SECOND, |call, reply| describe(call, reply, encoding),
        "Gives Redis's name for the form that a value is stored in.";
    "object|refcount", 3, [READONLY], SECOND, |call, reply| describe(call, reply, |_, reply| reply.count(1)),
        "Gives 1, since keys share no values.";
    "object|idletime", 3, [READONLY], SECOND, idletime, "Gives the seconds since a key was last used.";
    "object|freq", 3, [READONLY], SECOND, freq, "Gives a key's logarithmic count of uses.";
    "object|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
    "sort", -2, [WRITE DENYOOM PATTERNS], sort::KEYS, |call, reply| sort::sort(call, reply, true),
        "Sorts a list, set or sorted set, and perhaps stores the result.";
    "sort_ro", -2, [READONLY PATTERNS], Keys::FIRST, |call, reply| sort::sort(call, reply, false),
        "Sorts a list, set or sorted set.";
};

fn count(call: &mut Call, reply: &mut Reply, mut counts: impl FnMut(&mut Call, usize) -> bool) -> Outcome {
    reply.count((1..call.args.len()).filter(|&key| counts(call, key)).count());
    Ok(())
}

fn del(call: &mut Call, reply: &mut Reply) -> Outcome {
    count(call, reply, |call, key| call.write(key).remove(Event::DEL))
}

fn kind(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.status(call.inspect(1).map_or("none", |entry| entry.kind().name()));
    Ok(())
}

/// Giving one key's value and deadline to another.
struct Transfer<'a> {
    to: (DbIndex, Key<'a>),
    replace: bool,
    /// The source's event, if the source goes.
    leaves: Option<&'static str>,
    arrives: &'static str,
}

impl Transfer<'_> {
    /// The source is argument 1. Returns `None` if it is missing, and false if the target is in the way.
    fn run(self, call: &mut Call) -> Option<bool> {
        let (db, key) = self.to;
        let mut source = call.write(1);
        source.feed_dead_fields();
        let (value, deadline) = source.entry().map(|entry| (entry.to_owned(), entry.deadline()))?;
        if (db, key.bytes) == (call.db, call.args[1]) || !self.replace && call.txn.write(db, key).exists() {
            return Some(false);
        }
        call.txn.write(db, key).put_as_new(&value, deadline);
        if let Some(event) = self.leaves {
            call.txn.write_again(call.db, call.key(1)).remove(EventClass::Generic.event(event));
        }
        call.txn.write_again(db, key).raise(EventClass::Generic.event(self.arrives));
        Some(true)
    }
}

fn rename_key(call: &mut Call, replace: bool) -> Outcome<bool> {
    let transfer =
        Transfer { to: (call.db, call.key(2)), replace, leaves: Some("rename_from"), arrives: "rename_to" };
    transfer.run(call).ok_or(Refusal::NO_SUCH_KEY)
}

fn rename(call: &mut Call, reply: &mut Reply) -> Outcome {
    rename_key(call, true).map(|_| reply.ok())
}

fn renamenx(call: &mut Call, reply: &mut Reply) -> Outcome {
    rename_key(call, false).map(|renamed| reply.flag(renamed))
}

fn transfer_elsewhere(call: &mut Call, reply: &mut Reply, transfer: Transfer) -> Outcome {
    if (transfer.to.0, transfer.to.1.bytes) == (call.db, call.args[1]) {
        return Err(Refusal::new("ERR source and destination objects are the same"));
    }
    reply.flag(transfer.run(call) == Some(true));
    Ok(())
}

fn copy(call: &mut Call, reply: &mut Reply) -> Outcome {
    let mut transfer =
        Transfer { to: (call.db, call.key(2)), replace: false, leaves: None, arrives: "copy_to" };
    let mut args = call.args_from(3);
    while let Some(option) = args.next() {
        match option {
            _ if is(option, "replace") => transfer.replace = true,
            _ if is(option, "db") => transfer.to.0 = call.database(small_integer(args.value()?)?)?,
            _ => return Err(Refusal::SYNTAX),
        }
    }
    transfer_elsewhere(call, reply, transfer)
}

fn move_to_db(call: &mut Call, reply: &mut Reply) -> Outcome {
    let to = (call.database(small_integer(call.args[2])?)?, call.key(1));
    transfer_elsewhere(
        call,
        reply,
        Transfer { to, replace: false, leaves: Some("move_from"), arrives: "move_to" },
    )
}

fn randomkey(call: &mut Call, reply: &mut Reply) -> Outcome {
    /// Each takes some tens of microseconds.
    const SEGMENTS_PER_TURN: usize = 8;
    let mut key = call.txn.random_key(call.db);
    if key.is_none() {
        let most_in_vain = if call.may_retry { SEGMENTS_PER_TURN } else { usize::MAX };
        let Poll::Ready(found) = call.txn.any_live_key(call.db, most_in_vain) else {
            return Err(Refusal::NOT_YET);
        };
        key = found;
    }
    reply.bulk_or_null(key);
    Ok(())
}

fn keys(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (pattern, start, mut found) = (super::args::pattern(call.args[1])?, reply.mark(), 0);
    call.txn.for_each(call.db, |entry| {
        if pattern == b"*" || glob_matches(pattern, entry.key()) {
            reply.bulk(entry.key());
            found += 1;
        }
    });
    reply.insert(start, |reply| reply.array(found));
    Ok(())
}

fn scan(call: &mut Call, reply: &mut Reply) -> Outcome {
    let cursor = Cursor(ScanOptions::cursor(call.args[1])?);
    let mut wanted = None;
    let options = ScanOptions::parse(call.args_from(2), |option, args| {
        let name = args.next().filter(|_| is(option, "type")).ok_or(Refusal::SYNTAX)?;
        let unknown = || Refusal::err(format_args!("unknown type name '{}'", Refusal::echo(name)));
        wanted = Some(Kind::ALL.into_iter().find(|kind| is(name, kind.name())).ok_or_else(unknown)?);
        Ok(())
    })?;
    let (start, mut found) = (reply.mark(), 0);
    let patience = if call.may_retry { Patience::Brief } else { Patience::Forever };
    let next = call.txn.scan(call.db, cursor, options.count, patience, |entry| {
        if wanted.is_none_or(|kind| kind == entry.kind()) && options.matches(entry.key()) {
            reply.bulk(entry.key());
            found += 1;
        }
    });
    if next == Some(cursor) && call.may_retry {
        // A script got in first.
        return Err(Refusal::NOT_YET);
    }
    ScanOptions::finish(reply, start, next.unwrap_or_default().0, found);
    Ok(())
}

fn dbsize(call: &mut Call, reply: &mut Reply) -> Outcome {
    reply.count(call.txn.len(call.db));
    Ok(())
}

fn swapdb(call: &mut Call, reply: &mut Reply) -> Outcome {
    let first = small_integer(call.args[1]).or(Err(Refusal::new("ERR invalid first DB index")))?;
    let second = small_integer(call.args[2]).or(Err(Refusal::new("ERR invalid second DB index")))?;
    call.txn.swap(call.database(first)?, call.database(second)?);
    reply.ok();
    Ok(())
}

fn flush(call: &mut Call, reply: &mut Reply, dbs: std::ops::Range<DbIndex>) -> Outcome {
    let in_background = match call.args[1..] {
        [] => true,
        [mode] if is(mode, "async") || is(mode, "sync") => is(mode, "async"),
        _ => return Err(Refusal::SYNTAX),
    };
    call.txn.flush(dbs, in_background);
    reply.ok();
    Ok(())
}

fn describe(call: &mut Call, reply: &mut Reply, answer: impl FnOnce(Entry, &mut Reply)) -> Outcome {
    match call.inspect(2) {
        Some(entry) => answer(entry, reply),
        None => reply.null(),
    }
    Ok(())
}

fn encoding(entry: Entry, reply: &mut Reply) {
    reply.bulk(match entry.string() {
        Ok(string) if parse_i64(string).is_some() => "int",
        Ok(string) if string.len() <= 44 => "embstr",
        Ok(_) => "raw",
        Err(_) => entry.collection_encoding(),
    });
}

/// Only one of the two is tracked, as the eviction policy says.
fn usage(call: &mut Call, reply: &mut Reply, frequency: bool, refusal: &str) -> Outcome {
    let (engine, now) = (call.txn.engine(), call.txn.now());
    match call.inspect(2) {
        None => reply.null(),
        Some(_) if engine.memory.policy().counts_uses() != frequency => {
            return Err(Refusal::err(format_args!(
                "An LFU maxmemory policy is {refusal} not tracked. Please note that when switching between \
                 policies at runtime LRU and LFU data will take some time to adjust."
            )));
        }
        Some(entry) if frequency => reply.count(entry.frequency(engine, now).into()),
        Some(entry) => reply.integer(entry.idle_ms(now) / 1000),
    }
    Ok(())
}

fn idletime(call: &mut Call, reply: &mut Reply) -> Outcome {
    usage(call, reply, false, "selected, idle time")
}

fn freq(call: &mut Call, reply: &mut Reply) -> Outcome {
    usage(call, reply, true, "not selected, access frequency")
}

pub(super) fn help(call: &mut Call, reply: &mut Reply) -> Outcome {
    DATA_COMMANDS.help(call.args[0], reply);
    Ok(())
}
