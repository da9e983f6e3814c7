//! Strings seen as bits. Bit 0 is the highest bit of the first byte, and bits past the end read as zero.

use std::ops::Range;

use crate::raw::with_wide_vectors;

/// Counts the set bits in a range that lies within `bytes`.
pub(crate) fn count_ones(bytes: &[u8], bits: Range<usize>) -> u64 {
    if bits.is_empty() {
        return 0;
    }
    let span = &bytes[bits.start / 8..bits.end.div_ceil(8)];
    let before = span[0] & !from_bit(bits.start);
    let after = span[span.len() - 1] & !through_bit(bits.end - 1);
    with_wide_vectors(
        #[inline(always)]
        || {
            let ((words, rest), mut ones) = (span.as_chunks(), 0);
            for &word in words {
                ones += u64::from(u64::from_ne_bytes(word).count_ones());
            }
            let last = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
            ones + u64::from(last.count_ones()) - u64::from(before.count_ones() + after.count_ones())
        },
    )
}

/// The first bit equal to `wanted` in a range that lies within `bytes`.
pub(crate) fn position(bytes: &[u8], bits: Range<usize>, wanted: bool) -> Option<usize> {
    const STRIDE: usize = 32;
    if bits.is_empty() {
        return None;
    }
    let unwanted = if wanted { 0 } else { u8::MAX };
    let bytes = &bytes[..bits.end.div_ceil(8)];
    let mut at = bits.start / 8;
    let mut hits = (bytes[at] ^ unwanted) & from_bit(bits.start);
    if hits == 0 {
        at += 1;
        at += STRIDE * bytes[at..].as_chunks().0.iter().take_while(|&&run| run == [unwanted; STRIDE]).count();
        at += bytes[at..].iter().position(|&byte| byte != unwanted)?;
        hits = bytes[at] ^ unwanted;
    }
    Some(at * 8 + hits.leading_zeros() as usize).filter(|&bit| bit < bits.end)
}

/// Within its byte, this bit and those after it.
fn from_bit(bit: usize) -> u8 {
    u8::MAX >> (bit % 8)
}

/// Within its byte, this bit and those before it.
fn through_bit(bit: usize) -> u8 {
    u8::MAX << (7 - bit % 8)
}

/// Combines `other` into `result` byte by byte, the shorter of them padded with zeros.
pub(crate) fn combine(result: &mut Vec<u8>, other: &[u8], operation: impl Fn(u8, u8) -> u8) {
    result.resize(result.len().max(other.len()), 0);
    let (shared, beyond) = result.split_at_mut(other.len());
    with_wide_vectors(
        #[inline(always)]
        || {
            for (byte, &other) in shared.iter_mut().zip(other) {
                *byte = operation(*byte, other);
            }
        },
    );
    beyond.iter_mut().for_each(|byte| *byte = operation(*byte, 0));
}

/// What becomes of a number that its field cannot hold.
#[derive(Clone, Copy)]
pub(crate) enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// An integer of 1 to 64 bits at any offset. An unsigned one has at most 63.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) offset: usize,
    pub(crate) width: usize,
    pub(crate) signed: bool,
}

impl Field {
    /// The bytes that it touches.
    #[inline]
    pub(crate) fn span(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width).div_ceil(8)
    }

    #[inline]
    pub(crate) fn get(self, bytes: &[u8]) -> i64 {
        self.wrap((self.window(bytes) >> self.spare_bits()) as i64)
    }

    /// Stores the low bits of `value`. `bytes` must reach the end of the span.
    #[inline]
    pub(crate) fn set(self, bytes: &mut [u8], value: i64) {
        let mask = ((1 << self.width) - 1) << self.spare_bits();
        let mut window = self.window(bytes) & !mask | (value as u128) << self.spare_bits() & mask;
        for byte in bytes[self.span()].iter_mut().rev() {
            *byte = window as u8;
            window >>= 8;
        }
    }

    /// The number that the field would hold for `value`.
    pub(crate) fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let max = (1 << (self.width - usize::from(self.signed))) - 1;
        let nearest = value.clamp(if self.signed { -max - 1 } else { 0 }, max);
        match overflow {
            Overflow::Wrap => Some(self.wrap(value as i64)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == value).then_some(nearest as i64),
        }
    }

    fn wrap(self, value: i64) -> i64 {
        let unused = 64 - self.width;
        if self.signed { value << unused >> unused } else { ((value as u64) << unused >> unused) as i64 }
    }

    /// The span as one number.
    fn window(self, bytes: &[u8]) -> u128 {
        self.span().fold(0, |window, at| window << 8 | u128::from(bytes.get(at).copied().unwrap_or(0)))
    }

    /// The bits of the span that follow the field.
    fn spare_bits(self) -> usize {
        self.span().end * 8 - self.offset - self.width
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;

    fn spread(bytes: &[u8]) -> Vec<bool> {
        (0..bytes.len() * 8).map(|bit| bytes[bit / 8] & 0x80 >> (bit % 8) != 0).collect()
    }

    #[test]
    fn agrees_with_a_list_of_bits() {
        let mut rng = seeded();
        for _ in 0..2000 {
            let mut bytes = vec![if rng.bool() { 0 } else { u8::MAX }; 90];
            let mut model = spread(&bytes);
            for _ in 0..2 {
                let field = Field { offset: rng.usize(..650), width: rng.usize(1..=64), signed: true };
                let value = rng.i64(..) >> (64 - field.width);
                field.set(&mut bytes, value);
                assert_eq!(field.get(&bytes), value);
                model[field.offset..][..field.width]
                    .copy_from_slice(&spread(&value.to_be_bytes())[64 - field.width..]);
            }
            assert_eq!(spread(&bytes), model);
            let (start, wanted) = (rng.usize(..=720), rng.bool());
            let bits = start..rng.usize(start..=720);
            assert_eq!(
                count_ones(&bytes, bits.clone()),
                bits.clone().filter(|&bit| model[bit]).count() as u64
            );
            assert_eq!(
                position(&bytes, bits.clone(), wanted),
                bits.clone().find(|&bit| model[bit] == wanted)
            );
        }
    }

    #[test]
    fn overflow_wraps_saturates_or_fails() {
        for (width, signed, value, wrapped, saturated) in
            [(8, true, 130, -126, 127), (4, false, -1, 15, 0), (64, true, 1 << 63, i64::MIN, i64::MAX)]
        {
            let fitted = [Overflow::Wrap, Overflow::Saturate, Overflow::Fail]
                .map(|overflow| Field { offset: 0, width, signed }.fit(value, overflow));
            assert_eq!(fitted, [Some(wrapped), Some(saturated), None]);
        }
    }
}
