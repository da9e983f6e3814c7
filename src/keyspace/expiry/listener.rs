//! Delivering expired keys to the embedding program, outside any lock.
//!
//! Events are queued under their shard's lock, so each key's arrive in order, and none is ever dropped. A
//! listener that falls behind first stops the sweepers, then slows the callers that expire keys lazily.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::keyspace::engine::ListenerFn;
use crate::keyspace::{DbIndex, Deadline, Entry, OwnedValue, UnixMs, system_time};
use crate::value::{Hash, Kind};

const PAUSE_SWEEPS_AT: usize = 1 << 16;
const SLOW_CALLERS_AT: usize = 1 << 17;
/// Callers are slowed and never blocked: one may hold something that the listener waits for.
const CALLER_DELAY: Duration = Duration::from_millis(1);

/// A key, or a field of a hash, that has expired and been removed.
#[derive(Clone)]
pub struct Expired {
    db: DbIndex,
    key: Box<[u8]>,
    field: Option<Box<[u8]>>,
    value: OwnedValue,
    deadline: Deadline,
}

impl Expired {
    pub(in crate::keyspace) fn new(db: DbIndex, entry: Entry, deadline: Deadline) -> Expired {
        Expired { db, key: entry.key().into(), field: None, value: entry.to_owned(), deadline }
    }

    pub(super) fn of_field(db: DbIndex, key: &[u8], name: &[u8], value: &[u8], deadline: UnixMs) -> Expired {
        let (value, deadline) = (OwnedValue::from_string(value.to_vec()), Deadline::at(deadline));
        Expired { db, key: key.into(), field: Some(name.into()), value, deadline }
    }

    /// The index of its database.
    pub fn db(&self) -> usize {
        self.db
    }

    /// Its name.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The field's name, if it was a field that expired. A hash goes with its last field, and that is not
    /// reported again.
    pub fn field(&self) -> Option<&[u8]> {
        self.field.as_deref()
    }

    /// The type that the key held.
    pub fn kind(&self) -> Kind {
        if self.field.is_some() { Kind::Hash } else { self.value.kind() }
    }

    /// The value of a string or of a field.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.string().ok()
    }

    /// The last millisecond in which it lived.
    pub fn deadline(&self) -> SystemTime {
        system_time(self.deadline.unix_ms().unwrap_or_default())
    }
}

impl fmt::Debug for Expired {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let key = format_args!("b\"{}\"", self.key.escape_ascii());
        formatter.debug_struct("Expired").field("db", &self.db).field("key", &key).finish_non_exhaustive()
    }
}

pub(in crate::keyspace) enum Notice {
    One(Expired),
    /// The fields that died before an instant, of a hash that has gone. They are listed as they are
    /// delivered, so that no lock is held for as long as that takes.
    Fields {
        db: DbIndex,
        key: Box<[u8]>,
        hash: OwnedValue,
        before: UnixMs,
    },
}

impl Notice {
    fn for_each(self, mut tell: impl FnMut(Expired)) {
        match self {
            Notice::One(expired) => tell(expired),
            Notice::Fields { db, key, hash, before } => {
                let hash = hash.collection::<Hash>().expect("it had field deadlines");
                hash.dead_fields(before).for_each(|(field, deadline)| {
                    tell(Expired::of_field(db, &key, &field.name, &field.value, deadline))
                });
            }
        }
    }
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Notice>,
    /// One thread at a time, so that a listener that calls back in does not recurse.
    deliverer: Option<ThreadId>,
    stopping: bool,
}

pub(in crate::keyspace) struct Listener {
    call: ListenerFn,
    pub(super) threaded: bool,
    queue: Mutex<Queue>,
    arrived: Condvar,
    pub(in crate::keyspace) panics: AtomicU64,
}

impl Listener {
    pub(in crate::keyspace) fn new(call: ListenerFn, threaded: bool) -> Listener {
        Listener {
            call,
            threaded,
            queue: Mutex::default(),
            arrived: Condvar::new(),
            panics: AtomicU64::new(0),
        }
    }

    pub(in crate::keyspace) fn backlog(&self) -> usize {
        self.queue.lock().events.len()
    }

    pub(in crate::keyspace) fn is_behind(&self) -> bool {
        self.backlog() >= PAUSE_SWEEPS_AT
    }

    pub(in crate::keyspace) fn enqueue(&self, events: &mut Vec<Notice>) {
        self.queue.lock().events.extend(events.drain(..));
    }

    /// Called with no lock held. Without threads, the caller delivers.
    pub(in crate::keyspace) fn after_enqueue(&self) {
        let mut queue = self.queue.lock();
        if !self.threaded && queue.deliverer.is_none() {
            return self.deliver(&mut queue);
        }
        let slow = queue.events.len() >= SLOW_CALLERS_AT && queue.deliverer != Some(thread::current().id());
        drop(queue);
        self.arrived.notify_one();
        if slow {
            thread::sleep(CALLER_DELAY);
        }
    }

    fn deliver(&self, queue: &mut MutexGuard<Queue>) {
        const BATCH: usize = 256;
        queue.deliverer = Some(thread::current().id());
        while !queue.events.is_empty() {
            let count = queue.events.len().min(BATCH);
            let batch: Vec<Notice> = queue.events.drain(..count).collect();
            MutexGuard::unlocked(queue, || {
                batch.into_iter().for_each(|notice| notice.for_each(|event| self.call_guarded(event)))
            });
        }
        queue.events.shrink_to(BATCH);
        queue.deliverer = None;
    }

    fn call_guarded(&self, event: Expired) {
        if catch_unwind(AssertUnwindSafe(|| (self.call)(event))).is_err() {
            self.panics.fetch_add(1, Relaxed);
            tracing::error!("the expiry listener panicked");
        }
    }

    /// The body of its thread. It delivers what is queued before it ends.
    pub(in crate::keyspace) fn run(&self) {
        let mut queue = self.queue.lock();
        loop {
            self.deliver(&mut queue);
            if queue.stopping {
                return;
            }
            self.arrived.wait(&mut queue);
        }
    }

    pub(in crate::keyspace) fn stop(&self) {
        self.queue.lock().stopping = true;
        self.arrived.notify_one();
    }
}
