//! The count of memory in use, which all threads change and seldom write to together.
//!
//! A thread keeps its changes in a balance of its own until they come to a set share of the total. At the
//! limit its writes and its evictions cancel out, so that the total is only read.
//!
//! Invariant: each balance was within its step when it last changed, and the steps of all threads add up to
//! one part in [`ACCURACY`] of the total.

use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use crate::striped::Striped;

const ACCURACY: usize = 128;

#[derive(Default)]
pub(super) struct Tally {
    shared: CachePadded<Shared>,
    balances: Striped<AtomicIsize>,
}

#[derive(Default)]
struct Shared {
    /// Below zero if one thread has freed what another has yet to hand in.
    total: AtomicIsize,
    peak: AtomicIsize,
}

impl Tally {
    #[inline]
    pub(super) fn add(&self, bytes: isize) {
        let own = self.balances.own();
        let step = self.rough() >> (ACCURACY * self.balances.iter().len()).ilog2();
        if (own.fetch_add(bytes, Relaxed) + bytes).unsigned_abs() > step {
            self.hand_in(own);
        }
    }

    fn hand_in(&self, balance: &AtomicIsize) {
        let bytes = balance.swap(0, Relaxed);
        self.shared.peak.fetch_max(self.shared.total.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }

    /// Leaves out every balance.
    #[inline(always)]
    pub(super) fn rough(&self) -> usize {
        self.shared.total.load(Relaxed).max(0) as usize
    }

    /// Leaves out the balances of other threads.
    #[inline]
    pub(super) fn estimate(&self) -> usize {
        (self.shared.total.load(Relaxed) + self.balances.own().load(Relaxed)).max(0) as usize
    }

    /// Hands in every balance, so that all threads see the exact count, and returns it.
    pub(super) fn gather(&self) -> usize {
        let owing = self.balances.iter().filter(|balance| balance.load(Relaxed) != 0);
        owing.for_each(|balance| self.hand_in(balance));
        self.rough()
    }

    pub(super) fn peak(&self) -> usize {
        self.gather();
        self.shared.peak.load(Relaxed) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOTAL: usize = 1 << 30;

    #[test]
    fn the_balances_of_any_number_of_threads_stay_within_the_stated_share() {
        let tally = Tally::default();
        tally.add(TOTAL as isize);
        for threads in 1..=100 {
            let write = || (0..100).for_each(|_| tally.add(5000));
            std::thread::scope(|scope| drop(scope.spawn(write)));
            let exact = TOTAL + threads * 500_000;
            assert!(exact - tally.estimate() <= exact / ACCURACY);
        }
        assert_eq!((tally.gather(), tally.peak()), (TOTAL + 50_000_000, TOTAL + 50_000_000));
    }

    #[test]
    fn writes_and_removals_that_cancel_out_leave_the_total_alone() {
        let tally = Tally::default();
        tally.add(TOTAL as isize);
        for (change, balance) in [(8192, 8192), (-8192, 0)].repeat(1000) {
            tally.add(change);
            assert_eq!((tally.rough(), tally.estimate()), (TOTAL, TOTAL + balance));
        }
    }
}
