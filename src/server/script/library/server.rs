//! `server`, also named `redis`: a script's way to the keyspace.

use std::mem;

use mlua::{BorrowedBytes, Lua, Result, Table, Value};
use smallvec::SmallVec;

use super::{Arguments, Library};
use crate::resp::Protocol;
use crate::server::commands::REDIS_VERSION;
use crate::server::script::cache::Digest;
use crate::server::script::error::reply_error;
use crate::server::script::from_resp::to_lua;
use crate::server::script::heap::{Heap, out_of_memory};
use crate::server::script::run::{HOST, RUN, checkpoint};
use crate::text::push_f64;

const CONSTANTS: [(&str, i64); 9] = [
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

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = Library::new(lua)?;
    for (name, value) in CONSTANTS {
        library.table.raw_set(name, value)?;
    }
    let version_bytes = REDIS_VERSION.split('.').filter_map(|part| part.parse::<i64>().ok());
    library.table.raw_set("REDIS_VERSION_NUM", version_bytes.fold(0, |number, part| number << 8 | part))?;
    library.table.raw_set("REDIS_VERSION", REDIS_VERSION)?;
    library.table.raw_set("SERVER_NAME", "ebbtide")?;
    library.define("call", |args| call(args, |_, text| Err(reply_error(text))))?;
    library.define("pcall", |args| call(args, |heap, text| heap.tagged("err", heap.string(text)?)))?;
    library.define("acl_check_cmd", acl_check_cmd)?;
    library.define("error_reply", |args| tagged_line(args, "err", with_error_code))?;
    library.define("status_reply", |args| tagged_line(args, "ok", <[u8]>::to_vec))?;
    library.define("sha1hex", sha1hex)?;
    library.define("log", log)?;
    library.define("setresp", set_resp)?;
    library.define("set_repl", set_repl)?;
    library.define("replicate_commands", |_| Ok(true))?;
    library.define("breakpoint", |_| Ok(false))?;
    library.define("debug", |_| Ok(()))?;
    Ok(library.table)
}

/// Passes the arguments on as a command's words. Strings are borrowed from Lua.
fn with_words<R>(args: &Arguments, run: impl FnOnce(&[&[u8]]) -> R) -> std::result::Result<R, &'static str> {
    enum Word {
        Text(BorrowedBytes),
        Digits(std::ops::Range<usize>),
    }
    if args.values.is_empty() {
        return Err("ERR Please specify at least one argument for this call");
    }
    let mut digits = Vec::new();
    let mut words = SmallVec::<[Word; 8]>::new();
    for value in &args.values {
        let start = digits.len();
        match value {
            Value::String(text) => {
                words.push(Word::Text(text.as_bytes()));
                continue;
            }
            Value::Integer(integer) => push_f64(&mut digits, *integer as f64),
            // Adding zero turns a negative zero into the integer.
            Value::Number(number) => push_f64(&mut digits, *number + 0.0),
            _ => return Err("ERR Command arguments must be strings or integers"),
        }
        words.push(Word::Digits(start..digits.len()));
    }
    let slices = words.iter().map(|word| match word {
        Word::Text(text) => &text[..],
        Word::Digits(range) => &digits[range.clone()],
    });
    Ok(run(&slices.collect::<SmallVec<[&[u8]; 8]>>()))
}

fn call(args: &Arguments, on_error: impl Fn(&Heap, &[u8]) -> Result<Value>) -> Result<Value> {
    checkpoint()?;
    let heap = Heap::enter(args.lua);
    let (protocol, mut reply) = RUN.with(|run| (run.protocol, mem::take(&mut run.reply)));
    reply.protocol = protocol;
    let result = match with_words(args, |words| HOST.with(|host| host.call(words, &mut reply))) {
        Err(refusal) => on_error(&heap, refusal.as_bytes()),
        Ok(()) if heap.reserve(reply.len()).is_err() => Err(out_of_memory()),
        Ok(()) => match reply.bytes() {
            [b'-', text @ .., b'\r', b'\n'] => on_error(&heap, text),
            reply => to_lua(&heap, reply),
        },
    };
    reply.clear();
    RUN.with(|run| run.reply = reply);
    result
}

/// There is one user, who may run every command.
fn acl_check_cmd(args: &Arguments) -> Result<bool> {
    let is_known = with_words(args, |words| HOST.with(|host| host.knows(words))).map_err(reply_error)?;
    is_known
        .then_some(true)
        .ok_or_else(|| reply_error("ERR Invalid command passed to server.acl_check_cmd()"))
}

/// A message of one word has no code of its own.
fn with_error_code(message: &[u8]) -> Vec<u8> {
    let message = message.strip_prefix(b"-").unwrap_or(message);
    let len = message.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    let code: &[u8] = if message.contains(&b' ') { b"" } else { b"ERR " };
    [code, &message[..len]].concat()
}

fn tagged_line(args: &Arguments, tag: &str, prepare: fn(&[u8]) -> Vec<u8>) -> Result<Value> {
    let heap = Heap::enter(args.lua);
    match &args.values[..] {
        [Value::String(text)] => heap.tagged(tag, heap.string(&prepare(&text.as_bytes()))?),
        _ => heap.tagged("err", heap.string(b"ERR wrong number or type of arguments")?),
    }
}

fn sha1hex(args: &Arguments) -> Result<Value> {
    if args.len() != 1 {
        return Err(reply_error("ERR wrong number of arguments"));
    }
    let digest = Digest::of(args.bytes(1).as_deref().unwrap_or_default());
    Heap::enter(args.lua).string(digest.hex())
}

fn log(args: &Arguments) -> Result<()> {
    if args.len() < 2 {
        return Err(reply_error("ERR server.log() requires two arguments or more."));
    }
    let level =
        args.integer(1).map_err(|_| reply_error("ERR First argument must be a number (log level)."))?;
    let mut message = Vec::new();
    for part in (2..=args.len()).filter_map(|position| args.bytes(position).ok()) {
        message.extend((!message.is_empty()).then_some(b' '));
        message.extend(part.iter().take(MAX_LOGGED_BYTES.saturating_sub(message.len())));
    }
    let message = String::from_utf8_lossy(&message).replace(char::is_control, " ");
    match level {
        0 => tracing::trace!("script: {message}"),
        1 => tracing::debug!("script: {message}"),
        2 => tracing::info!("script: {message}"),
        3 => tracing::warn!("script: {message}"),
        _ => return Err(reply_error("ERR Invalid log level.")),
    }
    Ok(())
}

fn only_number(args: &Arguments, function: &str) -> Result<i64> {
    if args.len() != 1 {
        return Err(reply_error(format!("ERR server.{function}() requires one argument.")));
    }
    Ok(args.integer(1).unwrap_or(0))
}

fn set_resp(args: &Arguments) -> Result<()> {
    let protocol = match only_number(args, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(reply_error("ERR RESP version must be 2 or 3.")),
    };
    RUN.with(|run| run.protocol = protocol);
    Ok(())
}

/// Checks its argument and changes nothing: every write is logged and replicated, so copies never diverge.
fn set_repl(args: &Arguments) -> Result<()> {
    match only_number(args, "set_repl")? {
        0..=3 => Ok(()),
        _ => Err(reply_error(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        )),
    }
}
