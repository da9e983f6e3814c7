//! Requests that have arrived and not been run. With none, it holds no memory.

use std::io;

/// From this length on, the socket is read straight into the buffer, which saves a large value a copy.
const LONG_BYTES: usize = 16 << 10;
/// The room that stays while requests keep coming, so that each large value need not grow the buffer again.
const KEPT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Input {
    /// Only `start..end` means anything.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Input {
    #[inline]
    pub(super) fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    pub(super) fn is_long(&self) -> bool {
        self.end - self.start >= LONG_BYTES
    }

    #[inline]
    pub(super) fn append(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.room(bytes.len()).copy_from_slice(bytes);
            self.end += bytes.len();
        }
    }

    /// Appends what `read` puts in a buffer of `most` bytes.
    pub(super) fn fill(
        &mut self,
        most: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        read(self.room(most)).inspect(|count| self.end += count)
    }

    fn room(&mut self, len: usize) -> &mut [u8] {
        self.bytes.resize(self.bytes.len().max(self.end + len), 0);
        &mut self.bytes[self.end..][..len]
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.end = self.end.min(self.start + len);
    }

    /// Moving the rest only once half is consumed keeps a long backlog linear.
    pub(super) fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start == self.end {
            *self = Input::default();
        } else if self.start * 2 >= self.end {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.bytes.truncate(self.end.max(KEPT_BYTES));
            self.bytes.shrink_to(2 * self.bytes.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;

    #[test]
    fn bytes_come_out_in_order_and_memory_returns() {
        let mut rng = seeded();
        let (mut input, mut model) = (Input::default(), Vec::new());
        for round in 0..=u8::MAX {
            let piece = vec![round; if round == 9 { 3 * KEPT_BYTES } else { rng.usize(..50) }];
            if rng.bool() {
                input.append(&piece);
            } else {
                input.fill(piece.len() + 7, |room| io::Read::read(&mut &piece[..], room)).unwrap();
            }
            model.extend_from_slice(&piece);
            assert!(input.pending() == model);
            input.consume(model.drain(..rng.usize(..=model.len())).len());
        }
        assert!(input.bytes.capacity() <= 2 * KEPT_BYTES);
        input.consume(model.len());
        assert_eq!(input.bytes.capacity(), 0);
    }
}
