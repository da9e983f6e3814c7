//! Keeps the samples that criterion takes, and prints Ebbtide's ratios beside their targets.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use ebbtide::measure::output::rounded;

use crate::stores::{Boxed, Inline, Layout};
use crate::{LARGE, Operation, SAMPLES, SMALL, THREADS};

const MAPS: &[&str] = &Boxed::NAMES;
const INLINE_MAPS: &[&str] = &Inline::NAMES;
const MOKA: &[&str] = &["moka"];

/// Keys, our operation, the rivals, their operation and the target.
type Row = (usize, Operation, &'static [&'static str], Operation, Option<f64>);

const ROWS: &[Row] = &[
    (LARGE, Operation::Get, MOKA, Operation::Get, Some(5.0)),
    (LARGE, Operation::Set, MOKA, Operation::Set, Some(5.0)),
    (LARGE, Operation::Get, MAPS, Operation::Get, Some(1.2)),
    (LARGE, Operation::Set, MAPS, Operation::Set, Some(1.5)),
    (LARGE, Operation::Batch, MAPS, Operation::Get, Some(3.0)),
    (LARGE, Operation::Batch, MAPS, Operation::Batch, None),
    (SMALL, Operation::Get, MAPS, Operation::Get, Some(0.9)),
    (SMALL, Operation::Set, MAPS, Operation::Set, None),
    (LARGE, Operation::Get, INLINE_MAPS, Operation::Get, Some(1.2)),
    (LARGE, Operation::Set, INLINE_MAPS, Operation::Set, Some(1.5)),
    (LARGE, Operation::Batch, INLINE_MAPS, Operation::Get, Some(3.0)),
    (LARGE, Operation::Batch, INLINE_MAPS, Operation::Batch, None),
    (SMALL, Operation::Get, INLINE_MAPS, Operation::Get, Some(0.9)),
    (SMALL, Operation::Set, INLINE_MAPS, Operation::Set, None),
    (SMALL, Operation::Get, MOKA, Operation::Get, None),
    (SMALL, Operation::Set, MOKA, Operation::Set, None),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Case {
    pub store: &'static str,
    pub operation: Operation,
    pub keys: usize,
    pub threads: usize,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}keys/{}threads/{}", self.operation, self.keys, self.threads, self.store)
    }
}

/// Millions of operations a second, sample by sample.
#[derive(Default)]
pub struct Summary(HashMap<Case, Vec<f64>>);

struct Rate {
    median: f64,
    spread_percent: f64,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ±{:.0}%", rounded(self.median), self.spread_percent)
    }
}

impl Summary {
    pub fn record(&mut self, case: Case, operations: u64, time: Duration) {
        self.0.entry(case).or_default().push(operations as f64 / 1e6 / time.as_secs_f64());
    }

    fn rate(&self, case: Case) -> Option<Rate> {
        // What comes before the last samples is criterion's warm-up.
        let mut samples = self.0.get(&case)?.last_chunk::<SAMPLES>().copied()?;
        samples.sort_by(f64::total_cmp);
        let median = samples[SAMPLES / 2];
        Some(Rate { median, spread_percent: 50.0 * (samples[SAMPLES - 1] - samples[0]) / median })
    }

    /// A row for `ours` against the best of `rivals`, if `ours` was measured.
    fn row(
        &self,
        ours: Case,
        rivals: impl Iterator<Item = (String, Case)>,
        target: Option<f64>,
    ) -> Option<Vec<String>> {
        let rate = self.rate(ours)?;
        let measured = rivals.filter_map(|(name, case)| Some((name, self.rate(case)?)));
        let mut cells = vec![
            ours.operation.to_string(),
            ours.keys.to_string(),
            ours.threads.to_string(),
            rate.to_string(),
        ];
        if let Some((name, best)) = measured.max_by(|left, right| left.1.median.total_cmp(&right.1.median)) {
            let ratio = rate.median / best.median;
            cells.extend([name, best.to_string(), format!("{}x", rounded(ratio))]);
            if let Some(target) = target {
                cells.extend([format!("{target}x"), if ratio >= target { "yes" } else { "NO" }.into()]);
            }
        }
        Some(cells)
    }

    pub fn print(&self) {
        let mut table = Table::new();
        let header =
            ["operation", "keys", "threads", "Ebbtide", "against", "theirs", "ratio", "target", "met"];
        table.load_style(ASCII_MARKDOWN).set_header(header);
        for &(keys, operation, rivals, theirs, target) in ROWS {
            for threads in THREADS {
                let ours = Case { store: "ebbtide", operation, keys, threads };
                let rival = |&store| (format!("{store} {theirs}"), Case { store, operation: theirs, ..ours });
                table.add_rows(self.row(ours, rivals.iter().map(rival), target));
            }
        }
        let two = Case { store: "ebbtide", operation: Operation::Sweep, keys: LARGE, threads: 2 };
        table.add_rows(self.row(
            two,
            [("one sweeper".into(), Case { threads: 1, ..two })].into_iter(),
            Some(1.7),
        ));
        if !table.is_empty() {
            println!(
                "\nMillions of keys a second: the median of {SAMPLES} samples, ± half their range\n\n{table}"
            );
        }
    }
}
