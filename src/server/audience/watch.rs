//! WATCH: which clients care about which keys, and whether any has changed since.
//!
//! A watch is added and judged under its key's lock, so no change falls between the two unseen. Expiry is
//! judged by what can be seen at those two instants, since the removal may come much later.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::registry::Registry;
use crate::keyspace::{Change, Claim, DbIndex, Event, EventClass, Txn};
use crate::server::session::Session;
use crate::value::Hash;

#[derive(Clone)]
struct Watch {
    shard: usize,
    /// As it was when it was watched.
    life: Life,
    broken: Arc<AtomicBool>,
}

/// One session's watches.
#[derive(Default)]
pub(in crate::server) struct Watched {
    keys: BTreeMap<(DbIndex, Box<[u8]>), Watch>,
    broken: Arc<AtomicBool>,
}

impl Watched {
    pub(in crate::server) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(in crate::server) fn claim(&self, claim: &mut Claim) {
        self.keys.values().for_each(|watch| claim.add_shard(watch.shard));
    }

    /// Looks each key up, so that one that has died counts whether or not it has been swept.
    pub(in crate::server) fn is_intact(&self, txn: &mut Txn) -> bool {
        let is_as_it_was =
            |((db, key), watch): (&(DbIndex, Box<[u8]>), &Watch)| life(txn, *db, key) == watch.life;
        self.keys.iter().all(is_as_it_was) && !self.broken.load(SeqCst)
    }
}

/// `None` for a key that is missing or dead. Otherwise the number of its live fields, if it is a hash.
type Life = Option<usize>;

fn life(txn: &mut Txn, db: DbIndex, key: &[u8]) -> Life {
    let now = txn.field_time();
    let entry = txn.peek(db, txn.engine().key(key))?;
    Some(entry.collection::<Hash>().map_or(0, |hash| hash.live(now).len()))
}

/// Each key's watches, by database and client.
pub(in crate::server) struct Watches(Registry<BTreeMap<(DbIndex, u64), Watch>>);

impl Watches {
    pub(in crate::server) fn new(shards: usize) -> Watches {
        Watches(Registry::new(shards))
    }

    pub(in crate::server) fn keys(&self) -> usize {
        self.0.len()
    }

    pub(in crate::server) fn watch(&self, session: &mut Session, txn: &mut Txn, key: &[u8]) {
        let Session { db, client, watched, .. } = session;
        watched.keys.entry((*db, key.into())).or_insert_with(|| {
            let shard = txn.engine().shard_of(txn.engine().key(key).hash);
            let watch = Watch { shard, life: life(txn, *db, key), broken: Arc::clone(&watched.broken) };
            self.0.edit(shard, |keys| {
                keys.entry(key.into()).or_default().insert((*db, client.id), watch.clone())
            });
            watch
        });
    }

    pub(in crate::server) fn unwatch(&self, session: &mut Session) {
        for ((db, key), watch) in std::mem::take(&mut session.watched.keys) {
            self.0.find(watch.shard, |keys| {
                let (index, _, watches) = keys.get_full_mut(&key)?;
                watches.remove(&(db, session.client.id));
                watches.is_empty().then(|| keys.swap_remove_index(index))
            });
        }
        session.watched.broken.store(false, SeqCst);
    }

    #[inline]
    pub(in crate::server) fn changed(&self, change: &Change) {
        if change.event.class == EventClass::ExpiredField {
            return;
        }
        self.0.find(change.shard, |keys| {
            // A replica or a paused server may only now remove a key that was already dead when watched.
            let is_removal = [Event::EXPIRED, Event::DEL].contains(&change.event);
            let watches = keys.get(change.key)?.range((change.db, 0)..(change.db + 1, 0));
            for (_, watch) in watches.filter(|(_, watch)| watch.life.is_some() || !is_removal) {
                watch.broken.store(true, SeqCst);
            }
            Some(())
        });
    }

    /// A key that was missing and still is has not changed.
    pub(in crate::server) fn replaced(&self, txn: &mut Txn, dbs: &[DbIndex]) {
        let mut affected = Vec::new();
        self.0.for_each(|_, key, watches| {
            let watches = watches.iter().filter(|((db, _), _)| dbs.contains(db));
            affected.extend(watches.map(|(&(db, _), watch)| (db, key.to_vec(), watch.clone())));
        });
        for (db, key, watch) in affected {
            if watch.life.is_some() || life(txn, db, &key).is_some() {
                watch.broken.store(true, SeqCst);
            }
        }
    }
}
