//! Freeing large values and flushed tables away from the threads that serve requests.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::keyspace::table::Table;
use crate::value::Object;

/// A smaller value is freed faster than it could be handed over.
const LARGE_BYTES: usize = 64 << 10;
/// A string is one allocation, so it is quick to free up to a far greater size.
const LARGE_STRING_BYTES: usize = 4 << 20;
/// With this many waiting, whoever made the garbage frees it, which slows the making.
const QUEUE_LIMIT: usize = 4096;

/// `None` asks the thread to end.
type Garbage = Option<Box<dyn Send>>;

pub(in crate::keyspace) struct Reclaimer {
    channel: Option<(Sender<Garbage>, Receiver<Garbage>)>,
}

impl Reclaimer {
    pub(in crate::keyspace) fn new(threaded: bool) -> Reclaimer {
        Reclaimer { channel: threaded.then(|| bounded(QUEUE_LIMIT)) }
    }

    pub(in crate::keyspace) fn free_objects(&self, objects: &mut Vec<Arc<Object>>) {
        objects
            .drain(..)
            .filter(|object| {
                object.heap_bytes() >= object.bytes().map_or(LARGE_BYTES, |_| LARGE_STRING_BYTES)
            })
            .for_each(|large| self.hand_over(large));
    }

    pub(in crate::keyspace) fn free_tables(&self, tables: &mut Vec<Table>, in_background: bool) {
        let tables = std::mem::take(tables);
        if in_background && !tables.is_empty() {
            self.hand_over(tables);
        }
    }

    fn hand_over(&self, garbage: impl Send + 'static) {
        if let Some((sender, _)) = &self.channel {
            let _ = sender.try_send(Some(Box::new(garbage)));
        }
    }

    /// The body of its thread.
    pub(in crate::keyspace) fn run(&self) {
        self.channel.iter().flat_map(|(_, receiver)| receiver).map_while(|garbage| garbage).for_each(drop);
    }

    pub(in crate::keyspace) fn stop(&self) {
        self.channel.iter().for_each(|(sender, _)| drop(sender.send(None)));
    }
}
