//! The effects of a transaction, as the commands that would repeat it, for the log and for replicas.

use std::ops::Range;

use super::DbIndex;
use super::locks::Held;
use super::shard::Shard;

/// Orders the transactions that share a shard. The journal gives it, and the shards keep the last.
pub(crate) type Stamp = u64;

/// Where effects go while [`super::Modes::JOURNALED`] is on.
pub(crate) trait Journal: Send + Sync {
    /// Appends one command in the journal's format.
    fn encode(&self, out: &mut Vec<u8>, args: &[&[u8]]);

    /// Called under the transaction's locks, so transactions that share a key arrive in their order.
    /// `after` is the latest stamp of its shards, or `None` for exclusive work. Returns its own.
    fn commit(&self, effects: &Effects, after: Option<Stamp>) -> Stamp;
}

struct Record {
    db: DbIndex,
    bytes: Range<usize>,
    /// Logged by an operation on its own, and void if the whole command is logged instead.
    provisional: bool,
}

/// Encoded commands, to be replayed in order.
#[derive(Default)]
pub(crate) struct Effects {
    bytes: Vec<u8>,
    records: Vec<Record>,
    /// Records before this stand, whatever the present command goes on to log.
    settled: usize,
    /// A sweep's removals need not be replayed as one.
    pub(super) independent: bool,
}

impl Effects {
    pub(crate) fn commands(&self) -> impl ExactSizeIterator<Item = (DbIndex, &[u8])> {
        self.records.iter().map(|record| (record.db, &self.bytes[record.bytes.clone()]))
    }

    /// Whether they must be replayed whole or not at all.
    pub(crate) fn is_atomic(&self) -> bool {
        self.records.len() > 1 && !self.independent
    }

    pub(super) fn push(&mut self, journal: &dyn Journal, db: DbIndex, args: &[&[u8]], provisional: bool) {
        let start = self.bytes.len();
        journal.encode(&mut self.bytes, args);
        self.records.push(Record { db, bytes: start..self.bytes.len(), provisional });
    }

    /// Hands them to the journal, and leaves their stamp in the shards.
    #[inline]
    pub(super) fn commit(&self, journal: &dyn Journal, held: &mut Held<Shard>) {
        let mut latest = 0;
        held.for_each(|shard| latest = latest.max(shard.ledger.stamp));
        let stamp = journal.commit(self, (!held.is_exclusive()).then_some(latest));
        held.for_each(|shard| shard.ledger.stamp = stamp.max(shard.ledger.stamp));
    }

    pub(super) fn void_provisional(&mut self) {
        self.records.extract_if(self.settled.., |record| record.provisional).for_each(drop);
        // Or a command that logs many effects would pass over all the earlier ones for each.
        self.settled = self.records.len();
    }

    pub(super) fn end_command(&mut self) {
        self.settled = self.records.len();
    }

    pub(super) fn clear(&mut self) {
        const KEPT_BYTES: usize = 64 << 10;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.records.clear();
        self.records.shrink_to(KEPT_BYTES / size_of::<Record>());
        (self.settled, self.independent) = (0, false);
    }
}

#[cfg(test)]
mod tests {
    use crate::Keyspace;
    use crate::keyspace::{Claim, Deadline, Event, Fixture};

    /// In quadratic time this would take many minutes.
    #[test]
    fn one_command_may_log_very_many_effects_and_each_voids_what_it_replaces() {
        const EFFECTS: usize = 300_000;
        let fixture = Fixture::new(Keyspace::builder());
        let engine = fixture.db.keyspace().engine();
        let mut txn = engine.lock(&Claim::exclusive());
        for number in 0..EFFECTS {
            if number % 1000 == 0 {
                txn.write(0, engine.key(b"key")).set_string(b"value", Deadline::NEVER, Event::NEW);
            }
            txn.log(0, &[b"DEL", b"key"]);
        }
        drop(txn);
        assert!(fixture.take_log() == vec!["DEL key"; EFFECTS]);
    }
}
