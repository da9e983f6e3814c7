//! CLIENT TRACKING: telling clients when keys that they have cached change or expire.
//!
//! A read is remembered before its transaction ends, so no change can fall between the two. As in Redis, keys
//! are tracked by name, whatever their database.
//!
//! Lock order: shard, registry, trackers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::RwLock;
use smallvec::SmallVec;

use super::registry::Registry;
use crate::keyspace::{Change, Engine, EventClass};
use crate::resp::Reply;
use crate::server::flags::SessionFlags;
use crate::server::session::Session;
use crate::server::session::client::Client;

#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::server) enum Mode {
    /// Every key that the client reads.
    #[default]
    Reads,
    OptIn,
    OptOut,
    /// Every key with one of its prefixes, read or not.
    Broadcast,
}

/// One client's tracking options.
pub(in crate::server) struct Tracker {
    pub(in crate::server) client: Arc<Client>,
    pub(in crate::server) redirect: Option<Arc<Client>>,
    pub(in crate::server) mode: Mode,
    pub(in crate::server) prefixes: Vec<Box<[u8]>>,
    /// It is not told of its own writes.
    pub(in crate::server) no_loop: bool,
}

impl Tracker {
    pub(in crate::server) fn is_redirect_broken(&self) -> bool {
        self.redirect.as_ref().is_some_and(|target| target.is_killed())
    }

    /// `None` invalidates every key.
    fn invalidate(&self, key: Option<&[u8]>, origin: u64) {
        if self.no_loop && origin == self.client.id {
            return;
        }
        let is_broken = self.is_redirect_broken();
        let target = self.redirect.as_ref().filter(|_| !is_broken).unwrap_or(&self.client);
        let mut message = Reply::new(target.protocol());
        if message.is_resp3() {
            message.push(2);
            message.bulk(if is_broken { "tracking-redir-broken" } else { "invalidate" });
        } else if self.redirect.is_some()
            && !is_broken
            && target.profile.lock().flags.contains(SessionFlags::SUBSCRIBED)
        {
            message.push(3);
            ["message", "__redis__:invalidate"].iter().for_each(|word| message.bulk(word));
        } else {
            return;
        }
        match (&self.redirect, key) {
            (Some(gone), _) if is_broken => message.count(gone.id as usize),
            (_, Some(key)) => {
                message.array(1);
                message.bulk(key);
            }
            (_, None) => message.null(),
        }
        target.push_unless_repeated(message.bytes());
    }
}

#[derive(Default)]
struct Trackers {
    by_client: BTreeMap<u64, Arc<Tracker>>,
    broadcast: Vec<Arc<Tracker>>,
}

/// The ids of the clients that have read a key since it last changed, ascending.
type Readers = SmallVec<[u64; 2]>;

pub(in crate::server) struct Tracking {
    readers: Registry<Readers>,
    keys: AtomicUsize,
    max_keys: AtomicUsize,
    trackers: RwLock<Trackers>,
    is_broadcasting: AtomicBool,
}

impl Tracking {
    pub(in crate::server) fn new(shards: usize) -> Tracking {
        Tracking {
            readers: Registry::new(shards),
            keys: AtomicUsize::new(0),
            max_keys: AtomicUsize::new(usize::MAX),
            trackers: RwLock::default(),
            is_broadcasting: AtomicBool::new(false),
        }
    }

    pub(in crate::server) fn keys(&self) -> usize {
        self.keys.load(SeqCst)
    }

    pub(in crate::server) fn clients(&self) -> usize {
        self.trackers.read().by_client.len()
    }

    /// Zero is no limit.
    pub(super) fn set_max_keys(&self, max_keys: usize) {
        self.max_keys.store(if max_keys == 0 { usize::MAX } else { max_keys }, SeqCst);
        self.trim();
    }

    pub(in crate::server) fn start(&self, session: &mut Session, tracker: Tracker) {
        self.replace(session, Some(Arc::new(tracker)));
    }

    /// Its id stays with the keys that it read, until they change or make way.
    pub(in crate::server) fn stop(&self, session: &mut Session) {
        if session.tracker.is_some() {
            self.replace(session, None);
        }
    }

    fn replace(&self, session: &mut Session, tracker: Option<Arc<Tracker>>) {
        let mut trackers = self.trackers.write();
        trackers.by_client.remove(&session.client.id);
        trackers.by_client.extend(tracker.clone().map(|tracker| (session.client.id, tracker)));
        trackers.broadcast.retain(|other| other.client.id != session.client.id);
        trackers.broadcast.extend(tracker.clone().filter(|tracker| tracker.mode == Mode::Broadcast));
        self.is_broadcasting.store(!trackers.broadcast.is_empty(), SeqCst);
        session.flags.remove(SessionFlags::CACHING);
        session.flags.set(SessionFlags::TRACKING, tracker.is_some());
        session.tracker = tracker;
    }

    /// Notes that the session has read these keys, if its mode asks for that.
    #[cold]
    pub(in crate::server) fn remember<'a>(
        &self,
        engine: &Engine,
        session: &Session,
        keys: impl Iterator<Item = &'a [u8]>,
    ) {
        let is_marked = session.flags.contains(SessionFlags::CACHING);
        match (session.tracker.as_ref().map(|tracker| tracker.mode), is_marked) {
            (Some(Mode::Reads), _) | (Some(Mode::OptIn), true) | (Some(Mode::OptOut), false) => {}
            _ => return,
        }
        for key in keys {
            self.readers.edit(engine.shard_of(engine.key(key).hash), |table| {
                if let Some(readers) = table.get_mut(key) {
                    return self.add_reader(readers, session.client.id);
                }
                table.insert(key.into(), Readers::from_slice(&[session.client.id]));
                self.keys.fetch_add(1, SeqCst);
            });
        }
        self.trim();
    }

    fn add_reader(&self, readers: &mut Readers, id: u64) {
        let Err(position) = readers.binary_search(&id) else { return };
        readers.insert(position, id);
        // A key that never changes must not collect every client that ever came and went.
        if readers.len() == readers.capacity() {
            let trackers = self.trackers.read();
            readers.retain(|id| trackers.by_client.contains_key(id));
        }
    }

    /// Invalidates random keys until the table is within its limit.
    fn trim(&self) {
        while self.keys() > self.max_keys.load(SeqCst) {
            let first = fastrand::usize(self.readers.shards());
            let mut shards = self.readers.shards().cycle().skip(first).take(self.readers.shards().len());
            let victim = shards.find_map(|shard| {
                self.readers.find(shard, |table| table.swap_remove_index(fastrand::choice(0..table.len())?))
            });
            let Some((key, readers)) = victim else { return };
            self.tell_readers(&readers, &key, 0);
        }
    }

    /// For a key that has just been taken from the table.
    fn tell_readers(&self, readers: &Readers, key: &[u8], origin: u64) {
        self.keys.fetch_sub(1, SeqCst);
        let trackers = self.trackers.read();
        let trackers = readers.iter().filter_map(|id| trackers.by_client.get(id));
        trackers
            .filter(|tracker| tracker.mode != Mode::Broadcast)
            .for_each(|tracker| tracker.invalidate(Some(key), origin));
    }

    #[inline]
    pub(in crate::server) fn changed(&self, &Change { shard, key, origin, event, .. }: &Change) {
        // An expiry or eviction is nobody's own write, whoever's command came upon it.
        let origin =
            if matches!(event.class, EventClass::Expired | EventClass::ExpiredField | EventClass::Evicted) {
                0
            } else {
                origin
            };
        if let Some(readers) = self.readers.find(shard, |table| table.swap_remove(key)) {
            self.tell_readers(&readers, key, origin);
        }
        if self.is_broadcasting.load(SeqCst) {
            for tracker in &self.trackers.read().broadcast {
                if tracker.prefixes.iter().any(|prefix| key.starts_with(prefix)) {
                    tracker.invalidate(Some(key), origin);
                }
            }
        }
    }

    pub(super) fn invalidate_all(&self) {
        for shard in self.readers.shards() {
            let forgotten = self.readers.find(shard, |table| Some(std::mem::take(table)));
            self.keys.fetch_sub(forgotten.map_or(0, |table| table.len()), SeqCst);
        }
        self.trackers.read().by_client.values().for_each(|tracker| tracker.invalidate(None, 0));
    }
}
