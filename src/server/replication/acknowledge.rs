//! Telling the primary how much of its stream has been applied, and how much of that is on disk.

use std::io;
use std::time::{Duration, Instant};

use super::TICK;
use super::handshake::Wire;
use crate::persistence::Position;
use crate::server::state::Server;

const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Acknowledger {
    /// Redis may miss the first acknowledgement, and sends nothing until it has one.
    pub(super) stream_has_begun: bool,
    sent: Option<Instant>,
    /// An offset, and the position in the append-only file whose sync will cover it.
    unsynced: Option<(u64, Position)>,
    synced: u64,
}

impl Acknowledger {
    /// `requested` is the offset at which the primary has asked, if it has.
    pub(super) fn send_if_due(
        &mut self,
        server: &Server,
        wire: &mut Wire,
        requested: Option<u64>,
    ) -> io::Result<()> {
        let offset = server.replication.backlog.offset();
        let (covered, position) = *self.unsynced.get_or_insert((offset, server.persistence.log().end()));
        if server.persistence.appender.has_synced(position) {
            (self.synced, self.unsynced) = (covered, None);
        }
        let period = if self.stream_has_begun { PERIOD } else { TICK };
        if requested.is_none() && self.sent.is_some_and(|sent| sent.elapsed() < period) {
            return Ok(());
        }
        self.sent = Some(Instant::now());
        wire.timeout = Duration::from_secs(server.config().repl_timeout);
        let [applied, synced] = [requested.unwrap_or(offset), self.synced].map(|offset| offset.to_string());
        wire.send(&[b"REPLCONF", b"ACK", applied.as_bytes(), b"FACK", synced.as_bytes()])
    }
}
