//! Ebbtide and its rivals behind one trait.
//!
//! The rivals get a fast hasher, room for every key from the start, and keys and values held inline so that a
//! write allocates nothing for them. The maps keep a deadline beside the value and check it against the precise
//! clock on every read; nothing ever removes their dead keys.

use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use smallvec::SmallVec;

pub type Key = [u8; 16];
type OwnedKey = SmallVec<[u8; 16]>;
type OwnedValue = SmallVec<[u8; 32]>;

pub trait Store: Sync {
    const NAME: &'static str;

    fn with_room_for(keys: usize) -> Self;

    fn set(&self, key: &[u8], value: &[u8], ttl: Duration);

    /// The first byte of a live value.
    fn get(&self, key: &[u8]) -> Option<u8>;

    /// How many of `keys` are alive, by the fastest means that the store has.
    fn get_many(&self, keys: &[Key]) -> usize {
        keys.iter().filter_map(|key| self.get(key)).count()
    }
}

pub struct Ebbtide(ebbtide::Db);

impl Store for Ebbtide {
    const NAME: &'static str = "ebbtide";

    fn with_room_for(_: usize) -> Self {
        Self(ebbtide::Keyspace::builder().build().unwrap().db(0).unwrap())
    }

    fn set(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.0.set_with_ttl(key, value, ttl).unwrap();
    }

    fn get(&self, key: &[u8]) -> Option<u8> {
        self.0.read(key, |value| value[0]).unwrap()
    }

    fn get_many(&self, keys: &[Key]) -> usize {
        let mut alive = 0;
        self.0.read_many(keys, |_, value| alive += usize::from(value.is_some_and(|value| value[0] != 0)));
        alive
    }
}

pub type Moka = moka::sync::Cache<OwnedKey, (OwnedValue, Duration), RandomState>;

struct OwnTtl;

impl moka::Expiry<OwnedKey, (OwnedValue, Duration)> for OwnTtl {
    fn expire_after_create(
        &self,
        _: &OwnedKey,
        value: &(OwnedValue, Duration),
        _: Instant,
    ) -> Option<Duration> {
        Some(value.1)
    }

    fn expire_after_update(
        &self,
        _: &OwnedKey,
        value: &(OwnedValue, Duration),
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(value.1)
    }
}

impl Store for Moka {
    const NAME: &'static str = "moka";

    fn with_room_for(keys: usize) -> Self {
        moka::sync::Cache::builder()
            .initial_capacity(keys)
            .expire_after(OwnTtl)
            .build_with_hasher(RandomState::default())
    }

    fn set(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.insert(OwnedKey::from_slice(key), (OwnedValue::from_slice(value), ttl));
    }

    fn get(&self, key: &[u8]) -> Option<u8> {
        self.get(key).map(|(value, _)| value[0])
    }
}

#[derive(Clone)]
pub struct Timed {
    value: OwnedValue,
    deadline: Instant,
}

impl Timed {
    fn new(value: &[u8], ttl: Duration) -> Self {
        Self { value: OwnedValue::from_slice(value), deadline: Instant::now() + ttl }
    }

    fn at(&self, now: Instant) -> Option<u8> {
        (now <= self.deadline).then(|| self.value[0])
    }
}

/// A map without expiry of its own.
pub trait Map: Sync {
    const NAME: &'static str;

    fn with_room_for(keys: usize) -> Self;

    fn put(&self, key: OwnedKey, timed: Timed);

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8>;

    fn count_alive(&self, keys: &[Key], now: Instant) -> usize {
        keys.iter().filter_map(|key| self.first_byte(key, now)).count()
    }
}

pub struct WithDeadlines<M>(M);

impl<M: Map> Store for WithDeadlines<M> {
    const NAME: &'static str = M::NAME;

    fn with_room_for(keys: usize) -> Self {
        Self(M::with_room_for(keys))
    }

    fn set(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.0.put(OwnedKey::from_slice(key), Timed::new(value, ttl));
    }

    fn get(&self, key: &[u8]) -> Option<u8> {
        self.0.first_byte(key, Instant::now())
    }

    fn get_many(&self, keys: &[Key]) -> usize {
        self.0.count_alive(keys, Instant::now())
    }
}

pub type DashMap = dashmap::DashMap<OwnedKey, Timed, RandomState>;

impl Map for DashMap {
    const NAME: &'static str = "dashmap";

    fn with_room_for(keys: usize) -> Self {
        Self::with_capacity_and_hasher(keys, RandomState::default())
    }

    fn put(&self, key: OwnedKey, timed: Timed) {
        self.insert(key, timed);
    }

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8> {
        self.get(key)?.at(now)
    }
}

pub type Papaya = papaya::HashMap<OwnedKey, Timed, RandomState>;

impl Map for Papaya {
    const NAME: &'static str = "papaya";

    fn with_room_for(keys: usize) -> Self {
        Self::with_capacity_and_hasher(keys, RandomState::default())
    }

    fn put(&self, key: OwnedKey, timed: Timed) {
        self.pin().insert(key, timed);
    }

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8> {
        self.pin().get(key)?.at(now)
    }

    fn count_alive(&self, keys: &[Key], now: Instant) -> usize {
        let pinned = self.pin();
        keys.iter().filter_map(|key| pinned.get(key.as_slice())?.at(now)).count()
    }
}

pub type QuickCache = quick_cache::sync::Cache<OwnedKey, Timed, quick_cache::UnitWeighter, RandomState>;

impl Map for QuickCache {
    const NAME: &'static str = "quick_cache";

    fn with_room_for(keys: usize) -> Self {
        // Twice the room, so that no shard fills up and evicts.
        Self::with(
            keys,
            2 * keys as u64,
            quick_cache::UnitWeighter,
            RandomState::default(),
            Default::default(),
        )
    }

    fn put(&self, key: OwnedKey, timed: Timed) {
        self.insert(key, timed);
    }

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8> {
        self.get(key)?.at(now)
    }
}
