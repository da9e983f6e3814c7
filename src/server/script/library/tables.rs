//! Guards in front of Lua's functions on tables, which ignore metatables, trust their indices and cannot be
//! interrupted.

use std::ffi::CStr;
use std::ops::Range;

use super::Library;
use crate::raw::lua::{ELEMENT_BYTES, Error, Result, Slot, Stack, Value};
use crate::server::script::run::{VALUE_WORK, spend};

/// The metatable of each of the sandbox's read-only tables has this field.
pub(in crate::server::script) const PROXY_MARK: &CStr = c"shared by all scripts";
pub(in crate::server::script) const READ_ONLY: &str = "Attempt to modify a readonly table";

/// How many slots that are not in use one call may work through.
const MAX_SPAN: f64 = (1 << 20) as f64;
/// Sorting strings with more bytes than this is left to Lua, which has checkpoints.
const MAX_SORTED_BYTES: usize = 32 << 20;

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut base = Library::open(stack, "_G")?;
    base.refine("rawset", |stack| refuse_proxy(stack).and(Err(Error::Declined)))?;
    base.refine("setmetatable", |stack| refuse_proxy(stack).and(Err(Error::Declined)))?;
    base.refine("unpack", unpack)?;
    let mut table = Library::open(stack, "table")?;
    table.refine("insert", insert)?;
    table.refine("remove", remove)
}

fn table_argument(stack: &Stack) -> Result<Slot> {
    if let Value::Table(table) = stack.argument(1) { Ok(table) } else { Err(Error::Declined) }
}

fn number_argument(stack: &Stack, position: usize) -> Option<f64> {
    (position <= stack.arguments()).then(|| stack.as_number(position))?
}

fn is_c_int(number: f64) -> bool {
    number.abs() <= f64::from(i32::MAX)
}

fn refuse_proxy(stack: &Stack) -> Result<()> {
    if stack.has_metafield(table_argument(stack)?, PROXY_MARK)? {
        Err(Error::plain(READ_ONLY))
    } else {
        Ok(())
    }
}

/// Lua's own check of the range relies on signed overflow, so an optimising compiler removes it.
fn unpack(stack: &mut Stack) -> Result<()> {
    let table = table_argument(stack)?;
    let first = number_argument(stack, 2).unwrap_or(1.0);
    let last = number_argument(stack, 3).unwrap_or_else(|| stack.length(table) as f64);
    if !is_c_int(first) || !is_c_int(last) || last - first >= MAX_SPAN {
        return Err(Error::located("too many results to unpack"));
    }
    Err(Error::Declined)
}

fn insert(stack: &mut Stack) -> Result<()> {
    refuse_proxy(stack)?;
    if stack.arguments() == 2 {
        stack.push_copy(2)?;
        return stack.set_element(1, stack.length(1) + 1);
    }
    let position = number_argument(stack, 2).ok_or(Error::Declined)?;
    check_shift(stack, if is_c_int(position) { position } else { f64::NEG_INFINITY })
}

fn remove(stack: &mut Stack) -> Result<()> {
    table_argument(stack)?;
    let position = number_argument(stack, 2).ok_or(Error::Declined)?;
    check_shift(stack, if is_c_int(position) { position.max(1.0) } else { 1.0 })
}

/// Every slot from the position on is moved, whether or not it is in use, and a table with holes can be far
/// longer than it is large.
fn check_shift(stack: &Stack, position: f64) -> Result<()> {
    let span = stack.length(1) as f64 - position;
    if span > MAX_SPAN + (stack.used_bytes() / ELEMENT_BYTES) as f64 {
        return Err(Error::located("position out of bounds"));
    }
    spend((span as usize).saturating_mul(VALUE_WORK))?;
    Err(Error::Declined)
}

/// Sorts an array of numbers alone or of strings alone, where any algorithm gives the same result. Gives
/// whether it did.
pub(in crate::server::script) fn sort_plain(stack: &mut Stack) -> Result<()> {
    let Value::Table(table) = stack.argument(1) else { return stack.push(false) };
    let (mut numbers, mut strings, mut bytes) = (Vec::new(), Vec::<Range<usize>>::new(), Vec::new());
    for position in 1..=stack.length(table) {
        let is_plain = stack.element(table, position, |value| {
            match value {
                Value::Number(number) if !number.is_nan() && strings.is_empty() => numbers.push(number),
                Value::String(text) if numbers.is_empty() && bytes.len() + text.len() <= MAX_SORTED_BYTES => {
                    strings.push(bytes.len()..bytes.len() + text.len());
                    bytes.extend_from_slice(text);
                }
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        if !is_plain {
            return stack.push(false);
        }
    }
    spend(bytes.len())?;
    numbers.sort_unstable_by(f64::total_cmp);
    strings.sort_unstable_by_key(|range| &bytes[range.clone()]);
    let strings = strings.into_iter().map(|range| Value::String(&bytes[range]));
    // Each string is made again from its bytes, so one that an earlier write has displaced is not lost.
    for (value, position) in numbers.into_iter().map(Value::Number).chain(strings).zip(1..) {
        spend(VALUE_WORK)?;
        stack.push(value)?;
        stack.set_element(table, position)?;
    }
    stack.push(true)
}
