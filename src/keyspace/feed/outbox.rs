//! The expiries of the present command, as the entries that they will become.

use std::ops::Range;
use std::sync::Arc;

use super::Route;
use crate::keyspace::changes::Scope;
use crate::keyspace::{DbIndex, Entry, Slot, UnixMs};
use crate::value::hash::DeadField;
use crate::value::{Collection, Hash};

type Names = [&'static [u8]; 4];

const OF_STRING: &Names = &[b"key", b"type", b"deadline", b"value"];
const OF_COLLECTION: &Names = &[b"key", b"type", b"deadline", b"dump"];
const OF_FIELD: &Names = &[b"key", b"field", b"value", b"deadline"];

/// One entry. Its values are in the outbox's bytes.
pub(super) struct Item {
    pub(super) db: DbIndex,
    names: &'static Names,
    values: [Range<usize>; 4],
}

/// Entries in one buffer that is used again, so that feeding a key allocates nothing.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) items: Vec<Item>,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub(in crate::keyspace) struct Outbox {
    /// Fetched at the command's first expiry, and given up as it ends.
    pub(super) route: Option<Arc<Route>>,
    pub(super) batch: Batch,
}

impl Batch {
    fn push(&mut self, db: DbIndex, names: &'static Names, values: [&[u8]; 4]) {
        let values = values.map(|value| {
            self.bytes.extend_from_slice(value);
            self.bytes.len() - value.len()..self.bytes.len()
        });
        self.items.push(Item { db, names, values });
    }

    /// A dump shows the value as it was at `as_of`.
    pub(super) fn push_key(
        &mut self,
        route: &Route,
        db: DbIndex,
        entry: Entry,
        deadline: UnixMs,
        as_of: UnixMs,
    ) {
        let mut digits = itoa::Buffer::new();
        let (key, kind, instant) =
            (entry.key(), entry.kind().name().as_bytes(), digits.format(deadline).as_bytes());
        match entry.string() {
            Ok(value) => self.push(db, OF_STRING, [key, kind, instant, value]),
            Err(_) => {
                self.push(db, OF_COLLECTION, [key, kind, instant, &(route.dump)(&entry.to_owned(), as_of)])
            }
        }
    }

    fn push_field(&mut self, db: DbIndex, key: &[u8], name: &[u8], value: &[u8], deadline: UnixMs) {
        self.push(db, OF_FIELD, [key, name, value, itoa::Buffer::new().format(deadline).as_bytes()]);
    }

    /// An item's names and values.
    #[inline]
    pub(super) fn fields(&self, item: &Item) -> [(&[u8], &[u8]); 4] {
        std::array::from_fn(|index| (item.names[index], &self.bytes[item.values[index].clone()]))
    }

    pub(super) fn clear(&mut self) {
        const KEPT_BYTES: usize = 256 << 10;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.items.clear();
        self.items.shrink_to(KEPT_BYTES / size_of::<Item>());
    }
}

impl Scope<'_> {
    /// Where to note an expiry of `key`, if the feed wants it.
    #[inline(never)]
    fn outbox_for(&mut self, key: &[u8]) -> Option<(&Route, &mut Batch)> {
        let feed = &self.engine.feed;
        let Outbox { route, batch } = &mut self.aftermath().outbox;
        if route.is_none() {
            *route = feed.route();
        }
        Some((route.as_deref().filter(|route| route.wants(key))?, batch))
    }

    /// Whether this key's expiry, or its fields', would be fed.
    pub(in crate::keyspace) fn feeds(&mut self, key: &[u8]) -> bool {
        self.is_feeding() && self.outbox_for(key).is_some()
    }

    /// Notes a key that is expiring, with the value that it had at `death`.
    #[inline]
    pub(in crate::keyspace) fn feed_key(
        &mut self,
        db: DbIndex,
        entry: Entry,
        deadline: UnixMs,
        death: UnixMs,
    ) {
        if self.is_feeding()
            && let Some((route, batch)) = self.outbox_for(entry.key())
        {
            batch.push_key(route, db, entry, deadline, death);
        }
    }

    pub(in crate::keyspace) fn feed_field(&mut self, db: DbIndex, key: &[u8], field: &DeadField) {
        if self.is_feeding()
            && let Some((_, batch)) = self.outbox_for(key)
        {
            batch.push_field(db, key, field.name(), field.value(), field.deadline);
        }
    }

    /// Notes the fields of a hash that died before `instant`.
    pub(in crate::keyspace) fn feed_dead_fields(
        &mut self,
        db: DbIndex,
        key: &[u8],
        hash: &Hash,
        instant: UnixMs,
    ) {
        if self.is_feeding()
            && let Some((_, batch)) = self.outbox_for(key)
        {
            for (field, deadline) in hash.view().dead_fields(instant) {
                batch.push_field(db, key, &field.name, &field.value, deadline);
            }
        }
    }
}

impl Slot<'_, '_> {
    /// Whether this key's expiry would be fed.
    pub(crate) fn is_fed(&mut self) -> bool {
        self.scope.feeds(self.key.bytes)
    }
}
