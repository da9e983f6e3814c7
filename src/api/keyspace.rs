//! The handle to a whole keyspace.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::storage::Files;
use super::{Builder, Db, guard};
use crate::error::Result;
use crate::keyspace::{Engine, Stats, Swept, Threads};
use crate::raw;

/// Dropped in this order.
struct Shared {
    files: Option<Files>,
    _threads: Option<Threads>,
    engine: Arc<Engine>,
    _pages: ReleasePages,
}

/// Gives the keyspace's memory back to the system, now that no sweeper will.
struct ReleasePages;

impl Drop for ReleasePages {
    fn drop(&mut self) {
        while raw::release_idle_pages(0) {}
    }
}

/// Databases whose keys expire on time. Clones are cheap and share the data; the background threads end when
/// the last clone or [`Db`] is dropped.
///
/// ```
/// use std::time::Duration;
///
/// let keyspace = ebbtide::Keyspace::builder().build()?;
/// let db = keyspace.db(0)?;
/// db.set_with_ttl("session:7", "ada", Duration::from_secs(30))?;
/// assert_eq!(db.get("session:7")?.unwrap(), "ada");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Keyspace(Arc<Shared>);

impl Keyspace {
    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(super) fn new(engine: Arc<Engine>, threads: Option<Threads>, files: Option<Files>) -> Keyspace {
        Keyspace(Arc::new(Shared { files, _threads: threads, engine, _pages: ReleasePages }))
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    #[inline(always)]
    pub(super) fn files(&self) -> Option<&Files> {
        self.0.files.as_ref()
    }

    /// One of the logical databases, counted from zero.
    ///
    /// # Errors
    /// [`Error::NoSuchDatabase`](crate::Error::NoSuchDatabase).
    pub fn db(&self, index: usize) -> Result<Db> {
        Ok(Db::new(self.clone(), self.engine().database(index)?))
    }

    /// Removes dead keys on this thread for about `budget`, and at least a few. With time left over it
    /// shrinks tables and gives memory back. A keyspace with threads does all this by itself.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ebbtide::{Keyspace, ManualClock};
    ///
    /// let clock = ManualClock::new();
    /// let keyspace = Keyspace::builder().without_threads().clock(clock.clone()).build()?;
    /// keyspace.db(0)?.set_with_ttl("token", "", Duration::from_secs(1))?;
    /// clock.advance(Duration::from_secs(2));
    /// assert_eq!(keyspace.sweep(Duration::from_millis(1))?.removed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sweep(&self, budget: Duration) -> Result<Swept> {
        guard::enter().map(|()| self.engine().sweep(budget))
    }

    /// Counters for keys, memory and expiry. It visits each shard once, however many keys there are.
    pub fn stats(&self) -> Result<Stats> {
        guard::enter().map(|()| self.engine().stats())
    }

    /// A handle that does not keep the keyspace alive, for an expiry listener to hold.
    pub fn downgrade(&self) -> WeakKeyspace {
        WeakKeyspace(Arc::downgrade(&self.0))
    }
}

impl fmt::Debug for Keyspace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Keyspace").field("shards", &self.engine().shards()).finish_non_exhaustive()
    }
}

/// See [`Keyspace::downgrade`].
#[derive(Clone, Debug)]
pub struct WeakKeyspace(Weak<Shared>);

impl WeakKeyspace {
    /// The keyspace, unless it has been dropped.
    pub fn upgrade(&self) -> Option<Keyspace> {
        self.0.upgrade().map(Keyspace)
    }
}
