//! The longest common subsequence of two strings.
//!
//! Along a row of the usual table the lengths rise by zero or one, so a row is kept as one bit a column
//! (clear where it rises) and is derived from the row above 64 columns at a time, by Hyyrö's method.

/// The most memory that one comparison may use: enough for two strings of about 23,000 bytes.
pub(crate) const MAX_TABLE_BYTES: usize = 64 << 20;

const WORD_BITS: usize = u64::BITS as usize;
const BYTE_VALUES: usize = 256;

/// A stretch of the subsequence that is unbroken in both strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CommonRun {
    /// Where it starts in each string.
    pub(crate) starts: [usize; 2],
    pub(crate) len: usize,
}

/// The subsequence that Redis chooses, last run first, or `None` if it needs over [`MAX_TABLE_BYTES`].
pub(crate) fn common_runs(first: &[u8], second: &[u8]) -> Option<Vec<CommonRun>> {
    let mut runs = Vec::<CommonRun>::new();
    if first.is_empty() || second.is_empty() {
        return Some(runs);
    }
    let words = second.len().div_ceil(WORD_BITS);
    if (first.len() + 1 + BYTE_VALUES).saturating_mul(words) > MAX_TABLE_BYTES / size_of::<u64>() {
        return None;
    }
    let table = fill_table(first, second, words);
    let (mut row, mut column) = (first.len(), second.len());
    while row > 0 && column > 0 {
        if first[row - 1] == second[column - 1] {
            let starts = [row - 1, column - 1];
            match runs.last_mut() {
                Some(run) if run.starts == [row, column] => *run = CommonRun { starts, len: run.len + 1 },
                _ => runs.push(CommonRun { starts, len: 1 }),
            }
            [row, column] = starts;
        } else if table[row * words + (column - 1) / WORD_BITS] >> ((column - 1) % WORD_BITS) & 1 == 0 {
            row -= 1;
        } else {
            column -= 1;
        }
    }
    Some(runs)
}

fn fill_table(first: &[u8], second: &[u8], words: usize) -> Vec<u64> {
    let mut columns_of = vec![0u64; BYTE_VALUES * words];
    for (column, &byte) in second.iter().enumerate() {
        columns_of[usize::from(byte) * words + column / WORD_BITS] |= 1 << (column % WORD_BITS);
    }
    let mut table = Vec::with_capacity((first.len() + 1) * words);
    table.resize(words, u64::MAX);
    for &byte in first {
        let mut carry = false;
        for &matching in &columns_of[usize::from(byte) * words..][..words] {
            let above = table[table.len() - words];
            let sum;
            (sum, carry) = above.carrying_add(above & matching, carry);
            table.push(sum | above & !matching);
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;

    fn naive_length(first: &[u8], second: &[u8]) -> usize {
        let mut above = vec![0; second.len() + 1];
        for byte in first {
            let mut row = vec![0];
            for (at, other) in second.iter().enumerate() {
                row.push(if byte == other { above[at] + 1 } else { row[at].max(above[at + 1]) });
            }
            above = row;
        }
        above[second.len()]
    }

    #[test]
    fn the_runs_are_common_and_as_long_as_can_be() {
        let mut rng = seeded();
        for _ in 0..100 {
            let [first, second] =
                [(); 2].map(|()| Vec::from_iter((0..rng.usize(..200)).map(|_| rng.u8(..5))));
            let (mut ends, mut total) = ([first.len(), second.len()], 0);
            for CommonRun { starts, len } in common_runs(&first, &second).unwrap() {
                assert_eq!(first[starts[0]..ends[0]][..len], second[starts[1]..ends[1]][..len]);
                (ends, total) = (starts, total + len);
            }
            assert_eq!(total, naive_length(&first, &second));
        }
    }
}
