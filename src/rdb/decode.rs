//! Building values from their stored forms.

use super::compact::{Compact, Item, Items};
use super::layout::{Layout, Members, SCORE_INFINITY, SCORE_MINUS_INFINITY, SCORE_NAN, repeat};
use super::source::{Cursor, Source, Text};
use super::{Fault, stream};
use crate::keyspace::{OwnedValue, ValueRef};
use crate::text::parse_f64_saturating;
use crate::value::{Bulk, Collection, Hash, Kind, ListBuilder, MAX_MEMBERS, Set, SortedSet};

const NODE_PLAIN: u64 = 1;
const NODE_PACKED: u64 = 2;
const DUPLICATE: Fault = Fault::Corrupt("a collection with the same member twice");

pub(crate) enum Decoded<'a> {
    String(Text<'a>),
    Collection(OwnedValue),
    /// A collection without members, which old servers sometimes wrote. It stands for no key.
    Empty,
}

impl Decoded<'_> {
    #[inline]
    pub(crate) fn value(&self) -> Option<ValueRef<'_>> {
        match self {
            Decoded::String(text) => Some(ValueRef::Bytes(Kind::String, text)),
            Decoded::Collection(value) => Some(ValueRef::Owned(value)),
            Decoded::Empty => None,
        }
    }

    fn of(collection: impl Collection) -> Self {
        if collection.is_spent() {
            Decoded::Empty
        } else {
            Decoded::Collection(OwnedValue::from_collection(collection))
        }
    }
}

#[inline]
pub(super) fn decode<'a>(
    layout: Layout,
    source: &mut Cursor<'a>,
    annex: Option<&[u8]>,
) -> Result<Decoded<'a>, Fault> {
    match layout {
        Layout::String => source.string().map(Decoded::String),
        Layout::List(members) => list(|list| push_all(list, members, source)),
        Layout::ListOfZiplists => {
            list(|list| repeat(source, |source| push_all(list, Members::Compact(Compact::Ziplist), source)))
        }
        Layout::ListOfListpacks => list(|list| repeat(source, |source| push_node(list, source))),
        Layout::Set(members) => set(members, source),
        Layout::SortedSet { binary_scores } => sorted_set(binary_scores, source),
        Layout::CompactSortedSet(compact) => compact_sorted_set(compact, source),
        Layout::Hash(members) => hash(members, source, annex.map(Cursor)),
        Layout::ValkeyTimedHash => valkey_timed_hash(source),
        Layout::RedisTimedHash { earliest_first } => redis_timed_hash(earliest_first, source),
        Layout::RedisTimedListpack { earliest_first } => redis_timed_listpack(earliest_first, source),
        Layout::Stream { revision } => stream::decode(source, revision, annex).map(Decoded::of),
    }
}

fn list<'a>(fill: impl FnOnce(&mut ListBuilder) -> Result<(), Fault>) -> Result<Decoded<'a>, Fault> {
    let mut list = ListBuilder::default();
    fill(&mut list).map(|()| Decoded::of(list.finish()))
}

fn push_all(list: &mut ListBuilder, members: Members, source: &mut Cursor) -> Result<(), Fault> {
    let Members::Compact(compact) = members else {
        return repeat(source, |source| source.string().map(|element| list.push(&element)));
    };
    let bytes = source.string()?;
    let mut items = Items::new(compact, &bytes)?;
    while items.has_more()? {
        list.push(&items.text()?);
    }
    Ok(())
}

fn push_node(list: &mut ListBuilder, source: &mut Cursor) -> Result<(), Fault> {
    match source.length()? {
        NODE_PLAIN => source.string().map(|element| list.push(&element)),
        NODE_PACKED => push_all(list, Members::Compact(Compact::Listpack), source),
        _ => Err(Fault::Corrupt("a list node of an unknown kind")),
    }
}

type Member<'a, C> = Result<(Text<'a>, <C as Bulk>::Rest<Text<'a>>), Fault>;

/// `count` must be no more than the bytes that hold the members.
#[inline(always)]
fn build<'a, C: Bulk>(
    count: usize,
    mut member: impl FnMut() -> Member<'a, C>,
) -> Result<Decoded<'static>, Fault> {
    if count > MAX_MEMBERS {
        return Err(Fault::Corrupt("a set, sorted set or hash with more members than one may have"));
    }
    let mut fault = None;
    let built =
        C::of_members(count, (0..count).map_while(|_| member().map_err(|found| fault = Some(found)).ok()));
    fault.map_or_else(|| built.map(Decoded::of).ok_or(DUPLICATE), Err)
}

/// Reads a count and then that many members.
#[inline(always)]
fn counted<'a, C: Bulk>(
    source: &mut Cursor<'a>,
    mut member: impl FnMut(&mut Cursor<'a>) -> Member<'a, C>,
) -> Result<Decoded<'static>, Fault> {
    let count = usize::try_from(source.length()?).ok().filter(|&count| count <= source.0.len());
    build::<C>(count.ok_or(Fault::Truncated)?, || member(source))
}

/// Reads one compact string, in which each member takes `width` items.
#[inline(always)]
fn packed<C: Bulk>(
    (compact, width): (Compact, usize),
    source: &mut Cursor,
    mut member: impl for<'a> FnMut(&mut Items<'a>) -> Member<'a, C>,
) -> Result<Decoded<'static>, Fault> {
    let bytes = source.string()?;
    let mut items = Items::new(compact, &bytes)?;
    let built = build::<C>(items.count()?.div_ceil(width), || member(&mut items))?;
    items.end().map(|()| built)
}

fn set(members: Members, source: &mut Cursor) -> Result<Decoded<'static>, Fault> {
    match members {
        Members::Counted => counted::<Set>(source, |source| Ok((source.string()?, ()))),
        Members::Compact(compact) => packed::<Set>((compact, 1), source, |items| Ok((items.text()?, ()))),
    }
}

#[inline]
fn score(score: Option<f64>) -> Result<f64, Fault> {
    score.filter(|score| !score.is_nan()).ok_or(Fault::Corrupt("a score that is not a number"))
}

fn sorted_set(binary_scores: bool, source: &mut Cursor) -> Result<Decoded<'static>, Fault> {
    counted::<SortedSet>(source, |source| {
        let member = source.string()?;
        let stored =
            if binary_scores { Some(f64::from_le_bytes(source.array()?)) } else { text_score(source)? };
        Ok((member, score(stored)?))
    })
}

fn text_score(source: &mut Cursor) -> Result<Option<f64>, Fault> {
    Ok(match source.byte()? {
        SCORE_NAN => None,
        SCORE_INFINITY => Some(f64::INFINITY),
        SCORE_MINUS_INFINITY => Some(f64::NEG_INFINITY),
        len => parse_f64_saturating(source.take(len.into())?),
    })
}

fn compact_sorted_set(compact: Compact, source: &mut Cursor) -> Result<Decoded<'static>, Fault> {
    packed::<SortedSet>((compact, 2), source, |items| {
        let member = items.text()?;
        let stored = match items.item()? {
            Item::Bytes(text) => parse_f64_saturating(text),
            Item::Integer(number) => Some(number as f64),
        };
        Ok((member, score(stored)?))
    })
}

#[inline(always)]
fn field<'a>(name: Text<'a>, value: Text<'a>, deadline: Option<i64>) -> Member<'a, Hash> {
    if deadline.is_some_and(|deadline| deadline < 0) {
        return Err(Fault::Corrupt("a field with an impossible deadline"));
    }
    Ok((name, (value, deadline)))
}

/// Redis's coding of a deadline, which the annex shares: zero for none, or else one more than the time since
/// `base`.
fn relative_deadline(source: &mut Cursor, base: i64) -> Result<Option<i64>, Fault> {
    Ok(source.length()?.checked_sub(1).map(|offset| base.saturating_add_unsigned(offset)))
}

fn hash(members: Members, source: &mut Cursor, mut annex: Option<Cursor>) -> Result<Decoded<'static>, Fault> {
    let mut deadline = || annex.as_mut().map_or(Ok(None), |annex| relative_deadline(annex, 0));
    match members {
        Members::Counted => {
            counted::<Hash>(source, |source| field(source.string()?, source.string()?, deadline()?))
        }
        Members::Compact(compact) => {
            packed::<Hash>((compact, 2), source, |items| field(items.text()?, items.text()?, deadline()?))
        }
    }
}

fn valkey_timed_hash(source: &mut Cursor) -> Result<Decoded<'static>, Fault> {
    counted::<Hash>(source, |source| {
        field(source.string()?, source.string()?, Some(source.time()?).filter(|&time| time != -1))
    })
}

fn redis_timed_hash(earliest_first: bool, source: &mut Cursor) -> Result<Decoded<'static>, Fault> {
    let base = if earliest_first { source.time()? } else { 1 };
    counted::<Hash>(source, |source| {
        let deadline = relative_deadline(source, base)?;
        field(source.string()?, source.string()?, deadline)
    })
}

fn redis_timed_listpack(earliest_first: bool, source: &mut Cursor) -> Result<Decoded<'static>, Fault> {
    if earliest_first {
        source.time()?;
    }
    packed::<Hash>((Compact::Listpack, 3), source, |items| {
        field(items.text()?, items.text()?, Some(items.integer()?).filter(|&time| time != 0))
    })
}
