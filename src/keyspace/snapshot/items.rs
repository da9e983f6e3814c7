//! Keys with their values on the way into or out of the tables.

use crate::keyspace::{DbIndex, Deadline, Entry, OwnedValue, Payload};
use crate::value::Kind;

/// A value that is borrowed from outside the tables.
#[derive(Clone, Copy)]
pub(crate) enum ValueRef<'a> {
    String(&'a [u8]),
    /// Of any type.
    Owned(&'a OwnedValue),
}

impl<'a> ValueRef<'a> {
    #[inline]
    pub(in crate::keyspace) fn parts(self) -> (Kind, Payload<'a>) {
        match self {
            ValueRef::String(bytes) => (Kind::String, Payload::Bytes(bytes)),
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
    /// `None` if the value is the next of `others`.
    string_len: Option<u16>,
}

/// Copies of some of one database's entries. Large values are shared, not copied.
pub(crate) struct Items {
    db: DbIndex,
    heads: Vec<Head>,
    /// Keys and short strings.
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
        let string = entry.string().ok().filter(|_| entry.object().is_none());
        let (key, string_len) = (entry.key(), string.map(|string| string.len() as u16));
        self.heads.push(Head { deadline: entry.deadline(), key_len: key.len() as u32, string_len });
        self.bytes.extend_from_slice(key);
        match string {
            Some(string) => {
                self.bytes.extend_from_slice(string);
                size_of::<Head>() + key.len() + string.len()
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
            let value = match head.string_len {
                Some(len) => ValueRef::String(bytes.split_off(..usize::from(len))?),
                None => ValueRef::Owned(others.next()?),
            };
            Some(Item { db: self.db, key, value, deadline: head.deadline })
        })
    }
}
