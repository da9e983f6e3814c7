//! Results as people and programs read them: progress, the table, JSON and the report's file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::outcome::Outcome;
use super::report;
use super::workload::Plan;

/// `number` to three significant digits, or to whole units if it has more.
pub fn rounded(number: f64) -> String {
    let decimals = if number == 0.0 { return "0".into() } else { 2.0 - number.abs().log10().floor() };
    format!("{number:.*}", decimals.clamp(0.0, 4.0) as usize)
}

/// A bar on standard error, or one line there if that is no terminal.
pub(super) fn progress(label: String) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix:24} {msg:8} {wide_bar} {elapsed}").expect("it is well formed");
    let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        eprintln!("{label}");
    }
    bar.with_prefix(label)
}

#[derive(Serialize)]
pub(super) struct Results<'a> {
    workload: &'a str,
    keys: u32,
    databases: u32,
    request_threads: u32,
    seed: u64,
    pub runs: &'a [Outcome],
}

type Measure = fn(&Outcome) -> Option<f64>;

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

const MEASURES: &[(&str, Measure)] = &[
    ("time to reclaim 99% (s)", |run| run.reclaim_seconds),
    ("reclaimed by the end (%)", |run| run.reclaimed_percent),
    ("lag, mean of all due (ms)", |run| run.lag_mean_ms),
    ("lag, p99 of removed (ms)", |run| run.lag_p99_ms),
    ("requests a second", |run| run.requests_per_second),
    ("latency p50 (ms)", |run| run.latency_p50_ms),
    ("latency p99 (ms)", |run| run.latency_p99_ms),
    ("latency p99.9 (ms)", |run| run.latency_p999_ms),
    ("dead data at its peak (MB)", |run| Some(megabytes(run.dead_bytes_peak))),
    ("dead data at the end (MB)", |run| Some(megabytes(run.dead_bytes_end))),
    ("sweep CPU (s)", |run| run.sweep_cpu_seconds),
    ("server CPU (s)", |run| run.server_cpu_seconds),
    ("resident at the start (MB)", |run| run.resident_bytes_start.map(megabytes)),
    ("resident at the end (MB)", |run| run.resident_bytes_end.map(megabytes)),
];

impl Results<'_> {
    pub fn title(&self) -> String {
        let due = self.runs.first().map_or(0, |run| run.due_keys);
        let Self { workload, keys, databases, request_threads, seed, .. } = self;
        format!(
            "{workload}: {keys} keys, {due} expiries; databases {databases}, request threads \
             {request_threads}, seed {seed}"
        )
    }

    /// A heading row, then a row for each measure: its name and a cell for each run.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let row = |name: &str, cell: &dyn Fn(&Outcome) -> String| {
            std::iter::once(name.into()).chain(self.runs.iter().map(cell)).collect()
        };
        let known = |measure: &Measure| self.runs.iter().any(|run| measure(run).is_some());
        let shown = MEASURES.iter().enumerate().filter(|(index, (_, measure))| *index == 0 || known(measure));
        let figures =
            shown.map(|(_, (name, measure))| row(name, &|run| measure(run).map_or("-".into(), rounded)));
        std::iter::once(row("", &Outcome::label)).chain(figures).collect()
    }

    /// What a reader must know to understand a gap in the table.
    pub fn note(&self) -> Option<&'static str> {
        if self.runs.iter().all(|run| run.due_keys == 0) {
            Some("No key fell due. Raise --keys, --seconds or --speed.")
        } else if self.runs.iter().any(|run| run.reclaim_seconds.is_none()) {
            Some("A run with no time to reclaim still held over 1% of its dead keys when --patience ran out.")
        } else {
            None
        }
    }

    fn table(&self) -> Table {
        let (mut table, mut rows) = (Table::new(), self.rows());
        table.load_style(ASCII_MARKDOWN).set_header(rows.remove(0)).add_rows(rows);
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table
    }
}

/// Where results go.
#[derive(Args, Debug)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputOptions {
    /// Print JSON instead of the table
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page of plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl OutputOptions {
    /// Fails now, and not after the runs, if the report cannot be written.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        let opened = File::options().append(true).create(true).open(path);
        opened.map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn write(&self, plan: &Plan, runs: &[Outcome]) -> Result<()> {
        let Plan { databases, request_threads, seed, .. } = *plan;
        let keys = if plan.preload.is_empty() { plan.names.count() } else { plan.preload.len() as u32 };
        let results = Results { workload: &plan.title, keys, databases, request_threads, seed, runs };
        let text = if self.json {
            serde_json::to_string_pretty(&results)?
        } else {
            let note = results.note().map(|note| format!("\n\n{note}")).unwrap_or_default();
            format!("{}\n\n{}{note}", results.title(), results.table())
        };
        let printed = writeln!(io::stdout(), "{text}");
        if let Some(path) = &self.report {
            fs::write(path, report::page(&results)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(printed?)
    }
}
