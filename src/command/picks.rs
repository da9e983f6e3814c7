//! Drawing members at random, for SRANDMEMBER, SPOP and their relatives.

use std::collections::HashSet;

use super::args::negatable;
use super::{Outcome, Refusal, is};
use crate::resp::Reply;

/// A negative count asks for a reply of any size from a tiny collection, so this bounds it.
const MAX_REPEATED_PICKS: u64 = 1 << 20;

/// A count of distinct members, or if negative of members that may repeat.
#[derive(Clone, Copy)]
pub(super) struct Picks(i64);

impl Picks {
    pub(super) fn parse(arg: &[u8]) -> Outcome<Picks> {
        negatable(arg).map(Picks)
    }

    /// Reads `count [KEYWORD]`, where the keyword asks for pairs, and tells whether it was there.
    pub(super) fn parse_with(count: &[u8], rest: &[&[u8]], keyword: &str) -> Outcome<(Picks, bool)> {
        let picks = Picks::parse(count)?;
        match rest {
            [] => Ok((picks, false)),
            [option] if is(option, keyword) && picks.0.abs() <= i64::MAX / 2 => Ok((picks, true)),
            [option] if is(option, keyword) => Err(Refusal::new("ERR value is out of range")),
            _ => Err(Refusal::SYNTAX),
        }
    }

    /// How many it gives from a collection that is large enough.
    pub(super) fn most(self) -> usize {
        usize::try_from(self.0.unsigned_abs()).unwrap_or(usize::MAX)
    }

    /// Replies with picks among `len` members. `write` is given an index, and writes two items if `paired`.
    pub(super) fn reply(
        self,
        len: usize,
        paired: bool,
        reply: &mut Reply,
        mut write: impl FnMut(usize, &mut Reply),
    ) -> Outcome {
        let (wanted, repeats) = (self.0.unsigned_abs(), self.0 < 0 && len > 0);
        if repeats && wanted > MAX_REPEATED_PICKS {
            return Err(Refusal::err(format_args!(
                "a negative count may not be below -{MAX_REPEATED_PICKS}"
            )));
        }
        let count = if repeats { wanted } else { wanted.min(len as u64) } as usize;
        let nested = paired && reply.is_resp3();
        reply.array(if paired && !nested { 2 * count } else { count });
        let mut write = |index, reply: &mut Reply| {
            if nested {
                reply.array(2);
            }
            write(index, reply);
        };
        if repeats {
            (0..count).for_each(|_| write(fastrand::usize(..len), reply));
        } else {
            distinct(count, len, |index| write(index, reply));
        }
        Ok(())
    }
}

/// Visits `count` different indexes below `len`, in time that follows `count`.
fn distinct(count: usize, len: usize, visit: impl FnMut(usize)) {
    /// So few are searched faster than they are hashed.
    const FEW: usize = 32;
    let draws = std::iter::repeat_with(|| fastrand::usize(..len));
    if count <= FEW.min(len / 2) {
        let mut seen = smallvec::SmallVec::<[usize; FEW]>::new();
        let is_new = |index: &usize| (!seen.contains(index)).then(|| seen.push(*index)).is_some();
        draws.filter(is_new).take(count).for_each(visit);
    } else if count >= len / 8 {
        fastrand::choose_multiple(0..len, count).into_iter().for_each(visit);
    } else {
        let mut seen = HashSet::with_capacity(count);
        draws.filter(|&index| seen.insert(index)).take(count).for_each(visit);
    }
}
