//! One database: how its operations take their locks, and those that suit keys of any type.

use super::{Keyspace, Ttl, guard};
use crate::error::{Error, Result};
use crate::keyspace::{
    Claim, Cursor, DbIndex, Engine, Event, Key, KeyUse, MAX_STRING_BYTES, Modes, Patience, Room, Slot, Txn,
};

#[inline(always)]
pub(super) fn checked(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.len() <= MAX_STRING_BYTES { Ok(bytes) } else { Err(Error::TooLarge) }
}

/// One logical database. Clones are cheap, and keep the keyspace alive.
///
/// Each method is atomic, takes constant time unless it says otherwise, and never shows a dead key.
///
/// # Errors
/// A method for strings gives [`Error::WrongType`] on a key of another type, and one that needs memory
/// [`Error::OutOfMemory`] at the limit. Closures run under a shard's lock, so keep them short; a call from
/// one into any keyspace gives [`Error::Reentrant`]. A closure that panics leaves the keyspace usable.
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
    pub(super) fn locked<R>(
        &self,
        key: Key,
        key_use: KeyUse,
        work: impl FnOnce(&mut Txn) -> Result<R>,
    ) -> Result<R> {
        self.engine().prefetch_bucket(self.index, key.hash);
        guard::enter()?;
        let mut txn = self.engine().begin();
        txn.take_shard(self.engine().shard_of(key.hash), Patience::Forever);
        if txn.modes().contains(Modes::FEEDING) {
            self.feed_ahead(&mut txn, key, key_use);
        }
        work(&mut txn)
    }

    /// Gives others a turn at the key's shard for as long as [`Txn::feed_ahead`] asks for it.
    #[inline(never)]
    fn feed_ahead<'e>(&'e self, txn: &mut Txn<'e>, key: Key, key_use: KeyUse) {
        while txn.feed_ahead(self.index, key, key_use) {
            std::mem::replace(txn, self.engine().begin()).end_slice();
            txn.take_shard(self.engine().shard_of(key.hash), Patience::Forever);
        }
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
            KeyUse::Replace,
            #[inline(always)]
            |txn| change(&mut txn.write(self.index, key)),
        )
    }

    /// Whether there is such a key, of any type.
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.ttl(key)? != Ttl::Missing)
    }

    /// Deletes a key of any type, and returns whether there was one.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change(self.engine().key(key.as_ref()), |slot| Ok(slot.remove(Event::DEL)))
    }

    /// About `count` keys from `cursor` on, and the cursor for the next call unless the scan is over. A key
    /// that is there for the whole scan comes exactly once, however the database changes.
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
