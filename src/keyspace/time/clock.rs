//! The wall clock, a manual clock for tests, and the cycle counter for short intervals.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crossbeam_utils::CachePadded;

use crate::keyspace::UnixMs;

static COUNTER: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

/// A reading of the cycle counter, which costs a third of a reading of the system's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tick(u64);

impl Tick {
    #[inline]
    pub(crate) fn now() -> Tick {
        Tick(COUNTER.raw())
    }

    #[inline]
    pub(crate) fn cycles(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Tick) -> u64 {
        COUNTER.delta_as_nanos(earlier.0, self.0)
    }

    pub(crate) fn elapsed(self) -> Duration {
        Duration::from_nanos(Tick::now().nanos_since(self))
    }
}

/// A thread's last reading of the wall clock, and for how many ticks that millisecond surely lasts.
#[derive(Clone, Copy)]
struct Reading {
    taken: u64,
    good_for: u64,
    instant: UnixMs,
}

thread_local! {
    static READING: Cell<Reading> = const { Cell::new(Reading { taken: 0, good_for: 0, instant: 0 }) };
}

/// The latest instant that any thread has read. It is written about once a millisecond.
static LATEST: CachePadded<AtomicI64> = CachePadded::new(AtomicI64::new(0));
static SKEW_MS: AtomicI64 = AtomicI64::new(0);

/// For tests: makes this process's wall clock wrong by so much, within a millisecond from now.
#[cfg(feature = "server")]
pub(crate) fn skew_wall_clock(ms: i32) {
    SKEW_MS.store(ms.into(), SeqCst);
}

/// Zero while the clock runs.
static STOPPED_AT_MS: AtomicI64 = AtomicI64::new(0);

/// For tests: holds this process's wall clock at an instant, within a millisecond from now.
#[cfg(feature = "server")]
pub(crate) fn stop_wall_clock(instant: UnixMs) {
    STOPPED_AT_MS.store(instant, SeqCst);
}

fn stopped_at() -> Option<UnixMs> {
    Some(STOPPED_AT_MS.load(SeqCst)).filter(|&instant| instant != 0)
}

/// The wall clock, exact to the millisecond, for the price of a [`Tick`].
#[inline]
pub(crate) fn wall_clock() -> UnixMs {
    let tick = Tick::now().0;
    let reading = READING.get();
    if tick.wrapping_sub(reading.taken) < reading.good_for { reading.instant } else { read_wall_clock(tick) }
}

/// The wall clock at `tick`, for nothing, if this thread knows it and no thread has used a later instant.
#[cfg(feature = "server")]
#[inline(always)]
fn wall_clock_at(tick: Tick) -> Option<UnixMs> {
    let reading = READING.get();
    let is_known = tick.0.wrapping_sub(reading.taken) < reading.good_for;
    (is_known && reading.instant >= LATEST.load(SeqCst)).then_some(reading.instant)
}

#[cold]
fn read_wall_clock(taken: u64) -> UnixMs {
    const SAMPLE_TICKS: u64 = 1 << 20;
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let nanos_left = u64::from(1_000_000 - since_epoch.subsec_nanos() % 1_000_000);
    let ticks_left = nanos_left * SAMPLE_TICKS / COUNTER.delta_as_nanos(0, SAMPLE_TICKS).max(1);
    // An eighth less covers the calibration's error and the fastest that a clock is ever slewed.
    let reading = Reading {
        taken,
        good_for: ticks_left - ticks_left / 8,
        instant: stopped_at().unwrap_or(saturating_ms(since_epoch).saturating_add(SKEW_MS.load(SeqCst))),
    };
    READING.set(reading);
    if reading.instant > LATEST.load(SeqCst) {
        LATEST.fetch_max(reading.instant, SeqCst);
    }
    reading.instant
}

fn saturating_ms(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// `time` in Unix milliseconds; anything before 1970 counts as 1970.
pub(crate) fn unix_ms(time: SystemTime) -> UnixMs {
    saturating_ms(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn system_time(instant: UnixMs) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(instant.max(0) as u64)
}

/// A clock that moves only when told to, for tests. Clones share one time.
///
/// ```
/// use std::time::Duration;
/// use ebbtide::{Keyspace, ManualClock, Ttl};
///
/// let clock = ManualClock::new();
/// let db = Keyspace::builder().clock(clock.clone()).build()?.db(0)?;
/// db.set_with_ttl("otp", "4711", Duration::from_secs(5))?;
/// clock.advance(Duration::from_secs(6));
/// assert_eq!(db.ttl("otp")?, Ttl::Missing);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<AtomicI64>);

impl ManualClock {
    /// Starts at the present time.
    pub fn new() -> ManualClock {
        ManualClock(Arc::new(AtomicI64::new(unix_ms(SystemTime::now()))))
    }

    /// The time that it shows.
    pub fn now(&self) -> SystemTime {
        system_time(self.0.load(SeqCst))
    }

    /// Moves it forward, by whole milliseconds.
    pub fn advance(&self, by: Duration) {
        self.0.update(SeqCst, SeqCst, |now| now.saturating_add(saturating_ms(by)));
    }

    /// Steps it to `time`, forward or back.
    pub fn set(&self, time: SystemTime) {
        self.0.store(unix_ms(time), SeqCst);
    }
}

impl Default for ManualClock {
    fn default() -> ManualClock {
        ManualClock::new()
    }
}

/// Where a keyspace gets its time.
#[derive(Clone, Debug, Default)]
pub(crate) enum Clock {
    #[default]
    Wall,
    Manual(ManualClock),
}

impl Clock {
    #[inline]
    pub(crate) fn now(&self) -> UnixMs {
        match self {
            Clock::Wall => wall_clock(),
            Clock::Manual(clock) => clock.0.load(SeqCst),
        }
    }

    /// The time at a recent `tick`, if that costs nothing to tell and nobody has gone by a later one.
    #[cfg(feature = "server")]
    #[inline(always)]
    pub(in crate::keyspace) fn at(&self, tick: Tick) -> Option<UnixMs> {
        if let Clock::Wall = self { wall_clock_at(tick) } else { None }
    }

    /// How long to sleep for `instant` to begin.
    pub(in crate::keyspace) fn until(&self, instant: UnixMs) -> Duration {
        let now = match self {
            Clock::Wall => stopped_at().map_or_else(SystemTime::now, system_time),
            Clock::Manual(clock) => clock.now(),
        };
        system_time(instant).duration_since(now).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(feature = "server")]
    #[test]
    fn an_earlier_reading_is_refused_once_another_thread_has_gone_by_a_later_one() {
        let (tick, instant) = loop {
            wall_clock();
            let tick = Tick::now();
            if let Some(instant) = wall_clock_at(tick) {
                break (tick, instant);
            }
        };
        std::thread::spawn(move || while wall_clock() <= instant {}).join().unwrap();
        assert_eq!(wall_clock_at(tick), None);
    }

    #[test]
    fn the_cached_wall_clock_is_never_behind_or_ahead() {
        for _ in 0..200_000 {
            let before = unix_ms(SystemTime::now());
            let cached = wall_clock();
            assert!((before..=unix_ms(SystemTime::now())).contains(&cached));
        }
    }
}
