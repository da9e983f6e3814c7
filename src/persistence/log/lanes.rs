//! Where commits wait to be merged: a lane for each thread, and the round that they join.
//!
//! A lane's lock is its thread's alone but for one visit by each merge. Only a lane's first commit in a round
//! writes anything shared, to put the lane on the round's roll.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::Position;
use super::sheet::{Order, Sheet};
use crate::keyspace::{Effects, Stamp};

/// Threads beyond this many share lanes, which only costs time.
const LANES: usize = 256;

#[derive(Default)]
struct Lane {
    /// For even and odd rounds: the open one, and one that a merge has closed and not yet collected. A sheet
    /// is empty unless the lane is on its round's roll.
    sheets: [Sheet; 2],
    last_stamp: Stamp,
}

/// The lanes that have commits in the open round.
#[derive(Default)]
struct Roll {
    lanes: Vec<usize>,
    /// Idle lanes keep no memory.
    spare_sheets: Vec<Sheet>,
}

/// Read by every commit, and written with the roll locked.
struct Rounds {
    open: AtomicU64,
    /// The last that has any commit.
    last_used: AtomicU64,
    /// Several lanes are on the roll.
    is_crowded: AtomicBool,
}

pub(super) struct Lanes {
    lanes: Box<[CachePadded<Mutex<Lane>>]>,
    rounds: CachePadded<Rounds>,
    /// Even. Exclusive work takes the next odd number.
    fence: CachePadded<AtomicU64>,
    roll: CachePadded<Mutex<Roll>>,
    counter: fn() -> Stamp,
}

pub(super) struct Commit {
    pub(super) stamp: Stamp,
    pub(super) lane_bytes: usize,
    pub(super) is_first_of_round: bool,
}

#[inline]
fn own_lane() -> usize {
    crate::striped::thread_number() % LANES
}

impl Lane {
    #[inline]
    fn sheet(&mut self, round: Position) -> &mut Sheet {
        &mut self.sheets[(round % 2) as usize]
    }
}

impl Lanes {
    pub(super) fn new(counter: fn() -> Stamp) -> Lanes {
        let rounds = Rounds { open: 1.into(), last_used: 0.into(), is_crowded: false.into() };
        Lanes {
            lanes: (0..LANES).map(|_| CachePadded::default()).collect(),
            rounds: CachePadded::new(rounds),
            fence: CachePadded::default(),
            roll: CachePadded::default(),
            counter,
        }
    }

    #[inline]
    pub(super) fn last_used_round(&self) -> Position {
        self.rounds.last_used.load(SeqCst)
    }

    pub(super) fn is_round_used(&self) -> bool {
        self.rounds.open.load(SeqCst) <= self.last_used_round()
    }

    /// As [`crate::keyspace::Journal::commit`].
    #[inline]
    pub(super) fn commit(&self, effects: &Effects, after: Option<Stamp>) -> Commit {
        let index = own_lane();
        let lane = &mut *self.lanes[index].lock();
        // In this order: the flag is lowered only after its round has closed.
        let (mut is_crowded, mut round) =
            (self.rounds.is_crowded.load(SeqCst), self.rounds.open.load(SeqCst));
        let mut is_first_of_round = false;
        if lane.sheet(round).is_empty() {
            (round, is_crowded) = self.enrol(index, lane);
            is_first_of_round = !is_crowded;
        }
        let least = lane.last_stamp.max(after.unwrap_or_default()) + 1;
        let stamp = if is_crowded { least.max((self.counter)()) } else { least };
        let fence =
            if after.is_some() { self.fence.load(SeqCst) } else { self.fence.fetch_add(2, SeqCst) + 1 };
        lane.last_stamp = stamp;
        let sheet = lane.sheet(round);
        sheet.push(Order { fence, stamp }, effects);
        Commit { stamp, lane_bytes: sheet.len_bytes(), is_first_of_round }
    }

    /// Returns the round that the lane is now in, and whether it has company there.
    #[cold]
    fn enrol(&self, index: usize, lane: &mut Lane) -> (Position, bool) {
        let mut roll = self.roll.lock();
        let (round, is_crowded) = (self.rounds.open.load(SeqCst), !roll.lanes.is_empty());
        roll.lanes.push(index);
        *lane.sheet(round) = roll.spare_sheets.pop().unwrap_or_default();
        self.rounds.last_used.store(round, SeqCst);
        self.rounds.is_crowded.store(is_crowded, SeqCst);
        (round, is_crowded)
    }

    /// If the open round has commits, shows them to `merge` and returns its number. One call at a time.
    pub(super) fn close_round(&self, merge: impl FnOnce(&mut [Sheet])) -> Option<Position> {
        if !self.is_round_used() {
            return None;
        }
        let mut roll = self.roll.lock();
        let (round, lanes) = (self.rounds.open.fetch_add(1, SeqCst), std::mem::take(&mut roll.lanes));
        drop(roll);
        // A commit reads the round under its lane's lock, so each that joined this one is finished when
        // found.
        let collect = |index: usize| std::mem::take(self.lanes[index].lock().sheet(round));
        let mut sheets: Vec<Sheet> = lanes.into_iter().map(collect).collect();
        merge(&mut sheets);
        sheets.iter_mut().for_each(Sheet::clear);
        self.roll.lock().spare_sheets.append(&mut sheets);
        Some(round)
    }
}
