//! What a command will want of the values of its keys, for prefetching. A wrong guess only costs time.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Flags, Keyed};
use crate::keyspace::{DbIndex, Engine};
use crate::text::parse_f64;
use crate::value::{Aim, End, Intent};

/// No more of one command's members are prefetched.
const MOST_MEMBERS: usize = 16;
/// Past this many, the first would leave the cache before they were used.
const MOST_AIMS: usize = 512;

/// The aims of a batch of commands.
#[derive(Default)]
pub(crate) struct Aims<'a> {
    /// A run of commands on one key has one of these: its hash and its part of `aims`.
    keys: SmallVec<[(u64, Range<usize>); 64]>,
    aims: SmallVec<[Aim<'a>; 64]>,
}

impl<'a> Aims<'a> {
    #[inline]
    pub(crate) fn add(&mut self, Keyed { spec, args, hashes }: Keyed<'a>) {
        self.add_for(spec.flags, args.get(2..).unwrap_or_default(), hashes);
    }

    /// For a command with these flags, these arguments after its first key, and the hashes of its keys.
    #[inline]
    pub(crate) fn add_for(&mut self, flags: Flags, rest: &[&'a [u8]], hashes: &[u64]) {
        let members = match rest {
            [first, ..] if flags.contains(Flags::AT_FIRST) => std::slice::from_ref(first),
            [.., last] if flags.contains(Flags::AT_LAST) => std::slice::from_ref(last),
            all if flags.contains(Flags::AT_EACH) => &all[..all.len().min(MOST_MEMBERS)],
            _ => &[],
        };
        let intent = match (flags.contains(Flags::WRITE), flags.contains(Flags::DENYOOM)) {
            (false, _) => Intent::Read,
            (true, true) => Intent::Add,
            (true, false) => Intent::Remove,
        };
        for &hash in hashes {
            let start = self.aims.len();
            if start >= MOST_AIMS {
                return;
            }
            members.iter().for_each(|member| self.aims.push(Aim::Member(member, intent)));
            if let Some(score) = rest.first().filter(|_| flags.contains(Flags::AT_SCORE)) {
                let score = parse_f64(score.strip_prefix(b"(").unwrap_or(score));
                score.into_iter().for_each(|score| self.aims.push(Aim::Score(score, intent)));
            }
            for (flag, end) in [(Flags::AT_FRONT, End::Front), (Flags::AT_BACK, End::Back)] {
                if flags.contains(flag) {
                    self.aims.push(Aim::End(end, intent));
                }
            }
            if self.aims.len() == start {
                self.aims.push(Aim::Unknown);
            }
            match self.keys.last_mut() {
                Some((last, run)) if *last == hash => run.end = self.aims.len(),
                _ => self.keys.push((hash, start..self.aims.len())),
            }
        }
    }

    pub(crate) fn prefetch(&self, engine: &Engine, db: DbIndex) {
        engine.prefetch_objects(db, &self.keys, &self.aims);
    }
}
