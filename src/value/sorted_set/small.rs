//! A small sorted set: members and scores alternate, in order, in one [`Packed`].
//!
//! A score with at most three decimal places is stored in 0 to 7 bytes, as its digits and the number of
//! places. Any other takes the 8 bytes of the double. Negative zero becomes zero, as in a listpack.

use std::ops::Range;

use super::Scored;
use crate::value::packed::{self, Items, Packed};

/// Valkey's defaults, so that `OBJECT ENCODING` agrees with it.
const MAX_MEMBERS: usize = 128;
const MAX_MEMBER_BYTES: usize = 64;

const SCALES: [f64; 4] = [1.0, 10.0, 100.0, 1000.0];
const SCALE_BITS: u32 = SCALES.len().ilog2();
/// With the sign and the scale, digits below this fit in 7 bytes.
const MAX_DIGITS: u64 = 1 << 53;

/// Whether a set of `len` members, this one among them, may be small.
pub(super) fn can_hold(len: usize, member: &[u8]) -> bool {
    len <= MAX_MEMBERS && member.len() <= MAX_MEMBER_BYTES
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SmallView<'a>(pub(crate) Items<'a>);

impl<'a> SmallView<'a> {
    #[inline]
    pub(super) fn len(self) -> usize {
        self.0.len() / 2
    }

    #[inline(always)]
    pub(super) fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        let (rank, mut after) = self.0.find::<2>(member)?;
        Some((rank, decode(after.next()?)))
    }

    #[inline(always)]
    pub(super) fn range(self, ranks: Range<usize>) -> Iter<'a> {
        Iter(self.0.range(2 * ranks.start..2 * ranks.end))
    }

    /// How many members are `before`, which must hold up to some point in the order and not after it.
    #[inline]
    pub(super) fn count_before(self, before: impl Fn(Scored) -> bool) -> usize {
        /// So few are walked faster than they are halved.
        const WALKED_MEMBERS: usize = 8;
        let (mut unsure, mut count) = (self.0.iter(), 0);
        // New scores tend to be the highest, as times and counters are.
        if Iter(unsure.clone()).next_back().is_none_or(&before) {
            return self.len();
        }
        while unsure.len() > 2 * WALKED_MEMBERS {
            let half = unsure.len() / 4;
            let (lower, upper) = unsure.split_at(2 * half);
            (unsure, count) = match Iter(upper.clone()).next().is_some_and(&before) {
                true => (upper, count + half),
                false => (lower, count),
            };
        }
        count + Iter(unsure).take_while(|&scored| before(scored)).count()
    }
}

#[derive(Clone, Default)]
pub(super) struct Small(pub(super) Packed);

impl Small {
    #[inline(always)]
    pub(super) fn view(&self) -> SmallView<'_> {
        SmallView(self.0.items())
    }

    /// Puts a member where its score belongs, taking it from `old_rank` if it has one.
    pub(super) fn place(&mut self, member: &[u8], score: f64, old_rank: Option<usize>) {
        let (bytes, len) = encode(score);
        let mut rank = self.view().count_before(|(other, at)| at < score || at == score && other < member);
        if let Some(old_rank) = old_rank {
            rank -= usize::from(old_rank < rank);
            if rank == old_rank {
                return self.0.replace(2 * rank + 1, &bytes[..len]);
            }
            self.remove(old_rank..old_rank + 1);
        }
        self.0.splice(2 * rank..2 * rank, [member, &bytes[..len]]);
    }

    #[inline]
    pub(super) fn remove(&mut self, ranks: Range<usize>) {
        self.0.remove(2 * ranks.start..2 * ranks.end);
    }
}

/// The members must be distinct and in order.
impl<'a> FromIterator<Scored<'a>> for Small {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let mut builder = packed::Builder::default();
        for (member, score) in members {
            let (bytes, len) = encode(score);
            builder.push(member);
            builder.push(&bytes[..len]);
        }
        Small(builder.finish())
    }
}

/// A score's bytes, and how many of them to keep.
fn encode(score: f64) -> ([u8; 8], usize) {
    for (places, scale) in SCALES.into_iter().enumerate() {
        let digits = (score * scale + 0.5f64.copysign(score)) as i64;
        if digits.unsigned_abs() < MAX_DIGITS && digits as f64 / scale == score {
            let zigzag = (digits << 1 ^ digits >> 63) as u64;
            let code = zigzag << SCALE_BITS | places as u64;
            return (code.to_le_bytes(), 8 - code.leading_zeros() as usize / 8);
        }
    }
    (score.to_le_bytes(), 8)
}

#[inline]
fn decode(bytes: &[u8]) -> f64 {
    if let Ok(double) = bytes.try_into() {
        return f64::from_le_bytes(double);
    }
    let code = bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
    let zigzag = code >> SCALE_BITS;
    let digits = ((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)) as f64;
    match code as usize % SCALES.len() {
        0 => digits,
        places => digits / SCALES[places],
    }
}

#[derive(Clone)]
pub(super) struct Iter<'a>(packed::Iter<'a>);

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        Some((self.0.next()?, decode(self.0.next()?)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len() / 2, Some(self.0.len() / 2))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let score = decode(self.0.next_back()?);
        Some((self.0.next_back()?, score))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;

    #[test]
    fn everyday_scores_are_short() {
        for (score, size) in [(0.0, 0), (31.0, 1), (-1.5, 1), (19.99, 2), (1.8e9, 5), (1.8e12, 6), (1e300, 8)]
        {
            assert_eq!(encode(score).1, size, "{score}");
        }
    }

    #[test]
    fn every_score_reads_back_exactly() {
        let mut rng = seeded();
        for _ in 0..20_000 {
            let score = (rng.i64(..) >> rng.u32(..64)) as f64 / 10f64.powi(rng.i32(0..6));
            let (bytes, len) = encode(score);
            assert_eq!(decode(&bytes[..len]), score);
        }
    }
}
