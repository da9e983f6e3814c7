//! Turning a call back into a keyspace, from a closure that runs under a lock, into an error.
//!
//! It covers every keyspace, since two that call each other could deadlock too.

use std::cell::Cell;

use crate::error::{Error, Result};

thread_local! {
    static IN_CLOSURE: Cell<bool> = const { Cell::new(false) };
}

/// Comes before any lock is taken.
#[inline(always)]
pub(super) fn enter() -> Result<()> {
    if IN_CLOSURE.get() { Err(Error::Reentrant) } else { Ok(()) }
}

/// Runs the user's closure while a lock is held.
#[inline(always)]
pub(super) fn under_lock<R>(closure: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        #[inline(always)]
        fn drop(&mut self) {
            IN_CLOSURE.set(self.0);
        }
    }

    let _restore = Restore(IN_CLOSURE.replace(true));
    closure()
}
