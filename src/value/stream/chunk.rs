//! A run of consecutive stream entries in one buffer.
//!
//! An entry is three varints (its milliseconds past the first entry's, its sequence number, and its field
//! count doubled, plus one if it borrows its names) and then its strings, each after a varint length.
//! An entry with the same field names as the chunk's first holds only values; any other holds names and
//! values in turn. The entries fill the buffer from its front, and their offsets from its back.
//! Entries are only ever appended: removing one clears a bit outside the shared buffer, so it copies
//! nothing even while a snapshot holds the chunk.

use std::ops::Range;
use std::sync::Arc;

use super::StreamId;
use crate::raw::{prefetch_address, prefetch_bytes, same_bytes};

/// Redis's default node limits, so that an approximate trim leaves about as much as it does there.
const MAX_ENTRIES: usize = 100;
const MAX_BYTES: usize = 4096;
const MAX_VARINT_BYTES: usize = 10;

/// Only the first entry can outgrow [`MAX_BYTES`], and then it is alone, so offsets are small.
const OFFSET_BYTES: usize = size_of::<u16>();

/// One to [`MAX_ENTRIES`] entries in ascending order, some of them perhaps removed.
#[derive(Clone)]
pub(super) struct Chunk {
    /// Bit `n` is set while the `n`th entry is in the stream.
    live: u128,
    buffer: Buffer,
}

#[derive(Clone)]
struct Buffer {
    base: StreamId,
    count: usize,
    /// The bytes that the entries take.
    used: usize,
    bytes: Arc<[u8]>,
}

impl Chunk {
    /// A chunk of one entry, with room for `expected_bytes` if that is a usual size.
    pub(super) fn new<'a>(id: StreamId, fields: impl Pairs<'a>, expected_bytes: usize) -> Self {
        let capacity = expected_bytes.min(MAX_BYTES).max(most_bytes(fields.clone()) + OFFSET_BYTES);
        let mut buffer = Buffer { base: id, count: 0, used: 0, bytes: zeroed(capacity) };
        buffer.push(id, fields, false);
        Self { live: 1, buffer }
    }

    /// The id that it began with.
    pub(super) fn base(&self) -> StreamId {
        self.buffer.base
    }

    /// Appends an entry if there is room for it.
    pub(super) fn try_push<'a>(&mut self, id: StreamId, fields: impl Pairs<'a>) -> bool {
        let (count, buffer) = (self.buffer.count, &mut self.buffer);
        let needed = buffer.used + most_bytes(fields.clone());
        // XSETID can lower the stream's last id below an entry that was removed from here.
        let last_is_removed = self.live >> (count - 1) == 0;
        if count == MAX_ENTRIES || needed > MAX_BYTES || last_is_removed && id <= buffer.entry(count - 1).id {
            return false;
        }
        let first = buffer.entry_at(0).fields();
        let same_names =
            first.len() == fields.len() && first.zip(fields.clone()).all(|(a, b)| same_bytes(a.0, b.0));
        let offsets_bytes = (count + 1) * OFFSET_BYTES;
        if needed + offsets_bytes > buffer.bytes.len() {
            buffer.resize((2 * needed).min(MAX_BYTES) + 2 * offsets_bytes);
        }
        buffer.push(id, fields, same_names);
        self.live |= 1 << count;
        true
    }

    /// Starts loading the first entry's names, and the room for the next entry and its offset.
    pub(super) fn prefetch_end(&self) {
        let Buffer { count, used, ref bytes, .. } = self.buffer;
        let (start, offsets) = (bytes.as_ptr().addr(), bytes.len() - count * OFFSET_BYTES);
        [start, start + used, start + used + 63, start + offsets - 1].into_iter().for_each(prefetch_address);
    }

    /// Starts loading the first entries, and the offsets.
    pub(super) fn prefetch_start(&self) {
        let Buffer { count, used, ref bytes, .. } = self.buffer;
        prefetch_bytes(&bytes[..used.min(512)]);
        prefetch_bytes(&bytes[bytes.len() - count * OFFSET_BYTES..]);
    }

    /// Gives back spare room, if there is enough to be worth a copy.
    pub(super) fn seal(&mut self) {
        if self.buffer.filled() < self.capacity() / 8 * 7 {
            self.buffer.resize(self.buffer.filled());
        }
    }

    /// The entries that have not been removed.
    pub(super) fn len(&self) -> usize {
        self.live.count_ones() as usize
    }

    pub(super) fn capacity(&self) -> usize {
        self.buffer.bytes.len()
    }

    /// Counts the bytes in use, which sealing leaves the same, rather than the capacity.
    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<(StreamId, Self)>() + self.buffer.filled()
    }

    /// The live entries from `start` to `end` inclusive.
    pub(super) fn range(&self, start: StreamId, end: StreamId) -> Entries<'_> {
        let before = self.buffer.count_while(|id| id < start);
        let slots = match end {
            StreamId::MAX => before..self.buffer.count,
            _ => before..self.buffer.count_while(|id| id <= end),
        };
        Entries { buffer: &self.buffer, left: self.live & mask(slots) }
    }

    pub(super) fn entries(&self) -> Entries<'_> {
        Entries { buffer: &self.buffer, left: self.live }
    }

    pub(super) fn remove(&mut self, id: StreamId) {
        self.live &= !self.range(id, id).left;
    }

    pub(super) fn remove_before(&mut self, id: StreamId) {
        self.live &= !mask(0..self.buffer.count_while(|other| other < id));
    }

    pub(super) fn remove_first(&mut self, count: usize) {
        for _ in 0..count {
            self.live &= self.live.wrapping_sub(1);
        }
    }
}

fn mask(slots: Range<usize>) -> u128 {
    ((1 << slots.end) - 1) & !((1 << slots.start) - 1)
}

/// The names and values of an entry to be added.
pub(crate) trait Pairs<'a>: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {}
impl<'a, I: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone> Pairs<'a> for I {}

/// Room enough for an entry: three varints, and its strings with their lengths.
fn most_bytes<'a>(fields: impl Pairs<'a>) -> usize {
    let framed = |string: &[u8]| string.len() + if string.len() < MAX_BYTES { 2 } else { MAX_VARINT_BYTES };
    let count_bytes = if fields.len() < MAX_BYTES { 2 } else { MAX_VARINT_BYTES };
    2 * MAX_VARINT_BYTES
        + count_bytes
        + fields.map(|(name, value)| framed(name) + framed(value)).sum::<usize>()
}

fn zeroed(len: usize) -> Arc<[u8]> {
    std::iter::repeat_n(0, len).collect()
}

impl Buffer {
    fn filled(&self) -> usize {
        self.used + self.count * OFFSET_BYTES
    }

    fn resize(&mut self, capacity: usize) {
        let old = std::mem::replace(&mut self.bytes, zeroed(capacity));
        let (new, offsets_bytes) = (Arc::make_mut(&mut self.bytes), self.count * OFFSET_BYTES);
        new[..self.used].copy_from_slice(&old[..self.used]);
        new[capacity - offsets_bytes..].copy_from_slice(&old[old.len() - offsets_bytes..]);
    }

    /// There must be room for the entry and its offset.
    fn push<'a>(&mut self, id: StreamId, fields: impl Pairs<'a>, borrows_names: bool) {
        self.count += 1;
        let offset_at = self.bytes.len() - self.count * OFFSET_BYTES;
        let (entries, offsets) = Arc::make_mut(&mut self.bytes).split_at_mut(offset_at);
        offsets[..OFFSET_BYTES].copy_from_slice(&(self.used as u16).to_le_bytes());
        let mut room = &mut entries[self.used..];
        put_varint(&mut room, id.ms - self.base.ms);
        put_varint(&mut room, id.seq);
        put_varint(&mut room, fields.len() as u64 * 2 + u64::from(borrows_names));
        for (name, value) in fields {
            if !borrows_names {
                put_string(&mut room, name);
            }
            put_string(&mut room, value);
        }
        self.used = offset_at - room.len();
    }

    #[inline]
    fn entry(&self, slot: usize) -> Entry<'_> {
        let offsets = self.bytes.as_rchunks().1;
        self.entry_at(u16::from_le_bytes(offsets[offsets.len() - 1 - slot]).into())
    }

    #[inline]
    fn entry_at(&self, offset: usize) -> Entry<'_> {
        let mut body = &self.bytes[offset..];
        let id = StreamId::new(self.base.ms + take_varint(&mut body), take_varint(&mut body));
        Entry { id, body, chunk: &self.bytes }
    }

    /// How many entries at the front, removed or not, have an id that passes `test`.
    fn count_while(&self, test: impl Fn(StreamId) -> bool) -> usize {
        // Most chunks lie wholly inside the range that is asked for.
        if !test(self.base) {
            return 0;
        }
        if test(self.entry(self.count - 1).id) {
            return self.count;
        }
        let (mut passing, mut failing) = (0, self.count - 1);
        while failing - passing > 1 {
            let middle = passing.midpoint(failing);
            if test(self.entry(middle).id) {
                passing = middle;
            } else {
                failing = middle;
            }
        }
        failing
    }
}

/// Some of one chunk's entries.
#[derive(Clone)]
pub(crate) struct Entries<'a> {
    buffer: &'a Buffer,
    left: u128,
}

impl<'a> Entries<'a> {
    fn take_slot(&mut self, slot: u32) -> Entry<'a> {
        self.left &= !(1 << slot);
        self.buffer.entry(slot as usize)
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        (self.left != 0).then(|| self.take_slot(self.left.trailing_zeros()))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.left.count_ones() as usize;
        (len, Some(len))
    }
}

impl DoubleEndedIterator for Entries<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.left.checked_ilog2().map(|slot| self.take_slot(slot))
    }
}

impl ExactSizeIterator for Entries<'_> {}

/// An entry, borrowed from its stream.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) id: StreamId,
    /// From its field count onwards.
    body: &'a [u8],
    chunk: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Its names and values, in the order in which they were added.
    #[inline]
    pub(crate) fn fields(self) -> Fields<'a> {
        let mut own = self.body;
        let header = take_varint(&mut own);
        let lender = (header % 2 == 1).then(|| {
            let mut first = self.chunk;
            for _ in 0..3 {
                take_varint(&mut first);
            }
            first
        });
        Fields { own, lender, left: (header / 2) as usize }
    }
}

#[derive(Clone)]
pub(crate) struct Fields<'a> {
    own: &'a [u8],
    /// The first entry's strings, if the names are borrowed from there.
    lender: Option<&'a [u8]>,
    left: usize,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let name = take_string(self.lender.as_mut().unwrap_or(&mut self.own));
        if let Some(lender) = &mut self.lender {
            take_string(lender);
        }
        Some((name, take_string(&mut self.own)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}

#[inline]
fn put_varint(room: &mut &mut [u8], mut number: u64) {
    let mut put = |byte| *room.split_off_first_mut().expect("room was made") = byte;
    while number >= 0x80 {
        put(number as u8 | 0x80);
        number >>= 7;
    }
    put(number as u8);
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    while let Some(&byte) = bytes.split_off_first() {
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
        shift += 7;
    }
    number
}

#[inline]
fn put_string(room: &mut &mut [u8], string: &[u8]) {
    put_varint(room, string.len() as u64);
    room.split_off_mut(..string.len()).expect("room was made").copy_from_slice(string);
}

#[inline]
fn take_string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_varint(bytes) as usize;
    let (string, rest) = bytes.split_at(len);
    *bytes = rest;
    string
}
