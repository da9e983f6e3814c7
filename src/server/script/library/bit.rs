//! `bit`: operations on signed 32-bit integers.

use super::{Arguments, Library};
use crate::raw::lua::{Result, Stack};

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut library = Library::open(stack, "bit")?;
    library.define("tobit", |stack| stack.push(bits(stack, 1)?))?;
    library.define("bnot", |stack| stack.push(!bits(stack, 1)?))?;
    library.define("bswap", |stack| stack.push(bits(stack, 1)?.swap_bytes()))?;
    library.define("tohex", to_hex)?;
    library.define("band", |stack| fold(stack, |a, b| a & b))?;
    library.define("bor", |stack| fold(stack, |a, b| a | b))?;
    library.define("bxor", |stack| fold(stack, |a, b| a ^ b))?;
    library.define("lshift", |stack| shift(stack, i32::wrapping_shl))?;
    library.define("arshift", |stack| shift(stack, i32::wrapping_shr))?;
    library.define("rshift", |stack| shift(stack, |bits, count| (bits as u32).wrapping_shr(count) as i32))?;
    library.define("rol", |stack| shift(stack, i32::rotate_left))?;
    library.define("ror", |stack| shift(stack, i32::rotate_right))
}

fn fold(stack: &mut Stack, combine: impl Fn(i32, i32) -> i32) -> Result<()> {
    let mut result = bits(stack, 1)?;
    for position in 2..=stack.arguments() {
        result = combine(result, bits(stack, position)?);
    }
    stack.push(result)
}

fn shift(stack: &mut Stack, shift: impl Fn(i32, u32) -> i32) -> Result<()> {
    stack.push(shift(bits(stack, 1)?, bits(stack, 2)? as u32))
}

/// The low 32 bits of the nearest integer.
fn bits(stack: &Stack, position: usize) -> Result<i32> {
    Ok(stack.number(position)?.round_ties_even() as i64 as i32)
}

/// A negative digit count asks for capitals.
fn to_hex(stack: &mut Stack) -> Result<()> {
    let value = bits(stack, 1)?;
    let count = if stack.arguments() < 2 { 8 } else { bits(stack, 2)? };
    let digits = if count < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    stack.push(&digits[8 - count.unsigned_abs().min(8) as usize..])
}
