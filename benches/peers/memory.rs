//! Resident memory per key and per small collection, beyond that of the empty server.

use std::thread;

use anyhow::Result;

use crate::catalogue::{FAMILIES, SIZES, Shape};
use crate::figure::{Figure, Target};
use crate::server::{Program, Rig, Server};
use crate::throughput::SETTLING;
use crate::timed;
use crate::traffic::KEY_BYTES;

fn growth(rig: &Rig, load: impl FnOnce(&Server) -> Result<()>) -> Result<f64> {
    let server = rig.start("")?;
    let empty = server.process.resident_bytes()?;
    load(&server)?;
    thread::sleep(SETTLING);
    let grown = server.process.resident_bytes()?.saturating_sub(empty);
    Ok(grown as f64 / server.connect()?.key_count()? as f64)
}

pub fn per_key(rig: &Rig) -> Result<Vec<Figure>> {
    let payload = KEY_BYTES + u64::from(rig.options.value_bytes);
    let overhead = growth(rig, |server| rig.load_and_settle(server))? - payload as f64;
    Ok(vec![Figure::cost("bytes per key", overhead, Target::TimesPeer(2.0, Program::Valkey))])
}

pub fn per_collection(rig: &Rig) -> Result<Vec<Figure>> {
    let small = ["hash", "list", "set", "integer-set", "sorted-set"];
    let families = FAMILIES.iter().filter(|family| small.contains(&family.name));
    let shape = Shape { keys: rig.options.keys / SIZES[0], members: SIZES[0], ..rig.strings() };
    let figures = families.map(|family| {
        let bytes = growth(rig, |server| timed::load(server, family, shape))?;
        let name = format!("{} of {} (bytes)", family.name, shape.members);
        Ok(Figure::cost(name, bytes, Target::TimesPeer(1.0, Program::Valkey)))
    });
    figures.collect()
}
