//! An entry's layout, and reading it.
//!
//! ```text
//! | deadline: 8 | header: 8 | key | value |
//! ```
//!
//! A 16-byte key with a 32-byte value fills one cache line. A value that does not fit in an entry, and a key
//! of [`LONG_KEY`] bytes or more, spill to the page's side array.

use std::sync::Arc;

use super::heap::{Handle, Heap};
use crate::error::{Error, Result};
use crate::keyspace::{Deadline, OwnedValue};
use crate::value::{Collection, Hash, Kind, List, Object, Set, SortedSet, Stored, Stream};

pub(super) const PREFIX_BYTES: usize = 16;
/// Allocators give a larger block pages of its own.
pub(super) const LARGEST_SHARING_BYTES: usize = 512 << 10;
pub(super) const LONG_KEY: usize = Field::KEY_LEN.max() as usize;

/// A run of bits in the header.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    pub(super) const KEY_LEN: Field = Field { shift: 0, bits: 10 };
    /// For a spilled entry, its index in the side array.
    pub(super) const VALUE_LEN: Field = Field::KEY_LEN.next(12);
    pub(super) const KIND: Field = Field::VALUE_LEN.next(3);
    pub(super) const SPILLED: Field = Field::KIND.next(1);
    /// Buckets between its home and where it sits, saturating. It saves the sweeper a hash per removal.
    pub(super) const DISPLACEMENT: Field = Field::SPILLED.next(4);
    /// Found dead where it could not be removed: it stays dead if the clock steps back.
    pub(crate) const SEEN_DEAD: Field = Field::DISPLACEMENT.next(1);
    /// Whether a snapshot has it yet, by comparison with its table's.
    pub(super) const PAID_MARK: Field = Field { shift: 33, bits: 1 };
    /// Last use, or frequency of use, for eviction.
    pub(crate) const RECENCY: Field = Field { shift: 34, bits: 30 };

    const fn next(self, bits: u32) -> Field {
        Field { shift: self.shift + self.bits, bits }
    }

    pub(crate) const fn max(self) -> u32 {
        (1 << self.bits) - 1
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Header(pub(super) u64);

impl Header {
    #[inline(always)]
    pub(super) fn get(self, field: Field) -> u32 {
        (self.0 >> field.shift) as u32 & field.max()
    }

    #[inline(always)]
    pub(super) fn with(self, field: Field, value: u32) -> Header {
        debug_assert!(value <= field.max());
        Header(self.0 & !(u64::from(field.max()) << field.shift) | u64::from(value) << field.shift)
    }
}

/// What an entry keeps outside its page.
pub(super) struct Spill {
    /// Empty unless the key is long.
    pub(super) key: Box<[u8]>,
    pub(super) object: Arc<Object>,
}

impl Spill {
    pub(super) fn bytes(&self) -> usize {
        const ARC_COUNTS: usize = 2 * size_of::<usize>();
        let rounding = if let Object::Bytes(bytes) = &*self.object { rounding(bytes.capacity()) } else { 0 };
        size_of::<Spill>() + ARC_COUNTS + self.key.len() + self.object.heap_bytes() + rounding
    }
}

/// What an allocator adds to a block. The common ones have four sizes in each doubling, and give a huge block
/// pages that are resident only once they are written.
fn rounding(bytes: usize) -> usize {
    let step = (bytes.next_power_of_two() / 8).max(1);
    if bytes > LARGEST_SHARING_BYTES { 0 } else { bytes.wrapping_neg() & (step - 1) }
}

/// A value on its way into an entry.
pub(crate) enum Payload<'a> {
    /// A string, or a packed collection.
    Bytes(&'a [u8]),
    Object(Arc<Object>),
}

/// A key with its value and deadline, borrowed from a locked shard.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    heap: &'a Heap,
    handle: Handle,
    header: Header,
    deadline: Deadline,
    /// From the key to the end of the page.
    body: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub(super) fn new(heap: &'a Heap, handle: Handle) -> Entry<'a> {
        let (prefix, body) =
            heap.slot(handle).split_first_chunk::<PREFIX_BYTES>().expect("slots hold a prefix");
        let [deadline, header]: [u64; 2] = bytemuck::cast(*prefix);
        Entry { heap, handle, header: Header(header), deadline: Deadline::from_bits(deadline), body }
    }

    #[inline(always)]
    pub(super) fn header(&self) -> Header {
        self.header
    }

    #[inline(always)]
    pub(crate) fn field(&self, field: Field) -> u32 {
        self.header.get(field)
    }

    #[inline(always)]
    pub(super) fn spill(&self) -> Option<&'a Spill> {
        (self.field(Field::SPILLED) != 0).then(|| self.heap.spill(self.handle, self.field(Field::VALUE_LEN)))
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> &'a [u8] {
        match self.field(Field::KEY_LEN) as usize {
            LONG_KEY => &self.spill().expect("a long key spills").key,
            len => &self.body[..len],
        }
    }

    #[inline(always)]
    pub(crate) fn kind(&self) -> Kind {
        Kind::ALL[self.field(Field::KIND) as usize]
    }

    #[inline(always)]
    pub(crate) fn deadline(&self) -> Deadline {
        self.deadline
    }

    /// When the sweeper must next visit it.
    #[inline(always)]
    pub(crate) fn due(&self) -> Deadline {
        self.deadline.min(self.field_deadline())
    }

    /// The earliest deadline of a field, if it is a hash. Any other entry pays one test of its header.
    #[inline(always)]
    pub(crate) fn field_deadline(&self) -> Deadline {
        let spilled_hash = (self.field(Field::KIND) == Kind::Hash as u32) & (self.field(Field::SPILLED) != 0);
        if spilled_hash { self.unpacked_hash().and_then(Hash::next_deadline).into() } else { Deadline::NEVER }
    }

    #[inline]
    pub(crate) fn unpacked_hash(&self) -> Option<&'a Hash> {
        Hash::from_object(self.object()?)
    }

    /// The value, if it lives outside the entry.
    #[inline(always)]
    pub(crate) fn object(&self) -> Option<&'a Arc<Object>> {
        self.spill().map(|spill| &spill.object)
    }

    /// The bytes of a string or of a packed collection.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> Option<&'a [u8]> {
        match self.object() {
            None => {
                let start = self.field(Field::KEY_LEN) as usize;
                Some(&self.body[start..start + self.field(Field::VALUE_LEN) as usize])
            }
            Some(object) => object.bytes(),
        }
    }

    #[inline(always)]
    pub(crate) fn string(&self) -> Result<&'a [u8]> {
        match self.bytes() {
            Some(bytes) if self.field(Field::KIND) == Kind::String as u32 => Ok(bytes),
            _ => Err(Error::WrongType),
        }
    }

    #[inline(always)]
    pub(crate) fn collection<C: Collection>(&self) -> Result<C::View<'a>> {
        crate::keyspace::owned::collection_of::<C>(self.kind(), self.bytes(), self.object())
    }

    /// Redis's name for the form that a collection is in.
    pub(crate) fn collection_encoding(&self) -> &'static str {
        let encoding = match self.kind() {
            Kind::String => Err(Error::WrongType),
            Kind::List => self.collection::<List>().map(List::encoding),
            Kind::Hash => self.collection::<Hash>().map(Hash::encoding),
            Kind::Set => self.collection::<Set>().map(Set::encoding),
            Kind::SortedSet => self.collection::<SortedSet>().map(SortedSet::encoding),
            Kind::Stream => self.collection::<Stream>().map(Stream::encoding),
        };
        encoding.unwrap_or("raw")
    }

    /// The value, to keep after the lock is released. A large one is shared, not copied.
    #[inline]
    pub(crate) fn to_owned(self) -> OwnedValue {
        let payload = match self.object() {
            Some(object) => Payload::Object(Arc::clone(object)),
            None => Payload::Bytes(self.bytes().unwrap_or_default()),
        };
        OwnedValue::new(self.kind(), payload)
    }

    /// The memory that it accounts for.
    pub(crate) fn memory_bytes(&self) -> usize {
        self.heap.slot_bytes(self.handle) + self.spill().map_or(0, Spill::bytes)
    }
}
