//! Large arguments of the request that is arriving, each read from the socket into memory of its own.
//!
//! An empty string stands in for each in the input. The keyspace can then keep a value as it arrived, where
//! it would otherwise copy it out of the input.

use std::io;
use std::sync::Arc;

use super::input::Input;
use super::stream::Stream;
use crate::raw::read_appending;
use crate::resp::Awaited;
use crate::value::Object;

/// Below this, the read that each needs costs more than the copy that it saves.
pub(super) const LARGE_BYTES: usize = 32 << 10;
/// Any more in one request stay in the input, which keeps looking one up cheap.
const MOST_IN_A_REQUEST: usize = 64;
/// Past this, memory follows the bytes that arrive and not the length that was announced.
const TRUSTED_BYTES: usize = 4 << 20;

struct Arriving {
    bytes: Vec<u8>,
    len: usize,
}

#[derive(Default)]
pub(in crate::server) struct LargeArgs {
    whole: Vec<Arc<Object>>,
    arriving: Option<Arriving>,
    /// For each, how many arguments follow it.
    followers: Vec<usize>,
}

impl LargeArgs {
    /// Takes over the argument that the input ends in, if it is large.
    pub(super) fn detach(&mut self, input: &mut Input, awaited: Awaited) {
        let arrived = &input.pending()[awaited.bytes.start..];
        let len = awaited.bytes.len();
        if len >= LARGE_BYTES && arrived.len() < len && self.whole.len() < MOST_IN_A_REQUEST {
            let mut bytes = Vec::with_capacity(len.min(TRUSTED_BYTES.max(arrived.len())));
            bytes.extend_from_slice(arrived);
            input.truncate(awaited.header);
            input.append(b"$0\r\n");
            self.arriving = Some(Arriving { bytes, len });
            self.followers.push(awaited.followers);
        }
    }

    /// What the one that is arriving still lacks.
    #[inline]
    pub(super) fn missing_bytes(&self) -> usize {
        self.arriving.as_ref().map_or(0, |arriving| arriving.len - arriving.bytes.len())
    }

    /// Reads on, if one is arriving, and into `beyond` once it is whole.
    pub(super) fn read(&mut self, stream: &Stream, beyond: &mut [u8]) -> Option<io::Result<Read>> {
        let Arriving { bytes, len } = self.arriving.as_mut()?;
        if bytes.len() == bytes.capacity() {
            bytes.reserve_exact((*len - bytes.len()).min(3 * bytes.len()));
        }
        let (before, own_room) = (bytes.len(), bytes.capacity().min(*len) - bytes.len());
        let beyond = if before + own_room == *len { beyond } else { &mut [] };
        let read = read_appending(stream.as_fd(), bytes, own_room, beyond).map(|count| Read {
            count,
            fresh: count.saturating_sub(own_room),
            room: own_room + beyond.len(),
        });
        let whole = self.arriving.take_if(|arriving| arriving.bytes.len() == arriving.len);
        self.whole.extend(whole.map(|arrived| Arc::new(Object::Bytes(arrived.bytes))));
        Some(read)
    }

    pub(super) fn whole(&self) -> &[Arc<Object>] {
        &self.whole
    }

    /// Puts them in place of what stood in for them among the request's `args`.
    #[inline]
    pub(in crate::server) fn restore<'a>(&'a self, args: &mut [&'a [u8]]) {
        for (object, followers) in self.whole.iter().zip(&self.followers) {
            args[args.len() - 1 - followers] = object.bytes().unwrap_or_default();
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let whole: usize = self.whole.iter().filter_map(|object| object.bytes()).map(<[u8]>::len).sum();
        whole + self.arriving.as_ref().map_or(0, |arriving| arriving.bytes.len())
    }
}

/// What one read of the socket brought.
#[derive(Clone, Copy, Default)]
pub(super) struct Read {
    pub(super) count: usize,
    /// The part of it that is in the caller's buffer.
    pub(super) fresh: usize,
    pub(super) room: usize,
}
