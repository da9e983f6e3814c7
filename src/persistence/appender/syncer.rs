//! The appender's thread. Each of its syncs serves everyone who waits by then.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::Appender;
use crate::keyspace::Modes;
use crate::persistence::AppendFsync;

/// How often the thread writes what nobody waits for, such as expiries, and retries after a failure.
const TICK: Duration = Duration::from_millis(100);
const SYNC_PERIOD: Duration = Duration::from_secs(1);

/// Those who wait for the thread's next pass.
#[derive(Default)]
pub(super) struct Queue {
    wakers: Vec<Waker>,
    wants_sync: bool,
    stopping: bool,
}

impl Appender {
    pub(super) fn enqueue(&self, waker: Waker, wants_sync: bool) {
        let mut queue = self.queue.lock();
        queue.wakers.push(waker);
        queue.wants_sync |= wants_sync;
        self.queued.notify_one();
    }

    /// The body of its thread.
    pub(in crate::persistence) fn run(&self) {
        let mut last_sync = Instant::now();
        loop {
            let pass = self.next_pass();
            let is_due = match self.fsync.load() {
                AppendFsync::Always => true,
                AppendFsync::EverySecond => last_sync.elapsed() + TICK >= SYNC_PERIOD,
                AppendFsync::No => false,
            };
            // Failures are recorded for those whom they concern.
            let _ = if is_due || pass.wants_sync || pass.stopping {
                last_sync = Instant::now();
                self.sync()
            } else {
                self.write(&mut self.tail.lock())
            };
            pass.wakers.into_iter().for_each(Waker::wake);
            if pass.stopping {
                return;
            }
        }
    }

    fn next_pass(&self) -> Queue {
        let mut queue = self.queue.lock();
        if queue.wakers.is_empty() && !queue.stopping {
            if self.engine.modes().contains(Modes::JOURNALED) {
                self.queued.wait_for(&mut queue, TICK);
            } else {
                self.queued.wait(&mut queue);
            }
        }
        std::mem::take(&mut queue)
    }

    pub(in crate::persistence) fn stop(&self) {
        self.queue.lock().stopping = true;
        self.queued.notify_one();
    }
}
