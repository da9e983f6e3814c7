//! The mutex and flag that the locking protocol is built from, so that a model checker can swap them.

use std::ops::DerefMut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::mutex::Mutex;

pub(in crate::keyspace) trait Primitives {
    type Mutex<T>: Lock<T>;
    type Flag: Flag;
}

/// A mutex that a panic does not poison.
pub(in crate::keyspace) trait Lock<T> {
    type Guard<'a>: DerefMut<Target = T>
    where
        Self: 'a;

    fn new(value: T) -> Self;
    fn lock(&self) -> Self::Guard<'_>;
    fn try_lock(&self) -> Option<Self::Guard<'_>>;
    fn try_lock_for(&self, wait: Duration) -> Option<Self::Guard<'_>>;
    fn unlock_fair(guard: Self::Guard<'_>);
}

pub(in crate::keyspace) trait Flag: Default {
    fn get(&self) -> bool;
    fn set(&self, value: bool);
}

pub(in crate::keyspace) struct Parking;

impl Primitives for Parking {
    type Mutex<T> = Mutex<T>;
    type Flag = AtomicBool;
}

/// Closing needs no fence: whoever locks a shard after the exclusive work has visited it sees the flag
/// through that shard's mutex, and for anyone else it does not matter.
impl Flag for AtomicBool {
    #[inline(always)]
    fn get(&self) -> bool {
        self.load(Ordering::Acquire)
    }

    fn set(&self, value: bool) {
        self.store(value, Ordering::Release);
    }
}
