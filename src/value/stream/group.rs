//! A consumer group: how far it has read, and which consumer owes an acknowledgement for what.
//!
//! An id is in the group's pending list exactly when it is in its owner's. A pending id may name an entry
//! that has since been removed from the log.

use std::collections::{BTreeMap, BTreeSet};

use super::name::Name;
use super::{Log, StreamId, count_one_more};
use crate::raw::{prefetch, prefetch_whole};

/// What one pending id costs in the two trees, whose nodes are little over half full when ids ascend.
const PENDING_BYTES: usize = (size_of::<(StreamId, Pending)>() + size_of::<StreamId>()) * 7 / 4;

/// A consumer group.
#[derive(Clone, Default)]
pub(crate) struct Group {
    /// Entries above this are new to the group.
    pub(crate) last_delivered: StreamId,
    /// How many entries were ever added up to `last_delivered`, if that is known.
    pub(crate) entries_read: Option<u64>,
    pending: BTreeMap<StreamId, Pending>,
    consumers: BTreeMap<Name, Consumer>,
    names_bytes: usize,
}

/// An entry that was delivered and is not yet acknowledged.
#[derive(Clone)]
pub(crate) struct Pending {
    pub(crate) owner: Name,
    pub(crate) delivery: Delivery,
}

/// When an entry was last delivered, and how often in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Delivery {
    pub(crate) at: u64,
    pub(crate) count: u64,
}

impl Delivery {
    pub(crate) fn idle_ms(self, now: u64) -> u64 {
        now.saturating_sub(self.at)
    }

    /// The count after one more delivery.
    pub(crate) fn next_count(self) -> u64 {
        count_one_more(self.count)
    }
}

/// A member of a group.
#[derive(Clone)]
pub(crate) struct Consumer {
    name: Name,
    /// When it last asked for entries.
    pub(crate) seen_at: u64,
    /// When it last got any.
    pub(crate) active_at: Option<u64>,
    pending: BTreeSet<StreamId>,
}

impl Consumer {
    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(crate) fn pending(&self) -> &BTreeSet<StreamId> {
        &self.pending
    }
}

impl Group {
    pub(crate) fn new(last_delivered: StreamId, entries_read: Option<u64>) -> Self {
        Self { last_delivered, entries_read, ..Self::default() }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.pending.len() * PENDING_BYTES
            + self.consumers.len() * 2 * size_of::<Consumer>()
            + self.names_bytes
    }

    pub(crate) fn pending(&self) -> &BTreeMap<StreamId, Pending> {
        &self.pending
    }

    /// Starts loading the oldest pending entry and the first consumer.
    pub(super) fn prefetch_lists(&self) {
        self.pending.keys().next().into_iter().for_each(prefetch);
        self.pending.values().next().into_iter().for_each(|pending| _ = prefetch_whole(pending));
        self.consumers.iter().next().into_iter().for_each(|(name, consumer)| {
            prefetch(name);
            prefetch_whole(consumer);
        });
    }

    /// Follows [`Group::prefetch_lists`].
    pub(super) fn prefetch_owed(&self) {
        self.consumers
            .values()
            .next()
            .and_then(|consumer| consumer.pending.first())
            .into_iter()
            .for_each(prefetch);
    }

    /// The consumers in the order of their names.
    pub(crate) fn consumers(&self) -> impl ExactSizeIterator<Item = &Consumer> + Clone {
        self.consumers.values()
    }

    pub(crate) fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub(crate) fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Adds a consumer unless the name is taken.
    pub(crate) fn add_consumer(&mut self, name: &[u8], seen_at: u64, active_at: Option<u64>) -> bool {
        if self.consumers.contains_key(name) {
            return false;
        }
        self.names_bytes += name.len();
        let name = Name::from(name);
        self.consumers.insert(name.clone(), Consumer { name, seen_at, active_at, pending: BTreeSet::new() });
        true
    }

    /// Removes a consumer with its pending ids, and says how many those were.
    pub(crate) fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        self.names_bytes -= name.len();
        for id in &consumer.pending {
            self.pending.remove(id);
        }
        Some(consumer.pending.len())
    }

    /// Makes `id` pending for a consumer, taking it from any other. Does nothing if there is no such
    /// consumer.
    pub(crate) fn assign(&mut self, id: StreamId, consumer: &[u8], delivery: Delivery) {
        let Some(consumer) = self.consumers.get_mut(consumer) else { return };
        let changes_hands = consumer.pending.insert(id);
        let earlier = self.pending.insert(id, Pending { owner: consumer.name.clone(), delivery });
        if changes_hands && let Some(earlier) = earlier {
            self.release(id, &earlier);
        }
    }

    /// Takes `id` off the pending lists, and says whether it was there.
    pub(crate) fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(pending) = self.pending.remove(&id) else { return false };
        self.release(id, &pending);
        true
    }

    fn release(&mut self, id: StreamId, pending: &Pending) {
        if let Some(owner) = self.consumers.get_mut(&*pending.owner) {
            owner.pending.remove(&id);
        }
    }

    /// Moves the group past `id`, which is the log's next entry after `last_delivered`.
    pub(crate) fn advance(&mut self, id: StreamId, log: &Log) {
        let none_skipped = self.last_delivered >= log.first_id() && !log.has_holes_from(self.last_delivered);
        self.entries_read = match self.entries_read {
            Some(read) if none_skipped => Some(count_one_more(read)),
            _ => log.entries_up_to(id),
        };
        self.last_delivered = id;
    }

    /// How many entries the group has yet to read, unless deletions have made that unknown.
    pub(crate) fn lag(&self, log: &Log) -> Option<i64> {
        let read = match self.entries_read {
            Some(read) if log.entries_added > 0 && !log.has_holes_from(self.last_delivered) => read,
            _ => log.entries_up_to(self.last_delivered)?,
        };
        // Negative if a client has set the counters at odds.
        Some(log.entries_added.wrapping_sub(read).cast_signed())
    }

    /// The lowest id that is pending or yet to be read.
    pub(super) fn first_needed_id(&self) -> StreamId {
        let unread = self.last_delivered.next().unwrap_or(StreamId::MAX);
        self.pending.first_key_value().map_or(unread, |(&id, _)| id.min(unread))
    }
}
