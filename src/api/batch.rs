//! Many keys at a time. Their cache misses overlap, which pays once the keys outgrow the processor's cache.

use smallvec::SmallVec;

use super::db::checked;
use super::{Db, Expiry, guard};
use crate::error::Result;
use crate::keyspace::{Key, KeyUse};

/// About as many misses as a core keeps in flight.
const BATCH: usize = 32;

/// How [`Db::read_many`] went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchRead(Result<usize>);

impl BatchRead {
    /// How many of the keys held a string.
    ///
    /// # Errors
    /// [`Error::Reentrant`](crate::Error::Reentrant), in which case no key was read.
    pub fn found(self) -> Result<usize> {
        self.0
    }
}

impl Db {
    #[inline(always)]
    fn prefetched<'k>(
        &self,
        keys: impl Iterator<Item = &'k [u8]>,
        for_writing: bool,
    ) -> SmallVec<[Key<'k>; BATCH]> {
        let keys: SmallVec<[Key; BATCH]> = keys.map(|key| self.engine().key(key)).collect();
        self.engine().prefetch(
            self.index,
            &keys.iter().map(|key| key.hash).collect::<SmallVec<[u64; BATCH]>>(),
            for_writing,
        );
        keys
    }

    /// Shows each key's string to `read`, in order and with its index in `keys`. A key that is missing or
    /// holds another type gives `None`. Each key is read on its own; for one instant use [`Db::transaction`].
    ///
    /// ```
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    /// db.set("b", "bee")?;
    /// let mut lengths = [None; 2];
    /// db.read_many(&["a", "b"], |index, bytes| lengths[index] = bytes.map(<[u8]>::len));
    /// assert_eq!(lengths, [None, Some(3)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_many<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        mut read: impl FnMut(usize, Option<&[u8]>),
    ) -> BatchRead {
        BatchRead(guard::enter().and_then(|()| {
            let mut found = 0;
            for (number, batch) in keys.chunks(BATCH).enumerate() {
                for (offset, &key) in self.prefetched(batch.iter().map(K::as_ref), false).iter().enumerate() {
                    self.locked(key, KeyUse::Read, |txn| {
                        let bytes = txn.read(self.index, key).and_then(|entry| entry.string().ok());
                        found += usize::from(bytes.is_some());
                        guard::under_lock(|| read(number * BATCH + offset, bytes));
                        Ok(())
                    })?;
                }
            }
            Ok(found)
        }))
    }

    /// Stores each pair's string, in order. Each is stored on its own, and an error stops the rest; for all
    /// or nothing use [`Db::transaction`].
    pub fn set_many<K, V>(&self, pairs: impl IntoIterator<Item = (K, V)>, expiry: Expiry) -> Result<()>
    where
        K: AsRef<[u8]>,
        V: AsRef<[u8]>,
    {
        let mut pairs = pairs.into_iter().peekable();
        while pairs.peek().is_some() {
            guard::enter()?;
            let batch: SmallVec<[(K, V); BATCH]> = pairs.by_ref().take(BATCH).collect();
            self.keyspace().durably(|| {
                for (&key, (_, value)) in
                    self.prefetched(batch.iter().map(|(key, _)| key.as_ref()), true).iter().zip(&batch)
                {
                    let value = value.as_ref();
                    checked(key.bytes)?;
                    self.make_room()?;
                    self.change_in_memory(key, |slot| expiry.set(slot, value))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
