//! Running the primary's stream, in batches whose keys are prefetched as in a client's pipeline.
//!
//! A *unit* is one command, or all from MULTI to EXEC. It runs only once it has arrived whole, in one
//! transaction that sees dead keys and also adds the unit's bytes to the backlog.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::link::Link;
use crate::command::{Call, DATA_COMMANDS, Handler, Keyed, Refusal, Row, is};
use crate::keyspace::{Claim, DbIndex, Modes, Patience, Txn};
use crate::resp::{Limits, Parsed, Parser, Reply};
use crate::server::dispatch::pipeline::{BATCH_KEYS, BATCH_REQUESTS};
use crate::server::state::Server;
use crate::text::parse_u64;

/// Later failures are only counted.
const LOGGED_FAILURES: u64 = 20;

struct Command {
    /// `None` if it is no data command.
    row: Option<&'static Row<Handler>>,
    args: Range<usize>,
    hashes: Range<usize>,
    /// Where it ends in the input, if it ends a unit.
    unit_end: Option<usize>,
}

#[derive(Default)]
struct Batch<'i> {
    commands: Vec<Command>,
    args: Vec<&'i [u8]>,
    hashes: Vec<u64>,
}

impl Batch<'_> {
    #[inline]
    fn keyed(&self, command: &Command) -> Option<Keyed<'_>> {
        let (args, hashes) = (&self.args[command.args.clone()], &self.hashes[command.hashes.clone()]);
        Some(Keyed { spec: &command.row?.spec, args, hashes })
    }
}

pub(super) struct Applier<'a> {
    server: &'a Server,
    link: &'a Link,
    origin: u64,
    db: DbIndex,
    parser: Parser,
    /// How far the search for an EXEC has come, so that a transaction that arrives in pieces is read in
    /// linear time.
    search: (Parser, usize),
    reply: Reply,
    requested: Option<u64>,
}

/// The length of the command that `input` starts with, if it is whole.
#[inline(always)]
fn parse<'i>(parser: &mut Parser, input: &'i [u8], args: &mut Vec<&'i [u8]>) -> Result<Option<usize>> {
    match parser.parse(input, Limits::NONE, args).context("the primary's stream is malformed")? {
        Parsed::Array(length) => Ok(Some(length)),
        Parsed::Incomplete => Ok(None),
        Parsed::Inline(length) => {
            ensure!(
                input[..length].trim_ascii().is_empty(),
                "the primary's stream holds something other than commands"
            );
            Ok(Some(length))
        }
    }
}

fn is_bare(args: &[&[u8]], name: &str) -> bool {
    matches!(args, [only] if is(only, name))
}

impl<'a> Applier<'a> {
    pub(super) fn new(server: &'a Server, link: &'a Link, origin: u64) -> Applier<'a> {
        let (db, reply) = (server.replication.backlog.position().db, Reply::default());
        Applier {
            server,
            link,
            origin,
            db,
            parser: Parser::default(),
            search: Default::default(),
            reply,
            requested: None,
        }
    }

    /// The offset to acknowledge, if the primary has asked.
    pub(super) fn take_request(&mut self) -> Option<u64> {
        self.requested.take()
    }

    /// Runs the whole units of `input` and returns their length. The next input must start with the rest.
    pub(super) fn apply(&mut self, input: &[u8]) -> Result<usize> {
        let (engine, mut batch, mut consumed) = (&self.server.engine, Batch::default(), 0);
        loop {
            self.fill(input, consumed, &mut batch)?;
            if batch.commands.is_empty() {
                return Ok(consumed);
            }
            while engine.modes().contains(Modes::CAPTURE_BEHIND) {
                thread::sleep(Duration::from_micros(200));
            }
            engine.prefetch(self.db, &batch.hashes, true);
            for unit in batch.commands.split_inclusive(|command| command.unit_end.is_some()) {
                let end = unit.last().and_then(|last| last.unit_end).expect("a batch holds whole units");
                self.run_unit(&batch, unit, &input[consumed..end])?;
                consumed = end;
            }
        }
    }

    fn fill<'i>(&mut self, input: &'i [u8], mut end: usize, batch: &mut Batch<'i>) -> Result<()> {
        let Batch { commands, args, hashes } = batch;
        commands.clear();
        args.clear();
        hashes.clear();
        let mut is_in_multi = false;
        while is_in_multi || commands.len() < BATCH_REQUESTS && hashes.len() < BATCH_KEYS {
            let (first_arg, first_hash) = (args.len(), hashes.len());
            let Some(length) = parse(&mut self.parser, &input[end..], args)? else { break };
            end += length;
            let own = &args[first_arg..];
            let row = DATA_COMMANDS.resolve(own);
            match row {
                Some(row) => Keyed::unhashed(&row.spec, own)
                    .hash_keys(&self.server.engine)
                    .for_each(|hash| hashes.push(hash)),
                None if is_in_multi => is_in_multi = !is_bare(own, "exec"),
                None if !is_bare(own, "multi") => {}
                None if self.has_exec(&input[end..])? => is_in_multi = true,
                None => break,
            }
            let (args, hashes) = (first_arg..args.len(), first_hash..hashes.len());
            commands.push(Command { row, args, hashes, unit_end: (!is_in_multi).then_some(end) });
        }
        Ok(())
    }

    fn has_exec(&mut self, after_multi: &[u8]) -> Result<bool> {
        let ((parser, searched), mut args) = (&mut self.search, Vec::new());
        while let Some(length) = parse(parser, &after_multi[*searched..], &mut args)? {
            if is_bare(&args, "exec") {
                *searched = 0;
                return Ok(true);
            }
            *searched += length;
            args.clear();
        }
        Ok(false)
    }

    #[inline]
    fn run_unit(&mut self, batch: &Batch, unit: &[Command], bytes: &[u8]) -> Result<()> {
        let engine = &self.server.engine;
        let mut txn = engine.begin();
        match batch.keyed(&unit[0]).filter(|keyed| !keyed.hashes.is_empty()) {
            Some(keyed) => keyed.lock(&mut txn, Patience::Forever),
            None => {
                // Some shard is needed in any case, so that exclusive work can wait this transaction out.
                let mut claim = Claim::default();
                claim.add_shard(0);
                unit.iter()
                    .filter_map(|command| batch.keyed(command))
                    .for_each(|keyed| keyed.claim(engine, &mut claim));
                txn.take(&claim, Patience::Forever)
            }
        };
        self.link.ensure_wanted()?;
        txn.set_replaying();
        txn.set_origin(self.origin);
        for command in unit {
            let args = &batch.args[command.args.clone()];
            match batch.keyed(command).zip(command.row) {
                Some((keyed, row)) => self.run_data(&mut txn, keyed, row.action),
                None => self.run_other(args)?,
            }
        }
        self.server.replication.backlog.forward(bytes, self.db);
        Ok(())
    }

    #[inline]
    fn run_data(&mut self, txn: &mut Txn, keyed: Keyed, handler: Handler) {
        self.reply.clear();
        if let Err(refusal) = Call::new(txn, self.db, keyed).run(handler, &mut self.reply) {
            self.fail(keyed.args[0], refusal.text());
        }
    }

    fn run_other(&mut self, args: &[&[u8]]) -> Result<()> {
        let (engine, pubsub) = (&self.server.engine, &self.server.audience.pubsub);
        match *args {
            [] => {}
            [name, db] if is(name, "select") => {
                let db = parse_u64(db).and_then(|db| engine.database(db.try_into().ok()?).ok());
                self.db = db.context("the primary uses a database beyond `databases`")?;
            }
            [name, option, ..] if is(name, "replconf") && is(option, "getack") => {
                self.requested = Some(self.server.replication.backlog.offset());
            }
            [name, channel, message] if is(name, "publish") => {
                pubsub.publish(channel, message);
            }
            [name, channel, message] if is(name, "spublish") => {
                pubsub.publish_to_shard(channel, message);
            }
            [name, ..] if ["multi", "exec", "ping", "script"].iter().any(|harmless| is(name, harmless)) => {}
            [name, ..] => self.fail(name, "Ebbtide does not have it in this form"),
        }
        Ok(())
    }

    /// The stream goes on, as in Redis: a new snapshot would only lead to the same command again.
    #[cold]
    fn fail(&self, name: &[u8], reason: &str) {
        if self.server.replication.failed_commands.fetch_add(1, SeqCst) < LOGGED_FAILURES {
            let command = Refusal::echo(name);
            tracing::error!(
                ?command,
                ?reason,
                "A command from the primary failed, so this replica may differ from it"
            );
        }
    }
}
