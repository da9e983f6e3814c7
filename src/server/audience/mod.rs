//! Everything in the server that must hear of changes to keys: WATCH, blocked clients, client tracking and
//! keyspace notifications.
//!
//! The keyspace reports changes only while somebody has an interest in them.

pub(super) mod blocking;
mod notifications;
pub(super) mod pubsub;
mod registry;
pub(super) mod tracking;
pub(super) mod watch;

use parking_lot::Mutex;

use super::dispatch::Request;
use super::session::Session;
use crate::command::Outcome;
use crate::config::Config;
use crate::keyspace::{Change, Claim, DbIndex, Engine, EventClass, Modes, Observer, Txn};
use blocking::Waiters;
use notifications::Notifications;
use pubsub::PubSub;
use tracking::Tracking;
use watch::Watches;

pub(super) struct Audience {
    pub(super) watches: Watches,
    pub(super) waiters: Waiters,
    pub(super) tracking: Tracking,
    pub(super) pubsub: PubSub,
    notifications: Notifications,
    interested_sessions: Mutex<usize>,
}

impl Audience {
    pub(super) fn new(shards: usize) -> Audience {
        Audience {
            watches: Watches::new(shards),
            waiters: Waiters::new(shards),
            tracking: Tracking::new(shards),
            pubsub: PubSub::default(),
            notifications: Notifications::default(),
            interested_sessions: Mutex::new(0),
        }
    }

    pub(super) fn apply(&self, engine: &Engine, config: &Config) {
        self.notifications.choose(config.notify_keyspace_events);
        self.pubsub.set_limit(config.client_output_buffer_limit.pubsub.hard_bytes);
        self.tracking.set_max_keys(config.tracking_table_max_keys);
        self.add_interest(engine, 0);
    }

    fn add_interest(&self, engine: &Engine, change: isize) {
        let mut sessions = self.interested_sessions.lock();
        *sessions = sessions.strict_add_signed(change);
        engine.switch(Modes::OBSERVED, *sessions > 0 || self.notifications.are_on());
    }

    /// Forgets a session's watches, wait, tracking and subscriptions.
    pub(super) fn forget(&self, engine: &Engine, session: &mut Session) {
        self.watches.unwatch(session);
        self.waiters.abandon(session);
        self.tracking.stop(session);
        self.pubsub.unsubscribe_all(session);
        if std::mem::take(&mut session.is_in_audience) {
            self.add_interest(engine, -1);
        }
    }
}

/// Has changes reported from now until the session ends, which spares a worker that pops in a loop from
/// switching reports for every command. Returns false if it parked the request instead.
pub(super) fn join(request: &mut Request) -> Outcome<bool> {
    if request.session.is_in_audience {
        return Ok(true);
    }
    let server = request.server();
    // With the gate held, no script is under way that began with reports off and has yet to reach our keys.
    request.in_transaction(&Claim::exclusive(), |session, txn| {
        session.is_in_audience = true;
        server.audience.add_interest(&server.engine, 1);
        if !txn.modes().contains(Modes::OBSERVED) {
            txn.switch(Modes::OBSERVED, true);
        }
        Ok(())
    })?;
    Ok(request.session.is_in_audience)
}

impl Observer for Audience {
    fn changed(&self, change: &Change) {
        if !matches!(change.event.class, EventClass::New | EventClass::Miss) {
            self.watches.changed(change);
            self.waiters.changed(change);
            self.tracking.changed(change);
        }
        self.notifications.publish(&self.pubsub, change);
    }

    fn replaced(&self, txn: &mut Txn, dbs: &[DbIndex]) {
        self.watches.replaced(txn, dbs);
        self.waiters.replaced(dbs);
        self.tracking.invalidate_all();
    }
}
