//! Typed handles on hashes, lists, sets and sorted sets.
//!
//! Each method runs the server's own command and converts its answer, so the two cannot differ in rules,
//! events or what they log.

mod answer;
mod hash;
mod list;
mod set;
mod sorted_set;

use std::ops::{Bound, RangeBounds};

use smallvec::SmallVec;

use super::{Db, Transaction};
use crate::error::Result;
use crate::keyspace::Cursor;
use crate::resp::Response;
use answer::Answer;
pub use hash::HashKey;
pub use list::ListKey;
pub use set::SetKey;
pub use sorted_set::SortedSetKey;

/// What a handle such as [`HashKey`] works through: a `&Db`, where each call is atomic, or a
/// `&mut Transaction`, where all of them together are.
///
/// A handle holds no lock, and a missing key is an empty collection. The key is created by the first write
/// and goes with the last element.
///
/// # Errors
/// Any method of a handle gives [`Error::WrongType`](crate::Error::WrongType) on a key of another type, and
/// the general errors of [`Db`] or [`Transaction`].
///
/// ```
/// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
/// db.list("waiting").push_back("job-1")?;
/// db.transaction(&["waiting", "active"], |queues| {
///     if let Some(job) = queues.list("waiting").pop_front()? {
///         queues.unordered_set("active").insert(job)?;
///     }
///     Ok(())
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Store: sealed::Commands {}

mod sealed {
    pub trait Commands {
        fn run(&mut self, args: &[&[u8]]) -> crate::Result<crate::Response>;
    }
}

impl Store for &Db {}

impl sealed::Commands for &Db {
    fn run(&mut self, args: &[&[u8]]) -> Result<Response> {
        self.call_with(args)
    }
}

impl Store for &mut Transaction<'_> {}

impl sealed::Commands for &mut Transaction<'_> {
    fn run(&mut self, args: &[&[u8]]) -> Result<Response> {
        self.call_with(args)
    }
}

/// One key, and the way to it.
#[derive(Clone, Debug)]
struct Handle<S> {
    store: S,
    key: SmallVec<[u8; 48]>,
}

/// One step of a scan, and the cursor for the next unless the scan is over.
pub type Page<T> = (Vec<T>, Option<Cursor>);

impl<S: Store> Handle<S> {
    fn new(store: S, key: impl AsRef<[u8]>) -> Self {
        Handle { store, key: SmallVec::from_slice(key.as_ref()) }
    }

    /// Runs `command key args...`.
    fn ask<T: Answer>(&mut self, command: &str, args: &[&[u8]]) -> Result<T> {
        let mut all = SmallVec::<[&[u8]; 8]>::from_slice(&[command.as_bytes(), &self.key]);
        all.extend_from_slice(args);
        self.store.run(&all).map(T::from_response)
    }

    /// Runs `command key items...`, or gives `None` if there are no items, which no command accepts.
    fn ask_about<T: Answer>(
        &mut self,
        command: &str,
        items: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Option<T>> {
        let items = Vec::from_iter(items);
        let args: Vec<&[u8]> = items.iter().map(AsRef::as_ref).collect();
        (!args.is_empty()).then(|| self.ask(command, &args)).transpose()
    }

    /// Runs `command key start stop options...` for a range of indexes.
    fn ask_range<T: Answer>(
        &mut self,
        command: &str,
        range: impl RangeBounds<usize>,
        options: &[&[u8]],
    ) -> Result<T> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let (start, stop) = match range.end_bound() {
            Bound::Included(&stop) => (start, stop),
            Bound::Excluded(0) => (1, 0),
            Bound::Excluded(&end) => (start, end - 1),
            Bound::Unbounded => (start, usize::MAX),
        };
        self.ask(command, &[&[digits(start).as_slice(), &digits(stop)], options].concat())
    }

    fn scan(&mut self, command: &str, cursor: Cursor, count: usize) -> Result<Page<Response>> {
        let (next, items): (i64, _) =
            self.ask(command, &[cursor.0.to_string().as_bytes(), b"COUNT", &digits(count.max(1))])?;
        Ok((items, (next != 0).then_some(Cursor(next as u64))))
    }

    /// A scan whose items alternate between a name and a `V`.
    fn scan_pairs<V: Answer>(
        &mut self,
        command: &str,
        cursor: Cursor,
        count: usize,
    ) -> Result<Page<(Vec<u8>, V)>> {
        let (items, next) = self.scan(command, cursor, count)?;
        let mut items = items.into_iter();
        let pair = || Some((Answer::from_response(items.next()?), V::from_response(items.next()?)));
        Ok((std::iter::from_fn(pair).collect(), next))
    }
}

/// A count or an index as an argument. One too large for a command is past the end of any collection.
fn digits(number: usize) -> SmallVec<[u8; 20]> {
    SmallVec::from_slice(itoa::Buffer::new().format(i64::try_from(number).unwrap_or(i64::MAX)).as_bytes())
}

impl Db {
    /// The hash at `key`.
    pub fn hash(&self, key: impl AsRef<[u8]>) -> HashKey<&Db> {
        HashKey(Handle::new(self, key))
    }

    /// The list at `key`.
    pub fn list(&self, key: impl AsRef<[u8]>) -> ListKey<&Db> {
        ListKey(Handle::new(self, key))
    }

    /// The set at `key`.
    pub fn unordered_set(&self, key: impl AsRef<[u8]>) -> SetKey<&Db> {
        SetKey(Handle::new(self, key))
    }

    /// The sorted set at `key`.
    pub fn sorted_set(&self, key: impl AsRef<[u8]>) -> SortedSetKey<&Db> {
        SortedSetKey(Handle::new(self, key))
    }
}

impl Transaction<'_> {
    /// The hash at `key`.
    pub fn hash(&mut self, key: impl AsRef<[u8]>) -> HashKey<&mut Self> {
        HashKey(Handle::new(self, key))
    }

    /// The list at `key`.
    pub fn list(&mut self, key: impl AsRef<[u8]>) -> ListKey<&mut Self> {
        ListKey(Handle::new(self, key))
    }

    /// The set at `key`.
    pub fn unordered_set(&mut self, key: impl AsRef<[u8]>) -> SetKey<&mut Self> {
        SetKey(Handle::new(self, key))
    }

    /// The sorted set at `key`.
    pub fn sorted_set(&mut self, key: impl AsRef<[u8]>) -> SortedSetKey<&mut Self> {
        SortedSetKey(Handle::new(self, key))
    }
}
