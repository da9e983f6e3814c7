//! The types that a key can hold.
//!
//! A small collection is one run of packed bytes, which the keyspace stores inside the entry as it does
//! a short string. Anything else is an [`Object`] behind an `Arc`, so that a reply or a snapshot can keep
//! it after the shard's lock is released.

pub(crate) mod bits;
mod element;
pub(crate) mod hash;
pub(crate) mod hyperloglog;
mod list;
pub(crate) mod packed;
mod set;
pub(crate) mod sorted_set;
pub(crate) mod stream;
mod table;

use crate::raw::{prefetch, prefetch_bytes};
pub(crate) use element::Element;
pub(crate) use hash::Hash;
pub(crate) use list::End;
pub(crate) use list::List;
pub(crate) use set::Set;
pub(crate) use sorted_set::SortedSet;
pub(crate) use stream::Stream;
pub(crate) use table::Search;

/// What `TYPE` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Bytes, which also serve as counters, bitmaps and HyperLogLogs.
    String,
    /// A sequence.
    List,
    /// Fields with values, and perhaps deadlines.
    Hash,
    /// Distinct members.
    Set,
    /// Distinct members ordered by score.
    SortedSet,
    /// An append-only log with consumer groups.
    Stream,
}

impl Kind {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Kind; 6] =
        [Kind::String, Kind::List, Kind::Hash, Kind::Set, Kind::SortedSet, Kind::Stream];

    /// The name that Redis gives this type.
    pub fn name(self) -> &'static str {
        match self {
            Kind::String => "string",
            Kind::List => "list",
            Kind::Hash => "hash",
            Kind::Set => "set",
            Kind::SortedSet => "zset",
            Kind::Stream => "stream",
        }
    }
}

/// The most bytes that a collection keeps in packed form.
pub(crate) const MAX_PACKED_BYTES: usize = 2048;

/// A collection type as the keyspace stores it.
pub(crate) trait Collection: Clone + Default + Stored {
    /// Rebuilds a collection from what [`Collection::into_packed`] gave, without reading the bytes.
    fn from_packed(bytes: Vec<u8>) -> Self;

    /// Gives the packed bytes of a small collection, or the collection back if it has outgrown them.
    fn into_packed(self) -> Result<Vec<u8>, Self>;

    /// Whether its key should go. An empty stream keeps its key, so it answers no.
    fn is_spent(&self) -> bool;

    /// The heap memory that it owns, in constant time: this is read around every write.
    fn heap_bytes(&self) -> usize;

    /// What `OBJECT ENCODING` reports.
    fn encoding(&self) -> &'static str;
}

/// The way between a collection and its [`Object`] variant.
pub(crate) trait Stored: Sized {
    const KIND: Kind;
    fn into_object(self) -> Object;
    fn from_object(object: &Object) -> Option<&Self>;
    fn from_object_mut(object: &mut Object) -> Option<&mut Self>;
}

macro_rules! objects {
    ($($kind:ident($held:ty)),* $(,)?) => {
        /// A value that lives outside its entry.
        #[derive(Clone)]
        pub(crate) enum Object {
            /// A long string, or the packed bytes of a small collection under a long key.
            Bytes(Vec<u8>),
            $($kind($held),)*
        }

        impl Object {
            #[inline]
            pub(crate) fn bytes(&self) -> Option<&[u8]> {
                if let Object::Bytes(bytes) = self { Some(bytes) } else { None }
            }

            pub(crate) fn heap_bytes(&self) -> usize {
                size_of::<Self>() + match self {
                    Object::Bytes(bytes) => bytes.capacity(),
                    $(Object::$kind(collection) => collection.heap_bytes(),)*
                }
            }
        }

        $(impl Stored for $kind {
            const KIND: Kind = Kind::$kind;

            fn into_object(self) -> Object {
                Object::$kind(self.into())
            }

            fn from_object(object: &Object) -> Option<&Self> {
                if let Object::$kind(collection) = object { Some(collection) } else { None }
            }

            fn from_object_mut(object: &mut Object) -> Option<&mut Self> {
                if let Object::$kind(collection) = object { Some(collection) } else { None }
            }
        })*
    };
}

// A stream is boxed because every object would otherwise be as large.
objects! { List(List), Hash(Hash), Set(Set), SortedSet(SortedSet), Stream(Box<Stream>) }

const _: () = assert!(size_of::<Object>() <= 48);

impl Object {
    /// Starts loading the object itself.
    pub(crate) fn prefetch(&self) {
        prefetch(self);
    }

    /// Starts loading what a command reads next, once the object has arrived.
    pub(crate) fn prefetch_contents(&self) {
        match self {
            Object::Bytes(bytes) => prefetch_bytes(bytes),
            Object::Hash(hash) => hash.prefetch(),
            Object::Stream(stream) => prefetch(&**stream),
            Object::Set(Set::Large(table)) => prefetch(&**table),
            Object::SortedSet(set) => set.table().into_iter().for_each(prefetch),
            _ => {}
        }
    }

    /// Takes a step of prefetching what a search of a large collection will read. Returns the next, if any.
    pub(crate) fn prefetch_search<'m>(&self, search: Search<'m>) -> Option<Search<'m>> {
        match self {
            Object::Hash(hash) => hash.table()?.prefetch_search(search),
            Object::Set(Set::Large(table)) => table.prefetch_search(search),
            Object::SortedSet(set) => set.table()?.prefetch_search(search),
            _ => None,
        }
    }
}

/// A collection after the round trip through packed bytes that the keyspace gives it between commands.
#[cfg(test)]
fn repacked<C: Collection>(collection: C) -> C {
    collection.into_packed().map_or_else(|large| large, C::from_packed)
}
