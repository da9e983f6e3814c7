//! The thread that feeds one replica: a snapshot if it needs one, and then the stream.
//!
//! The replica's connection stays with its request thread, which reads its acknowledgements and writes
//! nothing.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::backlog::{Position, new_id};
use super::outlet::{Outlet, Spool};
use super::replica::{Replica, Stage};
use super::{refresh, role};
use crate::keyspace::{Claim, Modes, Patience};
use crate::persistence::{Dead, Progress, Snapshot};
use crate::server::state::Server;

/// Between two looks at what a new replica waits for.
const RETRY: Duration = Duration::from_millis(2);
const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub(super) enum Opening {
    /// It has the data up to its position; the stream has this id.
    Continue(String),
    Full,
    /// SYNC, whose sender knows nothing of offsets and never acknowledges.
    Plain,
}

pub(super) fn start(server: &Arc<Server>, replica: &Arc<Replica>, opening: Opening) -> io::Result<()> {
    let (server, replica) = (Arc::clone(server), Arc::clone(replica));
    let body = move || {
        let served = Outlet::new(&server, &replica)
            .and_then(|outlet| Sender { server: &server, replica: &replica, outlet, opening }.run());
        if let Err(error) = served {
            replica.close(error);
        }
        server.replication.backlog.detach(&replica);
        refresh(&server);
    };
    thread::Builder::new().name("ebbtide-replica".into()).spawn(body).map(drop)
}

struct Sender<'a> {
    server: &'a Server,
    replica: &'a Replica,
    outlet: Outlet<'a>,
    opening: Opening,
}

impl Sender<'_> {
    fn run(mut self) -> io::Result<()> {
        let introduction = &self.replica.introduction;
        match &self.opening {
            Opening::Continue(id) if introduction.takes_new_ids => {
                self.outlet.send(format!("+CONTINUE {id}\r\n").as_bytes())?
            }
            Opening::Continue(_) => self.outlet.send(b"+CONTINUE\r\n")?,
            Opening::Full | Opening::Plain => self.send_snapshot()?,
        }
        if introduction.wants_only_snapshot {
            return Ok(());
        }
        self.replica.enter(Stage::Online);
        refresh(self.server);
        self.server.replication.waiting.wake_all();
        // It finds the closing mark only at the end of what it reads, so nothing may follow until it has.
        let must_confirm = introduction.takes_marks && !matches!(self.opening, Opening::Continue(_));
        while must_confirm && self.replica.standing().acknowledged.is_none() {
            self.review()?;
            thread::sleep(RETRY);
        }
        self.send_stream()
    }

    /// Waits for its turn, since there is one snapshot at a time.
    fn begin_snapshot(&mut self) -> io::Result<(Snapshot, Position)> {
        let (engine, backlog) = (&self.server.engine, &self.server.replication.backlog);
        let mut spoke = Instant::now();
        loop {
            self.outlet.review()?;
            if !engine.is_capturing()
                && let Some(mut txn) = engine.try_lock(&Claim::exclusive(), Patience::Brief)
                && let Some(snapshot) = Snapshot::begin(engine, &mut txn, Dead::Keep)
            {
                if !txn.modes().contains(Modes::REPLICA) && !self.replica.introduction.wants_only_snapshot {
                    role::feed_backlog(self.server, &mut txn, true);
                }
                let position = backlog.position();
                if !self.replica.introduction.wants_only_snapshot {
                    self.replica.set_position(position.offset);
                }
                return Ok((snapshot, position));
            }
            if spoke.elapsed() >= KEEP_ALIVE {
                self.outlet.send(b"\n")?;
                spoke = Instant::now();
            }
            thread::sleep(RETRY);
        }
    }

    fn send_snapshot(&mut self) -> io::Result<()> {
        let (mut snapshot, position) = self.begin_snapshot()?;
        let Position { id, offset, .. } = &position;
        let introduction = &self.replica.introduction;
        self.replica.enter(Stage::ReceivingSnapshot);
        tracing::info!(address = %self.replica.client.peer, offset, "Sending a snapshot");
        if matches!(self.opening, Opening::Full) {
            self.outlet.send(format!("+FULLRESYNC {id} {offset}\r\n").as_bytes())?;
        }
        snapshot.mark(position.bookmark());
        let mark = if introduction.takes_marks { new_id() } else { String::new() };
        if introduction.takes_marks {
            self.outlet.send(format!("$EOF:{mark}\r\n").as_bytes())?;
        }
        let format = introduction.format.unwrap_or(self.server.config().rdb_format);
        let mut spool = Spool::new(&mut self.outlet, introduction.takes_marks);
        snapshot.write(&mut spool, format, &Progress::default())?;
        spool.finish()?;
        self.outlet.send(mark.as_bytes())
    }

    fn send_stream(&mut self) -> io::Result<()> {
        let backlog = &self.server.replication.backlog;
        let (mut offset, mut is_busy) = (self.replica.position().ok_or(ErrorKind::NotFound)?, false);
        loop {
            let (bytes, from) =
                backlog.read(self.replica, offset, is_busy).ok_or(ErrorKind::ConnectionAborted)?;
            self.outlet.send(&bytes[from..])?;
            is_busy = bytes.len() > from;
            offset += (bytes.len() - from) as u64;
            self.replica.set_position(offset);
            self.review()?;
        }
    }

    /// Any input counts as a sign of life: a replica that is loading sends bare line ends.
    fn review(&mut self) -> io::Result<()> {
        let silent_seconds = self.replica.lag_seconds();
        if silent_seconds > 0 && !matches!(self.opening, Opening::Plain) {
            let idle_seconds = self.replica.client.profile.lock().active.elapsed().as_secs();
            if silent_seconds.min(idle_seconds) > self.server.config().repl_timeout {
                return Err(io::Error::other("it was silent for longer than repl-timeout"));
            }
        }
        self.outlet.review()
    }
}
