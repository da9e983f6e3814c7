//! What all of the server's threads share.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
use dashmap::DashMap;
use parking_lot::Mutex;

use super::audience::Audience;
use super::dispatch::access;
use super::dispatch::pause::Pause;
use super::flags::{ServerFlags, SharedFlags};
use super::net::buffered::Buffered;
use super::observe::Observations;
use super::persistence::{Lifecycle, storage};
use super::replication::{self, Replication};
use super::script::Scripts;
use super::session::client::Client;
use crate::config::Config;
use crate::keyspace::{Engine, KeyHasher, Modes};
use crate::persistence::{Persistence, RealDisk};
use crate::{Builder, Keyspace};

pub(super) struct Server {
    pub(super) engine: Arc<Engine>,
    /// Keeps the engine's threads running.
    _keyspace: Keyspace,
    config: Mutex<Arc<Config>>,
    /// Lets request threads keep their own copy of `config` without touching its lock.
    config_version: CachePadded<AtomicU64>,
    pub(super) audience: Arc<Audience>,
    pub(super) pause: Pause,
    pub(super) persistence: Persistence,
    pub(super) lifecycle: Lifecycle,
    pub(super) scripts: Scripts,
    pub(super) flags: SharedFlags,
    pub(super) buffered: Arc<Buffered>,
    pub(super) observed: Observations,
    pub(super) threads: usize,
    /// One for each request thread, once they have started.
    pub(super) mailboxes: std::sync::OnceLock<Vec<Arc<super::net::mailbox::Mailbox>>>,
    pub(super) replication: Replication,
    last_client_id: AtomicU64,
    pub(super) clients: DashMap<u64, Arc<Client>>,
    stop_requested: AtomicBool,
    main_thread: mio::Waker,
}

impl Server {
    pub(super) fn new(mut config: Config, main_thread: mio::Waker) -> anyhow::Result<Server> {
        let mut builder = Keyspace::builder().databases(config.databases);
        if let Some(shards) = config.shards {
            builder = builder.shards(shards);
        }
        if let Some(limit) = memory_limit(&config) {
            builder = builder.max_memory(limit, config.maxmemory_policy);
        }
        if config.cluster_enabled {
            anyhow::ensure!(config.replicaof.is_none(), "replicaof is not allowed with cluster-enabled yes");
            let mut hasher = KeyHasher::random().map_err(anyhow::Error::msg)?;
            hasher.by_slot = true;
            builder = builder.databases(1).hasher(hasher);
        }
        if let Some(feed) = super::feed::settings(&config) {
            builder = builder.expiry_feed(feed);
        }
        let keyspace = builder.build()?;
        keyspace.engine().switch(Modes::TRACK_RECENCY, true);
        let threads = config
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
        access::fit_maxclients(&mut config, threads);
        let audience = Arc::new(Audience::new(keyspace.engine().shards()));
        keyspace.engine().set_observer(audience.clone());
        let persistence = Persistence::start(keyspace.engine(), Arc::new(RealDisk), storage(&config))?;
        let server = Server {
            audience,
            pause: Pause::default(),
            replication: Replication::new(persistence.log()),
            persistence,
            lifecycle: Lifecycle::default(),
            scripts: Scripts::default(),
            engine: Arc::clone(keyspace.engine()),
            _keyspace: keyspace,
            threads,
            config: Mutex::new(Arc::new(config)),
            config_version: CachePadded::default(),
            mailboxes: Default::default(),
            flags: SharedFlags::default(),
            buffered: Arc::default(),
            observed: Observations::new(),
            last_client_id: AtomicU64::new(0),
            clients: DashMap::new(),
            stop_requested: AtomicBool::new(false),
            main_thread,
        };
        server.flags.set(ServerFlags::LOADING, true);
        server.apply(&server.config());
        Ok(server)
    }

    pub(super) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.config.lock())
    }

    #[inline]
    pub(super) fn config_version(&self) -> u64 {
        self.config_version.load(SeqCst)
    }

    /// Changes the settings, one change at a time, unless `change` fails.
    pub(super) fn reconfigure<E>(&self, change: impl FnOnce(&Config) -> Result<Config, E>) -> Result<(), E> {
        let mut config = self.config.lock();
        *config = Arc::new(change(&config)?);
        self.apply(&config);
        self.refresh_workers();
        Ok(())
    }

    /// Has each request thread take a new copy of the settings before its next batch.
    pub(super) fn refresh_workers(&self) {
        self.config_version.fetch_add(1, SeqCst);
    }

    /// Tells the parts that do not read the settings as they go.
    fn apply(&self, config: &Config) {
        self.engine
            .schedule
            .set_sweepers(config.expire_threads.unwrap_or_else(Builder::default_expire_threads));
        self.engine.schedule.set_budget_percent(config.expire_budget);
        self.engine.memory.samples.store(config.maxmemory_samples, SeqCst);
        self.engine.memory.lfu_log_factor.store(config.lfu_log_factor, SeqCst);
        self.engine.memory.lfu_decay_minutes.store(config.lfu_decay_time, SeqCst);
        self.engine.set_memory_limit(memory_limit(config), config.maxmemory_policy);
        self.flags.set(ServerFlags::CLUSTER, config.cluster_enabled);
        self.observed.configure(config);
        self.persistence.configure(storage(config));
        self.audience.apply(&self.engine, config);
        replication::configure(self, config);
    }

    /// From 1.
    pub(super) fn next_client_id(&self) -> u64 {
        self.last_client_id.fetch_add(1, SeqCst) + 1
    }

    /// Asks the main thread to stop the server.
    pub(super) fn request_stop(&self) -> io::Result<()> {
        self.stop_requested.store(true, SeqCst);
        self.main_thread.wake()
    }

    pub(super) fn forget_stop_request(&self) {
        self.stop_requested.store(false, SeqCst);
    }

    pub(super) fn is_stop_requested(&self) -> bool {
        self.stop_requested.load(SeqCst)
    }
}

fn memory_limit(config: &Config) -> Option<usize> {
    usize::try_from(config.maxmemory).ok().filter(|&bytes| bytes > 0)
}
