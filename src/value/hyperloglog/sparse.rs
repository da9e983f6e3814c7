//! Registers as runs of equal values.
//!
//! `00llllll` is up to 64 zeros, `01llllll llllllll` up to 16,384 zeros, and `1vvvvvll` up to 4 registers of
//! a value up to 32. Lengths and values are stored less one. Runs are split and joined at the same moments
//! as in Redis, so the same additions give the same bytes.

use std::ops::Range;

use smallvec::SmallVec;

use super::estimate::Histogram;
use super::{Fault, HEADER_BYTES, Observation, REGISTERS, dense};
use crate::raw::with_wide_vectors;

/// The size, with the header, past which a counter becomes dense.
const MAX_BYTES: usize = 3000;
const MAX_VALUE: u8 = 32;
const MAX_VALUE_RUN: usize = 4;
const MAX_SHORT_ZERO_RUN: usize = 64;
/// How many runs around a change are looked at for joining.
const JOIN_STEPS: usize = 5;
/// The bytes before a block that tell what its first bytes are.
const LOOK_BEHIND: usize = 2;

struct Run {
    value: u8,
    len: usize,
    /// Of its code.
    bytes: usize,
}

#[inline]
fn first_run(codes: &[u8]) -> Option<Run> {
    let (value, len_less_one, bytes) = match *codes {
        [code @ 0x80..=0xff, ..] => ((code >> 2 & 0x1f) + 1, usize::from(code & 3), 1),
        [code @ 0..0x40, ..] => (0, usize::from(code), 1),
        [high, low, ..] => (0, usize::from(u16::from_be_bytes([high & 0x3f, low])), 2),
        _ => return None,
    };
    Some(Run { value, len: len_less_one + 1, bytes })
}

fn value_code(value: u8, len: usize) -> u8 {
    0x80 | (value - 1) << 2 | (len - 1) as u8
}

#[inline]
pub(super) fn write_run(value: u8, len: usize, mut put: impl FnMut(u8)) {
    match (value, len) {
        (_, 0) => {}
        (1.., _) => put(value_code(value, len)),
        (0, ..=MAX_SHORT_ZERO_RUN) => put(len as u8 - 1),
        (0, _) => (0x4000 | (len as u16 - 1)).to_be_bytes().into_iter().for_each(put),
    }
}

/// The run that holds a register.
pub(super) struct Found {
    pub(super) value: u8,
    registers: Range<usize>,
    code: Range<usize>,
    previous_code_at: usize,
}

/// One if a byte looks like the start of a long code. A comparison would keep its callers from being
/// vectorised.
#[inline(always)]
fn long_bit(byte: u8) -> u8 {
    byte >> 6 & !(byte >> 7) & 1
}

/// The registers that the `N` bytes at `at` stand for, a vector at a time, since a branch for each code could
/// not be predicted. Each byte of a long code counts its own share.
///
/// A byte that looks like the start of a long code is one, unless it follows another. Among three in a row
/// that is not enough to tell, but only a hand-made counter has long runs of zeros side by side.
#[inline(always)]
fn block_registers<const N: usize>(body: &[u8], at: usize) -> Option<usize> {
    let shifted = |back: usize| body.get(at.checked_sub(back)?..)?.first_chunk::<N>();
    let (bytes, previous, earlier) = (shifted(0)?, shifted(1)?, shifted(LOOK_BEHIND)?);
    let (mut lows, mut highs, mut codes, mut unclear) = (0u16, 0u16, 0u16, 0);
    for index in 0..N {
        let (byte, own) = (bytes[index], long_bit(bytes[index]));
        let (previous, earlier) = (long_bit(previous[index]), long_bit(earlier[index]));
        let (is_first, is_second) = ((own & !previous).wrapping_neg(), (previous & !earlier).wrapping_neg());
        let length_bits = is_second | 0x3f & !((byte >> 7).wrapping_neg() & 0x3c);
        lows = lows.wrapping_add(u16::from(byte & length_bits & !is_first));
        highs = highs.wrapping_add(u16::from(byte & 0x3f & is_first));
        codes = codes.wrapping_add(u16::from(!is_first & 1));
        unclear |= own & previous & earlier;
    }
    (unclear == 0).then_some(usize::from(lows) + (usize::from(highs) << 8) + usize::from(codes))
}

/// A place between two codes.
#[derive(Default)]
struct Cursor {
    at: usize,
    /// The registers before it.
    registers: usize,
    previous_code_at: usize,
}

impl Cursor {
    /// Passes blocks of `N` bytes that end before the register `index`.
    #[inline(always)]
    fn pass_blocks<const N: usize>(&mut self, body: &[u8], index: usize) {
        let start = self.at;
        while let Some(len) = block_registers::<N>(body, self.at).filter(|len| self.registers + len <= index)
        {
            (self.at, self.registers) = (self.at + N, self.registers + len);
        }
        if self.at > start {
            let starts_long = |at: usize| long_bit(body[at]) > long_bit(body[at - 1]);
            if starts_long(self.at - 1) {
                self.at -= 1;
                self.registers -= usize::from(body[self.at] & 0x3f) << 8;
            }
            self.previous_code_at = self.at - 1 - usize::from(starts_long(self.at - 2));
        }
    }

    /// Passes a code, unless it has the register `index`.
    #[inline(always)]
    fn pass_code(&mut self, body: &[u8], index: usize) -> Result<Option<Found>, Fault> {
        let Cursor { at, registers: first, previous_code_at } = *self;
        let Run { value, len, bytes } = first_run(&body[at..]).ok_or(Fault::Corrupt)?;
        *self = Cursor { at: at + bytes, registers: first + len, previous_code_at: at };
        let (registers, code) = (first..first + len, at..at + bytes);
        Ok((index < registers.end).then_some(Found { value, registers, code, previous_code_at }))
    }
}

pub(super) fn find(body: &[u8], index: usize) -> Result<Found, Fault> {
    let (mut cursor, mut has_skipped) = (Cursor::default(), false);
    loop {
        if let Some(found) = cursor.pass_code(body, index)? {
            return Ok(found);
        }
        if cursor.at >= LOOK_BEHIND && !std::mem::replace(&mut has_skipped, true) {
            with_wide_vectors(
                #[inline(always)]
                || {
                    cursor.pass_blocks::<64>(body, index);
                    cursor.pass_blocks::<16>(body, index);
                },
            );
        }
    }
}

/// Raises the register that was found, in a whole counter, unless the sparse form has no room for that.
pub(super) fn raise(counter: &mut Vec<u8>, found: Found, Observation { index, value }: Observation) -> bool {
    if value > MAX_VALUE {
        return false;
    }
    let mut codes = SmallVec::<[u8; 5]>::new();
    write_run(found.value, index - found.registers.start, |code| codes.push(code));
    write_run(value, 1, |code| codes.push(code));
    write_run(found.value, found.registers.end - index - 1, |code| codes.push(code));
    if codes.len() > found.code.len() && counter.len() + codes.len() - found.code.len() > MAX_BYTES {
        return false;
    }
    let (start, rest) = (HEADER_BYTES + found.code.start, HEADER_BYTES + found.code.end..counter.len());
    let new_len = start + codes.len() + rest.len();
    counter.resize(new_len.max(rest.end), 0);
    counter.copy_within(rest, start + codes.len());
    counter[start..start + codes.len()].copy_from_slice(&codes);
    counter.truncate(new_len);
    join_runs(counter, HEADER_BYTES + found.previous_code_at);
    true
}

fn join_runs(counter: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOIN_STEPS {
        let Some(run) = first_run(&counter[at..]) else { return };
        match first_run(&counter[at + run.bytes..]) {
            Some(next) if run.value > 0 && next.value == run.value && run.len + next.len <= MAX_VALUE_RUN => {
                counter.remove(at);
                counter[at] = value_code(run.value, run.len + next.len);
            }
            _ => at += run.bytes,
        }
    }
}

/// Gives `visit` the value and the registers of each run.
#[inline]
fn for_each_run(mut body: &[u8], mut visit: impl FnMut(u8, Range<usize>)) -> Result<(), Fault> {
    let mut first = 0;
    while let Some(run) = first_run(body).filter(|run| first + run.len <= REGISTERS) {
        visit(run.value, first..first + run.len);
        (body, first) = (&body[run.bytes..], first + run.len);
    }
    if body.is_empty() && first == REGISTERS { Ok(()) } else { Err(Fault::Corrupt) }
}

/// Raises each of the dense `registers` to its value in `body`.
pub(super) fn raise_all(body: &[u8], registers: &mut [u8]) -> Result<(), Fault> {
    for_each_run(body, |value, run| {
        if value > 0 {
            run.for_each(|index| dense::raise(registers, Observation { index, value }));
        }
    })
}

pub(super) fn histogram(body: &[u8]) -> Result<Histogram, Fault> {
    let mut histogram = [0; _];
    for_each_run(body, |value, run| histogram[usize::from(value)] += run.len() as u32)?;
    Ok(histogram)
}
