//! The slow log, and the commands that show latency.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::redacted;
use crate::command::{Family, Flags, Keys, Outcome, Refusal, commands, is};
use crate::config::Config;
use crate::keyspace::wall_clock;
use crate::resp::Reply;
use crate::server::commands::{SessionHandler, help};
use crate::server::dispatch::Request;
use crate::text::parse_i64;

/// An entry keeps this many arguments, and this much of each.
const MAX_ARGS: usize = 32;
const MAX_ARG_BYTES: usize = 128;

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "server":
    "slowlog|get", -2, [ADMIN LOADING STALE], Keys::None, get,
        "Gives the latest slow commands: 10, a count, or all for -1.";
    "slowlog|len", 2, [ADMIN LOADING STALE], Keys::None, len, "Counts the slow log's entries.";
    "slowlog|reset", 2, [ADMIN LOADING STALE], Keys::None, reset, "Empties the slow log.";
    "slowlog|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
    "latency|histogram", -2, [ADMIN NOSCRIPT LOADING STALE], Keys::None, histogram,
        "Gives the cumulative distribution of each command's latency.";
    "latency|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
};

struct Entry {
    id: usize,
    unix_seconds: i64,
    micros: u64,
    args: Vec<Vec<u8>>,
    address: String,
    client_name: Vec<u8>,
}

#[derive(Default)]
struct Entries {
    newest_first: VecDeque<Entry>,
    next_id: usize,
}

#[derive(Default)]
pub(super) struct SlowLog(Mutex<Entries>);

impl SlowLog {
    pub(super) fn trim(&self, max_len: usize) {
        self.0.lock().newest_first.truncate(max_len);
    }
}

pub(super) fn threshold_nanos(config: &Config) -> u64 {
    u64::try_from(config.slowlog_log_slower_than).unwrap_or(u64::MAX).saturating_mul(1000)
}

/// Logs a request if it was slow.
pub(super) fn consider(request: &Request, nanos: u64) {
    let config = request.config();
    if nanos < threshold_nanos(&config) || request.command.spec.flags.contains(Flags::SKIP_SLOWLOG) {
        return;
    }
    let count = request.args.len();
    let kept = if count > MAX_ARGS { MAX_ARGS - 1 } else { count };
    let mut args: Vec<_> = redacted(request).take(kept).map(abridged).collect();
    if kept < count {
        args.push(format!("... ({} more arguments)", count - kept).into());
    }
    let (address, client_name) = (request.session.client.peer.to_string(), abridged(&request.session.name));
    let mut log = request.server().observed.slowlog.0.lock();
    let (id, unix_seconds, micros) = (log.next_id, wall_clock() / 1000, nanos / 1000);
    log.next_id += 1;
    log.newest_first.push_front(Entry { id, unix_seconds, micros, args, address, client_name });
    log.newest_first.truncate(config.slowlog_max_len);
}

fn abridged(arg: &[u8]) -> Vec<u8> {
    match arg.split_at_checked(MAX_ARG_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    }
}

fn get(request: &mut Request, reply: &mut Reply) -> Outcome {
    let count = match request.args[2..] {
        [] => 10,
        [count] => parse_i64(count)
            .filter(|&count| count >= -1)
            .ok_or(Refusal::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Refusal::subcommand_syntax(request.args)),
    };
    let log = request.server().observed.slowlog.0.lock();
    let entries = log.newest_first.iter().take(count.try_into().unwrap_or(usize::MAX));
    reply.array(entries.len());
    for entry in entries {
        reply.array(6);
        reply.count(entry.id);
        reply.integer(entry.unix_seconds);
        reply.count(entry.micros as usize);
        reply.array(entry.args.len());
        entry.args.iter().for_each(|arg| reply.bulk(arg));
        reply.bulk(&entry.address);
        reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.count(request.server().observed.slowlog.0.lock().newest_first.len());
    Ok(())
}

fn reset(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.server().observed.slowlog.trim(0);
    reply.ok();
    Ok(())
}

fn histogram(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (names, is_tracked) = (&request.args[2..], request.config().latency_tracking);
    let mut commands = request.server().observed.counters.commands();
    commands.retain(|command| {
        let container = command.name.split('|').next().unwrap_or_default();
        let is_named = names.iter().any(|name| is(name, command.name) || is(name, container));
        is_tracked && command.calls > 0 && (names.is_empty() || is_named)
    });
    reply.map(commands.len());
    for command in commands {
        reply.bulk(command.name);
        reply.map(2);
        reply.bulk("calls");
        reply.count(command.calls as usize);
        reply.bulk("histogram_usec");
        let points = command.cumulative_micros();
        reply.map(points.len());
        points.into_iter().flat_map(<[u64; 2]>::from).for_each(|number| reply.count(number as usize));
    }
    Ok(())
}
