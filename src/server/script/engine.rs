//! One thread's interpreter: compiles scripts of the shared cache as it first meets them, and runs them.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::cache::{Cache, Digest, Script, weight};
use super::run::{HOST, Host, RUN, Run};
use super::sandbox::{self, ARGV_NAME, ENVIRONMENT, FUNCTIONS, GLOBALS, HANDLER, KEYS_NAME};
use super::{error, shebang, to_resp};
use crate::command::{Outcome, Refusal};
use crate::raw::lua::{Error, Lua, Result, Slot, Stack};
use crate::resp::Reply;

pub(super) const NO_SCRIPT: Refusal = Refusal::new("NOSCRIPT No matching script.");
const CACHE_FULL: Refusal =
    Refusal::new("OOM the script cache is full: use SCRIPT FLUSH or raise lua-memory-limit");

/// Lua collects only while it allocates, so a script that leaves this much behind is followed by a
/// collection.
const GARBAGE_WORTH_COLLECTING_BYTES: usize = 16 << 20;
/// The sources in the cache may take this fraction of the memory limit, which leaves scripts room to run.
const SOURCE_SHARE_OF_MEMORY: usize = 4;

/// How a request says which script it means.
#[derive(Clone, Copy)]
pub(super) enum Name<'a> {
    Digest(&'a Digest),
    Source(&'a [u8]),
}

pub(super) struct Compiled {
    pub(super) script: Arc<Script>,
    /// Of its function, in [`FUNCTIONS`].
    position: usize,
}

pub(super) struct Engine {
    lua: Lua,
    /// May still hold scripts that have left the cache.
    by_digest: HashMap<Digest, Rc<Compiled>>,
    /// The same ones. This hash is several times as quick as SHA-1.
    by_source: HashMap<Arc<[u8]>, Rc<Compiled>>,
    free_positions: Vec<usize>,
    compiled_weight: usize,
    run: Run,
    used_after_collection_bytes: usize,
    /// What it counts for in the server's total.
    pub(super) reported_bytes: usize,
}

/// One call of a script.
pub(super) struct Invocation<'a> {
    pub(super) compiled: &'a Compiled,
    pub(super) keys: &'a [&'a [u8]],
    pub(super) arguments: &'a [&'a [u8]],
    pub(super) memory_limit_bytes: usize,
}

impl Engine {
    pub(super) fn new() -> Self {
        Self {
            lua: sandbox::new().expect("the sandbox's own code is valid"),
            by_digest: HashMap::new(),
            by_source: HashMap::new(),
            free_positions: Vec::new(),
            compiled_weight: 0,
            run: Run::new(),
            used_after_collection_bytes: 0,
            reported_bytes: 0,
        }
    }

    pub(super) fn restart(&mut self) {
        *self = Engine { reported_bytes: self.reported_bytes, ..Engine::new() };
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.lua.used_bytes()
    }

    /// The script, if it is compiled and still cached.
    #[inline]
    pub(super) fn find(&self, name: Name) -> Option<Rc<Compiled>> {
        let compiled = match name {
            Name::Digest(digest) => self.by_digest.get(digest),
            Name::Source(source) => self.by_source.get(source),
        };
        compiled.filter(|compiled| compiled.script.is_cached()).cloned()
    }

    /// Drops the code of scripts that have left the cache, once there is enough of it.
    pub(super) fn follow(&mut self, cache: &Cache) {
        if self.compiled_weight > cache.weight() + cache.weight() / 2 {
            let gone = self.by_digest.values().filter(|compiled| !compiled.script.is_cached());
            let gone: Vec<Digest> = gone.map(|compiled| compiled.script.digest).collect();
            gone.iter().for_each(|digest| self.forget(digest));
        }
    }

    fn forget(&mut self, digest: &Digest) {
        let Some(compiled) = self.by_digest.remove(digest) else { return };
        self.by_source.remove(&compiled.script.source);
        self.compiled_weight -= weight(&compiled.script.source);
        self.free_positions.push(compiled.position);
        // Should this fail, the function stays until its position is used again.
        _ = self.lua.with(usize::MAX, |stack| {
            stack.push(false)?;
            stack.set_element(FUNCTIONS, compiled.position)
        });
    }

    /// Compiles a script unless it has been. A source that is new is added to the cache, if it compiles.
    pub(super) fn prepare(
        &mut self,
        cache: &mut Cache,
        name: Name,
        memory_limit_bytes: usize,
    ) -> Outcome<Rc<Compiled>> {
        if let Some(compiled) = self.find(name) {
            return Ok(compiled);
        }
        let digest = match name {
            Name::Digest(digest) => *digest,
            Name::Source(source) => Digest::of(source),
        };
        self.forget(&digest);
        let compiled = match (cache.get(&digest), name) {
            (Some(script), _) => {
                let position = self.compile(shebang::split(&script.source)?.1, memory_limit_bytes)?;
                Compiled { script: Arc::clone(script), position }
            }
            (None, Name::Digest(_)) => return Err(NO_SCRIPT),
            (None, Name::Source(source)) => {
                let (flags, code) = shebang::split(source)?;
                make_room(cache, weight(source), memory_limit_bytes)?;
                let position = self.compile(code, memory_limit_bytes)?;
                let script = Arc::new(Script::new(digest, source, flags, code));
                cache.insert(Arc::clone(&script));
                Compiled { script, position }
            }
        };
        let compiled = Rc::new(compiled);
        self.compiled_weight += weight(&compiled.script.source);
        self.by_source.insert(Arc::clone(&compiled.script.source), Rc::clone(&compiled));
        self.by_digest.insert(digest, Rc::clone(&compiled));
        Ok(compiled)
    }

    /// Returns the function's position.
    fn compile(&mut self, code: &[u8], memory_limit_bytes: usize) -> Outcome<usize> {
        let position = self.free_positions.last().copied().unwrap_or(self.by_digest.len() + 1);
        let outcome = self.lua.with(memory_limit_bytes, |stack| {
            stack.compile(code, error::SCRIPT_SOURCE.as_bytes(), ENVIRONMENT)?;
            stack.set_element(FUNCTIONS, position)
        });
        self.tidy(memory_limit_bytes);
        outcome.map_err(|failure| {
            format!("ERR Error compiling script (new function): {}", String::from_utf8_lossy(failure.text()))
        })?;
        self.free_positions.pop();
        Ok(position)
    }

    /// If the script fails, part of its result may have been written.
    pub(super) fn run(&mut self, call: &Invocation, host: &mut dyn Host, reply: &mut Reply) -> Outcome {
        let Engine { lua, run, .. } = self;
        run.reset();
        let outcome = HOST.set(host, || {
            RUN.set(run, || lua.with(call.memory_limit_bytes, |stack| execute(stack, call, reply)))
        });
        run.reply.clear();
        let outcome = outcome.map_err(|failure| {
            let text = match failure {
                // Lua calls the handler for anything else.
                Error::Thrown => {
                    run.failure.take().unwrap_or_else(|| error::reply_text(&Error::out_of_memory()))
                }
                other => error::reply_text(&other),
            };
            String::from_utf8_lossy(&text).into_owned().into()
        });
        self.tidy(call.memory_limit_bytes);
        outcome
    }

    #[inline]
    fn tidy(&mut self, memory_limit_bytes: usize) {
        let garbage = self.used_bytes().saturating_sub(self.used_after_collection_bytes);
        if garbage > GARBAGE_WORTH_COLLECTING_BYTES.min(memory_limit_bytes / 4) {
            self.collect_garbage();
        }
    }

    #[cold]
    fn collect_garbage(&mut self) {
        // The last script may have hung anything on these.
        _ = self.lua.with(usize::MAX, |stack| {
            [KEYS_NAME, ARGV_NAME].into_iter().try_for_each(|name| stack.clear_field(GLOBALS, name))
        });
        self.lua.collect_garbage();
        self.used_after_collection_bytes = self.used_bytes();
    }
}

fn make_room(cache: &mut Cache, weight: usize, memory_limit_bytes: usize) -> Outcome {
    let room = (memory_limit_bytes / SOURCE_SHARE_OF_MEMORY).checked_sub(weight).ok_or(CACHE_FULL)?;
    while cache.weight() > room {
        if !cache.evict() {
            return Err(CACHE_FULL);
        }
    }
    Ok(())
}

fn execute(stack: &mut Stack, call: &Invocation, reply: &mut Reply) -> Result<()> {
    set_words(stack, KEYS_NAME, call.keys)?;
    set_words(stack, ARGV_NAME, call.arguments)?;
    stack.push_element(FUNCTIONS, call.compiled.position)?;
    stack.call(0, Some(HANDLER))?;
    stack.read(stack.top(), |result| to_resp::write(stack, reply, result))
}

#[inline]
fn set_words(stack: &mut Stack, name: Slot, words: &[&[u8]]) -> Result<()> {
    stack.push_copy(name)?;
    let table = stack.push_table(words.len(), 0)?;
    for (&word, position) in words.iter().zip(1..) {
        stack.push(word)?;
        stack.set_element(table, position)?;
    }
    stack.set_field(GLOBALS)
}
