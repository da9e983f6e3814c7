//! One of this server's replicas, as its connection, its sender and INFO see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;

use crate::rdb::RdbFormat;
use crate::server::net::stream::Address;
use crate::server::session::client::Client;

const NO_POSITION: u64 = u64::MAX;

/// What a connection has said of itself with REPLCONF.
#[derive(Default)]
pub(super) struct Introduction {
    pub(super) host: Option<String>,
    pub(super) port: u16,
    /// It can read a snapshot whose length is not known beforehand.
    pub(super) takes_marks: bool,
    /// It can follow the stream through a change of id.
    pub(super) takes_new_ids: bool,
    pub(super) wants_only_snapshot: bool,
    /// Redis and Valkey write the deadlines of fields in different ways.
    pub(super) format: Option<RdbFormat>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    AwaitingSnapshot,
    ReceivingSnapshot,
    Online,
}

#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) stage: Stage,
    pub(super) acknowledged: Option<u64>,
    /// How much of the stream its append-only file has on disk.
    pub(super) synced: Option<u64>,
    /// When it last acknowledged, or else entered its stage.
    since: Instant,
}

pub(super) struct Replica {
    pub(super) client: Arc<Client>,
    pub(super) introduction: Introduction,
    /// How much of the stream it has been sent, or has in its snapshot.
    position: AtomicU64,
    standing: Mutex<Standing>,
    pub(super) holds_sweeps: AtomicBool,
}

impl Replica {
    pub(super) fn new(client: Arc<Client>, introduction: Introduction) -> Replica {
        let standing = Standing {
            stage: Stage::AwaitingSnapshot,
            acknowledged: None,
            synced: None,
            since: Instant::now(),
        };
        Replica {
            client,
            introduction,
            position: AtomicU64::new(NO_POSITION),
            standing: Mutex::new(standing),
            holds_sweeps: AtomicBool::new(false),
        }
    }

    pub(super) fn host(&self) -> String {
        match (&self.introduction.host, &self.client.peer) {
            (Some(announced), _) => announced.clone(),
            (None, Address::Tcp(address)) => address.ip().to_canonical().to_string(),
            (None, Address::Unix(_)) => "localhost".into(),
        }
    }

    pub(super) fn position(&self) -> Option<u64> {
        Some(self.position.load(SeqCst)).filter(|&position| position != NO_POSITION)
    }

    pub(super) fn set_position(&self, offset: u64) {
        self.position.store(offset, SeqCst);
    }

    pub(super) fn standing(&self) -> Standing {
        *self.standing.lock()
    }

    pub(super) fn enter(&self, stage: Stage) {
        let mut standing = self.standing.lock();
        (standing.stage, standing.since) = (stage, Instant::now());
    }

    pub(super) fn acknowledge(&self, offset: u64, synced: Option<u64>) {
        let mut standing = self.standing.lock();
        standing.synced = standing.synced.max(synced);
        (standing.acknowledged, standing.since) = (standing.acknowledged.max(Some(offset)), Instant::now());
    }

    pub(super) fn is_online(&self) -> bool {
        self.standing().stage == Stage::Online
    }

    pub(super) fn lag_seconds(&self) -> u64 {
        self.standing().since.elapsed().as_secs()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_killed()
    }

    pub(super) fn close(&self, reason: impl std::fmt::Display) {
        if !self.is_closed() {
            tracing::warn!(address = %self.client.peer, %reason, "Dropping a replica");
            self.hang_up();
        }
    }

    pub(super) fn hang_up(&self) {
        self.client.kill();
        self.client.shut_down();
    }
}
