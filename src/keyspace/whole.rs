//! Operations on a whole database. All but scans need an exclusive transaction.

use std::task::Poll;

use smallvec::SmallVec;

use super::shard::Shard;
use super::table::Place;
use super::{DbIndex, Entry, Modes, Patience, Txn};

/// Where a scan goes on. It stays valid however the keyspace changes, but only for that keyspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub(crate) u64);

impl Cursor {
    /// Where a scan starts.
    pub const START: Cursor = Cursor(0);

    /// With the shard's number above them they stay below 2^53, which JavaScript clients need.
    const POSITION_BITS: u32 = 36;

    fn new(shard: usize, position: u64) -> Cursor {
        Cursor((shard as u64) << Cursor::POSITION_BITS | position >> (64 - Cursor::POSITION_BITS))
    }

    #[cfg(feature = "server")]
    pub(crate) fn start_of(shard: usize) -> Cursor {
        Cursor::new(shard, 0)
    }

    pub(crate) fn shard(self) -> usize {
        (self.0 >> Cursor::POSITION_BITS) as usize
    }

    fn position(self) -> u64 {
        self.0 << (64 - Cursor::POSITION_BITS)
    }
}

/// A random index, each as likely as its count is large. `None` if all are zero.
pub(super) fn weighted_choice(counts: &[usize]) -> Option<usize> {
    let mut rank = fastrand::choice(0..counts.iter().sum())?;
    counts.iter().position(|&count| rank.checked_sub(count).map(|rest| rank = rest).is_none())
}

impl Txn<'_> {
    /// Counts dead keys that are not yet removed, as Redis does.
    pub(crate) fn len(&mut self, db: DbIndex) -> usize {
        self.lens(db).iter().sum()
    }

    fn lens(&mut self, db: DbIndex) -> Vec<usize> {
        let mut lens = Vec::with_capacity(self.engine().shards());
        self.each_shard(|_, shard| lens.push(shard.tables.get(db).map_or(0, |table| table.len())));
        lens
    }

    /// Visits live keys in the cursor's shard until `effort` is spent, at one for each key met or bucket
    /// found empty. Returns where to go on, or `None` after the last shard.
    pub(crate) fn scan_shard(
        &mut self,
        db: DbIndex,
        cursor: Cursor,
        effort: &mut usize,
        visit: &mut impl FnMut(Entry),
    ) -> Option<Cursor> {
        /// Empty buckets are cheap, and a small database should be scanned in one call.
        const EMPTY_STEPS_PER_EFFORT: usize = 32;
        let (index, shards) = (cursor.shard(), self.engine().shards());
        let (scope, Shard { tables, ledger }) = self.shard(Some(index).filter(|&index| index < shards)?);
        let mut position = Some(cursor.position());
        let mut empty_steps = 0;
        while let (Some(from), Some(table)) = (position, tables.get_mut(db)) {
            if *effort == 0 {
                return Some(Cursor::new(index, from));
            }
            let mut places = SmallVec::<[Place; 24]>::new();
            position = table.scan(from, &mut places);
            empty_steps += usize::from(places.is_empty());
            *effort = effort.saturating_sub(places.len() + empty_steps / EMPTY_STEPS_PER_EFFORT);
            empty_steps %= EMPTY_STEPS_PER_EFFORT;
            for place in places {
                if scope.admit(table, ledger, db, place, false) {
                    visit(table.entry(place));
                }
            }
        }
        (index + 1 < shards).then(|| Cursor::new(index + 1, 0))
    }

    /// Visits about `count` keys. A key that is there throughout a scan is visited exactly once.
    ///
    /// A transaction that is not exclusive must hold nothing. It starts afresh in each shard, and stops early
    /// if `patience` runs out.
    pub(crate) fn scan(
        &mut self,
        db: DbIndex,
        mut cursor: Cursor,
        mut count: usize,
        patience: Patience,
        mut visit: impl FnMut(Entry),
    ) -> Option<Cursor> {
        let (engine, is_exclusive) = (self.engine(), self.is_exclusive());
        loop {
            if !is_exclusive && cursor.shard() < engine.shards() {
                *self = engine.begin();
                if !self.take_shard(cursor.shard(), patience) {
                    return Some(cursor);
                }
            }
            cursor = self.scan_shard(db, cursor, &mut count, &mut visit)?;
            if count == 0 {
                return Some(cursor);
            }
        }
    }

    /// Visits every live key, faster than a scan.
    pub(crate) fn for_each(&mut self, db: DbIndex, mut visit: impl FnMut(Entry)) {
        self.each_shard(|scope, Shard { tables, ledger }| {
            let Some(table) = tables.get_mut(db) else { return };
            let mut places = Vec::with_capacity(table.len());
            table.places().for_each(|place| places.push(place));
            for place in places {
                if scope.admit(table, ledger, db, place, false) {
                    visit(table.entry(place));
                }
            }
        });
    }

    /// A live key, if a few draws find one. The dead ones that they meet are removed as on any access.
    pub(crate) fn random_key(&mut self, db: DbIndex) -> Option<Vec<u8>> {
        const TRIES: usize = 100;
        /// Choosing among a run of keys evens out the gaps between them.
        const RUN: usize = 16;
        let mut lens = self.lens(db);
        for _ in 0..TRIES {
            let index = weighted_choice(&lens)?;
            let (scope, shard) = self.shard(index);
            let (table, ledger) = shard.table(scope.engine, db);
            let mut run = SmallVec::<[Place; RUN]>::new();
            table.places_from_random(fastrand::u64(..)).take(RUN).for_each(|place| run.push(place));
            let place = fastrand::choice(run)?;
            if scope.admit(table, ledger, db, place, false) {
                return Some(table.entry(place).key().to_vec());
            }
            lens[index] = table.len();
        }
        None
    }

    /// A live key however rare they are, passing over the segments that hold only dead ones. Deadlines that
    /// were brought forward make a segment look alive until a search has been through it, so after
    /// `most_in_vain` of those this gives up, and the next call gets further.
    pub(crate) fn any_live_key(&mut self, db: DbIndex, mut most_in_vain: usize) -> Poll<Option<Vec<u8>>> {
        let (shards, random) = (self.engine().shards(), fastrand::u64(..));
        for step in 0..shards {
            let (scope, Shard { tables, ledger }) = self.shard(((random >> 8) as usize ^ step) % shards);
            let (Some(table), now) = (tables.get_mut(db), scope.now()) else { continue };
            for segment in table.segments_that_may_live(now, random) {
                for place in table.outliving(segment, now, random) {
                    if scope.admit(table, ledger, db, place, false) {
                        return Poll::Ready(Some(table.entry(place).key().to_vec()));
                    }
                }
                most_in_vain -= usize::from(table.tighten_latest(segment, now));
                if most_in_vain == 0 {
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(None)
    }

    /// Visits every key of every database, and panics at the first broken invariant.
    #[cfg(any(test, feature = "server"))]
    pub(crate) fn check_invariants(&mut self) {
        self.each_shard(|scope, Shard { tables, ledger }| {
            for table in tables.values() {
                table.check_invariants();
                let known = scope.engine.schedule.due(ledger.index);
                assert!(known <= table.earliest_bound(), "the coordinator would oversleep");
            }
        });
    }

    /// Empties databases. Their memory is freed after the locks are released, by this thread or another.
    pub(crate) fn flush(&mut self, dbs: std::ops::Range<DbIndex>, in_background: bool) {
        self.each_shard(|scope, shard| {
            for (_, table) in shard.tables.iter_mut().filter(|(db, _)| dbs.contains(db)) {
                let old = std::mem::replace(table, scope.engine.new_table());
                shard.ledger.changes += old.len() as u64;
                scope.retire(old);
            }
            shard.publish(scope.engine);
        });
        self.scope.aftermath().flush_in_background = in_background;
        self.replaced(dbs);
    }

    pub(crate) fn swap(&mut self, first: DbIndex, second: DbIndex) {
        self.each_shard(|scope, shard| {
            shard.ledger.changes += 1;
            shard.tables.swap(scope.engine, first, second);
            shard.publish(scope.engine);
        });
        self.replaced([first, second].into_iter().filter(|_| first != second));
    }

    pub(super) fn replaced(&mut self, dbs: impl Iterator<Item = DbIndex>) {
        self.scope.unlogged = true;
        if let Some(observer) =
            self.engine().observer.get().filter(|_| self.scope.modes.contains(Modes::OBSERVED))
        {
            observer.replaced(self, &dbs.collect::<Vec<_>>());
        }
    }
}
