//! The functions of `string` that match patterns. Lua's own cannot be interrupted, so one call could keep the
//! server from ever answering BUSY.
//!
//! None of these calls back into a script: `sandbox.lua` builds `gmatch`, and `gsub` with a function or a
//! table, on `next_match`.

mod matcher;

use std::ops::Range;

use mlua::{Error, Lua, MultiValue, Result, Table, Value};

use super::{Arguments, Library};
use crate::server::script::error::reply_error;
use crate::server::script::heap::Heap;
use crate::server::script::run::{KILLED, check_buffer, checkpoint};
use matcher::{Capture, Fault, Matcher, before_zero};

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = Library::new(lua)?;
    library.define("find", find)?;
    library.define("match", |args| first_match(args, Answer::Captures))?;
    library.define("next_match", |args| first_match(args, Answer::Step))?;
    library.define("gsub", substitute)?;
    Ok(library.table)
}

fn is_alive() -> bool {
    checkpoint().is_ok()
}

fn raise(args: &Arguments, fault: Fault) -> Error {
    match fault {
        Fault::Invalid(message) => args.error(message),
        Fault::Interrupted => reply_error(KILLED),
    }
}

fn is_true(value: &Value) -> bool {
    !matches!(value, Value::Nil | Value::Boolean(false))
}

/// The offset that argument 3 names. A negative one counts from the end.
fn start_offset(args: &Arguments, len: usize) -> Result<usize> {
    let position = args.integer_or(3, 1)?;
    let offset = if position < 0 { position + len as i64 } else { position - 1 };
    Ok(offset.clamp(0, len as i64) as usize)
}

fn bounds(found: &Range<usize>) -> [Value; 2] {
    [found.start + 1, found.end].map(|position| Value::Number(position as f64))
}

fn no_match() -> MultiValue {
    MultiValue::from_iter([Value::Nil])
}

fn find(args: &Arguments) -> Result<MultiValue> {
    let (text, pattern) = (args.bytes(1)?, args.bytes(2)?);
    if !is_true(args.get(4)) && before_zero(&pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte)) {
        return first_match(args, Answer::Bounds);
    }
    let from = start_offset(args, text.len())?;
    let start = memchr::memmem::find(&text[from..], &pattern).map(|offset| from + offset);
    Ok(start.map_or_else(no_match, |start| bounds(&(start..start + pattern.len())).into_iter().collect()))
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    /// The bounds of the match, then any captures.
    Bounds,
    /// The captures, or else the whole match.
    Captures,
    /// The bounds, then what [`Answer::Captures`] gives. Argument 4 says whether `^` anchors.
    Step,
}

fn first_match(args: &Arguments, answer: Answer) -> Result<MultiValue> {
    let (text, pattern) = (args.bytes(1)?, args.bytes(2)?);
    let mut matcher = Matcher::new(&text, &pattern, answer != Answer::Step || is_true(args.get(4)), is_alive);
    let found = matcher.search(start_offset(args, text.len())?).map_err(|fault| raise(args, fault))?;
    let Some(found) = found else { return Ok(no_match()) };
    let (heap, mut values) = (Heap::enter(args.lua), MultiValue::new());
    if answer != Answer::Captures {
        values.extend(bounds(&found));
    }
    for index in 0..matcher.captures().max(usize::from(answer != Answer::Bounds)) {
        values.push_back(match matcher.capture(index, &found).map_err(|fault| raise(args, fault))? {
            Capture::Text(range) => heap.string(&text[range])?,
            Capture::Position(offset) => Value::Number((offset + 1) as f64),
        });
    }
    Ok(values)
}

/// `gsub` with a string.
fn substitute(args: &Arguments) -> Result<(Value, usize)> {
    let (text, pattern) = (args.bytes(1)?, args.bytes(2)?);
    let most = args.integer_or(4, i64::MAX)?;
    let template = args.bytes(3).map_err(|_| args.bad(3, "string/function/table expected"))?;
    let mut matcher = Matcher::new(&text, &pattern, true, is_alive);
    let most = if matcher.is_anchored { most.min(1) } else { most };
    let (mut out, mut copied, mut from, mut count) = (Vec::new(), 0, 0, 0);
    while (count as i64) < most
        && let Some(found) = matcher.search(from).map_err(|fault| raise(args, fault))?
    {
        out.extend_from_slice(&text[copied..found.start]);
        matcher.spend(template.len()).map_err(|fault| raise(args, fault))?;
        let mut rest = &template[..];
        while let Some(escape) = memchr::memchr(b'%', rest) {
            out.extend_from_slice(&rest[..escape]);
            match rest.get(escape + 1).copied().unwrap_or(0) {
                b'0' => out.extend_from_slice(&text[found.clone()]),
                digit @ b'1'..=b'9' => {
                    let capture = matcher.capture(usize::from(digit - b'1'), &found);
                    push_capture(&mut out, &text, capture.map_err(|fault| raise(args, fault))?);
                }
                byte => out.push(byte),
            }
            check_buffer(out.len())?;
            rest = rest.get(escape + 2..).unwrap_or_default();
        }
        out.extend_from_slice(rest);
        check_buffer(out.len())?;
        (copied, from, count) = (found.end, found.end + usize::from(found.is_empty()), count + 1);
    }
    out.extend_from_slice(&text[copied..]);
    Ok((Heap::enter(args.lua).string(&out)?, count))
}

fn push_capture(out: &mut Vec<u8>, text: &[u8], capture: Capture) {
    match capture {
        Capture::Text(range) => out.extend_from_slice(&text[range]),
        Capture::Position(offset) => out.extend_from_slice(itoa::Buffer::new().format(offset + 1).as_bytes()),
    }
}
