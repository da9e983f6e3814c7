//! What other threads may know of a session: a copy, brought up to date after each of its turns.

use std::fmt::Write;

use super::Session;
use super::client::Client;
use crate::keyspace::{DbIndex, Tick};
use crate::resp::Protocol;
use crate::server::audience::pubsub::Topic;
use crate::server::audience::tracking::Mode;
use crate::server::flags::SessionFlags;

pub(in crate::server) struct Profile {
    pub(in crate::server) connected: Tick,
    /// When it last sent anything.
    pub(in crate::server) active: Tick,
    pub(in crate::server) name: Vec<u8>,
    pub(in crate::server) library_name: String,
    pub(in crate::server) library_version: String,
    pub(in crate::server) flags: SessionFlags,
    pub(in crate::server) db: DbIndex,
    pub(in crate::server) input_bytes: usize,
    pub(in crate::server) output_bytes: usize,
    pub(in crate::server) watched_keys: usize,
    pub(in crate::server) no_evict: bool,
    command: &'static str,
    subscriptions: [usize; 3],
    queued_commands: usize,
    queued_bytes: usize,
    /// The id that its invalidations go to (0 for its own), and whether they are broadcast.
    tracking: Option<(u64, bool)>,
}

impl Profile {
    pub(in crate::server) fn new() -> Profile {
        Profile {
            connected: Tick::now(),
            active: Tick::now(),
            name: Vec::new(),
            library_name: String::new(),
            library_version: String::new(),
            flags: SessionFlags::empty(),
            db: 0,
            input_bytes: 0,
            output_bytes: 0,
            watched_keys: 0,
            no_evict: false,
            command: "NULL",
            subscriptions: [0; 3],
            queued_commands: 0,
            queued_bytes: 0,
            tracking: None,
        }
    }

    pub(in crate::server) fn update(&mut self, session: &Session) {
        self.name.clone_from(&session.name);
        (self.flags, self.db, self.watched_keys) = (session.flags, session.db, session.watched.len());
        self.command = session.last_command.map_or("NULL", |command| command.spec.name);
        self.subscriptions = Topic::ALL.map(|topic| session.subscriptions.of(topic).len());
        (self.queued_commands, self.queued_bytes) = (session.queue.len(), session.queue.bytes());
        self.tracking = session.tracker.as_ref().map(|tracker| {
            (tracker.redirect.as_ref().map_or(0, |target| target.id), tracker.mode == Mode::Broadcast)
        });
    }

    /// Its TYPE for CLIENT LIST and KILL.
    pub(in crate::server) fn kind(&self) -> &'static str {
        let kinds = [
            (SessionFlags::PRIMARY, "primary"),
            (SessionFlags::REPLICA, "replica"),
            (SessionFlags::SUBSCRIBED, "pubsub"),
        ];
        kinds.iter().find(|(flag, _)| self.flags.contains(*flag)).map_or("normal", |(_, kind)| kind)
    }

    fn letters(&self) -> String {
        let letters = [
            ('M', self.flags.contains(SessionFlags::PRIMARY)),
            ('S', self.flags.contains(SessionFlags::REPLICA)),
            ('P', self.flags.contains(SessionFlags::SUBSCRIBED)),
            ('x', self.flags.contains(SessionFlags::MULTI)),
            ('b', self.flags.contains(SessionFlags::BLOCKED)),
            ('t', self.tracking.is_some()),
            ('B', self.tracking.is_some_and(|(_, is_broadcast)| is_broadcast)),
            ('e', self.no_evict),
            ('T', self.flags.contains(SessionFlags::NO_TOUCH)),
        ];
        let letters: String =
            letters.iter().filter(|(_, is_set)| *is_set).map(|(letter, _)| letter).collect();
        if letters.is_empty() { "N".into() } else { letters }
    }

    /// Appends its line of CLIENT LIST.
    pub(in crate::server) fn describe(&self, client: &Client, text: &mut String) {
        let [channels, patterns, shard_channels] = self.subscriptions;
        let multi = if self.flags.contains(SessionFlags::MULTI) { self.queued_commands as i64 } else { -1 };
        let fields: [(&str, &dyn std::fmt::Display); 27] = [
            ("id", &client.id),
            ("addr", &client.peer),
            ("laddr", &client.local),
            ("fd", &client.descriptor()),
            ("name", &String::from_utf8_lossy(&self.name)),
            ("age", &self.connected.elapsed().as_secs()),
            ("idle", &self.active.elapsed().as_secs()),
            ("flags", &self.letters()),
            ("db", &self.db),
            ("sub", &channels),
            ("psub", &patterns),
            ("ssub", &shard_channels),
            ("multi", &multi),
            ("watch", &self.watched_keys),
            ("qbuf", &self.input_bytes),
            // Clients parse these three, which describe buffers that a connection here does not have.
            ("qbuf-free", &0),
            ("argv-mem", &0),
            ("obl", &0),
            ("multi-mem", &self.queued_bytes),
            ("oll", &usize::from(self.output_bytes > 0)),
            ("omem", &self.output_bytes),
            ("tot-mem", &(self.input_bytes + self.output_bytes + self.queued_bytes)),
            ("events", &if self.output_bytes > 0 { "rw" } else { "r" }),
            ("cmd", &self.command),
            ("user", &"default"),
            ("redir", &self.tracking.map_or(-1, |(target, _)| target as i64)),
            ("resp", &if client.protocol() == Protocol::Resp3 { 3 } else { 2 }),
        ];
        for (name, value) in fields {
            let _ = write!(text, "{name}={value} ");
        }
        let _ = writeln!(text, "lib-name={} lib-ver={}", self.library_name, self.library_version);
    }
}
