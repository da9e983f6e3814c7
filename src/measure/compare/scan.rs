//! The other common proposal, as a baseline: a thread for each database walks all its keys, again and again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::keyspace::{DbIndex, Engine, Walk, Walked};

const BATCH_KEYS: usize = 1000;
/// Rest is saved up to this, since a shorter sleep would overshoot and cost the baseline its budget.
const LEAST_SLEEP: Duration = Duration::from_micros(200);

/// Checks the next keys and removes the dead ones among them under one hold of their shard.
pub(super) fn batch(engine: &Engine, walk: &mut Walk) -> Walked {
    engine.lock_shard(walk.shard()).walk(walk, BATCH_KEYS)
}

/// Works for `budget_percent` of the time until `ended`.
pub(super) fn run(engine: &Engine, db: DbIndex, budget_percent: u8, ended: &AtomicBool) {
    let mut walk = Walk::of_all_keys(db, 0..engine.shards());
    let (start, mut worked) = (Instant::now(), Duration::ZERO);
    while !ended.load(Ordering::Relaxed) {
        let batch_start = Instant::now();
        batch(engine, &mut walk);
        worked += batch_start.elapsed();
        let rest = (worked * 100 / budget_percent.into()).saturating_sub(start.elapsed());
        if rest >= LEAST_SLEEP {
            thread::sleep(rest);
        }
    }
}
