//! The functions of `string` that match patterns. Lua's own cannot be interrupted, so one call could keep the
//! server from ever answering BUSY, and they recurse on the C stack without a limit.

mod matcher;

use std::ops::Range;

use super::{Arguments, Library};
use crate::raw::lua::{Error, Result, Stack, Value};
use crate::server::script::number::{LUA_DIGITS, push_significant};
use crate::server::script::run::{VALUE_WORK, spend};
use matcher::{Capture, Matcher, before_zero};

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut library = Library::open(stack, "string")?;
    library.define("find", find)?;
    library.define("match", |stack| first_match(stack, false))?;
    library.define("gmatch", each_match)?;
    library.define("gfind", each_match)?;
    library.define("gsub", substitute)
}

/// The offset that argument 3 names. A negative one counts from the end.
fn start_offset(stack: &Stack, len: usize) -> Result<usize> {
    let position = stack.integer_or(3, 1)?;
    let offset = if position < 0 { position + len as i64 } else { position - 1 };
    Ok(offset.clamp(0, len as i64) as usize)
}

/// Where the search goes on.
fn after(found: &Range<usize>) -> usize {
    found.end + usize::from(found.is_empty())
}

fn push_bounds(stack: &mut Stack, found: &Range<usize>) -> Result<()> {
    stack.push(found.start + 1)?;
    stack.push(found.end)
}

/// Pushes the first `count` captures of the last match.
fn push_captures(stack: &mut Stack, matcher: &Matcher, found: &Range<usize>, count: usize) -> Result<()> {
    (0..count).try_for_each(|index| match matcher.capture(index, found)? {
        Capture::Text(range) => stack.push(&matcher.text[range]),
        Capture::Position(offset) => stack.push(offset + 1),
    })
}

fn find(stack: &mut Stack) -> Result<()> {
    let (text, pattern) = (stack.bytes(1)?, stack.bytes(2)?);
    let is_special =
        |byte: &u8| matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-');
    if !stack.argument(4).is_true() && before_zero(pattern).iter().any(is_special) {
        return first_match(stack, true);
    }
    let from = start_offset(stack, text.len())?;
    match memchr::memmem::find(&text[from..], pattern) {
        Some(offset) => push_bounds(stack, &(from + offset..from + offset + pattern.len())),
        None => stack.push(Value::Nil),
    }
}

/// Without bounds or captures, it gives the whole match.
fn first_match(stack: &mut Stack, with_bounds: bool) -> Result<()> {
    let (text, pattern) = (stack.bytes(1)?, stack.bytes(2)?);
    let mut matcher = Matcher::new(text, pattern, true);
    let Some(found) = matcher.search(start_offset(stack, text.len())?)? else {
        return stack.push(Value::Nil);
    };
    if with_bounds {
        push_bounds(stack, &found)?;
    }
    push_captures(stack, &matcher, &found, matcher.captures().max(usize::from(!with_bounds)))
}

fn each_match(stack: &mut Stack) -> Result<()> {
    for position in [1, 2] {
        stack.bytes(position)?;
        stack.push_copy(position)?;
    }
    stack.push(0.0)?;
    stack.push_native(next_match, 3)
}

fn next_match(stack: &mut Stack) -> Result<()> {
    let [Value::String(text), Value::String(pattern), Value::Number(from)] =
        [1, 2, 3].map(|at| stack.upvalue(at))
    else {
        unreachable!("`each_match` made this function")
    };
    let mut matcher = Matcher::new(text, pattern, false);
    let Some(found) = matcher.search(from as usize)? else { return Ok(()) };
    stack.set_upvalue(3, after(&found) as f64)?;
    push_captures(stack, &matcher, &found, matcher.captures().max(1))
}

fn substitute(stack: &mut Stack) -> Result<()> {
    let (text, pattern, most) = (stack.bytes(1)?, stack.bytes(2)?, stack.integer_or(4, i64::MAX)?);
    let template = match stack.argument(3) {
        Value::Table(_) => stack.push_indexer().map(|()| None)?,
        Value::Function(_) => None,
        _ => Some(stack.as_string(3).ok_or_else(|| stack.bad(3, "string/function/table expected"))?),
    };
    let mut matcher = Matcher::new(text, pattern, true);
    let most = if matcher.is_anchored { most.min(1) } else { most };
    let (mut out, mut copied, mut from, mut count) = (Vec::with_capacity(text.len() + 32), 0, 0, 0);
    while (count as i64) < most
        && let Some(found) = matcher.search(from)?
    {
        out.extend_from_slice(&text[copied..found.start]);
        match template {
            Some(template) => expand(stack, template, &matcher, &found, &mut out)?,
            None => ask_for_replacement(stack, &matcher, &found, &mut out)?,
        }
        stack.check_buffer(out.len())?;
        (copied, from, count) = (found.end, after(&found), count + 1usize);
    }
    out.extend_from_slice(&text[copied..]);
    stack.pop_to(stack.arguments());
    stack.push(&out[..])?;
    stack.push(count)
}

fn expand(
    stack: &Stack,
    mut template: &[u8],
    matcher: &Matcher,
    found: &Range<usize>,
    out: &mut Vec<u8>,
) -> Result<()> {
    spend(template.len())?;
    while let Some(escape) = template.iter().position(|&byte| byte == b'%') {
        out.extend_from_slice(&template[..escape]);
        match template.get(escape + 1).copied().unwrap_or(0) {
            b'0' => out.extend_from_slice(&matcher.text[found.clone()]),
            digit @ b'1'..=b'9' => match matcher.capture(usize::from(digit - b'1'), found)? {
                Capture::Text(range) => out.extend_from_slice(&matcher.text[range]),
                Capture::Position(offset) => push_significant(out, (offset + 1) as f64, LUA_DIGITS),
            },
            byte => out.push(byte),
        }
        stack.check_buffer(out.len())?;
        template = template.get(escape + 2..).unwrap_or_default();
    }
    out.extend_from_slice(template);
    Ok(())
}

/// Calls the function that is argument 3, or the indexer on top of the stack with the table that is.
fn ask_for_replacement(
    stack: &mut Stack,
    matcher: &Matcher,
    found: &Range<usize>,
    out: &mut Vec<u8>,
) -> Result<()> {
    spend(VALUE_WORK)?;
    let (below, is_table) = (stack.top(), matches!(stack.argument(3), Value::Table(_)));
    if is_table {
        stack.push_copy(below)?;
    }
    stack.push_copy(3)?;
    push_captures(stack, matcher, found, if is_table { 1 } else { matcher.captures().max(1) })?;
    stack.call(stack.top() - below - 1, None)?;
    stack.read(stack.top(), |replacement| {
        match replacement {
            Value::Nil | Value::Boolean(false) => out.extend_from_slice(&matcher.text[found.clone()]),
            Value::String(text) => out.extend_from_slice(text),
            Value::Number(number) if number.is_finite() => push_significant(out, number, LUA_DIGITS),
            Value::Number(number) => crate::text::push_f64(out, number),
            other => {
                return Err(Error::located(format_args!(
                    "invalid replacement value (a {})",
                    other.type_name()
                )));
            }
        }
        Ok(())
    })?;
    stack.pop_to(below);
    Ok(())
}
