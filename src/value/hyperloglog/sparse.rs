//! Registers as runs of equal values.
//!
//! `00llllll` is up to 64 zeros, `01llllll llllllll` up to 16,384 zeros, and `1vvvvvll` up to 4 registers of
//! a value up to 32. Lengths and values are stored less one. Runs are split and joined at the same moments
//! as in Redis, so the same additions give the same bytes.

use std::ops::Range;

use smallvec::SmallVec;

use super::estimate::Histogram;
use super::{Fault, HEADER_BYTES, Observation, REGISTERS, dense};

/// The size, with the header, past which a counter becomes dense.
const MAX_BYTES: usize = 3000;
const MAX_VALUE: u8 = 32;
const MAX_VALUE_RUN: usize = 4;
const MAX_SHORT_ZERO_RUN: usize = 64;
/// How many runs around a change are looked at for joining.
const JOIN_STEPS: usize = 5;
/// A search passes over this many bytes at a time.
const BLOCK_BYTES: usize = 8;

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

/// The whole codes at the start of eight bytes.
struct Block {
    registers: usize,
    bytes: usize,
    /// Of the last code.
    last_bytes: usize,
}

/// Works on all eight bytes at once, since a branch for each code could not be predicted.
#[inline]
fn first_block(block: &[u8; BLOCK_BYTES]) -> Block {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    const EACH_PAIR: u64 = u64::MAX / 0xffff;
    const ODD_BYTES: u64 = EACH_PAIR << 8;
    let sum = |bytes: u64| {
        let pairs = (bytes & (EACH_PAIR * 0xff)) + (bytes >> 8 & (EACH_PAIR * 0xff));
        (pairs.wrapping_mul(EACH_PAIR) >> 48) as usize
    };
    // Each of these has a one in the bytes that it names.
    let codes = u64::from_le_bytes(*block);
    let like_values = codes >> 7 & EACH_BYTE;
    let like_long = codes >> 6 & EACH_BYTE & !like_values;
    // In a run of bytes that look like the start of a long code, every other one is. The borrow of the
    // subtraction carries along the run whether it began at an odd byte.
    let long = ((like_long << 8 | ODD_BYTES).wrapping_sub(like_long) ^ ODD_BYTES) & like_long;
    let seconds = long << 8;
    let is_cut = long >> 56 != 0;
    let whole = if is_cut { codes << 8 >> 8 } else { codes };

    let short = EACH_BYTE & !long & !seconds;
    let lows = whole & ((short * 0x3f) ^ ((short & like_values) * 0x3c) | (seconds * 0xff));
    let highs = whole & (long * 0x3f);
    let bytes = BLOCK_BYTES - usize::from(is_cut);
    Block {
        registers: sum(lows) + (sum(highs) << 8) + ((short | seconds).wrapping_mul(EACH_BYTE) >> 56) as usize,
        bytes,
        last_bytes: 1 + (seconds >> (8 * (bytes - 1)) & 1) as usize,
    }
}

pub(super) fn find(body: &[u8], index: usize) -> Result<Found, Fault> {
    let (mut previous_code_at, mut at, mut first) = (0, 0, 0);
    while let Some(block) =
        body[at..].first_chunk().map(first_block).filter(|block| first + block.registers <= index)
    {
        (at, first) = (at + block.bytes, first + block.registers);
        previous_code_at = at - block.last_bytes;
    }
    loop {
        let Run { value, len, bytes } = first_run(&body[at..]).ok_or(Fault::Corrupt)?;
        if index < first + len {
            return Ok(Found {
                value,
                registers: first..first + len,
                code: at..at + bytes,
                previous_code_at,
            });
        }
        (previous_code_at, at, first) = (at, at + bytes, first + len);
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
