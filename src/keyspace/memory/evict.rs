//! Making room under the memory limit.
//!
//! Dead keys go first. Live ones are chosen by sampling: a round looks at a few buckets of one table and
//! evicts the entries that rank among the lowest of all that its thread sampled lately, in any shard. So the
//! choice is global however keys spread, and a round shares nothing but one shard's lock.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use smallvec::SmallVec;

use crate::keyspace::changes::Scope;
use crate::keyspace::shard::{Ledger, Shard};
use crate::keyspace::table::{Place, Table};
use crate::keyspace::whole::weighted_choice;
use crate::keyspace::{Deadline, Engine, Event, EvictionPolicy, MAX_SHARDS, Modes, Patience, Tick, Txn};
use crate::raw;

/// How long one call makes room before it lets its thread serve others.
const TURN: Duration = Duration::from_micros(200);
const SAMPLE: usize = 96;
/// Ranks remembered for the cutoff.
const HISTORY: usize = 256;
/// Older ranks say little about the keys that are there now.
const HISTORY_LIFE: Duration = Duration::from_millis(100);

/// Whether a write that needs memory may go ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Room {
    Enough,
    /// Some was made. Serve others, then ask again.
    Pending,
    /// Nothing more may go.
    Full,
}

/// The ranks that one thread sampled lately, and the shard that it sampled last.
pub(super) struct History {
    shard: usize,
    ranks: Vec<i64>,
    next: usize,
    rounds: usize,
    updated: Tick,
}

impl Default for History {
    fn default() -> History {
        let shard = fastrand::usize(..MAX_SHARDS);
        History { shard, ranks: Vec::new(), next: 0, rounds: 0, updated: Tick::now() }
    }
}

impl History {
    fn next_shard(&mut self) -> usize {
        self.shard += 1;
        self.shard
    }

    /// Adds a sample. Returns the rank up to which keys go, once enough of the keyspace has been seen.
    fn cutoff(&mut self, sample: &[(i64, Place)], one_in: usize, shards: usize) -> Option<i64> {
        // One that is still filling is kept, or a thread that seldom gets a core would never evict.
        if self.has_enough(shards) && self.updated.elapsed() > HISTORY_LIFE {
            (self.next, self.rounds) = (0, 0);
            self.ranks.clear();
        }
        self.updated = Tick::now();
        self.rounds += 1;
        // A part of each sample, so that the history spans many tables.
        for &(rank, _) in sample.iter().take(SAMPLE / 3) {
            match self.ranks.get_mut(self.next) {
                Some(old) => *old = rank,
                None => self.ranks.push(rank),
            }
            self.next = (self.next + 1) % HISTORY;
        }
        let mut ranks = SmallVec::<[i64; HISTORY]>::from_slice(&self.ranks);
        self.has_enough(shards).then(|| *ranks.select_nth_unstable(self.ranks.len() / one_in).1)
    }

    fn has_enough(&self, shards: usize) -> bool {
        self.ranks.len() == HISTORY || self.rounds > shards.max(32) && !self.ranks.is_empty()
    }
}

impl Engine {
    /// Comes before a write that may need memory, with no lock held.
    #[inline(always)]
    pub(crate) fn make_room(&self) -> Room {
        if self.memory.is_over_limit() { self.make_room_for_a_write() } else { Room::Enough }
    }

    #[cold]
    fn make_room_for_a_write(&self) -> Room {
        self.memory.pressure_alarm.get().and_then(|alarm| alarm.try_send(()).ok());
        match self.make_room_for_a_turn() {
            Room::Pending if self.memory.is_ebbing() => Room::Enough,
            room => room,
        }
    }

    /// Works towards the limit for about [`TURN`].
    pub(crate) fn make_room_for_a_turn(&self) -> Room {
        let (start, policy) = (Tick::now(), self.memory.policy());
        let (mut shard, mut barren_shards) = (0, 0);
        // When large values push small ones out, pages fall idle faster than the coordinator looks.
        raw::release_idle_pages(2 * self.memory.reserve_bytes());
        while self.memory.is_over_limit() && !self.modes().intersects(Modes::HOLDING) {
            let (most_due, due) = self.schedule.most_due();
            let has_dead = due.has_passed(self.now());
            if !has_dead && (policy == EvictionPolicy::NoEviction || barren_shards >= self.shards()) {
                return if self.memory.is_surely_over_limit() { Room::Full } else { Room::Enough };
            }
            if barren_shards == 0 && start.elapsed() > TURN {
                return Room::Pending;
            }
            if has_dead || policy == EvictionPolicy::VolatileTtl && due.is_set() {
                let Some(txn) = self.try_lock_shard(most_due, Patience::Brief) else { return Room::Pending };
                if has_dead {
                    barren_shards = 0;
                    txn.sweep_slice(most_due);
                    continue;
                } else if txn.evict_earliest(most_due) {
                    continue;
                }
            }
            // Consecutive for this caller, so that a run of barren shards means all of them.
            shard =
                if barren_shards == 0 { self.memory.history.own().lock().next_shard() } else { shard + 1 };
            shard %= self.shards();
            let Some(txn) = self.try_lock_shard(shard, Patience::Brief) else { return Room::Pending };
            barren_shards = if txn.evict_by_sampling(shard, policy) { 0 } else { barren_shards + 1 };
        }
        Room::Enough
    }
}

impl Txn<'_> {
    /// Evicts the keys at the index's earliest bound, or tightens a stale one. Returns false if the bound is
    /// held by something that this policy may not evict.
    fn evict_earliest(mut self, index: usize) -> bool {
        let (scope, shard) = self.shard(index);
        let Some((db, bound)) = shard.most_due().filter(|(_, bound)| bound.is_set()) else { return true };
        let Shard { tables, ledger } = shard;
        let mut pinned = false;
        let feed = scope.feed_route().and_then(|route| route.find_in(&tables[db]));
        tables[db].visit_due(Deadline::from_bits(bound.to_bits() + 1), |table, place| {
            let entry = table.entry(place);
            let spared = entry.deadline() > bound || feed == Some(place);
            // A key that has died meanwhile is left to expire, so that the feed gets it.
            if spared || entry.deadline().has_passed(scope.now()) || !scope.engine.memory.is_over_limit() {
                pinned |= spared;
                return entry.due();
            }
            scope.evict(table, ledger, db, place);
            Deadline::NEVER
        });
        tables[db].compact_if_loose();
        shard.publish(scope.engine);
        self.end_slice();
        !pinned
    }

    /// Returns whether the shard holds any key that the policy may evict.
    fn evict_by_sampling(mut self, index: usize, policy: EvictionPolicy) -> bool {
        let (scope, shard) = self.shard(index);
        let engine = scope.engine;
        let route = scope.feed_route();
        let feed_in = |table: &Table| route.as_ref()?.find_in(table);
        let eligible = |table: &Table| {
            let feed = feed_in(table).map(|place| table.entry(place));
            if policy.needs_deadline() {
                table.deadlines().0 - usize::from(feed.is_some_and(|feed| feed.deadline().is_set()))
            } else {
                table.len() - usize::from(feed.is_some())
            }
        };
        let counts: SmallVec<[usize; 16]> = shard.tables.values().map(eligible).collect();
        let chosen = weighted_choice(&counts).and_then(|position| shard.tables.iter().nth(position));
        let Some((db, _)) = chosen else { return false };
        let (table, ledger) = shard.table(engine, db);

        let mut sample = SmallVec::<[(i64, Place); SAMPLE]>::new();
        table.visit_sample(fastrand::u64(..), policy.needs_deadline(), |entry, place| {
            sample.push((policy.rank(entry, engine, scope.now()), place));
        });
        if let Some(feed) = feed_in(table) {
            sample.retain(|(_, place)| *place != feed);
        }
        let one_in = 2 * engine.memory.samples.load(Relaxed).max(1) as usize;
        if let Some(cutoff) = engine.memory.history.own().lock().cutoff(&sample, one_in, engine.shards()) {
            // Ties at the cutoff would otherwise take a whole sample from one spot.
            let most = sample.len().div_ceil(one_in) * 2;
            sample.retain(|(rank, _)| *rank <= cutoff);
            sample.sort_unstable_by_key(|&(rank, _)| rank);
            sample.truncate(most);
        } else {
            sample.clear();
        }
        for (_, place) in sample {
            if engine.memory.is_over_limit() && scope.admit(table, ledger, db, place, false) {
                scope.evict(table, ledger, db, place);
            }
        }
        table.compact_if_loose();
        shard.publish(engine);
        self.end_slice();
        true
    }
}

impl Scope<'_> {
    fn evict(&mut self, table: &mut Table, ledger: &mut Ledger, db: usize, place: Place) {
        if !self.modes.intersects(Modes::HOLDING) {
            ledger.evicted += 1;
            self.remove(table, ledger, db, place, Event::EVICTED);
            self.engine.memory.account_for(table);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_that_come_far_apart_still_reach_a_cutoff() {
        let mut history = History { ranks: vec![7], rounds: 32, next: 1, ..History::default() };
        std::thread::sleep(HISTORY_LIFE * 2);
        assert_eq!(history.cutoff(&[], 10, 1), Some(7));

        std::thread::sleep(HISTORY_LIFE * 2);
        assert_eq!(history.cutoff(&[], 10, 1), None, "ranks that have been used go stale");
    }
}
