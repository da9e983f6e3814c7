//! The kinds of traffic that scenarios are made of: loading, timed runs, saturating writes and a steady reader.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use ebbtide::measure::client::{Batch, Connection};
use ebbtide::measure::keys::{self, KeyPicker, Popularity, Random};
use ebbtide::measure::load::{Template, pipeline};
use ebbtide::measure::timing::{Durations, Schedule};
use rand::{RngExt, SeedableRng};

use crate::server::{Rig, Server};

/// The template of a string's key.
pub const KEY: &str = "key:############";
pub const KEY_BYTES: u64 = KEY.len() as u64;

/// Enough to keep a server busy, and few enough that their buffers do not show in its memory.
const BULK_CONNECTIONS: u16 = 4;
const BULK_DEPTH: usize = 64;
const READS_PER_SECOND: u32 = 10_000;
const POLL_INTERVAL: Duration = Duration::from_millis(4);

pub fn random() -> Random {
    Random::seed_from_u64(1)
}

/// Sends the requests that `write` makes for each item, as fast as the server takes them.
pub fn bulk<T>(
    server: &Server,
    items: impl Iterator<Item = T>,
    write: impl FnMut(&mut Batch, T),
) -> Result<()> {
    pipeline(&mut server.connections(BULK_CONNECTIONS)?, BULK_DEPTH, items, write)
}

/// Sends `template` once for each key.
pub fn for_each_key(server: &Server, keys: Range<u64>, template: &str) -> Result<()> {
    let template = Template::new(template);
    bulk(server, keys, |batch, key| template.stamp(batch, || key, 0))
}

/// A timed run of one template.
pub struct Run<'a> {
    pub template: &'a str,
    pub keys: u64,
    pub requests: u64,
    pub depth: u16,
}

impl Rig<'_> {
    pub fn value(&self) -> String {
        keys::value(self.options.value_bytes as usize)
    }

    /// The template of a write that outlives any scenario.
    pub fn set_ex(&self) -> String {
        format!("SET {KEY} {} EX 3600", self.value())
    }

    /// Loads the long-lived keys, with deadlines spread over the second hour from now.
    pub fn load_strings(&self, server: &Server) -> Result<()> {
        let template = Template::new(&format!("SET {KEY} {} PX %%%%%%%", self.value()));
        let mut random = random();
        bulk(server, 0..self.options.keys, |batch, key| {
            template.stamp(batch, || key, random.random_range(3_600_000..7_200_000));
        })
    }

    /// Loads the keys twice. Overwriting makes the peers finish rehashing, which idle they take many seconds over.
    pub fn load_and_settle(&self, server: &Server) -> Result<()> {
        self.load_strings(server)?;
        self.load_strings(server)
    }

    pub fn start_loaded(&self, settings: &str) -> Result<Server> {
        let server = self.start(settings)?;
        self.load_strings(&server)?;
        Ok(server)
    }

    /// A run of `template` as the options ask for it, at the last of their depths.
    pub fn run<'a>(&self, template: &'a str) -> Run<'a> {
        let depth = *self.options.pipeline.last().expect("the option takes at least one value");
        Run { template, keys: self.options.keys, requests: self.options.requests, depth }
    }

    /// Thousands of requests per second of the server's CPU time.
    pub fn rate(&self, server: &Server, run: &Run) -> Result<f64> {
        self.rate_until(server, run, |_| Ok(()))
    }

    /// As `rate`, counting the CPU time until `settle` returns.
    pub fn rate_until(
        &self,
        server: &Server,
        run: &Run,
        settle: impl FnOnce(&mut Connection) -> Result<()>,
    ) -> Result<f64> {
        let options = self.options;
        let popularity = options.zipf.map_or(Popularity::Uniform, Popularity::Zipf);
        let picker = KeyPicker::new(if options.hot_key { 1 } else { run.keys }, popularity)?;
        let template = Template::new(run.template);
        // Each template has its own keys, or one run would warm the processor's cache for the next.
        let mut random =
            Random::seed_from_u64(run.template.bytes().map(u64::from).sum::<u64>() + u64::from(run.depth));
        let mut connections = server.connections(options.connections)?;
        connections.iter_mut().try_for_each(|connection| connection.call(&["PING"]).map(drop))?;

        let before = server.process.cpu()?;
        pipeline(&mut connections, run.depth.into(), 0..run.requests, |batch, _| {
            let member = random.random_range(0..options.members);
            template.stamp(batch, || picker.pick(&mut random), member);
        })?;
        settle(&mut connections[0])?;
        Ok(run.requests as f64 / 1e3 / server.process.cpu()?.saturating_sub(before).as_secs_f64())
    }

    /// Runs `measure` while another thread overwrites the long-lived keys as fast as the server allows.
    pub fn under_writes<T>(&self, server: &Server, measure: impl FnOnce() -> Result<T>) -> Result<T> {
        let (template, keys) = (Template::new(&self.set_ex()), self.options.keys);
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let mut random = random();
                let until_stopped = (0_u64..).take_while(|_| !stop.load(Ordering::Relaxed));
                bulk(server, until_stopped, |batch, _| {
                    template.stamp(batch, || random.random_range(0..keys), 0)
                })
            });
            let measured = measure();
            stop.store(true, Ordering::Relaxed);
            writer.join().expect("the writer does not panic").and(measured)
        })
    }
}

/// Reads `keys` at a steady rate until `done`, which is asked every few milliseconds, and returns the latencies.
pub fn read_until(
    connection: &mut Connection,
    keys: Range<u64>,
    mut done: impl FnMut(&mut Connection) -> Result<bool>,
) -> Result<Durations> {
    let get = Template::new(&format!("GET {KEY}"));
    let (mut batch, mut random, mut latencies) = (Batch::default(), random(), Durations::default());
    let mut schedule = Schedule::per_second(READS_PER_SECOND);
    let (mut next_poll, mut ended) = (Instant::now(), false);
    loop {
        let due = schedule.wait(usize::MAX);
        due.iter().for_each(|_| get.stamp(&mut batch, || random.random_range(keys.clone()), 0));
        connection.send(&mut batch)?;
        connection.drain()?;
        let answered = Instant::now();
        due.iter().for_each(|&time| latencies.record(answered - time));
        // One more turn after the end counts the requests that the last stall held up.
        if ended {
            return Ok(latencies);
        }
        if answered >= next_poll {
            ended = done(connection)?;
            next_poll = answered + POLL_INTERVAL;
        }
    }
}
