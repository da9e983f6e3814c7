//! Timed runs against a server: what requests cost in its CPU time, the kernel's share included.

use std::time::{Duration, Instant};

use anyhow::Result;
use ebbtide::measure::client::Connection;
use ebbtide::measure::keys::Popularity;
use ebbtide::measure::load::{Template, pipeline};

use crate::catalogue::laps::{Laps, Subject, Tally};
use crate::catalogue::{Command, Family, Reach, Shape, Slot};
use crate::figure::{Figure, Target};
use crate::server::{Rig, Server};

/// Pipelines get shallower, and then connections fewer, to keep the values in flight within this.
const MAX_BYTES_IN_FLIGHT: u64 = 16 << 20;
/// Untimed requests go over one connection, which keeps them in order.
const UNTIMED_BATCH_BYTES: usize = 64 * 1024;
const CPU_READING_INTERVAL: Duration = Duration::from_millis(20);

/// A command, and how it is sent.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub laps: Laps<'a>,
    pub connections: u16,
    pub depth: u16,
}

/// A run, as a table shows it.
pub struct Row<'a> {
    pub name: String,
    pub run: Run<'a>,
    pub target: Target,
}

impl<'a> Row<'a> {
    pub fn floor(name: String, run: Run<'a>) -> Self {
        Self { name, run, target: Target::Floor }
    }

    pub fn measure(self, server: &Server) -> Result<Figure> {
        Ok(Figure::gain(self.name, self.run.rate(server)?, self.target))
    }
}

impl Rig<'_> {
    /// The strings that the options ask for.
    pub fn strings(&self) -> Shape {
        Shape { keys: self.options.keys, members: 1, value_bytes: self.options.value_bytes as usize }
    }

    /// A run of `command` as the options ask for it, at the last of their depths.
    pub fn run<'a>(&self, command: Command<'a>) -> Run<'a> {
        let Self { options, .. } = self;
        let (shape, length) = (self.strings(), options.length());
        let laps = Laps { command, shape, popularity: Popularity::Uniform, length };
        Run { laps, connections: options.connections, depth: options.depth() }
    }

    /// Starts a server that holds a family's data.
    pub fn start_holding(&self, family: &Family, shape: Shape) -> Result<Server> {
        let server = self.start("")?;
        load(&server, family, shape)?;
        Ok(server)
    }

    /// Measures the rows that the options ask for, on a server that is started only if there are any.
    pub fn rates<'a>(
        &self,
        start: impl FnOnce() -> Result<Server>,
        rows: impl IntoIterator<Item = Row<'a>>,
    ) -> Result<Vec<Figure>> {
        let mut rows = rows.into_iter().filter(|row| self.options.wants(&row.name)).peekable();
        if rows.peek().is_none() {
            return Ok(Vec::new());
        }
        let server = start()?;
        rows.map(|row| row.measure(&server)).collect()
    }

    /// Repeats `step`, which says how much it did, and returns thousands of that per second of server CPU.
    pub fn rate_of_steps(&self, server: &Server, mut step: impl FnMut() -> Result<u64>) -> Result<f64> {
        step()?;
        let (before, mut tally) = (server.process.cpu()?, Tally::default());
        while tally.cpu < 2 * self.options.length() {
            let start = Instant::now();
            while start.elapsed() < CPU_READING_INTERVAL {
                tally.requests += step()?;
            }
            tally.cpu = server.process.cpu()?.saturating_sub(before);
        }
        Ok(tally.rate())
    }
}

impl Run<'_> {
    pub fn on(mut self, shape: Shape) -> Self {
        self.laps.shape = shape;
        self
    }

    /// For tables of few rows, which can afford it.
    pub fn long(mut self) -> Self {
        self.laps.length *= 4;
        self
    }

    pub fn tally(self, server: &Server) -> Result<Tally> {
        let Laps { command, shape, .. } = self.laps;
        let values = if command.reach == Reach::Whole { shape.members } else { 1 };
        let in_flight = (MAX_BYTES_IN_FLIGHT / (values * shape.value_bytes as u64)).max(1);
        let connections = in_flight.min(self.connections.into());
        let depth = (in_flight / connections).min(self.depth.into());
        self.laps.run(&mut Clients::new(server, connections as u16, depth)?)
    }

    /// Thousands of requests per second of the server's CPU time.
    pub fn rate(self, server: &Server) -> Result<f64> {
        Ok(self.tally(server)?.rate())
    }

    /// As `rate`, counting the CPU time until `settle` returns.
    pub fn rate_until(
        self,
        server: &Server,
        settle: impl FnOnce(&mut Connection) -> Result<()>,
    ) -> Result<f64> {
        let mut tally = self.tally(server)?;
        let before = server.process.cpu()?;
        settle(&mut server.connect()?)?;
        tally.cpu += server.process.cpu()?.saturating_sub(before);
        Ok(tally.rate())
    }
}

pub fn load(server: &Server, family: &Family, shape: Shape) -> Result<()> {
    family.load(shape, &mut Clients::new(server, 1, 1)?)
}

struct Clients<'a> {
    server: &'a Server,
    connections: Vec<Connection>,
    depth: u64,
    /// The server's CPU time when the last step ended. What it does between two laps belongs to the second.
    counted_cpu: Duration,
}

impl<'a> Clients<'a> {
    fn new(server: &'a Server, connections: u16, depth: u64) -> Result<Self> {
        let connections = server.connections(connections)?;
        Ok(Self { server, connections, depth, counted_cpu: server.process.cpu()? })
    }

    fn take_cpu(&mut self) -> Result<Duration> {
        let now = self.server.process.cpu()?;
        Ok(now.saturating_sub(std::mem::replace(&mut self.counted_cpu, now)))
    }
}

impl Subject for Clients<'_> {
    fn untimed(&mut self, template: &Template, slots: impl Iterator<Item = Slot>) -> Result<()> {
        let depth = UNTIMED_BATCH_BYTES.div_ceil(template.bytes());
        pipeline(&mut [self.server.connect()?], depth, slots, |batch, slot| {
            template.fill(batch, slot.numbers())
        })?;
        self.take_cpu().map(drop)
    }

    fn timed(&mut self, template: &Template, slots: &[Slot]) -> Result<Tally> {
        let start = Instant::now();
        let blank_replies =
            pipeline(&mut self.connections, self.depth as usize, slots.iter(), |batch, slot| {
                template.fill(batch, slot.numbers());
            })?;
        Ok(Tally {
            requests: slots.len() as u64,
            blank_replies,
            elapsed: start.elapsed(),
            cpu: self.take_cpu()?,
        })
    }

    fn shortest_lap(&self) -> u64 {
        self.connections.len() as u64 * self.depth
    }
}
