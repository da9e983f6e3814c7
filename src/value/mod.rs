//! The types that a key can hold.
//!
//! A small collection is one run of packed bytes, which the keyspace stores inside the entry as it does
//! a short string. Anything else is an [`Object`] behind an `Arc`, so that a reply or a snapshot can keep
//! it after the shard's lock is released. Reading goes through a view, which borrows either form.

pub(crate) mod bits;
mod bulk;
mod element;
pub(crate) mod hash;
pub(crate) mod hyperloglog;
mod keyed_hash;
mod list;
mod member;
mod packed;
mod prefetch;
mod rank_tree;
mod set;
pub(crate) mod sorted_set;
pub(crate) mod stream;
mod table;

pub(crate) use bulk::Bulk;
pub(crate) use element::Element;
pub(crate) use hash::{Hash, HashView};
pub(crate) use keyed_hash::keyed_hash;
pub(crate) use list::End;
pub(crate) use list::{List, ListBuilder, ListView};
pub(crate) use member::Member;
pub(crate) use prefetch::{Aim, Intent, Trails};
pub(crate) use set::{Set, SetView};
pub(crate) use sorted_set::{SortedSet, SortedSetView};
pub(crate) use stream::Stream;
pub(crate) use table::MAX_MEMBERS;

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

/// Packed bytes, if they are few enough for an entry.
#[inline(always)]
fn if_few(bytes: &[u8]) -> Option<&[u8]> {
    (bytes.len() <= MAX_PACKED_BYTES).then_some(bytes)
}

/// What allocators round a size up to: one of four steps in each doubling. A buffer that grows to these
/// sizes holds no more than it would be given anyway, and still grows geometrically.
fn allocation_size(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16))
}

/// A collection type as the keyspace stores it.
pub(crate) trait Collection: Clone + Default + Stored + 'static {
    /// What it is read through.
    type View<'a>: Copy;

    fn view(&self) -> Self::View<'_>;

    /// Reads what [`Collection::packed`] gave, where it lies.
    fn view_packed(bytes: &[u8]) -> Self::View<'_>;

    /// Rebuilds a collection from a copy of what [`Collection::packed`] gave, without reading the bytes.
    fn from_packed(bytes: Vec<u8>) -> Self;

    /// The bytes of a small collection, unless it has outgrown them.
    fn packed(&self) -> Option<&[u8]>;

    /// Whether its key should go. An empty stream keeps its key, so it answers no.
    fn is_spent(&self) -> bool;

    /// The heap memory that it owns, in constant time: this is read around every write.
    fn heap_bytes(&self) -> usize;

    /// What `OBJECT ENCODING` reports.
    fn encoding(view: Self::View<'_>) -> &'static str;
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
    /// How many members it has that count towards [`MAX_MEMBERS`].
    #[inline(always)]
    pub(crate) fn members(&self) -> usize {
        match self {
            Object::Hash(hash) => hash.stored_len(),
            Object::Set(set) => set.len(),
            Object::SortedSet(set) => set.len(),
            Object::Bytes(_) | Object::List(_) | Object::Stream(_) => 0,
        }
    }
}

/// A collection after the round trip through packed bytes that the keyspace gives it between commands.
#[cfg(test)]
fn repacked<C: Collection>(collection: C) -> C {
    collection.packed().map(|bytes| C::from_packed(bytes.to_vec())).unwrap_or(collection)
}
