//! Index ranges as `LRANGE` and `ZRANGE` take them.

use std::ops::Range;

/// The positions from `start` to `end` inclusive that exist among `len`. Negative indexes count from the end.
pub(crate) fn clamp_range(start: i64, end: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_front = |index: i64| if index < 0 { index + len } else { index };
    let (first, last) = (from_front(start).max(0), from_front(end).min(len - 1));
    if first > last { 0..0 } else { first as usize..last as usize + 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_stay_inside_the_collection() {
        assert_eq!(clamp_range(0, -1, 5), 0..5);
        assert_eq!(clamp_range(-2, 9, 5), 3..5);
        assert_eq!(clamp_range(i64::MIN, i64::MAX, 5), 0..5);
        for (start, end, len) in [(3, 2, 5), (5, 9, 5), (0, -6, 5), (0, -1, 0)] {
            assert_eq!(clamp_range(start, end, len), 0..0);
        }
    }
}
