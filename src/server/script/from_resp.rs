//! A command's reply as a Lua value.
//!
//! The bytes were just written by a command of this server, so they are whole and well formed.

use mlua::{Result, Value};

use super::heap::Heap;
use crate::resp::Frame;
use crate::text::{parse_f64_saturating, parse_i64};

pub(super) fn to_lua(heap: &Heap, reply: &[u8]) -> Result<Value> {
    Reader { heap, rest: reply }.value()
}

struct Reader<'a> {
    heap: &'a Heap<'a>,
    rest: &'a [u8],
}

impl Reader<'_> {
    fn value(&mut self) -> Result<Value> {
        let heap = self.heap;
        let Frame { kind, text } = Frame::take(&mut self.rest).expect("the reply is whole");
        let Some(text) = text else { return Ok(Value::Boolean(false)) };
        let number = || parse_i64(text).expect("the line holds an integer");
        match kind {
            b':' => Ok(Value::Number(number() as f64)),
            b'$' => heap.string(text),
            b'*' => self.array(number() as usize),
            b'+' => heap.tagged("ok", heap.string(text)?),
            b'-' => heap.tagged("err", heap.string(text)?),
            b'_' => Ok(Value::Nil),
            b'#' => Ok(Value::Boolean(text == b"t")),
            b',' => heap.tagged("double", Value::Number(parse_f64_saturating(text).unwrap_or(f64::NAN))),
            b'(' => heap.tagged("big_number", heap.string(text)?),
            b'%' => heap.tagged("map", self.pairs(number() as usize, Self::value)?),
            b'~' => heap.tagged("set", self.pairs(number() as usize, |_| Ok(Value::Boolean(true)))?),
            b'=' => heap.tagged("verbatim_string", self.verbatim(text)?),
            _ => unreachable!("no command that scripts may call replies with {:?}", char::from(kind)),
        }
    }

    fn array(&mut self, len: usize) -> Result<Value> {
        let table = self.heap.table(len, 0)?;
        for index in 1..=len {
            table.raw_seti(index, self.value()?)?;
        }
        Ok(Value::Table(table))
    }

    fn pairs(&mut self, len: usize, value: fn(&mut Self) -> Result<Value>) -> Result<Value> {
        let table = self.heap.table(0, len)?;
        for _ in 0..len {
            table.raw_set(self.value()?, value(self)?)?;
        }
        Ok(Value::Table(table))
    }

    fn verbatim(&self, bytes: &[u8]) -> Result<Value> {
        let table = self.heap.table(0, 2)?;
        table.raw_set("format", self.heap.string(&bytes[..3])?)?;
        table.raw_set("string", self.heap.string(&bytes[4..])?)?;
        Ok(Value::Table(table))
    }
}
