//! The operations on strings that the commands and the library share.

use super::table::MAX_ENTRY_BYTES;
use super::{Deadline, Event, EventClass, Payload, Slot};
use crate::error::{Error, Result};
use crate::text::parse_i64;
use crate::value::Kind;

/// The longest key or string that the library accepts, as in Redis.
pub const MAX_STRING_BYTES: usize = 512 << 20;

const SET: Event = EventClass::String.event("set");

/// When a conditional write goes ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition<'a> {
    /// There is no such key.
    Missing,
    /// There is such a key.
    Present,
    /// The key holds this string.
    Equals(&'a [u8]),
}

impl Condition<'_> {
    /// Inlined, it would put a jump table in the way of every write without a condition.
    #[inline(never)]
    pub(crate) fn holds(self, slot: &Slot) -> Result<bool> {
        Ok(match self {
            Condition::Missing => !slot.exists(),
            Condition::Present => slot.exists(),
            Condition::Equals(expected) => slot.string()? == Some(expected),
        })
    }
}

impl Slot<'_, '_> {
    /// Replaces whatever is there with a string, and logs that with an absolute deadline.
    #[inline(always)]
    pub(crate) fn set_string(&mut self, value: &[u8], deadline: Deadline, event: Event) {
        if value.len() > MAX_ENTRY_BYTES {
            self.store_long(value, deadline);
        } else {
            self.store(Kind::String, Payload::Bytes(value), deadline);
        }
        if self.scope.is_journaled() {
            self.log_set(value, deadline);
        }
        self.raise(event);
    }

    /// Shares the string if it was offered.
    #[inline(never)]
    fn store_long(&mut self, value: &[u8], deadline: Deadline) {
        let mut offered = self.scope.aftermath.iter().flat_map(|aftermath| &aftermath.offered);
        let same = offered.find(|object| object.bytes().is_some_and(|bytes| std::ptr::eq(bytes, value)));
        let payload = same.cloned().map_or(Payload::Bytes(value), Payload::Object);
        self.store(Kind::String, payload, deadline);
    }

    fn log_set(&mut self, value: &[u8], deadline: Deadline) {
        let mut digits = itoa::Buffer::new();
        let instant = deadline.unix_ms().map(|instant| digits.format(instant).as_bytes());
        let args = [b"SET", self.key.bytes, value, b"PXAT", instant.unwrap_or_default()];
        self.scope.log(self.db, &args[..if instant.is_some() { 5 } else { 3 }], true);
    }

    /// SET with a new deadline, or with none.
    #[inline(always)]
    pub(crate) fn set(&mut self, value: &[u8], deadline: Deadline) {
        if self.is_already_over(deadline) {
            // A job that is scheduled too late is due, not void.
            if self.is_fed() {
                self.store(Kind::String, Payload::Bytes(value), deadline);
            }
            return self.expire_now(deadline);
        }
        self.set_string(value, deadline, SET);
        if deadline.is_set() {
            self.raise(Event::EXPIRE);
        }
    }

    pub(crate) fn set_keeping_deadline(&mut self, value: &[u8]) {
        self.set_string(value, self.deadline(), SET);
    }

    /// A missing key counts as zero, and the deadline stays.
    #[inline]
    pub(crate) fn increment(&mut self, by: i64) -> Result<i64> {
        let current = self.string()?.map_or(Some(0), parse_i64).ok_or(Error::NotAnInteger)?;
        let sum = current.checked_add(by).ok_or(Error::Overflow)?;
        let event = EventClass::String.event("incrby");
        self.set_string(itoa::Buffer::new().format(sum).as_bytes(), self.deadline(), event);
        Ok(sum)
    }
}
