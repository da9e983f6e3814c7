//! Removing without moving the last member, for an owner that would have to be told of the move.
//!
//! The position becomes a hole, which the next new key fills. Holes form a ring through their links, in the
//! order in which they were made: `next` leads to a newer one, and `hash` to an older.

use super::{Link, Table};

#[derive(Clone, Debug, Default)]
pub(super) struct Holes {
    pub(super) len: usize,
    oldest: u32,
}

impl Table {
    /// Removes the key at a position and leaves a hole, whose key and value are empty.
    pub(crate) fn vacate(&mut self, position: usize) {
        self.unlink(position);
        self.records.clear(position);
        let (newest, oldest) = if self.holes.len == 0 {
            self.holes.oldest = position as u32;
            (position, position)
        } else {
            (self.newest_hole(), self.oldest_hole())
        };
        self.join_holes(newest, position);
        self.join_holes(position, oldest);
        self.holes.len += 1;
    }

    /// Where the next new key will go. Finding a hole reads another.
    pub(super) fn next_position(&self) -> usize {
        if self.holes.len > 0 { self.newest_hole() } else { self.positions }
    }

    /// The newest is the likeliest to be cached.
    pub(super) fn take_hole(&mut self) -> Option<usize> {
        let hole = (self.holes.len > 0).then(|| self.newest_hole())?;
        self.forget_hole(hole);
        Some(hole)
    }

    /// Gives up the last position, which must be a hole.
    pub(crate) fn drop_last_hole(&mut self) {
        self.forget_hole(self.positions() - 1);
        self.pop();
    }

    /// Gives up the last position, whose key moves to the oldest hole. A queue leaves its newest just below
    /// the keys that remain, from where they would soon have to move again.
    pub(crate) fn move_last_into_hole(&mut self) {
        let hole = self.oldest_hole();
        self.forget_hole(hole);
        self.move_last_to(hole);
        self.pop();
    }

    pub(crate) fn oldest_hole(&self) -> usize {
        self.holes.oldest as usize
    }

    fn newest_hole(&self) -> usize {
        self.records.link(self.oldest_hole()).hash as usize
    }

    fn join_holes(&mut self, older: usize, newer: usize) {
        self.records.link_mut(older).next = newer as u32;
        self.records.link_mut(newer).hash = older as u32;
    }

    fn forget_hole(&mut self, hole: usize) {
        let Link { hash: older, next: newer } = self.records.link(hole);
        self.join_holes(older as usize, newer as usize);
        if self.oldest_hole() == hole {
            self.holes.oldest = newer;
        }
        self.holes.len -= 1;
    }
}
