//! The end of a stream of bytes, in chunks of one size so that growing and trimming it never copy it.

use std::collections::VecDeque;
use std::sync::Arc;

const CHUNK_BYTES: usize = 64 << 10;

/// Offsets count the bytes of the stream that come before.
#[derive(Default)]
pub(super) struct Chunks {
    start: u64,
    full: VecDeque<Arc<Vec<u8>>>,
    /// Never full.
    tail: Vec<u8>,
}

impl Chunks {
    pub(super) fn starting_at(start: u64) -> Chunks {
        Chunks { start, ..Chunks::default() }
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.start + (self.full.len() * CHUNK_BYTES + self.tail.len()) as u64
    }

    /// Whether no full chunk follows `offset`.
    pub(super) fn is_in_tail(&self, offset: u64) -> bool {
        offset >= self.end() - self.tail.len() as u64
    }

    /// Returns whether it filled a chunk.
    #[inline]
    pub(super) fn push(&mut self, mut bytes: &[u8]) -> bool {
        let chunks_before = self.full.len();
        while let Some(part) = bytes.split_off(..CHUNK_BYTES - self.tail.len()) {
            self.tail.extend_from_slice(part);
            self.full.push_back(Arc::new(std::mem::replace(&mut self.tail, Vec::with_capacity(CHUNK_BYTES))));
        }
        self.tail.extend_from_slice(bytes);
        self.full.len() > chunks_before
    }

    /// Drops the chunks that end at or before `offset`.
    pub(super) fn trim(&mut self, offset: u64) {
        while self.start + CHUNK_BYTES as u64 <= offset && self.full.pop_front().is_some() {
            self.start += CHUNK_BYTES as u64;
        }
    }

    /// Some bytes, and where `offset` is among them. `None` if it is not in the stream's kept part or at its
    /// end.
    pub(super) fn read(&self, offset: u64) -> Option<(Arc<Vec<u8>>, usize)> {
        let position = usize::try_from(offset.checked_sub(self.start)?).ok()?;
        match self.full.get(position / CHUNK_BYTES) {
            Some(chunk) => Some((Arc::clone(chunk), position % CHUNK_BYTES)),
            None => Some((Arc::new(self.tail.get(position - self.full.len() * CHUNK_BYTES..)?.to_vec()), 0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_read_back_as_the_stream_that_was_pushed() {
        let (mut rng, mut chunks, mut model) =
            (fastrand::Rng::with_seed(1), Chunks::starting_at(7), vec![0; 7]);
        for round in 0..100 {
            let lengths = [0, 100, CHUNK_BYTES, CHUNK_BYTES - chunks.tail.len(), 2 * CHUNK_BYTES + 1];
            let bytes = vec![round; rng.choice(lengths).unwrap()];
            chunks.push(&bytes);
            model.extend(bytes);
            let offset = rng.u64(chunks.start()..=chunks.end());
            chunks.trim(offset);
            let (read, from) = chunks.read(offset).unwrap();
            assert!(model[offset as usize..].starts_with(&read[from..]));
            assert_eq!(read.len() == from, offset == model.len() as u64);
            assert!(offset - chunks.start() < CHUNK_BYTES as u64);
            assert!(chunks.read(chunks.start() - 1).is_none() && chunks.read(chunks.end() + 1).is_none());
        }
    }
}
