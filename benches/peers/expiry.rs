//! How soon dead keys go, as seen from outside through DBSIZE, and what their going costs.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use ebbtide::measure::load::Template;
use ebbtide::measure::timing::{Durations, Schedule, load_ahead, sleep_until, unix_time};
use rand::RngExt;

use crate::catalogue::KEY;
use crate::figure::{Figure, Target, percent};
use crate::server::{Rig, Server};
use crate::traffic::{bulk, for_each_key, random, read_until};

/// The template of a deadline in Unix milliseconds.
pub const DEADLINE: &str = "%%%%%%%%%%%%%";
/// The keys that a storm's reader asks for. They stay alive, so that reading reclaims nothing.
const SURVIVORS: u64 = 1000;
const RECLAIM_LIMIT: Duration = Duration::from_secs(60);
const MEMORY_DELAY: Duration = Duration::from_secs(3);
const COUNTS_PER_SECOND: u32 = 4000;

/// What was seen when many keys died at one instant.
pub struct Storm {
    reclaim_time: Duration,
    latencies: Durations,
    resident_before: u64,
}

impl Storm {
    /// Gives `due_percent` of the keys, at random, one deadline, and waits until `gone_percent` of those are
    /// gone.
    pub fn raise(rig: &Rig, server: &Server, due_percent: u32, gone_percent: u64) -> Result<Self> {
        let keys = rig.options.keys;
        let survivors = keys..keys + SURVIVORS;
        for_each_key(server, survivors.clone(), &rig.set_ex())?;
        let lasting = Template::new(&rig.set_ex());
        let dying = Template::new(&format!("SET {KEY} {} PXAT {DEADLINE}", rig.value()));
        let mut due = 0;
        let deadline = load_ahead(keys, |count, deadline| {
            let mut random = random();
            due = 0;
            bulk(server, 0..count, |batch, key| {
                let dies = random.random_ratio(due_percent, 100);
                due += u64::from(dies);
                if dies { &dying } else { &lasting }.stamp(batch, || key, deadline.as_millis() as u64);
            })
        })?;
        let left_at_the_end = keys + SURVIVORS - due * gone_percent / 100;
        let mut connection = server.connect()?;
        sleep_until(deadline);
        let resident_before = server.process.resident_bytes()?;
        let mut reclaim_time = Duration::ZERO;
        let latencies = read_until(&mut connection, survivors, |connection| {
            let left = connection.key_count()?;
            reclaim_time = unix_time().saturating_sub(deadline);
            Ok(left <= left_at_the_end || reclaim_time > RECLAIM_LIMIT)
        })?;
        Ok(Self { reclaim_time, latencies, resident_before })
    }

    pub fn reclaim_figure(&self, name: &str, target: Target) -> Figure {
        Figure::cost(name, self.reclaim_time.as_secs_f64(), target)
            .cut_short_if(self.reclaim_time > RECLAIM_LIMIT)
    }

    fn memory_figure(&self, server: &Server, target: Target) -> Result<Figure> {
        thread::sleep(MEMORY_DELAY);
        let held = percent(server.process.resident_bytes()?, self.resident_before);
        Ok(Figure::cost("resident memory held 3 s later (%)", held, target))
    }
}

pub fn storm(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start("")?;
    let storm = Storm::raise(rig, &server, 100, 99)?;
    Ok(vec![
        storm.reclaim_figure("time to reclaim 99% (s)", Target::Times(5.0)),
        Figure::cost("reader's p99 meanwhile (ms)", storm.latencies.percentile_ms(99.0), Target::Times(50.0)),
        Figure::cost("reader's p99.9 meanwhile (ms)", storm.latencies.percentile_ms(99.9), Target::None),
        storm.memory_figure(&server, Target::Value(25.0))?,
    ])
}

pub fn thinning(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start(rig.for_peers(crate::eviction::DEFRAGMENT))?;
    // The peers slow to a crawl once few of the remaining keys are dead.
    let storm = Storm::raise(rig, &server, 90, 95)?;
    Ok(vec![
        storm.reclaim_figure("time to reclaim 95% (s)", Target::None),
        storm.memory_figure(&server, Target::Times(1.0))?,
    ])
}

/// Short-lived keys whose deadlines follow each other evenly, 10,000 a second.
pub struct Trickle {
    first_deadline: Duration,
}

impl Trickle {
    pub const KEYS: Range<u64> = 0..20_000;
    const KEYS_PER_MS: u64 = 10;
    /// How long after the last deadline the stragglers are waited for.
    const GRACE: Duration = Duration::from_secs(1);

    /// Sends `template`, which has holes for a key and its deadline, for each of the keys.
    pub fn start(server: &Server, template: &str) -> Result<Self> {
        let template = Template::new(template);
        let first_deadline = load_ahead(Self::KEYS.end, |count, first_deadline| {
            let trickle = Self { first_deadline };
            bulk(server, 0..count, |batch, key| {
                template.stamp(batch, || key, trickle.deadline(key).as_millis() as u64);
            })
        })?;
        Ok(Self { first_deadline })
    }

    pub fn of_strings(rig: &Rig, server: &Server) -> Result<Self> {
        Self::start(server, &format!("SET brief:########## {} PXAT {DEADLINE}", rig.value()))
    }

    pub fn deadline(&self, key: u64) -> Duration {
        self.first_deadline + Duration::from_millis(key / Self::KEYS_PER_MS)
    }

    /// Whether it is still worth waiting, given the `lags` seen so far.
    pub fn goes_on(&self, lags: &Durations) -> bool {
        lags.count() < Self::KEYS.end && unix_time() < self.deadline(Self::KEYS.end) + Self::GRACE
    }

    /// The share seen and the p99 of `lags`, in which a key never seen counts as late by the grace period.
    pub fn figures(label: &str, mut lags: Durations, target_ms: f64) -> [Figure; 2] {
        let seen = percent(lags.count(), Self::KEYS.end);
        (lags.count()..Self::KEYS.end).for_each(|_| lags.record(Self::GRACE));
        let p99 = Figure::cost(
            format!("{label}: p99 lag (ms)"),
            lags.percentile_ms(99.0),
            Target::Value(target_ms),
        );
        let share =
            Figure::gain(format!("{label}: seen by 1 s after the last (%)"), seen, Target::Value(100.0));
        [p99.cut_short_if(seen < 99.0), share]
    }
}

/// Pairs the nth fall of the key count with the nth deadline. `events` times each key by name.
fn count_down(server: &Server, trickle: &Trickle, lasting: u64) -> Result<Durations> {
    let (mut connection, mut lags) = (server.connect()?, Durations::default());
    let mut schedule = Schedule::per_second(COUNTS_PER_SECOND);
    while trickle.goes_on(&lags) {
        schedule.wait(usize::MAX);
        let gone = (lasting + Trickle::KEYS.end).saturating_sub(connection.key_count()?);
        let now = unix_time();
        (lags.count()..gone).for_each(|key| lags.record(now.saturating_sub(trickle.deadline(key))));
    }
    Ok(lags)
}

pub fn lag(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start_loaded("")?;
    let watch = || count_down(&server, &Trickle::of_strings(rig, &server)?, rig.options.keys);
    let idle = Trickle::figures("idle", watch()?, 5.0);
    let busy = Trickle::figures("saturating writes", rig.under_writes(&server, watch)?, 20.0);
    Ok(idle.into_iter().chain(busy).collect())
}
