//! `notify-keyspace-events`: changes published as messages.
//!
//! They are published under the key's lock, which puts each key's events in order.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use smallvec::SmallVec;

use super::pubsub::{PubSub, Topic};
use crate::config::KeyspaceEvents;
use crate::keyspace::{Change, DbIndex, Event, EventClass};

#[derive(Default)]
pub(in crate::server) struct Notifications(AtomicU16);

impl Notifications {
    pub(super) fn choose(&self, events: KeyspaceEvents) {
        self.0.store(events.bits(), SeqCst);
    }

    fn chosen(&self) -> KeyspaceEvents {
        KeyspaceEvents::from_bits_retain(self.0.load(SeqCst))
    }

    pub(super) fn are_on(&self) -> bool {
        self.chosen().intersects(KeyspaceEvents::KEYSPACE | KeyspaceEvents::KEYEVENT)
    }

    #[inline]
    pub(in crate::server) fn publish(&self, pubsub: &PubSub, &Change { db, key, event, .. }: &Change) {
        let chosen = self.chosen();
        let is_heard = || pubsub.len(Topic::Channel) + pubsub.len(Topic::Pattern) > 0;
        if chosen.is_empty() || !chosen.intersects(classes(event)) || !is_heard() {
            return;
        }
        if chosen.contains(KeyspaceEvents::KEYSPACE) {
            pubsub.publish(&channel(b"__keyspace@", db, key), event.name.as_bytes());
        }
        if chosen.contains(KeyspaceEvents::KEYEVENT) {
            pubsub.publish(&channel(b"__keyevent@", db, event.name.as_bytes()), key);
        }
    }
}

/// The letters, any of which selects the event.
fn classes(event: Event) -> KeyspaceEvents {
    match event.class {
        // Redis files it under one letter and Valkey under the other.
        EventClass::ExpiredField => KeyspaceEvents::HASH | KeyspaceEvents::EXPIRED,
        EventClass::Generic => KeyspaceEvents::GENERIC,
        EventClass::String => KeyspaceEvents::STRING,
        EventClass::List => KeyspaceEvents::LIST,
        EventClass::Set => KeyspaceEvents::SET,
        EventClass::Hash => KeyspaceEvents::HASH,
        EventClass::SortedSet => KeyspaceEvents::SORTED_SET,
        EventClass::Stream => KeyspaceEvents::STREAM,
        EventClass::Expired => KeyspaceEvents::EXPIRED,
        EventClass::Evicted => KeyspaceEvents::EVICTED,
        EventClass::New => KeyspaceEvents::NEW,
        EventClass::Miss => KeyspaceEvents::MISS,
    }
}

fn channel(prefix: &[u8], db: DbIndex, subject: &[u8]) -> SmallVec<[u8; 128]> {
    let mut channel = SmallVec::new();
    for part in [prefix, itoa::Buffer::new().format(db).as_bytes(), b"__:", subject] {
        channel.extend_from_slice(part);
    }
    channel
}
