//! Keys with their values on the way into or out of the tables.

use crate::error::Result;
use crate::keyspace::owned::collection_of;
use crate::keyspace::{DbIndex, Deadline, Entry, OwnedValue, Payload};
use crate::value::{Collection, Kind};

/// A value that is borrowed from outside the tables.
#[derive(Clone, Copy)]
pub(crate) enum ValueRef<'a> {
    /// A string, or a packed collection.
    Bytes(Kind, &'a [u8]),
    Owned(&'a OwnedValue),
}

impl<'a> ValueRef<'a> {
    #[inline]
    pub(crate) fn kind(self) -> Kind {
        match self {
            ValueRef::Bytes(kind, _) => kind,
            ValueRef::Owned(value) => value.kind(),
        }
    }

    #[inline]
    pub(crate) fn string(self) -> Option<&'a [u8]> {
        match self {
            ValueRef::Bytes(kind, bytes) => (kind == Kind::String).then_some(bytes),
            ValueRef::Owned(value) => value.string().ok(),
        }
    }

    #[inline]
    pub(crate) fn collection<C: Collection>(self) -> Result<C::View<'a>> {
        match self {
            ValueRef::Bytes(kind, bytes) => collection_of::<C>(kind, Some(bytes), None),
            ValueRef::Owned(value) => value.collection::<C>(),
        }
    }

    #[inline]
    pub(in crate::keyspace) fn parts(self) -> (Kind, Payload<'a>) {
        match self {
            ValueRef::Bytes(kind, bytes) => (kind, Payload::Bytes(bytes)),
            ValueRef::Owned(value) => (value.kind(), value.payload()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub(crate) db: DbIndex,
    pub(crate) key: &'a [u8],
    pub(crate) value: ValueRef<'a>,
    pub(crate) deadline: Deadline,
}

struct Head {
    deadline: Deadline,
    key_len: u32,
    /// The value's kind and length. `None` if it is the next of `others`.
    inline: Option<(Kind, u16)>,
}

/// Copies of some of one database's entries. Large values are shared, not copied.
pub(crate) struct Items {
    db: DbIndex,
    heads: Vec<Head>,
    /// Keys, and the values that were inside their entries.
    bytes: Vec<u8>,
    others: Vec<OwnedValue>,
}

impl Items {
    pub(in crate::keyspace) fn new(db: DbIndex) -> Items {
        Items { db, heads: Vec::new(), bytes: Vec::new(), others: Vec::new() }
    }

    /// Takes them all, leaving room for as many again.
    pub(in crate::keyspace) fn take(&mut self) -> Items {
        let (heads, bytes) = (Vec::with_capacity(self.heads.len()), Vec::with_capacity(self.bytes.len()));
        std::mem::replace(self, Items { db: self.db, heads, bytes, others: Vec::new() })
    }

    /// Returns about how much memory the copy holds on to.
    #[inline]
    pub(in crate::keyspace) fn push(&mut self, entry: Entry) -> usize {
        let (key, value) = (entry.key(), entry.bytes().filter(|_| entry.object().is_none()));
        let inline = value.map(|value| (entry.kind(), value.len() as u16));
        self.heads.push(Head { deadline: entry.deadline(), key_len: key.len() as u32, inline });
        self.bytes.extend_from_slice(key);
        match value {
            Some(value) => {
                self.bytes.extend_from_slice(value);
                size_of::<Head>() + key.len() + value.len()
            }
            None => {
                self.others.push(entry.to_owned());
                size_of::<OwnedValue>() + entry.memory_bytes()
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.heads.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        let (mut bytes, mut others) = (&self.bytes[..], self.others.iter());
        self.heads.iter().map_while(move |head| {
            let key = bytes.split_off(..head.key_len as usize)?;
            let value = match head.inline {
                Some((kind, len)) => ValueRef::Bytes(kind, bytes.split_off(..usize::from(len))?),
                None => ValueRef::Owned(others.next()?),
            };
            Some(Item { db: self.db, key, value, deadline: head.deadline })
        })
    }
}
