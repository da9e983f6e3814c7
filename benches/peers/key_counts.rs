//! What more keys do to the cost of a request, and to the longest wait of a reader.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ebbtide::measure::client::{Batch, Connection};
use ebbtide::measure::load::Template;
use ebbtide::measure::timing::{Durations, load_ahead, sleep_until};

use crate::catalogue::{GET, KEY, SET_EX, Shape};
use crate::expiry::DEADLINE;
use crate::figure::{Figure, Target};
use crate::server::{Rig, Server};
use crate::timed::Row;
use crate::traffic::{bulk, for_each_key, read_until};

/// The smallest key count, and the keys that the reader asks for.
const FEW: u64 = 1000;
/// The peers can take minutes over a sweep, in pauses that are all alike.
const SWEEP_LIMIT: Duration = Duration::from_secs(5);
const WRITES_PER_READ: usize = 256;
const AFTER_FLUSH: Duration = Duration::from_secs(2);

fn abbreviated(count: u64) -> String {
    if count.is_multiple_of(1_000_000) { format!("{}M", count / 1_000_000) } else { count.to_string() }
}

fn read(server: &Server, done: impl FnMut(&mut Connection) -> Result<bool>) -> Result<Durations> {
    read_until(&mut server.connect()?, 0..FEW, done)
}

/// One thread writes and reads by turns. A second, on the client's one core, would add waits of its own.
fn growing(rig: &Rig, server: &Server, keys: u64) -> Result<Durations> {
    let (set, get) = (Template::new(&rig.set_ex()), Template::new(&format!("GET {KEY}")));
    let (mut connection, mut batch, mut latencies) =
        (server.connect()?, Batch::default(), Durations::default());
    for first in (0..keys).step_by(WRITES_PER_READ) {
        (first..keys).take(WRITES_PER_READ).for_each(|key| set.stamp(&mut batch, || key, 0));
        get.stamp(&mut batch, || first / 2, 0);
        let start = Instant::now();
        connection.send(&mut batch)?;
        connection.drain()?;
        latencies.record(start.elapsed());
    }
    Ok(latencies)
}

/// A quarter of the keys die at once.
fn sweeping(server: &Server, keys: u64) -> Result<Durations> {
    let (expire, due) = (Template::new(&format!("PEXPIREAT {KEY} {DEADLINE}")), keys / 4);
    sleep_until(load_ahead(due, |count, deadline| {
        bulk(server, keys - count..keys, |batch, key| {
            expire.stamp(batch, || key, deadline.as_millis() as u64)
        })
    })?);
    let start = Instant::now();
    read(server, |connection| Ok(connection.key_count()? <= keys - due || start.elapsed() > SWEEP_LIMIT))
}

fn flushing(server: &Server) -> Result<Durations> {
    let mut flushed = None;
    read(server, |connection| {
        if flushed.is_none() {
            connection.call(&["FLUSHALL", "ASYNC"])?;
        }
        Ok(flushed.get_or_insert_with(Instant::now).elapsed() > AFTER_FLUSH)
    })
}

/// Thousands of keys per second of server CPU, for one client that follows the cursor.
fn scanning(rig: &Rig, server: &Server) -> Result<f64> {
    let (mut connection, mut cursor) = (server.connect()?, b"0".to_vec());
    rig.rate_of_steps(server, || {
        let page = connection.call(&[b"SCAN".as_slice(), &cursor, b"COUNT", b"1000"])?;
        let [next, keys] = page.items() else { bail!("SCAN answered {page:?}") };
        cursor = next.text().to_vec();
        Ok(keys.items().len() as u64)
    })
}

pub fn cost_and_pauses(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for keys in [FEW, rig.options.keys, 10 * rig.options.keys] {
        let count = abbreviated(keys);
        if !rig.options.wants(&count) {
            continue;
        }
        let (server, shape) = (rig.start("")?, Shape { keys, ..rig.strings() });
        let growth = growing(rig, &server, keys)?;
        // Overwriting makes the peers finish rehashing.
        for_each_key(&server, 0..keys / 4, &rig.set_ex())?;
        for command in [GET, SET_EX] {
            let run = rig.run(command).on(shape).long();
            figures.push(Row::floor(format!("{count} keys: {}", command.name), run).measure(&server)?);
        }
        figures.push(Figure::gain(
            format!("{count} keys: SCAN, per key"),
            scanning(rig, &server)?,
            Target::Floor,
        ));
        if keys > FEW {
            let phases = [
                ("growing", growth),
                ("sweeping", sweeping(&server, keys)?),
                ("flushing", flushing(&server)?),
            ];
            figures.extend(phases.map(|(phase, latencies)| {
                let name = format!("{count} keys: longest wait, {phase} (ms)");
                Figure::cost(name, latencies.percentile_ms(100.0), Target::None)
            }));
        }
    }
    Ok(figures)
}
