//! Running the requests that have arrived, a batch at a time.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Request;
use crate::command::{self, Flags, Refusal};
use crate::keyspace::Tick;
use crate::resp::{Limits, Parsed, Parser, ProtocolError, Reply, inline_words};
use crate::server::audience::blocking;
use crate::server::commands::{Action, COMMANDS, Command};
use crate::server::dispatch;
use crate::server::net::large_args::LargeArgs;
use crate::server::net::worker::Worker;
use crate::server::observe::TURN_NANOS;
use crate::server::script::forecast;
use crate::server::session::{Park, Session};

/// The input that a connection may use up before the others have a turn.
const TURN_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::server) enum Stop {
    NeedsInput,
    /// It has had its share of time or of output.
    TurnOver,
    Parked(Park),
}

/// Each request's note is where the next one starts.
type Batch<'i> = command::Batch<'i, Action, usize>;

pub(in crate::server) struct Pipeline<'a> {
    pub(in crate::server) worker: &'a Worker,
    pub(in crate::server) session: &'a mut Session,
    pub(in crate::server) parser: &'a mut Parser,
    pub(in crate::server) reply: &'a mut Reply,
    pub(in crate::server) output_room: usize,
    /// The length of the longest request that it has parsed.
    pub(in crate::server) longest_bytes: usize,
}

impl Pipeline<'_> {
    /// Returns how much of `input` it is done with. `large_args` belong to the first request.
    pub(in crate::server) fn run(&mut self, input: &[u8], large_args: &LargeArgs) -> (usize, Stop) {
        let mut batch = Batch::new();
        let (mut consumed, mut began) = (0, None);
        self.session.trace.overran = false;
        self.reply.protocol = self.session.protocol;
        while consumed < input.len() {
            if consumed > 0 {
                let tick = self.session.trace.tick;
                if consumed >= TURN_BYTES || tick.nanos_since(*began.get_or_insert(tick)) >= TURN_NANOS {
                    return (consumed, Stop::TurnOver);
                }
            }
            if let Break(stop) = self.run_batch(input, large_args, &mut consumed, &mut batch) {
                return (consumed, stop);
            }
        }
        (consumed, Stop::NeedsInput)
    }

    fn run_batch<'i>(
        &mut self,
        input: &'i [u8],
        large_args: &'i LargeArgs,
        consumed: &mut usize,
        batch: &mut Batch<'i>,
    ) -> ControlFlow<Stop> {
        let obstacle = self.fill(input, large_args, *consumed, batch);
        if batch.commands.is_empty() {
            let inline = obstacle.and_then(|parsed| match parsed {
                Parsed::Inline(length) => Ok(Some((inline_words(&input[*consumed..][..length])?, length))),
                Parsed::Array(_) | Parsed::Incomplete => Ok(None),
            });
            return match inline {
                Ok(Some((words, length))) => {
                    let args: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
                    self.session.trace.tick = Tick::now();
                    self.run_one(COMMANDS.resolve(&args), &args, &[])?;
                    *consumed += length;
                    Continue(())
                }
                Ok(None) => Break(Stop::NeedsInput),
                Err(error) => {
                    let refusal = Refusal::err(format_args!("Protocol error: {error}"));
                    dispatch::refuse(self.worker, &refusal, self.reply);
                    self.session.closing = true;
                    Break(Stop::NeedsInput)
                }
            };
        }
        // What ended the batch is parsed afresh when it comes first: a request before it may park, or lift a
        // limit.
        *self.parser = Parser::default();
        let (server, db) = (&self.worker.server, self.session.db);
        // Scripts are among the few commands that have this flag.
        let may_hold_scripts = batch.flags.contains(Flags::SKIP_MONITOR);
        if batch.prefetch(&server.engine, db) && may_hold_scripts {
            forecast::prefetch(server, db, batch.known());
        }
        self.session.trace.tick = Tick::now();
        for request in &batch.commands {
            self.run_one(request.row, batch.args_of(request), batch.hashes_of(request))?;
            *consumed = request.note;
        }
        Continue(())
    }

    /// Returns the last thing that it parsed.
    #[inline(never)]
    fn fill<'i>(
        &mut self,
        mut input: &'i [u8],
        large_args: &'i LargeArgs,
        mut end: usize,
        batch: &mut Batch<'i>,
    ) -> Result<Parsed, ProtocolError> {
        batch.clear();
        let engine = &self.worker.server.engine;
        let config = self.worker.config();
        let authenticated = self.session.is_authenticated() || config.requirepass.is_none();
        let limits = Limits { bulk_bytes: config.proto_max_bulk_len, authenticated };
        // Behind a request that waits, the rest of a batch is parsed again after every read, so it must be
        // short.
        let horizon = end + TURN_BYTES;
        let (table, mut command) = (&*COMMANDS, None);
        loop {
            let (first_arg, args) = (batch.args.len(), &mut batch.args);
            let parsed = self.parser.parse(&input[end..], limits, args)?;
            let Parsed::Array(length) = parsed else { return Ok(parsed) };
            if end == 0 {
                large_args.restore(args);
            }
            self.longest_bytes = self.longest_bytes.max(length);
            end += length;
            input = &input[..input.len().min(end.max(horizon))];
            command = table.resolve_after(command, &args[first_arg..]);
            batch.push(engine, command, first_arg, end);
            if batch.is_full() {
                return Ok(parsed);
            }
        }
    }

    /// Breaks if the request was not run.
    #[inline(always)]
    fn run_one(
        &mut self,
        command: Option<&'static Command>,
        args: &[&[u8]],
        hashes: &[u64],
    ) -> ControlFlow<Stop> {
        if self.session.closing || self.session.trace.overran || self.reply.len() >= self.output_room {
            return Break(Stop::TurnOver);
        }
        let (worker, session) = (self.worker, &mut *self.session);
        match command {
            Some(command) => dispatch::serve(
                &mut Request { worker, session, command, args, hashes, txn: None },
                self.reply,
            ),
            None if args.is_empty() => {}
            None => dispatch::refuse_unknown(worker, session, args, self.reply),
        }
        blocking::serve_ready(worker);
        let Some(park) = self.session.park else { return Continue(()) };
        self.session.park = None;
        Break(Stop::Parked(park))
    }
}
