//! Gathers the rounds of one scenario into a Markdown table with ratios and verdicts.

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use ebbtide::measure::output::rounded;
use indexmap::IndexMap;

use crate::figure::{FLOOR, Figure, MEAN, Target};
use crate::server::Program;

/// The ratio down to which two servers count as level.
const LEVEL_RATIO: f64 = 0.95;
const PEERS: [Program; 2] = [Program::Redis, Program::Valkey];

#[derive(Default)]
pub struct Results(IndexMap<String, Row>);

/// Every round of every server for one figure; never empty.
#[derive(Default)]
struct Row(Vec<(Program, Figure)>);

impl Results {
    pub fn add(&mut self, program: Program, figures: Vec<Figure>) {
        for figure in figures {
            self.0.entry(figure.name.clone()).or_default().0.push((program, figure));
        }
    }

    pub fn table(&self, programs: &[Program]) -> Table {
        let mut table = Table::new();
        let names = programs.iter().map(|program| format!("{program:?}"));
        let judgement = ["ratio", "target", "met"].map(String::from);
        table
            .load_style(ASCII_MARKDOWN)
            .set_header([String::new()].into_iter().chain(names).chain(judgement));
        for (name, row) in &self.0 {
            let cells = programs.iter().map(|&program| row.cell(program));
            table.add_row([name.clone()].into_iter().chain(cells).chain(row.judgement()));
        }
        table.add_rows(self.mean_row(programs.len()));
        table
    }

    /// The ratios of the figures that have the floor for a target.
    pub fn floor_ratios(&self) -> Vec<f64> {
        let rows = self.0.values().filter(|row| matches!(row.0[0].1.target, Target::Floor));
        rows.filter_map(|row| row.ratio(&PEERS)).collect()
    }

    fn mean_row(&self, servers: usize) -> Option<Vec<String>> {
        let ratios = self.floor_ratios();
        let mean = geometric_mean(&ratios);
        let mut cells = vec![String::new(); servers + 1];
        cells[0] = "geometric mean".into();
        cells.extend([format!("{}x", rounded(mean)), format!("{MEAN}x"), verdict(mean >= MEAN).into()]);
        (ratios.len() > 1).then_some(cells)
    }
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "NO" }
}

/// One line on the figures of all scenarios that have the floor for a target.
pub fn overall(ratios: &[f64]) -> String {
    let under = ratios.iter().filter(|&&ratio| ratio < FLOOR).count();
    let (rows, mean) = (ratios.len(), rounded(geometric_mean(ratios)));
    format!("Of {rows} rows with the floor of {FLOOR}x, {under} miss it. Their geometric mean is {mean}x.")
}

impl Row {
    fn rounds(&self, program: Program) -> Vec<&Figure> {
        let mut rounds: Vec<_> =
            self.0.iter().filter(|(of, _)| *of == program).map(|(_, figure)| figure).collect();
        rounds.sort_by(|left, right| left.value.total_cmp(&right.value));
        rounds
    }

    fn median(&self, program: Program) -> Option<&Figure> {
        let rounds = self.rounds(program);
        rounds.get(rounds.len() / 2).copied()
    }

    fn cell(&self, program: Program) -> String {
        let Some(median) = self.median(program) else { return "-".into() };
        let bound = if median.cut_short { "> " } else { "" };
        let spread = match self.rounds(program).as_slice() {
            [least, .., most] if median.value != 0.0 => {
                format!(" ±{:.0}%", 50.0 * (most.value - least.value) / median.value.abs())
            }
            _ => String::new(),
        };
        format!("{bound}{}{spread}", rounded(median.value))
    }

    /// How many times better Ebbtide is than the best of `peers`.
    fn ratio(&self, peers: &[Program]) -> Option<f64> {
        let ours = self.median(Program::Ebbtide)?;
        let quotients =
            peers.iter().filter_map(|&peer| self.median(peer)).map(|theirs| ours.value / theirs.value);
        quotients
            .map(|quotient| if ours.higher_is_better { quotient } else { quotient.recip() })
            .reduce(f64::min)
    }

    fn judgement(&self) -> [String; 3] {
        let figure = &self.0[0].1;
        let ratio = match figure.target {
            Target::TimesPeer(_, peer) => self.ratio(&[peer]),
            _ => self.ratio(&PEERS),
        };
        let ours = self.median(Program::Ebbtide);
        let reaches = |wanted| ratio.map(|ratio| ratio >= wanted);
        let (target, met) = match figure.target {
            Target::None => (String::new(), None),
            Target::Floor => (format!("{FLOOR}x"), reaches(FLOOR)),
            Target::Times(times) => (format!("{times}x"), reaches(times)),
            Target::TimesPeer(times, peer) => (format!("{times}x {peer:?}"), reaches(times)),
            Target::Level => ("level".into(), reaches(LEVEL_RATIO)),
            Target::Value(least) if figure.higher_is_better => {
                (format!("at least {least}"), ours.map(|ours| ours.value >= least))
            }
            Target::Value(most) => (format!("at most {most}"), ours.map(|ours| ours.value <= most)),
        };
        let ended = ours.is_some_and(|ours| !ours.cut_short);
        let verdict = met.map_or("", |met| verdict(met && ended));
        let ratio = ratio.filter(|ratio| ratio.is_finite()).map(|ratio| format!("{}x", rounded(ratio)));
        [ratio.unwrap_or_default(), target, verdict.into()]
    }
}
