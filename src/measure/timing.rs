//! Open-loop timing: a request's latency counts from when it was due, so a stall costs every request that
//! it delays, not only the one that met it.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use hdrhistogram::Histogram;

/// The wall clock, which deadlines are set by, as the time since 1970.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Sleeps until the wall clock shows `time`.
pub fn sleep_until(time: Duration) {
    thread::sleep(time.saturating_sub(unix_time()));
}

/// Loads `keys` keys whose deadlines count from a start that must come after the loading, and returns that
/// start.
///
/// `load(count, start)` writes the first `count` keys. It is timed on a tenth of them with a distant start,
/// then called for all, and again with more room if it overran.
pub fn load_ahead(keys: u64, mut load: impl FnMut(u64, Duration) -> Result<()>) -> Result<Duration> {
    const ATTEMPTS: usize = 4;
    const DISTANT: Duration = Duration::from_secs(3600);
    const QUIET: Duration = Duration::from_millis(100);
    let from_now = |wait| Duration::from_millis(Duration::as_millis(&(unix_time() + wait)) as u64);
    let trial = Instant::now();
    load(keys / 10, from_now(DISTANT))?;
    // Later keys cost more than the first, which all fit the processor's cache.
    let mut expected = trial.elapsed() * 20;
    for _ in 0..ATTEMPTS {
        let (attempt, start) = (Instant::now(), from_now(expected + 3 * QUIET));
        load(keys, start)?;
        if unix_time() + QUIET < start {
            return Ok(start);
        }
        expected = attempt.elapsed() * 2;
    }
    bail!("loading kept overrunning the keys' deadlines; the machine is too busy to measure on")
}

/// Asks that this thread's sleeps end on time. Linux otherwise adds up to 50 us, which would count as
/// latency.
pub fn wake_promptly() {
    // A refusal only leaves the default in place.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(Some(std::num::NonZeroU64::MIN));
}

/// The times at which requests are due, at a steady rate from its creation.
pub struct Schedule {
    next: Instant,
    interval: Duration,
}

impl Schedule {
    /// A schedule for the calling thread.
    pub fn per_second(rate: u32) -> Self {
        wake_promptly();
        Self { next: Instant::now(), interval: Duration::from_secs(1) / rate }
    }

    /// Waits until a request is due, then takes the times of up to `limit` that are.
    pub fn wait(&mut self, limit: usize) -> Vec<Instant> {
        thread::sleep(self.next.saturating_duration_since(Instant::now()));
        let (now, mut due) = (Instant::now(), Vec::new());
        while self.next <= now && due.len() < limit {
            due.push(self.next);
            self.next += self.interval;
        }
        due
    }
}

/// A distribution of durations, to two significant digits or better.
#[derive(Clone)]
pub struct Durations(Histogram<u64>);

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new_with_max(u64::MAX, 2).expect("the precision is within range"))
    }
}

impl Durations {
    /// Counts `duration` once.
    pub fn record(&mut self, duration: Duration) {
        self.0.saturating_record(duration.as_nanos().try_into().unwrap_or(u64::MAX));
    }

    /// Counts all of `other` too.
    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("both cover every duration");
    }

    /// How many were counted.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The milliseconds that `percent` of the durations do not exceed.
    pub fn percentile_ms(&self, percent: f64) -> f64 {
        self.0.value_at_percentile(percent) as f64 / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_leaves_every_missed_request_due_at_its_own_time() {
        let mut schedule = Schedule::per_second(1000);
        schedule.next -= Duration::from_secs(1);
        let due = schedule.wait(500);
        assert_eq!(due[499] - due[0], Duration::from_millis(499));
        assert!(due[499].elapsed() >= Duration::from_millis(500));
    }
}
