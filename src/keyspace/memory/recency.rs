//! How recently or how often a key is used, in the 30 bits that an entry has for it.
//!
//! For recency they count 16 ms steps, and wrap after 198 days. For frequency they hold Redis's logarithmic
//! counter (8 bits), the eighths of the way to its next value (3 bits), and the time of the last use in steps
//! of about 8 s. Most keys in a cache have one of the counter's first three values, and the eighths tell them
//! apart.

use std::sync::atomic::Ordering::Relaxed;

use crate::keyspace::changes::Scope;
use crate::keyspace::table::{Field, Place, Table};
use crate::keyspace::{Engine, Entry, Modes, Slot, UnixMs};

const STEP_SHIFT: u32 = 4;
const COARSE_STEP_SHIFT: u32 = 13;
const COARSE_BITS: u32 = 19;
const COARSE_MASK: u32 = (1 << COARSE_BITS) - 1;
/// A new key starts above zero, so that it has time to be used before it is evicted.
const NEW_FREQUENCY: u32 = 5;
/// A score is the counter with its eighths.
const SCORE_PER_COUNT: u32 = 8;
const MAX_SCORE: u32 = u8::MAX as u32 * SCORE_PER_COUNT;

#[inline(always)]
fn stamp(now: UnixMs) -> u32 {
    (now >> STEP_SHIFT) as u32 & Field::RECENCY.max()
}

fn frequency_stamp(score: u32, now: UnixMs) -> u32 {
    score << COARSE_BITS | (now >> COARSE_STEP_SHIFT) as u32 & COARSE_MASK
}

/// Steps since `then` on a counter that wraps. Slightly ahead means that the clock stepped back.
fn steps_since(then: u32, now: u32, mask: u32) -> i64 {
    let steps = now.wrapping_sub(then) & mask;
    if steps > mask - mask / 64 { 0 } else { steps.into() }
}

impl Entry<'_> {
    /// Meaningful unless frequency is tracked.
    pub(crate) fn idle_ms(&self, now: UnixMs) -> i64 {
        steps_since(self.field(Field::RECENCY), stamp(now), Field::RECENCY.max()) << STEP_SHIFT
    }

    pub(super) fn coarse_idle_ms(&self, now: UnixMs) -> i64 {
        steps_since(self.field(Field::RECENCY), frequency_stamp(0, now), COARSE_MASK) << COARSE_STEP_SHIFT
    }

    /// Meaningful if frequency is tracked. It falls by one for each decay period without a use.
    pub(crate) fn frequency(&self, engine: &Engine, now: UnixMs) -> u8 {
        (self.score(engine, now) / SCORE_PER_COUNT) as u8
    }

    pub(super) fn score(&self, engine: &Engine, now: UnixMs) -> u32 {
        let period_ms = i64::from(engine.memory.lfu_decay_minutes.load(Relaxed)) * 60_000;
        let idle_ms = self.coarse_idle_ms(now);
        let periods = if idle_ms < period_ms { 0 } else { idle_ms.checked_div(period_ms).unwrap_or(0) };
        (self.field(Field::RECENCY) >> COARSE_BITS).saturating_sub(periods.min(255) as u32 * SCORE_PER_COUNT)
    }
}

impl Scope<'_> {
    #[inline(always)]
    pub(in crate::keyspace) fn touch(&self, table: &mut Table, place: Place) {
        if self.modes.contains(Modes::TRACK_RECENCY | Modes::TRACK_FREQUENCY) {
            self.count_use(table, place);
        } else if self.modes.contains(Modes::TRACK_RECENCY) {
            table.set_field(place, Field::RECENCY, stamp(self.now()));
        }
    }

    fn count_use(&self, table: &mut Table, place: Place) {
        let score = table.entry(place).score(self.engine, self.now());
        let factor = u64::from(self.engine.memory.lfu_log_factor.load(Relaxed));
        let uses_per_count = u64::from((score / SCORE_PER_COUNT).saturating_sub(NEW_FREQUENCY)) * factor + 1;
        // Rounded up or down at random, so that it is right on average.
        let gain = (u64::from(SCORE_PER_COUNT) + fastrand::u64(..uses_per_count)) / uses_per_count;
        table.set_field(
            place,
            Field::RECENCY,
            frequency_stamp(MAX_SCORE.min(score + gain as u32), self.now()),
        );
    }

    /// Even a transaction that leaves recency alone must give a new key one.
    #[inline(always)]
    pub(in crate::keyspace) fn touch_new(&self, table: &mut Table, place: Place) {
        let modes = self.engine.modes();
        if modes.contains(Modes::TRACK_FREQUENCY) {
            table.set_field(
                place,
                Field::RECENCY,
                frequency_stamp(NEW_FREQUENCY * SCORE_PER_COUNT, self.now()),
            );
        } else if modes.contains(Modes::TRACK_RECENCY) {
            table.set_field(place, Field::RECENCY, stamp(self.now()));
        }
    }
}

/// How a key was used elsewhere, before it was restored here.
#[derive(Clone, Copy)]
pub(crate) enum Usage {
    IdleSeconds(u64),
    Frequency(u8),
}

impl Slot<'_, '_> {
    /// Does nothing if the other measure is the one being tracked.
    pub(crate) fn set_usage(&mut self, usage: Usage) {
        const MAX_IDLE_SECONDS: u64 = 190 * 24 * 3600;
        let recency = match (usage, self.scope.engine.modes().contains(Modes::TRACK_FREQUENCY)) {
            (Usage::IdleSeconds(idle), false) => {
                stamp(self.now() - 1000 * idle.min(MAX_IDLE_SECONDS) as i64 - (1 << STEP_SHIFT))
            }
            (Usage::Frequency(frequency), true) => {
                frequency_stamp(u32::from(frequency) * SCORE_PER_COUNT, self.now())
            }
            _ => return,
        };
        self.place.inspect(|&place| self.table.set_field(place, Field::RECENCY, recency));
    }
}
