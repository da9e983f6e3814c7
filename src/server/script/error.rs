//! Errors as scripts and their clients see them.
//!
//! mlua carries an error raised in Rust through Lua as an opaque object. Every way in which a script can
//! catch one passes through [`caught`], which turns it into the string or table that Valkey would have
//! raised.

use std::fmt::Display;

use mlua::{Error, Lua, Result, Value};

use super::run::checkpoint;

/// The chunk name of every script.
pub(super) const SCRIPT_SOURCE: &str = "@user_script";
/// How Lua begins a message that was raised by a wrapper in `sandbox.lua`.
const SANDBOX_PREFIX: &[u8] = b"sandbox:";
/// How many stack frames are searched for the script's line.
const MAX_FRAMES_SEARCHED: usize = 32;

/// An error that begins with its code, as on the wire. Scripts see it as `{err = text}`.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.escape_ascii())]
struct ReplyError(Vec<u8>);

pub(super) fn reply_error(text: impl Into<Vec<u8>>) -> Error {
    Error::external(ReplyError(text.into()))
}

/// An error of a library function, prefixed with the position of its caller as Lua's own are.
pub(super) fn library_error(lua: &Lua, message: impl Display) -> Error {
    let position = lua.inspect_stack(1, |caller| {
        Some(format!("{}:{}: ", caller.source().short_src?, caller.current_line()?))
    });
    Error::runtime(format_args!("{}{message}", position.flatten().unwrap_or_default()))
}

/// The line at which the script itself stands.
fn script_line(lua: &Lua) -> Option<usize> {
    (0..MAX_FRAMES_SEARCHED).find_map(|level| {
        lua.inspect_stack(level, |frame| {
            frame.current_line().filter(|_| frame.source().source.as_deref() == Some(SCRIPT_SOURCE))
        })?
    })
}

fn root_cause(mut error: &Error) -> &Error {
    while let Error::CallbackError { cause, .. } = error {
        error = cause;
    }
    error
}

/// The message without mlua's additions.
pub(super) fn message(error: &Error) -> String {
    match root_cause(error) {
        Error::RuntimeError(message) | Error::MemoryError(message) | Error::SyntaxError { message, .. } => {
            message.split("\nstack traceback:").next().unwrap_or_default().to_owned()
        }
        other => other.to_string(),
    }
}

/// Moves a message's position from a wrapper of the sandbox to the script that called it.
fn relocate(lua: &Lua, text: &[u8]) -> Vec<u8> {
    let after_position =
        text.strip_prefix(SANDBOX_PREFIX).and_then(|rest| rest.splitn(2, |&b| b == b' ').nth(1));
    match (after_position, script_line(lua)) {
        (Some(rest), Some(line)) => [format!("user_script:{line}: ").as_bytes(), rest].concat(),
        (Some(rest), None) => rest.to_vec(),
        (None, _) => text.to_vec(),
    }
}

/// The value of an error that a script has caught. Fails if the script has been killed, which is what keeps
/// a script from swallowing its own end.
pub(super) fn caught(lua: &Lua, raised: Value) -> Result<Value> {
    checkpoint()?;
    let text = match &raised {
        Value::Error(error) => match root_cause(error).downcast_ref::<ReplyError>() {
            Some(reply) => {
                return lua.create_table_from([("err", lua.create_string(&reply.0)?)]).map(Value::Table);
            }
            None => relocate(lua, message(error).as_bytes()),
        },
        Value::String(text) => relocate(lua, &text.as_bytes()),
        _ => return Ok(raised),
    };
    lua.create_string(text).map(Value::String)
}

/// The error reply for an error that ends a script. Call it before the stack unwinds, for the line number.
pub(super) fn describe(lua: &Lua, raised: Value) -> Result<Vec<u8>> {
    let generic = |text: &[u8]| [b"ERR ", &relocate(lua, text)[..]].concat();
    let mut text = match raised {
        Value::Error(error) => as_reply(&error, generic),
        Value::Table(table) => match lua.coerce_string(table.raw_get("err")?)? {
            Some(text) => text.as_bytes().to_vec(),
            None => b"ERR unknown error".to_vec(),
        },
        Value::String(text) => generic(&text.as_bytes()),
        other => generic(other.to_string()?.as_bytes()),
    };
    if let Some(line) = script_line(lua) {
        text.extend_from_slice(format!(" script: on {SCRIPT_SOURCE}:{line}.").as_bytes());
    }
    Ok(text)
}

/// The error reply for a failure outside any script's code.
pub(super) fn reply_text(error: &Error) -> Vec<u8> {
    as_reply(error, |text| [b"ERR ", text].concat())
}

fn as_reply(error: &Error, generic: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    match root_cause(error).downcast_ref::<ReplyError>() {
        Some(reply) => reply.0.clone(),
        None => generic(message(error).as_bytes()),
    }
}
