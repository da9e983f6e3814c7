//! `ebbtide compare`: one workload, in process and on the real clock, under each way of finding dead keys.
//!
//! Every run has the same keyspace, hash seed, housekeeping and removal code. Only the finding differs.

mod sampling;
mod scan;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Scope};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};

use super::keys;
use super::outcome::Outcome;
use super::output::{OutputOptions, progress};
use super::run::{Player, Session};
use super::usage::own_process_cpu;
use super::workload::{Action, Plan, Request, WorkloadOptions};
use crate::keyspace::{Deadline, Engine, Event, KeyHasher, UnixMs};
use crate::{Builder, Keyspace};
use sampling::Sampler;

/// The default sweeper counts are the powers of two up to the cores, but no further, so that a run stays
/// short.
const MOST_DEFAULT_SWEEPERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Strategy {
    /// No sweeps: a dead key goes only when it is asked for
    Lazy,
    /// Redis's algorithm
    Sampling,
    /// A thread for each database walks all its keys
    Scan,
    /// Ebbtide's expires index
    Index,
}

/// The options of `ebbtide compare`.
#[derive(Args, Debug)]
#[group(skip)]
pub struct Options {
    /// The strategies to run
    #[arg(long, value_delimiter = ',', default_value = "lazy,sampling,scan,index")]
    strategy: Vec<Strategy>,
    /// Sweeper counts for sampling and index [default: 1,2 and on by doubling up to the cores, at most 8]
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u16).range(1..=256))]
    sweepers: Vec<u16>,
    /// The percentage of its time that each sweeper may work [default: Redis's for sampling, else Ebbtide's]
    #[arg(long, value_name = "PERCENT", value_parser = value_parser!(u8).range(1..=100))]
    budget: Option<u8>,
    /// Redis's active-expire-effort, for sampling
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=10))]
    effort: u8,
    /// Shards in the keyspace [default: by the cores]
    #[arg(long)]
    shards: Option<usize>,
    #[command(flatten)]
    workload: WorkloadOptions,
    #[command(flatten)]
    output: OutputOptions,
}

/// Runs every strategy and prints the results.
pub fn run(options: &Options) -> Result<()> {
    let layout = options.builder().without_threads().build()?;
    let engine = layout.engine();
    let shards = engine.shards();
    let most = options.sweepers.iter().max().map_or(0, |&most| usize::from(most));
    ensure!(most <= shards, "{most} sweepers need as many shards, and there are {shards}; raise --shards");
    let crowded = |name: &[u8]| engine.shard_of(engine.key(name).hash) < shards.div_ceil(8);
    let plan = options.workload.plan("", &crowded)?;
    options.output.check()?;

    let runs = options.runs(shards);
    let outcomes = runs.iter().enumerate().map(|(index, &(strategy, sweepers))| {
        options.play(&plan, strategy, sweepers, &format!("run {} of {}", index + 1, runs.len()))
    });
    options.output.write(&plan, &outcomes.collect::<Result<Vec<_>>>()?)
}

impl Options {
    fn builder(&self) -> Builder {
        let hasher = KeyHasher::new([self.workload.seed; 2]);
        let mut builder = Keyspace::builder().databases(self.workload.databases as usize).hasher(hasher);
        if let Some(shards) = self.shards {
            builder = builder.shards(shards);
        }
        builder.expire_budget(self.budget.unwrap_or(Builder::DEFAULT_EXPIRE_BUDGET))
    }

    /// Each strategy with each of its sweeper counts.
    fn runs(&self, shards: usize) -> Vec<(Strategy, usize)> {
        let mut counts: Vec<usize> = self.sweepers.iter().map(|&count| count.into()).collect();
        if counts.is_empty() {
            let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
            counts.extend(
                (0..=cores.clamp(2, MOST_DEFAULT_SWEEPERS).min(shards).ilog2()).map(|power| 1 << power),
            );
        }
        let with_counts = |&strategy| {
            let counts = match strategy {
                Strategy::Lazy => vec![0],
                Strategy::Scan => vec![self.workload.databases as usize],
                Strategy::Sampling | Strategy::Index => counts.clone(),
            };
            counts.into_iter().map(move |count| (strategy, count))
        };
        self.strategy.iter().flat_map(with_counts).collect()
    }

    fn play(&self, plan: &Plan, strategy: Strategy, sweepers: usize, position: &str) -> Result<Outcome> {
        let name = format!("{strategy:?}").to_lowercase();
        let progress = progress(format!("{position}: {name}"));
        let indexed = strategy == Strategy::Index;
        let keyspace = self.builder().expire_threads(if indexed { sweepers } else { 1 }).build()?;
        let engine: &Engine = keyspace.engine();
        engine.schedule.set_enabled(indexed);

        let values = keys::value(plan.largest_value_bytes as usize);
        let open = || Local { engine, plan, values: values.as_bytes(), name: Vec::new() };
        let (ended, mut cpu_before) = (AtomicBool::new(false), Duration::ZERO);
        let player = Player { plan, progress: &progress, interrupted: &ended };
        let loaded = player.load(&mut open())?;
        let (observed, cpu) = thread::scope(|scope| {
            let observed = loaded.play(
                &mut open(),
                || Ok(open()),
                || {
                    engine.reset_stats();
                    cpu_before = own_process_cpu();
                    (0..sweepers).try_for_each(|index| {
                        self.start_baseline(scope, engine, strategy, (index, sweepers), &ended)
                    })
                },
            );
            ended.store(true, Ordering::Relaxed);
            (observed, own_process_cpu() - cpu_before)
        });

        let mut outcome = Outcome::new(name, observed?);
        let lag = engine.stats().expiry.lag;
        outcome.sweepers = Some(sweepers);
        outcome.lag_p99_ms = (lag.count() > 0).then(|| lag.quantile(0.99).as_secs_f64() * 1e3);
        outcome.sweep_cpu_seconds = Some(cpu.saturating_sub(outcome.observed.own_cpu).as_secs_f64());
        Ok(outcome)
    }

    /// Starts sweeper `index` of `count`, unless the strategy has no threads of its own.
    fn start_baseline<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        engine: &'scope Engine,
        strategy: Strategy,
        (index, count): (usize, usize),
        ended: &'scope AtomicBool,
    ) -> Result<()> {
        match strategy {
            Strategy::Lazy | Strategy::Index => {}
            Strategy::Sampling => {
                let border = |index: usize| index * engine.shards() / count;
                let sampler =
                    Sampler::new(engine, border(index)..border(index + 1), self.effort, self.budget);
                thread::Builder::new().spawn_scoped(scope, move || sampler.run(ended))?;
            }
            Strategy::Scan => {
                let budget = self.budget.unwrap_or(Builder::DEFAULT_EXPIRE_BUDGET);
                thread::Builder::new()
                    .spawn_scoped(scope, move || scan::run(engine, index, budget, ended))?;
            }
        }
        Ok(())
    }
}

/// Requests made straight to the keyspace.
struct Local<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    values: &'a [u8],
    name: Vec<u8>,
}

impl Session for Local<'_> {
    const DEPTH: usize = 1;

    fn serve(&mut self, requests: &[Request], start_ms: u64) -> Result<()> {
        for request in requests {
            let key = self.engine.key(self.plan.names.name(request.key, &mut self.name));
            let (db, mut txn) =
                (self.plan.database(request.key), self.engine.lock_shard(self.engine.shard_of(key.hash)));
            match request.action {
                Action::Get => _ = std::hint::black_box(txn.read(db, key)),
                Action::Delete => _ = txn.write(db, key).remove(Event::DEL),
                Action::Set { value_bytes, deadline_ms } => {
                    let deadline = deadline_ms
                        .map_or(Deadline::NEVER, |ms| Deadline::at(start_ms as UnixMs + UnixMs::from(ms)));
                    txn.write(db, key).set(&self.values[..value_bytes as usize], deadline);
                }
            }
        }
        Ok(())
    }

    fn stored_keys(&mut self) -> Result<u64> {
        Ok(self.engine.stored_keys() as u64)
    }
}
