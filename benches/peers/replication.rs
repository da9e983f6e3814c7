//! A full sync, and what a replica then costs its primary. The replica shares the client's core.

use std::time::Instant;

use anyhow::{Result, ensure};
use ebbtide::measure::client::Connection;

use crate::catalogue::SET_EX;
use crate::figure::{Figure, Target};
use crate::server::{Rig, Server, wait_until};

/// The peers' fastest way: no wait for further replicas, and no file at either end.
pub const DISKLESS: &str = "--repl-diskless-sync-delay 0 --repl-diskless-load swapdb";

fn replicated(connection: &mut Connection) -> Result<()> {
    connection.call(&["SET", "last", "write"])?;
    ensure!(connection.call(&["WAIT", "1", "30000"])?.count()? == 1, "the replica fell behind");
    Ok(())
}

/// Gives a new replica of `primary`, and the seconds that its sync took.
pub fn full_sync(rig: &Rig, primary: &Server) -> Result<(Server, f64)> {
    let replica = rig.start_on(&[rig.cores.client], rig.for_peers(DISKLESS))?;
    let mut connection = replica.connect()?;
    let start = Instant::now();
    connection.call(&["REPLICAOF", "127.0.0.1", &primary.address.port().to_string()])?;
    wait_until("the full sync", || {
        Ok(connection.info("replication")?.field::<String>("master_link_status")? == "up")
    })?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(connection.key_count()? == primary.connect()?.key_count()?, "keys were lost");
    Ok((replica, seconds))
}

pub fn sync_and_follow(rig: &Rig) -> Result<Vec<Figure>> {
    let primary = rig.start_loaded(rig.for_peers(DISKLESS))?;
    let (_replica, sync_seconds) = full_sync(rig, &primary)?;
    replicated(&mut primary.connect()?)?;
    let rate = rig.run(SET_EX).long().rate_until(&primary, replicated)?;
    Ok(vec![
        Figure::cost("full sync (s)", sync_seconds, Target::Times(2.0)),
        Figure::gain("SET EX per second of the primary's CPU (thousands)", rate, Target::Times(2.0)),
    ])
}
