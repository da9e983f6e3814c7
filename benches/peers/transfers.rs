//! Saving, loading, replaying and syncing collections and large values.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::catalogue::{Family, SIZES, Shape};
use crate::figure::{Figure, Target};
use crate::replication::{DISKLESS, full_sync};
use crate::server::Rig;
use crate::timed;

const FAMILIES: [&str; 5] = ["hash", "list", "set", "sorted-set", "stream"];
const LARGE_VALUE_BYTES: usize = 128 << 10;
/// The log stays as the commands wrote it.
const LOGGING: &str = "--appendonly yes --auto-aof-rewrite-percentage 0";

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut data = Vec::new();
    for family in FAMILIES.map(Family::named) {
        let shapes = SIZES.iter().filter_map(|&members| family.shape(rig.strings(), members));
        data.extend(shapes.map(|shape| (format!("{} of {}", family.name, shape.members), family, shape)));
    }
    let large = rig.strings().with_values_of(LARGE_VALUE_BYTES);
    data.push((format!("string of {} KB", LARGE_VALUE_BYTES >> 10), Family::named("string"), large));

    let mut figures = Vec::new();
    for (name, family, shape) in data.into_iter().filter(|(name, ..)| rig.options.wants(name)) {
        let figure =
            |(step, seconds)| Figure::cost(format!("{name}: {step} (s)"), seconds, Target::Times(2.0));
        figures.extend(steps(rig, family, shape)?.map(figure));
    }
    Ok(figures)
}

/// The sync has one core at each end, and the rest have both.
fn steps(rig: &Rig, family: &Family, shape: Shape) -> Result<[(&'static str, f64); 4]> {
    let both = [rig.cores.server, rig.cores.client];
    let server = rig.start_on(&both, LOGGING)?;
    timed::load(&server, family, shape)?;
    let mut connection = server.connect()?;
    connection.call(&["SET", "last", "write"])?;
    connection.call(&["WAITAOF", "1", "0", "0"])?;
    let (keys, start) = (connection.key_count()?, Instant::now());
    connection.call(&["SAVE"])?;
    let save = start.elapsed().as_secs_f64();

    let restart = |folder, cores: &[usize], settings| {
        let start = Instant::now();
        let server = rig.start_in(folder, cores, settings)?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(server.connect()?.key_count()? == keys, "keys were lost");
        Ok((server, seconds))
    };
    let (server, replay) = restart(server.into_folder(), &both, LOGGING)?;
    let (server, load) = restart(server.into_folder(), &both, "")?;
    let (primary, _) = restart(server.into_folder(), &[rig.cores.server], rig.for_peers(DISKLESS))?;
    let (_replica, sync) = full_sync(rig, &primary)?;
    Ok([("SAVE", save), ("load", load), ("log replay", replay), ("full sync", sync)])
}
