//! The common cases of functions that Lua leaves to `sprintf` and `strtod`, or does a byte at a time. Every
//! other case, and so every error, is Lua's own.

use super::{Arguments, Library};
use crate::raw::lua::{Error, Result, Stack, Value};
use crate::server::script::number::{LUA_DIGITS, as_integer, push_significant};
use crate::server::script::run::spend;
use crate::text::parse_i64;

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut base = Library::open(stack, "_G")?;
    base.refine("tonumber", to_number)?;
    base.refine("tostring", to_string)?;
    let mut string = Library::open(stack, "string")?;
    string.refine("format", format)?;
    string.define("rep", repeat)
}

fn to_number(stack: &mut Stack) -> Result<()> {
    let (1, Value::String(text)) = (stack.arguments(), stack.argument(1)) else {
        return Err(Error::Declined);
    };
    let number = parse_i64(text).map(|integer| integer as f64).or_else(|| {
        let is_decimal = text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
        str::from_utf8(text).ok().filter(|_| is_decimal)?.parse().ok()
    });
    stack.push(number.ok_or(Error::Declined)?)
}

fn to_string(stack: &mut Stack) -> Result<()> {
    match stack.argument(1) {
        Value::Number(number) if number.is_finite() => {
            let mut text = Vec::with_capacity(24);
            push_significant(&mut text, number, LUA_DIGITS);
            stack.push(&text[..])
        }
        Value::String(_) => stack.push_copy(1),
        _ => Err(Error::Declined),
    }
}

/// Knows only `%s`, `%d` and `%%`.
fn format(stack: &mut Stack) -> Result<()> {
    let Value::String(mut rest) = stack.argument(1) else { return Err(Error::Declined) };
    let (mut out, mut position) = (Vec::with_capacity(128), 2);
    while let Some(at) = rest.iter().position(|&byte| byte == b'%') {
        out.extend_from_slice(&rest[..at]);
        match (rest.get(at + 1), stack.argument(position)) {
            (Some(b'%'), _) => {
                out.push(b'%');
                position -= 1;
            }
            (Some(b's'), Value::String(text)) if !text.contains(&0) => out.extend_from_slice(text),
            (Some(b's'), Value::Number(number)) if number.is_finite() => {
                push_significant(&mut out, number, LUA_DIGITS);
            }
            (Some(b'd'), Value::Number(number)) => {
                let integer = as_integer(number).ok_or(Error::Declined)?;
                out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
            }
            _ => return Err(Error::Declined),
        }
        stack.check_buffer(out.len())?;
        (rest, position) = (&rest[at + 2..], position + 1);
    }
    out.extend_from_slice(rest);
    stack.push(&out[..])
}

/// Refuses at once what Lua would take seconds to find too large.
fn repeat(stack: &mut Stack) -> Result<()> {
    let (text, count) = (stack.bytes(1)?, usize::try_from(stack.integer(2)?).unwrap_or(0));
    stack.reserve(text.len().saturating_mul(count))?;
    spend(text.len() * count)?;
    stack.push(&text.repeat(if text.is_empty() { 0 } else { count })[..])
}
