//! The payloads of DUMP and RESTORE: a tag, a value, perhaps its annex, a version and a checksum.

use super::decode::{Decoded, decode};
use super::encode::Encoder;
use super::format::Version;
use super::layout::Layout;
use super::source::{Cursor, Source};
use super::{ANNEX_NAME, CHECKSUM, Fault, RdbFormat, tag};
use crate::keyspace::{OwnedValue, UnixMs, ValueRef};

const FORMAT: RdbFormat = RdbFormat::Redis7;

#[derive(Debug)]
pub(crate) enum PayloadError {
    /// Its version or checksum is wrong.
    Envelope,
    Contents(Fault),
}

/// Leaves out the fields that are dead at `field_time`.
pub(crate) fn dump(value: &OwnedValue, field_time: UnixMs) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    let encoder = Encoder { out: &mut out, key: None, format: FORMAT, field_time };
    encoder.encode(ValueRef::Owned(value)).expect("memory takes any write");
    out.extend(FORMAT.version().number().to_le_bytes());
    out.extend(crc_fast::checksum(CHECKSUM, &out).to_le_bytes());
    out
}

/// The contents, version and checksum.
fn open(payload: &[u8]) -> Option<(&[u8], u16, u64)> {
    let (rest, checksum) = payload.split_last_chunk()?;
    let (contents, version) = rest.split_last_chunk()?;
    Some((contents, u16::from_le_bytes(*version), u64::from_le_bytes(*checksum)))
}

/// Whether both Redis and Valkey accept its version.
pub(crate) fn is_portable(payload: &[u8]) -> bool {
    open(payload).is_some_and(|(_, version, _)| version <= FORMAT.version().number())
}

pub(crate) fn restore(payload: &[u8]) -> Result<OwnedValue, PayloadError> {
    let is_intact = |&(contents, _, checksum): &(&[u8], u16, u64)| {
        crc_fast::checksum(CHECKSUM, &payload[..contents.len() + size_of::<u16>()]) == checksum
    };
    let (contents, version, _) = open(payload).filter(is_intact).ok_or(PayloadError::Envelope)?;
    let version = Version::new(version).or(Err(PayloadError::Envelope))?;
    read(Cursor(contents), version).map_err(PayloadError::Contents)
}

fn read(mut contents: Cursor, version: Version) -> Result<OwnedValue, Fault> {
    let layout = Layout::of(contents.byte()?, version)?;
    let mut after = contents;
    layout.skip(&mut after)?;
    let has_annex = !after.0.is_empty();
    if has_annex && (after.byte()? != tag::AUX || *after.string()? != *ANNEX_NAME) {
        return Err(Fault::Corrupt("bytes after its value"));
    }
    let annex = has_annex.then(|| after.string()).transpose()?;
    match decode(layout, &mut contents, annex.as_deref())? {
        Decoded::String(text) => Ok(OwnedValue::from_string(text.to_vec())),
        Decoded::Collection(value) => Ok(value),
        Decoded::Empty => Err(Fault::Corrupt("an empty collection")),
    }
}
