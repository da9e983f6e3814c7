//! Who waits for each key, in order of arrival.
//!
//! A queue is *ready* from a change to its key until a round of serving that began after that change has
//! ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst, fence};

use dashmap::DashMap;
use smallvec::SmallVec;

use super::{Waiter, take_on};
use crate::keyspace::{Change, DbIndex, Engine, Txn};
use crate::server::audience::registry::Registry;

#[derive(Clone, PartialEq)]
pub(super) struct QueueName {
    pub(super) shard: usize,
    pub(super) db: DbIndex,
    pub(super) key: SmallVec<[u8; 48]>,
}

impl QueueName {
    pub(super) fn new(engine: &Engine, db: DbIndex, key: &[u8]) -> QueueName {
        QueueName { shard: engine.shard_of(engine.key(key).hash), db, key: key.into() }
    }
}

#[derive(Default)]
struct Queue {
    /// By ticket; never empty.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// The ticket of its first waiter, which tells it from an earlier queue of the same name.
    founder: u64,
    changes: u64,
    changes_served: u64,
    retry_when_gone: bool,
    /// The waiter that has been woken to serve it, and keeps trying until a round ends.
    delegate: Option<u64>,
}

impl Queue {
    fn is_ready(&self) -> bool {
        self.changes_served < self.changes
    }

    fn mark_ready(&mut self, shard: usize, db: DbIndex, key: &[u8]) {
        self.changes += 1;
        if !take_on(QueueName { shard, db, key: key.into() }) {
            self.delegate = None;
            self.wake_oldest();
        }
    }

    fn wake_oldest(&mut self) {
        if let Some((&ticket, oldest)) = self.waiters.first_key_value().filter(|_| self.is_ready())
            && self.delegate.replace(ticket) != Some(ticket)
        {
            oldest.client.wake();
        }
    }
}

/// One pass over a queue.
#[derive(Clone, Copy)]
pub(super) struct Round {
    founder: u64,
    changes: u64,
    /// Some waiter must be tried even if the key is missing.
    pub(super) retry_when_gone: bool,
}

pub(in crate::server) struct Waiters {
    queues: Registry<BTreeMap<DbIndex, Queue>>,
    by_client: DashMap<u64, Arc<Waiter>>,
    /// How many are in `by_client`, which would take its locks to say.
    clients: AtomicUsize,
    tickets: AtomicU64,
    /// How many queues are ready.
    ready: AtomicUsize,
}

impl Waiters {
    pub(in crate::server) fn new(shards: usize) -> Waiters {
        Waiters {
            queues: Registry::new(shards),
            by_client: DashMap::new(),
            clients: AtomicUsize::new(0),
            tickets: AtomicU64::new(1),
            ready: AtomicUsize::new(0),
        }
    }

    pub(in crate::server) fn clients(&self) -> usize {
        self.clients.load(SeqCst)
    }

    pub(in crate::server) fn keys(&self) -> usize {
        self.queues.len()
    }

    pub(super) fn of_client(&self, client: u64) -> Option<Arc<Waiter>> {
        self.by_client.get(&client).map(|waiter| Arc::clone(&waiter))
    }

    pub(super) fn next_ticket(&self) -> u64 {
        self.tickets.fetch_add(1, SeqCst)
    }

    pub(super) fn add(&self, waiter: &Arc<Waiter>) {
        self.clients.fetch_add(1, SeqCst);
        for name in &waiter.queues {
            self.queues.edit(name.shard, |keys| {
                let queue = keys.entry(name.key[..].into()).or_default().entry(name.db);
                let queue = queue.or_insert_with(|| Queue { founder: waiter.ticket, ..Queue::default() });
                queue.retry_when_gone |= waiter.block.group.is_some();
                queue.waiters.insert(waiter.ticket, Arc::clone(waiter));
            });
        }
        self.by_client.insert(waiter.client.id, Arc::clone(waiter));
    }

    pub(super) fn remove(&self, waiter: &Waiter) {
        for name in &waiter.queues {
            self.queues.find(name.shard, |keys| {
                let (index, _, queues) = keys.get_full_mut(&name.key[..])?;
                let queue = queues.get_mut(&name.db)?;
                queue.waiters.remove(&waiter.ticket);
                if queue.waiters.is_empty() {
                    self.update(queue, |queue| queue.changes_served = queue.changes);
                    queues.remove(&name.db);
                }
                queues.is_empty().then(|| keys.swap_remove_index(index))
            });
        }
        self.by_client.remove(&waiter.client.id);
        self.clients.fetch_sub(1, SeqCst);
    }

    #[inline]
    fn with<R>(
        &self,
        shard: usize,
        db: DbIndex,
        key: &[u8],
        visit: impl FnOnce(&mut Queue) -> R,
    ) -> Option<R> {
        self.queues.find(shard, |keys| keys.get_mut(key)?.get_mut(&db).map(|queue| self.update(queue, visit)))
    }

    /// Keeps count of the ready queues.
    #[inline]
    fn update<R>(&self, queue: &mut Queue, visit: impl FnOnce(&mut Queue) -> R) -> R {
        let was_ready = queue.is_ready();
        let result = visit(queue);
        match (was_ready, queue.is_ready()) {
            (false, true) => _ = self.ready.fetch_add(1, SeqCst),
            (true, false) => _ = self.ready.fetch_sub(1, SeqCst),
            _ => {}
        }
        result
    }

    fn with_named<R>(&self, name: &QueueName, visit: impl FnOnce(&mut Queue) -> R) -> Option<R> {
        self.with(name.shard, name.db, &name.key, visit)
    }

    #[inline]
    pub(in crate::server) fn changed(&self, &Change { shard, db, key, .. }: &Change) {
        self.with(shard, db, key, |queue| queue.mark_ready(shard, db, key));
    }

    pub(in crate::server) fn replaced(&self, dbs: &[DbIndex]) {
        self.queues.for_each(|shard, key, queues| {
            for (&db, queue) in queues.iter_mut().filter(|(db, _)| dbs.contains(db)) {
                self.update(queue, |queue| queue.mark_ready(shard, db, key));
            }
        });
    }

    /// Has this thread serve the queue if it is ready, and returns whether it is.
    pub(super) fn help_if_ready(&self, shard: usize, db: DbIndex, key: &[u8]) -> bool {
        self.with(shard, db, key, |queue| queue.is_ready()) == Some(true)
            && take_on(QueueName { shard, db, key: key.into() })
    }

    /// For exclusive work, which may reach any key: has this thread serve every ready queue, and returns
    /// whether there is one. If not, none becomes ready but through that work.
    pub(super) fn help_any_ready(&self, txn: &mut Txn) -> bool {
        // Orders the closing of the gate before the look at which shards have queues.
        fence(SeqCst);
        // A push that came before the gate closed may still be under way.
        txn.wait_out_others_in(self.queues.occupied());
        let mut is_helping = false;
        if self.ready.load(SeqCst) > 0 {
            self.queues.for_each(|shard, key, queues| {
                for (&db, _) in queues.iter().filter(|(_, queue)| queue.is_ready()) {
                    is_helping |= take_on(QueueName { shard, db, key: key.into() });
                }
            });
        }
        is_helping
    }

    /// Leaves a ready queue to its oldest waiter's thread.
    pub(super) fn delegate(&self, name: &QueueName) {
        self.with_named(name, Queue::wake_oldest);
    }

    pub(super) fn begin_round(&self, name: &QueueName) -> Option<Round> {
        self.with_named(name, |&mut Queue { founder, changes, retry_when_gone, .. }| Round {
            founder,
            changes,
            retry_when_gone,
        })
    }

    /// The oldest waiter after `ticket` that is `wanted`.
    pub(super) fn next_after(
        &self,
        name: &QueueName,
        ticket: u64,
        wanted: impl Fn(&Waiter) -> bool,
    ) -> Option<Arc<Waiter>> {
        self.with_named(name, |queue| {
            queue.waiters.range(ticket + 1..).map(|(_, next)| next).find(|next| wanted(next)).cloned()
        })?
    }

    pub(super) fn end_round(&self, name: &QueueName, round: Round) {
        self.with_named(name, |queue| {
            if queue.founder == round.founder {
                queue.changes_served = queue.changes_served.max(round.changes);
                // A change during the round may have been left to a waiter that has since been served.
                if queue.delegate.take().is_some() {
                    queue.wake_oldest();
                }
            }
        });
    }
}
