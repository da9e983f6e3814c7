//! A mutex whose release is a plain store.
//!
//! A locked instruction costs 5 ns, and a pipelined request takes its shard three times (twice to prefetch),
//! so the second one that a usual mutex needs to release would be a fifth of the request's cost.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Condvar;
use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::primitives::Lock;

/// Longer than a request holds a shard, and shorter than going to sleep.
const SPINS: usize = 200;
/// Without a fence a release could in principle miss a thread that is just going to sleep, so no sleep is
/// longer than this.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

#[repr(C)]
pub(in crate::keyspace) struct Mutex<T> {
    sleepers: Sleepers,
    value: SpinMutex<T>,
}

#[derive(Default)]
struct Sleepers {
    alarm: Condvar,
    count: AtomicU32,
    room: parking_lot::Mutex<()>,
}

/// Its fields are dropped in order: the lock is released before anybody is woken.
pub(in crate::keyspace) struct Guard<'a, T> {
    value: SpinMutexGuard<'a, T>,
    wake: WakeOnDrop<'a>,
}

struct WakeOnDrop<'a>(&'a Sleepers);

impl Drop for WakeOnDrop<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.count.load(Ordering::Relaxed) != 0 {
            self.0.wake_one();
        }
    }
}

impl Sleepers {
    #[cold]
    fn wake_one(&self) {
        drop(self.room.lock());
        self.alarm.notify_one();
    }
}

impl<T> Mutex<T> {
    /// Returns when the lock looks free, or false once `give_up` has come.
    #[cold]
    fn wait(&self, give_up: Option<Instant>) -> bool {
        for _ in 0..SPINS {
            if !self.value.is_locked() {
                return true;
            }
            std::hint::spin_loop();
        }
        let mut room = self.sleepers.room.lock();
        self.sleepers.count.fetch_add(1, Ordering::SeqCst);
        let mut now = Instant::now();
        while self.value.is_locked() && give_up.is_none_or(|give_up| now < give_up) {
            let wake = now + LONGEST_SLEEP;
            self.sleepers.alarm.wait_until(&mut room, give_up.map_or(wake, |give_up| give_up.min(wake)));
            now = Instant::now();
        }
        self.sleepers.count.fetch_sub(1, Ordering::Relaxed);
        !self.value.is_locked() || give_up.is_none_or(|give_up| now < give_up)
    }
}

impl<T> Lock<T> for Mutex<T> {
    type Guard<'a>
        = Guard<'a, T>
    where
        T: 'a;

    fn new(value: T) -> Self {
        Mutex { sleepers: Sleepers::default(), value: SpinMutex::new(value) }
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<Guard<'_, T>> {
        Some(Guard { value: self.value.try_lock()?, wake: WakeOnDrop(&self.sleepers) })
    }

    #[inline(always)]
    fn lock(&self) -> Guard<'_, T> {
        loop {
            match self.try_lock() {
                Some(guard) => return guard,
                None => self.wait(None),
            };
        }
    }

    fn try_lock_for(&self, wait: Duration) -> Option<Guard<'_, T>> {
        self.try_lock().or_else(|| {
            let give_up = Some(Instant::now() + wait);
            std::iter::from_fn(|| self.wait(give_up).then(|| self.try_lock())).flatten().next()
        })
    }

    fn unlock_fair(guard: Guard<'_, T>) {
        /// About as long as a woken thread takes to run.
        const HEAD_START: Duration = Duration::from_micros(100);
        let sleepers = guard.wake.0;
        let waiting = sleepers.count.load(Ordering::Relaxed);
        drop(guard);
        if waiting > 0 {
            let start = Instant::now();
            while sleepers.count.load(Ordering::Relaxed) >= waiting && start.elapsed() < HEAD_START {
                std::thread::yield_now();
            }
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
