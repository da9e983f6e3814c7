//! Running the commands of an append-only file.
//!
//! Nothing expires meanwhile: the log itself says when a key went. A transaction runs only once its EXEC has
//! been read.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use memchr::{memchr, memmem};

use super::{Progress, Result, StorageError};
use crate::command::{Call, DATA_COMMANDS, Keyed, Refusal, is};
use crate::keyspace::{Claim, DbIndex, Engine, Txn};
use crate::resp::{Limits, Parsed, Parser, Reply};
use crate::text::parse_u64;

const READ_BYTES: usize = 1 << 20;
/// They change no key. A transaction's messages are logged for replicas, and Redis 6 logs the others.
const HARMLESS: [&str; 4] = ["publish", "spublish", "script", "ping"];

/// What follows a file's last whole transaction.
pub(super) struct Torn {
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
}

/// Where a fault is in the bytes at hand, and what it is.
type Flaw = (usize, String);

/// The commands of the whole transactions in some bytes.
#[derive(Default)]
struct Script<'a> {
    args: Vec<&'a [u8]>,
    /// Where each begins, and its part of `args`.
    commands: Vec<(usize, Range<usize>)>,
    /// Where the last whole transaction ends.
    end: usize,
    /// Where the last whole command ends.
    parsed: usize,
}

impl<'a> Script<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Script<'a>, Flaw> {
        // How many commands precede the MULTI that is open.
        let (mut script, mut open) = (Script::default(), None);
        while let Some(len) =
            script.parse_one(&bytes[script.parsed..], &mut open).map_err(|flaw| (script.parsed, flaw))?
        {
            script.parsed += len;
            if open.is_none() {
                script.end = script.parsed;
            }
        }
        script.commands.truncate(open.unwrap_or(usize::MAX));
        Ok(script)
    }

    /// Returns its length, if it is whole.
    fn parse_one(&mut self, rest: &'a [u8], open: &mut Option<usize>) -> Result<Option<usize>, String> {
        match rest.first() {
            None | Some(b'*') => {}
            Some(b'#') => return Ok(memchr(b'\n', rest).map(|end| end + 1)),
            Some(_) => return Err("it holds something other than a command".into()),
        }
        let first = self.args.len();
        let parsed = Parser::default().parse(rest, Limits::NONE, &mut self.args);
        let Parsed::Array(len) = parsed.map_err(|error| format!("it holds a malformed command ({error})"))?
        else {
            return Ok(None);
        };
        match (&self.args[first..], *open) {
            ([name], None) if is(name, "multi") => *open = Some(self.commands.len()),
            ([name], Some(_)) if is(name, "exec") => *open = None,
            _ => self.commands.push((self.parsed, first..self.args.len())),
        }
        Ok(Some(len))
    }
}

/// Whether an unfinished command ends in a whole one, as when a damaged length has swallowed the rest of the
/// file.
fn swallows_a_command(unfinished: &[u8]) -> bool {
    let Some(start) = memmem::rfind(unfinished, b"\r\n*") else { return false };
    let (last, mut args) = (&unfinished[start + 2..], Vec::new());
    Parser::default().parse(last, Limits::NONE, &mut args) == Ok(Parsed::Array(last.len()))
        && (DATA_COMMANDS.resolve(&args).is_some() || matches!(args[..], [name] if is(name, "exec")))
}

struct Replayer<'e> {
    engine: &'e Engine,
    db: DbIndex,
    reply: Reply,
}

impl Replayer<'_> {
    fn run(&mut self, script: &Script) -> Result<(), Flaw> {
        let mut txn = self.engine.lock(&Claim::exclusive());
        txn.set_replaying();
        script.commands.iter().try_for_each(|(offset, args)| {
            self.run_one(&mut txn, &script.args[args.clone()]).map_err(|flaw| (*offset, flaw))
        })
    }

    fn run_one(&mut self, txn: &mut Txn, args: &[&[u8]]) -> Result<(), String> {
        let name = || Refusal::echo(args.first().copied().unwrap_or_default()).escape_debug().to_string();
        match (DATA_COMMANDS.resolve(args), args) {
            (Some(row), _) => {
                self.reply.clear();
                let outcome = Call::new(txn, self.db, Keyed::unhashed(&row.spec, args))
                    .run(row.action, &mut self.reply);
                outcome.map_err(|refusal| {
                    format!("the command '{}' fails: {}", name(), refusal.text().escape_debug())
                })
            }
            (None, [select, db]) if is(select, "select") => {
                let db = parse_u64(db).and_then(|db| self.engine.database(db.try_into().ok()?).ok());
                self.db = db.ok_or(format!(
                    "it selects a database beyond `databases`, which is {}",
                    self.engine.databases()
                ))?;
                Ok(())
            }
            (None, [command, ..]) if HARMLESS.iter().any(|harmless| is(command, harmless)) => Ok(()),
            (None, _) => {
                Err(format!("it holds the command '{}', which Ebbtide does not support in this form", name()))
            }
        }
    }
}

/// Runs every whole transaction in `input`, which begins at `offset` in the file at `path`.
pub(super) fn replay(
    engine: &Engine,
    path: &Path,
    mut input: impl Read,
    mut offset: u64,
    progress: &Progress,
) -> Result<Option<Torn>> {
    let (mut replayer, mut bytes) = (Replayer { engine, db: 0, reply: Reply::default() }, Vec::new());
    loop {
        // Doubling keeps the work linear when one transaction spans many reads.
        let wanted = READ_BYTES.max(bytes.len()) as u64;
        let read = input.by_ref().take(wanted).read_to_end(&mut bytes).map_err(StorageError::io(path))?;
        progress.advance(read as u64);
        let unloadable = |(at, flaw): Flaw| StorageError::unloadable(path, offset + at as u64, flaw);
        let script = Script::parse(&bytes).map_err(unloadable)?;
        if read == 0 {
            if swallows_a_command(&bytes[script.parsed..]) {
                return Err(unloadable((
                    script.parsed,
                    "it holds a length that runs over later commands".into(),
                )));
            }
            return Ok((!bytes.is_empty()).then_some(Torn { offset, bytes }));
        }
        replayer.run(&script).map_err(unloadable)?;
        let end = script.end;
        bytes.drain(..end);
        offset += end as u64;
    }
}
