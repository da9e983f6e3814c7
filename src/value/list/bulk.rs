//! Building a whole list from front to back, a chunk at a time.

use super::chunks::{CHUNK_BYTES, Chunks, is_full};
use super::{List, MAX_SMALL_BYTES};
use crate::value::element::Encoded;
use crate::value::packed::{Builder, Packed};

#[derive(Default)]
pub(crate) struct ListBuilder {
    /// `None` while the list is small.
    full: Option<Box<Chunks>>,
    last: Builder,
}

impl ListBuilder {
    #[inline]
    pub(crate) fn push(&mut self, element: &[u8]) {
        let item = Encoded::new(element);
        let needs_chunk = match self.full {
            Some(_) => is_full(self.last.len(), self.last.byte_len(), &item),
            None => self.last.byte_len() + item.len() > MAX_SMALL_BYTES,
        };
        if needs_chunk {
            self.close_chunk();
        }
        self.last.push(&item);
    }

    fn close_chunk(&mut self) {
        let chunk = std::mem::replace(&mut self.last, Builder::with_room(0, CHUNK_BYTES)).finish();
        self.full.get_or_insert_with(|| Box::new(Packed::default().into())).append(chunk);
    }

    pub(crate) fn finish(self) -> List {
        let Some(mut chunks) = self.full else { return List::Small(self.last.finish()) };
        chunks.append(self.last.finish());
        List::Large(chunks)
    }
}
