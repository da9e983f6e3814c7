//! Counters that each thread keeps for itself, and that readers add up.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::keyspace::Histogram;
use crate::server::commands::{COMMANDS, Command};

/// The unit of latency histograms.
const STEP_NANOS: u64 = 128;
/// Scripts can invent error codes, so only this many are told apart.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_BYTES: usize = 32;

/// Only one thread adds to it, so it needs no locked instruction. A reset, from any thread, moves its origin.
#[derive(Default)]
pub(in crate::server) struct Counter {
    value: AtomicU64,
    origin: AtomicU64,
}

impl Counter {
    #[inline(always)]
    pub(in crate::server) fn add(&self, amount: u64) {
        self.value.store(self.value.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    fn get(&self) -> u64 {
        self.value.load(Relaxed).saturating_sub(self.origin.load(Relaxed))
    }

    fn reset(&self) {
        self.origin.store(self.value.load(Relaxed), Relaxed);
    }
}

#[repr(C, align(128))]
pub(in crate::server) struct CommandCounters {
    calls: Counter,
    nanos: Counter,
    failed: Counter,
    /// Refused before it ran.
    pub(in crate::server) rejected: Counter,
    /// The first bucket is not counted: it has the calls that the others lack.
    latency: [Counter; Histogram::BUCKETS],
}

impl CommandCounters {
    #[cold]
    fn new() -> Box<CommandCounters> {
        let [calls, nanos, failed, rejected] = Default::default();
        Box::new(CommandCounters {
            calls,
            nanos,
            failed,
            rejected,
            latency: std::array::from_fn(|_| Counter::default()),
        })
    }

    #[inline(always)]
    pub(super) fn record(&self, nanos: u64, failed: bool) {
        self.nanos.add(nanos);
        self.calls.add(1);
        if nanos >= STEP_NANOS {
            self.latency[Histogram::bucket_of(nanos / STEP_NANOS)].add(1);
        }
        if failed {
            self.failed.add(1);
        }
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(in crate::server) struct ThreadCounters {
    /// By the command's id, from its first use.
    commands: Box<[OnceLock<Box<CommandCounters>>]>,
    errors: Mutex<BTreeMap<String, u64>>,
    pub(in crate::server) input_bytes: Counter,
    pub(in crate::server) output_bytes: Counter,
    pub(in crate::server) connections: Counter,
    pub(in crate::server) rejected_connections: Counter,
    pub(in crate::server) query_limit_closes: Counter,
    pub(in crate::server) output_limit_closes: Counter,
    pub(in crate::server) evicted_clients: Counter,
    pub(in crate::server) failed_logins: Counter,
}

impl ThreadCounters {
    #[inline(always)]
    pub(in crate::server) fn command(&self, command: &Command) -> &CommandCounters {
        self.commands[command.id].get_or_init(CommandCounters::new)
    }

    pub(in crate::server) fn count_error(&self, text: &str) {
        let mut errors = self.errors.lock();
        let code = text.split(' ').next().unwrap_or_default();
        if let Some(count) = errors.get_mut(code) {
            return *count += 1;
        }
        let is_plain = (1..=MAX_ERROR_CODE_BYTES).contains(&code.len())
            && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let code = if is_plain && errors.len() < MAX_ERROR_CODES { code } else { "ERR" };
        *errors.entry(code.into()).or_default() += 1;
    }

    fn reset(&self) {
        self.errors.lock().clear();
        for command in self.commands.iter().filter_map(OnceLock::get) {
            let totals = [&command.calls, &command.nanos, &command.failed, &command.rejected];
            command.latency.iter().chain(totals).for_each(Counter::reset);
        }
        let traffic = [&self.input_bytes, &self.output_bytes, &self.connections, &self.rejected_connections];
        let refusals =
            [&self.query_limit_closes, &self.output_limit_closes, &self.evicted_clients, &self.failed_logins];
        traffic.into_iter().chain(refusals).for_each(Counter::reset);
    }
}

/// One command over all threads.
#[derive(Default)]
pub(in crate::server) struct CommandTotals {
    pub(in crate::server) name: &'static str,
    pub(in crate::server) calls: u64,
    pub(in crate::server) nanos: u64,
    pub(in crate::server) failed: u64,
    pub(in crate::server) rejected: u64,
    latency: Histogram,
}

impl CommandTotals {
    pub(in crate::server) fn percentile_nanos(&self, percent: f64) -> u64 {
        (self.latency.quantile(percent / 100.0) + 1) * STEP_NANOS
    }

    /// How many calls took at most 1, 2, 4... microseconds of 1024 ns, where that number grows.
    pub(in crate::server) fn cumulative_micros(&self) -> BTreeMap<u64, u64> {
        let mut calls = 0;
        let point = |(steps, count): (u64, u64)| {
            calls += count;
            (((steps + 1) * STEP_NANOS).next_power_of_two().max(1024) / 1000, calls)
        };
        self.latency.buckets().map(point).collect()
    }
}

#[derive(Default)]
pub(in crate::server) struct Counters(Mutex<Vec<Arc<ThreadCounters>>>);

impl Counters {
    pub(in crate::server) fn add_thread(&self) -> Arc<ThreadCounters> {
        let commands = COMMANDS.rows().iter().map(|_| OnceLock::new()).collect();
        let counters = Arc::new(ThreadCounters { commands, ..ThreadCounters::default() });
        self.0.lock().push(Arc::clone(&counters));
        counters
    }

    pub(in crate::server) fn sum(&self, which: fn(&ThreadCounters) -> &Counter) -> u64 {
        self.0.lock().iter().map(|thread| which(thread).get()).sum()
    }

    /// The commands that have been called or refused.
    pub(in crate::server) fn commands(&self) -> Vec<CommandTotals> {
        let threads = self.0.lock();
        let total = |command: &Command| {
            let mut used = threads.iter().filter_map(|thread| thread.commands[command.id].get()).peekable();
            used.peek()?;
            let mut totals = CommandTotals { name: command.spec.name, ..CommandTotals::default() };
            for counters in used {
                totals.calls += counters.calls.get();
                totals.nanos += counters.nanos.get();
                totals.failed += counters.failed.get();
                totals.rejected += counters.rejected.get();
                totals.latency.add(&Histogram(counters.latency.each_ref().map(Counter::get)));
            }
            totals.latency.0[0] = totals.calls.saturating_sub(totals.latency.count());
            (totals.calls + totals.rejected > 0).then_some(totals)
        };
        COMMANDS.rows().iter().filter_map(total).collect()
    }

    pub(in crate::server) fn calls(&self) -> u64 {
        let threads = self.0.lock();
        let used = threads.iter().flat_map(|thread| thread.commands.iter().filter_map(OnceLock::get));
        used.map(|command| command.calls.get()).sum()
    }

    /// Error replies by their code.
    pub(in crate::server) fn errors(&self) -> BTreeMap<String, u64> {
        let mut all = BTreeMap::new();
        for thread in self.0.lock().iter() {
            for (code, count) in thread.errors.lock().iter() {
                *all.entry(code.clone()).or_default() += count;
            }
        }
        all
    }

    pub(in crate::server) fn reset(&self) {
        self.0.lock().iter().for_each(|thread| thread.reset());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_add_up_and_count_on_after_a_reset() {
        let (counters, get) = (Counters::default(), COMMANDS.find(&[b"get"]).unwrap());
        let (one, two) = (counters.add_thread(), counters.add_thread());
        one.command(get).record(9_999, false);
        counters.reset();
        [300, 900, 1_500].into_iter().for_each(|nanos| one.command(get).record(nanos, false));
        two.command(get).record(60_000, true);

        let [totals] = &counters.commands()[..] else { panic!("one command was used") };
        assert_eq!((totals.calls, totals.failed, totals.nanos), (4, 1, 62_700));
        assert_eq!(totals.cumulative_micros(), [(1, 2), (2, 3), (65, 4)].into());
        assert!((60_000..75_000).contains(&totals.percentile_nanos(99.0)));
    }

    #[test]
    fn invented_error_codes_are_bounded_and_plain() {
        let counters = Counters::default();
        let thread = counters.add_thread();
        thread.count_error("A\r\nrole:slave");
        (0..1000).for_each(|code| thread.count_error(&format!("E{code} message")));
        let errors = counters.errors();
        assert_eq!((errors.len(), errors.values().sum()), (MAX_ERROR_CODES, 1001));
        assert!(errors.keys().all(|code| code.starts_with('E')));
    }
}
