//! Redis's snapshot format, for files, full syncs and DUMP payloads.
//!
//! Everything that Redis 6 to 8.8 and Valkey 9.1 write for our types is read. What we lack is refused by
//! name, and no length is trusted.
//!
//! What a written format has no place for goes into an *annex*: a note straight after the value, which other
//! servers skip.

mod compact;
mod decode;
mod encode;
mod format;
mod layout;
mod output;
mod payload;
mod reader;
mod source;
mod stream;
mod tag;
#[cfg(test)]
mod tests;
mod writer;

use crc_fast::CrcAlgorithm;

pub use format::RdbFormat;
pub(crate) use payload::{PayloadError, dump, is_portable, restore};
pub(crate) use reader::{Batch, Notes, Reader};
pub(crate) use writer::Writer;

const CHECKSUM: CrcAlgorithm = CrcAlgorithm::Crc64Redis;
const ANNEX_NAME: &[u8] = b"ebbtide-annex";

/// Why some bytes cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the data ends too soon")]
    Truncated,
    #[error("it holds {0}")]
    Corrupt(&'static str),
    #[error("it holds {0}, which Ebbtide does not support")]
    Lacking(String),
    #[error("it holds a key of database {db}, but `databases` is {databases}")]
    NoSuchDatabase { db: u64, databases: usize },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// A fault, and where the item that has it begins.
#[derive(Debug, thiserror::Error)]
#[error("at offset {offset}, {fault}")]
pub(crate) struct Damage {
    pub(crate) offset: u64,
    pub(crate) fault: Fault,
}
