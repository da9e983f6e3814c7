//! Moving a command's expiries from its outbox into the streams.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::Route;
use super::outbox::{Batch, Item};
use crate::keyspace::{DbIndex, Event, EventClass, Txn};
use crate::value::Stream;
use crate::value::stream::{StreamId, Threshold};

impl Txn<'_> {
    /// Comes after the command's own effects are logged, and before its locks are released.
    #[inline]
    pub(in crate::keyspace) fn empty_outbox(&mut self) {
        // Looking the stream up can expire it, which fills the outbox again.
        while let Some(aftermath) = &mut *self.scope.aftermath
            && let Some(route) = aftermath.outbox.route.take()
        {
            let mut batch = mem::take(&mut aftermath.outbox.batch);
            self.append_batch(&route, &batch);
            batch.clear();
            let spare = &mut self.scope.aftermath().outbox.batch;
            if spare.items.is_empty() {
                *spare = batch;
            }
        }
    }

    #[inline(never)]
    fn append_batch(&mut self, route: &Route, batch: &Batch) {
        if batch.items.is_empty() {
            return;
        }
        self.held.take_leaf();
        // The entries are the keyspace's doing and log themselves, whoever's command found the keys dead.
        let command = (mem::take(&mut self.scope.origin), self.scope.unlogged);
        for items in batch.items.chunk_by(|a, b| a.db == b.db) {
            self.clear_the_way(route, items[0].db);
            self.append(route, batch, items);
        }
        (self.scope.origin, self.scope.unlogged) = command;
        self.scope.aftermath().effects.independent = false;
    }

    /// The key belongs to the feed. Whatever else is there, or a stream that has run out of ids, becomes the
    /// first entry of a new stream, so that neither it nor an expiry is lost.
    fn clear_the_way(&mut self, route: &Route, db: DbIndex) {
        let mut slot = self.write(db, route.key());
        let usable = slot
            .collection::<Stream>()
            .is_ok_and(|stream| stream.is_none_or(|it| it.log.last_id().ms < u64::MAX));
        let Some(entry) = slot.entry().filter(|_| !usable) else { return };
        let (mut displaced, now) = (Batch::default(), slot.now());
        displaced.push_key(route, db, entry, now, now);
        let (key, kind) = (route.key().bytes.escape_ascii(), entry.kind().name());
        tracing::warn!(db, %key, kind, "moved a value that was in the expiry feed's place into the feed");
        slot.remove(Event::DEL);
        self.engine().feed.displaced.fetch_add(1, Relaxed);
        self.append(route, &displaced, &displaced.items);
    }

    /// `items` are of one database, where the way is clear.
    fn append(&mut self, route: &Route, batch: &Batch, items: &[Item]) {
        let (db, now, feed) = (items[0].db, self.now().unsigned_abs(), &self.engine().feed);
        let appended = self.write(db, route.key()).modify(|Stream { log, .. }, edit| {
            let first = log.next_id(now).expect("ids are left");
            for (item, id) in items.iter().zip(ids_from(first)) {
                assert!(log.append(id, batch.fields(item).into_iter()), "the ids ascend");
            }
            edit.raise(EventClass::Stream.event("xadd"));
            let dropped = route.settings.max_len.map_or(0, |most| log.trim(Threshold::MaxLen(most)));
            if dropped > 0 {
                feed.dropped.fetch_add(dropped as u64, Relaxed);
                edit.raise(EventClass::Stream.event("xtrim"));
            }
            (first, (dropped > 0).then_some(log.len()))
        });
        let (first, trimmed_to) = appended.expect("the key holds a stream or nothing");
        feed.announce(items.len());
        if !self.is_journaled() {
            return;
        }
        let key = route.key().bytes;
        for (item, id) in items.iter().zip(ids_from(first).map(StreamId::text)) {
            let mut args = SmallVec::<[&[u8]; 11]>::from_slice(&[b"XADD", key, &id]);
            args.extend(batch.fields(item).into_iter().flat_map(<[_; 2]>::from));
            self.scope.log(db, &args, false);
        }
        if let Some(len) = trimmed_to {
            self.scope.log(
                db,
                &[b"XTRIM", key, b"MAXLEN", itoa::Buffer::new().format(len).as_bytes()],
                false,
            );
        }
    }
}

fn ids_from(first: StreamId) -> impl Iterator<Item = StreamId> {
    std::iter::successors(Some(first), |id| id.next())
}
