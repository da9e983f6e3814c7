//! Reading lengths, numbers and strings.
//!
//! A length is never a reason to allocate: memory is taken only for bytes that are really there.

use std::ops::Deref;

use super::Fault;

/// LZF's best case turns 3 bytes into 264.
const MAX_LZF_RATIO: usize = 88;
/// The longest string that the decompressor can address.
const MAX_INFLATED_BYTES: usize = i32::MAX as usize;

/// A string as it was stored: plain, as a number, or compressed.
pub(crate) enum Text<'a> {
    Plain(&'a [u8]),
    Digits { digits: [u8; 20], len: u8 },
    Inflated(Vec<u8>),
}

impl Text<'_> {
    pub(super) fn of_integer(number: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(number).as_bytes();
        let mut digits = [0; 20];
        digits[..text.len()].copy_from_slice(text);
        Text::Digits { digits, len: text.len() as u8 }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Text::Plain(bytes) => bytes,
            Text::Digits { digits, len } => &digits[..usize::from(*len)],
            Text::Inflated(bytes) => bytes,
        }
    }
}

/// What precedes the bytes of a string.
pub(super) enum StringHead {
    Plain { len: usize },
    Integer(i64),
    Compressed { stored: usize, inflated: usize },
}

/// Bytes in order, from memory or from a stream.
pub(super) trait Source {
    fn take(&mut self, len: usize) -> Result<&[u8], Fault>;

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        Ok(self.take(N)?.try_into().expect("`take` gives the length asked for"))
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Fault> {
        Ok(self.array::<1>()?[0])
    }

    /// A little-endian signed integer of 1 to 8 bytes.
    fn signed(&mut self, width: usize) -> Result<i64, Fault> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }

    /// Unix milliseconds.
    #[inline]
    fn time(&mut self) -> Result<i64, Fault> {
        self.array().map(i64::from_le_bytes)
    }

    /// A number in the format's variable-width coding.
    #[inline(always)]
    fn length(&mut self) -> Result<u64, Fault> {
        let first = self.byte()?;
        self.rest_of_length(first)
    }

    #[inline(always)]
    fn rest_of_length(&mut self, first: u8) -> Result<u64, Fault> {
        match first {
            0x00..=0x3f => Ok(first.into()),
            0x40..=0x7f => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => self.array().map(u64::from_be_bytes),
            _ => Err(Fault::Corrupt("an unknown coding of a length")),
        }
    }

    #[inline(always)]
    fn string_head(&mut self) -> Result<StringHead, Fault> {
        let size = |len| usize::try_from(len).map_err(|_| Fault::Truncated);
        Ok(match self.byte()? {
            len @ 0..0x40 => StringHead::Plain { len: len.into() },
            first @ 0xc0..=0xc2 => StringHead::Integer(self.signed(1 << (first & 3))?),
            0xc3 => StringHead::Compressed { stored: size(self.length()?)?, inflated: size(self.length()?)? },
            first => StringHead::Plain { len: size(self.rest_of_length(first)?)? },
        })
    }

    #[inline(always)]
    fn skip_string(&mut self) -> Result<(), Fault> {
        match self.string_head()? {
            StringHead::Plain { len } | StringHead::Compressed { stored: len, .. } => {
                self.take(len).map(drop)
            }
            StringHead::Integer(_) => Ok(()),
        }
    }

    fn owned_string(&mut self) -> Result<Vec<u8>, Fault> {
        match self.string_head()? {
            StringHead::Plain { len } => Ok(self.take(len)?.to_vec()),
            StringHead::Integer(number) => Ok(Text::of_integer(number).to_vec()),
            StringHead::Compressed { stored, inflated } => inflate(self.take(stored)?, inflated),
        }
    }
}

fn inflate(stored: &[u8], len: usize) -> Result<Vec<u8>, Fault> {
    if len > stored.len().saturating_mul(MAX_LZF_RATIO).min(MAX_INFLATED_BYTES) {
        return Err(Fault::Corrupt("a compressed string of an impossible length"));
    }
    let inflated = lzf::decompress(stored, len).ok().filter(|bytes| bytes.len() == len);
    inflated.ok_or(Fault::Corrupt("a compressed string that does not decompress"))
}

/// The unread part of some bytes in memory, from which strings can be borrowed.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn borrow(&mut self, len: usize) -> Result<&'a [u8], Fault> {
        self.0.split_off(..len).ok_or(Fault::Truncated)
    }

    #[inline(always)]
    pub(super) fn string(&mut self) -> Result<Text<'a>, Fault> {
        Ok(match self.string_head()? {
            StringHead::Plain { len } => Text::Plain(self.borrow(len)?),
            StringHead::Integer(number) => Text::of_integer(number),
            StringHead::Compressed { stored, inflated } => {
                Text::Inflated(inflate(self.borrow(stored)?, inflated)?)
            }
        })
    }
}

impl Source for Cursor<'_> {
    #[inline]
    fn take(&mut self, len: usize) -> Result<&[u8], Fault> {
        self.borrow(len)
    }
}
