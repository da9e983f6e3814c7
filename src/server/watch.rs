//! WATCH: which clients care about which keys, and whether any has changed since.
//!
//! A watch is added and judged under its key's lock, so no change falls between the two unseen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::registry::Registry;
use super::session::Session;
use crate::keyspace::{Change, Claim, DbIndex, Event, EventClass, Txn};

#[derive(Clone)]
struct Watch {
    shard: usize,
    /// Whether the key was alive when it was watched.
    existed: bool,
    broken: Arc<AtomicBool>,
}

/// One session's watches.
#[derive(Default)]
pub(super) struct Watched {
    keys: BTreeMap<(DbIndex, Box<[u8]>), Watch>,
    broken: Arc<AtomicBool>,
}

impl Watched {
    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn claim(&self, claim: &mut Claim) {
        self.keys.values().for_each(|watch| claim.add_shard(watch.shard));
    }

    /// Looks each key up, so that one that has died counts whether or not it has been swept.
    pub(super) fn is_intact(&self, txn: &mut Txn) -> bool {
        let is_as_it_was =
            |((db, key), watch): (&(DbIndex, Box<[u8]>), &Watch)| exists(txn, *db, key) == watch.existed;
        self.keys.iter().all(is_as_it_was) && !self.broken.load(SeqCst)
    }
}

fn exists(txn: &mut Txn, db: DbIndex, key: &[u8]) -> bool {
    txn.peek(db, txn.engine().key(key)).is_some()
}

/// Each key's watches, by database and client.
pub(super) struct Watches(Registry<BTreeMap<(DbIndex, u64), Watch>>);

impl Watches {
    pub(super) fn new(shards: usize) -> Watches {
        Watches(Registry::new(shards))
    }

    pub(super) fn keys(&self) -> usize {
        self.0.len()
    }

    pub(super) fn watch(&self, session: &mut Session, txn: &mut Txn, key: &[u8]) {
        let Session { db, client, watched, .. } = session;
        watched.keys.entry((*db, key.into())).or_insert_with(|| {
            let hashed = txn.engine().key(key);
            let (shard, existed) = (txn.engine().shard_of(hashed.hash), txn.peek(*db, hashed).is_some());
            let watch = Watch { shard, existed, broken: Arc::clone(&watched.broken) };
            self.0.edit(shard, |keys| {
                keys.entry(key.into()).or_default().insert((*db, client.id), watch.clone())
            });
            watch
        });
    }

    pub(super) fn unwatch(&self, session: &mut Session) {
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
    pub(super) fn changed(&self, change: &Change) {
        self.0.find(change.shard, |keys| {
            // A replica or a paused server may only now remove a key that was already dead when watched.
            let is_removal = change.event == Event::DEL
                || matches!(change.event.class, EventClass::Expired | EventClass::ExpiredField);
            let watches = keys.get(change.key)?.range((change.db, 0)..(change.db + 1, 0));
            for (_, watch) in watches.filter(|(_, watch)| watch.existed || !is_removal) {
                watch.broken.store(true, SeqCst);
            }
            Some(())
        });
    }

    /// A key that was missing and still is has not changed.
    pub(super) fn replaced(&self, txn: &mut Txn, dbs: &[DbIndex]) {
        let mut affected = Vec::new();
        self.0.for_each(|_, key, watches| {
            let watches = watches.iter().filter(|((db, _), _)| dbs.contains(db));
            affected.extend(watches.map(|(&(db, _), watch)| (db, key.to_vec(), watch.clone())));
        });
        for (db, key, watch) in affected {
            if watch.existed || exists(txn, db, &key) {
                watch.broken.store(true, SeqCst);
            }
        }
    }
}
