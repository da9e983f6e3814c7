//! Streams: nodes of entries, each a listpack, and then a trailer of counters and consumer groups.
//!
//! | revision | adds |
//! |---|---|
//! | 2 | the first id, the highest deleted id, the count of entries added, and of those each group has read |
//! | 3 | when each consumer was last active |
//! | 4 | the ids that idempotent producers have used |
//! | 5 | each group's pending entries that have no owner |
//!
//! What the written revision lacks of 2 and 3 goes to the annex, in the same order and coding.

use std::collections::BTreeMap;
use std::io::{self, Write};

use smallvec::SmallVec;

use super::Fault;
use super::compact::{Compact, Items, Listpack};
use super::layout::repeat;
use super::output::Output;
use super::source::{Cursor, Source, Text};
use crate::raw::same_bytes;
use crate::value::stream::{Delivery, Group, Log, Stream, StreamEntry, StreamId};

const ENTRY_DELETED: i64 = 1;
const ENTRY_SHARES_NAMES: i64 = 2;
/// In place of a count or a time.
const UNKNOWN: u64 = u64::MAX;
/// How much larger than its node the entries may be once each has a copy of the names that they share.
const MAX_NODE_EXPANSION: usize = 128;

pub(super) fn decode(source: &mut Cursor, revision: u8, annex: Option<&[u8]>) -> Result<Stream, Fault> {
    let mut stream = Stream::default();
    repeat(source, |source| {
        let base =
            <[u8; 16]>::try_from(&*source.string()?).map_err(|_| Fault::Corrupt("a malformed stream id"))?;
        decode_node(&mut stream.log, u128::from_be_bytes(base).into(), &source.string()?)
    })?;
    let mut trailer = TrailerReader { source, revision, annex: annex.map(Cursor) };
    let counters = trailer.counters()?;
    if counters.len != stream.log.len() as u64 || !stream.log.set_last_id(counters.last_id) {
        return Err(Fault::Corrupt("a stream whose counters do not match its entries"));
    }
    stream.log.entries_added = counters.entries_added;
    stream.log.max_deleted_id = counters.max_deleted_id;
    for _ in 0..trailer.source.length()? {
        let (name, mut group, counted) = trailer.group()?;
        if !counted {
            group.entries_read = stream.log.entries_up_to(group.last_delivered);
        }
        if !stream.add_group(&name, group) {
            return Err(Fault::Corrupt("a stream with two groups of one name"));
        }
    }
    trailer.producers()?;
    Ok(stream)
}

pub(super) fn skip_trailer(source: &mut impl Source, revision: u8) -> Result<(), Fault> {
    let mut trailer = TrailerReader { source, revision, annex: None };
    trailer.counters()?;
    for _ in 0..trailer.source.length()? {
        trailer.group()?;
    }
    trailer.producers()
}

fn decode_node(log: &mut Log, base: StreamId, node: &[u8]) -> Result<(), Fault> {
    let mut items = Items::new(Compact::Listpack, node)?;
    let (live, _deleted) = (items.integer()?, items.integer()?);
    let names = (0..items.integer()?).map(|_| items.text()).collect::<Result<Vec<_>, _>>()?;
    let _end_of_names = items.integer()?;
    let names_bytes: usize = names.iter().map(|name| name.len()).sum();
    if (names_bytes as u64).saturating_mul(live as u64) > (MAX_NODE_EXPANSION * node.len()) as u64 {
        return Err(Fault::Corrupt("a stream node with an implausible number of entries"));
    }

    let (mut texts, mut left) = (Vec::<Text>::new(), live);
    while items.has_more()? {
        let flags = items.integer()?;
        let id = StreamId::new(
            base.ms.wrapping_add_signed(items.integer()?),
            base.seq.wrapping_add_signed(items.integer()?),
        );
        let shares_names = flags & ENTRY_SHARES_NAMES != 0;
        texts.clear();
        for _ in 0..if shares_names { names.len() as i64 } else { items.integer()?.saturating_mul(2) } {
            texts.push(items.text()?);
        }
        let _items_in_entry = items.integer()?;
        if flags & ENTRY_DELETED != 0 {
            continue;
        }
        left -= 1;
        let appended = match shares_names {
            _ if left < 0 || texts.is_empty() => false,
            true => log.append(id, names.iter().zip(&texts).map(|(name, value)| (&**name, &**value))),
            false => log.append(id, texts.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1]))),
        };
        if !appended {
            return Err(Fault::Corrupt("a stream entry that is empty, uncounted or out of order"));
        }
    }
    Ok(())
}

struct Counters {
    len: u64,
    last_id: StreamId,
    max_deleted_id: StreamId,
    entries_added: u64,
}

struct TrailerReader<'a, S> {
    source: &'a mut S,
    revision: u8,
    annex: Option<Cursor<'a>>,
}

impl<S: Source> TrailerReader<'_, S> {
    /// A number that came with revision 2.
    fn counter(&mut self) -> Result<Option<u64>, Fault> {
        match self.revision {
            2.. => self.source.length().map(Some),
            _ => self.annex.as_mut().map(Cursor::length).transpose(),
        }
    }

    fn counters(&mut self) -> Result<Counters, Fault> {
        let len = self.source.length()?;
        let last_id = StreamId::new(self.source.length()?, self.source.length()?);
        let _first_id = [self.counter()?, self.counter()?];
        let max_deleted_id = StreamId::new(self.counter()?.unwrap_or(0), self.counter()?.unwrap_or(0));
        Ok(Counters { len, last_id, max_deleted_id, entries_added: self.counter()?.unwrap_or(len) })
    }

    /// A group, its name, and whether the file says how much it has read.
    fn group(&mut self) -> Result<(Vec<u8>, Group, bool), Fault> {
        let name = self.source.owned_string()?;
        let last_delivered = StreamId::new(self.source.length()?, self.source.length()?);
        let entries_read = self.counter()?;
        let mut group = Group::new(last_delivered, entries_read.filter(|&count| count != UNKNOWN));
        let mut unowned = BTreeMap::new();
        repeat(self.source, |source| {
            let id = raw_id(source)?;
            match unowned.insert(id, Delivery { at: source.time()?.max(0) as u64, count: source.length()? }) {
                None => Ok(()),
                Some(_) => Err(Fault::Corrupt("a stream entry that is pending twice")),
            }
        })?;
        for _ in 0..self.source.length()? {
            let consumer = self.consumer(&mut group)?;
            repeat(self.source, |source| assign(&mut group, &mut unowned, raw_id(source)?, &consumer))?;
        }
        if self.revision >= 5 {
            // Redis reports the owner of an entry released by XNACK as the empty name.
            repeat(self.source, |source| {
                group.add_consumer(b"", 0, None);
                assign(&mut group, &mut unowned, raw_id(source)?, b"")
            })?;
        }
        if !unowned.is_empty() {
            return Err(Fault::Corrupt("a pending stream entry without a consumer"));
        }
        Ok((name, group, entries_read.is_some()))
    }

    fn consumer(&mut self, group: &mut Group) -> Result<Vec<u8>, Fault> {
        let (name, seen_at) = (self.source.owned_string()?, self.source.time()?);
        let active_at = match (self.revision, &mut self.annex) {
            (3.., _) => self.source.time()?,
            (_, Some(annex)) => annex.time()?,
            (_, None) => seen_at,
        };
        if !group.add_consumer(&name, seen_at.max(0) as u64, active_at.try_into().ok()) {
            return Err(Fault::Corrupt("a group with two consumers of one name"));
        }
        Ok(name)
    }

    fn producers(&mut self) -> Result<(), Fault> {
        if self.revision >= 4 {
            let _duration_and_size = [self.source.length()?, self.source.length()?];
            repeat(self.source, |source| {
                source.skip_string()?;
                repeat(source, |_| {
                    Err(Fault::Lacking("a stream's ids of idempotent producers (XADD IDMP)".into()))
                })
            })?;
            let _added_and_duplicates = [self.source.length()?, self.source.length()?];
        }
        Ok(())
    }
}

fn raw_id(source: &mut impl Source) -> Result<StreamId, Fault> {
    Ok(u128::from_be_bytes(source.array()?).into())
}

fn assign(
    group: &mut Group,
    unowned: &mut BTreeMap<StreamId, Delivery>,
    id: StreamId,
    consumer: &[u8],
) -> Result<(), Fault> {
    let delivery = unowned.remove(&id).ok_or(Fault::Corrupt("a consumer's entry that is not pending"))?;
    group.assign(id, consumer, delivery);
    Ok(())
}

/// Writes revision 1, 2 or 3.
pub(super) fn encode(
    out: &mut impl Write,
    annex: &mut Vec<u8>,
    stream: &Stream,
    revision: u8,
) -> io::Result<()> {
    let log = &stream.log;
    out.put_count(log.chunks().len())?;
    let mut node = Vec::new();
    for entries in log.chunks() {
        let first = entries.clone().next().expect("a chunk is never empty");
        out.put_string(&u128::from(first.id).to_be_bytes())?;
        node = encode_node(Listpack::new(node), first, entries);
        out.put_string(&node)?;
    }
    let mut trailer = TrailerWriter { out, annex, revision };
    for number in [log.len() as u64, log.last_id().ms, log.last_id().seq] {
        trailer.out.put_length(number)?;
    }
    let (first, deleted) = (log.first_id(), log.max_deleted_id);
    for number in [first.ms, first.seq, deleted.ms, deleted.seq, log.entries_added] {
        trailer.since(2).put_length(number)?;
    }
    trailer.out.put_count(stream.groups().len())?;
    stream.groups().try_for_each(|(name, group)| trailer.group(name, group))
}

fn encode_node<'a>(
    mut node: Listpack,
    first: StreamEntry<'a>,
    entries: impl ExactSizeIterator<Item = StreamEntry<'a>>,
) -> Vec<u8> {
    let names: SmallVec<[&[u8]; 16]> = first.fields().map(|(name, _)| name).collect();
    for number in [entries.len(), 0, names.len()] {
        node.push_integer(number as i64);
    }
    names.iter().for_each(|name| node.push_bytes(name));
    node.push_integer(0);
    for entry in entries {
        let fields = entry.fields();
        let count = fields.len() as i64;
        let shares_names = fields.len() == names.len()
            && fields.clone().zip(&names).all(|((name, _), first)| same_bytes(name, first));
        node.push_integer(if shares_names { ENTRY_SHARES_NAMES } else { 0 });
        node.push_integer(entry.id.ms.wrapping_sub(first.id.ms) as i64);
        node.push_integer(entry.id.seq.wrapping_sub(first.id.seq) as i64);
        if !shares_names {
            node.push_integer(count);
        }
        for (name, value) in fields {
            if !shares_names {
                node.push_bytes(name);
            }
            node.push_bytes(value);
        }
        // How many items precede this one in the entry, for readers that go backwards.
        node.push_integer(if shares_names { count + 3 } else { 2 * count + 4 });
    }
    node.finish()
}

struct TrailerWriter<'a, W> {
    out: &'a mut W,
    annex: &'a mut Vec<u8>,
    revision: u8,
}

impl<W: Write> TrailerWriter<'_, W> {
    /// Where a number goes that came with this revision.
    fn since(&mut self, revision: u8) -> &mut dyn Write {
        if self.revision >= revision { self.out } else { self.annex }
    }

    fn group(&mut self, name: &[u8], group: &Group) -> io::Result<()> {
        self.out.put_string(name)?;
        self.out.put_length(group.last_delivered.ms)?;
        self.out.put_length(group.last_delivered.seq)?;
        self.since(2).put_length(group.entries_read.unwrap_or(UNKNOWN))?;
        self.out.put_count(group.pending().len())?;
        for (&id, pending) in group.pending() {
            self.out.write_all(&u128::from(id).to_be_bytes())?;
            self.out.put_time(pending.delivery.at)?;
            self.out.put_length(pending.delivery.count)?;
        }
        self.out.put_count(group.consumers().len())?;
        for consumer in group.consumers() {
            self.out.put_string(consumer.name())?;
            self.out.put_time(consumer.seen_at)?;
            self.since(3).put_time(consumer.active_at.unwrap_or(UNKNOWN))?;
            self.out.put_count(consumer.pending().len())?;
            for &id in consumer.pending() {
                self.out.write_all(&u128::from(id).to_be_bytes())?;
            }
        }
        Ok(())
    }
}
