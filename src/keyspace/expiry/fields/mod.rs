//! Expiring the fields of hashes.
//!
//! A hash is in the index at its earliest deadline, its own or a field's. Sweeps and lookups each remove a
//! bounded batch of dead fields, and [`crate::value::hash::LiveHash`] hides the rest. A hash with no live
//! field is absent. A write first expires the dead fields that it names, so the log needs no clock to replay.

#[cfg(test)]
mod tests;

use std::iter;
use std::sync::Arc;

use smallvec::SmallVec;

use super::listener::Notice;
use crate::error::Result;
use crate::keyspace::changes::Scope;
use crate::keyspace::shard::{Ledger, Shard};
use crate::keyspace::table::{Place, Table};
use crate::keyspace::{
    DbIndex, Deadline, Edit, Event, EventClass, Expired, Key, Modes, OwnedValue, Payload, Slot, Txn, UnixMs,
};
use crate::value::hash::DeadField;
use crate::value::{Collection, Hash, Kind, Object, Stored};

/// The most dead fields that a lookup removes.
const FIELDS_PER_LOOKUP: usize = 16;
/// The most that a sweep removes between two looks at the time.
pub(in crate::keyspace) const FIELDS_PER_VISIT: usize = 64;

const HEXPIRED: Event = EventClass::ExpiredField.event("hexpired");

/// What a command is about to do to a key.
#[derive(Clone, Copy)]
pub(crate) enum KeyUse {
    Read,
    EditFields,
    /// It may delete, overwrite or move it.
    Replace,
}

/// An entry that may be dead, or have dead fields, in its locked shard.
pub(in crate::keyspace) struct Site<'a> {
    pub(in crate::keyspace) table: &'a mut Table,
    pub(in crate::keyspace) ledger: &'a mut Ledger,
    pub(in crate::keyspace) db: DbIndex,
    pub(in crate::keyspace) place: Place,
}

impl Site<'_> {
    fn hash(&self) -> &Hash {
        self.table.entry(self.place).unpacked_hash().expect("only an unpacked hash has field deadlines")
    }
}

impl Scope<'_> {
    /// The instant by which fields are judged. In a replay none is dead until the log says so.
    #[inline]
    fn field_time(&self) -> UnixMs {
        if self.replaying { UnixMs::MIN } else { self.now() }
    }

    /// Whether a live key whose hash has field deadlines may be seen.
    #[inline(never)]
    pub(in crate::keyspace) fn admit_fields(&mut self, mut site: Site, write: bool) -> bool {
        let now = self.field_time();
        if site.hash().next_deadline().is_none_or(|deadline| now <= deadline) {
            return true;
        }
        let visible = !site.hash().live(now).is_empty();
        if write && !visible {
            // The write needs the key's place. Only the feed can make that take long.
            while self.expire_dead_fields(&mut site, &mut FIELDS_PER_VISIT.clone()) {}
        } else if !self.modes.intersects(Modes::HOLDING) {
            self.expire_dead_fields(&mut site, &mut FIELDS_PER_LOOKUP.clone());
        }
        visible
    }

    /// The sweeper's visit to a hash with dead fields. Returns when the hash is next due.
    #[inline(never)]
    pub(in crate::keyspace) fn sweep_fields(&mut self, mut site: Site, budget: &mut usize) -> Deadline {
        let stays = *budget == 0 || self.expire_dead_fields(&mut site, budget);
        if stays { site.table.entry(site.place).due() } else { Deadline::NEVER }
    }

    /// Removes dead fields, earliest first, taking their number from `budget`. Returns whether the key stays.
    fn expire_dead_fields(&mut self, site: &mut Site, budget: &mut usize) -> bool {
        let now = self.now();
        if site.hash().stored_len() > *budget
            && site.hash().live(now).is_empty()
            && !self.feeds(site.table.entry(site.place).key())
        {
            self.expire_whole_hash(site);
            return false;
        }
        self.expire_fields(site, |hash| (*budget > 0).then(|| hash.pop_dead(now))?.inspect(|_| *budget -= 1))
    }

    /// A hash that goes takes all its dead fields to the feed at once, so most are fed before. This feeds
    /// some, taking their number from `budget`, and returns whether more may be left. The key stays.
    #[inline(never)]
    pub(in crate::keyspace) fn feed_fields_ahead(&mut self, mut site: Site, budget: &mut usize) -> bool {
        let entry = site.table.entry(site.place);
        let death = entry.deadline().unix_ms().unwrap_or(UnixMs::MAX).min(self.now());
        if !entry.field_deadline().has_passed(death)
            || site.hash().stored_len() <= FIELDS_PER_VISIT
            || !self.feeds(entry.key())
        {
            return false;
        }
        self.expire_fields(&mut site, |hash| {
            (*budget > 0 && hash.stored_len() > 1).then(|| hash.pop_dead(death))?.inspect(|_| *budget -= 1)
        });
        *budget == 0
    }

    /// Unless each must become an entry of the feed, millions of fields go at the price of one key.
    fn expire_whole_hash(&mut self, site: &mut Site) {
        site.ledger.expiry.expired_fields += site.hash().stored_len() as u64;
        self.raise(site.ledger, site.db, site.table.entry(site.place).key(), HEXPIRED);
        self.remove_emptied(site);
    }

    /// Removes each field that `next` takes out of the hash, and logs that. Returns whether the key stays.
    fn expire_fields(
        &mut self,
        site: &mut Site,
        mut next: impl FnMut(&mut Hash) -> Option<DeadField>,
    ) -> bool {
        self.before_change(site.table, site.place);
        let dead: SmallVec<[DeadField; 4]> = site.table.edit_object(site.place, |object| {
            let hash = Hash::from_object_mut(object).expect("the type was checked");
            iter::from_fn(|| next(hash)).collect()
        });
        if dead.is_empty() {
            return true;
        }
        self.changed(site.table, site.ledger);
        let key = site.table.entry(site.place).key();
        dead.iter().for_each(|field| self.field_expired(site.ledger, site.db, key, field));
        self.raise(site.ledger, site.db, key, HEXPIRED);
        if site.hash().is_spent() {
            self.remove_emptied(site);
            return false;
        }
        if self.is_journaled() {
            let args: Vec<&[u8]> =
                [b"HDEL", key].into_iter().chain(dead.iter().map(DeadField::name)).collect();
            self.log(site.db, &args, false);
        }
        true
    }

    fn remove_emptied(&mut self, site: &mut Site) {
        self.remove_logging(site.table, site.ledger, site.db, site.place, Event::DEL, false);
        site.ledger.settle(self.engine, site.table);
    }

    /// A hash that is deleted, overwritten or evicted may have dead fields that no sweep has reached.
    #[inline]
    pub(in crate::keyspace) fn report_last_fields(
        &mut self,
        db: DbIndex,
        key: &[u8],
        object: Option<&Arc<Object>>,
    ) {
        if let Some(object) = object.filter(|_| self.reports_expiries()) {
            self.report_dead_fields(db, key, object, self.field_time());
        }
    }

    /// Reports the fields that died before an instant, if `object` is a hash. It must be on its way out.
    #[inline(never)]
    pub(in crate::keyspace) fn report_dead_fields(
        &mut self,
        db: DbIndex,
        key: &[u8],
        object: &Arc<Object>,
        before: UnixMs,
    ) {
        let has_dead_field = |hash: &&Hash| hash.next_deadline().is_some_and(|deadline| deadline < before);
        let Some(hash) = Hash::from_object(object).filter(has_dead_field) else { return };
        self.feed_dead_fields(db, key, hash, before);
        if self.modes.contains(Modes::LISTENED) {
            let hash = OwnedValue::new(Kind::Hash, Payload::Object(Arc::clone(object)));
            self.aftermath().expired.push(Notice::Fields { db, key: key.into(), hash, before });
        }
    }

    /// The expiry of a field that has been taken out of its hash.
    fn field_expired(&mut self, ledger: &mut Ledger, db: DbIndex, key: &[u8], field: &DeadField) {
        ledger.expiry.expired_fields += 1;
        if self.modes.contains(Modes::LISTENED) {
            let expired = Expired::of_field(db, key, field.name(), field.value(), field.deadline);
            self.aftermath().expired.push(Notice::One(expired));
        }
        self.feed_field(db, key, field);
    }
}

impl Txn<'_> {
    /// The instant to give [`Hash::live`].
    #[inline]
    pub(crate) fn field_time(&self) -> UnixMs {
        self.scope.field_time()
    }

    /// Comes before a command that can wait. If `key_use` could end a hash with many dead fields at `key`,
    /// this feeds some of them, and returns whether the command should come again once others have had a
    /// turn.
    pub(crate) fn feed_ahead(&mut self, db: DbIndex, key: Key, key_use: KeyUse) -> bool {
        let (scope, Shard { tables, ledger }) = self.shard(self.engine().shard_of(key.hash));
        let Some(table) = tables.get_mut(db).filter(|table| table.earliest_bound().has_passed(scope.now()))
        else {
            return false;
        };
        let Some(place) = table.find(key) else { return false };
        let entry = table.entry(place);
        let may_end = |hash: &Hash| match key_use {
            _ if entry.deadline().has_passed(scope.now()) => true,
            KeyUse::Read => false,
            KeyUse::EditFields => hash.live(scope.now()).is_empty(),
            KeyUse::Replace => true,
        };
        entry.unpacked_hash().is_some_and(may_end)
            && !scope.modes.intersects(Modes::HOLDING)
            && scope.feed_fields_ahead(Site { table, ledger, db, place }, &mut FIELDS_PER_VISIT.clone())
    }
}

impl Slot<'_, '_> {
    /// [`Slot::modify`] for a hash. Each field in `names` that `change` finds there is alive.
    #[inline]
    pub(crate) fn modify_fields<'n, R>(
        &mut self,
        names: impl Iterator<Item = &'n [u8]>,
        change: impl FnOnce(&mut Hash, &mut Edit) -> R,
    ) -> Result<R> {
        self.expire_named_fields(names);
        self.modify(change)
    }

    /// As [`Slot::modify_fields`], where `change` gives fields the deadline that it is passed. If `instant`
    /// is already over they expire at once, and that is all that is logged.
    pub(crate) fn modify_field_deadlines<'n, R>(
        &mut self,
        names: impl Iterator<Item = &'n [u8]> + Clone,
        instant: Option<UnixMs>,
        change: impl FnOnce(&mut Hash, &mut Edit, Option<UnixMs>) -> R,
    ) -> Result<R> {
        if !self.is_already_over(Deadline::from(instant)) {
            return self.modify_fields(names, |hash, edit| change(hash, edit, instant));
        }
        let past = instant.map(|instant| instant.min(self.now() - 1));
        let result = self.modify_fields(names.clone(), |hash, edit| change(hash, edit, past))?;
        self.expire_named_fields(names);
        self.scope.unlogged = false;
        Ok(result)
    }

    /// Comes before the value goes to another key, under whose name its dead fields would be fed wrongly.
    pub(crate) fn feed_dead_fields(&mut self) {
        if let Some(place) = self.place.filter(|&place| self.table.entry(place).field_deadline().is_set())
            && self.is_fed()
        {
            let mut site = Site { table: self.table, ledger: self.ledger, db: self.db, place };
            self.place =
                self.scope.expire_dead_fields(&mut site, &mut usize::MAX.clone()).then_some(site.place);
        }
    }

    #[inline]
    fn expire_named_fields<'n>(&mut self, mut names: impl Iterator<Item = &'n [u8]>) {
        let Some(place) = self.place else { return };
        let earliest = self.table.entry(place).field_deadline();
        if earliest.is_set() && earliest.has_passed(self.scope.field_time()) {
            let now = self.now();
            let mut site = Site { table: self.table, ledger: self.ledger, db: self.db, place };
            if !self.scope.expire_fields(&mut site, |hash| names.find_map(|name| hash.take_dead(name, now))) {
                self.place = None;
            }
        }
    }
}
