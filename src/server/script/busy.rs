//! A script that has run past `busy-reply-threshold`: other clients are told BUSY, and may end it.
//!
//! The script's own thread keeps the time, and from then on serves its other connections between
//! instructions. Killing and the script's first write exclude each other, so a killed script has changed
//! nothing.

use crate::command::{Flags, Outcome, Refusal, is};
use crate::keyspace::Tick;
use crate::server::dispatch::Request;
use crate::server::flags::ServerFlags;
use crate::server::net::worker::Worker;
use crate::server::state::Server;

const BUSY: Refusal =
    Refusal::new("BUSY Ebbtide is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.");
const UNKILLABLE: Refusal = Refusal::new(
    "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait \
     the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
);
/// Between two turns for the other connections of an overdue script's thread.
const TURN_INTERVAL_NANOS: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overdue {
    Killable,
    HasWritten,
    Killed,
}

/// Watches over one run, and ends BUSY when dropped.
pub(super) struct Timer<'a> {
    worker: &'a Worker,
    since: Tick,
    wait_nanos: u64,
    is_overdue: bool,
    is_killed: bool,
    has_written: bool,
}

impl<'a> Timer<'a> {
    /// With a threshold of zero a script is never overdue.
    pub(super) fn start(worker: &'a Worker, since: Tick, threshold_ms: u64) -> Self {
        let wait_nanos = if threshold_ms == 0 { u64::MAX } else { threshold_ms.saturating_mul(1_000_000) };
        Self { worker, since, wait_nanos, is_overdue: false, is_killed: false, has_written: false }
    }

    pub(super) fn has_written(&self) -> bool {
        self.has_written
    }

    /// Comes before each write. False if the script has been killed.
    pub(super) fn allow_write(&mut self) -> bool {
        if self.is_overdue && !self.has_written {
            match &mut *self.worker.server.scripts.overdue.lock() {
                Some(Overdue::Killed) => self.is_killed = true,
                state => *state = Some(Overdue::HasWritten),
            }
        }
        self.has_written |= !self.is_killed;
        !self.is_killed
    }

    #[inline]
    pub(super) fn is_killed(&mut self, now: Tick) -> bool {
        if !self.is_killed && now.nanos_since(self.since) >= self.wait_nanos {
            self.serve_others();
        }
        self.is_killed
    }

    #[cold]
    fn serve_others(&mut self) {
        let server = &self.worker.server;
        if !self.is_overdue {
            tracing::warn!(
                "A script has run past busy-reply-threshold; other clients get BUSY until it ends"
            );
            self.is_overdue = true;
            let mut overdue = server.scripts.overdue.lock();
            *overdue = Some(if self.has_written { Overdue::HasWritten } else { Overdue::Killable });
            server.flags.set(ServerFlags::BUSY, true);
        }
        self.worker.serve_others();
        self.is_killed = *server.scripts.overdue.lock() == Some(Overdue::Killed)
            || server.is_stop_requested() && !self.has_written;
        (self.since, self.wait_nanos) = (Tick::now(), TURN_INTERVAL_NANOS);
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        if self.is_overdue {
            *self.worker.server.scripts.overdue.lock() = None;
            self.worker.server.flags.set(ServerFlags::BUSY, false);
        }
    }
}

/// `None` if no script is overdue.
pub(super) fn kill(server: &Server) -> Option<Outcome> {
    let mut overdue = server.scripts.overdue.lock();
    if (*overdue)? == Overdue::HasWritten {
        return Some(Err(UNKILLABLE));
    }
    *overdue = Some(Overdue::Killed);
    // The script is about to end, so whoever comes next waits for that rather than being refused.
    server.flags.set(ServerFlags::BUSY, false);
    Some(Ok(()))
}

/// Refuses what has to wait for an overdue script.
pub(in crate::server) fn admit(request: &Request) -> Outcome {
    let spec = &request.command.spec;
    if !request.server().flags.get().contains(ServerFlags::BUSY) {
        return Ok(());
    }
    if spec.name == "shutdown" && request.args_from(1).any(|option| is(option, "nosave")) {
        // An orderly stop would have to end the script's transaction, and so log half of it.
        tracing::warn!("Stopping in the middle of a script, whose writes are dropped");
        let synced = request.server().persistence.appender.sync();
        std::process::exit(synced.is_err().into());
    }
    if spec.flags.contains(Flags::ALLOW_BUSY) && spec.name != "shutdown" { Ok(()) } else { Err(BUSY) }
}
