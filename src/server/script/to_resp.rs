//! A script's result as a reply.
//!
//! Tables are read without their metatables, so no script code runs here.

use mlua::{Lua, LuaString, Result, Table, Value};

use super::MAX_NESTING;
use super::error::reply_error;
use super::run::{RUN, check_buffer, checkpoint};
use crate::resp::{Protocol, Reply};

type Form = fn(&mut Writer, Value, usize) -> Result<bool>;

/// The fields that make a table something other than an array, in order of precedence. Each has a function
/// that writes the reply, or returns false if the field has the wrong type.
const FORMS: [(&str, Form); 7] = [
    ("err", |writer, value, _| {
        Ok(value.as_string().map(|text| writer.reply.error(&text.as_bytes()[..])).is_some())
    }),
    ("ok", |writer, value, _| {
        Ok(value.as_string().map(|text| writer.reply.status(&text.as_bytes()[..])).is_some())
    }),
    ("double", |writer, value, _| Ok(as_number(&value).map(|number| writer.reply.double(number)).is_some())),
    ("big_number", |writer, value, _| {
        Ok(value.as_string().map(|text| writer.reply.big_number(&text.as_bytes()[..])).is_some())
    }),
    ("verbatim_string", |writer, value, _| writer.verbatim(&value)),
    ("map", |writer, value, depth| writer.pairs(&value, true, depth)),
    ("set", |writer, value, depth| writer.pairs(&value, false, depth)),
];

/// The names in [`FORMS`], made once rather than for every table.
pub(super) struct FormNames(Vec<LuaString>);

impl FormNames {
    pub(super) fn new(lua: &Lua) -> Result<Self> {
        FORMS.iter().map(|(name, _)| lua.create_string(name)).collect::<Result<_>>().map(Self)
    }
}

/// On failure, part of the reply may have been written.
pub(super) fn write(reply: &mut Reply, names: &FormNames, result: &Value) -> Result<()> {
    Writer { start: reply.len(), reply, names }.value(result, 0)
}

struct Writer<'a> {
    reply: &'a mut Reply,
    names: &'a FormNames,
    start: usize,
}

fn as_number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|integer| integer as f64))
}

/// As C converts on the machines that Valkey mostly runs on.
fn truncated(number: f64) -> i64 {
    if number.abs() < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::String(text) => self.reply.bulk(&text.as_bytes()[..]),
            Value::Integer(integer) => self.reply.integer(truncated(*integer as f64)),
            Value::Number(number) => self.reply.integer(truncated(*number)),
            Value::Boolean(truth) if RUN.with(|run| run.protocol) == Protocol::Resp3 => {
                self.reply.boolean(*truth)
            }
            Value::Boolean(true) => self.reply.integer(1),
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => self.reply.null(),
        }
        check_buffer(self.reply.len() - self.start)
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        checkpoint()?;
        if depth > MAX_NESTING {
            return Err(reply_error("ERR reached lua stack limit"));
        }
        for (name, (_, form)) in self.names.0.iter().zip(FORMS) {
            let field: Value = table.raw_get(name)?;
            if !field.is_nil() && form(self, field, depth)? {
                return Ok(());
            }
        }
        // An array ends at its first nil, which Lua's own length does not find.
        let header = self.reply.mark();
        let mut len = 0;
        loop {
            let element: Value = table.raw_get(len + 1)?;
            if element.is_nil() {
                break;
            }
            self.value(&element, depth)?;
            len += 1;
        }
        self.reply.insert(header, |reply| reply.array(len));
        Ok(())
    }

    fn verbatim(&mut self, value: &Value) -> Result<bool> {
        let Value::Table(table) = value else { return Ok(false) };
        let (Value::String(format), Value::String(text)) =
            (table.raw_get("format")?, table.raw_get("string")?)
        else {
            return Ok(false);
        };
        let format = format.as_bytes();
        self.reply.verbatim_as(std::array::from_fn(|at| *format.get(at).unwrap_or(&b' ')), text.as_bytes());
        Ok(true)
    }

    fn pairs(&mut self, value: &Value, is_map: bool, depth: usize) -> Result<bool> {
        let Value::Table(table) = value else { return Ok(false) };
        let len = table.pairs::<bool, bool>().count();
        if is_map {
            self.reply.map(len)
        } else {
            self.reply.set(len)
        }
        for pair in table.pairs::<Value, Value>() {
            let (key, value) = pair?;
            self.value(&key, depth)?;
            if is_map {
                self.value(&value, depth)?;
            }
        }
        Ok(true)
    }
}
