//! What the baselines of `ebbtide compare` need: a cursor that finds dead keys by looking at each in turn.
//!
//! The product never calls this. It removes keys by the same path as a sweep, so that only the finding
//! differs.

use std::ops::{AddAssign, Range};

use crate::keyspace::changes::Finder;
use crate::keyspace::shard::Shard;
use crate::keyspace::table::{Place, Position};
use crate::keyspace::{DbIndex, Engine, Txn};

/// A cursor that goes round and round one database's part of some shards. A key that a resize moves behind it
/// waits for the next lap.
pub(crate) struct Walk {
    db: DbIndex,
    shards: Range<usize>,
    only_with_deadlines: bool,
    shard: usize,
    position: Position,
    places: Vec<Place>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Walked {
    pub(crate) seen: usize,
    pub(crate) removed: usize,
}

impl AddAssign for Walked {
    fn add_assign(&mut self, more: Walked) {
        self.seen += more.seen;
        self.removed += more.removed;
    }
}

impl Walk {
    pub(crate) fn of_all_keys(db: DbIndex, shards: Range<usize>) -> Walk {
        let (shard, position) = (shards.start, Position::default());
        Walk { db, shards, only_with_deadlines: false, shard, position, places: Vec::new() }
    }

    pub(crate) fn of_keys_with_deadlines(db: DbIndex, shards: Range<usize>) -> Walk {
        Walk { only_with_deadlines: true, ..Walk::of_all_keys(db, shards) }
    }

    /// The shard that the next step needs.
    pub(crate) fn shard(&self) -> usize {
        self.shard
    }
}

impl Txn<'_> {
    /// Looks at up to `keys` keys and removes the dead ones. At its shard's end the cursor stops, and moves
    /// on.
    pub(crate) fn walk(&mut self, walk: &mut Walk, keys: usize) -> Walked {
        let (scope, Shard { tables, ledger }) = self.shard(walk.shard);
        let mut walked = Walked::default();
        let mut position = Some(walk.position);
        while let (Some(from), Some(table), true) = (position, tables.get_mut(walk.db), walked.seen < keys) {
            position =
                table.collect_from(from, keys - walked.seen, walk.only_with_deadlines, &mut walk.places);
            for place in walk.places.drain(..) {
                let deadline = table.entry(place).deadline();
                walked.seen += usize::from(deadline.is_set() || !walk.only_with_deadlines);
                if deadline.has_passed(scope.now()) {
                    scope.expire(table, ledger, walk.db, place, Finder::Sweeper);
                    walked.removed += 1;
                }
            }
            ledger.settle(scope.engine, table);
        }
        let position = position.filter(|_| walked.seen == keys);
        if position.is_none() {
            walk.shard = if walk.shard + 1 == walk.shards.end { walk.shards.start } else { walk.shard + 1 };
        }
        walk.position = position.unwrap_or_default();
        walked
    }

    /// Moves the transaction's instant to the present.
    pub(crate) fn reread_clock(&mut self) {
        self.scope.forget_now();
    }
}

impl Engine {
    /// The keys in all databases, dead or alive. The caller must hold no shard.
    pub(crate) fn stored_keys(&self) -> usize {
        let in_shard =
            |shard| self.locks.inspect(shard).tables.values().map(|table| table.len()).sum::<usize>();
        (0..self.shards()).map(in_shard).sum()
    }
}
