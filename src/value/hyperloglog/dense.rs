//! Registers of six bits each, lowest bit first: every three bytes hold four of them.

use super::{Observation, REGISTERS};

const BITS: usize = 6;
const MASK: u32 = (1 << BITS) - 1;
pub(super) const BYTES: usize = REGISTERS * BITS / 8;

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

/// Raises each of `registers` to its value in `body`.
pub(super) fn raise_all(body: &[u8], registers: &mut [u8; REGISTERS]) {
    // In two passes, so that the second is vectorised.
    let mut unpacked = [[0; 4]; REGISTERS / 4];
    for (values, group) in unpacked.iter_mut().zip(body.as_chunks().0) {
        *values = unpack_group(group);
    }
    for (register, &value) in registers.iter_mut().zip(unpacked.as_flattened()) {
        *register = value.max(*register);
    }
}

pub(super) fn pack(registers: &[u8; REGISTERS]) -> impl Iterator<Item = u8> {
    registers.as_chunks().0.iter().flat_map(pack_group)
}
