//! What one lock guards: a part of every database, and its counters.

use super::table::Table;
use super::tables::Tables;
use super::{DbIndex, Deadline, Engine, ExpiryStats, Stamp};

/// A table reports its memory in steps of this, so that most writes touch only their shard.
pub(super) const REPORT_STEP_BYTES: usize = 4 << 10;
/// All threads add up the shards' overhead in one place, so its steps are this plus a quarter of it.
const OVERHEAD_STEP_BYTES: usize = 16 << 10;

/// The hot fields come first, to share the lock's cache line.
#[repr(C)]
pub(super) struct Shard {
    pub(super) tables: Tables,
    pub(super) ledger: Ledger,
}

/// Apart from the tables, so that both can be borrowed at once.
#[repr(C)]
pub(super) struct Ledger {
    pub(super) hits: u64,
    pub(super) changes: u64,
    /// The bound that the coordinator knows of; never later than any table's.
    published_due: Deadline,
    pub(super) misses: u64,
    /// Of the last transaction that was journaled with this shard held.
    pub(super) stamp: Stamp,
    pub(super) index: usize,
    pub(super) evicted: u64,
    /// `changes` when there was last nothing to tidy.
    pub(super) tidy_at: u64,
    reported_overhead: usize,
    pub(super) expiry: ExpiryStats,
}

impl Shard {
    pub(super) fn new(index: usize) -> Shard {
        let expiry = ExpiryStats::default();
        let ledger = Ledger {
            hits: 0,
            changes: 0,
            published_due: Deadline::NEVER,
            misses: 0,
            stamp: 0,
            index,
            evicted: 0,
            reported_overhead: 0,
            tidy_at: 0,
            expiry,
        };
        Shard { tables: Tables::default(), ledger }
    }

    #[inline(always)]
    pub(super) fn table(&mut self, engine: &Engine, db: DbIndex) -> (&mut Table, &mut Ledger) {
        (self.tables.get_or_add(engine, db), &mut self.ledger)
    }

    /// The database with the earliest bound.
    pub(super) fn most_due(&self) -> Option<(DbIndex, Deadline)> {
        self.tables.iter().map(|(db, table)| (db, table.earliest_bound())).min_by_key(|&(_, bound)| bound)
    }

    /// Publishes the exact bound and memory, after work that may have raised the one or lowered the other.
    pub(super) fn publish(&mut self, engine: &Engine) {
        for (db, table) in self.tables.iter_mut() {
            engine.memory.account_for(table);
            if table.relaid {
                engine.point_signposts(db, self.ledger.index, table);
            }
        }
        let overhead: usize = self.tables.values().map(Table::overhead_bytes).sum();
        let change = overhead.wrapping_sub(self.ledger.reported_overhead) as isize;
        if change.unsigned_abs() >= OVERHEAD_STEP_BYTES + overhead / 4 || overhead == 0 && change != 0 {
            self.ledger.reported_overhead = overhead;
            engine.memory.charge_for_overhead(change);
        }
        self.ledger.publish_due(engine, self.most_due().map_or(Deadline::NEVER, |(_, bound)| bound));
    }
}

impl Ledger {
    /// Publishes what a write to `table` may have changed, if it matters yet.
    #[inline(always)]
    pub(super) fn settle(&mut self, engine: &Engine, table: &mut Table) {
        let change = table.unreported_bytes();
        // At the limit, the room that a removal makes must count for the very next write.
        if change.unsigned_abs() >= REPORT_STEP_BYTES || change < 0 && engine.memory.is_over_limit() {
            engine.memory.account_for(table);
        }
        if table.earliest_bound() < self.published_due {
            self.publish_due(engine, table.earliest_bound());
        }
    }

    fn publish_due(&mut self, engine: &Engine, due: Deadline) {
        if std::mem::replace(&mut self.published_due, due) != due {
            engine.schedule.publish(self.index, due);
        }
    }
}
