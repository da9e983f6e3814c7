//! The workloads that come from a seed.

use anyhow::{Result, ensure};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::plan::{KeyNames, MAX_REQUESTS, Operation, Plan, Planner};
use super::shapes::{self, Shape};
use super::{Workload, WorkloadOptions};
use crate::measure::keys::{KeyPicker, Popularity, Random};

const KEY_BYTES: u16 = 16;
const VALUE_BYTES: u32 = 32;
const DEFAULT_KEYS: u32 = 2_000_000;
const DEFAULT_DATA_BYTES: u32 = 300_000_000;
/// When a storm breaks, in seconds; late enough for requests to be flowing.
const STORM_AT: f64 = 0.2;
const LONG_LIVED: std::ops::Range<f64> = 3600.0..7200.0;

struct Generator<'a> {
    options: &'a WorkloadOptions,
    prefix: &'a str,
    keys: u32,
    horizon: f64,
    requests: u32,
    random: Random,
}

pub(super) fn plan(options: &WorkloadOptions, prefix: &str, crowded: &dyn Fn(&[u8]) -> bool) -> Result<Plan> {
    let shape = shapes::of(options.workload);
    ensure!(shape.is_some() || options.speed.is_none(), "--speed applies to a cluster's shape or a trace");
    let value_bytes = shape.as_ref().map_or(VALUE_BYTES, |shape| shape.value_bytes);
    let keys = options.keys.unwrap_or(DEFAULT_KEYS.min(DEFAULT_DATA_BYTES / value_bytes / 1000 * 1000));
    let at_once = matches!(options.workload, Workload::Storm | Workload::Skewed);
    let horizon = if at_once { STORM_AT } else { options.seconds };
    let rate = if options.request_threads == 0 { 0 } else { options.rate };
    let requests = ((horizon + options.patience) * f64::from(rate)) as u64;
    ensure!(
        requests <= MAX_REQUESTS,
        "that would be {requests} requests and the limit is {MAX_REQUESTS}; lower --rate, --seconds or \
         --patience"
    );
    let random = Random::seed_from_u64(options.seed);
    let generator = Generator { options, prefix, keys, horizon, requests: requests as u32, random };
    let planner = match (shape, options.workload) {
        (Some(shape), _) => generator.shaped(&shape)?,
        (None, Workload::Churn) => generator.churn(),
        (None, Workload::Sparse) => generator.read_only("sparse", |key, _, random| {
            (key % 100 == 0).then(|| random.random_range(0.0..horizon))
        }),
        (None, Workload::Skewed) => {
            generator.read_only("skewed", |_, name, _| crowded(name).then_some(STORM_AT))
        }
        (None, _) => generator.read_only("storm", |_, _, _| Some(STORM_AT)),
    };
    planner.finish()
}

impl Generator<'_> {
    fn planner(&self, title: &str, keys: u32, key_bytes: u16) -> Planner {
        let names = KeyNames::new(self.prefix, vec![key_bytes; keys as usize]);
        Planner::new(self.options, title.into(), names, self.horizon)
    }

    fn time_of(&self, request: u32) -> f64 {
        f64::from(request) / f64::from(self.options.rate)
    }

    /// Uniform reads of keys that are long-lived unless `dies_at` gives them a time.
    fn read_only(mut self, title: &str, dies_at: impl Fn(u32, &[u8], &mut Random) -> Option<f64>) -> Planner {
        let (mut planner, mut buffer) = (self.planner(title, self.keys, KEY_BYTES), Vec::new());
        for key in 0..self.keys {
            let time = dies_at(key, planner.plan.names.name(key, &mut buffer), &mut self.random);
            planner.preload(key, VALUE_BYTES, time.unwrap_or_else(|| self.random.random_range(LONG_LIVED)));
        }
        for request in 0..self.requests {
            planner.request(
                self.time_of(request),
                self.random.random_range(0..self.keys),
                Operation::Get,
                0,
                None,
            );
        }
        planner
    }

    /// Every other request writes a new key, with the TTL that keeps the number of live keys steady.
    fn churn(mut self) -> Planner {
        let mut planner = self.planner("churn", self.keys + self.requests / 2, KEY_BYTES);
        let between_writes = self.time_of(2);
        for key in 0..self.keys {
            planner.preload(key, VALUE_BYTES, f64::from(key) * between_writes);
        }
        let ttl = f64::from(self.keys) * between_writes;
        for request in 0..self.requests {
            let oldest = request / 2;
            let (key, operation) = match request % 2 {
                0 => (oldest + self.random.random_range(0..self.keys), Operation::Get),
                _ => (oldest + self.keys, Operation::Set),
            };
            planner.request(self.time_of(request), key, operation, VALUE_BYTES, Some(ttl));
        }
        planner
    }

    /// Each key keeps one of the shape's TTLs, and starts at a random point in it.
    fn shaped(mut self, shape: &Shape) -> Result<Planner> {
        let speed = self.options.speed.unwrap_or(shape.speed);
        let title = format!("shaped like cluster {} at {speed} times its speed", shape.cluster);
        let mut planner = self.planner(&title, self.keys, shape.key_bytes);
        let mut ttls = Vec::new();
        for key in 0..self.keys {
            let ttl = shape.ttls.choose_weighted(&mut self.random, |(_, share)| *share)?.0 / speed;
            planner.preload(key, shape.value_bytes, ttl * self.random.random::<f64>());
            ttls.push(ttl);
        }
        let picker = KeyPicker::new(self.keys.into(), Popularity::Zipf(shape.zipf_exponent))?;
        for request in 0..self.requests {
            let key = picker.pick(&mut self.random) as u32;
            let operation = shape.operations.choose_weighted(&mut self.random, |(_, share)| *share)?.0;
            planner.request(
                self.time_of(request),
                key,
                operation,
                shape.value_bytes,
                Some(ttls[key as usize]),
            );
        }
        Ok(planner)
    }
}
