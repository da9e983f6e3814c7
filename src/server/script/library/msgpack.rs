//! `cmsgpack`: MessagePack without its binary and extension types.

use mlua::{Error, Lua, LuaString, MultiValue, Result, Table, Value};
use rmp::{Marker, encode};

use super::{Arguments, Library};
use crate::server::script::MAX_NESTING;
use crate::server::script::heap::Heap;
use crate::server::script::run::{check_buffer, checkpoint};

/// A table nested deeper is packed as nil.
const MAX_PACKED_NESTING: usize = 16;

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = Library::new(lua)?;
    library.table.raw_set("_NAME", "cmsgpack")?;
    library.table.raw_set("_VERSION", "lua-cmsgpack 0.4.0")?;
    library.define("pack", pack)?;
    library.define("unpack", |args| unpack(args, 0, 0))?;
    library.define("unpack_one", |args| unpack(args, 1, args.integer_or(2, 0)?))?;
    library.define("unpack_limit", |args| unpack(args, args.integer(2)?, args.integer_or(3, 0)?))?;
    Ok(library.table)
}

fn pack(args: &Arguments) -> Result<LuaString> {
    if args.values.is_empty() {
        return Err(args.bad(0, "MessagePack pack needs input."));
    }
    let mut out = Vec::new();
    args.values.iter().try_for_each(|value| pack_value(&mut out, value, 0))?;
    args.lua.create_string(out)
}

fn pack_value(out: &mut Vec<u8>, value: &Value, depth: usize) -> Result<()> {
    check_buffer(out.len())?;
    match value {
        Value::Boolean(truth) => encode::write_bool(out, *truth)?,
        Value::Integer(integer) if *integer != i64::MAX => {
            encode::write_sint(out, *integer).map_err(Error::external)?;
        }
        // 2^63, which mlua may round into range.
        Value::Integer(integer) => pack_float(out, *integer as f64)?,
        Value::Number(number) => pack_float(out, *number)?,
        Value::String(text) => {
            let bytes = text.as_bytes();
            encode::write_str_len(out, bytes.len() as u32).map_err(Error::external)?;
            out.extend_from_slice(&bytes);
        }
        Value::Table(table) if depth < MAX_PACKED_NESTING => pack_table(out, table, depth + 1)?,
        _ => encode::write_nil(out)?,
    }
    Ok(())
}

fn pack_float(out: &mut Vec<u8>, number: f64) -> Result<()> {
    let narrow = number as f32;
    let written = if f64::from(narrow) == number {
        encode::write_f32(out, narrow)
    } else {
        encode::write_f64(out, number)
    };
    written.map_err(Error::external)
}

/// An array if the keys are 1 to n, and otherwise a map.
fn pack_table(out: &mut Vec<u8>, table: &Table, depth: usize) -> Result<()> {
    checkpoint()?;
    let (mut len, mut highest_index) = (0u32, 0);
    table.for_each(|key: Value, _: bool| {
        len += 1;
        highest_index = highest_index.max(key.as_integer().filter(|index| *index > 0).unwrap_or(i64::MAX));
        Ok(())
    })?;
    if highest_index == i64::from(len) {
        encode::write_array_len(out, len).map_err(Error::external)?;
        (1..=len).try_for_each(|index| pack_value(out, &table.raw_get(index)?, depth))
    } else {
        encode::write_map_len(out, len).map_err(Error::external)?;
        table
            .for_each(|key, value| pack_value(out, &key, depth).and_then(|()| pack_value(out, &value, depth)))
    }
}

/// Everything if `limit` and `offset` are zero. Otherwise the next offset (-1 at the end), then the values.
fn unpack(args: &Arguments, limit: i64, offset: i64) -> Result<MultiValue> {
    let input = args.bytes(1)?;
    let len = input.len();
    if limit < 0 || offset < 0 {
        return Err(
            args.error(format_args!("Invalid request to unpack with offset of {offset} and limit of {len}."))
        );
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(args.error(format_args!("Start offset {offset} greater than input length {len}.")));
    };
    let everything = limit == 0 && offset == 0;
    let mut reader = Reader { args, heap: Heap::enter(args.lua), rest };
    let mut values = MultiValue::new();
    while !reader.rest.is_empty() && (everything || (values.len() as i64) < limit) {
        reader.heap.reserve(values.len() * size_of::<Value>())?;
        values.push_back(reader.value(0)?);
    }
    if !everything {
        values.push_front(Value::Integer(if reader.rest.is_empty() {
            -1
        } else {
            (len - reader.rest.len()) as i64
        }));
    }
    Ok(values)
}

struct Reader<'a> {
    args: &'a Arguments<'a>,
    heap: Heap<'a>,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| self.args.error("Missing bytes in input."))
    }

    fn unsigned(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if depth > MAX_NESTING {
            return Err(self.args.error("Too many nested data structures in input."));
        }
        let marker = Marker::from_u8(self.take(1)?[0]);
        let operand = self.operand(marker)?;
        let number = match marker {
            Marker::Null => return Ok(Value::Nil),
            Marker::True | Marker::False => return Ok(Value::Boolean(marker == Marker::True)),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let bytes = self.take(operand as usize)?;
                return self.heap.string(bytes);
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                return self.array(operand as usize, depth);
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => return self.map(operand, depth),
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => operand as f64,
            Marker::FixNeg(_) | Marker::I8 => f64::from(operand as i8),
            Marker::I16 => f64::from(operand as i16),
            Marker::I32 => f64::from(operand as i32),
            Marker::I64 => operand as i64 as f64,
            Marker::F32 => f64::from(f32::from_bits(operand as u32)),
            Marker::F64 => f64::from_bits(operand),
            _ => return Err(self.args.error("Bad data format in input.")),
        };
        Ok(Value::Number(number))
    }

    /// The length or the bits that stand in or after a marker.
    fn operand(&mut self, marker: Marker) -> Result<u64> {
        match marker {
            Marker::FixPos(n) | Marker::FixStr(n) | Marker::FixArray(n) | Marker::FixMap(n) => Ok(n.into()),
            Marker::FixNeg(n) => Ok(n as u64),
            Marker::U8 | Marker::I8 | Marker::Str8 => self.unsigned(1),
            Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => self.unsigned(2),
            Marker::U32 | Marker::I32 | Marker::F32 | Marker::Str32 | Marker::Array32 | Marker::Map32 => {
                self.unsigned(4)
            }
            Marker::U64 | Marker::I64 | Marker::F64 => self.unsigned(8),
            _ => Ok(0),
        }
    }

    fn array(&mut self, len: usize, depth: usize) -> Result<Value> {
        let table = self.heap.table(len.min(self.rest.len()), 0)?;
        for index in 1..=len {
            table.raw_seti(index, self.value(depth + 1)?)?;
        }
        Ok(Value::Table(table))
    }

    fn map(&mut self, len: u64, depth: usize) -> Result<Value> {
        let table = self.heap.table(0, 0)?;
        for _ in 0..len {
            self.heap.reserve(0)?;
            table.raw_set(self.value(depth + 1)?, self.value(depth + 1)?)?;
        }
        Ok(Value::Table(table))
    }
}
