//! A transaction: some locked shards, one instant, and the effects so far.

use super::changes::Scope;
use super::locks::Held;
use super::shard::Shard;
use super::{Claim, DbIndex, Engine, Entry, Event, Key, Modes, Patience, Slot, UnixMs};

/// Dropping it commits its effects, releases its locks, and only then frees values and delivers events.
pub(crate) struct Txn<'e> {
    pub(super) scope: Scope<'e>,
    pub(super) held: Held<'e, Shard>,
}

/// What a lookup leaves behind.
#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    /// A hit or miss, and the key's recency.
    Read,
    /// A hit or miss.
    Inspect,
    Silent,
}

impl<'e> Txn<'e> {
    #[inline(always)]
    pub(super) fn new(engine: &'e Engine) -> Txn<'e> {
        Txn { scope: Scope::new(engine), held: engine.locks.none() }
    }

    /// Locks one shard, in a transaction that holds nothing yet. False only when patience runs out.
    #[inline(always)]
    pub(crate) fn take_shard(&mut self, shard: usize, patience: Patience) -> bool {
        let taken = self.held.take_one(shard, patience);
        self.start_if(taken)
    }

    /// Locks one shard if that needs no waiting, and then goes by the time at `asked`, which has only just
    /// passed. Whoever held the shard before went by no later instant, or the clock is read as usual.
    #[cfg(feature = "server")]
    #[inline(always)]
    pub(crate) fn take_shard_at_once(&mut self, shard: usize, asked: super::Tick) -> bool {
        let taken = self.take_shard_if_free(shard);
        if taken && let Some(instant) = self.scope.engine.clock.at(asked) {
            self.scope.set_now(instant);
        }
        taken
    }

    #[inline(always)]
    pub(super) fn take_shard_if_free(&mut self, shard: usize) -> bool {
        let taken = self.held.take_one_if_free(shard);
        self.start_if(taken)
    }

    /// As [`Txn::take_shard`], for any claim.
    pub(crate) fn take(&mut self, claim: &Claim, patience: Patience) -> bool {
        let taken = self.held.take(claim, patience);
        self.start_if(taken)
    }

    #[inline(always)]
    fn start_if(&mut self, taken: bool) -> bool {
        self.scope.modes = self.scope.engine.modes();
        taken
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &'e Engine {
        self.scope.engine
    }

    /// The one instant that the whole transaction sees.
    #[inline(always)]
    pub(crate) fn now(&self) -> UnixMs {
        self.scope.now()
    }

    /// Names whoever makes these changes, for the observer. Zero, the default, is the keyspace itself.
    #[inline(always)]
    pub(crate) fn set_origin(&mut self, origin: u64) {
        self.scope.origin = origin;
    }

    /// For commands from a log or a primary: dead keys are seen, and deadlines in the past are stored.
    pub(crate) fn set_replaying(&mut self) {
        self.scope.replaying = true;
    }

    pub(crate) fn is_replaying(&self) -> bool {
        self.scope.replaying
    }

    /// Strings that a write of exactly their bytes, at their address, will share instead of copying.
    #[cfg(feature = "server")]
    #[cold]
    pub(crate) fn offer(&mut self, strings: &[std::sync::Arc<crate::value::Object>]) {
        self.scope.aftermath().offered.extend_from_slice(strings);
    }

    /// Those that were on when it took its locks.
    #[inline(always)]
    pub(crate) fn modes(&self) -> Modes {
        self.scope.modes
    }

    /// Leaves the recency of keys alone.
    pub(crate) fn set_no_touch(&mut self) {
        self.scope.modes.remove(Modes::TRACK_RECENCY);
    }

    /// In an exclusive transaction, returns when all earlier ones have ended, holding no shard.
    pub(crate) fn wait_out_others(&mut self) {
        self.each_shard(|_, _| {});
        self.held.rest();
    }

    /// The same for those that hold any of these shards.
    #[cfg(feature = "server")]
    pub(crate) fn wait_out_others_in(&mut self, shards: impl Iterator<Item = usize>) {
        shards.for_each(|shard| _ = self.shard(shard));
        self.held.rest();
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        self.held.is_exclusive()
    }

    /// In an exclusive transaction, switches modes at one point in the order of all transactions.
    pub(crate) fn switch(&mut self, modes: Modes, on: bool) {
        self.wait_out_others();
        self.scope.engine.switch(modes, on);
        self.scope.modes.set(modes, on);
    }

    #[inline(always)]
    pub(super) fn shard(&mut self, index: usize) -> (&mut Scope<'e>, &mut Shard) {
        (&mut self.scope, self.held.shard(index).expect("the transaction claimed this shard"))
    }

    /// For an exclusive transaction. Once it has been to every shard, all earlier transactions have ended.
    pub(super) fn each_shard(&mut self, mut visit: impl FnMut(&mut Scope<'e>, &mut Shard)) {
        for index in 0..self.scope.engine.shards() {
            let (scope, shard) = self.shard(index);
            visit(scope, shard);
        }
    }

    /// A live key, for a command that reads its value.
    #[inline(always)]
    pub(crate) fn read(&mut self, db: DbIndex, key: Key) -> Option<Entry<'_>> {
        self.look_up(db, key, Lookup::Read)
    }

    /// A live key, for a command that asks about it (TYPE, TTL, EXISTS) and so does not count as a use.
    #[inline]
    pub(crate) fn inspect(&mut self, db: DbIndex, key: Key) -> Option<Entry<'_>> {
        self.look_up(db, key, Lookup::Inspect)
    }

    /// A live key, leaving no trace in statistics or events, unless it expires.
    #[inline]
    pub(crate) fn peek(&mut self, db: DbIndex, key: Key) -> Option<Entry<'_>> {
        self.look_up(db, key, Lookup::Silent)
    }

    #[inline(always)]
    fn look_up(&mut self, db: DbIndex, key: Key, lookup: Lookup) -> Option<Entry<'_>> {
        let (scope, Shard { tables, ledger }) = self.shard(self.scope.engine.shard_of(key.hash));
        let mut found = None;
        if let Some(table) = tables.get_mut(db)
            && let Some(place) = table.find(key)
            && scope.admit(table, ledger, db, place, false)
        {
            found = Some((table, place));
        }
        let Some((table, place)) = found else {
            if lookup != Lookup::Silent {
                ledger.misses += 1;
                scope.raise(ledger, db, key.bytes, Event::MISS);
            }
            return None;
        };
        ledger.hits += u64::from(lookup != Lookup::Silent);
        if lookup == Lookup::Read {
            scope.touch(table, place);
        }
        Some(table.entry(place))
    }

    /// The place of a key, present or not, for changing it.
    #[inline(always)]
    pub(crate) fn write<'t>(&'t mut self, db: DbIndex, key: Key<'t>) -> Slot<'t, 'e> {
        let (scope, shard) = self.shard(self.scope.engine.shard_of(key.hash));
        let (table, ledger) = shard.table(scope.engine, db);
        Slot::new(scope, table, ledger, db, key)
    }

    /// [`Txn::write`] for a key that the present command has found alive or has stored. It expires no fields,
    /// which would be reported and logged out of step with a copy of the hash that the command has taken.
    pub(crate) fn write_again<'t>(&'t mut self, db: DbIndex, key: Key<'t>) -> Slot<'t, 'e> {
        let (scope, shard) = self.shard(self.scope.engine.shard_of(key.hash));
        let (table, ledger) = shard.table(scope.engine, db);
        Slot { place: table.find(key), scope, table, ledger, db, key }
    }

    /// Whether effects are wanted. Ask before building arguments for [`Txn::log`].
    #[inline]
    pub(crate) fn is_journaled(&self) -> bool {
        self.scope.is_journaled()
    }

    /// Whether it has logged anything so far.
    pub(crate) fn has_effects(&self) -> bool {
        self.scope.aftermath.as_ref().is_some_and(|aftermath| aftermath.effects.commands().len() > 0)
    }

    /// Logs this in place of the present command and of what its operations logged on their own. Call it
    /// after the changes; several calls add up.
    pub(crate) fn log(&mut self, db: DbIndex, args: &[&[u8]]) {
        self.scope.unlogged = false;
        if self.is_journaled() {
            self.scope.aftermath().effects.void_provisional();
            self.scope.log(db, args, false);
        }
    }

    /// Ends one command. It is logged as it came if it made a change that nothing logged so far covers.
    #[inline(always)]
    pub(crate) fn end_command(&mut self, db: DbIndex, args: &[&[u8]]) {
        if self.scope.modes.intersects(Modes::JOURNALED | Modes::FEEDING) {
            if self.scope.unlogged {
                self.log(db, args);
            }
            self.empty_outbox();
            self.scope.aftermath.iter_mut().for_each(|aftermath| aftermath.effects.end_command());
        }
        self.held.rest();
    }

    /// What it has logged need not be replayed as one.
    pub(crate) fn set_independent(&mut self) {
        self.scope.aftermath.iter_mut().for_each(|aftermath| aftermath.effects.independent = true);
    }

    /// Ends background work, giving the shard to whoever waits for it.
    pub(crate) fn end_slice(mut self) {
        self.set_independent();
        self.finish(Held::release_fairly);
    }

    #[cold]
    fn finish(&mut self, release: fn(&mut Held<'e, Shard>)) {
        self.empty_outbox();
        let Some(mut aftermath) = self.scope.aftermath.take() else { return release(&mut self.held) };
        let engine = self.scope.engine;
        if let Some(journal) = engine.journal.get().filter(|_| aftermath.effects.commands().len() > 0) {
            aftermath.effects.commit(&**journal, &mut self.held);
        }
        let listener = engine.listener.as_ref().filter(|_| !aftermath.expired.is_empty());
        listener.inspect(|listener| listener.enqueue(&mut aftermath.expired));
        release(&mut self.held);

        aftermath.effects.clear();
        aftermath.offered.clear();
        engine.reclaimer.free_objects(&mut aftermath.garbage);
        engine.reclaimer.free_tables(&mut aftermath.flushed, aftermath.flush_in_background);
        Scope::recycle(aftermath);
        listener.inspect(|listener| listener.after_enqueue());
    }
}

impl Drop for Txn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.scope.aftermath.is_some() {
            self.finish(Held::release);
        }
    }
}
