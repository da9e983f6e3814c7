//! Prefetching many searches at once, each a step at a time.

use std::hint::select_unpredictable;

use super::{END_OF_CHAIN, Table, hash_of};
use crate::raw::prefetch;

/// A search whose bucket has been asked for.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    table: &'a Table,
    hash: u32,
    position: u32,
}

impl Table {
    /// The table must not be empty.
    #[inline]
    pub(crate) fn probe_key(&self, key: &[u8]) -> Probe<'_> {
        self.probe(hash_of(key))
    }

    /// For the links that lead to a position, which should have been prefetched.
    #[inline]
    pub(crate) fn probe_position(&self, position: usize) -> Probe<'_> {
        self.probe(self.records.link(position).hash)
    }

    #[inline(always)]
    fn probe(&self, hash: u32) -> Probe<'_> {
        prefetch(&self.heads[self.bucket(hash)]);
        Probe { table: self, hash, position: 0 }
    }

    /// Starts loading what says where its records are.
    #[inline]
    pub(crate) fn prefetch_pages(&self) {
        self.records.prefetch_pages();
    }

    #[inline]
    pub(crate) fn prefetch_position(&self, position: usize) {
        self.records.prefetch(position);
    }

    /// Starts loading where a new key would go.
    #[inline]
    pub(crate) fn prefetch_room(&self) {
        self.records.prefetch(self.next_position());
    }
}

impl Probe<'_> {
    /// Where its key probably is.
    pub(crate) fn position(self) -> Option<usize> {
        self.table.find(self.hash, |_| true)
    }

    /// Fetches each chain as far as its key.
    pub(crate) fn follow_all(probes: &mut [Probe]) {
        let mut probes = Probe::step_all(probes, |Probe { table, hash, .. }| table.heads[table.bucket(hash)]);
        while !probes.is_empty() {
            probes = Probe::step_all(probes, |Probe { table, hash, position }| {
                let link = table.records.link(position as usize);
                table.records.prefetch_outlier(position as usize);
                select_unpredictable(link.hash == hash, END_OF_CHAIN, link.next)
            });
        }
    }

    /// Returns those that go on. Which do is a matter of chance, so nothing branches on it.
    #[inline(always)]
    fn step_all<'p, 'a>(probes: &'p mut [Probe<'a>], next: impl Fn(Probe) -> u32) -> &'p mut [Probe<'a>] {
        let mut kept = 0;
        for index in 0..probes.len() {
            let position = next(probes[index]);
            probes[kept] = Probe { position, ..probes[index] };
            kept += usize::from(position != END_OF_CHAIN);
        }
        probes[..kept].iter().for_each(|probe| probe.table.prefetch_position(probe.position as usize));
        &mut probes[..kept]
    }
}
