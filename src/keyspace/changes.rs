//! The one path for every change.
//!
//! Each write, expiry and eviction calls [`Scope::before_change`] and then [`Scope::changed`], under the
//! shard's lock. Whatever must hear of changes hangs here and nowhere else.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::expiry::fields::Site;
use super::expiry::listener::Notice;
use super::feed::Outbox;
use super::shard::Ledger;
use super::table::{Field, Place, Table};
use super::{DbIndex, Deadline, Effects, Engine, Entry, Expired, Modes, UnixMs};
use crate::value::Object;

/// The classes of `notify-keyspace-events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventClass {
    Generic,
    String,
    List,
    Set,
    Hash,
    SortedSet,
    Stream,
    Expired,
    /// Belongs to both [`EventClass::Hash`] and [`EventClass::Expired`].
    ExpiredField,
    Evicted,
    /// A key is about to be added; its own event follows.
    New,
    /// A read found nothing. This is no change.
    Miss,
}

impl EventClass {
    pub(crate) const fn event(self, name: &'static str) -> Event {
        Event { class: self, name }
    }
}

/// What happened to a key, by Redis's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub(crate) class: EventClass,
    pub(crate) name: &'static str,
}

impl Event {
    pub(crate) const DEL: Event = EventClass::Generic.event("del");
    pub(crate) const EXPIRE: Event = EventClass::Generic.event("expire");
    pub(crate) const EXPIRED: Event = EventClass::Expired.event("expired");
    pub(crate) const EVICTED: Event = EventClass::Evicted.event("evicted");
    pub(crate) const NEW: Event = EventClass::New.event("new");
    pub(crate) const MISS: Event = EventClass::Miss.event("keymiss");
}

pub(crate) struct Change<'a> {
    pub(crate) db: DbIndex,
    pub(crate) key: &'a [u8],
    pub(crate) shard: usize,
    pub(crate) event: Event,
    /// See [`super::Txn::set_origin`].
    pub(crate) origin: u64,
}

/// Hears of changes under their shard's lock, so in order for each key. It must be quick, and must not call
/// back into the keyspace.
pub(crate) trait Observer: Send + Sync {
    fn changed(&self, change: &Change);

    /// Databases have been emptied or swapped, and no event tells of their keys. The transaction is
    /// exclusive, and keys may be looked up in it.
    fn replaced(&self, txn: &mut super::Txn, dbs: &[DbIndex]);
}

/// Who found a key dead.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Finder {
    Access,
    Sweeper,
}

/// What a transaction leaves to be done as it ends.
#[derive(Default)]
pub(super) struct Aftermath {
    pub(super) effects: Effects,
    pub(super) garbage: Vec<Arc<Object>>,
    /// See [`super::Txn::offer`].
    pub(super) offered: Vec<Arc<Object>>,
    pub(super) flushed: Vec<Table>,
    pub(super) flush_in_background: bool,
    pub(super) expired: Vec<Notice>,
    pub(super) outbox: Outbox,
}

thread_local! {
    /// Kept so that a journaled write allocates nothing.
    static SPARE_AFTERMATH: Cell<Option<Box<Aftermath>>> = const { Cell::new(None) };
}

const CLOCK_UNREAD: UnixMs = UnixMs::MIN;

/// A transaction's state other than its locks.
pub(super) struct Scope<'e> {
    pub(super) engine: &'e Engine,
    now: Cell<UnixMs>,
    pub(super) origin: u64,
    /// Taken by its transaction's drop; the wrapper keeps a second attempt off the hot path.
    pub(super) aftermath: ManuallyDrop<Option<Box<Aftermath>>>,
    pub(super) modes: Modes,
    /// The commands come from a log or a primary, which alone say when a key is dead.
    pub(super) replaying: bool,
    /// The present command has made a change that no logged effect covers.
    pub(super) unlogged: bool,
}

impl<'e> Scope<'e> {
    #[inline(always)]
    pub(super) fn new(engine: &'e Engine) -> Scope<'e> {
        let (now, modes) = (Cell::new(CLOCK_UNREAD), Modes::empty());
        Scope {
            engine,
            now,
            origin: 0,
            aftermath: ManuallyDrop::new(None),
            modes,
            replaying: false,
            unlogged: false,
        }
    }

    /// Read on first use, so under the locks: never earlier than an instant that these shards were swept by.
    #[inline(always)]
    pub(super) fn now(&self) -> UnixMs {
        if self.now.get() == CLOCK_UNREAD {
            self.now.set(self.engine.clock.now());
        }
        self.now.get()
    }

    #[cfg(feature = "server")]
    #[inline(always)]
    pub(super) fn set_now(&mut self, instant: UnixMs) {
        self.now.set(instant);
    }

    #[cfg(feature = "server")]
    pub(super) fn forget_now(&mut self) {
        self.now.set(CLOCK_UNREAD);
    }

    pub(super) fn aftermath(&mut self) -> &mut Aftermath {
        self.aftermath
            .get_or_insert_with(|| SPARE_AFTERMATH.try_with(Cell::take).ok().flatten().unwrap_or_default())
    }

    pub(super) fn recycle(aftermath: Box<Aftermath>) {
        let _ = SPARE_AFTERMATH.try_with(|spare| spare.set(Some(aftermath)));
    }

    /// Whether a key that was found may be seen. A dead one is removed; while the keyspace is holding, only
    /// if a write is about to take its place.
    #[inline(always)]
    pub(super) fn admit(
        &mut self,
        table: &mut Table,
        ledger: &mut Ledger,
        db: DbIndex,
        place: Place,
        write: bool,
    ) -> bool {
        let entry = table.entry(place);
        let dead = entry.deadline().is_set()
            && (entry.deadline().has_passed(self.now()) || entry.field(Field::SEEN_DEAD) != 0);
        if dead {
            self.admit_dead(Site { table, ledger, db, place }, write)
        } else {
            !entry.field_deadline().is_set() || self.admit_fields(Site { table, ledger, db, place }, write)
        }
    }

    #[cold]
    fn admit_dead(&mut self, Site { table, ledger, db, place }: Site, write: bool) -> bool {
        if self.replaying {
            return true;
        }
        if self.modes.intersects(Modes::HOLDING) && !write {
            table.set_field(place, Field::SEEN_DEAD, 1);
        } else {
            self.expire(table, ledger, db, place, Finder::Access);
            ledger.settle(self.engine, table);
        }
        false
    }

    #[inline]
    pub(super) fn expire(
        &mut self,
        table: &mut Table,
        ledger: &mut Ledger,
        db: DbIndex,
        place: Place,
        finder: Finder,
    ) {
        let deadline = table.entry(place).deadline();
        ledger.expiry.record(finder, self.now() - deadline.unix_ms().unwrap_or_default());
        self.expire_as_of(table, ledger, db, place, deadline);
    }

    /// Every expiry of a key ends here.
    #[inline]
    pub(super) fn expire_as_of(
        &mut self,
        table: &mut Table,
        ledger: &mut Ledger,
        db: DbIndex,
        place: Place,
        deadline: Deadline,
    ) {
        if self.reports_expiries() {
            self.report_expiry(db, table.entry(place), deadline);
        }
        self.remove(table, ledger, db, place, Event::EXPIRED);
    }

    #[inline(always)]
    pub(super) fn reports_expiries(&self) -> bool {
        self.modes.intersects(Modes::LISTENED | Modes::FEEDING)
    }

    #[inline(never)]
    fn report_expiry(&mut self, db: DbIndex, entry: Entry, deadline: Deadline) {
        // `deadline` may have been set in the past just now, and the key lived beyond it.
        let death = entry.deadline().unix_ms().unwrap_or(UnixMs::MAX).min(self.now());
        entry.object().inspect(|object| self.report_dead_fields(db, entry.key(), object, death));
        if self.modes.contains(Modes::LISTENED) {
            self.aftermath().expired.push(Notice::One(Expired::new(db, entry, deadline)));
        }
        self.feed_key(db, entry, deadline.unix_ms().unwrap_or_default(), death);
    }

    /// Removes a key and logs that.
    #[inline]
    pub(super) fn remove(
        &mut self,
        table: &mut Table,
        ledger: &mut Ledger,
        db: DbIndex,
        place: Place,
        event: Event,
    ) {
        // An expiry or eviction stands even if the command that met it is logged as a whole.
        self.remove_logging(table, ledger, db, place, event, event.class == EventClass::Generic);
    }

    #[inline]
    pub(super) fn remove_logging(
        &mut self,
        table: &mut Table,
        ledger: &mut Ledger,
        db: DbIndex,
        place: Place,
        event: Event,
        provisional: bool,
    ) {
        self.before_change(table, place);
        ledger.changes += 1;
        if self.modes.intersects(Modes::OBSERVED | Modes::JOURNALED | Modes::FEEDING | Modes::LISTENED) {
            let key = table.entry(place).key();
            if self.reports_expiries() && (event == Event::DEL || event == Event::EVICTED) {
                self.report_last_fields(db, key, table.entry(place).object());
            }
            self.log(db, &[b"DEL", key], provisional);
            self.raise(ledger, db, key, event);
        }
        self.discard(table.remove(place));
    }

    /// Comes before any change to an entry that exists.
    #[inline(always)]
    pub(super) fn before_change(&mut self, table: &mut Table, place: Place) {
        if table.is_in_debt() {
            self.pay_before_change(table, place);
        }
    }

    /// Comes after any change to a key that still exists.
    #[inline(always)]
    pub(super) fn changed(&mut self, table: &mut Table, ledger: &mut Ledger) {
        ledger.changes += 1;
        ledger.settle(self.engine, table);
    }

    #[inline(always)]
    pub(super) fn raise(&self, ledger: &Ledger, db: DbIndex, key: &[u8], event: Event) {
        if self.modes.contains(Modes::OBSERVED)
            && let Some(observer) = self.engine.observer.get()
        {
            observer.changed(&Change { db, key, shard: ledger.index, event, origin: self.origin });
        }
    }

    #[inline(always)]
    pub(super) fn is_journaled(&self) -> bool {
        self.modes.contains(Modes::JOURNALED)
    }

    #[inline]
    pub(super) fn log(&mut self, db: DbIndex, args: &[&[u8]], provisional: bool) {
        if self.is_journaled()
            && let Some(journal) = self.engine.journal.get()
        {
            self.aftermath().effects.push(&**journal, db, args, provisional);
        }
    }

    /// Frees a value once the locks are released.
    #[inline(always)]
    pub(super) fn discard(&mut self, object: Option<Arc<Object>>) {
        if let Some(object) = object {
            self.aftermath().garbage.push(object);
        }
    }
}
