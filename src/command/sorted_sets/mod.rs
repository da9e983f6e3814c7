//! Commands on sorted sets.

mod algebra;
mod members;
mod pops;
mod ranges;

use self::algebra::{Operation, combine, combine_and_store, zintercard};
use self::members::{rank, zadd, zcard, zincrby, zmscore, zrandmember, zrem, zscan, zscore};
use self::pops::{bzmpop, bzpop, zmpop, zpop};
use self::ranges::{By, count, range, remove_range, zrangestore};
use super::{Family, Handler, Keys, commands};
use crate::keyspace::{Event, EventClass};
use crate::resp::Reply;

pub(super) const FAMILY: Family<Handler> = commands! { "sorted-set":
    "zadd", -4, [WRITE DENYOOM FAST AT_LAST AT_SCORE], Keys::FIRST, zadd,
        "Adds members or changes their scores.";
    "zincrby", 4, [WRITE DENYOOM FAST AT_LAST], Keys::FIRST, zincrby, "Adds to a member's score.";
    "zrem", -3, [WRITE FAST AT_EACH], Keys::FIRST, zrem, "Removes members.";
    "zcard", 2, [READONLY FAST], Keys::FIRST, zcard, "Gives the number of members.";
    "zscore", 3, [READONLY FAST AT_EACH], Keys::FIRST, zscore, "Gives a member's score.";
    "zmscore", -3, [READONLY FAST AT_EACH], Keys::FIRST, zmscore, "Gives the scores of several members.";
    "zrank", -3, [READONLY FAST AT_FIRST], Keys::FIRST, |call, reply| rank(call, reply, Side::Low),
        "Gives a member's position from the lowest score.";
    "zrevrank", -3, [READONLY FAST AT_FIRST], Keys::FIRST, |call, reply| rank(call, reply, Side::High),
        "Gives a member's position from the highest score.";
    "zrandmember", -2, [READONLY], Keys::FIRST, zrandmember, "Gives members at random.";
    "zscan", -3, [READONLY], Keys::FIRST, zscan, "Walks the members a few at a time.";
    "zcount", 4, [READONLY FAST AT_SCORE], Keys::FIRST, |call, reply| count(call, reply, By::Score),
        "Counts the members between two scores.";
    "zlexcount", 4, [READONLY FAST], Keys::FIRST, |call, reply| count(call, reply, By::Member),
        "Counts the members between two names.";
    "zrange", -4, [READONLY AT_FRONT], Keys::FIRST, |call, reply| range(call, reply, None),
        "Gives the members between two positions, scores or names.";
    "zrevrange", -4, [READONLY AT_BACK], Keys::FIRST,
        |call, reply| range(call, reply, Some((By::Rank, Side::High))),
        "Gives the members between two positions, highest first.";
    "zrangebyscore", -4, [READONLY AT_SCORE], Keys::FIRST,
        |call, reply| range(call, reply, Some((By::Score, Side::Low))),
        "Gives the members between two scores.";
    "zrevrangebyscore", -4, [READONLY AT_SCORE], Keys::FIRST,
        |call, reply| range(call, reply, Some((By::Score, Side::High))),
        "Gives the members between two scores, highest first.";
    "zrangebylex", -4, [READONLY], Keys::FIRST,
        |call, reply| range(call, reply, Some((By::Member, Side::Low))),
        "Gives the members between two names.";
    "zrevrangebylex", -4, [READONLY], Keys::FIRST,
        |call, reply| range(call, reply, Some((By::Member, Side::High))),
        "Gives the members between two names, highest first.";
    "zrangestore", -5, [WRITE DENYOOM], Keys::FIRST_TWO, zrangestore,
        "Stores a range of members under a key.";
    "zremrangebyrank", 4, [WRITE], Keys::FIRST, |call, reply| remove_range(call, reply, By::Rank),
        "Removes the members between two positions.";
    "zremrangebyscore", 4, [WRITE AT_SCORE], Keys::FIRST, |call, reply| remove_range(call, reply, By::Score),
        "Removes the members between two scores.";
    "zremrangebylex", 4, [WRITE], Keys::FIRST, |call, reply| remove_range(call, reply, By::Member),
        "Removes the members between two names.";
    "zpopmin", -2, [WRITE FAST AT_FRONT], Keys::FIRST, |call, reply| zpop(call, reply, Side::Low),
        "Takes the members with the lowest scores.";
    "zpopmax", -2, [WRITE FAST AT_BACK], Keys::FIRST, |call, reply| zpop(call, reply, Side::High),
        "Takes the members with the highest scores.";
    "zmpop", -4, [WRITE], Keys::Counted(1, 1), zmpop, "Takes members from the first sorted set that has any.";
    "bzpopmin", -3, [WRITE BLOCKING FAST AT_FRONT], Keys::Range(1, -2, 1),
        |call, reply| bzpop(call, reply, Side::Low),
        "Takes the member with the lowest score, waiting for one.";
    "bzpopmax", -3, [WRITE BLOCKING FAST AT_BACK], Keys::Range(1, -2, 1),
        |call, reply| bzpop(call, reply, Side::High),
        "Takes the member with the highest score, waiting for one.";
    "bzmpop", -5, [WRITE BLOCKING], Keys::Counted(2, 1), bzmpop,
        "Takes members from the first sorted set that has any, waiting for one.";
    "zunion", -3, [READONLY], Keys::Counted(1, 1), |call, reply| combine(call, reply, Operation::Union),
        "Gives the members that are in any of the sets.";
    "zinter", -3, [READONLY], Keys::Counted(1, 1),
        |call, reply| combine(call, reply, Operation::Intersection),
        "Gives the members that are in all of the sets.";
    "zdiff", -3, [READONLY], Keys::Counted(1, 1), |call, reply| combine(call, reply, Operation::Difference),
        "Gives the members that are only in the first set.";
    "zunionstore", -4, [WRITE DENYOOM], Keys::FirstThenCounted,
        |call, reply| combine_and_store(call, reply, Operation::Union),
        "Stores the members that are in any of the sets.";
    "zinterstore", -4, [WRITE DENYOOM], Keys::FirstThenCounted,
        |call, reply| combine_and_store(call, reply, Operation::Intersection),
        "Stores the members that are in all of the sets.";
    "zdiffstore", -4, [WRITE DENYOOM], Keys::FirstThenCounted,
        |call, reply| combine_and_store(call, reply, Operation::Difference),
        "Stores the members that are only in the first set.";
    "zintercard", -3, [READONLY], Keys::Counted(1, 1), zintercard,
        "Counts the members that are in all of the sets.";
};

const fn event(name: &'static str) -> Event {
    EventClass::SortedSet.event(name)
}

/// The end of the order that a command starts from.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Low,
    High,
}

/// How members and their scores are laid out in an array.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Members,
    Alternating,
    Pairs,
}

impl Layout {
    /// What the WITHSCORES option, or its absence, gives in the reply's protocol.
    fn of(reply: &Reply, with_scores: bool) -> Layout {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Layout::Members,
            (true, false) => Layout::Alternating,
            (true, true) => Layout::Pairs,
        }
    }

    fn begin(self, reply: &mut Reply, members: usize) {
        reply.array(if self == Layout::Alternating { 2 * members } else { members });
    }

    #[inline]
    fn put(self, reply: &mut Reply, (member, score): (impl AsRef<[u8]>, f64)) {
        if self == Layout::Pairs {
            reply.array(2);
        }
        reply.bulk(member);
        if self != Layout::Members {
            reply.double(score);
        }
    }

    /// Writes a whole array of members that come lowest first, starting from either side.
    fn write<M: AsRef<[u8]>>(
        self,
        reply: &mut Reply,
        members: impl DoubleEndedIterator<Item = (M, f64)> + ExactSizeIterator,
        from: Side,
    ) {
        self.begin(reply, members.len());
        match from {
            Side::Low => members.for_each(|scored| self.put(reply, scored)),
            Side::High => members.rev().for_each(|scored| self.put(reply, scored)),
        }
    }
}
