//! Errors as scripts and their clients see them. One that begins with its own code, as on the wire, is a
//! table `{err = text}` in Lua.

use super::run::{RUN, checkpoint};
use crate::raw::lua::{Error, Result, Stack, Value};

/// The chunk name of every script.
pub(super) const SCRIPT_SOURCE: &str = "@user_script";
/// How Lua begins a message that was raised by a wrapper in `sandbox.lua`.
const SANDBOX_PREFIX: &[u8] = b"sandbox:";
/// How many stack frames are searched for the script's line.
const MAX_FRAMES_SEARCHED: usize = 32;

/// The line at which the script itself stands.
fn script_line(stack: &Stack) -> Option<usize> {
    let mut frames = (0..MAX_FRAMES_SEARCHED).map_while(|level| stack.activation(level));
    frames.find_map(|frame| frame.line.filter(|_| frame.source == SCRIPT_SOURCE.as_bytes()))
}

/// Moves a message's position from a wrapper of the sandbox to the script that called it.
fn relocate(stack: &Stack, text: &[u8]) -> Vec<u8> {
    let after_position =
        text.strip_prefix(SANDBOX_PREFIX).and_then(|rest| rest.splitn(2, |&b| b == b' ').nth(1));
    let Some(rest) = after_position else { return text.to_vec() };
    let position = script_line(stack).map(|line| format!("user_script:{line}: ")).unwrap_or_default();
    [position.as_bytes(), rest].concat()
}

/// Gives the value of an error that a script has caught. Fails if the script has been killed, which is what
/// keeps a script from swallowing its own end.
pub(super) fn caught(stack: &mut Stack) -> Result<()> {
    checkpoint()?;
    match stack.argument(1) {
        Value::String(text) => stack.push(&relocate(stack, text)[..]),
        other => stack.push(other),
    }
}

/// Makes the reply for an error that ends a script. Lua calls it before the stack unwinds, so it has the
/// line.
pub(super) fn record_failure(stack: &mut Stack) -> Result<()> {
    let generic = |stack: &Stack, text: &[u8]| [b"ERR ", &relocate(stack, text)[..]].concat();
    let mut text = match stack.argument(1) {
        Value::Table(table) => {
            let field = stack.push_field(table, "err")?;
            stack.read(field, |text| match text {
                Value::String(text) => text.to_vec(),
                Value::Number(number) => number.to_string().into(),
                _ => b"ERR unknown error".to_vec(),
            })
        }
        Value::Boolean(truth) => generic(stack, truth.to_string().as_bytes()),
        other => generic(stack, stack.as_string(1).unwrap_or(other.type_name().as_bytes())),
    };
    if let Some(line) = script_line(stack) {
        text.extend_from_slice(format!(" script: on {SCRIPT_SOURCE}:{line}.").as_bytes());
    }
    RUN.with(|run| run.failure = Some(text));
    Ok(())
}

/// The error reply for a failure outside any script's code.
pub(super) fn reply_text(error: &Error) -> Vec<u8> {
    [if error.is_table() { &b""[..] } else { b"ERR " }, error.text()].concat()
}
