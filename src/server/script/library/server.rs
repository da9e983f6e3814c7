//! `server`, also named `redis`: a script's way to the keyspace.

use smallvec::SmallVec;

use super::{Arguments, Library};
use crate::raw::lua::{Error, Result, Stack, Value};
use crate::resp::Protocol;
use crate::server::commands::REDIS_VERSION;
use crate::server::script::cache::Digest;
use crate::server::script::from_resp::{push_reply, push_tagged};
use crate::server::script::run::{HOST, KILLED, RUN, Run, spend};
use crate::text::push_f64;

const CONSTANTS: [(&str, i32); 9] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
];

/// The rest of a longer message is left out of the log.
const MAX_LOGGED_BYTES: usize = 1024;

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut library = Library::open(stack, "server")?;
    for (name, value) in CONSTANTS {
        library.set(name, value)?;
    }
    let version_bytes = REDIS_VERSION.split('.').filter_map(|part| part.parse::<i32>().ok());
    library.set("REDIS_VERSION_NUM", version_bytes.fold(0, |number, part| number << 8 | part))?;
    library.set("REDIS_VERSION", REDIS_VERSION)?;
    library.set("SERVER_NAME", "ebbtide")?;
    library.define("call", |stack| call(stack, |_, text| Err(Error::table(text))))?;
    library.define("pcall", |stack| call(stack, |stack, text| push_tagged(stack, "err", text)))?;
    library.define("acl_check_cmd", acl_check_cmd)?;
    library.define("error_reply", |stack| tagged_line(stack, "err", with_error_code))?;
    library.define("status_reply", |stack| tagged_line(stack, "ok", <[u8]>::to_vec))?;
    library.define("sha1hex", sha1hex)?;
    library.define("log", log)?;
    library.define("setresp", set_resp)?;
    library.define("set_repl", set_repl)?;
    library.define("replicate_commands", |stack| stack.push(true))?;
    library.define("breakpoint", |stack| stack.push(false))?;
    library.define("debug", |_| Ok(()))
}

/// Passes the arguments on as a command's words. Strings are borrowed from Lua, and numbers from `digits`.
#[inline]
fn with_words<R>(
    stack: &Stack,
    digits: &mut Vec<u8>,
    run: impl FnOnce(&[&[u8]]) -> R,
) -> std::result::Result<R, &'static str> {
    if stack.arguments() == 0 {
        return Err("ERR Please specify at least one argument for this call");
    }
    let mut words = SmallVec::<[&[u8]; 16]>::new();
    let mut numbers = SmallVec::<[(usize, usize, usize); 8]>::new();
    digits.clear();
    for position in 1..=stack.arguments() {
        match stack.argument(position) {
            Value::String(text) => words.push(text),
            Value::Number(number) => {
                let start = digits.len();
                // Adding zero turns a negative zero into the integer.
                push_f64(digits, number + 0.0);
                numbers.push((words.len(), start, digits.len()));
                words.push(b"");
            }
            _ => return Err("ERR Command arguments must be strings or integers"),
        }
    }
    for &(word, start, end) in &numbers {
        words[word] = &digits[start..end];
    }
    Ok(run(&words))
}

fn call(stack: &mut Stack, on_error: impl Fn(&mut Stack, &[u8]) -> Result<()>) -> Result<()> {
    RUN.with(|Run { reply, digits, .. }| {
        reply.clear();
        match with_words(stack, digits, |words| HOST.with(|host| host.call(words, reply))) {
            Err(refusal) => on_error(stack, refusal.as_bytes()),
            Ok(false) => Err(Error::table(KILLED)),
            Ok(true) => {
                stack.reserve(reply.len())?;
                match reply.bytes() {
                    [b'-', text @ .., b'\r', b'\n'] => on_error(stack, text),
                    reply => push_reply(stack, reply),
                }
            }
        }
    })
}

/// There is one user, who may run every command.
fn acl_check_cmd(stack: &mut Stack) -> Result<()> {
    if !with_words(stack, &mut Vec::new(), |words| HOST.with(|host| host.knows(words)))
        .map_err(Error::table)?
    {
        return Err(Error::table("ERR Invalid command passed to server.acl_check_cmd()"));
    }
    stack.push(true)
}

/// A message of one word has no code of its own.
fn with_error_code(message: &[u8]) -> Vec<u8> {
    let message = message.strip_prefix(b"-").unwrap_or(message);
    let len = message.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    let code: &[u8] = if message.contains(&b' ') { b"" } else { b"ERR " };
    [code, &message[..len]].concat()
}

fn tagged_line(stack: &mut Stack, tag: &str, prepare: fn(&[u8]) -> Vec<u8>) -> Result<()> {
    match (stack.arguments(), stack.argument(1)) {
        (1, Value::String(text)) => push_tagged(stack, tag, &prepare(text)[..]),
        _ => push_tagged(stack, "err", "ERR wrong number or type of arguments"),
    }
}

fn sha1hex(stack: &mut Stack) -> Result<()> {
    if stack.arguments() != 1 {
        return Err(Error::table("ERR wrong number of arguments"));
    }
    let text = stack.as_string(1).unwrap_or_default();
    spend(text.len())?;
    stack.push(Digest::of(text).hex())
}

fn log(stack: &mut Stack) -> Result<()> {
    if stack.arguments() < 2 {
        return Err(Error::table("ERR server.log() requires two arguments or more."));
    }
    let level =
        stack.integer(1).map_err(|_| Error::table("ERR First argument must be a number (log level)."))?;
    let mut message = Vec::new();
    for part in (2..=stack.arguments()).filter_map(|position| stack.as_string(position)) {
        message.extend((!message.is_empty()).then_some(b' '));
        message.extend(part.iter().take(MAX_LOGGED_BYTES.saturating_sub(message.len())));
    }
    let message = String::from_utf8_lossy(&message).replace(char::is_control, " ");
    match level {
        0 => tracing::trace!("script: {message}"),
        1 => tracing::debug!("script: {message}"),
        2 => tracing::info!("script: {message}"),
        3 => tracing::warn!("script: {message}"),
        _ => return Err(Error::table("ERR Invalid log level.")),
    }
    Ok(())
}

fn only_number(stack: &Stack, function: &str) -> Result<i64> {
    if stack.arguments() != 1 {
        return Err(Error::table(format!("ERR server.{function}() requires one argument.")));
    }
    Ok(stack.integer(1).unwrap_or(0))
}

fn set_resp(stack: &mut Stack) -> Result<()> {
    let protocol = match only_number(stack, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(Error::table("ERR RESP version must be 2 or 3.")),
    };
    RUN.with(|run| run.reply.protocol = protocol);
    Ok(())
}

/// Checks its argument and changes nothing: every write is logged and replicated, so copies never diverge.
fn set_repl(stack: &mut Stack) -> Result<()> {
    match only_number(stack, "set_repl")? {
        0..=3 => Ok(()),
        _ => Err(Error::table(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        )),
    }
}
