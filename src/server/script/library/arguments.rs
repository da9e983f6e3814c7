//! The arguments of a library function, numbered from one and checked as Lua's own functions check theirs.

use std::fmt::Display;

use mlua::{BorrowedBytes, Error, Lua, Result, Value};

use crate::server::script::error::library_error;

pub(super) struct Arguments<'a> {
    pub(super) lua: &'a Lua,
    pub(super) values: Vec<Value>,
}

/// The name that Lua's `type` gives.
pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "number",
        Value::LightUserData(_) => "userdata",
        other => other.type_name(),
    }
}

impl Arguments<'_> {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    /// Nil if it was not given.
    pub(super) fn get(&self, position: usize) -> &Value {
        self.values.get(position - 1).unwrap_or(&Value::Nil)
    }

    pub(super) fn number(&self, position: usize) -> Result<f64> {
        match self.get(position) {
            Value::Integer(integer) => Ok(*integer as f64),
            Value::Number(number) => Ok(*number),
            other => self.lua.coerce_number(other.clone())?.ok_or_else(|| self.mistyped(position, "number")),
        }
    }

    pub(super) fn integer(&self, position: usize) -> Result<i64> {
        self.number(position).map(|number| number as i64)
    }

    pub(super) fn integer_or(&self, position: usize, default: i64) -> Result<i64> {
        if self.get(position).is_nil() { Ok(default) } else { self.integer(position) }
    }

    pub(super) fn bytes(&self, position: usize) -> Result<BorrowedBytes> {
        let text = self.lua.coerce_string(self.get(position).clone())?;
        text.map(|text| text.as_bytes()).ok_or_else(|| self.mistyped(position, "string"))
    }

    pub(super) fn error(&self, message: impl Display) -> Error {
        library_error(self.lua, message)
    }

    pub(super) fn bad(&self, position: usize, reason: impl Display) -> Error {
        let name = self.lua.inspect_stack(0, |frame| frame.names().name.map(String::from)).flatten();
        self.error(format_args!(
            "bad argument #{position} to '{}' ({reason})",
            name.as_deref().unwrap_or("?")
        ))
    }

    fn mistyped(&self, position: usize, expected: &str) -> Error {
        let found = self.values.get(position - 1).map_or("no value", type_name);
        self.bad(position, format_args!("{expected} expected, got {found}"))
    }
}
