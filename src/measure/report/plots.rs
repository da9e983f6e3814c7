//! The report's plots, as SVG.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::measure::outcome::Outcome;
use crate::measure::output::rounded;

const WIDTH: u32 = 900;
const LINES_HEIGHT: u32 = 380;
const BAR_HEIGHT: u32 = 34;
const MAX_POINTS: usize = 1000;
const FONT: (&str, u32) = ("sans-serif", 17);
const GRID: RGBColor = RGBColor(225, 228, 232);

/// The colour of the nth run, from Okabe and Ito's palette for colour-blind readers.
pub(super) fn colour(run: usize) -> RGBColor {
    const PALETTE: [u32; 8] =
        [0x999999, 0xD55E00, 0xE69F00, 0xCC79A7, 0x0072B2, 0x009E73, 0x56B4E9, 0x000000];
    let [_, red, green, blue] = PALETTE[run % PALETTE.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

fn svg(height: u32, draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<()>) -> Result<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (WIDTH, height)).into_drawing_area();
    draw(&area)?;
    area.present()?;
    drop(area);
    Ok(text)
}

/// An axis label without the noise of floating point.
fn tick(value: &f64) -> String {
    ((value * 1e6).round() / 1e6).to_string()
}

struct Axes<'a, X, Y> {
    x: X,
    y: Y,
    x_title: &'a str,
    y_title: &'a str,
    x_tick: &'a dyn Fn(&f64) -> String,
}

/// One line for each run.
fn lines<X, Y>(
    axes: Axes<X, Y>,
    runs: &[Outcome],
    points: impl Fn(&Outcome) -> Vec<(f64, f64)>,
) -> Result<String>
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    svg(LINES_HEIGHT, |area| {
        let mut builder = ChartBuilder::on(area);
        builder.margin(10).margin_right(30).x_label_area_size(50).y_label_area_size(90);
        let mut chart = builder.build_cartesian_2d(axes.x, axes.y)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).bold_line_style(GRID).label_style(FONT).x_labels(8).y_labels(8);
        mesh.x_desc(axes.x_title)
            .y_desc(axes.y_title)
            .x_label_formatter(axes.x_tick)
            .y_label_formatter(&tick)
            .draw()?;
        for (index, run) in runs.iter().enumerate() {
            chart.draw_series(LineSeries::new(points(run), colour(index).stroke_width(2)))?;
        }
        Ok(())
    })
}

/// The whole of the runs, then a close-up if those that reclaimed their keys are a mere spike in it.
pub(super) fn dead_keys(runs: &[Outcome]) -> Result<String> {
    let end_of = |run: &Outcome| run.observed.samples.last().map_or(0.0, |sample| sample.at.as_secs_f64());
    let end = runs.iter().map(end_of).fold(0.1, f64::max);
    let mut plots = dead_keys_during(runs, 0.0..end)?;
    let with_dead = runs.iter().flat_map(|run| &run.observed.samples).filter(|sample| sample.dead_keys > 0);
    let first = with_dead.map(|sample| sample.at.as_secs_f64()).fold(end, f64::min);
    let last = runs.iter().filter(|run| run.reclaim_seconds.is_some()).map(end_of).fold(first, f64::max);
    if last > first && last - first < end / 4.0 {
        let margin = (last - first) / 10.0;
        plots += &dead_keys_during(runs, first - margin..last + margin)?;
    }
    Ok(plots)
}

fn dead_keys_during(runs: &[Outcome], seconds: Range<f64>) -> Result<String> {
    let points = |run: &Outcome| -> Vec<_> {
        let all =
            run.observed.samples.iter().map(|sample| (sample.at.as_secs_f64(), sample.dead_keys as f64));
        let shown: Vec<_> = all.filter(|(time, _)| (seconds.start..=seconds.end).contains(time)).collect();
        let groups = shown.chunks(shown.len().div_ceil(MAX_POINTS).max(1));
        let peaks = groups.filter_map(|group| group.iter().max_by(|left, right| left.1.total_cmp(&right.1)));
        peaks.chain(shown.last()).copied().collect()
    };
    let most = runs.iter().flat_map(points).map(|(_, keys)| keys).fold(10.0, f64::max);
    let (x, y) = (seconds.clone(), 0.0..most * 1.05);
    lines(Axes { x, y, x_title: "seconds", y_title: "dead keys", x_tick: &tick }, runs, points)
}

pub(super) fn latency(runs: &[Outcome]) -> Result<String> {
    const FLOOR_MS: f64 = 0.001;
    // The horizontal axis counts nines, which spreads out the tail.
    let percentile = |nines: f64| 100.0 - 100.0 / 10_f64.powf(nines);
    let slowest = runs.iter().map(|run| run.observed.latencies.percentile_ms(100.0)).fold(1.0, f64::max);
    let axes = Axes {
        x: 0.0..4.0,
        y: (FLOOR_MS..slowest * 1.5).log_scale(),
        x_title: "percentile",
        y_title: "milliseconds",
        x_tick: &|nines| if nines.fract() == 0.0 { tick(&percentile(*nines)) } else { String::new() },
    };
    lines(axes, runs, |run| {
        let latencies = &run.observed.latencies;
        let supported = |nines: &f64| 10_f64.powf(*nines) <= latencies.count() as f64;
        let steps = (1..=200).map(|step| f64::from(step) / 50.0).filter(supported);
        steps.map(|nines| (nines, latencies.percentile_ms(percentile(nines)).max(FLOOR_MS))).collect()
    })
}

/// One bar for each run.
pub(super) fn reclaim_time(runs: &[Outcome]) -> Result<String> {
    let longest = runs.iter().filter_map(|run| run.reclaim_seconds).fold(0.001, f64::max);
    svg(BAR_HEIGHT * runs.len() as u32 + 70, |area| {
        let mut builder = ChartBuilder::on(area);
        builder.margin(10).margin_left(150).margin_right(30).x_label_area_size(50);
        let mut chart = builder.build_cartesian_2d(0.0..longest * 1.15, runs.len() as f64..0.0)?;
        let mut mesh = chart.configure_mesh();
        mesh.disable_y_mesh().max_light_lines(0).bold_line_style(GRID).label_style(FONT).x_labels(8);
        mesh.x_desc("seconds").x_label_formatter(&tick).draw()?;
        let anchored = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
        for (index, run) in runs.iter().enumerate() {
            let (middle, seconds) = (index as f64 + 0.5, run.reclaim_seconds.unwrap_or(0.0));
            chart.draw_series([Rectangle::new(
                [(0.0, middle - 0.35), (seconds, middle + 0.35)],
                colour(index).filled(),
            )])?;
            let (left, height) = chart.backend_coord(&(0.0, middle));
            let (right, _) = chart.backend_coord(&(seconds, middle));
            let time =
                run.reclaim_seconds.map_or("not reached".into(), |seconds| format!("{} s", rounded(seconds)));
            area.draw_text(&run.label(), &anchored(HPos::Right), (left - 8, height))?;
            area.draw_text(&time, &anchored(HPos::Left), (right + 8, height))?;
        }
        Ok(())
    })
}
