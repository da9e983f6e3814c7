//! Changing one key. Every method that changes it takes the event to raise, so none can be forgotten.
//!
//! `set_string`, `expire_at`, `persist` and `remove` log their own effect. After any other change the command
//! is logged as it came, unless it calls [`super::Txn::log`].

use std::sync::Arc;

use smallvec::SmallVec;

use super::changes::Scope;
use super::owned::copy_with_room;
use super::shard::Ledger;
use super::table::{MAX_ENTRY_BYTES, Place, Table};
use super::{DbIndex, Deadline, Entry, Event, EventClass, Key, OwnedValue, Payload, UnixMs};
use crate::error::{Error, Result};
use crate::value::{Collection, Kind, Object};

/// Where a key is or would be, in a locked shard. A dead key has already been expired.
pub(crate) struct Slot<'t, 'e> {
    pub(super) scope: &'t mut Scope<'e>,
    pub(super) table: &'t mut Table,
    pub(super) ledger: &'t mut Ledger,
    pub(super) db: DbIndex,
    pub(super) key: Key<'t>,
    pub(super) place: Option<Place>,
}

/// How the closure of [`Slot::modify`] or [`Slot::edit_string`] says what it did. If it says nothing it must
/// have changed nothing.
#[derive(Default)]
pub(crate) struct Edit {
    events: SmallVec<[Event; 2]>,
    changed: bool,
}

impl Edit {
    #[inline]
    pub(crate) fn raise(&mut self, event: Event) {
        self.events.push(event);
        self.changed = true;
    }

    #[inline]
    pub(crate) fn raise_if(&mut self, changed: bool, event: Event) {
        if changed {
            self.raise(event);
        }
    }

    /// A change that is stored and logged but raises no event, as XACK's.
    pub(crate) fn quietly(&mut self) {
        self.changed = true;
    }
}

impl<'t, 'e> Slot<'t, 'e> {
    #[inline(always)]
    pub(super) fn new(
        scope: &'t mut Scope<'e>,
        table: &'t mut Table,
        ledger: &'t mut Ledger,
        db: DbIndex,
        key: Key<'t>,
    ) -> Self {
        let mut place = table.find(key);
        match place {
            Some(found) if scope.admit(table, ledger, db, found, true) => scope.touch(table, found),
            _ => place = None,
        }
        Slot { scope, table, ledger, db, key, place }
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> UnixMs {
        self.scope.now()
    }

    #[inline(always)]
    pub(crate) fn entry(&self) -> Option<Entry<'_>> {
        self.place.map(|place| self.table.entry(place))
    }

    #[inline(always)]
    pub(crate) fn exists(&self) -> bool {
        self.place.is_some()
    }

    /// [`Deadline::NEVER`] for a missing key too.
    #[inline(always)]
    pub(crate) fn deadline(&self) -> Deadline {
        self.entry().map_or(Deadline::NEVER, |entry| entry.deadline())
    }

    #[inline]
    pub(crate) fn string(&self) -> Result<Option<&[u8]>> {
        self.entry().map(|entry| entry.string()).transpose()
    }

    #[inline(always)]
    pub(crate) fn collection<C: Collection>(&self) -> Result<Option<C::View<'_>>> {
        self.entry().map(|entry| entry.collection::<C>()).transpose()
    }

    /// Raises a further event for a change just made.
    #[inline(always)]
    pub(crate) fn raise(&self, event: Event) {
        self.scope.raise(self.ledger, self.db, self.key.bytes, event);
    }

    #[inline(always)]
    pub(super) fn store(&mut self, kind: Kind, payload: Payload, deadline: Deadline) {
        match &mut self.place {
            Some(place) => {
                self.scope.before_change(self.table, *place);
                if let old @ Some(_) = self.table.replace(place, self.key.bytes, kind, payload, deadline) {
                    self.scope.report_last_fields(self.db, self.key.bytes, old.as_ref());
                    self.scope.discard(old);
                }
            }
            None => {
                let place = self.table.insert(self.key, kind, payload, deadline);
                if self.table.relaid {
                    self.scope.engine.point_signposts(self.db, self.ledger.index, self.table);
                }
                self.scope.touch_new(self.table, place);
                self.place = Some(place);
                self.raise(Event::NEW);
            }
        }
        self.scope.changed(self.table, self.ledger);
    }

    /// Replaces whatever is there.
    pub(crate) fn put(&mut self, value: &OwnedValue, deadline: Deadline, event: Event) {
        self.store(value.kind(), value.payload(), deadline);
        self.scope.unlogged = true;
        self.raise(event);
    }

    /// Replaces whatever is there with what counts as a new key. The caller goes on to [`Slot::raise`] its
    /// event.
    pub(crate) fn put_as_new(&mut self, value: &OwnedValue, deadline: Deadline) {
        if self.exists() {
            self.raise(Event::NEW);
        }
        self.store(value.kind(), value.payload(), deadline);
        self.scope.unlogged = true;
    }

    /// Stores a command's result without a deadline, or deletes the key if the result is empty.
    pub(crate) fn put_collection<C: Collection>(&mut self, collection: C, event: Event) {
        if collection.is_spent() {
            self.remove(Event::DEL);
        } else {
            self.put(&OwnedValue::from_collection(collection), Deadline::NEVER, event);
        }
    }

    /// Returns whether there was a key.
    #[inline]
    pub(crate) fn remove(&mut self, event: Event) -> bool {
        let Some(place) = self.place.take() else { return false };
        self.scope.remove(self.table, self.ledger, self.db, place, event);
        self.ledger.settle(self.scope.engine, self.table);
        true
    }

    /// Changes a collection, or a new empty one if the key is missing. The key goes when nothing is left.
    #[inline]
    pub(crate) fn modify<C: Collection, R>(
        &mut self,
        change: impl FnOnce(&mut C, &mut Edit) -> R,
    ) -> Result<R> {
        let mut edit = Edit::default();
        let packed = match self.entry() {
            Some(entry) if entry.kind() != C::KIND => return Err(Error::WrongType),
            Some(entry) => entry.bytes(),
            None => Some(&[][..]),
        };
        let (result, spent) = if let Some(bytes) = packed {
            let mut collection = C::from_packed(copy_with_room(bytes));
            let result = change(&mut collection, &mut edit);
            let spent = collection.is_spent();
            match collection.packed() {
                _ if spent || !edit.changed => {}
                Some(bytes) => self.store(C::KIND, Payload::Bytes(bytes), self.deadline()),
                None => self.store_unpacked(collection),
            }
            (result, spent)
        } else {
            self.edit_object(self.place.expect("it has an object"), &mut edit, |object, edit| {
                let collection = C::from_object_mut(object).expect("the type was checked");
                (change(collection, edit), collection.is_spent())
            })
        };
        if self.finish_edit(&edit) && spent {
            self.remove(Event::DEL);
        }
        Ok(result)
    }

    #[cold]
    fn store_unpacked<C: Collection>(&mut self, collection: C) {
        self.store(C::KIND, Payload::Object(Arc::new(collection.into_object())), self.deadline());
    }

    /// As [`Slot::edit_string`] without a copy, where the string is first lengthened with zeros if it has
    /// fewer than `least_bytes`.
    #[inline]
    pub(crate) fn patch_string<R>(
        &mut self,
        least_bytes: usize,
        change: impl FnOnce(&mut [u8], &mut Edit) -> R,
    ) -> Result<R> {
        let old_len = self.string()?.map_or(0, <[u8]>::len);
        let len = old_len.max(least_bytes);
        let Some(place) = self.place.filter(|&place| self.table.holds_inline(place, len)) else {
            return self.edit_string(|string, edit| {
                string.resize(len, 0);
                edit.changed = len > old_len;
                change(string, edit)
            });
        };
        let mut edit = Edit { changed: len > old_len, ..Edit::default() };
        self.scope.before_change(self.table, place);
        let result = change(self.table.inline_value_mut(place, len), &mut edit);
        if edit.changed {
            self.scope.changed(self.table, self.ledger);
        }
        self.finish_edit(&edit);
        Ok(result)
    }

    /// Changes a string, or a new empty one if the key is missing, and keeps its deadline. The closure must
    /// keep it within the length that the caller allows.
    pub(crate) fn edit_string<R>(&mut self, change: impl FnOnce(&mut Vec<u8>, &mut Edit) -> R) -> Result<R> {
        let mut edit = Edit::default();
        let current = self.string()?.unwrap_or_default();
        let result = match self.place.filter(|&place| self.table.entry(place).object().is_some()) {
            Some(place) => self.edit_object(place, &mut edit, |object, edit| match object {
                Object::Bytes(bytes) => Ok(change(bytes, edit)),
                _ => Err(Error::WrongType),
            })?,
            None => {
                let mut bytes = copy_with_room(current);
                let result = change(&mut bytes, &mut edit);
                if edit.changed && bytes.len() <= MAX_ENTRY_BYTES {
                    self.store(Kind::String, Payload::Bytes(&bytes), self.deadline());
                } else if edit.changed {
                    self.store(Kind::String, OwnedValue::from_string(bytes).payload(), self.deadline());
                }
                result
            }
        };
        self.finish_edit(&edit);
        Ok(result)
    }

    #[inline]
    fn edit_object<R>(
        &mut self,
        place: Place,
        edit: &mut Edit,
        change: impl FnOnce(&mut Object, &mut Edit) -> R,
    ) -> R {
        self.scope.before_change(self.table, place);
        let result = self.table.edit_object(place, |object| change(object, edit));
        if edit.changed {
            self.scope.changed(self.table, self.ledger);
        }
        result
    }

    #[inline]
    fn finish_edit(&mut self, edit: &Edit) -> bool {
        self.scope.unlogged |= edit.changed;
        edit.events.iter().for_each(|&event| self.raise(event));
        edit.changed
    }

    /// Whether a deadline that is being set means the key goes at once. As in Redis, the present counts.
    #[inline(always)]
    pub(crate) fn is_already_over(&self, deadline: Deadline) -> bool {
        deadline.is_set() && deadline <= Deadline::at(self.now()) && !self.scope.replaying
    }

    /// Expires the key, if there is one, because it was given a deadline that is already over.
    pub(crate) fn expire_now(&mut self, deadline: Deadline) {
        if let Some(place) = self.place.take() {
            self.ledger.expiry.expired_lazily += 1;
            self.scope.expire_as_of(self.table, self.ledger, self.db, place, deadline);
            self.ledger.settle(self.scope.engine, self.table);
        }
    }

    /// Returns whether there was a key.
    #[inline]
    pub(crate) fn expire_at(&mut self, instant: UnixMs) -> bool {
        let Some(place) = self.place else { return false };
        let deadline = Deadline::at(instant);
        if self.is_already_over(deadline) {
            self.expire_now(deadline);
            return true;
        }
        self.set_deadline(place, deadline, Event::EXPIRE);
        if self.scope.is_journaled() {
            let mut digits = itoa::Buffer::new();
            self.scope.log(self.db, &[b"PEXPIREAT", self.key.bytes, digits.format(instant).as_bytes()], true);
        }
        true
    }

    /// Returns whether there was a deadline to remove.
    pub(crate) fn persist(&mut self) -> bool {
        let Some(place) = self.place.filter(|_| self.deadline().is_set()) else { return false };
        self.set_deadline(place, Deadline::NEVER, EventClass::Generic.event("persist"));
        self.scope.log(self.db, &[b"PERSIST", self.key.bytes], true);
        true
    }

    #[inline]
    fn set_deadline(&mut self, place: Place, deadline: Deadline, event: Event) {
        self.scope.before_change(self.table, place);
        self.table.set_deadline(place, deadline);
        self.scope.changed(self.table, self.ledger);
        self.raise(event);
    }
}
