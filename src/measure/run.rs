//! Plays a plan against a store on the real clock, and watches the dead keys come and go.
//!
//! Each key belongs to one request thread, so its requests keep their order however the threads interleave.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use super::ledger::Ledger;
use super::outcome::{Observed, Sample};
use super::timing::{Durations, load_ahead, sleep_until, unix_time, wake_promptly};
use super::usage::thread_cpu;
use super::workload::{Plan, Request};

/// Not a whole number of milliseconds, so that samples do not keep one phase against the deadlines.
const SAMPLE_INTERVAL: Duration = Duration::from_micros(2300);
const LOADING_BATCH: usize = 1000;

/// One thread's way into a store.
pub(super) trait Session: Send {
    /// How many requests that are due together are sent together.
    const DEPTH: usize;

    /// Serves the requests, whose deadlines count from `start_ms` in Unix time.
    fn serve(&mut self, requests: &[Request], start_ms: u64) -> Result<()>;

    /// The keys held, dead or alive.
    fn stored_keys(&mut self) -> Result<u64>;
}

pub(super) struct Player<'a> {
    pub plan: &'a Plan,
    pub progress: &'a ProgressBar,
    /// Set from outside to give up early.
    pub interrupted: &'a AtomicBool,
}

/// A plan whose keys are loaded and whose start lies just ahead.
pub(super) struct Loaded<'a> {
    player: &'a Player<'a>,
    ledger: Ledger<'a>,
    lanes: Vec<Lane>,
    start: Duration,
    /// Latency counts from the first death, or the quiet time before it would flatter a short run.
    counted_from: Duration,
    last_deadline: Duration,
}

/// The requests of one thread.
struct Lane {
    requests: Vec<Request>,
    /// The scheduled time, in nanoseconds, of the first request not yet served.
    waiting_from: AtomicU64,
}

impl<'a> Player<'a> {
    fn check_interruption(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }

    pub fn load(&'a self, session: &mut impl Session) -> Result<Loaded<'a>> {
        let plan = self.plan;
        let ledger = Ledger::new(plan);
        let mut rehearsal = ledger.clone();
        rehearsal.advance(Duration::MAX, Duration::from_millis(u64::from(plan.horizon_ms) + 1));
        let counted_from = Duration::from_millis(rehearsal.first_death_ms.unwrap_or(0).into());
        let last_deadline = Duration::from_millis(rehearsal.last_death_ms.unwrap_or(0).into());
        drop(rehearsal);
        let lanes = (0..plan.request_threads).map(|lane| {
            let own = |request: &&Request| request.key / plan.databases % plan.request_threads == lane;
            Lane { requests: plan.requests.iter().filter(own).copied().collect(), waiting_from: 0.into() }
        });
        let lanes = lanes.collect();
        self.progress.set_message("loading");
        self.progress.set_length(plan.preload.len() as u64);
        let start = load_ahead(plan.preload.len() as u64, |count, start| {
            self.progress.set_position(0);
            plan.preload[..count as usize].chunks(LOADING_BATCH).try_for_each(|writes| {
                self.check_interruption()?;
                self.progress.inc(writes.len() as u64);
                session.serve(writes, start.as_millis() as u64)
            })
        })?;
        Ok(Loaded { player: self, ledger, lanes, start, counted_from, last_deadline })
    }
}

impl Loaded<'_> {
    /// Waits for the start, calls `begin`, and plays until the dead keys are gone or patience runs out.
    pub fn play<S: Session>(
        mut self,
        watcher: &mut S,
        open: impl Fn() -> Result<S>,
        begin: impl FnOnce() -> Result<()>,
    ) -> Result<Observed> {
        let sessions = self.lanes.iter().map(|_| open()).collect::<Result<Vec<_>>>()?;
        let Self { counted_from, last_deadline, .. } = self;
        sleep_until(self.start);
        begin()?;

        let clock = Clock::started_at(self.start);
        let (lanes, cpu_before) = (std::mem::take(&mut self.lanes), thread_cpu());
        thread::scope(|scope| {
            let threads = lanes.iter().zip(sessions).map(|(lane, session)| {
                let clock = &clock;
                scope.spawn(move || lane.send(session, clock, counted_from))
            });
            let threads: Vec<_> = threads.collect();
            let samples = self.watch(watcher, &lanes, &clock);
            clock.stop();
            let (mut latencies, mut own_cpu) = (Durations::default(), thread_cpu() - cpu_before);
            for thread in threads {
                thread.thread().unpark();
                let (of_lane, cpu) = thread.join().expect("a request thread does not panic")?;
                latencies.merge(&of_lane);
                own_cpu += cpu;
            }
            let counted_for = clock.origin.elapsed().saturating_sub(counted_from);
            Ok(Observed {
                samples: samples?,
                died: self.ledger.died,
                last_deadline,
                latencies,
                counted_for,
                own_cpu,
            })
        })
    }

    fn watch(&mut self, session: &mut impl Session, lanes: &[Lane], clock: &Clock) -> Result<Vec<Sample>> {
        let Player { plan, progress, .. } = self.player;
        let horizon = Duration::from_millis(u64::from(plan.horizon_ms) + 1);
        let end = horizon.max(self.last_deadline + plan.patience);
        progress.set_message("running");
        progress.set_length(end.as_millis() as u64);
        let mut samples = Vec::new();
        loop {
            self.player.check_interruption()?;
            let served = lanes.iter().map(|lane| lane.waiting_from.load(Ordering::Acquire)).min();
            let served_until = served.map_or(Duration::MAX, Duration::from_nanos);
            let stored = session.stored_keys()?;
            let at = clock.origin.elapsed();
            self.ledger.advance(served_until, at);
            let dead_keys = stored.saturating_sub(self.ledger.alive).min(self.ledger.died.keys);
            samples.push(Sample { at, dead_keys });
            progress.set_position(at.as_millis() as u64);
            if at >= end || (at.min(served_until) >= horizon && dead_keys == 0) {
                return Ok(samples);
            }
            thread::sleep(SAMPLE_INTERVAL);
        }
    }
}

/// A run's time.
struct Clock {
    origin: Instant,
    start_ms: u64,
    stopped: OnceLock<Instant>,
}

impl Clock {
    /// How long after the end a request thread may go on with the requests that it owes.
    const CATCHING_UP: Duration = Duration::from_secs(1);

    fn started_at(start: Duration) -> Self {
        let origin = Instant::now() - unix_time().saturating_sub(start);
        Self { origin, start_ms: start.as_millis() as u64, stopped: OnceLock::new() }
    }

    fn stop(&self) {
        self.stopped.get_or_init(Instant::now);
    }

    /// Whether a request scheduled for `at` is no longer to be sent. Those that the last stall held up still
    /// are.
    fn is_over_for(&self, at: Duration) -> bool {
        self.stopped.get().is_some_and(|&end| self.origin + at > end || end.elapsed() > Self::CATCHING_UP)
    }
}

impl Lane {
    /// Sends each request when it is due. Returns the latencies and the CPU time of this thread.
    fn send<S: Session>(
        &self,
        mut session: S,
        clock: &Clock,
        counted_from: Duration,
    ) -> Result<(Durations, Duration)> {
        wake_promptly();
        let (mut waiting, mut latencies) = (self.requests.as_slice(), Durations::default());
        while let Some(next) = waiting.first().filter(|next| !clock.is_over_for(next.at)) {
            self.waiting_from.store(next.at.as_nanos() as u64, Ordering::Release);
            let now = clock.origin.elapsed();
            if next.at > now {
                thread::park_timeout(next.at - now);
                continue;
            }
            let due;
            (due, waiting) =
                waiting.split_at(waiting.iter().take(S::DEPTH).take_while(|next| next.at <= now).count());
            session.serve(due, clock.start_ms)?;
            let answered = clock.origin.elapsed();
            for request in due.iter().filter(|request| request.at >= counted_from) {
                latencies.record(answered - request.at);
            }
        }
        self.waiting_from.store(u64::MAX, Ordering::Release);
        Ok((latencies, thread_cpu()))
    }
}
