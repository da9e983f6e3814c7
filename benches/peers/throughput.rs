//! What plain requests, and having none, cost the server's CPU.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::figure::{Figure, Target};
use crate::server::{Program, Rig};
use crate::timed::{GET, Run, SET_EX};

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

pub fn at_rest(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start("")?;
    rig.load_and_settle(&server)?;
    thread::sleep(SETTLING);
    let (start, before) = (Instant::now(), server.process.cpu()?);
    thread::sleep(Duration::from_secs(2));
    let share = server.process.cpu()?.saturating_sub(before).div_duration_f64(start.elapsed());
    Ok(vec![Figure::cost("CPU (ms per second)", share * 1e3, Target::TimesPeer(1.0, Program::Redis))])
}
