//! The kinds of traffic that scenarios are made of: loading, saturating writes and a steady reader.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use ebbtide::measure::client::{Batch, Connection};
use ebbtide::measure::keys::{self, Random};
use ebbtide::measure::load::{Template, pipeline};
use ebbtide::measure::timing::{Durations, Schedule};
use rand::{RngExt, SeedableRng};

use crate::catalogue::KEY;
use crate::server::{Rig, Server};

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
    pipeline(&mut server.connections(BULK_CONNECTIONS)?, BULK_DEPTH, items, write).map(drop)
}

/// Sends `template` once for each key.
pub fn for_each_key(server: &Server, keys: Range<u64>, template: &str) -> Result<()> {
    let template = Template::new(template);
    bulk(server, keys, |batch, key| template.stamp(batch, || key, 0))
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

    /// Loads the keys twice. Overwriting makes the peers finish rehashing, which idle they take many seconds
    /// over.
    pub fn load_and_settle(&self, server: &Server) -> Result<()> {
        self.load_strings(server)?;
        self.load_strings(server)
    }

    pub fn start_loaded(&self, settings: &str) -> Result<Server> {
        let server = self.start(settings)?;
        self.load_strings(&server)?;
        Ok(server)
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

/// Reads `keys` at a steady rate until `done`, which is asked every few milliseconds, and returns the
/// latencies.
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
