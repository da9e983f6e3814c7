//! Ebbtide and its rivals behind one trait.
//!
//! The rivals get a fast hasher and room for every key from the start. The maps come in two forms: with boxed
//! keys and values, which like Ebbtide suits any size, and with room inline for exactly the benchmark's
//! sizes. They keep a deadline beside the value and check it against the precise clock on every read; nothing
//! ever removes their dead keys.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use smallvec::SmallVec;

pub type Key = [u8; 16];
type OwnedKey = SmallVec<[u8; 16]>;
type OwnedValue = SmallVec<[u8; 32]>;

pub trait Bytes: for<'a> From<&'a [u8]> + Borrow<[u8]> + Clone + Hash + Eq + Send + Sync {}

impl<T: for<'a> From<&'a [u8]> + Borrow<[u8]> + Clone + Hash + Eq + Send + Sync> Bytes for T {}

/// How a map holds its keys and values.
pub trait Layout {
    /// Those of dashmap, papaya and quick_cache.
    const NAMES: [&'static str; 3];
    type Key: Bytes;
    type Value: Bytes;
}

pub struct Boxed;

impl Layout for Boxed {
    const NAMES: [&'static str; 3] = ["dashmap", "papaya", "quick_cache"];
    type Key = Box<[u8]>;
    type Value = Box<[u8]>;
}

pub struct Inline;

impl Layout for Inline {
    const NAMES: [&'static str; 3] = ["inline dashmap", "inline papaya", "inline quick_cache"];
    type Key = OwnedKey;
    type Value = OwnedValue;
}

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
pub struct Timed<V> {
    value: V,
    deadline: Instant,
}

impl<V: Bytes> Timed<V> {
    fn new(value: &[u8], ttl: Duration) -> Self {
        Self { value: value.into(), deadline: Instant::now() + ttl }
    }

    fn at(&self, now: Instant) -> Option<u8> {
        (now <= self.deadline).then(|| self.value.borrow()[0])
    }
}

/// A map without expiry of its own.
pub trait Map<L>: Sync {
    const NAME: &'static str;

    fn with_room_for(keys: usize) -> Self;

    fn put(&self, key: &[u8], value: &[u8], ttl: Duration);

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8>;

    fn count_alive(&self, keys: &[Key], now: Instant) -> usize {
        keys.iter().filter_map(|key| self.first_byte(key, now)).count()
    }
}

pub struct WithDeadlines<M, L>(M, PhantomData<fn(L)>);

impl<M: Map<L>, L> Store for WithDeadlines<M, L> {
    const NAME: &'static str = M::NAME;

    fn with_room_for(keys: usize) -> Self {
        Self(M::with_room_for(keys), PhantomData)
    }

    fn set(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.0.put(key, value, ttl);
    }

    fn get(&self, key: &[u8]) -> Option<u8> {
        self.0.first_byte(key, Instant::now())
    }

    fn get_many(&self, keys: &[Key]) -> usize {
        self.0.count_alive(keys, Instant::now())
    }
}

pub type DashMap<L> = dashmap::DashMap<<L as Layout>::Key, Timed<<L as Layout>::Value>, RandomState>;

impl<L: Layout> Map<L> for DashMap<L> {
    const NAME: &'static str = L::NAMES[0];

    fn with_room_for(keys: usize) -> Self {
        Self::with_capacity_and_hasher(keys, RandomState::default())
    }

    fn put(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.insert(key.into(), Timed::new(value, ttl));
    }

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8> {
        self.get(key)?.at(now)
    }
}

pub type Papaya<L> = papaya::HashMap<<L as Layout>::Key, Timed<<L as Layout>::Value>, RandomState>;

impl<L: Layout> Map<L> for Papaya<L> {
    const NAME: &'static str = L::NAMES[1];

    fn with_room_for(keys: usize) -> Self {
        Self::with_capacity_and_hasher(keys, RandomState::default())
    }

    fn put(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.pin().insert(key.into(), Timed::new(value, ttl));
    }

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8> {
        self.pin().get(key)?.at(now)
    }

    fn count_alive(&self, keys: &[Key], now: Instant) -> usize {
        let pinned = self.pin();
        keys.iter().filter_map(|key| pinned.get(key.as_slice())?.at(now)).count()
    }
}

pub type QuickCache<L> = quick_cache::sync::Cache<
    <L as Layout>::Key,
    Timed<<L as Layout>::Value>,
    quick_cache::UnitWeighter,
    RandomState,
>;

impl<L: Layout> Map<L> for QuickCache<L> {
    const NAME: &'static str = L::NAMES[2];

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

    fn put(&self, key: &[u8], value: &[u8], ttl: Duration) {
        self.insert(key.into(), Timed::new(value, ttl));
    }

    fn first_byte(&self, key: &[u8], now: Instant) -> Option<u8> {
        self.get(key)?.at(now)
    }
}
