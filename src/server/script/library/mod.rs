//! The libraries that scripts have beside Lua's own. Each behaves as Valkey's does, error messages included.

mod arguments;
mod bit;
mod json;
mod msgpack;
mod patterns;
mod random;
mod server;
mod structs;

use mlua::{IntoLuaMulti, Lua, MultiValue, Result, Table};

use self::arguments::Arguments;
pub(super) use self::json::JsonSettings;

/// The libraries by name. `math` and `string` hold only what replaces Lua's.
pub(super) fn all(lua: &Lua) -> Result<Table> {
    lua.create_table_from([
        ("bit", bit::library(lua)?),
        ("cjson", json::library(lua)?),
        ("cmsgpack", msgpack::library(lua)?),
        ("math", random::library(lua)?),
        ("server", server::library(lua)?),
        ("string", patterns::library(lua)?),
        ("struct", structs::library(lua)?),
    ])
}

/// A library's table, while it is being filled.
struct Library<'a> {
    lua: &'a Lua,
    table: Table,
}

impl<'a> Library<'a> {
    fn new(lua: &'a Lua) -> Result<Self> {
        Ok(Self { lua, table: lua.create_table()? })
    }

    fn define<R: IntoLuaMulti>(
        &self,
        name: &str,
        body: impl Fn(&Arguments) -> Result<R> + 'static,
    ) -> Result<()> {
        let function = self.lua.create_function(move |lua, values: MultiValue| {
            body(&Arguments { lua, values: values.into_vec() })
        })?;
        self.table.raw_set(name, function)
    }
}
