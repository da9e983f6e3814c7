//! Running a stream of effects, from a log or a primary, in batches whose keys are prefetched.
//!
//! A *unit* is one command, or all from MULTI to EXEC. It runs only once it has arrived whole, in one
//! transaction in which nothing expires: the stream itself says when a key goes.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use memchr::memchr;

use crate::command::{self, Call, DATA_COMMANDS, Handler, Keyed, Refusal, is};
use crate::keyspace::{Claim, DbIndex, Engine, Modes, Patience, Txn};
use crate::resp::{Limits, Parsed, Parser, Reply};
use crate::text::parse_u64;

/// How soon to look again whether a snapshot has caught up.
const BACKPRESSURE_WAIT: Duration = Duration::from_micros(200);

/// What differs between a log and a primary. An error ends the playback.
pub(crate) trait Origin {
    /// The first bytes of lines that are no commands. Each such line is a unit that does nothing.
    const ASIDES: &'static [u8];

    /// A unit has its locks.
    fn begin(&mut self, txn: &mut Txn) -> Result<(), String>;

    /// Runs a command that is not about keys. Returns whether it is known.
    fn run_other(&mut self, args: &[&[u8]]) -> bool;

    /// A command was refused, or with no refusal is unknown.
    fn failed(&mut self, name: &[u8], refusal: Option<Refusal>) -> Result<(), String>;

    /// A unit has run and still has its locks. `db` is selected after it.
    fn end(&mut self, unit: &[u8], db: DbIndex);
}

#[derive(Debug)]
pub(crate) struct Flaw {
    /// In the input at hand.
    pub(crate) offset: usize,
    pub(crate) reason: String,
}

/// Where a command stands in the input.
struct Span {
    bytes: Range<usize>,
    ends_unit: bool,
}

type Command = command::Queued<Handler, Span>;
type Batch<'i> = command::Batch<'i, Handler, Span>;

pub(crate) struct Player<'e, O> {
    engine: &'e Engine,
    pub(crate) origin: O,
    db: DbIndex,
    parser: Parser,
    /// How far the search for an EXEC has come from its MULTI, so that a transaction that arrives in pieces
    /// is read in linear time.
    search: (Parser, usize),
    reply: Reply,
}

/// Where the command or aside at `offset` ends, if it is whole.
#[inline(always)]
fn parse<'i, O: Origin>(
    parser: &mut Parser,
    input: &'i [u8],
    offset: usize,
    args: &mut Vec<&'i [u8]>,
) -> Result<Option<usize>, Flaw> {
    let (rest, flaw) = (&input[offset..], |reason| Err(Flaw { offset, reason }));
    match rest.first() {
        None | Some(b'*') => match parser.parse(rest, Limits::NONE, args) {
            Ok(Parsed::Array(length)) => Ok(Some(offset + length)),
            Ok(_) => Ok(None),
            Err(error) => flaw(format!("it holds a malformed command ({error})")),
        },
        Some(first) if O::ASIDES.contains(first) => Ok(memchr(b'\n', rest).map(|end| offset + end + 1)),
        Some(_) => flaw("it holds something other than a command".into()),
    }
}

pub(super) fn is_bare(args: &[&[u8]], name: &str) -> bool {
    matches!(args, [only] if is(only, name))
}

impl<'e, O: Origin> Player<'e, O> {
    pub(crate) fn new(engine: &'e Engine, origin: O, db: DbIndex) -> Self {
        let (parser, search, reply) = Default::default();
        Player { engine, origin, db, parser, search, reply }
    }

    /// Runs the whole units of `input` and returns their length. The next input must start with the rest.
    pub(crate) fn play(&mut self, input: &[u8]) -> Result<usize, Flaw> {
        let (mut batch, mut played) = (Batch::new(), 0);
        loop {
            self.fill(input, played, &mut batch)?;
            let Some(last) = batch.commands.last() else { return Ok(played) };
            while self.engine.modes().contains(Modes::CAPTURE_BEHIND) {
                thread::sleep(BACKPRESSURE_WAIT);
            }
            batch.prefetch(self.engine, self.db);
            for unit in batch.commands.split_inclusive(|command| command.note.ends_unit) {
                self.run_unit(input, &batch, unit)?;
            }
            played = last.note.bytes.end;
        }
    }

    /// How much of what [`Player::play`] has left is whole commands, of a transaction that has no EXEC yet.
    pub(super) fn waiting_bytes(&self) -> usize {
        self.search.1
    }

    fn fill<'i>(&mut self, input: &'i [u8], mut start: usize, batch: &mut Batch<'i>) -> Result<(), Flaw> {
        batch.clear();
        let (mut is_in_multi, mut row) = (false, None);
        while is_in_multi || !batch.is_full() {
            let first_arg = batch.args.len();
            let Some(end) = parse::<O>(&mut self.parser, input, start, &mut batch.args)? else { break };
            let (own, was_in_multi) = (&batch.args[first_arg..], is_in_multi);
            row = DATA_COMMANDS.resolve_after(row, own);
            match row {
                Some(_) => {}
                None if is_in_multi => is_in_multi = !is_bare(own, "exec"),
                None if !is_bare(own, "multi") => {}
                None if self.has_exec(input, start)? => is_in_multi = true,
                None => break,
            }
            if is_in_multi != was_in_multi {
                // MULTI and EXEC have done their work.
                batch.args.truncate(first_arg);
            }
            batch.push(self.engine, row, first_arg, Span { bytes: start..end, ends_unit: !is_in_multi });
            start = end;
        }
        Ok(())
    }

    fn has_exec(&mut self, input: &[u8], multi: usize) -> Result<bool, Flaw> {
        let ((parser, searched), mut args) = (&mut self.search, Vec::new());
        while let Some(end) = parse::<O>(parser, input, multi + *searched, &mut args)? {
            if is_bare(&args, "exec") {
                *searched = 0;
                return Ok(true);
            }
            *searched = end - multi;
            args.clear();
        }
        Ok(false)
    }

    #[inline]
    fn run_unit(&mut self, input: &[u8], batch: &Batch, unit: &[Command]) -> Result<(), Flaw> {
        let (bytes, mut txn) =
            (unit[0].note.bytes.start..unit[unit.len() - 1].note.bytes.end, self.engine.begin());
        match batch.keyed(&unit[0]).filter(|keyed| !keyed.hashes.is_empty()) {
            Some(keyed) => keyed.lock(&mut txn, Patience::Forever),
            None => txn.take(&self.claim(batch, unit)?, Patience::Forever),
        };
        txn.set_replaying();
        self.origin.begin(&mut txn).map_err(|reason| Flaw { offset: bytes.start, reason })?;
        for command in unit {
            let outcome = match batch.keyed(command).zip(command.row) {
                Some((keyed, row)) => self.run_data(&mut txn, keyed, row.action),
                None => self.run_other(batch.args_of(command)),
            };
            outcome.map_err(|reason| Flaw { offset: command.note.bytes.start, reason })?;
        }
        self.origin.end(&input[bytes], self.db);
        Ok(())
    }

    /// What a unit needs locked. One that would break off at a SELECT fails here, since a replica would run
    /// its first part again with each new link.
    fn claim(&self, batch: &Batch, unit: &[Command]) -> Result<Claim, Flaw> {
        // Some shard is needed in any case, so that exclusive work can wait this transaction out.
        let mut claim = Claim::default();
        claim.add_shard(0);
        for command in unit {
            match (batch.keyed(command), batch.args_of(command)) {
                (Some(keyed), _) => keyed.claim(self.engine, &mut claim),
                (None, [name, db]) if is(name, "select") => {
                    self.database(db).map_err(|reason| Flaw { offset: command.note.bytes.start, reason })?;
                }
                (None, _) => {}
            }
        }
        Ok(claim)
    }

    fn database(&self, index: &[u8]) -> Result<DbIndex, String> {
        let databases = self.engine.databases();
        let db = parse_u64(index).and_then(|db| self.engine.database(db.try_into().ok()?).ok());
        db.ok_or_else(|| format!("it selects a database beyond `databases`, which is {databases}"))
    }

    #[inline]
    fn run_data(&mut self, txn: &mut Txn, keyed: Keyed, handler: Handler) -> Result<(), String> {
        self.reply.clear();
        let outcome = Call::new(txn, self.db, keyed).run(handler, &mut self.reply);
        outcome.or_else(|refusal| self.origin.failed(keyed.args[0], Some(refusal)))
    }

    fn run_other(&mut self, args: &[&[u8]]) -> Result<(), String> {
        match *args {
            [] => {}
            [name, db] if is(name, "select") => self.db = self.database(db)?,
            // Redis 6 logs these too.
            [name, ..] if is(name, "ping") || is(name, "script") => {}
            [name, ..] if !self.origin.run_other(args) => self.origin.failed(name, None)?,
            _ => {}
        }
        Ok(())
    }
}
