//! Redis's replication protocol, as primary and as replica.
//!
//! The [`Backlog`] holds the end of the replication stream. On a primary the ordered log fills it; on a
//! replica the [`Link`] does, with its primary's own bytes. Either way a command is committed under its
//! locks, so in an exclusive transaction the offset describes the data exactly. Each replica of ours has a
//! thread that sends it a snapshot and then the backlog.
//!
//! Lock order: shards, the settings, `Replication::role`, the log, the backlog.

mod acknowledge;
mod apply;
mod backlog;
mod chunks;
mod commands;
mod handshake;
mod info;
mod link;
mod outlet;
mod replica;
mod restart;
mod role;
mod sender;
mod wait;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use backlog::Backlog;
pub(super) use commands::FAMILY;
pub(super) use info::{replication as info, syncs as sync_info};
use link::{Link, Phase};
use replica::{Introduction, Replica};
pub(super) use restart::{carry_on, give_up_on_absent_replicas, resume, see_replicas_off};
pub(super) use role::{leave_stream, start};
pub(super) use wait::synced_replicas;
use wait::{Wait, Waiting};

use super::dispatch::Request;
use super::flags::{ServerFlags, SessionFlags};
use super::net::worker::Worker;
use super::session::Session;
use super::state::Server;
use crate::command::{Flags, Outcome, Refusal};
use crate::config::Config;
use crate::keyspace::Modes;
use crate::persistence::Log;

const READ_ONLY: Refusal = Refusal::new("READONLY You can't write against a read only replica.");
const NO_REPLICAS: Refusal = Refusal::new("NOREPLICAS Not enough good replicas to write.");
pub(super) const PRIMARY_DOWN: Refusal =
    Refusal::new("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");

/// The longest that replication's threads wait without looking at their deadlines.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Replication {
    backlog: Arc<Backlog>,
    role: Mutex<Role>,
    pub(super) waiting: Waiting,
    full_syncs: AtomicU64,
    partial_syncs: AtomicU64,
    refused_partial_syncs: AtomicU64,
    /// Commands from a primary that failed here.
    failed_commands: AtomicU64,
}

/// All that decides which requests are refused.
#[derive(Default)]
struct Role {
    /// `None` on a primary.
    link: Option<Arc<Link>>,
    serves_stale_data: bool,
    min_replicas: usize,
    max_lag_seconds: u64,
}

/// A connection's part.
#[derive(Default)]
pub(super) struct Peer {
    introduction: Option<Box<Introduction>>,
    replica: Option<Arc<Replica>>,
    wait: Option<Wait>,
}

impl Replication {
    pub(super) fn new(log: &Arc<Log>) -> Replication {
        Replication {
            backlog: Backlog::following(log),
            role: Mutex::default(),
            waiting: Waiting::default(),
            full_syncs: AtomicU64::new(0),
            partial_syncs: AtomicU64::new(0),
            refused_partial_syncs: AtomicU64::new(0),
            failed_commands: AtomicU64::new(0),
        }
    }

    fn link(&self) -> Option<Arc<Link>> {
        self.role.lock().link.clone()
    }

    /// How many replicas have acknowledged within `max_lag_seconds`.
    fn in_touch(&self, max_lag_seconds: u64) -> usize {
        let is_recent =
            |replica: &&Arc<Replica>| replica.is_online() && replica.lag_seconds() <= max_lag_seconds;
        self.backlog.replicas().iter().filter(is_recent).count()
    }
}

pub(super) fn configure(server: &Server, config: &Config) {
    let mut role = server.replication.role.lock();
    role.serves_stale_data = config.replica_serve_stale_data;
    (role.min_replicas, role.max_lag_seconds) = (config.min_replicas_to_write, config.min_replicas_max_lag);
    drop(role);
    server
        .replication
        .backlog
        .set_limits(config.repl_backlog_size, config.client_output_buffer_limit.replica);
    refresh(server);
}

/// Brings the server's flags into line with the link and the replicas.
fn refresh(server: &Server) {
    let (replication, flags) = (&server.replication, &server.flags);
    let role = replication.role.lock();
    let phase = role.link.as_ref().map(|link| link.phase());
    let lacks_replicas = phase.is_none()
        && role.max_lag_seconds > 0
        && replication.in_touch(role.max_lag_seconds) < role.min_replicas;
    let is_stale = !role.serves_stale_data && phase.is_some_and(|phase| phase != Phase::Up);
    let wanted = [
        (ServerFlags::FEW_REPLICAS, lacks_replicas),
        (ServerFlags::STALE, is_stale),
        (ServerFlags::REPLACING, phase == Some(Phase::Loading { serves_reads: false })),
    ];
    for (flag, on) in wanted.into_iter().filter(|&(flag, on)| flags.get().contains(flag) != on) {
        flags.set(flag, on);
    }
    let is_behind = replication.backlog.replicas().iter().any(|replica| replica.holds_sweeps.load(SeqCst));
    if server.engine.modes().contains(Modes::REPLICA_BEHIND) != is_behind {
        server.engine.switch(Modes::REPLICA_BEHIND, is_behind);
    }
}

pub(super) fn admit(request: &Request) -> Outcome {
    let (flags, state) = (request.flags(), request.server().flags.get());
    if request.session.flags.contains(SessionFlags::REPLICA) && request.command.spec.name != "replconf" {
        return Err(Refusal::new("ERR Replica can't interact with the keyspace"));
    }
    if flags.contains(Flags::WRITE) {
        admit_write(request.worker, request.server().engine.modes())?;
    }
    if state.contains(ServerFlags::STALE) && !flags.contains(Flags::STALE) {
        return Err(PRIMARY_DOWN);
    }
    Ok(())
}

pub(super) fn admit_write(worker: &Worker, modes: Modes) -> Outcome {
    if worker.server.flags.get().contains(ServerFlags::FEW_REPLICAS) {
        return Err(NO_REPLICAS);
    }
    if is_read_only(worker, modes) { Err(READ_ONLY) } else { Ok(()) }
}

pub(super) fn is_read_only(worker: &Worker, modes: Modes) -> bool {
    modes.contains(Modes::REPLICA) && worker.config().replica_read_only
}

/// Passes a published message on to the replicas, after the writes that came before it.
pub(super) fn relay(request: &mut Request) {
    let backlog = &request.server().replication.backlog;
    match &mut request.txn {
        _ if !backlog.is_logged_to() => {}
        Some(txn) => txn.log(request.session.db, request.args),
        None => backlog.add_message(request.args),
    }
}

/// For a session that has ended.
pub(super) fn forget(server: &Server, session: &mut Session) {
    if session.peer.wait.take().is_some() {
        server.replication.waiting.remove(&session.client);
    }
    if let Some(replica) = session.peer.replica.take() {
        server.replication.backlog.detach(&replica);
        refresh(server);
    }
}
