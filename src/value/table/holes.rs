//! Removing without moving the last member, for an owner that would have to be told of the move.
//!
//! The position becomes a hole, which the next new key fills. Holes form a ring through their links, in the
//! order in which they were made: `next` leads to a newer one, and `hash` to an older.

use super::Table;

#[derive(Clone, Debug, Default)]
pub(super) struct Holes {
    pub(super) len: usize,
    oldest: u32,
}

impl<Extra: Copy> Table<Extra> {
    /// Removes the key at a position and leaves a hole, whose `Extra` stays.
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
        self.links[self.oldest_hole()].hash as usize
    }

    fn join_holes(&mut self, older: usize, newer: usize) {
        self.links[older].next = newer as u32;
        self.links[newer].hash = older as u32;
    }

    fn forget_hole(&mut self, hole: usize) {
        let (older, newer) = (self.links[hole].hash, self.links[hole].next);
        self.join_holes(older as usize, newer as usize);
        if self.oldest_hole() == hole {
            self.holes.oldest = newer;
        }
        self.holes.len -= 1;
    }
}
