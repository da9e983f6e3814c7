//! Registers of six bits each, lowest bit first: every three bytes hold four of them.

use super::estimate::Histogram;
use super::{Observation, REGISTERS};
use crate::raw::with_wide_vectors;

const BITS: usize = 6;
const MASK: u32 = (1 << BITS) - 1;
pub(super) const BYTES: usize = REGISTERS * BITS / 8;
/// The registers that a search passes over at once.
const RUN_REGISTERS: usize = 32;
const RUN_BYTES: usize = RUN_REGISTERS * BITS / 8;

#[inline]
fn unpack_group(&[low, middle, high]: &[u8; 3]) -> [u8; 4] {
    let word = u32::from_le_bytes([low, middle, high, 0]);
    [0, 1, 2, 3].map(|place| (word >> (place * BITS) & MASK) as u8)
}

#[inline]
fn pack_group(values: &[u8; 4]) -> [u8; 3] {
    let word = values.iter().rev().fold(0, |word, &value| word << BITS | u32::from(value));
    let [low, middle, high, _] = word.to_le_bytes();
    [low, middle, high]
}

pub(super) fn get(body: &[u8], index: usize) -> u8 {
    unpack_group(&body.as_chunks().0[index / 4])[index % 4]
}

pub(super) fn raise(body: &mut [u8], Observation { index, value }: Observation) {
    let group = &mut body.as_chunks_mut().0[index / 4];
    let mut values = unpack_group(group);
    values[index % 4] = values[index % 4].max(value);
    *group = pack_group(&values);
}

/// Raises each register of `body` to its value in `other`, a vector of bytes at a time.
///
/// The low part of a byte is the top of a register, so the greater wins. Its high part is the bottom of the
/// next register, so it comes from whichever side has the greater top in the following byte.
pub(super) fn raise_all(body: &mut [u8], other: &[u8]) {
    const STRIDE: usize = 96;
    const fn repeated(masks: [u8; 3]) -> [u8; STRIDE] {
        let (mut all, mut at) = ([0; STRIDE], 0);
        while at < STRIDE {
            all[at] = masks[at % 3];
            at += 1;
        }
        all
    }
    static LOW: [u8; STRIDE] = repeated([0x3f, 0x0f, 0x03]);
    static FOLLOWING: [u8; STRIDE] = repeated([0x0f, 0x03, 0]);
    #[inline(always)]
    fn raised(ours: &[u8; STRIDE + 1], theirs: &[u8; STRIDE + 1]) -> [u8; STRIDE] {
        let mut raised = [0; STRIDE];
        for at in 0..STRIDE {
            let (our_top, their_top) = (ours[at + 1] & FOLLOWING[at], theirs[at + 1] & FOLLOWING[at]);
            let our_high = ours[at] & !LOW[at] & u8::from(our_top >= their_top).wrapping_neg();
            let their_high = theirs[at] & !LOW[at] & u8::from(their_top >= our_top).wrapping_neg();
            raised[at] = our_high.max(their_high) | (ours[at] & LOW[at]).max(theirs[at] & LOW[at]);
        }
        raised
    }
    with_wide_vectors(
        #[inline(always)]
        || {
            let mut at = 0;
            while let (Some(ours), Some(theirs)) = (body[at..].first_chunk(), other[at..].first_chunk()) {
                let raised = raised(ours, theirs);
                body[at..at + STRIDE].copy_from_slice(&raised);
                at += STRIDE;
            }
            let padded = |bytes: &[u8]| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
            let raised = raised(&padded(&body[at..]), &padded(&other[at..]));
            body[at..].copy_from_slice(&raised);
        },
    );
}

/// The registers that are higher in `body` than in `other`, in order.
pub(super) fn above(body: &[u8], other: &[u8]) -> impl Iterator<Item = Observation> {
    let runs = body.as_chunks::<RUN_BYTES>().0.iter().zip(other.as_chunks().0).enumerate();
    let runs = runs.filter(|(_, (run, other))| run != other);
    let indexes = runs.flat_map(|(run, _)| run * RUN_REGISTERS..(run + 1) * RUN_REGISTERS);
    indexes
        .map(|index| Observation { index, value: get(body, index) })
        .filter(|seen| seen.value > get(other, seen.index))
}

pub(super) fn histogram(body: &[u8]) -> Histogram {
    // Neighbours are often equal; separate tallies keep their increments from waiting on each other.
    let mut tallies: [Histogram; 8] = [[0; _]; _];
    for run in body.as_chunks::<RUN_BYTES>().0.iter().filter(|run| **run != [0; RUN_BYTES]) {
        for &[a, b, c, d, e, f] in run.as_chunks().0 {
            let word = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]);
            for (place, tally) in tallies.iter_mut().enumerate() {
                tally[((word >> (place * BITS)) as u32 & MASK) as usize] += 1;
            }
        }
    }
    let mut histogram: Histogram =
        std::array::from_fn(|value| tallies.iter().map(|tally| tally[value]).sum());
    histogram[0] = REGISTERS as u32 - histogram[1..].iter().sum::<u32>();
    histogram
}
