//! Running the requests that have arrived, a batch at a time.
//!
//! A batch is parsed, its keys are hashed and prefetched, and only then is it run, so that its cache misses
//! overlap. This is most of what makes a pipeline fast.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;

use super::Request;
use crate::command::{Aims, Flags, Keyed, Refusal};
use crate::keyspace::prefetch::{BATCH_COMMANDS, BATCH_KEYS};
use crate::keyspace::{DbIndex, Tick};
use crate::resp::{Limits, Parsed, Parser, ProtocolError, Reply, inline_words};
use crate::server::audience::blocking;
use crate::server::commands::{COMMANDS, Command};
use crate::server::dispatch;
use crate::server::net::large_args::LargeArgs;
use crate::server::net::worker::Worker;
use crate::server::observe::TURN_NANOS;
use crate::server::script::forecast;
use crate::server::session::{Park, Session};
use crate::server::state::Server;

/// The input that a connection may use up before the others have a turn.
const TURN_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::server) enum Stop {
    NeedsInput,
    /// It has had its share of time or of output.
    TurnOver,
    Parked(Park),
}

struct Queued {
    command: Option<&'static Command>,
    args: Range<usize>,
    hashes: Range<usize>,
    /// Where the next request starts.
    end: usize,
}

struct Batch<'i> {
    requests: Vec<Queued>,
    args: Vec<&'i [u8]>,
    hashes: Vec<u64>,
    /// Those of all its commands.
    flags: Flags,
}

impl Batch<'_> {
    #[inline(never)]
    fn prefetch_objects(&self, server: &Server, db: DbIndex) {
        let requests = self.requests.iter().filter_map(|Queued { command, args, hashes, .. }| {
            let (args, hashes) = (&self.args[args.clone()], &self.hashes[hashes.clone()]);
            command.map(|command| Keyed { spec: &command.spec, args, hashes })
        });
        let mut aims = Aims::default();
        requests.clone().for_each(|request| aims.add(request));
        aims.prefetch(&server.engine, db);
        // Scripts are among the few commands that have this flag.
        if self.flags.contains(Flags::SKIP_MONITOR) {
            forecast::prefetch(server, db, requests);
        }
    }
}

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
        let mut batch = Batch {
            requests: Vec::with_capacity(BATCH_COMMANDS),
            args: Vec::with_capacity(BATCH_COMMANDS * 5),
            hashes: Vec::with_capacity(BATCH_COMMANDS),
            flags: Flags::empty(),
        };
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
        if batch.requests.is_empty() {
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
        let (engine, db) = (&self.worker.server.engine, self.session.db);
        if engine.prefetch(db, &batch.hashes, batch.flags.contains(Flags::WRITE)) {
            batch.prefetch_objects(&self.worker.server, db);
        }
        self.session.trace.tick = Tick::now();
        for request in &batch.requests {
            self.run_one(
                request.command,
                &batch.args[request.args.clone()],
                &batch.hashes[request.hashes.clone()],
            )?;
            *consumed = request.end;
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
        let Batch { requests, args, hashes, flags } = batch;
        *flags = Flags::empty();
        requests.clear();
        args.clear();
        hashes.clear();
        let engine = &self.worker.server.engine;
        let config = self.worker.config();
        let authenticated = self.session.is_authenticated() || config.requirepass.is_none();
        let limits = Limits { bulk_bytes: config.proto_max_bulk_len, authenticated };
        // Behind a request that waits, the rest of a batch is parsed again after every read, so it must be
        // short.
        let horizon = end + TURN_BYTES;
        let (table, mut command) = (&*COMMANDS, None);
        loop {
            let (first_arg, first_hash) = (args.len(), hashes.len());
            let parsed = self.parser.parse(&input[end..], limits, args)?;
            let Parsed::Array(length) = parsed else { return Ok(parsed) };
            if end == 0 {
                large_args.restore(args);
            }
            self.longest_bytes = self.longest_bytes.max(length);
            end += length;
            input = &input[..input.len().min(end.max(horizon))];
            command = table.resolve_after(command, &args[first_arg..]);
            if let Some(command) = command {
                *flags |= command.spec.flags;
                Keyed::unhashed(&command.spec, &args[first_arg..])
                    .hash_keys(engine)
                    .for_each(|hash| hashes.push(hash));
            }
            requests.push(Queued {
                command,
                args: first_arg..args.len(),
                hashes: first_hash..hashes.len(),
                end,
            });
            if requests.len() == BATCH_COMMANDS || hashes.len() >= BATCH_KEYS {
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
        self.session.park.take().map_or(Continue(()), |park| Break(Stop::Parked(park)))
    }
}
