//! The ways in which commands write entry ids.

use smallvec::SmallVec;

use crate::command::{Outcome, Refusal};
use crate::value::stream::StreamId;

const INVALID: Refusal = Refusal::new("ERR Invalid stream ID specified as stream command argument");
const MAX_ID_BYTES: usize = 127;

pub(super) type Ids = SmallVec<[StreamId; 8]>;

/// As lenient as C's `strtoull`, which is what Redis uses.
fn number(text: &[u8]) -> Outcome<u64> {
    let text = str::from_utf8(text.trim_ascii_start()).or(Err(INVALID))?;
    text.parse().or(Err(INVALID))
}

fn parse(arg: &[u8], missing_seq: u64) -> Outcome<StreamId> {
    if arg.len() > MAX_ID_BYTES {
        return Err(INVALID);
    }
    Ok(match arg.iter().position(|&byte| byte == b'-') {
        Some(dash) => StreamId::new(number(&arg[..dash])?, number(&arg[dash + 1..])?),
        None => StreamId::new(number(arg)?, missing_seq),
    })
}

/// `ms-seq`, or `ms` for `ms-0`.
pub(super) fn exact(arg: &[u8]) -> Outcome<StreamId> {
    parse(arg, 0)
}

pub(super) fn all_exact(args: &[&[u8]]) -> Outcome<Ids> {
    args.iter().map(|arg| exact(arg)).collect()
}

/// Also `-` and `+`.
pub(super) fn or_extreme(arg: &[u8], missing_seq: u64) -> Outcome<StreamId> {
    match arg {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse(arg, missing_seq),
    }
}

/// The first id of a range, which `(` makes exclusive.
pub(super) fn start(arg: &[u8]) -> Outcome<StreamId> {
    match arg.strip_prefix(b"(") {
        Some(id) => exact(id)?.next().ok_or(Refusal::new("ERR invalid start ID for the interval")),
        None => or_extreme(arg, 0),
    }
}

/// The last id of a range, which `(` makes exclusive.
pub(super) fn end(arg: &[u8]) -> Outcome<StreamId> {
    match arg.strip_prefix(b"(") {
        Some(id) => {
            parse(id, u64::MAX)?.previous().ok_or(Refusal::new("ERR invalid end ID for the interval"))
        }
        None => or_extreme(arg, u64::MAX),
    }
}

/// What XADD is told about the new entry's id.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NewId {
    /// `*`
    Automatic,
    /// `ms-*`
    Within(u64),
    Exact(StreamId),
}

impl NewId {
    pub(super) fn parse(arg: &[u8]) -> Outcome<NewId> {
        match arg {
            b"*" => Ok(NewId::Automatic),
            [ms @ .., b'-', b'*'] => number(ms).map(NewId::Within),
            _ => exact(arg).map(NewId::Exact),
        }
    }
}
