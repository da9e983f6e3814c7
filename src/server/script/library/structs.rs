//! `struct`: values to and from binary records, described by a format string.

use std::iter::repeat_n;

use mlua::{Lua, LuaString, MultiValue, Result, Table, Value};

use super::{Arguments, Library};
use crate::server::script::heap::Heap;
use crate::server::script::run::check_buffer;

const MAX_INTEGER_BYTES: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = Library::new(lua)?;
    library.define("pack", pack)?;
    library.define("unpack", unpack)?;
    library.define("size", size)?;
    Ok(library.table)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// A string of the field's size, or of any size if that is zero.
    Chars,
    ZeroTerminated,
}

struct Field {
    kind: Kind,
    size: usize,
    /// The bytes of alignment before it.
    gap: usize,
}

struct Format<'a> {
    args: &'a Arguments<'a>,
    rest: &'a [u8],
    big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(args: &'a Arguments, rest: &'a [u8]) -> Self {
        Self { args, rest, big_endian: cfg!(target_endian = "big"), alignment: 1 }
    }

    /// The next field, for a record that has reached `offset`.
    fn next(&mut self, offset: usize) -> Result<Option<Field>> {
        while let Some(&option) = self.rest.split_off_first() {
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.count(1)?),
                b's' => (Kind::ZeroTerminated, 0),
                _ => {
                    self.control(option)?;
                    continue;
                }
            };
            let mask = if kind == Kind::Chars { 0 } else { size.clamp(1, self.alignment) - 1 };
            return Ok(Some(Field { kind, size, gap: (mask + 1 - (offset & mask)) & mask }));
        }
        Ok(None)
    }

    fn control(&mut self, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.big_endian = option == b'>',
            b'!' => self.alignment = self.count(NATIVE_ALIGNMENT)?,
            _ => {
                return Err(self.args.bad(1, format_args!("invalid format option '{}'", char::from(option))));
            }
        }
        if !self.alignment.is_power_of_two() {
            return Err(self.args.error(format_args!("alignment {} is not a power of 2", self.alignment)));
        }
        Ok(())
    }

    fn count(&mut self, default: usize) -> Result<usize> {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.rest = rest;
        if digits.is_empty() {
            return Ok(default);
        }
        let count = String::from_utf8_lossy(digits).parse::<i32>();
        count.map(|count| count as usize).map_err(|_| self.args.error("integral size overflow"))
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.count(4)? {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(self
                .args
                .error(format_args!("integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"))),
        }
    }

    fn write_number(&self, field: &Field, number: f64, out: &mut Vec<u8>) {
        let bits = match (field.kind, field.size) {
            (Kind::Float, 4) => (number as f32).to_bits().into(),
            (Kind::Float, _) => number.to_bits(),
            _ if number < 0.0 => number as i64 as u64,
            _ => number as u64,
        };
        let start = out.len();
        out.extend(bits.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(field.size));
        if self.big_endian {
            out[start..].reverse();
        }
    }

    fn read_number(&self, field: &Field, bytes: &[u8]) -> f64 {
        let shift_in = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits =
            if self.big_endian { bytes.iter().fold(0, shift_in) } else { bytes.iter().rfold(0, shift_in) };
        let unused_bits = 64 - 8 * field.size.clamp(1, 8);
        match (field.kind, field.size) {
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, _) => ((bits << unused_bits) as i64 >> unused_bits) as f64,
            _ => bits as f64,
        }
    }
}

fn pack(args: &Arguments) -> Result<LuaString> {
    let text = args.bytes(1)?;
    let mut format = Format::new(args, &text);
    let mut out = Vec::new();
    let mut position = 1;
    while let Some(field) = format.next(out.len())? {
        out.extend(repeat_n(0, field.gap));
        position += usize::from(field.kind != Kind::Padding);
        match field.kind {
            Kind::Padding => out.push(0),
            Kind::Chars | Kind::ZeroTerminated => {
                let bytes = args.bytes(position)?;
                let len = if field.size == 0 { bytes.len() } else { field.size };
                out.extend_from_slice(
                    bytes.get(..len).ok_or_else(|| args.bad(position + 1, "string too short"))?,
                );
                out.extend((field.kind == Kind::ZeroTerminated).then_some(0));
            }
            _ => format.write_number(&field, args.number(position)?, &mut out),
        }
        check_buffer(out.len())?;
    }
    args.lua.create_string(out)
}

/// The values, then the position after them.
fn unpack(args: &Arguments) -> Result<MultiValue> {
    let (text, data) = (args.bytes(1)?, args.bytes(2)?);
    let mut format = Format::new(args, &text);
    let mut offset = match args.integer_or(3, 1)? {
        ..=0 => return Err(args.bad(3, "offset must be 1 or greater")),
        position => position as usize - 1,
    };
    let heap = Heap::enter(args.lua);
    let too_short = || args.bad(2, "data string too short");
    let mut values = MultiValue::new();
    while let Some(field) = format.next(offset)? {
        heap.reserve(values.len() * size_of::<Value>())?;
        offset += field.gap;
        let rest = data.get(offset..).ok_or_else(too_short)?;
        let len = match (field.kind, field.size) {
            (Kind::ZeroTerminated, _) => {
                memchr::memchr(0, rest).ok_or_else(|| args.error("unfinished string in data"))?
            }
            (Kind::Chars, 0) => match args.lua.coerce_number(values.pop_back().unwrap_or_default())? {
                Some(len) => usize::try_from(len as i64).map_err(|_| too_short())?,
                None => return Err(args.error("format 'c0' needs a previous size")),
            },
            (_, size) => size,
        };
        let bytes = rest.get(..len).ok_or_else(too_short)?;
        offset += len + usize::from(field.kind == Kind::ZeroTerminated);
        match field.kind {
            Kind::Padding => {}
            Kind::Chars | Kind::ZeroTerminated => values.push_back(heap.string(bytes)?),
            _ => values.push_back(Value::Number(format.read_number(&field, bytes))),
        }
    }
    values.push_back(Value::Number(offset as f64 + 1.0));
    Ok(values)
}

fn size(args: &Arguments) -> Result<usize> {
    let text = args.bytes(1)?;
    let mut format = Format::new(args, &text);
    let mut total = 0;
    while let Some(field) = format.next(total)? {
        match (field.kind, field.size) {
            (Kind::ZeroTerminated, _) => return Err(args.bad(1, "option 's' has no fixed size")),
            (Kind::Chars, 0) => return Err(args.bad(1, "option 'c0' has no fixed size")),
            (_, size) => total += field.gap + size,
        }
    }
    Ok(total)
}
