//! Lua 5.1 scripts.
//!
//! Each request thread has an interpreter, and all share one cache of sources. Both are used only inside an
//! exclusive transaction, which makes a script atomic whatever keys it touches, and means that nobody ever
//! waits for the cache's lock.
//!
//! [`commands`] admits a script and [`host`] runs the commands that it calls. [`engine`] and the rest know
//! Lua and the wire format, but nothing of the server.

pub(super) mod busy;
mod cache;
pub(super) mod commands;
mod engine;
mod error;
mod from_resp;
mod heap;
mod host;
mod library;
mod run;
mod sandbox;
mod shebang;
mod to_resp;

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use self::cache::Cache;
use self::engine::Engine;

/// The deepest nesting of tables that is converted to or from any format. Conversion recurses.
const MAX_NESTING: usize = 1_000;
/// The stack of a thread that runs scripts: room for [`MAX_NESTING`] below Lua's 200 nested calls,
/// unoptimised.
pub(super) const STACK_BYTES: usize = 16 << 20;

thread_local! {
    /// Made when first needed. One that could move between threads would take a lock for every value it
    /// handles.
    static ENGINE: RefCell<Option<Engine>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(super) struct Scripts {
    cache: Mutex<Cache>,
    overdue: Mutex<Option<busy::Overdue>>,
    /// These are kept apart, so that INFO need not wait for a script.
    cached: AtomicUsize,
    used_bytes: AtomicUsize,
}

impl Scripts {
    /// Call only inside an exclusive transaction.
    fn with_engine<R>(&self, work: impl FnOnce(&mut Engine, &mut Cache) -> R) -> R {
        let mut cache = self.cache.lock();
        ENGINE.with_borrow_mut(|engine| {
            let used_before = engine.as_ref().map_or(0, Engine::used_bytes);
            let engine = engine.get_or_insert_with(Engine::new);
            engine.follow(&cache);
            let result = work(engine, &mut cache);
            self.cached.store(cache.len(), Relaxed);
            self.used_bytes
                .store(self.used_bytes().saturating_sub(used_before) + engine.used_bytes(), Relaxed);
            result
        })
    }

    pub(super) fn cached(&self) -> usize {
        self.cached.load(Relaxed)
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }
}
