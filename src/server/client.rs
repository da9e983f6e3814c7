//! A connection as other threads see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::stream::Address;
use super::worker::{Mailbox, Message};
use crate::resp::Reply;

pub(super) struct Client {
    /// From 1.
    pub(super) id: u64,
    pub(super) peer: Address,
    pub(super) local: Address,
    mailbox: Arc<Mailbox>,
    /// Its place among its worker's connections.
    pub(super) token: AtomicUsize,
    /// Output from other threads, in the protocol already.
    inbox: Mutex<Vec<u8>>,
    /// A wake-up is on its way, so another would add nothing.
    woken: AtomicBool,
    killed: AtomicBool,
}

impl Client {
    pub(super) fn new(id: u64, peer: Address, local: Address, mailbox: Arc<Mailbox>) -> Client {
        let (woken, killed) = (AtomicBool::new(true), AtomicBool::new(false));
        Client {
            id,
            peer,
            local,
            mailbox,
            token: AtomicUsize::new(0),
            inbox: Mutex::default(),
            woken,
            killed,
        }
    }

    /// Has its thread serve it: send what was pushed, and run a parked request again.
    pub(super) fn wake(&self) {
        if !self.woken.swap(true, SeqCst) {
            self.mailbox.send(Message::Wake(self.token.load(SeqCst)));
        }
    }

    /// Called by its thread before it looks at anything that a waker may have changed.
    #[inline]
    pub(super) fn take_wake_up(&self) -> bool {
        self.woken.load(SeqCst) && self.woken.swap(false, SeqCst)
    }

    /// Sends it bytes from any thread, between two replies.
    pub(super) fn push(&self, bytes: &[u8]) {
        self.inbox.lock().extend_from_slice(bytes);
        self.wake();
    }

    pub(super) fn drain_pushes(&self, reply: &mut Reply) {
        let pushed = std::mem::take(&mut *self.inbox.lock());
        reply.raw(&pushed);
    }

    /// Closes it, whatever output it has not been sent.
    pub(super) fn kill(&self) {
        self.killed.store(true, SeqCst);
        self.wake();
    }

    #[inline]
    pub(super) fn is_killed(&self) -> bool {
        self.killed.load(SeqCst)
    }
}
