//! Lua 5.1 scripts.
//!
//! There is one interpreter. It is used only inside an exclusive transaction, which is what makes a script atomic
//! whatever keys it touches, and means that nobody ever waits for the interpreter's own lock.
//!
//! [`commands`] admits a script and [`host`] runs the commands that it calls. [`engine`] and the rest know Lua
//! and the wire format, but nothing of the server.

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

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use self::engine::Engine;

/// The deepest nesting of tables that is converted to or from any format. Conversion recurses.
const MAX_NESTING: usize = 1_000;
/// The stack of a thread that runs scripts: room for [`MAX_NESTING`] below Lua's 200 nested calls, unoptimised.
pub(super) const STACK_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Scripts {
    /// Made when first needed.
    engine: Mutex<Option<Engine>>,
    overdue: Mutex<Option<busy::Overdue>>,
    /// Copied from the engine, so that INFO need not wait for a script.
    cached: AtomicUsize,
    used_bytes: AtomicUsize,
}

impl Scripts {
    /// Call only inside an exclusive transaction.
    fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let mut engine = self.engine.lock();
        let engine = engine.get_or_insert_with(Engine::new);
        let result = work(engine);
        self.cached.store(engine.cache.len(), Relaxed);
        self.used_bytes.store(engine.used_bytes(), Relaxed);
        result
    }

    pub(super) fn cached(&self) -> usize {
        self.cached.load(Relaxed)
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }
}
