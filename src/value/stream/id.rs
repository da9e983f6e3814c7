//! The ids that order a stream's entries.

use std::fmt;

const MAX_TEXT_BYTES: usize = 41;
type IdText = smallvec::SmallVec<[u8; MAX_TEXT_BYTES]>;

/// The id of a stream entry, written `ms-seq`. Ids only grow within a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    /// When the entry was added, in Unix milliseconds, unless its writer chose the id.
    pub ms: u64,
    /// Its place among the entries of that millisecond.
    pub seq: u64,
}

impl StreamId {
    /// Below every entry: none may have this id.
    pub const MIN: Self = Self::new(0, 0);
    /// The last id possible.
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    /// The id `ms-seq`.
    pub const fn new(ms: u64, seq: u64) -> Self {
        Self { ms, seq }
    }

    pub(crate) fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub(crate) fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    /// The written form, without an allocation.
    #[inline]
    pub(crate) fn text(self) -> IdText {
        let (mut bytes, mut digits) = ([b'-'; MAX_TEXT_BYTES], itoa::Buffer::new());
        let ms = digits.format(self.ms).as_bytes();
        bytes[..ms.len()].copy_from_slice(ms);
        let seq_at = ms.len() + 1;
        let seq = digits.format(self.seq).as_bytes();
        bytes[seq_at..seq_at + seq.len()].copy_from_slice(seq);
        IdText::from_buf_and_len(bytes, seq_at + seq.len())
    }
}

/// The number that orders as the id does. RDB files hold it big-endian.
impl From<StreamId> for u128 {
    fn from(id: StreamId) -> Self {
        u128::from(id.ms) << 64 | u128::from(id.seq)
    }
}

impl From<u128> for StreamId {
    fn from(number: u128) -> Self {
        Self::new((number >> 64) as u64, number as u64)
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms, self.seq)
    }
}
