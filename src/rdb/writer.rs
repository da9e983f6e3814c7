//! Writing a file: a header and notes, keys in any order of databases, and a checksum.

use std::io::{self, BufWriter, Write};

use crc_fast::Digest;

use super::encode::{Encoder, put_note};
use super::output::Output;
use super::{CHECKSUM, RdbFormat, tag};
use crate::keyspace::{DbIndex, Item, UnixMs};

const BUFFER_BYTES: usize = 256 << 10;

struct Checksummed<W> {
    sink: W,
    checksum: Digest,
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|&count| self.checksum.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

pub(crate) struct Writer<W: Write> {
    out: BufWriter<Checksummed<W>>,
    format: RdbFormat,
    db: Option<DbIndex>,
}

impl<W: Write> Writer<W> {
    pub(crate) fn new(sink: W, format: RdbFormat) -> io::Result<Self> {
        let mut out =
            BufWriter::with_capacity(BUFFER_BYTES, Checksummed { sink, checksum: Digest::new(CHECKSUM) });
        out.write_all(format.version().header().as_bytes())?;
        Ok(Writer { out, format, db: None })
    }

    pub(crate) fn note(&mut self, name: &str, text: &str) -> io::Result<()> {
        put_note(&mut self.out, name.as_bytes(), text.as_bytes())
    }

    /// Lets other servers size a database's tables before they fill them.
    pub(crate) fn announce(&mut self, db: DbIndex, keys: usize, with_deadline: usize) -> io::Result<()> {
        self.select(db)?;
        self.out.put_byte(tag::DB_SIZES)?;
        self.out.put_count(keys)?;
        self.out.put_count(with_deadline)
    }

    #[inline]
    fn select(&mut self, db: DbIndex) -> io::Result<()> {
        if self.db.replace(db) != Some(db) {
            self.out.put_byte(tag::SELECT_DB)?;
            self.out.put_count(db)?;
        }
        Ok(())
    }

    /// Leaves out the fields that are dead at `field_time`; one at least must be alive.
    #[inline]
    pub(crate) fn key(&mut self, item: Item, field_time: UnixMs) -> io::Result<()> {
        self.select(item.db)?;
        if let Some(deadline) = item.deadline.unix_ms() {
            self.out.put_byte(tag::DEADLINE_MS)?;
            self.out.put_time(deadline as u64)?;
        }
        Encoder { out: &mut self.out, key: Some(item.key), format: self.format, field_time }
            .encode(item.value)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.out.put_byte(tag::END)?;
        let Checksummed { mut sink, checksum } = self.out.into_inner()?;
        sink.write_all(&checksum.finalize().to_le_bytes())?;
        sink.flush()
    }
}
