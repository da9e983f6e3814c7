//! Who may touch which shards.
//!
//! Work that knows its keys locks their shards in ascending order. Work that does not (a script, FLUSHALL)
//! closes the *gate* instead, and then visits shards one at a time in any order.
//!
//! Everyone else looks at the gate once they hold all their shards. If it is open, they come before the
//! exclusive work, which cannot reach their shards until they finish. If it is closed, they let go of
//! everything and queue for it. So nobody sees exclusive work half done, and nobody deadlocks: shards are
//! waited for in ascending order or with none held, and the gate only with no shard held.
//!
//! One shard may be the *leaf*, which any transaction can add to its locks late (the expiry feed needs that).
//! Nobody waits while holding it: a claim that meets it early starts again, behind the gate, and takes it
//! last. Since work that came before the gate closed can still reach the leaf, exclusive work waits for all
//! of that to end before it first visits the leaf.

mod mutex;
mod primitives;
#[cfg(test)]
mod tests;

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::Tick;
use primitives::{Flag, Lock, Parking, Primitives};

/// How long [`Patience::Brief`] lets exclusive work run before it gives up.
const BRIEF_WAIT: Duration = Duration::from_millis(1);
/// A thread that closes the gate again and again hands it to the next in line at least this often.
const FAIR_INTERVAL: Duration = Duration::from_micros(200);
const NO_LEAF: usize = usize::MAX;

/// What a transaction needs locked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claim {
    /// Ascending and distinct.
    shards: SmallVec<[u16; 16]>,
    exclusive: bool,
}

impl Claim {
    /// Any key, with everybody else kept out.
    pub(crate) fn exclusive() -> Claim {
        Claim { shards: SmallVec::new(), exclusive: true }
    }

    pub(crate) fn make_exclusive(&mut self) {
        self.exclusive = true;
    }

    /// Work that may log holds some shard even if it has no key, or exclusive work could not wait it out.
    #[cfg(feature = "server")]
    #[inline]
    pub(crate) fn hold_at_least(&mut self, shard: impl FnOnce() -> usize) {
        if self.shards.is_empty() {
            self.add_shard(shard());
        }
    }

    #[inline]
    pub(crate) fn add_shard(&mut self, shard: usize) {
        if let Err(position) = self.shards.binary_search(&(shard as u16)) {
            self.shards.insert(position, shard as u16);
        }
    }
}

/// How long to wait for a closed gate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    Forever,
    /// For a thread that has other things to do, such as other connections to serve.
    Brief,
}

type Guard<'a, T, P> = <<P as Primitives>::Mutex<T> as Lock<T>>::Guard<'a>;

pub(super) struct Locks<T, P: Primitives = Parking> {
    shards: Box<[CachePadded<P::Mutex<T>>]>,
    /// Holds the time of the last fair hand-over.
    gate: CachePadded<P::Mutex<Tick>>,
    closed: CachePadded<P::Flag>,
    /// Somebody waited for the present exclusive work in vain, so the next need not try.
    overdue: P::Flag,
    /// Read under a shard's lock or the gate, which order it.
    leaf: AtomicUsize,
}

impl<T, P: Primitives> Locks<T, P> {
    pub(super) fn new(shards: impl Iterator<Item = T>) -> Self {
        Locks {
            shards: shards.map(|shard| CachePadded::new(Lock::new(shard))).collect(),
            gate: CachePadded::new(Lock::new(Tick::now())),
            closed: CachePadded::default(),
            overdue: P::Flag::default(),
            leaf: AtomicUsize::new(NO_LEAF),
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.shards.len()
    }

    /// For exclusive work, which must visit every shard both before and after, and allow no
    /// [`Held::take_leaf`] in between.
    pub(super) fn set_leaf(&self, shard: Option<usize>) {
        self.leaf.store(shard.unwrap_or(NO_LEAF), Relaxed);
    }

    fn is_leaf(&self, shard: usize) -> bool {
        self.leaf.load(Relaxed) == shard
    }

    /// Ignores the gate, for statistics and housekeeping that change no key.
    pub(super) fn inspect(&self, shard: usize) -> Guard<'_, T, P> {
        self.shards[shard].lock()
    }

    #[inline(always)]
    pub(super) fn try_inspect(&self, shard: usize) -> Option<Guard<'_, T, P>> {
        self.shards[shard].try_lock()
    }

    /// Holds nothing yet. Locks are taken in place, because moving a transaction stalls on its fresh stores.
    #[inline(always)]
    pub(super) fn none(&self) -> Held<'_, T, P> {
        Held { locks: self, first: None, more: ManuallyDrop::new(None) }
    }

    fn queue_at_gate(&self, patience: Patience) -> Option<Guard<'_, Tick, P>> {
        if patience == Patience::Forever {
            return Some(self.gate.lock());
        }
        let turn = if self.overdue.get() { self.gate.try_lock() } else { self.gate.try_lock_for(BRIEF_WAIT) };
        if self.overdue.get() != turn.is_none() {
            self.overdue.set(turn.is_none());
        }
        turn
    }
}

enum More<'a, T: 'a, P: Primitives + 'a> {
    Shards(Vec<(usize, Guard<'a, T, P>)>),
    Gate {
        turn: Guard<'a, Tick, P>,
        /// All earlier transactions are known to have ended.
        alone: bool,
    },
}

/// The locks of one transaction.
pub(super) struct Held<'a, T, P: Primitives = Parking> {
    locks: &'a Locks<T, P>,
    first: Option<(usize, Guard<'a, T, P>)>,
    /// Dropped by `release`; the wrapper keeps a second attempt off the hot path.
    more: ManuallyDrop<Option<More<'a, T, P>>>,
}

impl<T, P: Primitives> Held<'_, T, P> {
    /// False only when patience runs out.
    #[inline(always)]
    pub(super) fn take_one(&mut self, shard: usize, patience: Patience) -> bool {
        self.first = Some((shard, self.locks.shards[shard].lock()));
        !self.locks.closed.get() || self.take_behind_gate(&[shard as u16], patience)
    }

    /// Waits for neither the shard nor the gate.
    #[inline(always)]
    pub(super) fn take_one_if_free(&mut self, shard: usize) -> bool {
        let Some(guard) = self.locks.shards[shard].try_lock() else { return false };
        if self.locks.closed.get() {
            return false;
        }
        self.first = Some((shard, guard));
        true
    }

    /// False only when patience runs out.
    pub(super) fn take(&mut self, claim: &Claim, patience: Patience) -> bool {
        if claim.exclusive {
            let Some(turn) = self.locks.queue_at_gate(patience) else { return false };
            *self.more = Some(More::Gate { turn, alone: false });
            self.locks.closed.set(true);
            return true;
        }
        self.lock_ascending(&claim.shards) && !self.locks.closed.get()
            || self.take_behind_gate(&claim.shards, patience)
    }

    #[cold]
    fn take_behind_gate(&mut self, shards: &[u16], patience: Patience) -> bool {
        self.release();
        let Some(_turn) = self.locks.queue_at_gate(patience) else { return false };
        let others: SmallVec<[u16; 16]> =
            shards.iter().copied().filter(|&shard| !self.locks.is_leaf(shard.into())).collect();
        self.lock_ascending(&others);
        if others.len() < shards.len() {
            self.take_leaf();
        }
        true
    }

    /// Gives up rather than wait for a shard while it holds the leaf.
    fn lock_ascending(&mut self, shards: &[u16]) -> bool {
        let lock = |shard: u16| (shard.into(), self.locks.shards[usize::from(shard)].lock());
        self.first = shards.first().copied().map(lock);
        if shards.len() > 1 {
            let mut guards = Vec::with_capacity(shards.len() - 1);
            for &[held, next] in shards.array_windows() {
                if self.locks.is_leaf(held.into()) {
                    return false;
                }
                guards.push(lock(next));
            }
            *self.more = Some(More::Shards(guards));
        }
        true
    }

    /// Adds the leaf, of which there must be one, to what is held.
    pub(super) fn take_leaf(&mut self) {
        let leaf = self.locks.leaf.load(Relaxed);
        if self.shard(leaf).is_none()
            && let More::Shards(guards) = self.more.get_or_insert_with(|| More::Shards(Vec::new()))
        {
            let position = guards.partition_point(|&(shard, _)| shard < leaf);
            guards.insert(position, (leaf, self.locks.shards[leaf].lock()));
        }
    }

    pub(super) fn is_exclusive(&self) -> bool {
        matches!(*self.more, Some(More::Gate { .. }))
    }

    /// Visits the shards that are locked just now.
    #[inline(always)]
    pub(super) fn for_each(&mut self, mut visit: impl FnMut(&mut T)) {
        self.first.iter_mut().for_each(|(_, guard)| visit(guard));
        if let Some(More::Shards(guards)) = &mut *self.more {
            guards.iter_mut().for_each(|(_, guard)| visit(guard));
        }
    }

    /// `None` if the shard was not claimed.
    #[inline(always)]
    pub(super) fn shard(&mut self, shard: usize) -> Option<&mut T> {
        if self.first.as_ref().is_some_and(|(first, _)| *first == shard) {
            return self.first.as_mut().map(|(_, guard)| &mut **guard);
        }
        self.other_shard(shard)
    }

    #[cold]
    fn other_shard(&mut self, shard: usize) -> Option<&mut T> {
        match self.more.as_mut()? {
            More::Shards(guards) => {
                let position = guards.binary_search_by_key(&shard, |(index, _)| *index).ok()?;
                Some(&mut guards[position].1)
            }
            More::Gate { alone, .. } => {
                self.first = None;
                if self.locks.is_leaf(shard) && !std::mem::replace(alone, true) {
                    self.locks.shards.iter().for_each(|shard| drop(shard.lock()));
                }
                Some(&mut self.first.insert((shard, self.locks.shards[shard].lock())).1)
            }
        }
    }

    /// Lets go of the shard that exclusive work last visited, so that others get as far as the gate.
    #[inline]
    pub(super) fn rest(&mut self) {
        if self.is_exclusive() {
            self.first = None;
        }
    }

    /// Hands the first shard straight to a waiting thread, so that coming back at once cannot starve it.
    pub(super) fn release_fairly(&mut self) {
        if let Some((_, guard)) = self.first.take() {
            P::Mutex::<T>::unlock_fair(guard);
        }
        self.release();
    }

    #[inline(always)]
    pub(super) fn release(&mut self) {
        self.first = None;
        if self.more.is_some() {
            self.release_more();
        }
    }

    #[cold]
    fn release_more(&mut self) {
        if let Some(More::Gate { turn: mut last_fair, .. }) = self.more.take() {
            self.locks.closed.set(false);
            if last_fair.elapsed() > FAIR_INTERVAL {
                *last_fair = Tick::now();
                P::Mutex::<Tick>::unlock_fair(last_fair);
            }
        }
    }
}

impl<T, P: Primitives> Drop for Held<'_, T, P> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}
