//! `struct`: values to and from binary records, described by a format string.

use std::iter::repeat_n;

use super::{Arguments, Library};
use crate::raw::lua::{Error, Result, Stack};
use crate::server::script::run::spend;

const MAX_INTEGER_BYTES: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut library = Library::open(stack, "struct")?;
    library.define("pack", pack)?;
    library.define("unpack", unpack)?;
    library.define("size", size)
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
    rest: &'a [u8],
    big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    /// The first argument.
    fn new(stack: &Stack<'a>) -> Result<Self> {
        let rest = stack.bytes(1)?;
        spend(rest.len())?;
        Ok(Self { rest, big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    /// The next field, for a record that has reached `offset`.
    fn next(&mut self, stack: &Stack, offset: usize) -> Result<Option<Field>> {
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
                    self.control(stack, option)?;
                    continue;
                }
            };
            let mask = if kind == Kind::Chars { 0 } else { size.clamp(1, self.alignment) - 1 };
            return Ok(Some(Field { kind, size, gap: (mask + 1 - (offset & mask)) & mask }));
        }
        Ok(None)
    }

    fn control(&mut self, stack: &Stack, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.big_endian = option == b'>',
            b'!' => self.alignment = self.count(NATIVE_ALIGNMENT)?,
            _ => {
                return Err(stack.bad(1, format_args!("invalid format option '{}'", char::from(option))));
            }
        }
        if !self.alignment.is_power_of_two() {
            return Err(Error::located(format_args!("alignment {} is not a power of 2", self.alignment)));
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
        count.map(|count| count as usize).map_err(|_| Error::located("integral size overflow"))
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.count(4)? {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(Error::located(format_args!(
                "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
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

fn pack(stack: &mut Stack) -> Result<()> {
    let mut format = Format::new(stack)?;
    let mut out = Vec::new();
    let mut position = 1;
    while let Some(field) = format.next(stack, out.len())? {
        out.extend(repeat_n(0, field.gap));
        position += usize::from(field.kind != Kind::Padding);
        match field.kind {
            Kind::Padding => out.push(0),
            Kind::Chars | Kind::ZeroTerminated => {
                let bytes = stack.bytes(position)?;
                let len = if field.size == 0 { bytes.len() } else { field.size };
                out.extend_from_slice(
                    bytes.get(..len).ok_or_else(|| stack.bad(position + 1, "string too short"))?,
                );
                out.extend((field.kind == Kind::ZeroTerminated).then_some(0));
            }
            _ => format.write_number(&field, stack.number(position)?, &mut out),
        }
        stack.check_buffer(out.len())?;
    }
    stack.push(&out[..])
}

/// The values, then the position after them.
fn unpack(stack: &mut Stack) -> Result<()> {
    let (mut format, data) = (Format::new(stack)?, stack.bytes(2)?);
    let mut offset = match stack.integer_or(3, 1)? {
        ..=0 => return Err(stack.bad(3, "offset must be 1 or greater")),
        position => position as usize - 1,
    };
    let too_short = |stack: &Stack| stack.bad(2, "data string too short");
    while let Some(field) = format.next(stack, offset)? {
        offset += field.gap;
        let rest = data.get(offset..).ok_or_else(|| too_short(stack))?;
        let len = match (field.kind, field.size) {
            (Kind::ZeroTerminated, _) => {
                memchr::memchr(0, rest).ok_or_else(|| Error::located("unfinished string in data"))?
            }
            (Kind::Chars, 0) => usize::try_from(take_size(stack)?).map_err(|_| too_short(stack))?,
            (_, size) => size,
        };
        let bytes = rest.get(..len).ok_or_else(|| too_short(stack))?;
        offset += len + usize::from(field.kind == Kind::ZeroTerminated);
        match field.kind {
            Kind::Padding => {}
            Kind::Chars | Kind::ZeroTerminated => stack.push(bytes)?,
            _ => stack.push(format.read_number(&field, bytes))?,
        }
    }
    stack.push(offset + 1)
}

/// Takes back the value that was unpacked last.
fn take_size(stack: &mut Stack) -> Result<i64> {
    let last = Some(stack.top()).filter(|&top| top > stack.arguments());
    let size = last.and_then(|last| stack.as_number(last));
    let size = size.ok_or_else(|| Error::located("format 'c0' needs a previous size"))?;
    stack.pop_to(stack.top() - 1);
    Ok(size as i64)
}

fn size(stack: &mut Stack) -> Result<()> {
    let mut format = Format::new(stack)?;
    let mut total = 0;
    while let Some(field) = format.next(stack, total)? {
        match (field.kind, field.size) {
            (Kind::ZeroTerminated, _) => return Err(stack.bad(1, "option 's' has no fixed size")),
            (Kind::Chars, 0) => return Err(stack.bad(1, "option 'c0' has no fixed size")),
            (_, size) => total += field.gap + size,
        }
    }
    stack.push(total)
}
