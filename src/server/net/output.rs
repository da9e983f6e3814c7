//! Replies that a socket has not yet taken.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};

use smallvec::SmallVec;

use super::stream::Stream;
use crate::resp::{Chunk, Reply};

/// Small replies that wait are gathered into chunks of up to this.
const CHUNK_BYTES: usize = 64 << 10;
const SLICES_PER_WRITE: usize = 64;
/// What one connection is sent before the others have a turn: just within four of TCP's largest packets.
/// Sent all at once, long output holds the thread up, and its reader keeps catching up and going to sleep.
const TURN_BYTES: usize = 255 << 10;

#[derive(Default)]
pub(super) struct Output {
    chunks: VecDeque<Chunk>,
    /// Of the first chunk.
    sent: usize,
    len: usize,
    /// The socket took all that it was last offered, so no event will say that it can take more.
    has_room: bool,
}

/// How much the socket took; zero if it is full.
fn taken(written: io::Result<usize>) -> io::Result<usize> {
    written.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

impl Output {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether it has more to send, and need not wait for the socket.
    #[inline]
    pub(super) fn can_go_on(&self) -> bool {
        self.has_room
    }

    /// How much to add now. While the socket keeps up, more than a turn's share would only go cold.
    #[inline]
    pub(super) fn room(&self, pause_bytes: usize, takes_turns: bool) -> usize {
        let keeps_up = takes_turns && (self.len == 0 || self.has_room);
        (if keeps_up { pause_bytes.min(TURN_BYTES) } else { pause_bytes }).saturating_sub(self.len)
    }

    /// Sends what waits and then `reply`, and keeps the rest. Leaves `reply` empty. With `takes_turns` it
    /// stops after about a turn's share, and otherwise only when the socket is full.
    #[inline]
    pub(super) fn send(&mut self, stream: &Stream, reply: &mut Reply, takes_turns: bool) -> io::Result<()> {
        match reply.contiguous().filter(|bytes| self.len == 0 && bytes.len() <= 2 * TURN_BYTES) {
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
                self.write_share(stream)?;
                while self.has_room && !takes_turns {
                    self.write_share(stream)?;
                }
                Ok(())
            }
        }
    }

    /// Queues `reply` without sending anything. Leaves it empty.
    fn keep(&mut self, reply: &mut Reply) {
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

    fn write_share(&mut self, stream: &Stream) -> io::Result<()> {
        let (mut slices, mut offered) = (SmallVec::<[IoSlice; SLICES_PER_WRITE]>::new(), 0);
        for (index, chunk) in self.chunks.iter().take(SLICES_PER_WRITE).enumerate() {
            let bytes = &chunk.bytes()[if index == 0 { self.sent } else { 0 }..];
            let bytes = &bytes[..bytes.len().min(TURN_BYTES - offered)];
            slices.push(IoSlice::new(bytes));
            offered += bytes.len();
            if offered == TURN_BYTES {
                break;
            }
        }
        let sent = taken(stream.write_vectored(&slices))?;
        drop(slices);
        (self.sent, self.len, self.has_room) = (self.sent + sent, self.len - sent, sent == offered);
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.bytes().len() <= self.sent) {
            self.sent -= chunk.bytes().len();
        }
        if self.len == 0 {
            *self = Output::default();
        }
        Ok(())
    }
}
