//! Writing to a replica's socket from its own thread, and holding the replica to its limits meanwhile.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token};

use super::refresh;
use super::replica::Replica;
use crate::config::{BufferLimit, Config};
use crate::keyspace::Modes;
use crate::server::net::stream::Stream;
use crate::server::state::Server;

/// Short, because a storm of expiries adds megabytes to the stream in this time.
const REVIEW_PERIOD: Duration = Duration::from_millis(10);
/// Sweeps wait for a replica that is this far behind, or half of its soft or a quarter of its hard limit.
const HOLD_SWEEPS_BYTES: u64 = 16 << 20;
/// If it does not catch up in this time they go on without it.
const MAX_HOLD: Duration = Duration::from_secs(2);
/// How long in all a snapshot waits for the socket. Writers may be waiting for the snapshot.
const SNAPSHOT_PATIENCE: Duration = Duration::from_millis(500);
const SPOOL_READ_BYTES: u64 = 128 << 10;

pub(super) struct Outlet<'a> {
    server: &'a Server,
    replica: &'a Replica,
    stream: Arc<Stream>,
    poll: Poll,
    events: Events,
    reviewed: Instant,
    /// Since when the socket has taken nothing, and the replica has been behind by each of two measures.
    stalled_since: Option<Instant>,
    holding_since: Option<Instant>,
    above_soft_since: Option<Instant>,
}

/// How long `condition` has held without a break, if it does.
fn lasted(condition: bool, since: &mut Option<Instant>) -> Option<Duration> {
    *since = condition.then(|| since.unwrap_or_else(Instant::now));
    since.map(|since| since.elapsed())
}

impl<'a> Outlet<'a> {
    pub(super) fn new(server: &'a Server, replica: &'a Replica) -> io::Result<Outlet<'a>> {
        let (stream, poll) = (replica.client.stream().ok_or(ErrorKind::NotConnected)?, Poll::new()?);
        stream.register(poll.registry(), Token(0), Interest::WRITABLE)?;
        Ok(Outlet {
            server,
            replica,
            stream,
            poll,
            events: Events::with_capacity(1),
            reviewed: Instant::now(),
            stalled_since: None,
            holding_since: None,
            above_soft_since: None,
        })
    }

    /// Fails if the replica is to be dropped. The thread calls this whatever it is waiting for.
    pub(super) fn review(&mut self) -> io::Result<()> {
        if self.replica.is_closed() {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        if self.reviewed.elapsed() < REVIEW_PERIOD {
            return Ok(());
        }
        self.reviewed = Instant::now();
        let config = self.server.config();
        if self.stalled_since.is_some_and(|since| since.elapsed().as_secs() >= config.repl_timeout) {
            return Err(io::Error::other("it took nothing for longer than repl-timeout"));
        }
        // While paused for a switch-over, the offset must stand still.
        if !self.server.engine.modes().contains(Modes::PAUSED) {
            self.server.replication.backlog.ping_every(Duration::from_secs(config.repl_ping_replica_period));
        }
        self.review_lag(&config)?;
        refresh(self.server);
        Ok(())
    }

    fn review_lag(&mut self, config: &Config) -> io::Result<()> {
        let BufferLimit { hard_bytes, soft_bytes, soft_seconds } = config.client_output_buffer_limit.replica;
        let end = self.server.replication.backlog.offset();
        let lag = end.saturating_sub(self.replica.position().unwrap_or(end));
        let limits = [hard_bytes / 4, soft_bytes / 2].into_iter().filter(|&bytes| bytes > 0);
        let held = lasted(lag > limits.fold(HOLD_SWEEPS_BYTES, u64::min), &mut self.holding_since);
        self.replica.holds_sweeps.store(held.is_some_and(|held| held < MAX_HOLD), SeqCst);
        let is_above_soft = soft_bytes > 0 && lag > soft_bytes.max(config.repl_backlog_size);
        if lasted(is_above_soft, &mut self.above_soft_since)
            .is_some_and(|time| time.as_secs() >= soft_seconds)
        {
            return Err(io::Error::other("it stayed past the soft client-output-buffer-limit"));
        }
        Ok(())
    }

    /// Returns how much the socket took, without waiting.
    fn offer(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.review()?;
        let taken = match self.stream.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            written => written?,
        };
        lasted(taken == 0, &mut self.stalled_since);
        Ok(taken)
    }

    fn await_room(&mut self) -> io::Result<()> {
        match self.poll.poll(&mut self.events, Some(REVIEW_PERIOD)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.offer(bytes)? {
                0 => self.await_room()?,
                taken => bytes = &bytes[taken..],
            }
        }
        Ok(())
    }
}

/// A snapshot's sink. What the socket is too slow for waits in a file with no name, so that a slow replica
/// costs the primary neither memory nor the time of its writers.
pub(super) struct Spool<'o, 'a> {
    outlet: &'o mut Outlet<'a>,
    /// `None` keeps everything until its length is known.
    patience: Option<Duration>,
    file: Option<File>,
    stored: u64,
    sent: u64,
}

impl<'o, 'a> Spool<'o, 'a> {
    pub(super) fn new(outlet: &'o mut Outlet<'a>, sends_early: bool) -> Self {
        Spool { outlet, patience: sends_early.then_some(SNAPSHOT_PATIENCE), file: None, stored: 0, sent: 0 }
    }

    /// Sends from the file. Returns false if the socket is full.
    fn pump(&mut self) -> io::Result<bool> {
        while let Some(file) = self.file.as_ref().filter(|_| self.sent < self.stored) {
            let mut bytes = vec![0; SPOOL_READ_BYTES.min(self.stored - self.sent) as usize];
            file.read_exact_at(&mut bytes, self.sent)?;
            match self.outlet.offer(&bytes)? {
                0 => return Ok(false),
                taken => self.sent += taken as u64,
            }
        }
        Ok(true)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        if self.patience.is_none() {
            self.outlet.send(format!("${}\r\n", self.stored).as_bytes())?;
        }
        while !self.pump()? {
            self.outlet.await_room()?;
        }
        Ok(())
    }
}

impl Write for Spool<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        while let Some(patience) = self.patience.filter(|patience| !patience.is_zero()) {
            let began = Instant::now();
            match self.outlet.offer(bytes)? {
                0 => self.outlet.await_room()?,
                taken => return Ok(taken),
            }
            self.patience = Some(patience.saturating_sub(began.elapsed()));
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(".")?),
        };
        file.write_all(bytes)?;
        self.stored += bytes.len() as u64;
        match self.patience {
            Some(_) => drop(self.pump()?),
            // A bare line end tells the replica that the primary is still there.
            None => drop(self.outlet.offer(b"\n")?),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
