//! Writing values, in the plainest forms that every server loads.

use std::io::{self, Write};

use super::output::Output;
use super::{ANNEX_NAME, RdbFormat, stream, tag};
use crate::keyspace::{UnixMs, ValueRef};
use crate::value::hash::Field;
use crate::value::{Collection, Hash, HashView, Kind, List, Set, SortedSet, SortedSetView, Stream};

/// Redis refuses a file with a later deadline on a field.
const REDIS_LAST_FIELD_DEADLINE: i64 = (1 << 46) - 1;

/// Writes a tag, a key if there is one, a value, and its annex.
pub(super) struct Encoder<'a, W> {
    pub(super) out: &'a mut W,
    pub(super) key: Option<&'a [u8]>,
    pub(super) format: RdbFormat,
    /// Fields that are dead at this instant are left out.
    pub(super) field_time: UnixMs,
}

fn collection<C: Collection>(value: ValueRef<'_>) -> C::View<'_> {
    value.collection::<C>().expect("the value is of this kind")
}

impl<W: Write> Encoder<'_, W> {
    #[inline]
    pub(super) fn encode(mut self, value: ValueRef) -> io::Result<()> {
        match value {
            ValueRef::Bytes(Kind::String, bytes) => self.string(bytes),
            _ => self.any(value),
        }
    }

    fn any(&mut self, value: ValueRef) -> io::Result<()> {
        match value.kind() {
            Kind::String => self.string(value.string().unwrap_or_default()),
            Kind::List => {
                let list = collection::<List>(value);
                self.members(tag::LIST, list.len(), list.iter())
            }
            Kind::Set => {
                let set = collection::<Set>(value);
                self.members(tag::SET, set.len(), set.iter())
            }
            Kind::SortedSet => self.sorted_set(collection::<SortedSet>(value)),
            Kind::Hash => self.hash(collection::<Hash>(value)),
            Kind::Stream => self.stream(collection::<Stream>(value)),
        }
    }

    #[inline]
    fn open(&mut self, tag: u8) -> io::Result<()> {
        self.out.put_byte(tag)?;
        self.key.map_or(Ok(()), |key| self.out.put_string(key))
    }

    #[inline]
    fn string(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.open(tag::STRING)?;
        self.out.put_string(bytes)
    }

    fn members(
        &mut self,
        tag: u8,
        len: usize,
        mut members: impl Iterator<Item: AsRef<[u8]>>,
    ) -> io::Result<()> {
        self.open(tag)?;
        self.out.put_count(len)?;
        members.try_for_each(|member| self.out.put_string(member.as_ref()))
    }

    fn sorted_set(&mut self, set: SortedSetView) -> io::Result<()> {
        self.open(tag::SORTED_SET)?;
        self.out.put_count(set.len())?;
        set.iter().try_for_each(|(member, score)| {
            self.out.put_string(member)?;
            self.out.write_all(&score.to_le_bytes())
        })
    }

    fn hash(&mut self, hash: HashView) -> io::Result<()> {
        let (live, mut annex) = (hash.live(self.field_time), Vec::new());
        let earliest =
            hash.next_deadline().and_then(|_| live.iter().filter_map(|field| field.deadline).min());
        let offset =
            |deadline: Option<i64>, base: i64| deadline.map_or(0, |deadline| deadline.abs_diff(base) + 1);
        match (earliest, self.format) {
            (None, _) => {
                self.open(tag::HASH)?;
                self.fields(hash, put_field)
            }
            (Some(_), RdbFormat::Redis6 | RdbFormat::Redis7) => {
                self.open(tag::HASH)?;
                self.fields(hash, |out, field| {
                    annex.put_length(offset(field.deadline, 0))?;
                    put_field(out, field)
                })?;
                self.annex(&annex)
            }
            (Some(earliest), RdbFormat::Redis8) => {
                let bounded = |deadline: i64| deadline.clamp(1, REDIS_LAST_FIELD_DEADLINE);
                self.open(tag::REDIS_TIMED_HASH)?;
                self.out.put_time(bounded(earliest) as u64)?;
                self.fields(hash, |out, field| {
                    out.put_length(offset(field.deadline.map(bounded), bounded(earliest)))?;
                    put_field(out, field)
                })
            }
            (Some(_), RdbFormat::Valkey9) => {
                self.open(tag::VALKEY_TIMED_HASH)?;
                self.fields(hash, |out, field| {
                    put_field(out, field)?;
                    out.put_time(field.deadline.unwrap_or(-1) as u64)
                })
            }
        }
    }

    fn fields(
        &mut self,
        hash: HashView,
        mut put: impl FnMut(&mut W, Field) -> io::Result<()>,
    ) -> io::Result<()> {
        let live = hash.live(self.field_time);
        self.out.put_count(live.len())?;
        live.iter().try_for_each(|field| put(self.out, field))
    }

    fn stream(&mut self, value: &Stream) -> io::Result<()> {
        let (tag, revision) = match self.format {
            RdbFormat::Redis6 => (tag::STREAM_1, 1),
            RdbFormat::Redis7 => (tag::STREAM_2, 2),
            RdbFormat::Redis8 | RdbFormat::Valkey9 => (tag::STREAM_3, 3),
        };
        let mut annex = Vec::new();
        self.open(tag)?;
        stream::encode(self.out, &mut annex, value, revision)?;
        self.annex(&annex)
    }

    fn annex(&mut self, annex: &[u8]) -> io::Result<()> {
        if annex.is_empty() { Ok(()) } else { put_note(self.out, ANNEX_NAME, annex) }
    }
}

fn put_field<W: Write>(out: &mut W, field: Field) -> io::Result<()> {
    out.put_string(&field.name)?;
    out.put_string(&field.value)
}

pub(super) fn put_note(out: &mut impl Write, name: &[u8], text: &[u8]) -> io::Result<()> {
    out.put_byte(tag::AUX)?;
    out.put_string(name)?;
    out.put_string(text)
}
