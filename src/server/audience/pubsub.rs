//! Who listens to which channels, and the delivery of messages.
//!
//! A message is put in each subscriber's inbox while the list of subscribers is locked, so none arrives after
//! its unsubscription. The publisher never waits for a socket.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use parking_lot::RwLock;

use crate::resp::Reply;
use crate::server::flags::SessionFlags;
use crate::server::session::Session;
use crate::server::session::client::{Client, MAX_INBOX_BYTES};
use crate::text::glob_matches;

/// The three separate spaces of names.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::server) enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub(in crate::server) const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
}

/// One session's subscriptions.
#[derive(Default)]
pub(in crate::server) struct Subscriptions([BTreeSet<Box<[u8]>>; 3]);

impl Subscriptions {
    pub(in crate::server) fn of(&self, topic: Topic) -> &BTreeSet<Box<[u8]>> {
        &self.0[topic as usize]
    }

    /// The number that a confirmation reports: channels and patterns count together.
    pub(in crate::server) fn count_with(&self, topic: Topic) -> usize {
        match topic {
            Topic::ShardChannel => self.of(topic).len(),
            _ => self.of(Topic::Channel).len() + self.of(Topic::Pattern).len(),
        }
    }
}

/// By id; never empty.
type Subscribers = BTreeMap<u64, Arc<Client>>;

type Table = RwLock<HashMap<Box<[u8]>, Subscribers>>;

#[derive(Default)]
pub(in crate::server) struct PubSub {
    tables: [Table; 3],
    /// Their lengths, so that publishers need not all write to the lock of one that is empty.
    lens: [AtomicUsize; 3],
    /// A script can publish without end while a subscriber's thread has no turn to apply its output limit.
    inbox_limit_bytes: AtomicUsize,
}

impl PubSub {
    fn table(&self, topic: Topic) -> &Table {
        &self.tables[topic as usize]
    }

    /// Takes the hard output limit of subscribers, where zero is none.
    pub(in crate::server) fn set_limit(&self, hard_bytes: u64) {
        let limit = usize::try_from(hard_bytes).ok().filter(|&bytes| bytes > 0);
        self.inbox_limit_bytes.store(limit.unwrap_or(MAX_INBOX_BYTES), Relaxed);
    }

    pub(in crate::server) fn subscribe(&self, session: &mut Session, topic: Topic, name: &[u8]) {
        if session.subscriptions.0[topic as usize].insert(name.into()) {
            let client = Arc::clone(&session.client);
            let mut table = self.table(topic).write();
            table.entry(name.into()).or_default().insert(client.id, client);
            self.lens[topic as usize].store(table.len(), SeqCst);
            session.flags.insert(SessionFlags::SUBSCRIBED);
        }
    }

    pub(in crate::server) fn unsubscribe(&self, session: &mut Session, topic: Topic, name: &[u8]) {
        if !session.subscriptions.0[topic as usize].remove(name) {
            return;
        }
        session
            .flags
            .set(SessionFlags::SUBSCRIBED, session.subscriptions.0.iter().any(|names| !names.is_empty()));
        let mut table = self.table(topic).write();
        if let Some(subscribers) = table.get_mut(name) {
            subscribers.remove(&session.client.id);
            if subscribers.is_empty() {
                table.remove(name);
                self.lens[topic as usize].store(table.len(), SeqCst);
            }
        }
    }

    pub(super) fn unsubscribe_all(&self, session: &mut Session) {
        for topic in Topic::ALL {
            for name in session.subscriptions.of(topic).clone() {
                self.unsubscribe(session, topic, &name);
            }
        }
    }

    /// Returns the number of deliveries.
    pub(in crate::server) fn publish(&self, channel: &[u8], message: &[u8]) -> usize {
        let direct = self.publish_to(Topic::Channel, b"message", channel, message);
        if self.len(Topic::Pattern) == 0 {
            return direct;
        }
        let patterns = self.table(Topic::Pattern).read();
        let matching = patterns.iter().filter(|(pattern, _)| glob_matches(pattern, channel));
        direct
            + matching
                .map(|(pattern, all)| self.deliver(all, &[b"pmessage", pattern, channel, message]))
                .sum::<usize>()
    }

    pub(in crate::server) fn publish_to_shard(&self, channel: &[u8], message: &[u8]) -> usize {
        self.publish_to(Topic::ShardChannel, b"smessage", channel, message)
    }

    fn publish_to(&self, topic: Topic, kind: &[u8], channel: &[u8], message: &[u8]) -> usize {
        if self.len(topic) == 0 {
            return 0;
        }
        self.table(topic).read().get(channel).map_or(0, |all| self.deliver(all, &[kind, channel, message]))
    }

    /// How many names have a subscriber.
    pub(in crate::server) fn len(&self, topic: Topic) -> usize {
        self.lens[topic as usize].load(SeqCst)
    }

    pub(in crate::server) fn names(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.table(topic).read().keys().cloned().collect()
    }

    pub(in crate::server) fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.table(topic).read().get(name).map_or(0, Subscribers::len)
    }

    fn deliver(&self, subscribers: &Subscribers, words: &[&[u8]]) -> usize {
        thread_local! {
            /// Kept so that an event allocates nothing under its shard's lock.
            static MESSAGE: RefCell<Reply> = RefCell::default();
        }
        MESSAGE.with_borrow_mut(|message| {
            message.array(words.len());
            words.iter().for_each(|word| message.bulk(word));
            subscribers.values().for_each(|client| {
                client.push_message(message.bytes(), self.inbox_limit_bytes.load(Relaxed))
            });
            message.clear();
        });
        subscribers.len()
    }
}
