//! A replica's thread: it connects to the primary, loads a snapshot if it must, applies the stream, and
//! starts again whenever that fails.
//!
//! It changes the data and the backlog only inside a transaction in which it has found itself not stopped, so
//! a change of role cuts it off at an exact offset without waiting for it.

use std::io::{self, BufReader, ErrorKind, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;

use super::acknowledge::Acknowledger;
use super::apply::Primary;
use super::handshake::{self, Answer, Framing, Wire};
use super::refresh;
use crate::keyspace::{Claim, Modes, Txn};
use crate::persistence::{self, Dead, Player};
use crate::server::flags::ServerFlags;
use crate::server::session::client::Client;
use crate::server::state::Server;
use crate::text::parse_i64;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Down,
    Greeting,
    /// The old data is served meanwhile only if it is an earlier state of the same stream.
    Loading {
        serves_reads: bool,
    },
    Up,
}

#[derive(Clone)]
pub(super) struct Status {
    pub(super) phase: Phase,
    pub(super) heard: Instant,
    /// `None` if it has never been up.
    pub(super) down_since: Option<Instant>,
    client: Option<Arc<Client>>,
}

pub(super) struct Link {
    pub(super) primary: (String, u16),
    status: Mutex<Status>,
    is_stopped: AtomicBool,
}

/// Writes that the file cannot take would pile up in memory, so the link stays down meanwhile.
fn is_log_failing(server: &Server) -> bool {
    server.engine.modes().contains(Modes::LOG_FAILED)
}

impl Link {
    pub(super) fn start(server: &Arc<Server>, primary: (String, u16)) -> io::Result<Arc<Link>> {
        let status = Status { phase: Phase::Down, heard: Instant::now(), down_since: None, client: None };
        let link = Arc::new(Link { primary, status: Mutex::new(status), is_stopped: AtomicBool::new(false) });
        let (server, own) = (Arc::clone(server), Arc::clone(&link));
        thread::Builder::new().name("ebbtide-link".into()).spawn(move || own.run(&server))?;
        Ok(link)
    }

    pub(super) fn status(&self) -> Status {
        self.status.lock().clone()
    }

    pub(super) fn phase(&self) -> Phase {
        self.status.lock().phase
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.hang_up();
    }

    /// Unless it is stopped, it connects again.
    pub(super) fn hang_up(&self) {
        self.status().client.inspect(|client| client.kill());
    }

    #[inline]
    pub(super) fn ensure_wanted(&self) -> Result<()> {
        ensure!(!self.is_stopped.load(SeqCst), "the role has changed");
        Ok(())
    }

    fn lock<'e>(&self, server: &'e Server) -> Result<Txn<'e>> {
        let txn = server.engine.lock(&Claim::exclusive());
        self.ensure_wanted().map(|()| txn)
    }

    fn enter(&self, server: &Server, phase: Phase) {
        let mut status = self.status.lock();
        if std::mem::replace(&mut status.phase, phase) == Phase::Up {
            status.down_since = Some(Instant::now());
        }
        status.heard = Instant::now();
        drop(status);
        refresh(server);
    }

    fn run(&self, server: &Server) {
        let (mut retry, mut last_reason) = (FIRST_RETRY, String::new());
        // The transaction that started this thread ends first, and so does a load from disk.
        while let Ok(is_loading) =
            self.lock(server).map(|_txn| server.flags.get().contains(ServerFlags::LOADING))
        {
            if is_loading || is_log_failing(server) {
                thread::sleep(FIRST_RETRY);
                continue;
            }
            let offset = server.replication.backlog.offset();
            let attempt = catch_unwind(AssertUnwindSafe(|| self.attempt(server))).unwrap_or_else(|_| {
                self.lock(server).map(|_txn| server.replication.backlog.disown())?;
                Err(anyhow!("a command panicked"))
            });
            // A link that comes up only to fail at the same command is no reason to hurry or to warn again.
            if self.phase() == Phase::Up && server.replication.backlog.offset() != offset {
                (retry, last_reason) = (FIRST_RETRY, String::new());
            }
            self.enter(server, Phase::Down);
            self.status.lock().client.take().inspect(|client| drop(server.clients.remove(&client.id)));
            let reason = attempt.err().map(|error| format!("{error:#}")).unwrap_or_default();
            if self.ensure_wanted().is_ok() && reason != last_reason {
                tracing::warn!(
                    host = self.primary.0,
                    port = self.primary.1,
                    reason,
                    "No link to the primary"
                );
                last_reason = reason;
            }
            thread::sleep(retry);
            retry = LONGEST_RETRY.min(2 * retry);
        }
    }

    fn attempt(&self, server: &Server) -> Result<()> {
        let mut input = BufReader::new(Wire::connect(server, &self.primary)?);
        let client = Arc::clone(&input.get_ref().client);
        self.status.lock().client = Some(Arc::clone(&client));
        self.ensure_wanted()?;
        self.enter(server, Phase::Greeting);
        let position = server.replication.backlog.position();
        let overread = match handshake::greet(&mut input, &server.config(), &position)? {
            Answer::Continue(id) => {
                if let Some(id) = id.filter(|id| *id != position.id) {
                    self.lock(server).map(|_txn| server.replication.backlog.branch(id))?;
                }
                tracing::info!(offset = position.offset, "Resumed the primary's stream");
                Vec::new()
            }
            Answer::Full { id, offset, framing } => {
                self.enter(server, Phase::Loading { serves_reads: id == position.id });
                self.load(server, &mut input, id, offset, framing)?
            }
        };
        server.clients.insert(client.id, client);
        self.enter(server, Phase::Up);
        let unread = [&overread, input.buffer()].concat();
        self.follow(server, input.into_inner(), unread)
    }

    /// Replaces the data once the whole snapshot has arrived. Returns what it read of the stream after it.
    fn load(
        &self,
        server: &Server,
        input: &mut BufReader<Wire>,
        id: String,
        offset: u64,
        framing: Framing,
    ) -> Result<Vec<u8>> {
        let began = Instant::now();
        let progress = &server.persistence.loading;
        progress.start(if let Framing::Length(len) = framing { len } else { 0 });
        let mut loaded = persistence::load(&server.engine, &mut *input, Dead::Keep, progress)
            .context("cannot load the primary's snapshot")?;
        match framing {
            Framing::Length(len) => ensure!(loaded.len == len, "the snapshot is not of the length announced"),
            Framing::Mark(mark) => {
                let missing = mark.len().saturating_sub(loaded.overread.len());
                input.take(missing as u64).read_to_end(&mut loaded.overread)?;
                ensure!(loaded.overread.starts_with(&mark), "the snapshot does not end with its mark");
                loaded.overread.drain(..mark.len());
            }
        }
        let db = loaded.notes.get("repl-stream-db").and_then(parse_i64).unwrap_or(0).max(0);
        let db = server.engine.database(db as usize).context("the primary has selected a database")?;
        let mut txn = self.lock(server)?;
        txn.install(loaded.tables);
        server.persistence.data_replaced(&mut txn);
        server.replication.backlog.restart(id, offset, db);
        drop(txn);
        tracing::info!(keys = loaded.keys, offset, took = ?began.elapsed(), "Loaded the primary's snapshot");
        Ok(loaded.overread)
    }

    /// `buffer` holds the first bytes of the stream.
    fn follow(&self, server: &Server, mut wire: Wire, mut buffer: Vec<u8>) -> Result<()> {
        let primary = Primary { server, link: self, client_id: wire.client.id, requested: None };
        let mut player = Player::new(&server.engine, primary, server.replication.backlog.position().db);
        let (mut filled, mut acknowledger) = (buffer.len(), Acknowledger::default());
        loop {
            ensure!(!is_log_failing(server), "the append-only file cannot be written");
            let consumed = player
                .play(&buffer[..filled])
                .map_err(|flaw| anyhow!(flaw.reason))
                .context("cannot follow the stream")?;
            if consumed > 0 {
                buffer.copy_within(consumed..filled, 0);
                filled -= consumed;
                acknowledger.stream_has_begun = true;
            }
            acknowledger.send_if_due(server, &mut wire, player.origin.requested.take())?;
            if buffer.len() < filled + READ_BYTES / 2
                || consumed > 0 && buffer.len() > filled + 4 * READ_BYTES
            {
                buffer.resize(filled + READ_BYTES, 0);
                buffer.shrink_to(2 * buffer.len());
            }
            match wire.read_briefly(&mut buffer[filled..])? {
                Some(0) => {
                    return Err(io::Error::from(ErrorKind::UnexpectedEof)).context("the connection ended");
                }
                Some(count) => {
                    filled += count;
                    self.status.lock().heard = Instant::now();
                }
                None => {}
            }
        }
    }
}
