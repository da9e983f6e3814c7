//! Lists.

use std::ops::RangeBounds;

use super::{Handle, Store, digits};
use crate::error::Result;

/// A handle on a list. See [`Store`] for what all handles share.
///
/// Work at either end takes constant time for each element. Reaching an index takes linear time.
///
/// ```
/// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
/// let mut recent = db.list("recent");
/// for page in ["home", "search", "cart"] {
///     recent.push_front(page)?;
///     recent.trim(..2)?;
/// }
/// assert_eq!(recent.range(..)?, [&b"cart"[..], b"search"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ListKey<S>(pub(super) Handle<S>);

impl<S: Store> ListKey<S> {
    /// Adds an element at the head, and returns the new length.
    pub fn push_front(&mut self, element: impl AsRef<[u8]>) -> Result<usize> {
        self.0.ask("LPUSH", &[element.as_ref()])
    }

    /// Adds an element at the tail, and returns the new length.
    pub fn push_back(&mut self, element: impl AsRef<[u8]>) -> Result<usize> {
        self.0.ask("RPUSH", &[element.as_ref()])
    }

    /// Adds elements at the tail in one step, and returns the new length.
    pub fn extend(&mut self, elements: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<usize> {
        self.0.ask_about("RPUSH", elements)?.map_or_else(|| self.len(), Ok)
    }

    /// Takes the head.
    pub fn pop_front(&mut self) -> Result<Option<Vec<u8>>> {
        self.0.ask("LPOP", &[])
    }

    /// Takes the tail.
    pub fn pop_back(&mut self) -> Result<Option<Vec<u8>>> {
        self.0.ask("RPOP", &[])
    }

    /// Takes up to `count` elements from the head.
    pub fn pop_front_many(&mut self, count: usize) -> Result<Vec<Vec<u8>>> {
        self.0.ask("LPOP", &[&digits(count)])
    }

    /// The element at an index, counted from the head.
    pub fn get(&mut self, index: usize) -> Result<Option<Vec<u8>>> {
        self.0.ask("LINDEX", &[&digits(index)])
    }

    /// Replaces the element at an index.
    ///
    /// # Errors
    /// [`Error::Command`](crate::Error::Command) if there is none.
    pub fn set(&mut self, index: usize, element: impl AsRef<[u8]>) -> Result<()> {
        self.0.ask("LSET", &[&digits(index), element.as_ref()])
    }

    /// The elements at those of the indexes that exist.
    pub fn range(&mut self, indexes: impl RangeBounds<usize>) -> Result<Vec<Vec<u8>>> {
        self.0.ask_range("LRANGE", indexes, &[])
    }

    /// Keeps only the elements at these indexes.
    pub fn trim(&mut self, indexes: impl RangeBounds<usize>) -> Result<()> {
        self.0.ask_range("LTRIM", indexes, &[])
    }

    /// The index of the first element equal to this one. It takes linear time.
    pub fn position(&mut self, element: impl AsRef<[u8]>) -> Result<Option<usize>> {
        self.0.ask("LPOS", &[element.as_ref()])
    }

    /// Removes every element equal to this one, and counts them. It takes linear time.
    pub fn remove_all(&mut self, element: impl AsRef<[u8]>) -> Result<usize> {
        self.0.ask("LREM", &[b"0", element.as_ref()])
    }

    /// The number of elements.
    pub fn len(&mut self) -> Result<usize> {
        self.0.ask("LLEN", &[])
    }

    /// Whether there is no element, and so no key.
    pub fn is_empty(&mut self) -> Result<bool> {
        Ok(self.len()? == 0)
    }
}
