//! Saving, loading, logging, and what a snapshot costs those who keep writing.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ebbtide::measure::client::Connection;

use crate::catalogue::SET_EX;
use crate::figure::{Figure, Target, percent};
use crate::server::{Rig, Server, wait_until};
use crate::traffic::read_until;

pub fn save_and_load(rig: &Rig) -> Result<Vec<Figure>> {
    let both = [rig.cores.server, rig.cores.client];
    let server = rig.start_on(&both, "")?;
    rig.load_strings(&server)?;
    let start = Instant::now();
    server.connect()?.call(&["SAVE"])?;
    let save_time = start.elapsed();

    let folder = server.into_folder();
    let start = Instant::now();
    let server = rig.start_in(folder, &both, "")?;
    let load_time = start.elapsed();
    ensure!(server.connect()?.key_count()? == rig.options.keys, "keys were lost");
    Ok(vec![
        Figure::cost("SAVE (s)", save_time.as_secs_f64(), Target::Times(2.0)),
        Figure::cost("start until the first answer (s)", load_time.as_secs_f64(), Target::Times(2.0)),
    ])
}

pub fn logged_writes(rig: &Rig) -> Result<Vec<Figure>> {
    // A rewrite would fall into one server's timed run and not another's.
    let server =
        rig.start_loaded("--appendonly yes --appendfsync everysec --auto-aof-rewrite-percentage 0")?;
    let synced = |connection: &mut Connection| {
        connection.call(&["SET", "last", "write"])?;
        connection.call(&["WAITAOF", "1", "0", "0"]).map(drop)
    };
    synced(&mut server.connect()?)?;
    let rate = rig.run(SET_EX).long().rate_until(&server, synced)?;
    Ok(vec![Figure::gain("SET EX per CPU second (thousands)", rate, Target::Times(2.0))])
}

fn saved(connection: &mut Connection) -> Result<bool> {
    let info = connection.info("persistence")?;
    ensure!(info.field::<String>("rdb_last_bgsave_status")? == "ok", "BGSAVE failed");
    Ok(info.field::<u8>("rdb_bgsave_in_progress")? == 0)
}

/// The most that memory grows during a BGSAVE, in percent.
fn extra_memory(server: &Server, connection: &mut Connection) -> Result<f64> {
    let before = server.process.family_bytes()?;
    let mut peak = before;
    connection.call(&["BGSAVE"])?;
    wait_until("BGSAVE", || {
        peak = peak.max(server.process.family_bytes()?);
        thread::sleep(Duration::from_millis(20));
        saved(connection)
    })?;
    Ok(percent(peak - before, before))
}

pub fn snapshot(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start_loaded("")?;
    let mut connection = server.connect()?;
    rig.under_writes(&server, || {
        // Reading a process's memory map can stall it, so latency is taken from a second snapshot.
        let extra = extra_memory(&server, &mut connection)?;
        let (start, mut begun) = (Instant::now(), false);
        let latencies = read_until(&mut connection, 0..rig.options.keys, |connection| {
            if std::mem::replace(&mut begun, true) {
                saved(connection)
            } else {
                connection.call(&["BGSAVE"]).map(|_| false)
            }
        })?;
        Ok(vec![
            Figure::cost("extra memory (%)", extra, Target::Value(10.0)),
            Figure::cost("reader's p99.9 (ms)", latencies.percentile_ms(99.9), Target::Times(1.0)),
            Figure::cost("duration (s)", start.elapsed().as_secs_f64(), Target::None),
        ])
    })
}
