//! Workloads: the options that choose one, and the plan of every key and request that they lead to.

mod generated;
mod plan;
mod shapes;
#[cfg(test)]
pub(super) mod tests;
mod trace;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};

pub(super) use plan::{Action, Plan, Request};

const MAX_KEYS: i64 = 100_000_000;
const MAX_SECONDS: f64 = 1800.0;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Workload {
    /// Every key is due at one instant
    Storm,
    /// One key in a hundred is short-lived
    Sparse,
    /// New keys are written as fast as old ones die
    Churn,
    /// The keys of one shard in eight are due at one instant
    Skewed,
    /// Shaped like Twitter's cluster 4: large values, mostly reads, six TTLs
    Cluster4,
    /// Shaped like cluster 11: nearly all reads, 3% short-lived
    Cluster11,
    /// Shaped like cluster 15: only writes, one short TTL
    Cluster15,
    /// Shaped like cluster 23: counters with short TTLs
    Cluster23,
    /// Shaped like cluster 52: mostly reads, long TTLs
    Cluster52,
}

/// What `compare` and `bench` play.
#[derive(Args, Debug)]
#[command(next_help_heading = "Workload")]
pub(super) struct WorkloadOptions {
    /// The keys and requests to generate
    #[arg(long, default_value = "storm")]
    workload: Workload,
    /// Replay a CSV file instead: timestamp,key,key size,value size,client,operation,TTL
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workload", "keys"])]
    trace: Option<PathBuf>,
    /// Keys to load [default: 2000000, or fewer if their values are large]
    #[arg(long, value_parser = value_parser!(u32).range(1..=MAX_KEYS))]
    keys: Option<u32>,
    /// Databases to spread the keys over
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    pub(super) databases: u32,
    /// Threads that send requests; 0 for no requests
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(0..=256))]
    request_threads: u32,
    /// Requests a second, over all threads
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    rate: u32,
    /// Seconds for which keys keep falling due
    #[arg(long, default_value_t = 3.0, value_parser = seconds)]
    seconds: f64,
    /// Seconds to wait after the last deadline for dead keys to go
    #[arg(long, default_value_t = 5.0, value_parser = seconds)]
    patience: f64,
    /// How many times faster time passes in a cluster's shape or a trace [default: fitted]
    #[arg(long, value_parser = speed)]
    speed: Option<f64>,
    /// The seed of every random choice
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,
}

fn number_within(text: &str, least: f64, most: f64) -> Result<f64> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.with_context(|| format!("expected a number from {least} to {most}"))
}

fn seconds(text: &str) -> Result<f64> {
    number_within(text, 0.01, MAX_SECONDS)
}

fn speed(text: &str) -> Result<f64> {
    number_within(text, 0.001, 1e9)
}

impl WorkloadOptions {
    /// Plans the workload. `crowded` says whether a key's name falls in the shards that `skewed` aims at.
    pub(super) fn plan(&self, prefix: &str, crowded: &dyn Fn(&[u8]) -> bool) -> Result<Plan> {
        match &self.trace {
            Some(path) => {
                trace::plan(self, prefix, path).with_context(|| format!("trace {}", path.display()))
            }
            None => generated::plan(self, prefix, crowded),
        }
    }
}
