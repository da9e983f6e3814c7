//! A script's result as a reply.
//!
//! Tables are read without their metatables, so no script code runs here.

use std::ops::ControlFlow::Continue;

use super::MAX_NESTING;
use super::run::{RUN, VALUE_WORK, spend};
use super::sandbox::FORM_NAMES;
use crate::raw::lua::{Error, Result, Slot, Stack, Value};
use crate::resp::Reply;

/// The fields that make a table something other than an array, in order of precedence.
const FORMS: [&str; 7] = ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"];
/// The fields of a verbatim string.
const FORMAT_NAME: Slot = FORM_NAMES + FORMS.len();
const STRING_NAME: Slot = FORMAT_NAME + 1;

/// The names that it looks for. They are made once rather than for every table.
pub(super) fn form_names() -> impl Iterator<Item = &'static str> {
    FORMS.into_iter().chain(["format", "string"])
}

/// On failure, part of the reply may have been written.
#[inline]
pub(super) fn write(stack: &Stack, reply: &mut Reply, result: Value) -> Result<()> {
    Writer { stack, start: reply.len(), reply }.value(result, 0)
}

struct Writer<'a> {
    stack: &'a Stack<'a>,
    reply: &'a mut Reply,
    start: usize,
}

/// As C converts on the machines that Valkey mostly runs on.
fn truncated(number: f64) -> i64 {
    if number.abs() < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}

impl Writer<'_> {
    fn value(&mut self, value: Value, depth: usize) -> Result<()> {
        match value {
            Value::String(text) => self.reply.bulk(text),
            Value::Number(number) => self.reply.integer(truncated(number)),
            Value::Boolean(truth) if RUN.with(|run| run.reply.is_resp3()) => self.reply.boolean(truth),
            Value::Boolean(true) => self.reply.integer(1),
            Value::Table(table) => self.table(table, depth + 1)?,
            _ => self.reply.null(),
        }
        self.stack.check_buffer(self.reply.len() - self.start)
    }

    fn table(&mut self, table: Slot, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(Error::table("ERR reached lua stack limit"));
        }
        let stack = self.stack;
        for (form, name) in FORMS.into_iter().zip(FORM_NAMES..) {
            if stack.field(table, name, |field| Ok(field.is_true() && self.form(form, field, depth)?))? {
                return spend(VALUE_WORK);
            }
        }
        // An array ends at its first nil, which Lua's own length does not find.
        let (header, mut len) = (self.reply.mark(), 0);
        while stack.element(table, len + 1, |element| match element {
            Value::Nil => Ok(false),
            element => self.value(element, depth).map(|()| true),
        })? {
            len += 1;
        }
        self.reply.insert(header, |reply| reply.array(len));
        spend((len + 1) * VALUE_WORK)
    }

    /// Writes the reply, or returns false if the field has the wrong type.
    fn form(&mut self, form: &str, field: Value, depth: usize) -> Result<bool> {
        match (form, field) {
            ("err", Value::String(text)) => self.reply.error(text),
            ("ok", Value::String(text)) => self.reply.status(text),
            ("double", Value::Number(number)) => self.reply.double(number),
            ("big_number", Value::String(text)) => self.reply.big_number(text),
            ("verbatim_string", Value::Table(table)) => return self.verbatim(table),
            ("map" | "set", Value::Table(table)) => self.pairs(table, form == "map", depth)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn verbatim(&mut self, table: Slot) -> Result<bool> {
        self.stack.field(table, FORMAT_NAME, |format| {
            self.stack.field(table, STRING_NAME, |text| {
                let (Value::String(format), Value::String(text)) = (format, text) else { return Ok(false) };
                self.reply.verbatim_as(std::array::from_fn(|at| *format.get(at).unwrap_or(&b' ')), text);
                Ok(true)
            })
        })
    }

    fn pairs(&mut self, table: Slot, is_map: bool, depth: usize) -> Result<()> {
        let (stack, header, mut len) = (self.stack, self.reply.mark(), 0);
        stack.for_each(table, |key, value| {
            len += 1;
            self.value(key, depth)?;
            if is_map {
                self.value(value, depth)?;
            }
            spend(VALUE_WORK).map(Continue)
        })?;
        self.reply.insert(header, |reply| if is_map { reply.map(len) } else { reply.set(len) });
        Ok(())
    }
}
