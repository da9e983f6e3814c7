//! Where saved data stands in a replication stream, so that a restart needs no full sync.
//!
//! A bookmark is only ever written beside data that is exactly the stream's up to its offset, dead keys
//! included. A snapshot has it in Redis's notes. A log has it as an annotation, which other servers skip, and
//! which counts only while nothing follows it.

use crate::keyspace::DbIndex;
use crate::rdb::Notes;
use crate::text::parse_u64;

/// The length of a stream's id.
pub(crate) const ID_BYTES: usize = 40;
const ANNOTATION: &str = "#ebbtide-stream:";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bookmark {
    pub(crate) id: String,
    pub(crate) offset: u64,
    /// The database that the stream has selected there.
    pub(crate) db: DbIndex,
}

impl Bookmark {
    pub(crate) fn is_id(text: &[u8]) -> bool {
        text.len() == ID_BYTES && text.iter().all(u8::is_ascii_alphanumeric)
    }

    fn parse(id: &[u8], offset: &[u8], db: &[u8]) -> Option<Bookmark> {
        Some(Bookmark {
            id: str::from_utf8(id).ok().filter(|_| Bookmark::is_id(id))?.into(),
            offset: parse_u64(offset).filter(|&offset| i64::try_from(offset).is_ok())?,
            db: parse_u64(db)?.try_into().ok()?,
        })
    }

    pub(super) fn notes(&self) -> [(&'static str, String); 3] {
        let Bookmark { id, offset, db } = self;
        [("repl-stream-db", db.to_string()), ("repl-id", id.clone()), ("repl-offset", offset.to_string())]
    }

    pub(super) fn from_notes(notes: &Notes) -> Option<Bookmark> {
        Bookmark::parse(notes.get("repl-id")?, notes.get("repl-offset")?, notes.get("repl-stream-db")?)
    }

    pub(super) fn annotation(&self) -> String {
        format!("{ANNOTATION}{}:{}:{}\r\n", self.id, self.offset, self.db)
    }

    #[inline]
    pub(super) fn from_annotation(line: &[u8]) -> Option<Bookmark> {
        let mut parts =
            line.strip_prefix(ANNOTATION.as_bytes())?.trim_ascii_end().split(|&byte| byte == b':');
        Bookmark::parse(parts.next()?, parts.next()?, parts.next()?)
    }
}
