//! Building values from their stored forms.

use super::compact::{Compact, Items};
use super::layout::{Layout, Members, SCORE_INFINITY, SCORE_MINUS_INFINITY, SCORE_NAN, repeat};
use super::source::{Cursor, Source, Text};
use super::{Fault, stream};
use crate::keyspace::{OwnedValue, ValueRef};
use crate::text::parse_f64_saturating;
use crate::value::{Collection, End, Hash, List, MAX_MEMBERS, Set, SortedSet};

const NODE_PLAIN: u64 = 1;
const NODE_PACKED: u64 = 2;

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
            Decoded::String(text) => Some(ValueRef::String(text)),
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
        Layout::Set(members) => set(members, source).map(Decoded::of),
        Layout::SortedSet { binary_scores } => sorted_set(binary_scores, source).map(Decoded::of),
        Layout::CompactSortedSet(compact) => compact_sorted_set(compact, source).map(Decoded::of),
        Layout::Hash(members) => hash(members, source, annex.map(Cursor)).map(Decoded::of),
        Layout::ValkeyTimedHash => valkey_timed_hash(source).map(Decoded::of),
        Layout::RedisTimedHash { earliest_first } => {
            redis_timed_hash(earliest_first, source).map(Decoded::of)
        }
        Layout::RedisTimedListpack { earliest_first } => {
            redis_timed_listpack(earliest_first, source).map(Decoded::of)
        }
        Layout::Stream { revision } => stream::decode(source, revision, annex).map(Decoded::of),
    }
}

/// Reads one compact string, calling `group` for as long as it has items.
fn each_group(
    compact: Compact,
    source: &mut Cursor,
    mut group: impl FnMut(&mut Items) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let bytes = source.string()?;
    let mut items = Items::new(compact, &bytes)?;
    while items.has_more()? {
        group(&mut items)?;
    }
    Ok(())
}

fn each_member(
    members: Members,
    source: &mut Cursor,
    mut add: impl FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    match members {
        Members::Counted => repeat(source, |source| add(&source.string()?)),
        Members::Compact(compact) => each_group(compact, source, |items| add(&items.text()?)),
    }
}

fn list<'a>(fill: impl FnOnce(&mut List) -> Result<(), Fault>) -> Result<Decoded<'a>, Fault> {
    let mut list = List::default();
    fill(&mut list).map(|()| Decoded::of(list))
}

fn push_all(list: &mut List, members: Members, source: &mut Cursor) -> Result<(), Fault> {
    each_member(members, source, |element| {
        list.push(End::Back, element);
        Ok(())
    })
}

fn push_node(list: &mut List, source: &mut Cursor) -> Result<(), Fault> {
    match source.length()? {
        NODE_PLAIN => source.string().map(|element| list.push(End::Back, &element)),
        NODE_PACKED => push_all(list, Members::Compact(Compact::Listpack), source),
        _ => Err(Fault::Corrupt("a list node of an unknown kind")),
    }
}

/// Checks a collection after an insertion.
fn added(is_new: bool, len: usize) -> Result<(), Fault> {
    match (is_new, len <= MAX_MEMBERS) {
        (false, _) => Err(Fault::Corrupt("a collection with the same member twice")),
        (_, false) => Err(Fault::Corrupt("a set, sorted set or hash with more members than one may have")),
        _ => Ok(()),
    }
}

fn set(members: Members, source: &mut Cursor) -> Result<Set, Fault> {
    let mut set = Set::default();
    each_member(members, source, |member| added(set.insert(member), set.len()))?;
    Ok(set)
}

fn add_scored(set: &mut SortedSet, member: &[u8], score: Option<f64>) -> Result<(), Fault> {
    let score =
        score.filter(|score| !score.is_nan()).ok_or(Fault::Corrupt("a score that is not a number"))?;
    added(set.insert(member, score).is_none(), set.len())
}

fn sorted_set(binary_scores: bool, source: &mut Cursor) -> Result<SortedSet, Fault> {
    let mut set = SortedSet::default();
    repeat(source, |source| {
        let member = source.string()?;
        let score =
            if binary_scores { Some(f64::from_le_bytes(source.array()?)) } else { text_score(source)? };
        add_scored(&mut set, &member, score)
    })?;
    Ok(set)
}

fn text_score(source: &mut Cursor) -> Result<Option<f64>, Fault> {
    Ok(match source.byte()? {
        SCORE_NAN => None,
        SCORE_INFINITY => Some(f64::INFINITY),
        SCORE_MINUS_INFINITY => Some(f64::NEG_INFINITY),
        len => parse_f64_saturating(source.take(len.into())?),
    })
}

fn compact_sorted_set(compact: Compact, source: &mut Cursor) -> Result<SortedSet, Fault> {
    let mut set = SortedSet::default();
    each_group(compact, source, |items| {
        add_scored(&mut set, &items.text()?, parse_f64_saturating(&items.text()?))
    })?;
    Ok(set)
}

fn add_field(hash: &mut Hash, name: &[u8], value: &[u8], deadline: Option<i64>) -> Result<(), Fault> {
    if deadline.is_some_and(|deadline| deadline < 0) {
        return Err(Fault::Corrupt("a field with an impossible deadline"));
    }
    added(hash.insert(name, value, deadline), hash.stored_len())
}

/// Redis's coding of a deadline, which the annex shares: zero for none, or else one more than the time since
/// `base`.
fn relative_deadline(source: &mut Cursor, base: i64) -> Result<Option<i64>, Fault> {
    Ok(source.length()?.checked_sub(1).map(|offset| base.saturating_add_unsigned(offset)))
}

fn hash(members: Members, source: &mut Cursor, mut annex: Option<Cursor>) -> Result<Hash, Fault> {
    let mut hash = Hash::default();
    let mut add = |name: &[u8], value: &[u8]| {
        let deadline = annex.as_mut().map_or(Ok(None), |annex| relative_deadline(annex, 0))?;
        add_field(&mut hash, name, value, deadline)
    };
    match members {
        Members::Counted => repeat(source, |source| add(&source.string()?, &source.string()?)),
        Members::Compact(compact) => each_group(compact, source, |items| add(&items.text()?, &items.text()?)),
    }?;
    Ok(hash)
}

fn valkey_timed_hash(source: &mut Cursor) -> Result<Hash, Fault> {
    let mut hash = Hash::default();
    repeat(source, |source| {
        add_field(
            &mut hash,
            &source.string()?,
            &source.string()?,
            Some(source.time()?).filter(|&time| time != -1),
        )
    })?;
    Ok(hash)
}

fn redis_timed_hash(earliest_first: bool, source: &mut Cursor) -> Result<Hash, Fault> {
    let (mut hash, base) = (Hash::default(), if earliest_first { source.time()? } else { 1 });
    repeat(source, |source| {
        let deadline = relative_deadline(source, base)?;
        add_field(&mut hash, &source.string()?, &source.string()?, deadline)
    })?;
    Ok(hash)
}

fn redis_timed_listpack(earliest_first: bool, source: &mut Cursor) -> Result<Hash, Fault> {
    let mut hash = Hash::default();
    if earliest_first {
        source.time()?;
    }
    each_group(Compact::Listpack, source, |items| {
        add_field(&mut hash, &items.text()?, &items.text()?, Some(items.integer()?).filter(|&time| time != 0))
    })?;
    Ok(hash)
}
