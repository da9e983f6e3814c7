//! What commands remember about a connection. Only its own thread touches this.

pub(super) mod client;
pub(super) mod profile;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::audience::blocking::Waiter;
use super::audience::pubsub::Subscriptions;
use super::audience::tracking::Tracker;
use super::audience::watch::Watched;
use super::cluster::{SlotWalk, Slots};
use super::commands::Command;
use super::commands::transactions::Queue;
use super::flags::SessionFlags;
use super::observe::{Trace, monitor};
use super::persistence::commands::Awaited;
use super::replication::{self, Peer};
use super::state::Server;
use crate::keyspace::DbIndex;
use crate::resp::{Protocol, Reply};
use crate::value::Object;
use client::Client;

/// Why the request at the head of the input is left there, to be run again. It may also be run again for no
/// reason, so its handler must check what it waits for each time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Park {
    /// For the server, which will be ready by this time or soon after. It is still run if the client has
    /// finished sending.
    Retry(Instant),
    /// For another client, which will call [`Client::wake`], or until this time. It is dropped if the client
    /// hangs up.
    Wait(Option<Instant>),
}

impl Park {
    /// After the others have had a turn.
    pub(super) fn next_turn() -> Park {
        Park::Retry(Instant::now())
    }

    /// While exclusive work, such as a long script, keeps everybody out.
    pub(super) fn shortly() -> Park {
        Park::Retry(Instant::now() + Duration::from_millis(1))
    }

    pub(super) fn until(self) -> Option<Instant> {
        match self {
            Park::Retry(until) => Some(until),
            Park::Wait(until) => until,
        }
    }
}

pub(super) struct Session {
    pub(super) client: Arc<Client>,
    pub(super) flags: SessionFlags,
    pub(super) trace: Trace,
    pub(super) db: DbIndex,
    pub(super) protocol: Protocol,
    pub(super) name: Vec<u8>,
    /// A handler that sets this writes no reply.
    pub(super) park: Option<Park>,
    /// Send what is pending, then close.
    pub(super) closing: bool,
    /// Arguments of its present request that a write may keep without copying them.
    pub(super) large_args: Vec<Arc<Object>>,
    pub(super) awaited: Option<Awaited>,
    pub(super) last_command: Option<&'static Command>,
    pub(super) queue: Queue,
    pub(super) queued_slots: Slots,
    pub(super) slot_walk: Option<Box<SlotWalk>>,
    pub(super) peer: Peer,
    pub(super) watched: Watched,
    pub(super) waiter: Option<Arc<Waiter>>,
    /// A blocked command's write, perhaps made by another thread, has been answered in this turn.
    pub(super) was_written_for: bool,
    pub(super) subscriptions: Subscriptions,
    pub(super) tracker: Option<Arc<Tracker>>,
    /// See [`super::audience::join`].
    pub(super) is_in_audience: bool,
}

impl Session {
    pub(super) fn new(client: Arc<Client>) -> Session {
        Session {
            client,
            flags: SessionFlags::empty(),
            trace: Trace::default(),
            db: 0,
            protocol: Protocol::Resp2,
            name: Vec::new(),
            park: None,
            closing: false,
            large_args: Vec::new(),
            awaited: None,
            last_command: None,
            queue: Queue::default(),
            queued_slots: Slots::None,
            slot_walk: None,
            peer: Peer::default(),
            watched: Watched::default(),
            waiter: None,
            was_written_for: false,
            subscriptions: Subscriptions::default(),
            tracker: None,
            is_in_audience: false,
        }
    }

    pub(super) fn set_protocol(&mut self, protocol: Protocol, reply: &mut Reply) {
        (self.protocol, reply.protocol) = (protocol, protocol);
        self.client.set_protocol(protocol);
    }

    /// Undoes whatever it has registered elsewhere.
    pub(super) fn end(&mut self, server: &Server) {
        monitor::leave(server, self);
        self.client.mark_closed();
        server.audience.forget(&server.engine, self);
        replication::forget(server, self);
        server.clients.remove(&self.client.id);
    }
}
