//! The libraries that scripts have beside Lua's own, and what replaces parts of those. Each behaves as
//! Valkey's does, error messages included.

mod arguments;
mod bit;
mod json;
mod msgpack;
mod patterns;
mod random;
mod server;
mod shortcuts;
mod structs;
mod tables;

pub(super) use self::arguments::Arguments;
pub(super) use self::json::JsonSettings;
pub(super) use self::tables::{PROXY_MARK, READ_ONLY, sort_plain};
use crate::raw::lua::{Native, Result, Slot, Stack, Value};

/// Adds them to Lua's own globals, from which `sandbox.lua` chooses.
pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let top = stack.top();
    for install in [
        bit::install,
        json::install,
        msgpack::install,
        patterns::install,
        random::install,
        server::install,
        shortcuts::install,
        structs::install,
        tables::install,
    ] {
        install(stack)?;
        stack.pop_to(top);
    }
    Ok(())
}

/// Pushes a table for an array of `len` values, with the room that growing to them would have given it. `#`
/// searches that room, so once the array has holes any other size would give another length than Valkey's.
#[inline]
fn push_array(stack: &mut Stack, len: usize) -> Result<Slot> {
    stack.push_table(if len == 0 { 0 } else { len.next_power_of_two() }, 0)
}

/// A library's table, while it is being filled. It is left on top of the stack.
pub(super) struct Library<'a, 'f> {
    stack: &'a mut Stack<'f>,
    table: Slot,
}

impl<'a, 'f> Library<'a, 'f> {
    pub(super) fn new(stack: &'a mut Stack<'f>) -> Result<Self> {
        Ok(Self { table: stack.push_table(0, 0)?, stack })
    }

    /// The global of this name, which is made if there is none.
    fn open(stack: &'a mut Stack<'f>, name: &str) -> Result<Self> {
        let globals = stack.push_globals()?;
        let mut table = stack.push_field(globals, name)?;
        if stack.read(table, |value| value == Value::Nil) {
            table = stack.push_table(0, 0)?;
            stack.set(globals, name, Value::Table(table))?;
        }
        Ok(Self { stack, table })
    }

    pub(super) fn set<'v>(&mut self, name: &str, value: impl Into<Value<'v>>) -> Result<()> {
        self.stack.set(self.table, name, value)
    }

    pub(super) fn define(&mut self, name: &str, native: Native) -> Result<()> {
        self.define_with(name, native, &[])
    }

    fn define_with(&mut self, name: &str, native: Native, upvalues: &[Value]) -> Result<()> {
        self.stack.push(name)?;
        upvalues.iter().try_for_each(|&upvalue| self.stack.push(upvalue))?;
        self.stack.push_native(native, upvalues.len())?;
        self.stack.set_field(self.table)
    }

    /// Puts `native` in front of one of Lua's functions, to which it may leave any call.
    fn refine(&mut self, name: &str, native: Native) -> Result<()> {
        self.stack.push(name)?;
        self.stack.push_field(self.table, name)?;
        self.stack.push_refinement(native)?;
        self.stack.set_field(self.table)
    }
}
