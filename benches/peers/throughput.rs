//! What plain requests, and having none, cost the server's CPU.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::figure::{Figure, Target};
use crate::server::{Program, Rig};
use crate::traffic::{KEY, Run};

/// For background work that follows loading.
pub const SETTLING: Duration = Duration::from_secs(1);

pub fn get_and_set(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start_loaded("")?;
    let mut figures = Vec::new();
    for (name, template, at_16, at_64) in
        [("GET", format!("GET {KEY}"), 1.5, 2.5), ("SET EX", rig.set_ex(), 2.5, 5.0)]
    {
        // An untimed run first, which ends any rehashing that loading began.
        rig.rate(&server, &Run { depth: 64, ..rig.run(&template) })?;
        for &depth in &rig.options.pipeline {
            let (requests, target) = match depth {
                1 => (rig.options.requests / 8, Target::Level),
                16 => (rig.options.requests, Target::Times(at_16)),
                64 => (rig.options.requests, Target::Times(at_64)),
                _ => (rig.options.requests, Target::None),
            };
            let rate = rig.rate(&server, &Run { depth, requests, ..rig.run(&template) })?;
            figures.push(Figure::gain(format!("{name}, pipeline {depth} (thousands)"), rate, target));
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
