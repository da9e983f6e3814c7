//! Life at the memory limit: what is kept, what a write costs, and how much memory is really held.

use anyhow::{Result, ensure};
use ebbtide::measure::client::Batch;
use ebbtide::measure::keys::{self, KeyPicker, Popularity};
use ebbtide::measure::load::Template;
use ebbtide::measure::timing::Schedule;
use rand::RngExt;

use crate::catalogue::{KEY, SET_EX, Shape};
use crate::figure::{Figure, Target, percent};
use crate::server::{Program, Rig, Server};
use crate::traffic::{KEY_BYTES, bulk, for_each_key, random};

/// The peers' means of giving fragmented memory back, which is off by default.
pub const DEFRAGMENT: &str = "--activedefrag yes --active-defrag-ignore-bytes 1mb";
const MEGABYTE: u64 = 1 << 20;
const CACHED_VALUE_BYTES: usize = 100;
const ZIPF_EXPONENT: f64 = 0.99;
/// Recency is kept in real time, so every server gets its lookups at the same pace.
const LOOKUPS_PER_BATCH: usize = 200;
const BATCHES_PER_SECOND: u32 = 2000;

fn start_limited(rig: &Rig, limit_bytes: u64, policy: &str, settings: &str) -> Result<Server> {
    rig.start(&format!("--maxmemory {limit_bytes} --maxmemory-policy {policy} {settings}"))
}

fn set_of(value_bytes: usize) -> String {
    format!("SET {KEY} {}", keys::value(value_bytes))
}

/// Room for an empty server, and for a small part of the keys.
fn cache_bytes(rig: &Rig, bytes_per_key: u64) -> u64 {
    16 * MEGABYTE + rig.options.keys * bytes_per_key
}

/// The `maxmemory` at which this server, when full, has `resident_bytes`.
fn limit_for(rig: &Rig, resident_bytes: u64) -> Result<u64> {
    let server = start_limited(rig, resident_bytes, "allkeys-lru", "")?;
    for_each_key(&server, 0..resident_bytes / CACHED_VALUE_BYTES as u64, &set_of(CACHED_VALUE_BYTES))?;
    Ok((2 * resident_bytes).saturating_sub(server.process.resident_bytes()?).max(MEGABYTE))
}

/// Looks keys up and stores those that miss. Returns the percentage of hits after a warm-up.
fn look_aside(rig: &Rig, server: &Server) -> Result<f64> {
    let (get, set) = (Template::new(&format!("GET {KEY}")), Template::new(&set_of(CACHED_VALUE_BYTES)));
    let picker = KeyPicker::new(rig.options.keys, Popularity::Zipf(ZIPF_EXPONENT))?;
    let (mut connection, mut batch, mut random) = (server.connect()?, Batch::default(), random());
    let mut schedule = Schedule::per_second(BATCHES_PER_SECOND);
    let batches = 2 * rig.options.keys / LOOKUPS_PER_BATCH as u64;
    let (mut hits, mut lookups) = (0, 0);
    for turn in 0..batches {
        if turn == batches * 2 / 3 {
            (hits, lookups) = (0, 0);
        }
        let keys: [u64; LOOKUPS_PER_BATCH] = std::array::from_fn(|_| picker.pick(&mut random));
        keys.iter().for_each(|&key| get.stamp(&mut batch, || key, 0));
        schedule.wait(1);
        connection.drain()?;
        connection.send(&mut batch)?;
        for key in keys {
            lookups += 1;
            if connection.skip()? {
                hits += 1;
            } else {
                set.stamp(&mut batch, || key, 0);
            }
        }
        connection.send(&mut batch)?;
    }
    Ok(percent(hits, lookups))
}

pub fn hit_ratio(rig: &Rig) -> Result<Vec<Figure>> {
    // Small enough that most keys that are ever asked for get evicted, or the policy would not matter.
    let limit = limit_for(rig, cache_bytes(rig, 8))?;
    let mut figures = Vec::new();
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let server = start_limited(rig, limit, policy, "")?;
        let hits = look_aside(rig, &server)?;
        let megabytes = server.process.resident_bytes()? as f64 / MEGABYTE as f64;
        figures.push(Figure::gain(
            format!("{policy}: hits (%)"),
            hits,
            Target::TimesPeer(1.0, Program::Valkey),
        ));
        figures.push(Figure::cost(format!("{policy}: resident (MB)"), megabytes, Target::None));
    }
    Ok(figures)
}

pub fn writes_at_the_limit(rig: &Rig) -> Result<Vec<Figure>> {
    let (limit, set) = (cache_bytes(rig, 24), rig.set_ex());
    let figures = ["allkeys-lru", "allkeys-lfu", "volatile-ttl"].map(|policy| {
        let server = start_limited(rig, limit, policy, "")?;
        for_each_key(&server, 0..limit / (KEY_BYTES + u64::from(rig.options.value_bytes)), &set)?;
        // Among so many keys nearly every write is of a new one, and evicts another.
        let run = rig.run(SET_EX).on(Shape { keys: 1_000_000_000, ..rig.strings() }).long();
        let name = format!("{policy}: SET EX per CPU second (thousands)");
        Ok(Figure::gain(name, run.rate(&server)?, Target::TimesPeer(2.0, Program::Valkey)))
    });
    figures.into_iter().collect()
}

/// Writes new keys worth twice the limit in each phase, with value sizes drawn from the phase's.
fn peak_over_limit(rig: &Rig, databases: usize, phases: &[&[usize]]) -> Result<f64> {
    let limit = 100 * MEGABYTE;
    let server = start_limited(rig, limit, "allkeys-lru", rig.for_peers(DEFRAGMENT))?;
    let (mut random, mut next_key) = (random(), 0);
    let selects: Vec<_> = (0..databases).map(|db| Template::new(&format!("SELECT {db}"))).collect();
    for sizes in phases {
        let templates: Vec<_> = sizes.iter().map(|&bytes| Template::new(&set_of(bytes))).collect();
        let mean_bytes = KEY_BYTES + (sizes.iter().sum::<usize>() / sizes.len()) as u64;
        let mut keys = next_key..next_key + 2 * limit / mean_bytes;
        next_key = keys.end;
        let mut write = |batch: &mut Batch, key| {
            if databases > 1 {
                selects[key as usize % databases].stamp(batch, || key, 0);
            }
            templates[random.random_range(0..sizes.len())].stamp(batch, || key, 0);
        };
        // Redis now and then refuses a write while the sizes shift. That says nothing about its memory.
        while let Err(error) = bulk(&server, keys.by_ref(), &mut write) {
            ensure!(rig.program == Program::Redis && error.to_string().contains("OOM"), error);
        }
    }
    Ok(server.process.peak_resident_bytes()? as f64 / limit as f64)
}

pub fn resident_against_the_limit(rig: &Rig) -> Result<Vec<Figure>> {
    let many: Vec<usize> = (0..100).map(|step| (16.0 * 1.065_f64.powi(step)) as usize).collect();
    let rows: [(&str, &[&[usize]]); 2] =
        [("100 sizes from 16 B to 8 kB", &[&many]), ("100 B, 3 kB, 100 B", &[&[100], &[3000], &[100]])];
    let mut figures = Vec::new();
    for (databases, place) in [(1, ""), (16, ", in 16 databases")] {
        for (name, phases) in rows {
            let peak = peak_over_limit(rig, databases, phases)?;
            figures.push(Figure::cost(format!("{name}{place} (times 100 MB)"), peak, Target::Value(1.3)));
        }
    }
    Ok(figures)
}
