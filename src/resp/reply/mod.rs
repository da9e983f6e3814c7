//! The buffer that replies are written to, with [`items`].
//!
//! It is a run of chunks and then a tail. Chunks come in pairs: what was the tail, and a shared string.

mod items;

use std::sync::Arc;

pub(super) use self::items::push_header;
use crate::value::Object;

/// The limit on one reply, unless a setting says otherwise.
pub(crate) const MAX_REPLY_BYTES: usize = 512 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A piece of output.
pub(crate) enum Chunk {
    Owned(Vec<u8>),
    Shared(Arc<Object>),
}

impl Chunk {
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Chunk::Owned(bytes) => bytes,
            Chunk::Shared(object) => object.bytes().unwrap_or_default(),
        }
    }
}

/// A position in a reply, to go back to or to put a header at.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    chunks: usize,
    offset: usize,
}

/// Replies on their way out.
pub(crate) struct Reply {
    /// What comes before `tail`, where large strings were shared rather than copied under the lock.
    chunks: Vec<Chunk>,
    chunk_bytes: usize,
    tail: Vec<u8>,
    /// The length from which items are left out. Zero once one has been.
    ceiling: usize,
    pub(crate) protocol: Protocol,
}

impl Default for Reply {
    fn default() -> Reply {
        Reply::new(Protocol::default())
    }
}

impl Reply {
    pub(crate) fn new(protocol: Protocol) -> Reply {
        Reply { chunks: Vec::new(), chunk_bytes: 0, tail: Vec::new(), ceiling: usize::MAX, protocol }
    }

    /// Leaves out any item that would start more than `bytes` from here, since a short request can name one
    /// long value any number of times. Whoever calls this must ask [`Reply::is_cut`] afterwards.
    #[inline]
    pub(crate) fn limit_to(&mut self, bytes: usize) {
        self.ceiling = self.len().saturating_add(bytes);
    }

    /// What may still be added within the limit.
    pub(crate) fn room(&self) -> usize {
        self.ceiling.saturating_sub(self.len())
    }

    /// Asks for room for one more item. Without it the reply counts as cut.
    #[inline(always)]
    pub(crate) fn admits_more(&mut self) -> bool {
        let admits = self.len() < self.ceiling;
        if !admits {
            self.ceiling = 0;
        }
        admits
    }

    /// Whether something was left out since [`Reply::limit_to`], so that what was written must be taken back.
    #[inline(always)]
    pub(crate) fn is_cut(&self) -> bool {
        self.ceiling == 0
    }

    #[inline]
    pub(crate) fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.chunk_bytes + self.tail.len()
    }

    /// Bytes that are already in the protocol.
    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    /// The same for the `len` bytes of a string, which is not copied.
    #[inline]
    fn raw_shared(&mut self, len: usize, object: &Arc<Object>) {
        self.chunk_bytes += self.tail.len() + len;
        self.chunks.extend([Chunk::Owned(std::mem::take(&mut self.tail)), Chunk::Shared(Arc::clone(object))]);
    }

    #[inline]
    pub(crate) fn mark(&self) -> Mark {
        Mark { chunks: self.chunks.len(), offset: self.tail.len() }
    }

    /// Puts what `header` writes at `mark`, for an aggregate whose length is known only afterwards.
    pub(crate) fn insert(&mut self, mark: Mark, header: impl FnOnce(&mut Reply)) {
        let start = self.tail.len();
        header(self);
        let added = self.tail.len() - start;
        if let Some(Chunk::Owned(bytes)) = self.chunks.get_mut(mark.chunks) {
            bytes.splice(mark.offset..mark.offset, self.tail.drain(start..));
            self.chunk_bytes += added;
        } else {
            self.tail[mark.offset..].rotate_right(added);
        }
    }

    /// Forgets everything after `mark`.
    pub(crate) fn rewind(&mut self, mark: Mark) {
        for chunk in self.chunks.drain(mark.chunks..).rev() {
            self.chunk_bytes -= chunk.bytes().len();
            if let Chunk::Owned(bytes) = chunk {
                self.tail = bytes;
            }
        }
        self.tail.truncate(mark.offset);
    }

    /// Everything in one piece, copying what was shared.
    pub(crate) fn bytes(&mut self) -> &[u8] {
        if !self.chunks.is_empty() {
            let mut whole = Vec::with_capacity(self.len());
            self.drain().for_each(|chunk| whole.extend_from_slice(chunk.bytes()));
            self.tail = whole;
        }
        &self.tail
    }

    /// For one whole reply: its bytes, if it is a string that was not copied.
    pub(super) fn only_shared_string(&self) -> Option<&[u8]> {
        let [Chunk::Owned(header), string] = &self.chunks[..] else { return None };
        header.starts_with(b"$").then(|| string.bytes())
    }

    /// Everything, if it is in one piece already.
    #[inline]
    pub(crate) fn contiguous(&self) -> Option<&[u8]> {
        self.chunks.is_empty().then_some(&self.tail)
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Chunk> {
        self.chunk_bytes = 0;
        self.chunks.drain(..).chain([Chunk::Owned(std::mem::take(&mut self.tail))])
    }

    /// Keeps the buffer for the next replies, unless a large one has grown it.
    #[inline]
    pub(crate) fn clear(&mut self) {
        const KEPT_BYTES: usize = 256 << 10;
        self.chunks.clear();
        (self.chunk_bytes, self.ceiling) = (0, usize::MAX);
        self.tail.clear();
        self.tail.shrink_to(KEPT_BYTES);
    }
}
