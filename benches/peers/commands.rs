//! Each family's common commands, on a server that holds only that family's type.

use anyhow::{Context, Result};

use crate::catalogue::{FAMILIES, Family, Shape};
use crate::figure::{Figure, Target};
use crate::server::{Rig, Server};
use crate::timed::send_in_order;

pub fn load(server: &Server, family: &Family, shape: Shape) -> Result<()> {
    send_in_order(server, &shape.template(family.add), shape.slots())
}

fn measure(rig: &Rig, family: &Family, shape: Shape) -> Result<Vec<Figure>> {
    let rows =
        family.commands_on(shape).map(|command| (format!("{}: {}", family.name, command.name), command));
    let rows: Vec<_> = rows.filter(|(name, _)| rig.options.wants(name)).collect();
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let server = rig.start("")?;
    load(&server, family, shape)?;
    if family.hashed {
        // This makes the peers finish rehashing, which would otherwise slow their first rows.
        load(&server, family, shape)?;
    }
    let figures = rows.into_iter().map(|(name, &command)| {
        Ok(Figure::gain(name, rig.run(command).on(shape).rate(&server)?, Target::Floor))
    });
    figures.collect()
}

pub fn each_family(rig: &Rig, members: u64) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for family in FAMILIES {
        if let Some(shape) = family.shape(rig.strings(), members) {
            figures.extend(measure(rig, family, shape).context(family.name)?);
        }
    }
    Ok(figures)
}
