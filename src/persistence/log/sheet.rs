//! One lane's commits in one round, and the merging of several such into a stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::KEPT_BUFFER_BYTES;
use crate::keyspace::{DbIndex, Effects, Stamp};
use crate::resp::encode_request;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order {
    pub(super) fence: u64,
    pub(super) stamp: Stamp,
}

/// One transaction.
struct Entry {
    order: Order,
    /// In the sheet's bytes.
    end: usize,
    /// The database that must be selected before it, and the one that it leaves selected.
    first_db: DbIndex,
    last_db: DbIndex,
}

/// Transactions in ascending order.
#[derive(Default)]
pub(super) struct Sheet {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

#[inline]
fn select(db: DbIndex, out: &mut Vec<u8>, selected: &mut Option<DbIndex>) {
    if selected.replace(db) != Some(db) {
        encode_request(out, &[b"SELECT", itoa::Buffer::new().format(db).as_bytes()]);
    }
}

impl Sheet {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub(super) fn len_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// There must be at least one effect.
    #[inline]
    pub(super) fn push(&mut self, order: Order, effects: &Effects) {
        let (first_db, _) = effects.commands().next().expect("a commit has effects");
        let mut selected = Some(first_db);
        if effects.is_atomic() {
            encode_request(&mut self.bytes, &[b"MULTI"]);
        }
        for (db, command) in effects.commands() {
            select(db, &mut self.bytes, &mut selected);
            self.bytes.extend_from_slice(command);
        }
        if effects.is_atomic() {
            encode_request(&mut self.bytes, &[b"EXEC"]);
        }
        let (end, last_db) = (self.bytes.len(), selected.unwrap_or(first_db));
        self.entries.push(Entry { order, end, first_db, last_db });
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BUFFER_BYTES);
        self.entries.clear();
        self.entries.shrink_to(KEPT_BUFFER_BYTES / size_of::<Entry>());
    }

    /// Appends the entry at `first`, and those after it that come before `bound` and need no SELECT. Returns
    /// the index of the next.
    fn append_run(
        &mut self,
        first: usize,
        bound: Option<Order>,
        out: &mut Vec<u8>,
        selected: &mut Option<DbIndex>,
    ) -> usize {
        let goes_on = |[entry, next]: &&[Entry; 2]| {
            entry.last_db == next.first_db && bound.is_none_or(|bound| next.order <= bound)
        };
        let last = first + self.entries[first..].array_windows().take_while(goes_on).count();
        select(self.entries[first].first_db, out, selected);
        *selected = Some(self.entries[last].last_db);
        let run = self.entries[..first].last().map_or(0, |entry| entry.end)..self.entries[last].end;
        if out.is_empty() && run.len() == self.bytes.len() {
            std::mem::swap(out, &mut self.bytes);
        } else {
            out.extend_from_slice(&self.bytes[run]);
        }
        last + 1
    }
}

/// Appends the sheets' transactions to `out` in their order. The sheets must be cleared afterwards.
pub(super) fn interleave(sheets: &mut [Sheet], out: &mut Vec<u8>, selected: &mut Option<DbIndex>) {
    let head =
        |sheet: &Sheet, index, entry: usize| Some(Reverse((sheet.entries.get(entry)?.order, index, entry)));
    let mut heads: BinaryHeap<_> =
        sheets.iter().enumerate().filter_map(|(index, sheet)| head(sheet, index, 0)).collect();
    while let Some(Reverse((_, index, entry))) = heads.pop() {
        let bound = heads.peek().map(|&Reverse((order, ..))| order);
        let next = sheets[index].append_run(entry, bound, out, selected);
        heads.extend(head(&sheets[index], index, next));
    }
}
