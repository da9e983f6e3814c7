//! Reading and writing strings and counters.

use std::time::Duration;

use super::db::{Db, checked};
use super::{Expiry, guard};
use crate::error::Result;
use crate::keyspace::{Condition, Deadline, Event, KeyUse, Slot, Value};

/// What the closure of [`Db::update`] decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update {
    /// Leave the key as it is.
    Keep,
    /// Store this string.
    Set(Vec<u8>, Expiry),
    /// Delete the key.
    Remove,
}

impl Db {
    /// A write that may need memory.
    #[inline(always)]
    fn grow<R>(&self, key: &[u8], change: impl FnOnce(&mut Slot) -> Result<R>) -> Result<R> {
        self.make_room()?;
        self.change(self.engine().key(checked(key)?), change)
    }

    /// The key's string.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        let key = self.engine().key(key.as_ref());
        self.locked(key, KeyUse::Read, |txn| txn.read(self.index, key).map(Value::of).transpose())
    }

    /// Shows the key's string to `read` without copying it.
    ///
    /// ```
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    /// db.set("page", "<html></html>")?;
    /// assert_eq!(db.read("page", |bytes| bytes.len())?, Some(13));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn read<R>(&self, key: impl AsRef<[u8]>, read: impl FnOnce(&[u8]) -> R) -> Result<Option<R>> {
        let key = self.engine().key(key.as_ref());
        self.locked(key, KeyUse::Read, |txn| {
            let Some(entry) = txn.read(self.index, key) else { return Ok(None) };
            let bytes = entry.string()?;
            Ok(Some(guard::under_lock(|| read(bytes))))
        })
    }

    /// Stores a string without a deadline, in place of whatever is there.
    #[inline]
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.set_with(key, value, Expiry::Never)
    }

    /// Stores a string that dies after `ttl`, in place of whatever is there.
    #[inline]
    pub fn set_with_ttl(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, ttl: Duration) -> Result<()> {
        self.set_with(key, value, Expiry::After(ttl))
    }

    /// Stores a string in place of whatever is there.
    #[inline]
    pub fn set_with(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, expiry: Expiry) -> Result<()> {
        self.set_bytes(key.as_ref(), value.as_ref(), expiry)
    }

    fn set_bytes(&self, key: &[u8], value: &[u8], expiry: Expiry) -> Result<()> {
        self.grow(key, |slot| expiry.set(slot, value))
    }

    /// Stores a string if `condition` holds, and returns whether it did.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ebbtide::{Condition, Expiry};
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    ///
    /// let lease = Expiry::After(Duration::from_secs(10));
    /// assert!(db.set_if("lock", "worker-1", lease, Condition::Missing)?);
    /// assert!(!db.set_if("lock", "worker-2", lease, Condition::Missing)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_if(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: Expiry,
        condition: Condition,
    ) -> Result<bool> {
        let value = value.as_ref();
        self.grow(key.as_ref(), |slot| {
            let holds = condition.holds(slot)?;
            if holds { expiry.set(slot, value).map(|()| true) } else { Ok(false) }
        })
    }

    /// Shows the key's string, or `None`, to `decide`, and does what it says, all in one step.
    ///
    /// ```
    /// use ebbtide::{Expiry, Update};
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    ///
    /// db.set("name", "ada")?;
    /// db.update("name", |name| match name {
    ///     Some(name) => Update::Set(name.to_ascii_uppercase(), Expiry::Keep),
    ///     None => Update::Keep,
    /// })?;
    /// assert_eq!(db.get("name")?.unwrap(), "ADA");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update(&self, key: impl AsRef<[u8]>, decide: impl FnOnce(Option<&[u8]>) -> Update) -> Result<()> {
        self.grow(key.as_ref(), |slot| {
            let current = slot.string()?;
            match guard::under_lock(|| decide(current)) {
                Update::Keep => {}
                Update::Set(value, expiry) => expiry.set(slot, &value)?,
                Update::Remove => drop(slot.remove(Event::DEL)),
            }
            Ok(())
        })
    }

    /// Adds to a counter, a string that holds a decimal `i64`, and returns the sum. A missing key counts as
    /// zero, and a deadline stays.
    ///
    /// # Errors
    /// [`NotAnInteger`](crate::Error::NotAnInteger) and [`Overflow`](crate::Error::Overflow).
    pub fn increment(&self, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.grow(key.as_ref(), |slot| slot.increment(by))
    }

    /// As [`Db::increment`], and gives the counter a time to live if it has none: a fixed window.
    pub fn increment_with_ttl(&self, key: impl AsRef<[u8]>, by: i64, ttl: Duration) -> Result<i64> {
        self.grow(key.as_ref(), |slot| {
            let deadline = Expiry::After(ttl).deadline(|| slot.now())?.and_then(Deadline::unix_ms);
            let sum = slot.increment(by)?;
            if let Some(instant) = deadline.filter(|_| !slot.deadline().is_set()) {
                slot.expire_at(instant);
            }
            Ok(sum)
        })
    }
}
