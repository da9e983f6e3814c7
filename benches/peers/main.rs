//! Ebbtide beside Redis and Valkey: starts each server, measures it with the same client, and prints
//! Markdown.
//!
//! `EBBTIDE_PEERS=FOLDER cargo bench --bench peers -- [SCENARIO...]`, where the folder holds
//! `redis/bin/redis-server` and `valkey/bin/valkey-server`. Needs Linux and two cores.

#[path = "../catalogue/mod.rs"]
mod catalogue;
mod commands;
mod events;
mod eviction;
mod expiry;
mod figure;
mod key_counts;
mod memory;
mod persistence;
mod pubsub;
mod queues;
mod replication;
mod scripts;
mod server;
mod table;
mod throughput;
mod timed;
mod traffic;
mod transfers;
mod valkey_benchmark;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::PossibleValue;
use clap::{Parser, value_parser};

use catalogue::SIZES;
use figure::Figure;
use server::{Cores, Program, Rig};
use table::Results;

type Measure = fn(&Rig) -> Result<Vec<Figure>>;

const SCENARIOS: &[(&str, &str, Measure)] = &[
    ("throughput", "GET and SET EX per second of server CPU", throughput::get_and_set),
    ("commands", "Strings, keys and collections of 10", |rig| commands::each_family(rig, SIZES[0])),
    ("large", "Collections of 1,000", |rig| commands::each_family(rig, SIZES[1])),
    ("huge", "Collections of 1,000,000", |rig| commands::each_family(rig, SIZES[2])),
    ("values", "Values from 8 B to 1 MB", throughput::by_value_size),
    ("keys", "1,000 keys, the given count and ten times that", key_counts::cost_and_pauses),
    ("popularity", "Uniform keys, Zipf's law and one hot key", commands::by_popularity),
    ("scripts", "Scripts and transactions", scripts::scripts_and_transactions),
    ("pubsub", "Messages to subscribers", pubsub::each_audience),
    ("queues", "Jobs for blocked consumers", queues::each_kind),
    ("connections", "From 1 to 1,000 connections", throughput::by_connections),
    ("valkey-benchmark", "The tests of valkey-benchmark", valkey_benchmark::standard_tests),
    ("io-threads", "Both cores, and each peer's better io-threads setting", throughput::with_io_threads),
    ("storm", "All keys due at once", expiry::storm),
    ("lag", "Short-lived keys among long-lived ones, by the key count", expiry::lag),
    ("bytes", "Resident bytes per key beyond key and value", memory::per_key),
    ("rest", "CPU at rest", throughput::at_rest),
    ("events", "Expiry events of short-lived keys and hash fields", events::notifications),
    ("collections", "Resident bytes per small collection", memory::per_collection),
    ("hit-ratio", "Cache hits on a Zipf workload at equal resident memory", eviction::hit_ratio),
    ("evicting", "Writes at the memory limit", eviction::writes_at_the_limit),
    ("resident", "Peak resident memory against maxmemory", eviction::resident_against_the_limit),
    ("thinning", "Nine keys in ten expire at random", expiry::thinning),
    ("save", "Saving and loading, on both cores", persistence::save_and_load),
    ("aof", "Writes with appendfsync everysec", persistence::logged_writes),
    ("snapshot", "BGSAVE under saturating writes", persistence::snapshot),
    ("replica", "A primary with one replica on the other core", replication::sync_and_follow),
    ("transfers", "Saving, loading, replaying and syncing collections and large values", transfers::measure),
    ("feed", "The expiry feed (the peers' storm is unfed)", events::feed),
];

/// Measures Ebbtide, Redis and Valkey in turn, with the server on one core and the client on another.
#[derive(Parser)]
struct Options {
    /// What to measure [default: everything]
    #[arg(value_name = "SCENARIO", value_parser = scenario_names())]
    scenarios: Vec<String>,
    /// Keys to load
    #[arg(long, default_value_t = 2_000_000, value_parser = value_parser!(u64).range(1000..=1_000_000_000))]
    keys: u64,
    /// Servers to measure
    #[arg(long, value_delimiter = ',', default_value = "ebbtide,redis,valkey")]
    servers: Vec<Program>,
    /// Repetitions, each on newly started servers
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// The Ebbtide program
    #[arg(long, default_value = env!("CARGO_BIN_EXE_ebbtide"), hide_default_value = true)]
    ebbtide: PathBuf,
    /// Bytes in a string value
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u32).range(1..=1 << 26))]
    value_bytes: u32,
    /// Milliseconds of server CPU in a timed run; more in tables of few rows
    #[arg(long, default_value_t = 150, value_parser = value_parser!(u64).range(1..=600_000))]
    cpu_ms: u64,
    /// Connections in a timed run
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// Pipeline depths for `throughput`; other scenarios take the last
    #[arg(long, value_delimiter = ',', default_value = "1,16,64")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pipeline: Vec<u16>,
    /// In tables of rates, only the rows that have one of these words, such as hash,ZADD,20M [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// A further setting for Ebbtide
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"])]
    set: Vec<String>,
    /// A further setting for the peers, such as: active-expire-effort 10
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"])]
    peer_set: Vec<String>,
    /// Passed by `cargo bench` and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn length(&self) -> Duration {
        Duration::from_millis(self.cpu_ms)
    }

    fn depth(&self) -> u16 {
        *self.pipeline.last().expect("the option takes at least one value")
    }

    fn wants(&self, row: &str) -> bool {
        let named = |word: &str| self.only.iter().any(|chosen| chosen.eq_ignore_ascii_case(word));
        self.only.is_empty() || row.split([' ', ':', ',']).any(named)
    }
}

fn scenario_names() -> Vec<PossibleValue> {
    SCENARIOS.iter().map(|(name, title, _)| PossibleValue::new(name).help(title)).collect()
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if !options.bench && options.scenarios.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    server::allow_all_descriptors()?;
    let cores = Cores::choose()?;
    let rigs = options.servers.iter().map(|&program| Rig::new(program, &options, cores));
    let rigs = rigs.collect::<Result<Vec<_>>>()?;
    for rig in &rigs {
        println!("- {}", rig.version()?);
    }
    println!(
        "- {} keys of 16 B with {} B values; the median of {} rounds, ± half their range",
        options.keys, options.value_bytes, options.rounds
    );
    println!("- A row without a unit is in thousands of requests per second of server CPU");
    println!("- A ratio above 1 is in Ebbtide's favour, against the better peer unless the target names one");

    let (mut code, mut floor_ratios) = (ExitCode::SUCCESS, Vec::new());
    for (name, title, measure) in SCENARIOS {
        if options.scenarios.is_empty() || options.scenarios.iter().any(|chosen| chosen == name) {
            println!("\n### {title} (`{name}`)\n");
            if !run(*measure, &rigs, options.rounds, &mut floor_ratios) {
                code = ExitCode::FAILURE;
            }
        }
    }
    if !floor_ratios.is_empty() {
        println!("\n{}", table::overall(&floor_ratios));
    }
    Ok(code)
}

/// Prints one scenario's table, and says whether every run ended well.
fn run(measure: Measure, rigs: &[Rig], rounds: u32, floor_ratios: &mut Vec<f64>) -> bool {
    let mut results = Results::default();
    let mut failures = Vec::new();
    // Servers take turns, so that a slow spell of the machine falls on all of them.
    for rig in (0..rounds).flat_map(|_| rigs) {
        match measure(rig) {
            Ok(figures) => results.add(rig.program, figures),
            Err(error) => failures.push(format!("{:?} failed: {error:#}", rig.program)),
        }
    }
    println!("{}", results.table(&rigs.iter().map(|rig| rig.program).collect::<Vec<_>>()));
    floor_ratios.extend(results.floor_ratios());
    failures.iter().for_each(|failure| println!("\n{failure}"));
    failures.is_empty()
}
