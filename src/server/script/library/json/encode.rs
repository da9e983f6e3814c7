//! Lua values to JSON.

use mlua::{Error, Result, Table, Value};

use super::{InvalidNumbers, JsonSettings};
use crate::server::script::MAX_NESTING;
use crate::server::script::heap::Heap;
use crate::server::script::library::arguments::{Arguments, type_name};
use crate::server::script::run::{check_buffer, checkpoint};

pub(super) fn encode(args: &Arguments, settings: &JsonSettings) -> Result<Value> {
    let mut encoder = Encoder { args, settings, out: Vec::with_capacity(128) };
    encoder.value(args.get(1), 1)?;
    Heap::enter(args.lua).string(&encoder.out)
}

struct Encoder<'a> {
    args: &'a Arguments<'a>,
    settings: &'a JsonSettings,
    out: Vec<u8>,
}

impl Encoder<'_> {
    fn refuse(&self, kind: &str, reason: &str) -> Error {
        self.args.error(format_args!("Cannot serialise {kind}: {reason}"))
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        check_buffer(self.out.len())?;
        match value {
            Value::Nil | Value::LightUserData(_) => self.out.extend_from_slice(b"null"),
            Value::Boolean(truth) => self.out.extend_from_slice(if *truth { b"true" } else { b"false" }),
            Value::Integer(integer) => self.number(*integer as f64)?,
            Value::Number(number) => self.number(*number)?,
            Value::String(text) => push_string(&mut self.out, &text.as_bytes()),
            Value::Table(table) => self.table(table, depth)?,
            other => return Err(self.refuse(type_name(other), "type not supported")),
        }
        Ok(())
    }

    fn number(&mut self, number: f64) -> Result<()> {
        match self.settings.encode_invalid_numbers {
            _ if number.is_finite() => push_significant(&mut self.out, number, self.settings.precision),
            InvalidNumbers::Refuse => return Err(self.refuse("number", "must not be NaN or Inf")),
            InvalidNumbers::Null => self.out.extend_from_slice(b"null"),
            InvalidNumbers::Write => crate::text::push_f64(&mut self.out, number),
        }
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        checkpoint()?;
        if depth > self.settings.encode_max_depth.min(MAX_NESTING) {
            return Err(self.args.error(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        let len = self.array_len(table)?;
        if len == 0 {
            return self.object(table, depth);
        }
        for index in 1..=len {
            self.out.push(if index == 1 { b'[' } else { b',' });
            self.value(&table.raw_get(index)?, depth + 1)?;
        }
        self.out.push(b']');
        Ok(())
    }

    /// Zero for a table that is written as an object.
    fn array_len(&self, table: &Table) -> Result<usize> {
        let (mut count, mut highest) = (0usize, 0);
        for pair in table.pairs::<Value, bool>() {
            let Value::Integer(index @ 1..) = pair?.0 else { return Ok(0) };
            count += 1;
            highest = highest.max(index as usize);
        }
        let JsonSettings { sparse_ratio, sparse_safe, convert_sparse, .. } = *self.settings;
        match sparse_ratio > 0 && highest > count.saturating_mul(sparse_ratio) && highest > sparse_safe {
            false => Ok(highest),
            true if convert_sparse => Ok(0),
            true => Err(self.refuse("table", "excessively sparse array")),
        }
    }

    fn object(&mut self, table: &Table, depth: usize) -> Result<()> {
        self.out.push(b'{');
        for (index, pair) in table.pairs::<Value, Value>().enumerate() {
            let (key, value) = pair?;
            self.out.extend((index > 0).then_some(b','));
            let quote = match key {
                Value::String(_) => None,
                Value::Integer(_) | Value::Number(_) => Some(b'"'),
                _ => return Err(self.refuse(type_name(&key), "table key must be a number or string")),
            };
            self.out.extend(quote);
            self.value(&key, depth)?;
            self.out.extend(quote);
            self.out.push(b':');
            self.value(&value, depth + 1)?;
        }
        self.out.push(b'}');
        Ok(())
    }
}

fn push_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'/' => out.extend([b'\\', byte]),
            0x08 => out.extend_from_slice(br"\b"),
            0x0C => out.extend_from_slice(br"\f"),
            b'\t' | b'\n' | b'\r' => out.extend(byte.escape_ascii()),
            ..0x20 | 0x7F => out.extend_from_slice(format!(r"\u{byte:04x}").as_bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

/// Appends a finite number as C's `%.*g` does.
fn push_significant(out: &mut Vec<u8>, number: f64, digits: usize) {
    if number.fract() == 0.0 && (1.0..10f64.powi(digits as i32)).contains(&number.abs()) {
        return out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes());
    }
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let (significand, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    if (-4..digits as i32).contains(&exponent) {
        let decimals = (digits as i32 - 1 - exponent) as usize;
        out.extend_from_slice(trimmed(&format!("{number:.decimals$}")).as_bytes());
    } else {
        out.extend_from_slice(format!("{}e{exponent:+03}", trimmed(significand)).as_bytes());
    }
}
