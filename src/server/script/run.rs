//! What belongs to one run of one script, and is gone before the next.
//!
//! Functions called from Lua must be `'static`, so they reach the run through thread-local references that
//! are set for as long as it lasts.

use mlua::Result;
use scoped_tls_hkt::scoped_thread_local;

use super::error::reply_error;
use super::heap::out_of_memory;
use super::library::JsonSettings;
use crate::resp::{Protocol, Reply};

pub(super) const KILLED: &str = "ERR Script killed by user with SCRIPT KILL.";

/// The server, as a running script sees it.
pub(super) trait Host {
    /// Runs a command and appends its reply, which may be an error.
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply);

    /// Whether there is such a command.
    fn knows(&self, args: &[&[u8]]) -> bool;

    /// Called many times a millisecond. Once true, it stays true for the rest of the run.
    fn is_killed(&mut self) -> bool;
}

pub(super) struct Run {
    /// The protocol in which commands answer the script.
    pub(super) protocol: Protocol,
    pub(super) json: JsonSettings,
    /// The state of `math.random`, once the script has used it.
    pub(super) random: Option<u64>,
    pub(super) memory_limit_bytes: usize,
    /// The reply for the error that ended the script.
    pub(super) failure: Option<Vec<u8>>,
    /// Kept between runs for its capacity only.
    pub(super) reply: Reply,
}

impl Run {
    pub(super) fn new(memory_limit_bytes: usize, reply: Reply) -> Self {
        let json = JsonSettings::default();
        Self { protocol: Protocol::Resp2, json, random: None, memory_limit_bytes, failure: None, reply }
    }
}

scoped_thread_local!(pub(super) static mut HOST: for<'a> &'a mut (dyn Host + 'a));
scoped_thread_local!(pub(super) static mut RUN: Run);

/// Fails if the script has been killed.
pub(super) fn checkpoint() -> Result<()> {
    if HOST.with(|host| host.is_killed()) {
        return Err(reply_error(KILLED));
    }
    Ok(())
}

/// Fails if a buffer outside Lua has outgrown the limit on Lua's memory. Tables can share their parts, so a
/// small value can have an enormous encoding.
pub(super) fn check_buffer(len: usize) -> Result<()> {
    if len > RUN.with(|run| run.memory_limit_bytes) { Err(out_of_memory()) } else { Ok(()) }
}
