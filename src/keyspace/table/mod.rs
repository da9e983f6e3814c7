//! One shard's part of one database: a hash table that is also its own expires index.
//!
//! A directory maps the high bits of a hash to a segment (extendible hashing), so the table grows and
//! shrinks one page of buckets at a time. The table knows nothing of the time or of who watches a change.
//!
//! Invariant: a bucket's bound is never later than what any of its entries is due at, and each node above it
//! never later than its children. Only an earlier deadline touches the index; a sweep tightens it.

mod debt;
mod entry;
mod heap;
mod index;
#[cfg(any(test, feature = "server"))]
mod invariants;
mod minima;
#[cfg(feature = "server")]
mod position;
mod resize;
mod segment;
mod signposts;
#[cfg(test)]
mod tests;
mod walk;

use std::num::NonZeroU64;
use std::sync::Arc;

use debt::Debt;
pub(crate) use entry::{Entry, Field, Payload};
use entry::{Header, LONG_KEY, PREFIX_BYTES, Spill};
pub(crate) use heap::MAX_ENTRY_BYTES;
use heap::{Class, Handle, Heap, LARGE_ENTRY_BYTES};
use minima::Minima;
#[cfg(feature = "server")]
pub(super) use position::Position;
pub(crate) use segment::FULL_BUCKET_BITS;
use segment::Segment;
pub(crate) use signposts::Signposts;

use super::{Deadline, Key, KeyHasher};
use crate::raw::{Lines, prefetch, same_bytes};
use crate::value::{Kind, Object};

/// Where an entry is. It holds until the table next gains a key, is tidied, or loses this entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place(NonZeroU64);

/// One word, so that it stays in a register: `| 1 | segment: 19 | bucket: 8 | slot: 4 | handle: 32 |`.
impl Place {
    #[inline(always)]
    fn new(segment: u32, bucket: u8, slot: usize, handle: Handle) -> Place {
        const TOP_BIT: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();
        let spot = segment << 12 | u32::from(bucket) << 4 | slot as u32;
        Place(TOP_BIT | (u64::from(spot) << 32 | u64::from(bytemuck::cast::<_, u32>(handle))))
    }

    #[inline(always)]
    fn segment(self) -> usize {
        (self.0.get() << 1 >> 45) as usize
    }

    #[inline(always)]
    fn bucket(self) -> u8 {
        (self.0.get() >> 36) as u8
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (self.0.get() >> 32) as usize & 15
    }

    #[inline(always)]
    fn handle(self) -> Handle {
        bytemuck::cast(self.0.get() as u32)
    }
}

/// What a lookup reads comes first.
#[repr(C)]
pub(crate) struct Table {
    /// Segment numbers; empty, or a power of two long.
    directory: Vec<u32>,
    segments: Vec<Segment>,
    heap: Heap,
    minima: Minima,
    len: usize,
    debt: Option<Box<Debt>>,
    with_deadline: usize,
    deadline_sum: u128,
    spill_bytes: usize,
/// Set when a write reads the index, and counted down by those that need not: only then are bounds prefetched.
indexed_lately: u8,
    reported_bytes: usize,
    hasher: KeyHasher,
    bucket_bits: u8,
    /// The [`Field::PAID_MARK`] of the entries that owe a snapshot nothing.
    paid_mark: u8,
    /// Its segments have moved since its [`Signposts`] were pointed to it.
    pub(crate) relaid: bool,
}

impl Table {
    /// Allocates nothing.
    pub(crate) fn new(hasher: KeyHasher, bucket_bits: u8) -> Table {
        Table {
            directory: Vec::new(),
            segments: Vec::new(),
            heap: Heap::default(),
            minima: Minima::default(),
            len: 0,
            debt: None,
            paid_mark: 0,
            with_deadline: 0,
            deadline_sum: 0,
            spill_bytes: 0, indexed_lately: 0,
            reported_bytes: 0,
            hasher,
            bucket_bits,
            relaid: true,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// How many keys have a deadline, and the sum of those deadlines.
    pub(crate) fn deadlines(&self) -> (usize, u128) {
        (self.with_deadline, self.deadline_sum)
    }

    /// The memory that its keys need. The first segment is a fixed cost, which no eviction could save.
    #[inline]
    fn used_bytes(&self) -> usize {
        self.heap.live_bytes() + self.spill_bytes + self.segments.len().saturating_sub(1) * Segment::BYTES
    }

    /// The part of that which is on its pages.
    pub(crate) fn entry_bytes(&self) -> usize {
        self.heap.live_bytes()
    }

    /// The change in its memory since it last reported one.
    #[inline(always)]
    pub(crate) fn unreported_bytes(&self) -> isize {
        self.used_bytes().wrapping_sub(self.reported_bytes) as isize
    }

    pub(crate) fn take_unreported_bytes(&mut self) -> isize {
        let change = self.unreported_bytes();
        self.reported_bytes = self.used_bytes();
        change
    }

    /// The change that takes back all that it has reported.
    pub(crate) fn take_reported_bytes(&mut self) -> isize {
        -(std::mem::take(&mut self.reported_bytes) as isize)
    }

    /// The free room on its pages.
    pub(crate) fn slack_bytes(&self) -> usize {
        self.heap.page_bytes() - self.heap.live_bytes()
    }

    #[inline(always)]
    fn directory_index(&self, hash: u64) -> usize {
        directory_index(hash, self.directory.len())
    }

    #[inline(always)]
    fn segment_for(&self, hash: u64) -> Option<(u32, &Segment)> {
        let &number = self.directory.get(self.directory_index(hash))?;
        Some((number, &self.segments[number as usize]))
    }

    #[inline(always)]
    pub(crate) fn entry(&self, place: Place) -> Entry<'_> {
        Entry::new(&self.heap, place.handle())
    }

    /// Finds a key whether it is alive or dead.
    #[inline(always)]
    pub(crate) fn find(&self, key: Key) -> Option<Place> {
        let (number, segment) = self.segment_for(key.hash)?;
        probe(
            number,
            segment,
            key.hash,
            #[inline(always)]
            |handle| same_bytes(Entry::new(&self.heap, handle).key(), key.bytes),
        )
    }

    pub(super) fn prefetch_bucket(&self, hash: u64) {
        if let Some((_, segment)) = self.segment_for(hash) {
            prefetch(segment.bucket(segment.home(hash)));
        }
    }

    /// Adds what using the key will read to `lines`. Returns whether that includes a spill, which makes
    /// [`Table::prefetch_object`] worth while.
    #[inline(always)]
    pub(crate) fn locate_entry(&self, hash: u64, for_writing: bool, lines: &mut Lines) -> bool {
        let Some((number, segment)) = self.segment_for(hash) else { return false };
        if for_writing && self.indexed_lately > 0 {
            // A new key or an earlier deadline reads its bucket's bound.
            lines.add(segment.bound(segment.home(hash)), 1);
        }
        let Some(place) = probe(number, segment, hash, |_| true) else { return false };
        if self.heap.live_bytes() + self.spill_bytes > self.len * LARGE_ENTRY_BYTES {
            return self.heap.locate_slot(place.handle(), lines);
        }
        lines.add(self.heap.slot(place.handle()).as_ptr(), 64);
        false
    }

    /// Gives `step` the value that the key probably has.
    pub(crate) fn prefetch_object(&self, hash: u64, step: fn(&Object)) {
        let place =
            self.segment_for(hash).and_then(|(number, segment)| probe(number, segment, hash, |_| true));
        place.and_then(|place| self.entry(place).object()).inspect(|object| step(object));
    }

    /// Adds a key that is not there.
    #[inline]
    pub(crate) fn insert(&mut self, key: Key, kind: Kind, payload: Payload, deadline: Deadline) -> Place {
        let number = loop {
            match self.segment_for(key.hash) {
                Some((number, segment)) if usize::from(segment.len) < segment.max_len() => break number,
                _ => self.grow(key.hash),
            }
        };
        let (class, payload) = lay_out(key.bytes, payload);
        let handle = self.heap.allocate(class);
        let (bucket, slot, displacement) = self.segments[number as usize].insert(key.hash, handle);
        let header = Header::default().with(Field::DISPLACEMENT, displacement.min(Field::DISPLACEMENT.max()));
        let header = header.with(Field::PAID_MARK, self.paid_mark.into());
        self.write(handle, header, key.bytes, kind, payload, deadline);
        self.len += 1;
        self.count_deadline(Deadline::NEVER, deadline);
        let place = Place::new(number, bucket, slot, handle);
        self.index(place);
        place
    }

    /// Gives an entry a new value and deadline, in place if it fits, and returns the old value's object.
    #[inline(always)]
    pub(crate) fn replace(
        &mut self,
        place: &mut Place,
        key: &[u8],
        kind: Kind,
        payload: Payload,
        deadline: Deadline,
    ) -> Option<Arc<Object>> {
        match payload {
            Payload::Bytes(bytes) if self.overwrite(*place, kind, bytes, deadline) => None,
            _ => self.rewrite(place, key, kind, payload, deadline),
        }
    }

    /// The commonest write: inline bytes over inline bytes of the same size class. Returns false for any other.
    #[inline(always)]
    fn overwrite(&mut self, place: Place, kind: Kind, bytes: &[u8], deadline: Deadline) -> bool {
        let old = self.entry(place);
        let (header, old_deadline) = (old.header(), old.deadline());
        let start = PREFIX_BYTES + header.get(Field::KEY_LEN) as usize;
        let (old_end, end) = (start + header.get(Field::VALUE_LEN) as usize, start + bytes.len());
        let fits = end == old_end
            || end <= MAX_ENTRY_BYTES && Class::fitting(end, false) == self.heap.class(place.handle());
        if !fits || header.get(Field::SPILLED) != 0 {
            return false;
        }
        self.heap.slot_mut(place.handle())[start..end].copy_from_slice(bytes);
        let header = header.with(Field::VALUE_LEN, bytes.len() as u32).with(Field::KIND, kind as u32);
        self.move_deadline(place, header, old_deadline, deadline);
        true
    }

    fn rewrite(
        &mut self,
        place: &mut Place,
        key: &[u8],
        kind: Kind,
        payload: Payload,
        deadline: Deadline,
    ) -> Option<Arc<Object>> {
        let old = self.entry(*place);
        let (header, old_deadline, old_due) = (old.header(), old.deadline(), old.due());
        let (class, payload) = lay_out(key, payload);
        let same_class = class == self.heap.class(place.handle());
        let old_object = self.take_spill(place.handle(), header);
        if !same_class {
            self.heap.free(place.handle());
            let handle = self.heap.allocate(class);
            *place = self.repoint(*place, handle);
        }
        self.write(place.handle(), header.with(Field::SEEN_DEAD, 0), key, kind, payload, deadline);
        self.count_deadline(old_deadline, deadline);
        if self.entry(*place).due() < old_due {
            self.index(*place);
        }
        old_object
    }

    /// Has an entry's bucket name its new slot in the heap.
    fn repoint(&mut self, place: Place, handle: Handle) -> Place {
        self.segments[place.segment()].bucket_mut(place.bucket()).handles[place.slot()] = handle;
        Place::new(place.segment() as u32, place.bucket(), place.slot(), handle)
    }

    #[inline]
    pub(crate) fn set_deadline(&mut self, place: Place, deadline: Deadline) {
        let entry = self.entry(place);
        self.move_deadline(place, entry.header(), entry.deadline(), deadline);
    }

    #[inline(always)]
    fn move_deadline(&mut self, place: Place, header: Header, old: Deadline, deadline: Deadline) {
        self.write_prefix(place.handle(), deadline, header.with(Field::SEEN_DEAD, 0));
        self.count_deadline(old, deadline);
        if deadline < old { self.index(place); } else { self.indexed_lately = self.indexed_lately.saturating_sub(1); }
    }

    /// Writes only if the value differs, so that reading a hot key leaves its cache line clean.
    #[inline(always)]
    pub(crate) fn set_field(&mut self, place: Place, field: Field, value: u32) {
        set_field(&mut self.heap, place.handle(), field, value);
    }

    /// Changes a spilled value in place, copying it first if a reply or snapshot still shares it.
    pub(crate) fn edit_object<R>(&mut self, place: Place, edit: impl FnOnce(&mut Object) -> R) -> R {
        let entry = self.entry(place);
        let (index, old_due) = (entry.field(Field::VALUE_LEN), entry.due());
        let spill = self.heap.spill_mut(place.handle(), index).as_mut().expect("the entry is spilled");
        let before = spill.bytes();
        let result = edit(Arc::make_mut(&mut spill.object));
        self.spill_bytes = (self.spill_bytes + spill.bytes()).saturating_sub(before);
        if self.entry(place).due() < old_due {
            self.index(place);
        }
        result
    }

    /// Returns the value's object, for the caller to free outside the lock.
    #[inline]
    pub(crate) fn remove(&mut self, place: Place) -> Option<Arc<Object>> {
        let entry = Entry::new(&self.heap, place.handle());
        let (header, deadline) = (entry.header(), entry.deadline());
        let segment = &mut self.segments[place.segment()];
        let home = match header.get(Field::DISPLACEMENT) {
            far if far == Field::DISPLACEMENT.max() => segment.home(self.hasher.key(entry.key()).hash),
            near => segment.wrap(place.bucket().wrapping_sub(near as u8)),
        };
        segment.remove(home, place.bucket(), place.slot());
        let object = self.take_spill(place.handle(), header);
        self.heap.free(place.handle());
        self.len -= 1;
        self.count_deadline(deadline, Deadline::NEVER);
        object
    }

    #[inline(always)]
    fn write(
        &mut self,
        handle: Handle,
        header: Header,
        key: &[u8],
        kind: Kind,
        value: Payload,
        deadline: Deadline,
    ) {
        let header =
            header.with(Field::KEY_LEN, key.len().min(LONG_KEY) as u32).with(Field::KIND, kind as u32);
        let (inline_key, long_key) = if key.len() < LONG_KEY { (key, &[][..]) } else { (&[][..], key) };
        let (key_room, value_room) =
            self.heap.slot_mut(handle)[PREFIX_BYTES..].split_at_mut(inline_key.len());
        key_room.copy_from_slice(inline_key);
        let header = match value {
            Payload::Bytes(bytes) => {
                value_room[..bytes.len()].copy_from_slice(bytes);
                header.with(Field::SPILLED, 0).with(Field::VALUE_LEN, bytes.len() as u32)
            }
            Payload::Object(object) => {
                let (spill, index) = (Spill { key: long_key.into(), object }, self.heap.spill_index(handle));
                self.spill_bytes += spill.bytes();
                *self.heap.spill_mut(handle, index) = Some(spill);
                header.with(Field::SPILLED, 1).with(Field::VALUE_LEN, index)
            }
        };
        self.write_prefix(handle, deadline, header);
    }

    #[inline(always)]
    fn write_prefix(&mut self, handle: Handle, deadline: Deadline, header: Header) {
        let prefix = [deadline.to_bits(), header.0];
        self.heap.slot_mut(handle)[..PREFIX_BYTES].copy_from_slice(bytemuck::bytes_of(&prefix));
    }

    #[inline(always)]
    fn take_spill(&mut self, handle: Handle, header: Header) -> Option<Arc<Object>> {
        if header.get(Field::SPILLED) == 0 {
            return None;
        }
        let spill = self.heap.spill_mut(handle, header.get(Field::VALUE_LEN)).take()?;
        self.spill_bytes = self.spill_bytes.saturating_sub(spill.bytes());
        Some(spill.object)
    }

    #[inline(always)]
    fn count_deadline(&mut self, old: Deadline, new: Deadline) {
        let summand = |deadline: Deadline| deadline.unix_ms().unwrap_or(0) as u128;
        self.with_deadline = self.with_deadline + usize::from(new.is_set()) - usize::from(old.is_set());
        self.deadline_sum = self.deadline_sum + summand(new) - summand(old);
    }
}

#[inline(always)]
fn directory_index(hash: u64, directory_len: usize) -> usize {
    (((hash >> 32) * directory_len as u64) >> 32) as usize
}

/// Follows a hash's probe sequence to the first entry that `is_wanted`.
#[inline(always)]
fn probe(number: u32, segment: &Segment, hash: u64, is_wanted: impl Fn(Handle) -> bool) -> Option<Place> {
    let home = segment.home(hash);
    let mut index = home;
    loop {
        let bucket = segment.bucket(index);
        for slot in bucket.candidates(hash) {
            let handle = bucket.handles[slot];
            if is_wanted(handle) {
                return Some(Place::new(number, index, slot, handle));
            }
        }
        index = segment.after(index);
        if !bucket.may_have_passed(hash) || index == home {
            return None;
        }
    }
}

#[inline(always)]
fn set_field(heap: &mut Heap, handle: Handle, field: Field, value: u32) {
    let bytes = heap.slot_mut(handle)[8..].first_chunk_mut().expect("slots hold a prefix");
    let header = Header(u64::from_ne_bytes(*bytes));
    if header.get(field) != value {
        *bytes = header.with(field, value).0.to_ne_bytes();
    }
}

/// Spills bytes that do not fit in an entry, and picks the entry's class.
#[inline(always)]
fn lay_out<'a>(key: &[u8], payload: Payload<'a>) -> (Class, Payload<'a>) {
    let object = match payload {
        Payload::Bytes(bytes) => {
            let size = PREFIX_BYTES + key.len() + bytes.len();
            if size <= MAX_ENTRY_BYTES && key.len() < LONG_KEY {
                return (Class::fitting(size, false), payload);
            }
            Arc::new(Object::Bytes(bytes.to_vec()))
        }
        Payload::Object(object) => object,
    };
    let inline_key = if key.len() < LONG_KEY { key.len() } else { 0 };
    (Class::fitting(PREFIX_BYTES + inline_key, true), Payload::Object(object))
}
