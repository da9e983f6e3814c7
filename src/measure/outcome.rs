//! What a run came to: the figures of the table and the JSON, derived from what was observed.

use std::time::Duration;

use serde::Serialize;

use super::ledger::Tally;
use super::timing::Durations;

/// A key lives through the millisecond of its deadline, and lag counts from the deadline.
const LAST_MILLISECOND: f64 = 1.0;

pub(super) struct Sample {
    pub at: Duration,
    pub dead_keys: u64,
}

/// The raw record of a run.
pub(super) struct Observed {
    pub samples: Vec<Sample>,
    pub died: Tally,
    pub last_deadline: Duration,
    pub latencies: Durations,
    /// The time over which latencies were counted.
    pub counted_for: Duration,
    /// The CPU time of the threads that sent requests and watched.
    pub own_cpu: Duration,
}

/// One row of results. A figure that could not be measured is `None`.
#[derive(Serialize)]
pub(super) struct Outcome {
    pub strategy: String,
    pub sweepers: Option<usize>,
    pub due_keys: u64,
    pub reclaim_seconds: Option<f64>,
    pub reclaimed_percent: Option<f64>,
    pub lag_mean_ms: Option<f64>,
    pub lag_p99_ms: Option<f64>,
    pub requests_per_second: Option<f64>,
    pub latency_p50_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    pub latency_p999_ms: Option<f64>,
    pub dead_bytes_peak: u64,
    pub dead_bytes_end: u64,
    pub sweep_cpu_seconds: Option<f64>,
    pub server_cpu_seconds: Option<f64>,
    pub resident_bytes_start: Option<u64>,
    pub resident_bytes_end: Option<u64>,
    #[serde(skip)]
    pub observed: Observed,
}

impl Outcome {
    pub fn new(strategy: String, observed: Observed) -> Self {
        let Observed { samples, died, last_deadline, latencies, counted_for, .. } = &observed;
        let (any_died, any_request) = (died.keys > 0, latencies.count() > 0);
        let dead_at_end = samples.last().map_or(0, |sample| sample.dead_keys);
        let dead_at_peak = samples.iter().map(|sample| sample.dead_keys).max().unwrap_or(0);
        let bytes_of = |keys: u64| (keys as f64 * died.bytes as f64 / died.keys.max(1) as f64) as u64;
        let dead_from = *last_deadline + Duration::from_millis(1);
        let reclaimed =
            samples.iter().find(|sample| sample.at >= dead_from && sample.dead_keys * 100 <= died.keys);
        // Little's law: the time that all keys spent dead, shared among them.
        let dead_time = samples.windows(2).map(|pair| {
            (pair[1].at - pair[0].at).as_secs_f64() * (pair[0].dead_keys + pair[1].dead_keys) as f64 / 2.0
        });
        let latency = |percent| any_request.then(|| latencies.percentile_ms(percent));
        Self {
            strategy,
            sweepers: None,
            due_keys: died.keys,
            reclaim_seconds: reclaimed
                .filter(|_| any_died)
                .map(|sample| (sample.at - *last_deadline).as_secs_f64()),
            reclaimed_percent: any_died.then(|| 100.0 * (died.keys - dead_at_end) as f64 / died.keys as f64),
            lag_mean_ms: any_died.then(|| LAST_MILLISECOND + 1e3 * dead_time.sum::<f64>() / died.keys as f64),
            lag_p99_ms: None,
            requests_per_second: any_request.then(|| latencies.count() as f64 / counted_for.as_secs_f64()),
            latency_p50_ms: latency(50.0),
            latency_p99_ms: latency(99.0),
            latency_p999_ms: latency(99.9),
            dead_bytes_peak: bytes_of(dead_at_peak),
            dead_bytes_end: bytes_of(dead_at_end),
            sweep_cpu_seconds: None,
            server_cpu_seconds: None,
            resident_bytes_start: None,
            resident_bytes_end: None,
            observed,
        }
    }

    /// The strategy, with its sweepers if it has any.
    pub fn label(&self) -> String {
        match self.sweepers {
            Some(sweepers @ 1..) => format!("{} × {sweepers}", self.strategy),
            _ => self.strategy.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A storm of 1,000 keys of 48 B at 100 ms, with these counts of dead keys every 100 ms from the start.
    fn storm(dead_keys: &[u64]) -> Outcome {
        let sample =
            |(tick, &dead_keys): (u64, _)| Sample { at: Duration::from_millis(100 * tick + 1), dead_keys };
        let observed = Observed {
            samples: (0..).zip(dead_keys).map(sample).collect(),
            died: Tally { keys: 1000, bytes: 48_000 },
            last_deadline: Duration::from_millis(100),
            latencies: Durations::default(),
            counted_for: Duration::ZERO,
            own_cpu: Duration::ZERO,
        };
        Outcome::new("any".into(), observed)
    }

    #[test]
    fn reclaim_time_runs_from_the_last_deadline_until_one_dead_key_in_a_hundred_is_left() {
        let outcome = storm(&[0, 1000, 11, 10, 0]);
        assert_eq!((outcome.reclaim_seconds, outcome.reclaimed_percent), (Some(0.201), Some(100.0)));
        assert_eq!((outcome.dead_bytes_peak, outcome.dead_bytes_end), (48_000, 0));
    }

    #[test]
    fn keys_that_are_never_reclaimed_count_towards_the_lag_and_give_no_reclaim_time() {
        let outcome = storm(&[0, 1000, 500, 500]);
        assert_eq!((outcome.reclaim_seconds, outcome.reclaimed_percent), (None, Some(50.0)));
        assert_eq!(outcome.lag_mean_ms.map(f64::round), Some(176.0));
    }
}
