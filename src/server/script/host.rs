//! The commands that a script calls: which it may, and running them in its transaction.

use super::busy::Timer;
use super::run::{Host, KILLED};
use super::shebang::Flags as ScriptFlags;
use crate::command::{Flags, Outcome, Refusal};
use crate::keyspace::{Tick, Txn};
use crate::resp::Reply;
use crate::server::cluster::{self, Slots};
use crate::server::commands::{COMMANDS, Command};
use crate::server::dispatch::pause::WRITES;
use crate::server::dispatch::{self, Request};
use crate::server::flags::ServerFlags;
use crate::server::net::worker::Worker;
use crate::server::replication;
use crate::server::session::Session;

pub(super) struct ScriptHost<'a, 'e> {
    pub(super) worker: &'e Worker,
    pub(super) session: &'a mut Session,
    pub(super) txn: &'a mut Txn<'e>,
    pub(super) timer: Timer<'e>,
    /// The script's own, with `NO_WRITES` added for EVAL_RO.
    pub(super) flags: ScriptFlags,
    /// As it was when the script began.
    pub(super) is_memory_full: bool,
    /// In cluster mode, those of the keys that it has used.
    pub(super) slots: Slots,
}

impl ScriptHost<'_, '_> {
    /// A script with a shebang is refused before it starts, rather than at a command that it may not call.
    pub(super) fn admit_script(&self) -> Outcome {
        if self.flags.contains(ScriptFlags::NO_CLUSTER) && self.is_in_cluster() {
            return Err(Refusal::new("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        if self.is_stale() && !self.flags.contains(ScriptFlags::ALLOW_STALE) {
            return Err(replication::PRIMARY_DOWN);
        }
        if !self.flags.contains(ScriptFlags::DECLARED) || self.flags.contains(ScriptFlags::NO_WRITES) {
            return Ok(());
        }
        self.admit_write(true)
    }

    fn is_stale(&self) -> bool {
        self.worker.server.flags.get().contains(ServerFlags::STALE)
    }

    fn is_in_cluster(&self) -> bool {
        self.worker.server.flags.get().contains(ServerFlags::CLUSTER)
    }

    /// A script without a shebang may use any slots, though only one in each command.
    fn admit_in_cluster(&mut self, command: &Command, args: &[&[u8]]) -> Outcome {
        if !self.flags.contains(ScriptFlags::DECLARED)
            || self.flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)
        {
            self.slots = Slots::None;
        }
        match self.slots.with(command.spec.keys.positions(args).map(|position| args[position])) {
            Slots::Several => {
                return Err(Refusal::new(
                    "ERR Script attempted to access keys that do not hash to the same slot",
                ));
            }
            slots => self.slots = slots,
        }
        cluster::admit_name(command.spec.name)
    }

    fn admit_write(&self, may_need_memory: bool) -> Outcome {
        if !self.timer.has_written() {
            replication::admit_write(self.worker, self.txn.modes())?;
        }
        // A script that has written goes on, since it cannot be undone.
        if !self.timer.has_written() && !self.txn.is_replaying() {
            crate::server::persistence::refuse_if_unwritable(&self.worker.server)?;
        }
        let is_exempt = self.timer.has_written() || self.flags.contains(ScriptFlags::ALLOW_OOM);
        if may_need_memory && self.is_memory_full && !is_exempt {
            Err(Refusal::OUT_OF_MEMORY)
        } else {
            Ok(())
        }
    }

    fn admit(&mut self, args: &[&[u8]]) -> Outcome<&'static Command> {
        let command = COMMANDS.find(args).ok_or_else(|| unknown_command(args))?;
        let flags = command.spec.flags;
        if !command.spec.accepts(args.len()) {
            return Err(Refusal::new("ERR Wrong number of args calling command from script"));
        }
        if flags.contains(Flags::NOSCRIPT) {
            return Err(Refusal::new("ERR This Ebbtide command is not allowed from script"));
        }
        if flags.intersects(WRITES) && self.flags.contains(ScriptFlags::NO_WRITES) {
            return Err(Refusal::new("ERR Write commands are not allowed from read-only scripts."));
        }
        if self.is_stale() && !flags.contains(Flags::STALE) {
            return Err(Refusal::new("ERR Can not execute the command on a stale replica"));
        }
        if self.is_in_cluster() {
            self.admit_in_cluster(command, args)?;
        }
        if flags.contains(Flags::WRITE) {
            self.admit_write(flags.contains(Flags::DENYOOM))?;
            if !self.timer.allow_write() {
                return Err(Refusal::new(KILLED));
            }
        }
        Ok(command)
    }
}

#[cold]
fn unknown_command(args: &[&[u8]]) -> Refusal {
    let refusal = COMMANDS.why_not(args);
    if refusal.text().starts_with("ERR unknown subcommand") {
        return refusal;
    }
    Refusal::new("ERR Unknown command called from script")
}

impl Host for ScriptHost<'_, '_> {
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> bool {
        reply.limit_to(self.worker.max_reply_bytes.get());
        // The time in Lua is not the command's.
        self.session.trace.tick = Tick::now();
        let outcome = self.admit(args).and_then(|command| {
            let (worker, session, txn) = (self.worker, &mut *self.session, Some(&mut *self.txn));
            dispatch::execute(&mut Request { worker, session, command, args, hashes: &[], txn }, reply)
        });
        if let Err(refusal) = outcome {
            reply.error(refusal.text());
        }
        // The command's end was timed already.
        !self.timer.is_killed(self.session.trace.tick)
    }

    fn knows(&self, args: &[&[u8]]) -> bool {
        COMMANDS.find(args).is_some()
    }

    fn is_killed(&mut self) -> bool {
        self.timer.is_killed(Tick::now())
    }
}
