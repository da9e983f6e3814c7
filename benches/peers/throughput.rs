//! What plain requests, and having none, cost the server's CPU.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::catalogue::{Command, Family, GET, SET_EX, VALUE_SIZES};
use crate::figure::{Figure, Target};
use crate::server::{Program, Rig};
use crate::timed::{Row, Run, load};

/// For background work that follows loading.
pub const SETTLING: Duration = Duration::from_secs(1);

pub fn get_and_set(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start("")?;
    rig.load_and_settle(&server)?;
    let mut figures = Vec::new();
    for (command, at_16, at_64) in [(GET, 1.5, 2.5), (SET_EX, 2.5, 5.0)] {
        for &depth in &rig.options.pipeline {
            let target = match depth {
                1 => Target::Level,
                16 => Target::Times(at_16),
                64 => Target::Times(at_64),
                _ => Target::None,
            };
            let rate = Run { depth, ..rig.run(command) }.long().rate(&server)?;
            figures.push(Figure::gain(
                format!("{}, pipeline {depth} (thousands)", command.name),
                rate,
                target,
            ));
        }
    }
    Ok(figures)
}

pub fn by_value_size(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (size, bytes) in VALUE_SIZES {
        let shape = rig.strings().with_values_of(bytes);
        let row = |command: Command<'static>| {
            Row::floor(format!("{} of {size}", command.name), rig.run(command).on(shape))
        };
        figures
            .extend(rig.rates(|| rig.start_holding(Family::named("string"), shape), [GET, SET_EX].map(row))?);
    }
    Ok(figures)
}

pub fn by_connections(rig: &Rig) -> Result<Vec<Figure>> {
    let mut rows = Vec::new();
    for (depth, target) in [(1, Target::Level), (rig.options.depth(), Target::Floor)] {
        for connections in [1, 10, 50, 1000] {
            rows.extend([GET, SET_EX].map(|command| Row {
                name: format!("{} on {connections}, pipeline {depth}", command.name),
                run: Run { connections, depth, ..rig.run(command) },
                target,
            }));
        }
    }
    rig.rates(|| rig.start_holding(Family::named("string"), rig.strings()), rows)
}

/// Rates by the clock, since I/O threads buy speed with CPU time.
fn on_both_cores(rig: &Rig, settings: &str) -> Result<Vec<Figure>> {
    let server = rig.start_on(&[rig.cores.server, rig.cores.client], settings)?;
    load(&server, Family::named("string"), rig.strings())?;
    let mut figures = Vec::new();
    for command in [GET, SET_EX] {
        for &depth in &rig.options.pipeline {
            let tally = Run { depth, ..rig.run(command) }.long().tally(&server)?;
            let name = format!("{}, pipeline {depth} (thousands a second)", command.name);
            figures.push(Figure::gain(
                name,
                tally.requests as f64 / 1e3 / tally.elapsed.as_secs_f64(),
                Target::Level,
            ));
        }
    }
    Ok(figures)
}

pub fn with_io_threads(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = on_both_cores(rig, "")?;
    if rig.program != Program::Ebbtide {
        let mut helped = 0.0;
        for (figure, threaded) in figures.iter_mut().zip(on_both_cores(rig, "--io-threads 2")?) {
            helped += f64::from(threaded.value > figure.value);
            figure.value = figure.value.max(threaded.value);
        }
        figures.push(Figure::gain("better with I/O threads (rows)", helped, Target::None));
    }
    Ok(figures)
}

pub fn at_rest(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start("")?;
    rig.load_and_settle(&server)?;
    thread::sleep(SETTLING);
    let (start, before) = (Instant::now(), server.process.cpu()?);
    thread::sleep(Duration::from_secs(2));
    let share = server.process.cpu()?.saturating_sub(before).div_duration_f64(start.elapsed());
    Ok(vec![Figure::cost("CPU (ms per second)", share * 1e3, Target::TimesPeer(1.0, Program::Redis))])
}
