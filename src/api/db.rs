//! One database: strings, counters and deadlines.

use std::time::{Duration, SystemTime};

use super::{Keyspace, guard};
use crate::error::{Error, Result};
use crate::keyspace::{
    Claim, Condition, Cursor, DbIndex, Deadline, Engine, Event, Key, MAX_STRING_BYTES, Patience, Room, Slot,
    Txn, UnixMs, Value, unix_ms,
};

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

#[inline(always)]
pub(super) fn checked(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.len() <= MAX_STRING_BYTES { Ok(bytes) } else { Err(Error::TooLarge) }
}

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

/// One logical database. Clones are cheap, and keep the keyspace alive.
///
/// Each method is atomic, takes constant time unless it says otherwise, and never shows a dead key.
///
/// # Errors
/// A method for strings gives [`Error::WrongType`] on a key of another type, and one that needs memory
/// [`Error::OutOfMemory`] at the limit. Closures run under a shard's lock, so keep them short; a call from one
/// into any keyspace gives [`Error::Reentrant`]. A closure that panics leaves the keyspace usable.
#[derive(Clone, Debug)]
pub struct Db {
    keyspace: Keyspace,
    pub(super) index: DbIndex,
}

impl Db {
    pub(super) fn new(keyspace: Keyspace, index: DbIndex) -> Db {
        Db { keyspace, index }
    }

    #[inline(always)]
    pub(super) fn engine(&self) -> &Engine {
        self.keyspace.engine()
    }

    /// The keyspace that it belongs to.
    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    #[inline(always)]
    pub(super) fn locked<R>(&self, key: Key, work: impl FnOnce(&mut Txn) -> Result<R>) -> Result<R> {
        self.engine().prefetch_bucket(self.index, key.hash);
        guard::enter()?;
        let mut txn = self.engine().begin();
        txn.take_shard(self.engine().shard_of(key.hash), Patience::Forever);
        work(&mut txn)
    }

    /// Comes before a write that may need memory.
    #[inline(always)]
    pub(super) fn make_room(&self) -> Result<()> {
        guard::enter()?;
        loop {
            match self.engine().make_room() {
                Room::Enough => return Ok(()),
                Room::Full => return Err(Error::OutOfMemory),
                Room::Pending => std::thread::yield_now(),
            }
        }
    }

    /// Every write to one key.
    #[inline(always)]
    pub(super) fn change<R>(&self, key: Key, change: impl FnOnce(&mut Slot) -> Result<R>) -> Result<R> {
        self.keyspace.durably(
            #[inline(always)]
            || self.change_in_memory(key, change),
        )
    }

    #[inline(always)]
    pub(super) fn change_in_memory<R>(
        &self,
        key: Key,
        change: impl FnOnce(&mut Slot) -> Result<R>,
    ) -> Result<R> {
        self.locked(
            key,
            #[inline(always)]
            |txn| change(&mut txn.write(self.index, key)),
        )
    }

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
        self.locked(key, |txn| txn.read(self.index, key).map(Value::of).transpose())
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
        self.locked(key, |txn| {
            let Some(entry) = txn.read(self.index, key) else { return Ok(None) };
            let bytes = entry.string()?;
            Ok(Some(guard::under_lock(|| read(bytes))))
        })
    }

    /// Whether there is such a key, of any type.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.ttl(key)? != Ttl::Missing)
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
    /// [`Error::NotAnInteger`] and [`Error::Overflow`].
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

    /// Gives a key of any type a new time to live, and returns whether there was one. Zero expires it at once.
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.change(self.engine().key(key.as_ref()), |slot| {
            Ok(slot.expire_at(instant_after(ttl, slot.now())?))
        })
    }

    /// Gives a key a deadline, and returns whether there was one. A time that is not in the future expires it.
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
        self.locked(key, |txn| {
            Ok(Ttl::of(txn.inspect(self.index, key).map(|entry| entry.deadline()), txn.now()))
        })
    }

    /// Deletes a key of any type, and returns whether there was one.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change(self.engine().key(key.as_ref()), |slot| Ok(slot.remove(Event::DEL)))
    }

    /// About `count` keys from `cursor` on, and the cursor for the next call unless the scan is over. A key that
    /// is there for the whole scan comes exactly once, however the database changes.
    ///
    /// ```
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    /// db.set_many([("a", "1"), ("b", "2")], ebbtide::Expiry::Never)?;
    /// let (mut all, mut cursor) = (Vec::new(), Some(ebbtide::Cursor::START));
    /// while let Some(from) = cursor {
    ///     let (keys, next) = db.scan(from, 100)?;
    ///     all.extend(keys);
    ///     cursor = next;
    /// }
    /// assert_eq!(all.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scan(&self, cursor: Cursor, count: usize) -> Result<(Vec<Vec<u8>>, Option<Cursor>)> {
        /// Keys visited in one hold of a lock.
        const STEP: usize = 256;
        guard::enter()?;
        let (mut keys, mut next, mut effort) = (Vec::new(), Some(cursor), count.max(1));
        while let Some(cursor) = next.filter(|_| effort > 0) {
            let mut step = effort.min(STEP);
            effort -= step;
            let mut txn = self.engine().lock_shard(cursor.shard() % self.engine().shards());
            next =
                txn.scan_shard(self.index, cursor, &mut step, &mut |entry| keys.push(entry.key().to_vec()));
            effort += step;
        }
        Ok((keys, next))
    }

    fn lock_all(&self) -> Result<Txn<'_>> {
        guard::enter().map(|()| self.engine().lock(&Claim::exclusive()))
    }

    /// The number of keys, with dead ones that are not yet removed. It visits each shard once.
    pub fn len(&self) -> Result<usize> {
        Ok(self.lock_all()?.len(self.index))
    }

    /// Whether [`Db::len`] is zero.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// Deletes every key. It visits each shard once, and the memory is freed in the background.
    pub fn clear(&self) -> Result<()> {
        self.call(&["FLUSHDB"]).map(drop)
    }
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
