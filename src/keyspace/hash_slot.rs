//! Redis Cluster's division of keys into slots.

use crc_fast::{CrcAlgorithm, checksum};
use memchr::memchr;

pub(crate) const HASH_SLOTS: u16 = 1 << 14;

/// Only what stands between the first `{` and the next `}` counts, if anything does.
pub(crate) fn hash_slot(key: &[u8]) -> u16 {
    let tag = memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..memchr(b'}', rest).filter(|&close| close > 0)?])
    });
    checksum(CrcAlgorithm::Crc16Xmodem, tag.unwrap_or(key)) as u16 % HASH_SLOTS
}
