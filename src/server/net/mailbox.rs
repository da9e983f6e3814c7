//! How any thread reaches a request thread.
//!
//! A sender queues its message and then rings. The worker sleeps only after it has found the mailbox not
//! rung, so only the first ring after that needs a system call, and none does from the worker itself.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crossbeam_channel::{Receiver, Sender, unbounded};
use mio::{Registry, Token, Waker};

use super::stream::Stream;
use crate::server::session::client::Client;

pub(in crate::server) enum Message {
    Connect(Stream, Arc<Client>),
    Wake(usize),
    /// Hand the allocator's empty pages in.
    Trim,
    Stop,
}

/// It holds at most one wake-up for each connection.
pub(in crate::server) struct Mailbox {
    sender: Sender<Message>,
    waker: Waker,
    rung: AtomicBool,
}

thread_local! {
    /// Only compared.
    static OWN_MAILBOX: Cell<*const Mailbox> = const { Cell::new(std::ptr::null()) };
}

impl Mailbox {
    pub(in crate::server) fn send(&self, message: Message) {
        if self.sender.send(message).is_ok()
            && !self.rung.swap(true, SeqCst)
            && !std::ptr::eq(self, OWN_MAILBOX.get())
            && let Err(error) = self.waker.wake()
        {
            tracing::error!(%error, "Cannot wake a request thread");
        }
    }
}

/// The worker's end. Once it is dropped, so is whatever is sent.
pub(super) struct Mail {
    mailbox: Arc<Mailbox>,
    messages: Receiver<Message>,
}

/// A ring wakes the poll that `registry` belongs to, with `token`.
pub(super) fn open(registry: &Registry, token: Token) -> io::Result<(Arc<Mailbox>, Mail)> {
    let ((sender, messages), waker) = (unbounded(), Waker::new(registry, token)?);
    let mailbox = Arc::new(Mailbox { sender, waker, rung: AtomicBool::new(false) });
    Ok((Arc::clone(&mailbox), Mail { mailbox, messages }))
}

impl Mail {
    /// Promises that this thread asks [`Mail::is_waiting`] before each sleep.
    pub(super) fn adopt(&self) {
        OWN_MAILBOX.set(Arc::as_ptr(&self.mailbox));
    }

    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        self.mailbox.rung.load(SeqCst)
    }

    pub(super) fn take(&self) -> impl Iterator<Item = Message> {
        self.mailbox.rung.store(false, SeqCst);
        self.messages.try_iter()
    }
}
