//! `cmsgpack`: MessagePack without its binary and extension types.

use std::ops::ControlFlow::Continue;

use rmp::{Marker, encode};

use super::{Arguments, Library, push_array};
use crate::raw::lua::{Error, Result, Slot, Stack, Value};
use crate::server::script::MAX_NESTING;
use crate::server::script::number::as_integer;
use crate::server::script::run::{VALUE_WORK, spend};

/// A table nested deeper is packed as nil.
const MAX_PACKED_NESTING: usize = 16;

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut library = Library::open(stack, "cmsgpack")?;
    library.set("_NAME", "cmsgpack")?;
    library.set("_VERSION", "lua-cmsgpack 0.4.0")?;
    library.define("pack", pack)?;
    library.define("unpack", |stack| unpack(stack, 0, 0))?;
    library.define("unpack_one", |stack| unpack(stack, 1, stack.integer_or(2, 0)?))?;
    library.define("unpack_limit", |stack| unpack(stack, stack.integer(2)?, stack.integer_or(3, 0)?))
}

fn pack(stack: &mut Stack) -> Result<()> {
    if stack.arguments() == 0 {
        return Err(stack.bad(0, "MessagePack pack needs input."));
    }
    let mut out = Vec::with_capacity(256);
    (1..=stack.arguments()).try_for_each(|at| pack_value(stack, &mut out, stack.argument(at), 0))?;
    stack.push(&out[..])
}

/// Writing to a vector cannot fail, so the encoder's results are dropped.
fn pack_value(stack: &Stack, out: &mut Vec<u8>, value: Value, depth: usize) -> Result<()> {
    stack.check_buffer(out.len())?;
    match value {
        Value::Boolean(truth) => _ = encode::write_bool(out, truth),
        Value::Number(number) => match as_integer(number) {
            Some(integer) => _ = encode::write_sint(out, integer),
            None if f64::from(number as f32) == number => _ = encode::write_f32(out, number as f32),
            None => _ = encode::write_f64(out, number),
        },
        Value::String(bytes) => {
            spend(bytes.len())?;
            _ = encode::write_str_len(out, bytes.len() as u32);
            out.extend_from_slice(bytes);
        }
        Value::Table(table) if depth < MAX_PACKED_NESTING => pack_table(stack, out, table, depth + 1)?,
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

/// An array if the keys are 1 to n, and otherwise a map.
fn pack_table(stack: &Stack, out: &mut Vec<u8>, table: Slot, depth: usize) -> Result<()> {
    let (mut len, mut highest_index) = (0, 0);
    stack.for_each(table, |key, _| {
        let index = if let Value::Number(number) = key { as_integer(number) } else { None };
        len += 1;
        highest_index = highest_index.max(index.filter(|index| *index > 0).unwrap_or(i64::MAX));
        Ok(Continue(()))
    })?;
    spend((len + 1) * VALUE_WORK)?;
    if highest_index == len as i64 {
        _ = encode::write_array_len(out, len as u32);
        (1..=len).try_for_each(|at| stack.element(table, at, |value| pack_value(stack, out, value, depth)))
    } else {
        _ = encode::write_map_len(out, len as u32);
        stack.for_each(table, |key, value| {
            pack_value(stack, out, key, depth)?;
            pack_value(stack, out, value, depth).map(Continue)
        })
    }
}

/// Everything if `limit` and `offset` are zero. Otherwise the next offset (-1 at the end), then the values.
fn unpack(stack: &mut Stack, limit: i64, offset: i64) -> Result<()> {
    let input = stack.bytes(1)?;
    let len = input.len();
    if limit < 0 || offset < 0 {
        return Err(Error::located(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )));
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(Error::located(format_args!("Start offset {offset} greater than input length {len}.")));
    };
    // With a limit, a search of all the rest could cost far more than the values do.
    let foresees_arrays = limit == 0 && !rest.contains(&Marker::Null.to_u8());
    let mut reader = Reader { stack, rest, foresees_arrays };
    if limit == 0 && offset == 0 {
        return reader.values(i64::MAX);
    }
    reader.stack.push(Value::Nil)?;
    reader.values(limit)?;
    let next = if reader.rest.is_empty() { -1.0 } else { (len - reader.rest.len()) as f64 };
    stack.push(next)?;
    stack.replace(stack.arguments() + 1);
    Ok(())
}

/// Pushes what it reads.
struct Reader<'a, 'f> {
    stack: &'a mut Stack<'f>,
    rest: &'f [u8],
    /// No array has a nil, so each will fill the room that it is given.
    foresees_arrays: bool,
}

impl<'f> Reader<'_, 'f> {
    fn values(&mut self, most: i64) -> Result<()> {
        for _ in 0..most {
            if self.rest.is_empty() {
                break;
            }
            self.value(0)?;
        }
        Ok(())
    }

    fn take(&mut self, len: usize) -> Result<&'f [u8]> {
        self.rest.split_off(..len).ok_or_else(|| Error::located("Missing bytes in input."))
    }

    fn unsigned(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn value(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(Error::located("Too many nested data structures in input."));
        }
        spend(VALUE_WORK)?;
        let marker = Marker::from_u8(self.take(1)?[0]);
        let operand = self.operand(marker)?;
        let number = match marker {
            Marker::Null => return self.stack.push(Value::Nil),
            Marker::True | Marker::False => return self.stack.push(marker == Marker::True),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let bytes = self.take(operand as usize)?;
                return self.stack.push(bytes);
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
            _ => return Err(Error::located("Bad data format in input.")),
        };
        self.stack.push(number)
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

    fn array(&mut self, len: usize, depth: usize) -> Result<()> {
        let table = push_array(self.stack, if self.foresees_arrays { len.min(self.rest.len()) } else { 0 })?;
        for index in 1..=len {
            self.value(depth + 1)?;
            self.stack.set_element(table, index)?;
        }
        Ok(())
    }

    fn map(&mut self, len: u64, depth: usize) -> Result<()> {
        let table = self.stack.push_table(0, (len as usize).min(self.rest.len() / 2))?;
        for _ in 0..len {
            self.value(depth + 1)?;
            self.value(depth + 1)?;
            self.stack.set_field(table)?;
        }
        Ok(())
    }
}
