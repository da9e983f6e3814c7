//! Lua 5.1 scripts.
//!
//! Each request thread has an interpreter, and all share one cache of sources. A script runs in an exclusive
//! transaction, which makes it atomic whatever keys it touches, unless [`confinement`] has proved that the
//! shards of its declared keys will do. A thread finds a script that it has run before without writing to
//! anything shared.
//!
//! [`commands`] admits a script and [`host`] runs the commands that it calls. [`engine`] and the rest know
//! Lua and the wire format, but nothing of the server.

pub(super) mod busy;
mod cache;
pub(super) mod commands;
mod confinement;
mod engine;
mod error;
pub(super) mod forecast;
mod from_resp;
mod host;
mod lexer;
mod library;
mod number;
mod run;
mod sandbox;
mod shebang;
mod to_resp;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use self::cache::Cache;
use self::engine::{Compiled, Engine, Name};
use crate::command::Outcome;

/// The deepest nesting of tables that is converted to or from any format. Conversion recurses.
const MAX_NESTING: usize = 1_000;
/// The stack of a thread that runs scripts: room for [`MAX_NESTING`] below Lua's 200 nested calls,
/// unoptimised.
pub(super) const STACK_BYTES: usize = 16 << 20;

/// A thread's share of `used_memory_lua` is brought up to date when it is off by this much.
const REPORT_STEP_BYTES: usize = 1 << 20;

thread_local! {
    /// Made when first needed.
    static ENGINE: RefCell<Option<Engine>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(super) struct Scripts {
    cache: Mutex<Cache>,
    overdue: Mutex<Option<busy::Overdue>>,
    /// How many scripts have entered the cache, which is the clock by which their uses are dated.
    loads: AtomicU64,
    /// These are kept apart, so that INFO need not wait for a script.
    cached: AtomicUsize,
    used_bytes: AtomicUsize,
}

impl Scripts {
    /// The script, if it is cached and this thread has compiled it.
    #[inline]
    fn find(&self, name: Name) -> Option<Rc<Compiled>> {
        // The engine is in use if an overdue script is serving its thread's other connections.
        let compiled = ENGINE.with(|engine| engine.try_borrow().ok()?.as_ref()?.find(name))?;
        compiled.script.date(self.loads.load(Relaxed));
        Some(compiled)
    }

    /// Compiles a script for this thread, and caches it if it is new.
    fn prepare(&self, name: Name, memory_limit_bytes: usize) -> Outcome<Rc<Compiled>> {
        let compiled = self.with_cache(|engine, cache| engine.prepare(cache, name, memory_limit_bytes))?;
        compiled.script.date(self.loads.load(Relaxed));
        Ok(compiled)
    }

    fn with_cache<R>(&self, work: impl FnOnce(&mut Engine, &mut Cache) -> R) -> R {
        let mut cache = self.cache.lock();
        self.with_engine(|engine| {
            engine.follow(&cache);
            let result = work(engine, &mut cache);
            self.cached.store(cache.len(), Relaxed);
            self.loads.store(cache.loads(), Relaxed);
            self.report_memory(engine);
            result
        })
    }

    /// Call only inside a transaction. None can begin while an overdue script has this thread's engine.
    #[inline]
    fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        ENGINE.with_borrow_mut(|engine| {
            let engine = engine.get_or_insert_with(Engine::new);
            let result = work(engine);
            if engine.used_bytes().abs_diff(engine.reported_bytes) > REPORT_STEP_BYTES {
                self.report_memory(engine);
            }
            result
        })
    }

    fn report_memory(&self, engine: &mut Engine) {
        let used_bytes = engine.used_bytes();
        let before = std::mem::replace(&mut engine.reported_bytes, used_bytes);
        self.used_bytes.fetch_add(used_bytes.wrapping_sub(before), Relaxed);
    }

    pub(super) fn cached(&self) -> usize {
        self.cached.load(Relaxed)
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }
}
