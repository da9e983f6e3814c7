//! Redis's active expiry, as a baseline: sample keys that have a TTL, and go on while many of them are dead.
//!
//! A sampler holds all of its shards for a whole cycle, so their requests wait as they do on Redis's one
//! thread.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::keyspace::{Claim, Engine, Txn, Walk, Walked};

const PERIOD: Duration = Duration::from_millis(100);
const DATABASES_PER_CYCLE: usize = 16;
const ROUNDS_PER_CLOCK_CHECK: usize = 16;
/// Stands for the turn that Redis's event loop gives to requests between any two cycles.
const LEAST_GAP: Duration = Duration::from_micros(100);

pub(super) struct Sampler<'e> {
    engine: &'e Engine,
    claim: Claim,
    shards: usize,
    /// One cursor for each database.
    walks: Vec<Walk>,
    next_database: usize,
    out_of_time: bool,
    keys_per_round: usize,
    acceptable_dead_percent: usize,
    slow_cycle: Duration,
    fast_cycle: Duration,
}

impl<'e> Sampler<'e> {
    /// `effort` runs from 1 to 10. `budget_percent` replaces the slow cycle's share of the period.
    pub(super) fn new(
        engine: &'e Engine,
        shards: Range<usize>,
        effort: u8,
        budget_percent: Option<u8>,
    ) -> Self {
        let extra = effort - 1;
        let mut claim = Claim::default();
        shards.clone().for_each(|shard| claim.add_shard(shard));
        Self {
            engine,
            claim,
            shards: shards.len(),
            walks: (0..engine.databases())
                .map(|db| Walk::of_keys_with_deadlines(db, shards.clone()))
                .collect(),
            next_database: 0,
            out_of_time: false,
            keys_per_round: 20 + 5 * usize::from(extra),
            acceptable_dead_percent: 10 - usize::from(extra),
            slow_cycle: PERIOD * budget_percent.unwrap_or(25 + 2 * extra).into() / 100,
            fast_cycle: Duration::from_micros(1000 + 250 * u64::from(extra)),
        }
    }

    pub(super) fn run(mut self, ended: &AtomicBool) {
        // Half a period in, so that a storm at a round time meets the average wait and not the longest.
        let mut next_slow = Instant::now() + PERIOD / 2;
        let mut next_fast = next_slow;
        while !ended.load(Ordering::Relaxed) {
            let next = if self.out_of_time { next_fast.min(next_slow) } else { next_slow };
            thread::sleep(next.saturating_duration_since(Instant::now()).max(LEAST_GAP));
            let start = Instant::now();
            if start >= next_slow {
                next_slow = (next_slow + PERIOD).max(start);
                self.cycle(self.slow_cycle);
            } else {
                next_fast = start + 2 * self.fast_cycle;
                self.cycle(self.fast_cycle);
            }
        }
    }

    /// Gives each database its turn until `limit` is spent. Returns what it saw and removed.
    pub(super) fn cycle(&mut self, limit: Duration) -> Walked {
        let mut txn = self.engine.lock(&self.claim);
        let (start, mut rounds, mut total) = (Instant::now(), 0, Walked::default());
        self.out_of_time = false;
        for _ in 0..self.walks.len().min(DATABASES_PER_CYCLE) {
            let db = self.next_database;
            self.next_database = (db + 1) % self.walks.len();
            loop {
                let round = self.round(&mut txn, db);
                total += round;
                rounds += 1;
                if rounds % ROUNDS_PER_CLOCK_CHECK == 0 {
                    txn.reread_clock();
                    if start.elapsed() > limit {
                        self.out_of_time = true;
                        return total;
                    }
                }
                if round.removed * 100 <= round.seen * self.acceptable_dead_percent {
                    break;
                }
            }
        }
        total
    }

    /// Moves the cursor until it has seen enough keys, or has been once around.
    fn round(&mut self, txn: &mut Txn, db: usize) -> Walked {
        let mut round = Walked::default();
        for _ in 0..=self.shards {
            round += txn.walk(&mut self.walks[db], self.keys_per_round - round.seen);
            if round.seen == self.keys_per_round {
                break;
            }
        }
        round
    }
}
