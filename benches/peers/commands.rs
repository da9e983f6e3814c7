//! Each family's common commands, on a server that holds only that family's type.

use anyhow::{Context, Result};
use ebbtide::measure::keys::Popularity;

use crate::catalogue::{FAMILIES, Family, SIZES, Shape};
use crate::figure::Figure;
use crate::server::Rig;
use crate::timed::Row;

/// Families and their commands that applications often aim at a few keys.
const SKEWED: &[(&str, &[&str])] = &[
    ("string", &["GET", "SET EX"]),
    ("counter", &["INCR"]),
    ("hash", &["HGET", "HSET"]),
    ("list", &["LPUSH and LTRIM"]),
    ("sorted-set", &["ZRANGE of 10"]),
];

pub fn each_family(rig: &Rig, members: u64) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for family in FAMILIES {
        let Some(shape) = family.shape(rig.strings(), members) else { continue };
        let rows = family.commands_on(shape).map(|&command| {
            Row::floor(format!("{}: {}", family.name, command.name), rig.run(command).on(shape))
        });
        figures.extend(rig.rates(|| rig.start_holding(family, shape), rows).context(family.name)?);
    }
    Ok(figures)
}

pub fn by_popularity(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (name, chosen) in SKEWED {
        let family = Family::named(name);
        let shape = family.shape(rig.strings(), SIZES[0]).context("every family has a small size")?;
        let spreads = [
            ("uniform", shape, Popularity::Uniform),
            ("Zipf", shape, Popularity::Zipf(0.99)),
            ("one key", Shape { keys: 1, ..shape }, Popularity::Uniform),
        ];
        let commands = family.commands.iter().filter(|command| chosen.contains(&command.name));
        let rows = commands.flat_map(|&command| {
            spreads.map(|(spread, shape, popularity)| {
                let mut run = rig.run(command).on(shape);
                run.laps.popularity = popularity;
                Row::floor(format!("{}, {spread}", command.name), run)
            })
        });
        figures.extend(rig.rates(|| rig.start_holding(family, shape), rows)?);
    }
    Ok(figures)
}
