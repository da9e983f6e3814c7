//! What a value's tag says about the bytes that follow, and how to step over them without decoding.

use super::compact::Compact;
use super::format::Version;
use super::source::Source;
use super::{Fault, stream, tag};

#[derive(Clone, Copy)]
pub(super) enum Layout {
    String,
    List(Members),
    /// A count of ziplists.
    ListOfZiplists,
    /// A count of nodes, each a listpack or one plain element.
    ListOfListpacks,
    Set(Members),
    /// A count, then members with scores in binary or as text.
    SortedSet {
        binary_scores: bool,
    },
    CompactSortedSet(Compact),
    Hash(Members),
    /// A count, then each field and value with a deadline after them.
    ValkeyTimedHash,
    /// A count, then each field and value with a deadline before them, relative to the earliest if that
    /// comes first.
    RedisTimedHash {
        earliest_first: bool,
    },
    /// A listpack of field, value and deadline.
    RedisTimedListpack {
        earliest_first: bool,
    },
    Stream {
        revision: u8,
    },
}

/// How a sequence of strings is stored.
#[derive(Clone, Copy)]
pub(super) enum Members {
    /// A count, then the strings one by one.
    Counted,
    Compact(Compact),
}

/// In place of a text score's length: not a number, and the two infinities.
pub(super) const SCORE_NAN: u8 = 253;
pub(super) const SCORE_INFINITY: u8 = 254;
pub(super) const SCORE_MINUS_INFINITY: u8 = 255;

impl Layout {
    /// The layout of the values with this tag.
    #[inline]
    pub(super) fn of(tag: u8, version: Version) -> Result<Self, Fault> {
        Ok(match tag {
            tag::STRING => Layout::String,
            tag::LIST => Layout::List(Members::Counted),
            tag::LIST_ZIPLIST => Layout::List(Members::Compact(Compact::Ziplist)),
            tag::LIST_OF_ZIPLISTS => Layout::ListOfZiplists,
            tag::LIST_OF_LISTPACKS => Layout::ListOfListpacks,
            tag::SET => Layout::Set(Members::Counted),
            tag::SET_INTSET => Layout::Set(Members::Compact(Compact::Intset)),
            tag::SET_LISTPACK => Layout::Set(Members::Compact(Compact::Listpack)),
            tag::SORTED_SET_TEXT_SCORES => Layout::SortedSet { binary_scores: false },
            tag::SORTED_SET => Layout::SortedSet { binary_scores: true },
            tag::SORTED_SET_ZIPLIST => Layout::CompactSortedSet(Compact::Ziplist),
            tag::SORTED_SET_LISTPACK => Layout::CompactSortedSet(Compact::Listpack),
            tag::HASH => Layout::Hash(Members::Counted),
            tag::HASH_ZIPMAP => Layout::Hash(Members::Compact(Compact::Zipmap)),
            tag::HASH_ZIPLIST => Layout::Hash(Members::Compact(Compact::Ziplist)),
            tag::HASH_LISTPACK => Layout::Hash(Members::Compact(Compact::Listpack)),
            tag::STREAM_1 => Layout::Stream { revision: 1 },
            tag::STREAM_2 => Layout::Stream { revision: 2 },
            tag::STREAM_3 => Layout::Stream { revision: 3 },
            tag::VALKEY_TIMED_HASH if version.is_valkey() => Layout::ValkeyTimedHash,
            _ if version.is_valkey() => return Err(unknown(tag)),
            tag::REDIS_TIMED_HASH_DRAFT => Layout::RedisTimedHash { earliest_first: false },
            tag::REDIS_TIMED_HASH => Layout::RedisTimedHash { earliest_first: true },
            tag::REDIS_TIMED_LISTPACK_DRAFT => Layout::RedisTimedListpack { earliest_first: false },
            tag::REDIS_TIMED_LISTPACK => Layout::RedisTimedListpack { earliest_first: true },
            tag::REDIS_STREAM_4 => Layout::Stream { revision: 4 },
            tag::REDIS_STREAM_5 => Layout::Stream { revision: 5 },
            tag::REDIS_ARRAY => return Err(Fault::Lacking("a value of the array type".into())),
            _ => return Err(unknown(tag)),
        })
    }

    #[inline]
    pub(super) fn skip<S: Source>(self, source: &mut S) -> Result<(), Fault> {
        if let Layout::RedisTimedHash { earliest_first: true }
        | Layout::RedisTimedListpack { earliest_first: true } = self
        {
            source.time()?;
        }
        match self {
            Layout::List(Members::Counted) | Layout::Set(Members::Counted) | Layout::ListOfZiplists => {
                repeat(source, S::skip_string)
            }
            Layout::ListOfListpacks => {
                repeat(source, |source| source.length().and_then(|_| source.skip_string()))
            }
            Layout::SortedSet { binary_scores } => repeat(source, |source| {
                source.skip_string()?;
                let len = if binary_scores { 8 } else { source.byte()? };
                source.take(if len < SCORE_NAN { len.into() } else { 0 }).map(drop)
            }),
            Layout::Hash(Members::Counted) => repeat(source, skip_pair),
            Layout::ValkeyTimedHash => {
                repeat(source, |source| skip_pair(source).and_then(|()| source.time().map(drop)))
            }
            Layout::RedisTimedHash { .. } => {
                repeat(source, |source| source.length().and_then(|_| skip_pair(source)))
            }
            Layout::Stream { revision } => {
                repeat(source, skip_pair)?;
                stream::skip_trailer(source, revision)
            }
            Layout::String
            | Layout::List(Members::Compact(_))
            | Layout::Set(Members::Compact(_))
            | Layout::Hash(Members::Compact(_))
            | Layout::CompactSortedSet(_)
            | Layout::RedisTimedListpack { .. } => source.skip_string(),
        }
    }
}

fn unknown(tag: u8) -> Fault {
    Fault::Lacking(format!("a value of type {tag}"))
}

fn skip_pair(source: &mut impl Source) -> Result<(), Fault> {
    source.skip_string()?;
    source.skip_string()
}

/// Reads a count and then that many items. Each item takes a byte at least, so a false count soon fails.
#[inline]
pub(super) fn repeat<S: Source>(
    source: &mut S,
    mut item: impl FnMut(&mut S) -> Result<(), Fault>,
) -> Result<(), Fault> {
    (0..source.length()?).try_for_each(|_| item(source))
}
