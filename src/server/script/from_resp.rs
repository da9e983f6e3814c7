//! A command's reply as a Lua value.
//!
//! The bytes were just written by a command of this server, so they are whole and well formed.

use super::run::{VALUE_WORK, spend};
use crate::raw::lua::{Result, Stack, Value};
use crate::resp::Frame;
use crate::text::{parse_f64_saturating, parse_i64};

#[inline]
pub(super) fn push_reply(stack: &mut Stack, mut reply: &[u8]) -> Result<()> {
    push_next(stack, &mut reply)
}

/// `{tag = value}`, which is how scripts see the kinds of reply that Lua has no type for.
pub(super) fn push_tagged<'v>(stack: &mut Stack, tag: &str, value: impl Into<Value<'v>>) -> Result<()> {
    push_tagged_with(stack, tag, |stack| stack.push(value))
}

fn push_tagged_with(stack: &mut Stack, tag: &str, push: impl FnOnce(&mut Stack) -> Result<()>) -> Result<()> {
    let table = stack.push_table(0, 1)?;
    stack.push(tag)?;
    push(stack)?;
    stack.set_field(table)
}

fn push_next(stack: &mut Stack, rest: &mut &[u8]) -> Result<()> {
    let Frame { kind, text } = Frame::take(rest).expect("the reply is whole");
    let Some(text) = text else { return stack.push(false) };
    let number = || parse_i64(text).expect("the line holds an integer");
    match kind {
        b':' => stack.push(number() as f64),
        b'$' => stack.push(text),
        b'*' => push_array(stack, rest, number() as usize),
        b'+' => push_tagged(stack, "ok", text),
        b'-' => push_tagged(stack, "err", text),
        b'_' => stack.push(Value::Nil),
        b'#' => stack.push(text == b"t"),
        b',' => push_tagged(stack, "double", parse_f64_saturating(text).unwrap_or(f64::NAN)),
        b'(' => push_tagged(stack, "big_number", text),
        b'%' => push_tagged_with(stack, "map", |stack| push_pairs(stack, rest, number() as usize, true)),
        b'~' => push_tagged_with(stack, "set", |stack| push_pairs(stack, rest, number() as usize, false)),
        b'=' => push_tagged_with(stack, "verbatim_string", |stack| {
            let table = stack.push_table(0, 2)?;
            stack.set(table, "format", &text[..3])?;
            stack.set(table, "string", &text[4..])
        }),
        _ => unreachable!("no command that scripts may call replies with {:?}", char::from(kind)),
    }
}

fn push_array(stack: &mut Stack, rest: &mut &[u8], len: usize) -> Result<()> {
    let table = stack.push_table(len, 0)?;
    for index in 1..=len {
        spend(VALUE_WORK)?;
        push_next(stack, rest)?;
        stack.set_element(table, index)?;
    }
    Ok(())
}

fn push_pairs(stack: &mut Stack, rest: &mut &[u8], len: usize, has_values: bool) -> Result<()> {
    let table = stack.push_table(0, len)?;
    for _ in 0..len {
        spend(VALUE_WORK)?;
        push_next(stack, rest)?;
        if has_values { push_next(stack, rest) } else { stack.push(true) }?;
        stack.set_field(table)?;
    }
    Ok(())
}
