//! How lists, sets and hashes keep an element in packed form, where a number takes less than its digits.
//!
//! A canonical decimal below 2^63 is stored in binary: its low seven bits in a first byte with the high bit
//! set, then the rest, least significant first. Text that could be taken for that gains an [`ESCAPE`].
//! Each element has exactly one stored form, so a search compares stored bytes.

use std::ops::Deref;

use crate::text::parse_i64;

const NUMBER: u8 = 0x80;
const ESCAPE: u8 = 0x7f;
const MAX_NUMBER_BYTES: usize = 8;
/// The length of `i64::MIN` in decimal.
const MAX_DIGITS: usize = 20;

/// Bytes that are borrowed if they exist somewhere, and otherwise are short.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Element<'a> {
    Borrowed(&'a [u8]),
    Digits { digits: [u8; MAX_DIGITS], len: u8 },
}

impl<'a> Element<'a> {
    #[inline]
    pub(super) fn from_number(number: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(number).as_bytes();
        let mut digits = [0; MAX_DIGITS];
        digits[..text.len()].copy_from_slice(text);
        Element::Digits { digits, len: text.len() as u8 }
    }

    #[inline(always)]
    pub(super) fn decode(stored: &'a [u8]) -> Self {
        match stored_number(stored) {
            Some(number) => Element::from_number(number),
            None => Element::Borrowed(stored.strip_prefix(&[ESCAPE]).unwrap_or(stored)),
        }
    }
}

/// The number that an element's stored form stands for, if any.
#[inline(always)]
pub(super) fn stored_number(stored: &[u8]) -> Option<i64> {
    match stored {
        [low @ NUMBER..=u8::MAX, high @ ..] if stored.len() <= MAX_NUMBER_BYTES => {
            let high = high.iter().rev().fold(0, |number, &byte| number << 8 | i64::from(byte));
            Some(high << 7 | i64::from(low - NUMBER))
        }
        _ => None,
    }
}

impl Deref for Element<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Element::Borrowed(bytes) => bytes,
            Element::Digits { digits, len } => &digits[..*len as usize],
        }
    }
}

impl PartialEq for Element<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Element<'_> {}

impl std::hash::Hash for Element<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl AsRef<[u8]> for Element<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The stored form of an element.
pub(super) enum Encoded<'a> {
    Plain(&'a [u8]),
    Number { bytes: [u8; MAX_NUMBER_BYTES], len: u8 },
    Escaped(Vec<u8>),
}

impl<'a> Encoded<'a> {
    #[inline]
    pub(super) fn new(text: &'a [u8]) -> Self {
        match text.first() {
            Some(b'0'..=b'9') => parse_i64(text).map_or(Encoded::Plain(text), |number| {
                let stored = (number as u64 >> 7) << 8 | (number as u64 | u64::from(NUMBER)) & 0xff;
                Encoded::Number { bytes: stored.to_le_bytes(), len: stored.ilog2() as u8 / 8 + 1 }
            }),
            Some(&first) if first == ESCAPE || (first >= NUMBER && text.len() <= MAX_NUMBER_BYTES) => {
                Encoded::Escaped([&[ESCAPE], text].concat())
            }
            _ => Encoded::Plain(text),
        }
    }
}

impl Deref for Encoded<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Encoded::Plain(bytes) => bytes,
            Encoded::Number { bytes, len } => &bytes[..*len as usize],
            Encoded::Escaped(bytes) => bytes,
        }
    }
}

/// One of about `variety` elements of every shape that is stored differently.
#[cfg(test)]
pub(super) fn random_element(rng: &mut fastrand::Rng, variety: u64, longest: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(rng.u64(..variety));
    match rng.u8(..4) {
        0 => (rng.i64(..) >> rng.u32(..64)).to_string().into_bytes(),
        1 => (0..rng.usize(..11)).map(|_| rng.u8(0x7e..0x82)).collect(),
        2 => (0..rng.usize(..4)).map(|_| rng.u8(b'0'..=b'2')).collect(),
        _ => vec![rng.alphabetic() as u8; rng.usize(..=longest)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;

    #[test]
    fn every_element_reads_back_as_written() {
        let mut rng = seeded();
        let edges = [i64::MAX, i64::MIN, 0, 127, 128].map(|number| number.to_string().into_bytes());
        for text in (0..20_000).map(|_| random_element(&mut rng, u64::MAX, 12)).chain(edges) {
            assert_eq!(*Element::decode(&Encoded::new(&text)), *text);
        }
    }

    #[test]
    fn a_number_takes_no_more_than_in_a_listpack() {
        for (text, listpack_bytes) in [("127", 1), ("4095", 2), ("8388607", 4), ("1700000000000", 9)] {
            assert!(Encoded::new(text.as_bytes()).len() <= listpack_bytes);
        }
    }
}
