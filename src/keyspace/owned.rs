//! Values that hold no lock.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Payload;
use crate::error::{Error, Result};
use crate::value::{Collection, Kind, Object};

#[derive(Clone)]
enum Contents {
    Copied(SmallVec<[u8; 48]>),
    Shared(Arc<Object>),
}

/// A value of any type, out of its entry.
#[derive(Clone)]
pub(crate) struct OwnedValue {
    kind: Kind,
    contents: Contents,
}

impl OwnedValue {
    #[inline]
    pub(crate) fn new(kind: Kind, payload: Payload) -> OwnedValue {
        let contents = match payload {
            Payload::Bytes(bytes) => Contents::Copied(SmallVec::from_slice(bytes)),
            Payload::Object(object) => Contents::Shared(object),
        };
        OwnedValue { kind, contents }
    }

    /// Bytes that no entry could hold are shared as they are, not copied again.
    pub(crate) fn from_string(bytes: Vec<u8>) -> OwnedValue {
        let contents = if bytes.len() > super::table::MAX_ENTRY_BYTES {
            Contents::Shared(Arc::new(Object::Bytes(bytes)))
        } else {
            Contents::Copied(SmallVec::from_vec(bytes))
        };
        OwnedValue { kind: Kind::String, contents }
    }

    pub(crate) fn from_collection<C: Collection>(collection: C) -> OwnedValue {
        match collection.packed() {
            Some(bytes) => OwnedValue::new(C::KIND, Payload::Bytes(bytes)),
            None => OwnedValue::new(C::KIND, Payload::Object(Arc::new(collection.into_object()))),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn object(&self) -> Option<&Arc<Object>> {
        match &self.contents {
            Contents::Copied(_) => None,
            Contents::Shared(object) => Some(object),
        }
    }

    #[inline]
    fn bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Copied(bytes) => Some(bytes),
            Contents::Shared(object) => object.bytes(),
        }
    }

    #[inline]
    pub(crate) fn string(&self) -> Result<&[u8]> {
        self.bytes().filter(|_| self.kind == Kind::String).ok_or(Error::WrongType)
    }

    pub(crate) fn collection<C: Collection>(&self) -> Result<C::View<'_>> {
        collection_of::<C>(self.kind, self.bytes(), self.object())
    }

    pub(super) fn payload(&self) -> Payload<'_> {
        match &self.contents {
            Contents::Copied(bytes) => Payload::Bytes(bytes),
            Contents::Shared(object) => Payload::Object(Arc::clone(object)),
        }
    }
}

#[inline(always)]
pub(super) fn collection_of<'a, C: Collection>(
    kind: Kind,
    packed: Option<&'a [u8]>,
    object: Option<&'a Arc<Object>>,
) -> Result<C::View<'a>> {
    match packed {
        _ if kind != C::KIND => Err(Error::WrongType),
        Some(bytes) => Ok(C::view_packed(bytes)),
        None => object.and_then(|object| C::from_object(object)).map(C::view).ok_or(Error::WrongType),
    }
}

/// Leaves room for a typical insertion.
#[inline(always)]
pub(super) fn copy_with_room(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::with_capacity(bytes.len() + 64);
    copy.extend_from_slice(bytes);
    copy
}

/// A string's bytes, holding no lock. Up to 48 bytes need no allocation, and a value of more than about
/// 4 KiB is shared with the keyspace rather than copied.
#[derive(Clone)]
pub struct Value(OwnedValue);

impl Value {
    #[inline]
    pub(crate) fn of(entry: super::Entry) -> Result<Value> {
        if entry.kind() == Kind::String { Ok(Value(entry.to_owned())) } else { Err(Error::WrongType) }
    }
}

impl Deref for Value {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.bytes().unwrap_or_default()
    }
}

impl AsRef<[u8]> for Value {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Value {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Value {}

impl From<Value> for Vec<u8> {
    fn from(value: Value) -> Vec<u8> {
        value.to_vec()
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "b\"{}\"", self.escape_ascii())
    }
}
