//! Keys and their hashes.
//!
//! One hash places a key: its low 8 bits are the tag, the next 12 pick the shard, and the high bits pick
//! the segment and then the bucket. In cluster mode the shard's bits come from the key's slot.

use super::hash_slot::hash_slot;
use crate::value::keyed_hash;

pub(crate) const MAX_SHARDS: usize = 1 << 12;
const SHARD_SHIFT: u32 = 8;

/// A key with its hash, so that it is hashed once however often it is looked up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) hash: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct KeyHasher {
    secret: [u64; 2],
    /// The keys of a slot share a shard.
    pub(crate) by_slot: bool,
    /// Tests clear bits to make keys collide.
    #[cfg(test)]
    pub(crate) mask: u64,
}

impl KeyHasher {
    pub(crate) fn new(secret: [u64; 2]) -> KeyHasher {
        KeyHasher {
            secret,
            by_slot: false,
            #[cfg(test)]
            mask: u64::MAX,
        }
    }

    pub(crate) fn random() -> Result<KeyHasher, getrandom::Error> {
        Ok(KeyHasher::new([getrandom::u64()?, getrandom::u64()?]))
    }

    #[inline(always)]
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        let hash = keyed_hash(&self.secret, bytes);
        #[cfg(test)]
        let hash = hash & self.mask;
        Key { bytes, hash: if self.by_slot { placed_by_slot(hash, bytes) } else { hash } }
    }
}

#[cold]
fn placed_by_slot(hash: u64, key: &[u8]) -> u64 {
    const SHARD_BITS: u64 = (MAX_SHARDS as u64 - 1) << SHARD_SHIFT;
    hash & !SHARD_BITS | u64::from(hash_slot(key)) << SHARD_SHIFT & SHARD_BITS
}

/// `shards` is a power of two.
#[inline]
pub(super) fn shard_of(hash: u64, shards: usize) -> usize {
    (hash >> SHARD_SHIFT) as usize & (shards - 1)
}
