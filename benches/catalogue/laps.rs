//! Times a command in laps until it has cost enough, so that fast and slow subjects get equally long runs.
//!
//! A lap of a command that adds or removes touches distinct members, a tenth of them at most, and is undone
//! before the next. So the data does not depend on how many requests a subject gets through.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ebbtide::measure::keys::{KeyPicker, Popularity, Random};
use ebbtide::measure::load::Template;
use rand::seq::index;
use rand::{RngExt, SeedableRng};

use super::{Command, Replies, Shape, Slot};

const MAX_LAP_REQUESTS: u64 = 250_000;
/// The share of replies that may differ from what a command expects. One rank in ten is zero, for example.
const STRAY_SHARE: f64 = 0.15;

/// The slots drawn so far. It numbers them and seeds each run, or one would warm the cache for the next.
static DRAWN: AtomicU64 = AtomicU64::new(0);

/// What a command is timed on.
pub trait Subject {
    fn untimed(&mut self, template: &Template, slots: impl Iterator<Item = Slot>) -> Result<()>;

    fn timed(&mut self, template: &Template, slots: &[Slot]) -> Result<Tally>;

    /// The fewest requests that make a fair lap.
    fn shortest_lap(&self) -> u64;
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: u64,
    pub blank_replies: u64,
    pub cpu: Duration,
    pub elapsed: Duration,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.blank_replies += other.blank_replies;
        self.cpu += other.cpu;
        self.elapsed += other.elapsed;
    }

    /// Thousands of requests per second of CPU time.
    pub fn rate(self) -> f64 {
        self.requests as f64 / 1e3 / self.cpu.as_secs_f64()
    }

    fn check(self, expected: Replies) -> Result<Self> {
        let blank = self.blank_replies as f64 / self.requests as f64;
        let stray = match expected {
            Replies::Found => blank,
            Replies::Blank => 1.0 - blank,
            Replies::Either => 0.0,
        };
        ensure!(stray <= STRAY_SHARE, "{:.0}% of the replies are not {expected:?}", stray * 100.0);
        Ok(self)
    }
}

/// One timed run.
#[derive(Clone, Copy)]
pub struct Laps<'a> {
    pub command: Command<'a>,
    pub shape: Shape,
    /// Of the keys, unless laps are undone.
    pub popularity: Popularity,
    /// The CPU time to reach.
    pub length: Duration,
}

impl Laps<'_> {
    pub fn run(&self, subject: &mut impl Subject) -> Result<Tally> {
        let tally = self.repeat(subject).and_then(|tally| tally.check(self.command.replies));
        tally.with_context(|| self.command.name.to_owned())
    }

    fn repeat(&self, subject: &mut impl Subject) -> Result<Tally> {
        let Self { command, shape, .. } = *self;
        let [timed, once, before, after] = [command.timed, command.once, command.before, command.after]
            .map(|text| (!text.is_empty()).then(|| shape.template(text)));
        let timed = timed.context("nothing to time")?;
        once.iter().try_for_each(|once| subject.untimed(once, Shape { members: 1, ..shape }.slots()))?;

        let (mut draw, shortest) = (Draw::new(self)?, subject.shortest_lap());
        let mut lap = |requests: u64| {
            let slots = draw.slots(requests.min(MAX_LAP_REQUESTS).max(shortest));
            before.iter().try_for_each(|before| subject.untimed(before, slots.iter().copied()))?;
            let tally = subject.timed(&timed, &slots)?;
            after.iter().try_for_each(|after| subject.untimed(after, slots.iter().copied()))?;
            anyhow::Ok(tally)
        };
        // The first lap only warms up and shows the pace.
        let (mut last, mut total) = (lap(0)?, Tally::default());
        while total.cpu < self.length {
            last = lap((last.requests as f64 * (self.length - total.cpu).div_duration_f64(last.cpu)) as u64)?;
            total.add(last);
        }
        Ok(total)
    }
}

/// Chooses what the requests of each lap are about.
struct Draw {
    shape: Shape,
    /// `None` for distinct members.
    picker: Option<KeyPicker>,
    random: Random,
}

impl Draw {
    fn new(laps: &Laps) -> Result<Self> {
        let Laps { command, shape, popularity, .. } = *laps;
        let undone = !(command.before.is_empty() && command.after.is_empty());
        let picker = (!undone).then(|| KeyPicker::new(shape.keys, popularity)).transpose()?;
        Ok(Self { shape, picker, random: Random::seed_from_u64(DRAWN.load(Ordering::Relaxed)) })
    }

    fn slots(&mut self, count: u64) -> Vec<Slot> {
        let Self { shape, random, .. } = self;
        let indexes: Vec<u64> = if let Some(picker) = &self.picker {
            let pick = |_| picker.pick(random) * shape.members + random.random_range(0..shape.members);
            (0..count).map(pick).collect()
        } else {
            let (all, count) = (shape.slot_count(), count.min(shape.slot_count() / 10));
            index::sample(random, all as usize, count as usize).iter().map(|index| index as u64).collect()
        };
        let serials = DRAWN.fetch_add(count, Ordering::Relaxed)..;
        indexes.into_iter().zip(serials).map(|(index, serial)| shape.slot(index, serial)).collect()
    }
}
