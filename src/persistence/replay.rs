//! Running the commands of an append-only file, and finding how it ends.

use std::io::Read;
use std::path::Path;

use memchr::memmem;

use super::playback::{Flaw, Origin, Player, is_bare};
use super::{Bookmark, Progress, Result, StorageError};
use crate::command::{DATA_COMMANDS, Refusal, is};
use crate::keyspace::{DbIndex, Engine, Txn};
use crate::resp::{Limits, Parsed, Parser};

/// Small enough to be still in the core's cache when it is parsed.
const READ_BYTES: usize = 256 << 10;

/// What follows a file's last whole transaction.
pub(super) struct Torn {
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
}

pub(super) struct Ending {
    pub(super) torn: Option<Torn>,
    /// If one follows the last command.
    pub(super) bookmark: Option<Bookmark>,
}

#[derive(Default)]
struct LogFile {
    bookmark: Option<Bookmark>,
}

impl Origin for LogFile {
    const ASIDES: &'static [u8] = b"#";

    #[inline]
    fn begin(&mut self, _: &mut Txn) -> Result<(), String> {
        Ok(())
    }

    /// A transaction's messages are logged for replicas.
    fn run_other(&mut self, args: &[&[u8]]) -> bool {
        is(args[0], "publish") || is(args[0], "spublish")
    }

    fn failed(&mut self, name: &[u8], refusal: Option<Refusal>) -> Result<(), String> {
        let name = Refusal::echo(name).escape_debug().to_string();
        Err(match refusal {
            Some(refusal) => format!("the command '{name}' fails: {}", refusal.text().escape_debug()),
            None => format!("it holds the command '{name}', which Ebbtide does not support in this form"),
        })
    }

    #[inline]
    fn end(&mut self, unit: &[u8], _: DbIndex) {
        self.bookmark = Bookmark::from_annotation(unit);
    }
}

/// Whether an unfinished command ends in a whole one, as when a damaged length has swallowed the rest of the
/// file.
fn swallows_a_command(unfinished: &[u8]) -> bool {
    let annotation = memmem::rfind(unfinished, b"\r\n#").map(|start| &unfinished[start + 2..]);
    if annotation.and_then(Bookmark::from_annotation).is_some() {
        return true;
    }
    let Some(start) = memmem::rfind(unfinished, b"\r\n*") else { return false };
    let (last, mut args) = (&unfinished[start + 2..], Vec::new());
    Parser::default().parse(last, Limits::NONE, &mut args) == Ok(Parsed::Array(last.len()))
        && (DATA_COMMANDS.resolve(&args).is_some() || is_bare(&args, "exec"))
}

/// Runs every whole transaction in `input`, which begins at `offset` in the file at `path`.
pub(super) fn replay(
    engine: &Engine,
    path: &Path,
    mut input: impl Read,
    mut offset: u64,
    progress: &Progress,
) -> Result<Ending> {
    let (mut player, mut bytes) = (Player::new(engine, LogFile::default(), 0), Vec::new());
    loop {
        // Doubling keeps the work linear when one line spans many reads.
        let wanted = READ_BYTES.max(bytes.len()) as u64;
        let read = input.by_ref().take(wanted).read_to_end(&mut bytes).map_err(StorageError::io(path))?;
        if read == 0 {
            break;
        }
        progress.advance(read as u64);
        let unloadable =
            |flaw: Flaw| StorageError::unloadable(path, offset + flaw.offset as u64, flaw.reason);
        let played = player.play(&bytes).map_err(unloadable)?;
        bytes.drain(..played);
        offset += played as u64;
    }
    if swallows_a_command(&bytes[player.waiting_bytes()..]) {
        let offset = offset + player.waiting_bytes() as u64;
        return Err(StorageError::unloadable(
            path,
            offset,
            "it holds a length that runs over later commands",
        ));
    }
    Ok(Ending {
        torn: (!bytes.is_empty()).then_some(Torn { offset, bytes }),
        bookmark: player.origin.bookmark,
    })
}
