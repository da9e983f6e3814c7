//! What one lock guards: a part of every database, and its counters.

use super::table::Table;
use super::{DbIndex, Deadline, Engine, ExpiryStats, Stamp};

/// Memory is reported in steps of this, so that threads seldom write the one shared counter.
pub(super) const REPORT_STEP_BYTES: usize = 4 << 10;

/// The hot fields come first, to share the lock's cache line.
#[repr(C)]
pub(super) struct Shard {
    /// Up to the highest database that has been written to.
    pub(super) tables: Vec<Table>,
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
    part_filled_pages: usize,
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
            part_filled_pages: 0,
            tidy_at: 0,
            expiry,
        };
        Shard { tables: Vec::new(), ledger }
    }

    #[inline(always)]
    pub(super) fn table(&mut self, engine: &Engine, db: DbIndex) -> (&mut Table, &mut Ledger) {
        if db >= self.tables.len() {
            self.add_tables(engine, db);
        }
        (&mut self.tables[db], &mut self.ledger)
    }

    #[cold]
    fn add_tables(&mut self, engine: &Engine, db: DbIndex) {
        self.tables.resize_with(db + 1, || engine.new_table());
    }

    /// The database with the earliest bound.
    pub(super) fn most_due(&self) -> Option<(DbIndex, Deadline)> {
        self.tables.iter().map(Table::earliest_bound).enumerate().min_by_key(|&(_, bound)| bound)
    }

    /// Publishes the exact bound and memory, after work that may have raised the one or lowered the other.
    pub(super) fn publish(&mut self, engine: &Engine) {
        for (db, table) in self.tables.iter_mut().enumerate() {
            engine.memory.account_for(table);
            if table.relaid {
                engine.point_signposts(db, self.ledger.index, table);
            }
        }
        let pages = self.tables.iter().map(Table::part_filled_pages).sum();
        let before = std::mem::replace(&mut self.ledger.part_filled_pages, pages);
        if pages != before {
            engine.memory.charge_for_part_filled(pages.wrapping_sub(before));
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
