//! Watching requests go by: statistics, the slow log and MONITOR.
//!
//! A request costs one reading of the cycle counter, since each begins when the one before it ended, and two
//! additions to its own thread's counters. One comparison then decides whether anybody wants to know more.

mod chores;
mod counters;
pub(super) mod metrics;
pub(super) mod monitor;
pub(super) mod slowlog;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

pub(super) use chores::Chores;
pub(super) use counters::{CommandTotals, Counters, ThreadCounters};

use super::dispatch::Request;
use super::state::Server;
use crate::command::is;
use crate::config::Config;
use crate::keyspace::Tick;

/// After this long on one connection's requests, its thread serves the others.
pub(super) const TURN_NANOS: u64 = 2_000_000;

/// The server's part.
pub(super) struct Observations {
    pub(super) started: Instant,
    /// Forty hexadecimal digits that differ on every start.
    pub(super) run_id: String,
    pub(super) counters: Counters,
    pub(super) chores: Chores,
    slowlog: slowlog::SlowLog,
    monitors: monitor::Monitors,
}

impl Observations {
    pub(super) fn new() -> Observations {
        Observations {
            started: Instant::now(),
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            counters: Counters::default(),
            chores: Chores::default(),
            slowlog: slowlog::SlowLog::default(),
            monitors: monitor::Monitors::default(),
        }
    }

    pub(super) fn configure(&self, config: &Config) {
        self.slowlog.trim(config.slowlog_max_len);
        self.chores.wake();
    }
}

/// A request thread's part.
pub(super) struct Meter {
    pub(super) counters: Arc<ThreadCounters>,
    /// A command that takes this long goes to the slow log or to monitors, or ends its connection's turn.
    report_from_nanos: Cell<u64>,
}

impl Meter {
    pub(super) fn new(server: &Server) -> Meter {
        Meter { counters: server.observed.counters.add_thread(), report_from_nanos: Cell::new(0) }
    }

    pub(super) fn configure(&self, server: &Server, config: &Config) {
        let is_monitored = server.observed.monitors.any();
        self.report_from_nanos.set(if is_monitored {
            0
        } else {
            slowlog::threshold_nanos(config).min(TURN_NANOS)
        });
    }
}

/// A connection's part.
pub(super) struct Trace {
    /// When its next request begins.
    pub(super) tick: Tick,
    /// One request has taken a whole turn.
    pub(super) overran: bool,
    pub(super) is_monitor: bool,
    /// Monitors have been told of the script that it is running, or waiting to run.
    script_announced: bool,
}

impl Default for Trace {
    fn default() -> Trace {
        Trace { tick: Tick::now(), overran: false, is_monitor: false, script_announced: false }
    }
}

/// When a request that is about to run begins.
#[inline(always)]
pub(super) fn begin(request: &Request) -> Tick {
    request.session.trace.tick
}

/// Accounts for a request that has run, unless it was parked.
#[inline(always)]
pub(super) fn end(request: &mut Request, begun: Tick, failed: bool) {
    if request.session.park.is_some() {
        return;
    }
    let (meter, now) = (&request.worker.meter, Tick::now());
    let nanos = now.nanos_since(begun);
    request.session.trace.tick = now;
    meter.counters.command(request.command).record(nanos, failed);
    if nanos >= meter.report_from_nanos.get() {
        report(request, nanos);
    }
}

#[cold]
fn report(request: &mut Request, nanos: u64) {
    request.session.trace.overran |= nanos >= TURN_NANOS;
    slowlog::consider(request, nanos);
    monitor::after(request);
    request.session.trace.tick = Tick::now();
}

/// A request's arguments without its passwords.
fn redacted<'a>(request: &Request<'a, '_>) -> impl Iterator<Item = &'a [u8]> {
    let (name, args) = (request.command.spec.name, request.args);
    args.iter().enumerate().map(move |(position, &arg)| {
        let is_secret = match name {
            "auth" => position > 0,
            "hello" => args[position.saturating_sub(2)..position].iter().any(|earlier| is(earlier, "auth")),
            "config|set" => position > 2 && Config::is_secret(args[position - 1]),
            _ => false,
        };
        if is_secret { b"(redacted)" } else { arg }
    })
}
