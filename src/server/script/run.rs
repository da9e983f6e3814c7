//! What belongs to one run of one script, and is gone before the next.
//!
//! Functions called from Lua must be `'static`, so they reach the run through thread-local references that
//! are set for as long as it lasts.

use std::cell::Cell;

use scoped_tls_hkt::scoped_thread_local;

use super::library::JsonSettings;
use crate::raw::lua::{Error, Result};
use crate::resp::{Protocol, Reply};

/// Roughly in bytes looked at.
const WORK_PER_CHECKPOINT: usize = 64 << 10;
/// What handling one Lua value counts for.
pub(super) const VALUE_WORK: usize = 32;

pub(super) const KILLED: &str = "ERR Script killed by user with SCRIPT KILL.";

/// The server, as a running script sees it.
pub(super) trait Host {
    /// Runs a command and appends its reply, which may be an error. False if the script has been killed.
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> bool;

    /// Whether there is such a command.
    fn knows(&self, args: &[&[u8]]) -> bool;

    /// Called many times a millisecond. Once true, it stays true for the rest of the run.
    fn is_killed(&mut self) -> bool;
}

pub(super) struct Run {
    /// The settings of `cjson`, then of each instance of it. Empty while there is only the default.
    pub(super) json: Vec<JsonSettings>,
    /// The state of `math.random`, once the script has used it.
    pub(super) random: Option<u64>,
    /// The reply for the error that ended the script.
    pub(super) failure: Option<Vec<u8>>,
    /// The reply of the command being called, in the protocol that the script has chosen.
    pub(super) reply: Reply,
    /// The numbers among that command's arguments, written out.
    pub(super) digits: Vec<u8>,
}

impl Run {
    pub(super) fn new() -> Run {
        Run { json: Vec::new(), random: None, failure: None, reply: Reply::default(), digits: Vec::new() }
    }

    /// Keeps only the capacity of its buffers.
    pub(super) fn reset(&mut self) {
        (self.json, self.random, self.failure) = (Vec::new(), None, None);
        self.reply.clear();
        self.reply.protocol = Protocol::Resp2;
    }
}

scoped_thread_local!(pub(super) static mut HOST: for<'a> &'a mut (dyn Host + 'a));
scoped_thread_local!(pub(super) static mut RUN: Run);

thread_local! {
    /// Since [`spend`] last made a checkpoint.
    static WORK: Cell<usize> = const { Cell::new(0) };
}

/// Lets an overdue script's thread serve others, and fails if the script has been killed.
pub(super) fn checkpoint() -> Result<()> {
    if HOST.is_set() && HOST.with(|host| host.is_killed()) { Err(Error::table(KILLED)) } else { Ok(()) }
}

/// Makes a checkpoint now and then, for a library function that may take long or be called in a loop.
#[inline]
pub(super) fn spend(work: usize) -> Result<()> {
    let total = WORK.get().saturating_add(work);
    if total < WORK_PER_CHECKPOINT {
        WORK.set(total);
        return Ok(());
    }
    WORK.set(0);
    checkpoint()
}
