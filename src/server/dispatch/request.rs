//! What a handler is given.

use std::rc::Rc;

use super::run::{begin, is_held_back};
use crate::command::{Args, Flags, Keyed, Outcome};
use crate::config::Config;
use crate::keyspace::{Claim, Patience, Txn};
use crate::server::commands::Command;
use crate::server::net::worker::Worker;
use crate::server::session::{Park, Session};
use crate::server::state::Server;

pub(in crate::server) struct Request<'a, 'e> {
    pub(in crate::server) worker: &'e Worker,
    pub(in crate::server) session: &'a mut Session,
    pub(in crate::server) command: &'static Command,
    pub(in crate::server) args: &'a [&'a [u8]],
    /// Of its keys; empty if they were not worked out.
    pub(in crate::server) hashes: &'a [u64],
    /// The transaction of the EXEC or script that it is a part of. Such a request cannot park.
    pub(in crate::server) txn: Option<&'a mut Txn<'e>>,
}

impl<'a, 'e> Request<'a, 'e> {
    pub(in crate::server) fn server(&self) -> &'e Server {
        &self.worker.server
    }

    pub(in crate::server) fn config(&self) -> Rc<Config> {
        self.worker.config()
    }

    pub(in crate::server) fn args_from(&self, position: usize) -> Args<'a> {
        Args(self.args.get(position..).unwrap_or_default())
    }

    #[inline(always)]
    pub(in crate::server) fn keyed(&self) -> Keyed<'a> {
        Keyed { spec: &self.command.spec, args: self.args, hashes: self.hashes }
    }

    /// The command's flags. EXEC also has those of its commands that decide whether it may run.
    pub(in crate::server) fn flags(&self) -> Flags {
        const INHERITED: Flags = Flags::WRITE.union(Flags::DENYOOM).union(Flags::MAY_REPLICATE);
        let spec = &self.command.spec;
        if spec.name != "exec" {
            return spec.flags;
        }
        let queue = &self.session.queue;
        (spec.flags | queue.flags & INHERITED).difference(queue.lacking & (Flags::STALE | Flags::LOADING))
    }

    /// Completes the claim of a transaction or script, which may have no keys.
    #[inline]
    pub(in crate::server) fn anchor(&self, claim: &mut Claim) {
        claim.hold_at_least(|| self.session.client.id as usize % self.server().engine.shards());
    }

    /// Runs `work` in the transaction that the request is a part of, or else in a new one. If that cannot be
    /// had at once the request is parked, and `work` does not run.
    pub(in crate::server) fn in_transaction(
        &mut self,
        claim: &Claim,
        work: impl FnOnce(&mut Session, &mut Txn<'e>) -> Outcome,
    ) -> Outcome {
        if let Some(txn) = &mut self.txn {
            return work(self.session, txn);
        }
        let Some(mut txn) = self.server().engine.try_lock(claim, Patience::Brief) else {
            return self.park(Park::shortly());
        };
        if is_held_back(&mut txn, self) {
            return self.park(Park::next_turn());
        }
        begin(&mut txn, self.session);
        work(self.session, &mut txn)
    }

    /// Leaves the request to be run again. It must have written no reply.
    pub(in crate::server) fn park(&mut self, park: Park) -> Outcome {
        self.session.park = Some(park);
        Ok(())
    }
}
