//! A connection's way in: where each read of its socket goes, and what is left of it after a run.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;

use super::input::Input;
use super::large_args::{LARGE_BYTES, LargeArgs, Read};
use super::stream::Stream;
use super::worker::Worker;
use crate::raw::wake_from;
use crate::resp::{Parser, Reply};
use crate::server::dispatch::pipeline::{Pipeline, Stop};
use crate::server::session::Session;

/// Enough to reach the next large argument, and little of it to copy.
const BETWEEN_LARGE_BYTES: usize = 1 << 10;
/// From this length on, a request takes longer to read than to run.
const BULK_BYTES: usize = 2 << 10;
/// How much of a large argument the socket may gather before it is reported readable.
const LOW_MARKS: RangeInclusive<usize> = 128 << 10..=1 << 20;

#[derive(Default)]
pub(super) struct Inflow {
    parser: Parser,
    input: Input,
    large_args: LargeArgs,
    /// Of the requests that were run last. The next are probably alike.
    longest_bytes: usize,
    /// The socket is not reported readable with less than this. Zero is the usual one byte.
    low_mark: usize,
    /// The socket may hold more, or its end.
    pub(super) readable: bool,
    /// The peer has finished sending, so a short read does not mean that nothing follows.
    pub(super) hung_up: bool,
    pub(super) at_end: bool,
}

impl Inflow {
    /// What has arrived and not been run.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.input.pending().len() + self.large_args.bytes()
    }

    /// Whether the socket holds more of some large requests.
    #[inline]
    pub(super) fn has_more_bulk(&self) -> bool {
        self.readable && (self.longest_bytes >= BULK_BYTES || self.large_args.missing_bytes() > 0)
    }

    /// Comes before any wait for the socket. Reading a large argument in few pieces spares both ends their
    /// wake-ups and their contest for the socket's lock.
    #[inline]
    pub(super) fn prepare_to_wait(&mut self, stream: &Stream, worker: &Worker) -> io::Result<()> {
        let missing = self.large_args.missing_bytes();
        // With `timeout` set, a slow sender must be heard in order not to count as idle.
        let is_patient = missing >= *LOW_MARKS.start() && worker.config().timeout == 0;
        let low_mark = if is_patient { missing.min(*LOW_MARKS.end()) } else { 0 };
        if !self.readable && low_mark != self.low_mark {
            wake_from(stream.as_fd(), low_mark.max(1) as i32)?;
            self.low_mark = low_mark;
        }
        Ok(())
    }

    /// Reads once, if there may be anything to read.
    #[inline]
    pub(super) fn receive(&mut self, stream: &Stream, buffer: &mut [u8]) -> io::Result<Read> {
        if !self.readable {
            return Ok(Read::default());
        }
        match self.read(stream, buffer) {
            Ok(read) => {
                self.at_end = read.count == 0;
                // A short read has emptied a stream socket (epoll(7)), so no second call need confirm it.
                self.readable = read.count == read.room || self.hung_up && read.count > 0;
                Ok(read)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.readable = false;
                Ok(Read::default())
            }
            Err(error) => Err(error),
        }
    }

    #[inline]
    fn read(&mut self, stream: &Stream, buffer: &mut [u8]) -> io::Result<Read> {
        if let Some(read) = self.large_args.read(stream, &mut buffer[..BETWEEN_LARGE_BYTES]) {
            return read;
        }
        if self.input.is_long() {
            let count = self.input.fill(buffer.len(), |room| stream.read(room))?;
            return Ok(Read { count, fresh: 0, room: buffer.len() });
        }
        let expects_large =
            self.longest_bytes >= LARGE_BYTES && self.input.pending().len() < BETWEEN_LARGE_BYTES;
        let room = if expects_large { BETWEEN_LARGE_BYTES } else { buffer.len() };
        let count = stream.read(&mut buffer[..room])?;
        Ok(Read { count, fresh: count, room })
    }

    /// Runs what was left over and then `fresh`, and keeps what is left again.
    #[inline]
    pub(super) fn run(
        &mut self,
        worker: &Worker,
        session: &mut Session,
        fresh: &[u8],
        reply: &mut Reply,
        output_room: usize,
    ) -> Stop {
        let Inflow { parser, input, large_args, .. } = self;
        session.large_args.extend_from_slice(large_args.whole());
        let mut pipeline = Pipeline { worker, session, parser, reply, output_room, longest_bytes: 0 };
        let (consumed, stop);
        if input.pending().is_empty() {
            (consumed, stop) = pipeline.run(fresh, large_args);
            input.append(&fresh[consumed..]);
        } else {
            input.append(fresh);
            (consumed, stop) = pipeline.run(input.pending(), large_args);
            input.consume(consumed);
        }
        if consumed > 0 {
            self.longest_bytes = pipeline.longest_bytes.max(std::mem::take(large_args).bytes());
        }
        session.large_args.clear();
        if stop == Stop::NeedsInput
            && !session.closing
            && let Some(awaited) = parser.awaited(input.pending())
        {
            large_args.detach(input, awaited);
        }
        stop
    }
}
