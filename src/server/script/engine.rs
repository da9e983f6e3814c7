//! The interpreter with its scripts: compiles, caches and runs them, one at a time.
//!
//! Lua's memory limit is set only while it compiles or runs a script.

use std::mem;

use mlua::{LuaString, Value};

use super::cache::{Cache, Digest, Script};
use super::heap::{out_of_memory, set_limit};
use super::run::{HOST, Host, RUN, Run};
use super::sandbox::Sandbox;
use super::to_resp::{self, FormNames};
use super::{error, shebang};
use crate::command::{Outcome, Refusal};
use crate::resp::Reply;

/// Lua collects only while it allocates, so a script that leaves this much behind is followed by a collection.
const GARBAGE_WORTH_COLLECTING_BYTES: usize = 16 << 20;
/// The sources in the cache may take this fraction of the memory limit, which leaves scripts room to run.
const SOURCE_SHARE_OF_MEMORY: usize = 4;

pub(super) struct Engine {
    sandbox: Sandbox,
    form_names: FormNames,
    pub(super) cache: Cache,
    reply_buffer: Reply,
    used_after_collection_bytes: usize,
}

/// One call of a script.
pub(super) struct Invocation<'a> {
    pub(super) digest: Digest,
    pub(super) keys: &'a [&'a [u8]],
    pub(super) arguments: &'a [&'a [u8]],
    pub(super) memory_limit_bytes: usize,
}

impl Engine {
    pub(super) fn new() -> Self {
        let sandbox = Sandbox::new().expect("the sandbox's own code is valid");
        let form_names = FormNames::new(&sandbox.lua).expect("no memory limit is set");
        Self {
            sandbox,
            form_names,
            cache: Cache::default(),
            reply_buffer: Reply::default(),
            used_after_collection_bytes: 0,
        }
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.sandbox.lua.used_memory()
    }

    /// Compiles a script into the cache, unless it is there.
    pub(super) fn load(&mut self, source: &[u8], memory_limit_bytes: usize) -> Outcome<Digest> {
        let digest = Digest::of(source);
        if self.cache.get(&digest).is_some() {
            return Ok(digest);
        }
        let (flags, code) = shebang::split(source)?;
        let room = (memory_limit_bytes / SOURCE_SHARE_OF_MEMORY).checked_sub(source.len());
        while room.is_none_or(|room| self.cache.source_bytes() > room) {
            if room.is_none() || !self.cache.evict() {
                return Err(Refusal::new(
                    "OOM the script cache is full: use SCRIPT FLUSH or raise lua-memory-limit",
                ));
            }
        }
        set_limit(&self.sandbox.lua, memory_limit_bytes);
        let compiled = self.sandbox.compile(code);
        set_limit(&self.sandbox.lua, 0);
        self.tidy(memory_limit_bytes);
        let function = compiled.map_err(|failure| {
            format!("ERR Error compiling script (new function): {}", error::message(&failure))
        })?;
        self.cache.insert(digest, Script { source: source.into(), flags, function });
        Ok(digest)
    }

    /// Runs a script that is in the cache. If it fails, part of its result may have been written.
    pub(super) fn run(&mut self, call: &Invocation, host: &mut dyn Host, reply: &mut Reply) -> Outcome {
        let mut run = Run::new(call.memory_limit_bytes, mem::take(&mut self.reply_buffer));
        let outcome = HOST.set(host, || RUN.set(&mut run, || self.execute(call, reply)));
        self.reply_buffer = run.reply;
        self.tidy(call.memory_limit_bytes);
        outcome.map_err(|failure| {
            let text = run.failure.unwrap_or_else(|| error::reply_text(&failure));
            String::from_utf8_lossy(&text).into_owned().into()
        })
    }

    fn execute(&mut self, call: &Invocation, reply: &mut Reply) -> mlua::Result<()> {
        let script = self.cache.get(&call.digest).expect("the caller has looked the script up");
        let lua = &self.sandbox.lua;
        let input_bytes = call.keys.iter().chain(call.arguments).map(|word| word.len() + size_of::<Value>());
        if lua.used_memory() + input_bytes.sum::<usize>() > call.memory_limit_bytes {
            return Err(out_of_memory());
        }
        let keys = lua.create_sequence_from(call.keys.iter().map(LuaString::wrap))?;
        let arguments = lua.create_sequence_from(call.arguments.iter().map(LuaString::wrap))?;
        set_limit(lua, call.memory_limit_bytes);
        let returned = self.sandbox.runner.call((&script.function, keys, arguments));
        set_limit(lua, 0);
        match returned? {
            (true, result) => to_resp::write(reply, &self.form_names, &result),
            // Any other error has been described to the run by now.
            (false, _) => Err(out_of_memory()),
        }
    }

    fn tidy(&mut self, memory_limit_bytes: usize) {
        let garbage = self.used_bytes().saturating_sub(self.used_after_collection_bytes);
        if garbage > GARBAGE_WORTH_COLLECTING_BYTES.min(memory_limit_bytes / 4) {
            self.sandbox.lua.gc_collect().expect("scripts cannot make finalizers");
            self.used_after_collection_bytes = self.used_bytes();
        }
    }
}
