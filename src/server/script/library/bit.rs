//! `bit`: operations on signed 32-bit integers.

use mlua::{Lua, Result, Table};

use super::{Arguments, Library};

type Operation<Right> = fn(i32, Right) -> i32;

const FOLDS: [(&str, Operation<i32>); 3] =
    [("band", |a, b| a & b), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)];

const SHIFTS: [(&str, Operation<u32>); 5] = [
    ("lshift", i32::wrapping_shl),
    ("arshift", i32::wrapping_shr),
    ("rshift", |bits, count| (bits as u32).wrapping_shr(count) as i32),
    ("rol", i32::rotate_left),
    ("ror", i32::rotate_right),
];

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = Library::new(lua)?;
    library.define("tobit", |args| bits(args, 1))?;
    library.define("bnot", |args| Ok(!bits(args, 1)?))?;
    library.define("bswap", |args| Ok(bits(args, 1)?.swap_bytes()))?;
    library.define("tohex", to_hex)?;
    for (name, fold) in FOLDS {
        library.define(name, move |args| {
            (2..=args.len())
                .try_fold(bits(args, 1)?, |result, position| Ok(fold(result, bits(args, position)?)))
        })?;
    }
    for (name, shift) in SHIFTS {
        library.define(name, move |args| Ok(shift(bits(args, 1)?, bits(args, 2)? as u32)))?;
    }
    Ok(library.table)
}

/// The low 32 bits of the nearest integer.
fn bits(args: &Arguments, position: usize) -> Result<i32> {
    Ok(args.number(position)?.round_ties_even() as i64 as i32)
}

/// A negative digit count asks for capitals.
fn to_hex(args: &Arguments) -> Result<String> {
    let value = bits(args, 1)?;
    let count = if args.len() < 2 { 8 } else { bits(args, 2)? };
    let digits = if count < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    Ok(digits[8 - count.unsigned_abs().min(8) as usize..].to_owned())
}
