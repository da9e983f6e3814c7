//! Building Lua values quickly, within the memory limit.
//!
//! While a limit is set, mlua wraps each allocation in a protected call, which costs several times the
//! allocation. So Rust code that builds many values lifts the limit, and checks it itself before each value.

use mlua::{Error, Lua, Result, Table, Value};

/// What one element of a table takes.
const SLOT_BYTES: usize = 16;

pub(super) fn out_of_memory() -> Error {
    Error::MemoryError("not enough memory".to_owned())
}

/// Zero lifts the limit. Returns the previous one.
pub(super) fn set_limit(lua: &Lua, bytes: usize) -> usize {
    lua.set_memory_limit(bytes).expect("the state uses mlua's allocator")
}

/// Stands in for the allocator's limit until dropped. No script code may run meanwhile.
pub(super) struct Heap<'a> {
    lua: &'a Lua,
    limit_bytes: usize,
}

impl<'a> Heap<'a> {
    /// Call only from a function that a script has called, when the limit is set.
    pub(super) fn enter(lua: &'a Lua) -> Self {
        Self { lua, limit_bytes: set_limit(lua, 0) }
    }

    pub(super) fn reserve(&self, bytes: usize) -> Result<()> {
        if self.lua.used_memory().saturating_add(bytes) > self.limit_bytes {
            Err(out_of_memory())
        } else {
            Ok(())
        }
    }

    pub(super) fn string(&self, bytes: &[u8]) -> Result<Value> {
        self.reserve(bytes.len())?;
        self.lua.create_string(bytes).map(Value::String)
    }

    pub(super) fn table(&self, elements: usize, fields: usize) -> Result<Table> {
        self.reserve(elements.saturating_add(fields).saturating_mul(SLOT_BYTES))?;
        self.lua.create_table_with_capacity(elements, fields)
    }

    /// `{tag = value}`, which is how scripts see the kinds of reply that Lua has no type for.
    pub(super) fn tagged(&self, tag: &str, value: Value) -> Result<Value> {
        let table = self.table(0, 1)?;
        table.raw_set(tag, value)?;
        Ok(Value::Table(table))
    }
}

impl Drop for Heap<'_> {
    fn drop(&mut self) {
        set_limit(self.lua, self.limit_bytes);
    }
}
