//! Replies that a socket has not yet taken.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};

use smallvec::SmallVec;

use super::stream::Stream;
use crate::resp::{Chunk, Reply};

/// Small replies that wait are gathered into chunks of up to this.
const CHUNK_BYTES: usize = 64 << 10;
const SLICES_PER_WRITE: usize = 64;

#[derive(Default)]
pub(in crate::server) struct Output {
    chunks: VecDeque<Chunk>,
    /// Of the first chunk.
    sent: usize,
    len: usize,
}

/// How much the socket took; zero if it is full.
fn taken(written: io::Result<usize>) -> io::Result<usize> {
    written.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

impl Output {
    #[inline]
    pub(in crate::server) fn len(&self) -> usize {
        self.len
    }

    /// Sends what waits and then `reply`, and keeps what the socket does not take. Leaves `reply` empty.
    #[inline]
    pub(in crate::server) fn send(&mut self, stream: &Stream, reply: &mut Reply) -> io::Result<()> {
        match reply.contiguous().filter(|_| self.len == 0) {
            Some([]) => Ok(()),
            Some(bytes) => {
                let sent = taken(stream.write(bytes))?;
                let rest = bytes.len() - sent;
                if rest > 0 {
                    self.keep(reply);
                    (self.sent, self.len) = (sent, rest);
                }
                reply.clear();
                Ok(())
            }
            None => {
                self.keep(reply);
                self.flush(stream)
            }
        }
    }

    /// Queues `reply` without sending anything. Leaves it empty.
    pub(in crate::server) fn keep(&mut self, reply: &mut Reply) {
        self.len += reply.len();
        match (reply.contiguous().filter(|bytes| bytes.len() <= CHUNK_BYTES), self.chunks.back_mut()) {
            (Some([]), _) => {}
            (Some(bytes), Some(Chunk::Owned(last))) if last.len() < CHUNK_BYTES => {
                last.extend_from_slice(bytes)
            }
            (Some(bytes), _) => self.chunks.push_back(Chunk::Owned(bytes.to_vec())),
            (None, _) => self.chunks.extend(reply.drain()),
        }
        reply.clear();
    }

    fn flush(&mut self, stream: &Stream) -> io::Result<()> {
        while self.len > 0 {
            let mut slices: SmallVec<[IoSlice; SLICES_PER_WRITE]> =
                self.chunks.iter().take(SLICES_PER_WRITE).map(|chunk| IoSlice::new(chunk.bytes())).collect();
            slices[0].advance(self.sent);
            let sent = taken(stream.write_vectored(&slices))?;
            drop(slices);
            if sent == 0 {
                return Ok(());
            }
            (self.sent, self.len) = (self.sent + sent, self.len - sent);
            while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.bytes().len() <= self.sent) {
                self.sent -= chunk.bytes().len();
            }
        }
        self.chunks = VecDeque::new();
        Ok(())
    }
}
