//! Adding, changing and removing entries, with the index and the counts kept in step.

use std::sync::Arc;

use super::entry::{Header, LONG_KEY, PREFIX_BYTES, Spill};
use super::heap::{Class, Handle, Heap};
use super::{Entry, Field, MAX_ENTRY_BYTES, Payload, Place, Table};
use crate::keyspace::{Deadline, Key};
use crate::value::{Kind, Object};

impl Table {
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
        let place = Place::new(number, bucket, slot, handle);
        self.count_deadline(place, Deadline::NEVER, deadline);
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

    /// The commonest write: inline bytes over inline bytes whose slot suits them. Returns false for any
    /// other.
    #[inline(always)]
    fn overwrite(&mut self, place: Place, kind: Kind, bytes: &[u8], deadline: Deadline) -> bool {
        let old = self.entry(place);
        let (header, old_deadline) = (old.header(), old.deadline());
        let start = PREFIX_BYTES + header.get(Field::KEY_LEN) as usize;
        let (old_end, end) = (start + header.get(Field::VALUE_LEN) as usize, start + bytes.len());
        let fits = end == old_end
            || end <= MAX_ENTRY_BYTES && Class::fitting(end, false) == self.heap.class(place.handle())
            || kind != Kind::String && suits_collection(self.heap.slot_bytes(place.handle()), end);
        if !fits || header.get(Field::SPILLED) != 0 {
            return false;
        }
        self.heap.slot_mut(place.handle())[start..end].copy_from_slice(bytes);
        let header = header.with(Field::VALUE_LEN, bytes.len() as u32).with(Field::KIND, kind as u32);
        self.move_deadline(place, header, old_deadline, deadline);
        true
    }

    /// Whether an entry's value is inline, and its slot has room for that to be `len` bytes.
    #[inline]
    pub(crate) fn holds_inline(&self, place: Place, len: usize) -> bool {
        let header = self.entry(place).header();
        let end = PREFIX_BYTES + header.get(Field::KEY_LEN) as usize + len;
        header.get(Field::SPILLED) == 0
            && (len == header.get(Field::VALUE_LEN) as usize || end <= self.heap.slot_bytes(place.handle()))
    }

    /// Lengthens a value with zeros to a `len` that [`Table::holds_inline`].
    #[inline]
    pub(crate) fn inline_value_mut(&mut self, place: Place, len: usize) -> &mut [u8] {
        let header = self.entry(place).header();
        self.set_field(place, Field::VALUE_LEN, len as u32);
        let start = PREFIX_BYTES + header.get(Field::KEY_LEN) as usize;
        let value = &mut self.heap.slot_mut(place.handle())[start..start + len];
        value[header.get(Field::VALUE_LEN) as usize..].fill(0);
        value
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
        self.count_deadline(*place, old_deadline, deadline);
        if self.entry(*place).due() < old_due {
            self.index(*place);
        }
        old_object
    }

    /// Has an entry's bucket name its new slot in the heap.
    pub(super) fn repoint(&mut self, place: Place, handle: Handle) -> Place {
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
        self.count_deadline(place, old, deadline);
        if deadline < old {
            self.index(place);
        } else {
            self.indexed_lately = self.indexed_lately.saturating_sub(1);
        }
    }

    /// Writes only if the value differs, so that reading a hot key leaves its cache line clean.
    #[inline(always)]
    pub(crate) fn set_field(&mut self, place: Place, field: Field, value: u32) {
        set_field(&mut self.heap, place.handle(), field, value);
    }

    /// Changes a spilled value in place, copying it first if a reply or snapshot still shares it.
    #[inline]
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
        self.count_deadline(place, deadline, Deadline::NEVER);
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
    fn count_deadline(&mut self, place: Place, old: Deadline, new: Deadline) {
        self.segments[place.segment()].count_deadline(old, new);
        let summand = |deadline: Deadline| deadline.unix_ms().unwrap_or(0) as u128;
        self.with_deadline = self.with_deadline + usize::from(new.is_set()) - usize::from(old.is_set());
        self.deadline_sum = self.deadline_sum + summand(new) - summand(old);
    }
}

#[inline(always)]
pub(super) fn set_field(heap: &mut Heap, handle: Handle, field: Field, value: u32) {
    let bytes = heap.slot_mut(handle)[8..].first_chunk_mut().expect("slots hold a prefix");
    let header = Header(u64::from_ne_bytes(*bytes));
    if header.get(field) != value {
        *bytes = header.with(field, value).0.to_ne_bytes();
    }
}

/// A collection that shrinks a little keeps its slot, since it tends to grow again.
#[inline(always)]
fn suits_collection(slot_bytes: usize, entry_bytes: usize) -> bool {
    (slot_bytes - slot_bytes / 5..=slot_bytes).contains(&entry_bytes)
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
