//! Lua values to JSON.

use std::ops::ControlFlow::{Break, Continue};

use super::{InvalidNumbers, JsonSettings};
use crate::raw::lua::{Error, Result, Slot, Stack, Value};
use crate::server::script::MAX_NESTING;
use crate::server::script::number::{as_integer, push_significant};
use crate::server::script::run::{VALUE_WORK, spend};

pub(super) fn encode(stack: &mut Stack, settings: &JsonSettings) -> Result<()> {
    let mut out = Vec::with_capacity(512);
    Encoder { stack, settings, out: &mut out }.value(stack.argument(1), 1)?;
    stack.push(&out[..])
}

struct Encoder<'a> {
    stack: &'a Stack<'a>,
    settings: &'a JsonSettings,
    out: &'a mut Vec<u8>,
}

fn refuse(value: Value, reason: &str) -> Error {
    Error::located(format_args!("Cannot serialise {}: {reason}", value.type_name()))
}

impl Encoder<'_> {
    fn value(&mut self, value: Value, depth: usize) -> Result<()> {
        self.stack.check_buffer(self.out.len())?;
        spend(VALUE_WORK + if let Value::String(text) = value { text.len() } else { 0 })?;
        match value {
            Value::Nil | Value::Null => self.out.extend_from_slice(b"null"),
            Value::Boolean(truth) => self.out.extend_from_slice(if truth { b"true" } else { b"false" }),
            Value::Number(number) => self.number(number)?,
            Value::String(text) => push_string(self.out, text),
            Value::Table(table) => self.table(table, depth)?,
            other => return Err(refuse(other, "type not supported")),
        }
        Ok(())
    }

    fn number(&mut self, number: f64) -> Result<()> {
        match self.settings.encode_invalid_numbers {
            _ if number.is_finite() => push_significant(self.out, number, self.settings.precision),
            InvalidNumbers::Refuse => return Err(refuse(number.into(), "must not be NaN or Inf")),
            InvalidNumbers::Null => self.out.extend_from_slice(b"null"),
            InvalidNumbers::Write => crate::text::push_f64(self.out, number),
        }
        Ok(())
    }

    fn table(&mut self, table: Slot, depth: usize) -> Result<()> {
        if depth > self.settings.encode_max_depth.min(MAX_NESTING) {
            return Err(Error::located(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        let (stack, len) = (self.stack, self.array_len(table)?);
        if len == 0 {
            return self.object(table, depth);
        }
        for index in 1..=len {
            self.out.push(if index == 1 { b'[' } else { b',' });
            stack.element(table, index, |value| self.value(value, depth + 1))?;
        }
        self.out.push(b']');
        Ok(())
    }

    /// Zero for a table that is written as an object.
    fn array_len(&self, table: Slot) -> Result<usize> {
        let (mut count, mut highest) = (0usize, 0);
        self.stack.for_each(table, |key, _| {
            let index = if let Value::Number(number) = key { as_integer(number) } else { None };
            let Some(index @ 1..) = index else {
                highest = 0;
                return Ok(Break(()));
            };
            (count, highest) = (count + 1, highest.max(index as usize));
            Ok(Continue(()))
        })?;
        let JsonSettings { sparse_ratio, sparse_safe, convert_sparse, .. } = *self.settings;
        match sparse_ratio > 0 && highest > count.saturating_mul(sparse_ratio) && highest > sparse_safe {
            false => Ok(highest),
            true if convert_sparse => Ok(0),
            true => Err(refuse(Value::Table(table), "excessively sparse array")),
        }
    }

    fn object(&mut self, table: Slot, depth: usize) -> Result<()> {
        self.out.push(b'{');
        let (stack, start) = (self.stack, self.out.len());
        stack.for_each(table, |key, value| {
            if self.out.len() > start {
                self.out.push(b',');
            }
            match key {
                Value::String(_) => self.value(key, depth)?,
                Value::Number(number) => {
                    self.out.push(b'"');
                    self.number(number)?;
                    self.out.push(b'"');
                }
                _ => return Err(refuse(key, "table key must be a number or string")),
            }
            self.out.push(b':');
            self.value(value, depth + 1).map(Continue)
        })?;
        self.out.push(b'}');
        Ok(())
    }
}

fn push_string(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'"' | b'\\' | b'/' | ..0x20 | 0x7F)) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            byte @ (b'"' | b'\\' | b'/') => out.extend([b'\\', byte]),
            0x08 => out.extend_from_slice(br"\b"),
            0x0C => out.extend_from_slice(br"\f"),
            byte @ (b'\t' | b'\n' | b'\r') => out.extend(byte.escape_ascii()),
            byte => out.extend_from_slice(format!(r"\u{byte:04x}").as_bytes()),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}
