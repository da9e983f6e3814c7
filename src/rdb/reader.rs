//! Reading a file in two stages, so that loading can use every core: one thread finds where keys begin
//! and cuts the bytes into [`Batch`]es, and any thread decodes a batch.
//!
//! The reader asks its input for more only when it needs it, so the input may be a socket.

use std::io::{ErrorKind, Read};
use std::mem;

use crc_fast::Digest;

use super::decode::{Decoded, decode};
use super::format::Version;
use super::layout::Layout;
use super::source::{Cursor, Source, Text};
use super::{ANNEX_NAME, CHECKSUM, Damage, Fault, tag};

/// A batch ends with the key that takes it to this size.
const BATCH_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 64 << 10;
/// The most notes that are kept, and their longest name or text. Servers write about ten short ones.
const MAX_NOTES: usize = 64;
const MAX_NOTE_BYTES: usize = 1024;

/// What a file says about a key besides its name and value.
#[derive(Clone, Copy, Default)]
pub(crate) struct KeyInfo {
    pub(crate) db: u64,
    /// In Unix milliseconds.
    pub(crate) deadline: Option<i64>,
}

struct Located {
    info: KeyInfo,
    layout: Layout,
    /// Where the name begins in the batch.
    start: usize,
    /// Where the annex's text begins, if the value has one.
    annex: Option<usize>,
}

/// Whole keys, not yet decoded.
pub(crate) struct Batch {
    bytes: Vec<u8>,
    /// Where `bytes` begins in the file.
    offset: u64,
    keys: Vec<Located>,
}

/// A key with its value.
pub(crate) struct Record<'a> {
    pub(crate) info: KeyInfo,
    pub(crate) key: Text<'a>,
    pub(crate) value: Decoded<'a>,
    /// Where the key stands in the file.
    pub(crate) offset: u64,
}

impl Batch {
    pub(crate) fn decode(&self) -> Result<Vec<Record<'_>>, Damage> {
        let mut records = Vec::with_capacity(self.keys.len());
        for located in &self.keys {
            let offset = self.offset + located.start as u64;
            records.push(self.record(located, offset).map_err(|fault| Damage { offset, fault })?);
        }
        Ok(records)
    }

    #[inline]
    fn record(&self, located: &Located, offset: u64) -> Result<Record<'_>, Fault> {
        let mut rest = Cursor(&self.bytes[located.start..]);
        let key = rest.string()?;
        let annex = located.annex.map(|start| Cursor(&self.bytes[start..]).string()).transpose()?;
        let value = decode(located.layout, &mut rest, annex.as_deref())?;
        Ok(Record { info: located.info, key, value, offset })
    }
}

/// The bytes of the batch being cut, and some beyond it.
struct Window<R> {
    input: R,
    /// Zeroed beyond `filled`.
    bytes: Vec<u8>,
    filled: usize,
    position: usize,
    /// Where `bytes` begins in the file.
    offset: u64,
}

impl<R: Read> Window<R> {
    /// Grows with what arrives, not with what was asked for.
    #[cold]
    fn fill(&mut self, wanted: usize) -> Result<(), Fault> {
        while self.filled - self.position < wanted {
            self.bytes.resize(self.bytes.len().max(self.filled + READ_BYTES), 0);
            match self.input.read(&mut self.bytes[self.filled..self.filled + READ_BYTES]) {
                Ok(0) => return Err(Fault::Truncated),
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Fault::Io(error)),
            }
        }
        Ok(())
    }

    #[inline]
    fn peek(&mut self) -> Result<u8, Fault> {
        let byte = self.byte()?;
        self.position -= 1;
        Ok(byte)
    }

    /// Gives up the bytes that have been read.
    fn cut(&mut self) -> Vec<u8> {
        let mut next = Vec::with_capacity(BATCH_BYTES + 2 * READ_BYTES);
        next.extend_from_slice(&self.bytes[self.position..self.filled]);
        let mut done = mem::replace(&mut self.bytes, next);
        done.truncate(self.position);
        self.offset += self.position as u64;
        self.filled -= mem::take(&mut self.position);
        done
    }
}

impl<R: Read> Source for Window<R> {
    #[inline(always)]
    fn take(&mut self, len: usize) -> Result<&[u8], Fault> {
        if self.filled - self.position < len {
            self.fill(len)?;
        }
        self.position += len;
        Ok(&self.bytes[self.position - len..self.position])
    }
}

/// The named texts in a file that are not keys, such as `repl-id`.
#[derive(Debug, Default)]
pub(crate) struct Notes(Vec<(Vec<u8>, Vec<u8>)>);

impl Notes {
    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(found, _)| found == name.as_bytes()).map(|(_, text)| &text[..])
    }
}

/// Cuts a file into batches. The checksum is known to hold only once there are no more.
pub(crate) struct Reader<R> {
    window: Window<R>,
    version: Version,
    checksum: Digest,
    next_key: KeyInfo,
    keys: Vec<Located>,
    pub(crate) notes: Notes,
    /// How many keys the file has claimed that some databases have, for the caller to take.
    pub(crate) sizes: Vec<(u64, u64)>,
    ended: bool,
}

impl<R: Read> Reader<R> {
    pub(crate) fn new(input: R) -> Result<Self, Damage> {
        let mut window = Window { input, bytes: Vec::new(), filled: 0, position: 0, offset: 0 };
        let version =
            window.array().and_then(Version::from_header).map_err(|fault| Damage { offset: 0, fault })?;
        Ok(Reader {
            window,
            version,
            checksum: Digest::new(CHECKSUM),
            next_key: KeyInfo::default(),
            keys: Vec::new(),
            notes: Notes::default(),
            sizes: Vec::new(),
            ended: false,
        })
    }

    /// How many bytes of the file have been read.
    pub(crate) fn offset(&self) -> u64 {
        self.window.offset + self.window.position as u64
    }

    pub(crate) fn next_batch(&mut self) -> Result<Option<Batch>, Damage> {
        if self.ended {
            return Ok(None);
        }
        loop {
            let offset = self.offset();
            if !self.read_item().map_err(|fault| Damage { offset, fault })? {
                break;
            }
        }
        let batch =
            Batch { offset: self.window.offset, bytes: self.window.cut(), keys: mem::take(&mut self.keys) };
        self.keys.reserve(batch.keys.len());
        self.checksum.update(&batch.bytes);
        if self.ended && self.version.has_checksum() {
            let offset = self.offset();
            self.verify_checksum().map_err(|fault| Damage { offset, fault })?;
        }
        Ok(Some(batch))
    }

    /// What has been taken from the input beyond [`Reader::offset`].
    pub(crate) fn overread(&self) -> &[u8] {
        &self.window.bytes[self.window.position..self.window.filled]
    }

    fn verify_checksum(&mut self) -> Result<(), Fault> {
        // A server with `rdbchecksum no` writes zero.
        match u64::from_le_bytes(self.window.array()?) {
            stored if stored == 0 || stored == self.checksum.finalize() => Ok(()),
            _ => Err(Fault::Corrupt("a checksum that does not match")),
        }
    }

    /// Says whether the batch goes on.
    #[inline]
    fn read_item(&mut self) -> Result<bool, Fault> {
        let window = &mut self.window;
        // An annex belongs in the batch of the key before it.
        if window.position >= BATCH_BYTES && window.peek()? != tag::AUX {
            return Ok(false);
        }
        match window.byte()? {
            tag::DEADLINE_MS => self.next_key.deadline = Some(window.time()?),
            tag::DEADLINE_SECONDS => self.next_key.deadline = Some(window.signed(4)? * 1000),
            tag::SELECT_DB => self.next_key.db = window.length()?,
            tag::IDLE => _ = window.length()?,
            tag::FREQUENCY => _ = window.byte()?,
            tag::DB_SIZES => {
                let [keys, _with_deadline] = [window.length()?, window.length()?];
                self.sizes.push((self.next_key.db, keys));
            }
            tag::SLOT_SIZES => _ = [window.length()?, window.length()?, window.length()?],
            tag::AUX => self.read_note()?,
            tag::END => self.ended = true,
            tag @ (tag::MODULE
            | tag::MODULE_FIRST_FORM
            | tag::KEY_METADATA_OR_SLOT_IMPORT..=tag::MODULE_AUX) => {
                return Err(Fault::Lacking(self.name_what_is_lacking(tag)?));
            }
            tag => {
                let (layout, start) = (Layout::of(tag, self.version)?, window.position);
                window.skip_string()?;
                layout.skip(window)?;
                self.keys.push(Located { info: self.next_key, layout, start, annex: None });
                self.next_key.deadline = None;
            }
        }
        Ok(!self.ended)
    }

    fn read_note(&mut self) -> Result<(), Fault> {
        let name = self.window.owned_string()?;
        if name == ANNEX_NAME {
            let key = self.keys.last_mut().ok_or(Fault::Corrupt("an annex without a key"))?;
            key.annex = Some(self.window.position);
            return self.window.skip_string();
        }
        let text = self.window.owned_string()?;
        if self.notes.0.len() < MAX_NOTES && name.len().max(text.len()) <= MAX_NOTE_BYTES {
            self.notes.0.push((name, text));
        }
        Ok(())
    }

    #[cold]
    fn name_what_is_lacking(&mut self, tag: u8) -> Result<String, Fault> {
        let window = &mut self.window;
        Ok(match tag {
            tag::MODULE_AUX => format!("data of the module type {}", module_name(window.length()?)),
            tag::FUNCTION | tag::FUNCTION_DRAFT => {
                let source = window.owned_string()?;
                let first_line = source.split(|&byte| byte == b'\n').next().unwrap_or_default();
                format!("a FUNCTION library ({})", excerpt(first_line))
            }
            tag::KEY_METADATA_OR_SLOT_IMPORT if self.version.is_valkey() => {
                "an unfinished slot import".into()
            }
            tag::KEY_METADATA_OR_SLOT_IMPORT => "a module's metadata about a key".into(),
            _ => {
                let key = excerpt(&window.owned_string()?);
                format!("a value of the module type {} (key {key})", module_name(window.length()?))
            }
        })
    }
}

/// The start of some bytes from a file, safe to print.
fn excerpt(bytes: &[u8]) -> String {
    format!("'{}'", bytes[..bytes.len().min(64)].escape_ascii())
}

/// A module type's id is nine characters of six bits, and then ten bits of version.
fn module_name(id: u64) -> String {
    let character = |place: u64| match (id >> (58 - 6 * place)) as u8 & 63 {
        code @ 0..26 => b'A' + code,
        code @ 26..52 => b'a' + (code - 26),
        code @ 52..62 => b'0' + (code - 52),
        62 => b'-',
        _ => b'_',
    };
    (0..9).map(|place| char::from(character(place))).collect()
}
