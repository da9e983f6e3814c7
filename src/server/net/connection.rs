//! One connection's turn: read, run what has arrived, write.
//!
//! Most turns read into the worker's buffer and write from it, so an idle connection holds no buffer.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::inflow::Inflow;
use super::limits::{self, Class, Load, Verdict, Watchdog};
use super::output::Output;
use super::stream::Stream;
use super::worker::{Buffers, Worker};
use crate::keyspace::Tick;
use crate::persistence::{Receipt, Turn};
use crate::resp::Reply;
use crate::server::dispatch::pipeline::Stop;
use crate::server::observe::TURN_NANOS;
use crate::server::persistence::replies;
use crate::server::session::client::{self, Client};
use crate::server::session::{Park, Session};

/// Longer replies go out at once: copying them costs more than sending them together saves.
const DEFER_BYTES: usize = 16 << 10;
/// A turn reads this much of large requests, since sending each one's reply costs as much as reading it.
const BULK_TURN_BYTES: usize = 1 << 20;

/// What the worker does with a connection after its turn.
pub(super) enum Next {
    /// Nothing, until its socket is ready or it is woken.
    Idle,
    Again,
    /// Its replies are ready to go out with the others'.
    Respond,
    At(Instant),
    Close,
}

pub(super) struct Connection {
    stream: Arc<Stream>,
    pub(super) session: Session,
    pub(super) inflow: Inflow,
    output: Output,
    watchdog: Watchdog,
    /// A turn's end, the bytes that it received, and its replies.
    deferred: Option<(Stop, usize, Vec<u8>)>,
    /// What those replies wait for in the log.
    receipt: Option<Receipt>,
    /// A wake-up came while they waited.
    missed_wake_up: bool,
}

impl Connection {
    pub(super) fn new(stream: Stream, client: Arc<Client>) -> Connection {
        let stream = Arc::new(stream);
        client.attach(&stream);
        Connection {
            stream,
            session: Session::new(client),
            inflow: Inflow::default(),
            output: Output::default(),
            watchdog: Watchdog::default(),
            deferred: None,
            receipt: None,
            missed_wake_up: false,
        }
    }

    /// With `may_defer`, short replies wait for the next call.
    pub(super) fn serve(
        &mut self,
        worker: &Worker,
        buffers: &mut Buffers,
        may_defer: bool,
    ) -> io::Result<Next> {
        let reply = &mut buffers.reply;
        if let Some((stop, received, replies)) = self.deferred.take() {
            reply.raw(&replies);
            return self.respond(worker, stop, received, reply);
        }
        let appender = &worker.server.persistence.appender;
        let (turn, mut received, mut bulk_since) = (appender.begin_turn(), 0, None);
        let stop = loop {
            // Reading comes first, so that a message published before a request was sent precedes its reply.
            let read = self.inflow.receive(&self.stream, &mut buffers.input)?;
            received += read.count;
            if self.session.client.take_wake_up() | std::mem::take(&mut self.missed_wake_up) {
                self.session.client.drain_pushes(reply);
            }
            if self.session.client.is_killed() {
                if self.session.client.is_flooded() {
                    limits::count_output_close(worker, &self.session);
                }
                return Ok(Next::Close);
            }
            let stop = self.run(worker, &buffers.input[..read.fresh], reply);
            let has_more = stop == Stop::NeedsInput && self.inflow.has_more_bulk();
            if !has_more || !self.may_read_on(received, reply, &mut bulk_since) {
                break stop;
            }
        };
        self.inflow.prepare_to_wait(&self.stream, worker)?;
        let turn = if std::mem::take(&mut self.session.was_written_for) { Turn::WROTE } else { turn };
        self.receipt = appender.end_turn(turn).filter(|receipt| receipt.wrote || reply.len() > 0);
        self.update_profile(received);
        if let Some(replies) =
            reply.contiguous().filter(|bytes| may_defer && (1..DEFER_BYTES).contains(&bytes.len()))
        {
            self.deferred = Some((stop, received, replies.to_vec()));
            reply.clear();
            return Ok(Next::Respond);
        }
        self.respond(worker, stop, received, reply)
    }

    /// Whether the turn may take in more large requests. Not once it has pushed a message: that waits for its
    /// reader's turn, and meanwhile counts against the reader's output limit.
    fn may_read_on(&self, received: usize, reply: &Reply, since: &mut Option<Tick>) -> bool {
        let now = Tick::now();
        let has_time = !self.session.trace.overran && now.nanos_since(*since.get_or_insert(now)) < TURN_NANOS;
        !client::take_has_pushed() && has_time && received < BULK_TURN_BYTES && reply.len() < DEFER_BYTES
    }

    fn respond(
        &mut self,
        worker: &Worker,
        stop: Stop,
        received: usize,
        reply: &mut Reply,
    ) -> io::Result<Next> {
        if let Some(receipt) = &mut self.receipt {
            self.missed_wake_up |= self.session.client.take_wake_up();
            if let Some(park) = replies::hold_back(&worker.server, &mut self.session, receipt, reply) {
                self.deferred = Some((stop, received, reply.bytes().to_vec()));
                reply.clear();
                return Ok(park.until().map_or(Next::Idle, Next::At));
            }
            self.receipt = None;
        }
        let unsent = self.output.len() + reply.len();
        self.output.send(&self.stream, reply, self.takes_turns())?;

        let (input_bytes, output_bytes) = (self.inflow.bytes(), self.output.len());
        let load = Load { received, sent: unsent - output_bytes, input_bytes, output_bytes, stop };
        let Verdict::Keep(check_at) = self.watchdog.check(worker, &self.session, load) else {
            return Ok(Next::Close);
        };
        let finished = self.session.closing || self.inflow.at_end && stop == Stop::NeedsInput;
        Ok(match stop {
            _ if finished && self.output.len() == 0 => Next::Close,
            Stop::Parked(Park::Wait(_)) if self.inflow.at_end => Next::Close,
            _ if self.inflow.readable || self.missed_wake_up || self.output.can_go_on() => Next::Again,
            Stop::TurnOver
                if self.output.len() < limits::output_pause_bytes(worker, &self.session) && !finished =>
            {
                Next::Again
            }
            Stop::Parked(park) => park.until().into_iter().chain(check_at).min().map_or(Next::Idle, Next::At),
            Stop::TurnOver | Stop::NeedsInput => check_at.map_or(Next::Idle, Next::At),
        })
    }

    /// Comes before the replies are sent, so that whoever has read one finds CLIENT LIST up to date.
    fn update_profile(&self, received: usize) {
        let mut profile = self.session.client.profile.lock();
        profile.update(&self.session);
        (profile.input_bytes, profile.output_bytes) = (self.inflow.bytes(), self.output.len());
        if received > 0 {
            profile.active = self.session.trace.tick;
        }
    }

    /// Output that it did not ask for cannot be held back at the source, so that goes out as fast as it can.
    fn takes_turns(&self) -> bool {
        limits::class_of(&self.session) == Class::Normal
    }

    fn run(&mut self, worker: &Worker, fresh: &[u8], reply: &mut Reply) -> Stop {
        if self.session.closing {
            return Stop::NeedsInput;
        }
        let output_room =
            self.output.room(limits::output_pause_bytes(worker, &self.session), self.takes_turns());
        self.inflow.run(worker, &mut self.session, fresh, reply, output_room)
    }
}
