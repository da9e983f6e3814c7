//! Setting up a keyspace.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{fmt, io, thread};

use super::Keyspace;
use super::storage::Files;
use crate::error::BuildError;
use crate::keyspace::{
    Claim, Clock, Engine, EvictionPolicy, Expired, ExpiryFeed, KeyHasher, ListenerFn, MAX_SHARDS,
    ManualClock, Options, Threads,
};
use crate::persistence::{Disk, RealDisk, Storage};

const MAX_DATABASES: usize = 16_384;
const MAX_SWEEPERS: usize = 1024;

/// The settings of a [`Keyspace`]. The defaults follow the available cores.
///
/// ```
/// use ebbtide::{EvictionPolicy, Keyspace};
///
/// let keyspace = Keyspace::builder()
///     .expire_budget(25)
///     .max_memory(256 << 20, EvictionPolicy::AllKeysLru)
///     .build()?;
/// # Ok::<(), ebbtide::BuildError>(())
/// ```
#[must_use]
pub struct Builder {
    databases: usize,
    shards: Option<usize>,
    expire_threads: usize,
    expire_budget: u8,
    threaded: bool,
    clock: Clock,
    hasher: Option<KeyHasher>,
    listener: Option<ListenerFn>,
    feed: Option<ExpiryFeed>,
    memory_limit: Option<usize>,
    policy: EvictionPolicy,
    storage: Option<(Storage, Arc<dyn Disk>)>,
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

impl Builder {
    pub(crate) const DEFAULT_EXPIRE_BUDGET: u8 = 50;

    pub(super) fn new() -> Builder {
        Builder {
            databases: 16,
            shards: None,
            expire_threads: Builder::default_expire_threads(),
            expire_budget: Builder::DEFAULT_EXPIRE_BUDGET,
            threaded: true,
            clock: Clock::Wall,
            hasher: None,
            listener: None,
            feed: None,
            memory_limit: None,
            policy: EvictionPolicy::NoEviction,
            storage: None,
        }
    }

    pub(crate) fn default_expire_threads() -> usize {
        (cores() / 2).clamp(1, 8)
    }

    /// Each shard keeps a part-filled page for each size of entry, so a small limit calls for fewer.
    fn default_shards(&self) -> usize {
        const BYTES_PER_SHARD: usize = 4 << 20;
        (cores() * 16)
            .min(self.memory_limit.map_or(usize::MAX, |limit| limit / BYTES_PER_SHARD))
            .clamp(32, 256)
    }

    /// How many logical databases there are: 16 by default, 16,384 at most.
    pub fn databases(self, databases: usize) -> Builder {
        Builder { databases, ..self }
    }

    /// How many locks the keys are spread over, rounded up to a power of two and 4,096 at most. The default
    /// is 16 for each core, from 32 to 256.
    pub fn shards(self, shards: usize) -> Builder {
        Builder { shards: Some(shards), ..self }
    }

    /// How many sweepers share a backlog of dead keys. The default is half the cores, from 1 to 8.
    pub fn expire_threads(self, expire_threads: usize) -> Builder {
        Builder { expire_threads, ..self }
    }

    /// The percentage of its time that each sweeper may work, from 1 to 100. The default is 50.
    pub fn expire_budget(self, percent: u8) -> Builder {
        Builder { expire_budget: percent, ..self }
    }

    /// Starts no threads. Dead keys are still never seen, but those that nobody asks for stay in memory until
    /// you call [`Keyspace::sweep`].
    pub fn without_threads(self) -> Builder {
        Builder { threaded: false, ..self }
    }

    /// Takes the time from `clock` and not from the system. Background sweeps follow it within 100 ms.
    pub fn clock(self, clock: ManualClock) -> Builder {
        Builder { clock: Clock::Manual(clock), ..self }
    }

    /// Limits the memory that keys and values take. Dead keys go first, then live ones as `policy` says; when
    /// nothing more may go, writes fail with [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    pub fn max_memory(self, bytes: usize, policy: EvictionPolicy) -> Builder {
        Builder { memory_limit: Some(bytes), policy, ..self }
    }

    /// Calls `listener` once for each key that expires, outside any lock, so it may use the keyspace.
    ///
    /// It runs on a thread of its own, or [without threads](Builder::without_threads) on the thread that
    /// found the key dead, before that call returns. No event is dropped: with 65,536 waiting, sweeps pause,
    /// and with twice that each call that expires a key takes a millisecond. A panic is caught and counted in
    /// [`Stats::listener_panics`](crate::Stats::listener_panics).
    ///
    /// A listener that owns a [`Keyspace`] or [`Db`](crate::Db) keeps it alive for ever; give it a
    /// [`WeakKeyspace`](crate::WeakKeyspace).
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let (sender, expired) = std::sync::mpsc::channel();
    /// let keyspace = ebbtide::Keyspace::builder().on_expiry(move |key| drop(sender.send(key))).build()?;
    /// keyspace.db(0)?.set_with_ttl("reminder", "stretch", Duration::from_millis(5))?;
    /// assert_eq!(expired.recv()?.value(), Some(&b"stretch"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_expiry(self, listener: impl Fn(Expired) + Send + Sync + 'static) -> Builder {
        Builder { listener: Some(Box::new(listener)), ..self }
    }

    /// Appends each key and hash field that expires, with its value, to a stream in its database. Unlike a
    /// [listener's](Builder::on_expiry) events, the entries are data: they are saved with the keyspace and
    /// stay until they are acknowledged. Read them with [`Db::feed_consumer`](crate::Db::feed_consumer).
    pub fn expiry_feed(self, feed: ExpiryFeed) -> Builder {
        Builder { feed: Some(feed), ..self }
    }

    /// A hash that follows cluster slots, or a known one so that a measurement can be repeated.
    #[cfg(feature = "server")]
    pub(crate) fn hasher(self, hasher: KeyHasher) -> Builder {
        Builder { hasher: Some(hasher), ..self }
    }

    /// Keeps the keyspace in a folder, which is created if need be and locked against other users.
    /// [`Builder::build`] loads what is there. The files have two threads of their own, even
    /// [without threads](Builder::without_threads).
    ///
    /// ```
    /// use ebbtide::{AppendFsync, Keyspace, Storage};
    /// # let folder = tempfile::tempdir()?;
    /// # let folder = folder.path();
    ///
    /// let open = || Keyspace::builder().storage(Storage::log(folder).fsync(AppendFsync::Always)).build();
    /// open()?.db(0)?.set("order:7", "paid")?;
    /// assert_eq!(open()?.db(0)?.get("order:7")?.unwrap(), "paid");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn storage(self, storage: Storage) -> Builder {
        self.storage_on(Arc::new(RealDisk), storage)
    }

    pub(crate) fn storage_on(self, disk: Arc<dyn Disk>, storage: Storage) -> Builder {
        Builder { storage: Some((storage, disk)), ..self }
    }

    /// Builds the keyspace and starts its threads.
    ///
    /// # Errors
    /// If a setting is out of range, the system refuses a thread, or the files cannot be loaded.
    pub fn build(self) -> Result<Keyspace, BuildError> {
        let in_range = |setting, value: usize, max| match value {
            1.. if value <= max => Ok(value),
            _ => Err(BuildError::OutOfRange { setting, value, min: 1, max }),
        };
        let shards = in_range("shards", self.shards.unwrap_or(self.default_shards()), MAX_SHARDS)?;
        in_range("expire-budget", self.expire_budget.into(), 100)?;
        let engine = Arc::new(Engine::new(Options {
            databases: in_range("databases", self.databases, MAX_DATABASES)?,
            shards: shards.next_power_of_two(),
            clock: self.clock,
            hasher: self
                .hasher
                .map_or_else(KeyHasher::random, Ok)
                .map_err(|error| io::Error::other(error.to_string()))?,
            listener: self.listener,
            threaded: self.threaded,
        }));
        engine.schedule.set_sweepers(in_range("expire-threads", self.expire_threads, MAX_SWEEPERS)?);
        engine.schedule.set_budget_percent(self.expire_budget);
        engine.set_memory_limit(self.memory_limit, self.policy);
        if self.feed.is_some() {
            engine.lock(&Claim::exclusive()).set_feed(self.feed, crate::rdb::dump);
        }
        let files = self.storage.map(|(storage, disk)| Files::open(&engine, disk, storage)).transpose()?;
        let threads = self.threaded.then(|| Threads::start(&engine)).transpose()?;
        Ok(Keyspace::new(engine, threads, files))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Builder").field("databases", &self.databases).finish_non_exhaustive()
    }
}
