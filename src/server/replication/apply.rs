//! What a replica does with its primary's stream besides running it. A unit's bytes enter the backlog under
//! that unit's locks.

use std::sync::atomic::Ordering::SeqCst;

use super::link::Link;
use crate::command::{Refusal, is};
use crate::keyspace::{DbIndex, Txn};
use crate::persistence::Origin;
use crate::server::state::Server;

/// Later failures are only counted.
const LOGGED_FAILURES: u64 = 20;

pub(super) struct Primary<'a> {
    pub(super) server: &'a Server,
    pub(super) link: &'a Link,
    pub(super) client_id: u64,
    /// The offset to acknowledge, if it has asked.
    pub(super) requested: Option<u64>,
}

impl Origin for Primary<'_> {
    /// Bare line ends keep the link alive.
    const ASIDES: &'static [u8] = b"\r\n";

    #[inline]
    fn begin(&mut self, txn: &mut Txn) -> Result<(), String> {
        txn.set_origin(self.client_id);
        self.link.ensure_wanted().map_err(|error| error.to_string())
    }

    fn run_other(&mut self, args: &[&[u8]]) -> bool {
        let pubsub = &self.server.audience.pubsub;
        match *args {
            [name, option, ..] if is(name, "replconf") && is(option, "getack") => {
                self.requested = Some(self.server.replication.backlog.offset());
            }
            [name, channel, message] if is(name, "publish") => _ = pubsub.publish(channel, message),
            [name, channel, message] if is(name, "spublish") => _ = pubsub.publish_to_shard(channel, message),
            _ => return false,
        }
        true
    }

    /// The stream goes on, as in Redis: a new snapshot would only lead to the same command again.
    #[cold]
    fn failed(&mut self, name: &[u8], refusal: Option<Refusal>) -> Result<(), String> {
        if self.server.replication.failed_commands.fetch_add(1, SeqCst) < LOGGED_FAILURES {
            let command = Refusal::echo(name);
            let reason = refusal.as_ref().map_or("Ebbtide does not have it in this form", Refusal::text);
            tracing::error!(
                ?command,
                ?reason,
                "A command from the primary failed, so this replica may differ from it"
            );
        }
        Ok(())
    }

    #[inline]
    fn end(&mut self, unit: &[u8], db: DbIndex) {
        self.server.replication.backlog.forward(unit, db);
    }
}
