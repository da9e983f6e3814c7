//! Giving keys deadlines, and asking how long they have left.

use std::time::{Duration, SystemTime};

use super::db::{Db, checked};
use crate::error::{Error, Result};
use crate::keyspace::{Deadline, KeyUse, Slot, UnixMs, unix_ms};

/// How long a key has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// There is no such key.
    Missing,
    /// It has no deadline.
    Persistent,
    /// It dies after this.
    Remaining(Duration),
}

impl Ttl {
    pub(super) fn of(deadline: Option<Deadline>, now: UnixMs) -> Ttl {
        match deadline.map(Deadline::unix_ms) {
            None => Ttl::Missing,
            Some(None) => Ttl::Persistent,
            Some(Some(instant)) => Ttl::Remaining(Duration::from_millis((instant - now).max(0) as u64)),
        }
    }
}

/// The deadline that a write gives its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// None.
    Never,
    /// The one that it has, if any.
    Keep,
    /// This long from now, rounded up to a millisecond. Zero is [`Error::InvalidTtl`].
    After(Duration),
    /// This time. If that is not in the future, the key expires at once.
    At(SystemTime),
}

impl Expiry {
    /// `None` to keep the key's own.
    #[inline(always)]
    pub(super) fn deadline(self, now: impl FnOnce() -> UnixMs) -> Result<Option<Deadline>> {
        Ok(match self {
            Expiry::Never => Some(Deadline::NEVER),
            Expiry::Keep => None,
            Expiry::After(Duration::ZERO) => return Err(Error::InvalidTtl),
            Expiry::After(ttl) => Some(Deadline::at(instant_after(ttl, now())?)),
            Expiry::At(time) => Some(Deadline::at(unix_ms(time))),
        })
    }

    #[inline(always)]
    pub(super) fn set(self, slot: &mut Slot, value: &[u8]) -> Result<()> {
        let value = checked(value)?;
        match self.deadline(|| slot.now())? {
            Some(deadline) => slot.set(value, deadline),
            None => slot.set_keeping_deadline(value),
        }
        Ok(())
    }
}

#[inline(always)]
pub(super) fn instant_after(ttl: Duration, now: UnixMs) -> Result<UnixMs> {
    let ms = i64::try_from(ttl.as_secs()).ok().and_then(|seconds| seconds.checked_mul(1000));
    let start = now.saturating_add(ttl.subsec_nanos().div_ceil(1_000_000).into());
    ms.and_then(|ms| ms.checked_add(start)).ok_or(Error::InvalidTtl)
}

impl Db {
    /// Gives a key of any type a new time to live, and returns whether there was one. Zero expires it at
    /// once.
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.change(self.engine().key(key.as_ref()), |slot| {
            Ok(slot.expire_at(instant_after(ttl, slot.now())?))
        })
    }

    /// Gives a key a deadline, and returns whether there was one. A time that is not in the future expires
    /// it.
    pub fn expire_at(&self, key: impl AsRef<[u8]>, deadline: SystemTime) -> Result<bool> {
        self.change(self.engine().key(key.as_ref()), |slot| Ok(slot.expire_at(unix_ms(deadline))))
    }

    /// Removes a key's deadline, and returns whether it had one.
    pub fn persist(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change(self.engine().key(key.as_ref()), |slot| Ok(slot.persist()))
    }

    /// How long a key has left.
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Ttl> {
        let key = self.engine().key(key.as_ref());
        self.locked(key, KeyUse::Read, |txn| {
            Ok(Ttl::of(txn.inspect(self.index, key).map(|entry| entry.deadline()), txn.now()))
        })
    }
}
