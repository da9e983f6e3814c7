//! Reading the whole keyspace as it was at one instant, while writes go on and without fork.
//!
//! At the instant every table comes to owe all its entries. A walker then goes round the shards collecting
//! them, a slice at a time, and a writer that is first at an entry copies it out before changing it. Those
//! copies wait in their table for the walker's next visit; when there are too many, [`Modes::CAPTURE_BEHIND`]
//! asks writers to wait. There is one capture at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::keyspace::changes::Scope;
use crate::keyspace::table::{Place, Table};
use crate::keyspace::{Engine, Items, Modes, Txn, UnixMs};

/// What the walker copies in one hold of a shard's lock.
const SLICE_BYTES: usize = 32 << 10;
/// Writers' copies may take one part in this many of the data's memory, and at least [`MIN_BUFFER_BYTES`].
const BUFFER_SHARE: usize = 32;
const MIN_BUFFER_BYTES: usize = 4 << 20;
/// A huge value counts for no more than one part in this many of the buffer, so that one alone stalls nobody.
const HUGE_VALUES_PER_BUFFER: usize = 4;

#[derive(Default)]
pub(in crate::keyspace) struct Captures {
    running: AtomicBool,
    cancelled: AtomicBool,
    buffered_bytes: AtomicUsize,
    limit_bytes: AtomicUsize,
    /// Tables that were flushed while in debt.
    orphans: Mutex<Vec<Table>>,
}

impl Engine {
    #[cfg(feature = "server")]
    pub(crate) fn is_capturing(&self) -> bool {
        self.captures.running.load(SeqCst)
    }

    /// Has the capture that is running, if any, end at its next step.
    pub(crate) fn cancel_capture(&self) {
        self.captures.cancelled.store(true, SeqCst);
    }
}

impl Scope<'_> {
    #[cold]
    pub(in crate::keyspace) fn pay_before_change(&self, table: &mut Table, place: Place) {
        let captures = &self.engine.captures;
        let limit = captures.limit_bytes.load(SeqCst);
        let charge = table.pay_early(place, limit / HUGE_VALUES_PER_BUFFER);
        // The walker has yet to come for this copy, and lifts the mode when it does.
        if charge > 0 && captures.buffered_bytes.fetch_add(charge, SeqCst) > limit {
            self.engine.switch(Modes::CAPTURE_BEHIND, true);
        }
    }

    /// Lets go of a table that has been replaced.
    pub(in crate::keyspace) fn retire(&mut self, mut table: Table) {
        self.engine.memory.add(table.take_reported_bytes());
        if table.is_in_debt() {
            self.engine.captures.orphans.lock().push(table);
        } else {
            self.aftermath().flushed.push(table);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Cancelled;

/// Every entry, dead or alive, as of one instant. Dropping it early still walks the rest, so do that on a
/// thread that may wait, and with no lock held.
pub(crate) struct Capture {
    engine: Arc<Engine>,
    pub(crate) instant: UnixMs,
    /// By database: how many keys there were, and how many of them had a deadline.
    pub(crate) sizes: Vec<(usize, usize)>,
    /// The count of changes up to the instant.
    pub(crate) changes: u64,
    /// The shards that may still owe something, the next first.
    debtors: std::collections::VecDeque<usize>,
}

impl Capture {
    /// In an exclusive transaction that has changed nothing. When this returns, the journal has had every
    /// change before the instant and none after. `None` while another capture is running.
    pub(crate) fn begin(engine: &Arc<Engine>, txn: &mut Txn) -> Option<Capture> {
        let captures = &engine.captures;
        if captures.running.swap(true, SeqCst) {
            return None;
        }
        captures.cancelled.store(false, SeqCst);
        captures.limit_bytes.store((engine.memory.used() / BUFFER_SHARE).max(MIN_BUFFER_BYTES), SeqCst);
        // One under way could still reach the feed's shard after that had been marked.
        txn.wait_out_others();
        let (mut sizes, mut changes) = (Vec::new(), 0);
        txn.each_shard(|_, shard| {
            changes += shard.ledger.changes;
            for (db, table) in shard.tables.iter_mut() {
                sizes.resize(sizes.len().max(db + 1), (0, 0));
                let size = &mut sizes[db];
                *size = (size.0 + table.len(), size.1 + table.deadlines().0);
                table.owe_all(db);
            }
        });
        txn.held.rest();
        let debtors = (0..engine.shards()).collect();
        Some(Capture { engine: Arc::clone(engine), instant: txn.now(), sizes, changes, debtors })
    }

    /// Adds some more entries to `found`, perhaps none. Returns false once there are no more to come.
    pub(crate) fn step(&mut self, found: &mut Vec<Items>) -> Result<bool, Cancelled> {
        if self.engine.captures.cancelled.load(SeqCst) { Err(Cancelled) } else { Ok(self.collect(found)) }
    }

    fn collect(&mut self, found: &mut Vec<Items>) -> bool {
        let captures = &self.engine.captures;
        let mut released_bytes = 0;
        let mut collect_from = |table: &mut Table, budget_bytes| {
            if let Some((items, charged_bytes)) = table.collect_debt(budget_bytes) {
                found.push(items);
                released_bytes += charged_bytes;
            }
            table.is_in_debt()
        };
        // Catching up with writers comes before walking on.
        let is_behind = self.engine.modes().contains(Modes::CAPTURE_BEHIND);
        let orphan = captures.orphans.lock().pop();
        if let Some(mut table) = orphan {
            if collect_from(&mut table, SLICE_BYTES) {
                captures.orphans.lock().insert(0, table);
            }
        } else if let Some(index) = self.debtors.pop_front() {
            let (mut shard, mut budget_bytes) =
                (self.engine.locks.inspect(index), if is_behind { 1 } else { SLICE_BYTES });
            let debtors = shard.tables.values_mut().filter(|table| table.is_in_debt());
            if debtors
                .fold(false, |owes, table| collect_from(table, std::mem::take(&mut budget_bytes)) | owes)
            {
                self.debtors.push_back(index);
            }
        } else {
            return false;
        }
        let buffered_bytes = captures.buffered_bytes.fetch_sub(released_bytes, SeqCst) - released_bytes;
        if is_behind && buffered_bytes <= captures.limit_bytes.load(SeqCst) / 2 {
            self.engine.switch(Modes::CAPTURE_BEHIND, false);
        }
        true
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        while self.collect(&mut Vec::new()) {}
        self.engine.switch(Modes::CAPTURE_BEHIND, false);
        self.engine.captures.running.store(false, SeqCst);
    }
}
