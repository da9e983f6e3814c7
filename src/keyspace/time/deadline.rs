//! Instants and deadlines, in Unix milliseconds.

/// An instant.
pub(crate) type UnixMs = i64;

/// The last millisecond in which a key lives. [`Deadline::NEVER`] sorts after every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deadline(u64);

impl Deadline {
    pub(crate) const NEVER: Deadline = Deadline(u64::MAX);

    /// Any instant before 1970 is as dead as 1970.
    #[inline]
    pub(crate) fn at(instant: UnixMs) -> Deadline {
        Deadline(instant.max(0) as u64)
    }

    /// `None` for [`Deadline::NEVER`].
    #[inline]
    pub(crate) fn unix_ms(self) -> Option<UnixMs> {
        UnixMs::try_from(self.0).ok()
    }

    #[inline]
    pub(crate) fn is_set(self) -> bool {
        self != Deadline::NEVER
    }

    /// Whether a key with this deadline is dead at `now`.
    #[inline]
    pub(crate) fn has_passed(self, now: UnixMs) -> bool {
        self < Deadline::at(now)
    }

    #[inline]
    pub(in crate::keyspace) fn to_bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub(in crate::keyspace) fn from_bits(bits: u64) -> Deadline {
        Deadline(bits)
    }
}

impl From<Option<UnixMs>> for Deadline {
    fn from(instant: Option<UnixMs>) -> Deadline {
        instant.map_or(Deadline::NEVER, Deadline::at)
    }
}
