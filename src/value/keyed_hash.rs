//! The hash of keys and members. Clients choose them and scans show their order, so it is a keyed pseudorandom
//! function.

use siphasher::sip::SipHasher13;

#[inline(never)]
pub(crate) fn keyed_hash(secret: &[u64; 2], bytes: &[u8]) -> u64 {
    SipHasher13::new_with_keys(secret[0], secret[1]).hash(bytes)
}
