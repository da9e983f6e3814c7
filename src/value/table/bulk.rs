//! Filling a table with a known number of keys. No bucket splits, and keys are linked a group at a time, so
//! that the cache misses of the searches for duplicates overlap.

use smallvec::SmallVec;

use super::heads::Heads;
use super::{END_OF_CHAIN, Table, hash_of};
use crate::raw::prefetch;

const GROUP: usize = 32;

pub(in crate::value) struct TableBuilder {
    table: Table,
    /// The hashes of the last keys, which are not yet linked.
    unlinked: SmallVec<[u32; GROUP]>,
}

impl TableBuilder {
    /// For at most `len` keys.
    pub(in crate::value) fn new(len: usize) -> TableBuilder {
        let table = Table { heads: Heads::filled(END_OF_CHAIN, len), ..Table::default() };
        TableBuilder { table, unlinked: SmallVec::new() }
    }

    /// Gives the key's position, or `None` once some key has been found to stand twice.
    #[inline]
    pub(in crate::value) fn push(&mut self, key: &[u8], value: &[u8]) -> Option<usize> {
        if self.unlinked.len() == GROUP {
            self.link_group()?;
        }
        let (table, hash) = (&mut self.table, hash_of(key));
        prefetch(&table.heads[table.bucket(hash)]);
        self.unlinked.push(hash);
        table.records.push(table.positions);
        table.records.set(table.positions, key, value);
        table.positions += 1;
        Some(table.positions - 1)
    }

    /// `None` if some key stands twice.
    pub(in crate::value) fn finish(mut self) -> Option<Table> {
        self.link_group().map(|()| self.table)
    }

    fn link_group(&mut self) -> Option<()> {
        /// Fewer keys than this stay in the cache by themselves.
        const PREFETCH_FROM: usize = 8192;
        let table = &mut self.table;
        if table.positions >= PREFETCH_FROM {
            let mut chains: SmallVec<[u32; GROUP]> =
                self.unlinked.iter().map(|&hash| table.heads[table.bucket(hash)]).collect();
            while !chains.is_empty() {
                chains.retain(|chain| *chain != END_OF_CHAIN);
                chains.iter().for_each(|&chain| table.prefetch_position(chain as usize));
                chains.iter_mut().for_each(|chain| *chain = table.records.link(*chain as usize).next);
            }
        }
        let first = table.positions - self.unlinked.len();
        for (hash, position) in self.unlinked.drain(..).zip(first..) {
            if table.find(hash, |other| table.pair(other).0 == table.pair(position).0).is_some() {
                return None;
            }
            table.link(position, hash);
        }
        Some(())
    }
}
