//! Sets.

use super::answer::Answer;
use super::{Handle, Page, Store};
use crate::error::Result;
use crate::keyspace::Cursor;

/// A handle on a set. See [`Store`] for what all handles share.
///
/// A method takes constant time for each member that it is given or gives.
///
/// ```
/// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
/// let mut tags = db.unordered_set("tags");
/// assert_eq!(tags.extend(["rust", "cache", "rust"])?, 2);
/// assert!(tags.contains("cache")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct SetKey<S>(pub(super) Handle<S>);

impl<S: Store> SetKey<S> {
    /// Adds a member, and returns whether it is new.
    pub fn insert(&mut self, member: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("SADD", &[member.as_ref()])
    }

    /// Adds members in one step, and counts the new ones.
    pub fn extend(&mut self, members: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<usize> {
        Ok(self.0.ask_about("SADD", members)?.unwrap_or(0))
    }

    /// Removes a member, and returns whether it was there.
    pub fn remove(&mut self, member: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("SREM", &[member.as_ref()])
    }

    /// Whether there is such a member.
    pub fn contains(&mut self, member: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("SISMEMBER", &[member.as_ref()])
    }

    /// A member at random.
    pub fn random(&mut self) -> Result<Option<Vec<u8>>> {
        self.0.ask("SRANDMEMBER", &[])
    }

    /// Takes a member at random.
    pub fn pop(&mut self) -> Result<Option<Vec<u8>>> {
        self.0.ask("SPOP", &[])
    }

    /// The number of members.
    pub fn len(&mut self) -> Result<usize> {
        self.0.ask("SCARD", &[])
    }

    /// Whether there is no member, and so no key.
    pub fn is_empty(&mut self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// Every member, in no order.
    pub fn to_vec(&mut self) -> Result<Vec<Vec<u8>>> {
        self.0.ask("SMEMBERS", &[])
    }

    /// About `count` members from `cursor` on. One that is there for the whole scan comes at least once.
    pub fn scan(&mut self, cursor: Cursor, count: usize) -> Result<Page<Vec<u8>>> {
        let (members, next) = self.0.scan("SSCAN", cursor, count)?;
        Ok((members.into_iter().map(Answer::from_response).collect(), next))
    }
}
