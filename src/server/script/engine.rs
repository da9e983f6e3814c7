//! One thread's interpreter: compiles scripts of the shared cache as it first meets them, and runs them.
//!
//! Lua's memory limit is set only while it compiles or runs a script.

use std::collections::HashMap;
use std::mem;

use mlua::{Function, LuaString, Value};

use super::cache::{Cache, Digest, Script, weight};
use super::heap::{out_of_memory, set_limit};
use super::run::{HOST, Host, RUN, Run};
use super::sandbox::Sandbox;
use super::to_resp::{self, FormNames};
use super::{error, shebang};
use crate::command::{Outcome, Refusal};
use crate::resp::Reply;

/// Lua collects only while it allocates, so a script that leaves this much behind is followed by a
/// collection.
const GARBAGE_WORTH_COLLECTING_BYTES: usize = 16 << 20;
/// The sources in the cache may take this fraction of the memory limit, which leaves scripts room to run.
const SOURCE_SHARE_OF_MEMORY: usize = 4;

pub(super) struct Engine {
    sandbox: Sandbox,
    form_names: FormNames,
    /// May still hold scripts that have left the cache.
    compiled: HashMap<Digest, Function>,
    compiled_weight: usize,
    reply_buffer: Reply,
    used_after_collection_bytes: usize,
}

/// One call of a script.
pub(super) struct Invocation<'a> {
    pub(super) digest: Digest,
    pub(super) script: &'a Script,
    pub(super) keys: &'a [&'a [u8]],
    pub(super) arguments: &'a [&'a [u8]],
    pub(super) memory_limit_bytes: usize,
}

impl Engine {
    pub(super) fn new() -> Self {
        let sandbox = Sandbox::new().expect("the sandbox's own code is valid");
        Self {
            form_names: FormNames::new(&sandbox.lua).expect("no memory limit is set"),
            sandbox,
            compiled: HashMap::new(),
            compiled_weight: 0,
            reply_buffer: Reply::default(),
            used_after_collection_bytes: 0,
        }
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.sandbox.lua.used_memory()
    }

    /// Drops the code of scripts that have left the cache, once there is enough of it.
    pub(super) fn follow(&mut self, cache: &Cache) {
        if self.compiled_weight > cache.weight() + cache.weight() / 2 {
            self.compiled.retain(|digest, _| cache.peek(digest).is_some());
            let kept = self.compiled.keys().filter_map(|digest| cache.peek(digest));
            self.compiled_weight = kept.map(|script| weight(&script.source)).sum();
        }
    }

    /// Adds a script to the cache, unless it is there or does not compile.
    pub(super) fn load(
        &mut self,
        cache: &mut Cache,
        source: &[u8],
        memory_limit_bytes: usize,
    ) -> Outcome<Digest> {
        let digest = Digest::of(source);
        if cache.peek(&digest).is_some() {
            return Ok(digest);
        }
        let (flags, _) = shebang::split(source)?;
        let room = (memory_limit_bytes / SOURCE_SHARE_OF_MEMORY).checked_sub(weight(source));
        while room.is_none_or(|room| cache.weight() > room) {
            if room.is_none() || !cache.evict() {
                return Err(Refusal::new(
                    "OOM the script cache is full: use SCRIPT FLUSH or raise lua-memory-limit",
                ));
            }
        }
        self.function(digest, source, memory_limit_bytes)?;
        cache.insert(digest, Script { source: source.into(), flags });
        Ok(digest)
    }

    fn function(&mut self, digest: Digest, source: &[u8], memory_limit_bytes: usize) -> Outcome<Function> {
        if let Some(function) = self.compiled.get(&digest) {
            return Ok(function.clone());
        }
        let (_, code) = shebang::split(source)?;
        set_limit(&self.sandbox.lua, memory_limit_bytes);
        let compiled = self.sandbox.compile(code);
        set_limit(&self.sandbox.lua, 0);
        self.tidy(memory_limit_bytes);
        let function = compiled.map_err(|failure| {
            format!("ERR Error compiling script (new function): {}", error::message(&failure))
        })?;
        self.compiled.insert(digest, function.clone());
        self.compiled_weight += weight(source);
        Ok(function)
    }

    /// If the script fails, part of its result may have been written.
    pub(super) fn run(&mut self, call: &Invocation, host: &mut dyn Host, reply: &mut Reply) -> Outcome {
        let function = self.function(call.digest, &call.script.source, call.memory_limit_bytes)?;
        let mut run = Run::new(call.memory_limit_bytes, mem::take(&mut self.reply_buffer));
        let outcome = HOST.set(host, || RUN.set(&mut run, || self.execute(&function, call, reply)));
        self.reply_buffer = run.reply;
        self.tidy(call.memory_limit_bytes);
        outcome.map_err(|failure| {
            let text = run.failure.unwrap_or_else(|| error::reply_text(&failure));
            String::from_utf8_lossy(&text).into_owned().into()
        })
    }

    fn execute(&self, function: &Function, call: &Invocation, reply: &mut Reply) -> mlua::Result<()> {
        let lua = &self.sandbox.lua;
        let input_bytes = call.keys.iter().chain(call.arguments).map(|word| word.len() + size_of::<Value>());
        if lua.used_memory() + input_bytes.sum::<usize>() > call.memory_limit_bytes {
            return Err(out_of_memory());
        }
        let keys = lua.create_sequence_from(call.keys.iter().map(LuaString::wrap))?;
        let arguments = lua.create_sequence_from(call.arguments.iter().map(LuaString::wrap))?;
        set_limit(lua, call.memory_limit_bytes);
        let returned = self.sandbox.runner.call((function, &keys, &arguments));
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
