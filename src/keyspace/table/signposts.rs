//! A copy of a table's directory that is read without the lock, only to prefetch.
//!
//! Taking a lock waits for all earlier loads, so a bucket that is prefetched before it overlaps with the
//! previous operation's cache misses. A stale or torn copy costs a useless prefetch and nothing else.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use super::Table;
use super::resize::MAX_DEPTH;
use super::segment::{Bucket, FULL_BUCKET_BITS};
use crate::raw::PAGE_BYTES;

#[derive(Default)]
pub(crate) struct Signposts {
    depth: AtomicU8,
    /// One copy for each depth that the directory has had, so that none need be freed under a reader. Each
    /// word is a segment's address plus its depth.
    copies: [OnceLock<Box<[AtomicUsize]>>; MAX_DEPTH as usize + 1],
}

impl Signposts {
    #[inline(always)]
    pub(crate) fn bucket_address(&self, hash: u64) -> Option<usize> {
        let copy = self.copies.get(usize::from(self.depth.load(Relaxed)))?.get()?;
        let word = copy.get(super::directory_index(hash, copy.len()))?.load(Relaxed);
        let home = hash.wrapping_shl(word as u32) >> (64 - FULL_BUCKET_BITS);
        Some((word & !(PAGE_BYTES - 1)) + home as usize * size_of::<Bucket>())
    }

    pub(crate) fn point_to(&self, table: &mut Table) {
        table.relaid = false;
        let Some(depth) = table.directory.len().checked_ilog2() else {
            return self.depth.store(u8::MAX, Relaxed);
        };
        let copy =
            self.copies[depth as usize].get_or_init(|| table.directory.iter().map(|_| 0.into()).collect());
        for (word, &number) in copy.iter().zip(&table.directory) {
            let segment = &table.segments[number as usize];
            word.store(std::ptr::from_ref(segment.bucket(0)).addr() + usize::from(segment.depth), Relaxed);
        }
        self.depth.store(depth as u8, Relaxed);
    }
}
