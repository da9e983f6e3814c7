//! A Lua state that scripts can neither leave nor change. `sandbox.lua` holds the half that is written in
//! Lua.

use mlua::chunk::ChunkMode;
use mlua::{Function, HookTriggers, Lua, LuaOptions, LuaString, Result, StdLib, Table, Value, VmState};

use super::error::{self, caught};
use super::heap::Heap;
use super::library;
use super::run::{RUN, checkpoint};

/// Instructions between two looks at whether the script is overdue or killed.
const INSTRUCTIONS_PER_CHECKPOINT: u32 = 1_000;

pub(super) struct Sandbox {
    pub(super) lua: Lua,
    environment: Table,
    /// Takes a script, its keys and its arguments. Returns whether it succeeded, and its result.
    pub(super) runner: Function,
}

impl Sandbox {
    pub(super) fn new() -> Result<Self> {
        let lua =
            Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS, LuaOptions::new())?;
        let (environment, runner) = lua.load(include_str!("sandbox.lua")).set_name("=sandbox").call((
            library::all(&lua)?,
            lua.create_function(caught)?,
            lua.create_function(|_, ()| checkpoint())?,
            lua.create_function(record_failure)?,
            lua.create_function(load_string)?,
        ))?;
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECKPOINT);
        lua.set_global_hook(triggers, |_, _| checkpoint().map(|()| VmState::Continue))?;
        Ok(Self { lua, environment, runner })
    }

    pub(super) fn compile(&self, source: &[u8]) -> Result<Function> {
        compile(&self.lua, source, error::SCRIPT_SOURCE, self.environment.clone())
    }
}

/// Text only: Lua trusts bytecode, which can therefore reach any memory.
fn compile(lua: &Lua, source: &[u8], name: &str, environment: Table) -> Result<Function> {
    lua.load(source).set_mode(ChunkMode::Text).set_name(name).set_environment(environment).into_function()
}

fn load_string(
    lua: &Lua,
    (source, name, environment): (LuaString, LuaString, Table),
) -> Result<(Option<Function>, Option<String>)> {
    let name = name.to_string_lossy();
    let name = name.split('\0').next().unwrap_or_default();
    Ok(match compile(lua, &source.as_bytes(), name, environment) {
        Ok(function) => (Some(function), None),
        Err(failure) => (None, Some(error::message(&failure))),
    })
}

fn record_failure(lua: &Lua, raised: Value) -> Result<()> {
    let _unlimited = Heap::enter(lua);
    let text = error::describe(lua, raised)?;
    RUN.with(|run| run.failure = Some(text));
    Ok(())
}
