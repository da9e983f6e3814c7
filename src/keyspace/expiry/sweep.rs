//! A sweeper: it removes what is due and tidies memory, in short slices, within its share of the time.

use std::ops::Range;
use std::time::Duration;

use super::fields::{FIELDS_PER_VISIT, Site};
use crate::keyspace::changes::Finder;
use crate::keyspace::shard::Shard;
use crate::keyspace::{Deadline, Engine, Modes, Patience, Tick, Txn, UnixMs};
use crate::raw;

/// How long a shard is held at a time.
pub(super) const SLICE: Duration = Duration::from_micros(30);
/// How long a sweeper works before it sleeps. On a shared core this is what a request may wait.
const BURST: Duration = Duration::from_micros(100);
/// The most that it makes up in one go after the scheduler kept it waiting, or is charged for a slice in
/// which it was preempted.
const MAX_BURST: Duration = Duration::from_millis(2);

/// It makes up one part in this many of its lost time in each burst. On a saturated core the arrears grow
/// until that keeps it at its budget, whereas one late wake-up is not followed by a second stall for
/// requests.
const ARREARS_PER_BURST: u32 = 16;

/// The result of [`Keyspace::sweep`](crate::Keyspace::sweep).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Swept {
    /// Keys removed.
    pub removed: usize,
    /// Whether nothing that is due is left.
    pub finished: bool,
}

impl Txn<'_> {
    /// Removes due keys of one shard, earliest first, for about `SLICE`. Returns how many.
    pub(in crate::keyspace) fn sweep_slice(mut self, index: usize) -> usize {
        let start = Tick::now();
        let (scope, shard) = self.shard(index);
        let limit = Deadline::at(scope.now());
        let before = shard.ledger.expiry.expired_actively;
        while let Some((db, _)) = shard.most_due().filter(|&(_, bound)| bound < limit)
            && !scope.modes.intersects(Modes::HOLDING)
        {
            let Shard { tables, ledger } = shard;
            let mut field_budget = FIELDS_PER_VISIT;
            tables[db].visit_due(limit, |table, place| {
                let entry = table.entry(place);
                if entry.deadline() < limit {
                    if entry.field_deadline().is_set()
                        && scope.feed_fields_ahead(Site { table, ledger, db, place }, &mut field_budget)
                    {
                        return table.entry(place).due();
                    }
                    scope.expire(table, ledger, db, place, Finder::Sweeper);
                    return Deadline::NEVER;
                }
                scope.sweep_fields(Site { table, ledger, db, place }, &mut field_budget)
            });
            if start.elapsed() >= SLICE {
                break;
            }
        }
        shard.publish(scope.engine);
        shard.ledger.expiry.sweep_time += start.elapsed();
        let removed = shard.ledger.expiry.expired_actively - before;
        self.end_slice();
        removed as usize
    }
}

#[derive(Default)]
pub(in crate::keyspace) struct Sweeper {
    /// Where the next pass starts, so that a cycle cut short is unfair to no shard.
    next_shard: usize,
    /// The same for tidying, and how many shards in a row have needed none. A round may take several turns.
    next_to_tidy: usize,
    tidy_in_a_row: usize,
    /// Work that it may still do before it must sleep.
    allowance: Duration,
    /// Work that late wake-ups have cost it.
    arrears: Duration,
    /// `None` when a caller sweeps, whose only limit is the time that it gave.
    pub(super) budget_percent: Option<u8>,
}

impl Sweeper {
    pub(super) fn starting_at(next_shard: usize) -> Sweeper {
        Sweeper { next_shard, next_to_tidy: next_shard, ..Sweeper::default() }
    }

    /// Sweeps `home`, and other shards while none of those is due, until nothing is due or `time` is up.
    pub(in crate::keyspace) fn sweep(
        &mut self,
        engine: &Engine,
        home: Range<usize>,
        time: Duration,
    ) -> Swept {
        let start = Tick::now();
        let mut swept = Swept::default();
        while engine.may_sweep() {
            let now = engine.now();
            let is_due = |&shard: &usize| engine.schedule.due(shard).has_passed(now);
            let first = self.next_shard;
            let due = || (0..engine.shards()).map(|step| (first + step) % engine.shards()).filter(is_due);
            let at_home = due().filter(|shard| home.contains(shard));
            let Some(first_due) = at_home.clone().chain(due()).next() else {
                swept.finished = true;
                break;
            };
            // A busy shard is passed over, unless all that are due are busy.
            let mut txn = engine.begin();
            let free = at_home.chain(due()).find(|&shard| txn.take_shard_if_free(shard));
            if let Some(shard) =
                free.or_else(|| txn.take_shard(first_due, Patience::Brief).then_some(first_due))
            {
                self.next_shard = shard + 1;
                swept.removed += self.paced(|| txn.sweep_slice(shard));
            } else {
                std::thread::sleep(BURST * 10);
            }
            if start.elapsed() >= time {
                swept.finished = !engine.schedule.earliest().has_passed(engine.now());
                break;
            }
        }
        swept
    }

    /// Shrinks tables, compacts pages and gives memory back, until that is done (true) or `time` is up.
    pub(in crate::keyspace) fn tidy(&mut self, engine: &Engine, time: Duration) -> bool {
        let start = Tick::now();
        while self.tidy_in_a_row < engine.shards() && start.elapsed() < time {
            let shard = self.next_to_tidy;
            self.next_to_tidy = (shard + 1) % engine.shards();
            let worked = self.paced(|| tidy_shard(engine, shard));
            self.tidy_in_a_row = if worked { 0 } else { self.tidy_in_a_row + 1 };
        }
        while self.paced(|| raw::release_idle_pages(engine.memory.reserve_bytes())) {
            if start.elapsed() >= 2 * time {
                return false;
            }
        }
        let done = self.tidy_in_a_row == engine.shards();
        self.tidy_in_a_row %= engine.shards();
        done
    }

    /// Does one slice of work, then sleeps if the budget says so.
    fn paced<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let start = Tick::now();
        let result = work();
        let Some(percent @ ..100) = self.budget_percent.map(u32::from) else { return result };
        let worked = start.elapsed().min(MAX_BURST);
        if worked < self.allowance {
            self.allowance -= worked;
        } else {
            let rest = (BURST + worked - self.allowance) * (100 - percent) / percent;
            let start = Tick::now();
            std::thread::sleep(rest);
            self.rested(start.elapsed().saturating_sub(rest));
        }
        result
    }

    /// On a saturated core each wake-up is late. Making that up is what keeps the sweeper at its budget.
    pub(super) fn rested(&mut self, overslept: Duration) {
        let percent = u32::from(self.budget_percent.unwrap_or(100));
        let lost = overslept.min(MAX_BURST * 100) * percent / (100 - percent).max(1);
        let arrears = (self.arrears + lost).min((MAX_BURST - BURST) * ARREARS_PER_BURST);
        let made_up = arrears / ARREARS_PER_BURST;
        (self.allowance, self.arrears) = (BURST + made_up, arrears - made_up);
    }
}

/// Returns whether there was anything to do.
fn tidy_shard(engine: &Engine, index: usize) -> bool {
    let Some(mut shard) = engine.locks.try_inspect(index) else { return false };
    if shard.ledger.tidy_at == shard.ledger.changes {
        return false;
    }
    let worked = shard.tables.values_mut().any(|table| table.tidy());
    shard.publish(engine);
    if !worked {
        shard.tables.drop_unused();
        shard.ledger.tidy_at = shard.ledger.changes;
    }
    worked
}

impl Engine {
    pub(super) fn may_sweep(&self) -> bool {
        !self.modes().intersects(Modes::HOLDING | Modes::REPLICA_BEHIND)
            && !self.schedule.is_stopping()
            && !self.listener.as_ref().is_some_and(|listener| listener.is_behind())
    }

    /// Sweeps for a moment. Returns false while more is to be removed of what was dead at `instant`, and may
    /// be.
    pub(crate) fn sweep_up_to(&self, instant: UnixMs) -> bool {
        // Without threads, the listener may only be called on those of the keyspace's user.
        let may_sweep =
            || self.may_sweep() && self.listener.as_ref().is_none_or(|listener| listener.threaded);
        let has_work = || may_sweep() && self.may_hold_dead(instant.min(self.now()));
        if has_work() {
            Sweeper::starting_at(fastrand::usize(..self.shards())).sweep(self, 0..self.shards(), MAX_BURST);
        }
        !has_work()
    }

    /// False only if no key or field is dead at `instant`.
    pub(crate) fn may_hold_dead(&self, instant: UnixMs) -> bool {
        self.schedule.earliest().has_passed(instant)
    }

    /// Sweeps on the caller's thread for about `budget`, and tidies with a part of what is left.
    pub(crate) fn sweep(&self, budget: Duration) -> Swept {
        let start = Tick::now();
        let mut sweeper = Sweeper::starting_at(fastrand::usize(..self.shards()));
        let swept = sweeper.sweep(self, 0..self.shards(), budget);
        if swept.finished {
            sweeper.tidy(self, budget.saturating_sub(start.elapsed()) / 2);
        } else {
            self.schedule.count_overruns(self.now());
        }
        swept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_late_wake_up_brings_no_long_burst_but_steady_lateness_is_made_up() {
        let mut sweeper = Sweeper { budget_percent: Some(50), ..Sweeper::default() };
        sweeper.rested(Duration::from_millis(3));
        assert!(sweeper.allowance < 3 * BURST);
        let late = Duration::from_millis(1);
        (0..100).for_each(|_| sweeper.rested(late));
        assert!(sweeper.allowance.abs_diff(BURST + late) < BURST / 10);
    }
}
