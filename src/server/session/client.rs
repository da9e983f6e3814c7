//! A connection as other threads see it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::profile::Profile;
use crate::resp::{Protocol, Reply};
use crate::server::net::mailbox::{Mailbox, Message};
use crate::server::net::stream::{Address, Stream};

/// Its thread empties the inbox into the output buffer, where `client-output-buffer-limit` applies. This is
/// the limit, where that gives none, for a client whose thread is kept from it while messages pour in.
pub(in crate::server) const MAX_INBOX_BYTES: usize = 256 << 20;

thread_local! {
    static HAS_PUSHED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread has pushed anything to a client since it last asked.
pub(in crate::server) fn take_has_pushed() -> bool {
    HAS_PUSHED.take()
}

/// Output from other threads, in the protocol already.
#[derive(Default)]
struct Inbox {
    bytes: Vec<u8>,
    /// Where the last message starts.
    last: usize,
    /// It outgrew its limit, and takes nothing more.
    is_flooded: bool,
}

impl Inbox {
    fn append(&mut self, message: &[u8]) {
        self.last = self.bytes.len();
        self.bytes.extend_from_slice(message);
    }
}

pub(in crate::server) struct Client {
    /// From 1.
    pub(in crate::server) id: u64,
    pub(in crate::server) peer: Address,
    pub(in crate::server) local: Address,
    /// `None` for the link to a primary, which has its own thread.
    mailbox: Option<Arc<Mailbox>>,
    /// Its place among its worker's connections.
    pub(in crate::server) token: AtomicUsize,
    pub(in crate::server) profile: Mutex<Profile>,
    stream: OnceLock<Weak<Stream>>,
    is_resp3: AtomicBool,
    inbox: Mutex<Inbox>,
    /// A wake-up is on its way, so another would add nothing.
    woken: AtomicBool,
    killed: AtomicBool,
    /// Its output holds messages whose senders may not have logged their writes yet.
    pub(in crate::server) has_fresh_pushes: AtomicBool,
}

impl Client {
    pub(in crate::server) fn new(
        id: u64,
        peer: Address,
        local: Address,
        mailbox: Option<Arc<Mailbox>>,
    ) -> Client {
        let (woken, killed) = (AtomicBool::new(true), AtomicBool::new(false));
        Client {
            id,
            peer,
            local,
            mailbox,
            token: AtomicUsize::new(0),
            profile: Mutex::new(Profile::new()),
            stream: OnceLock::new(),
            is_resp3: AtomicBool::new(false),
            inbox: Mutex::default(),
            woken,
            killed,
            has_fresh_pushes: AtomicBool::new(false),
        }
    }

    /// Has its thread serve it: send what was pushed, and run a parked request again.
    pub(in crate::server) fn wake(&self) {
        if !self.woken.swap(true, SeqCst)
            && let Some(mailbox) = &self.mailbox
        {
            mailbox.send(Message::Wake(self.token.load(SeqCst)));
        }
    }

    /// Called by its thread before it looks at anything that a waker may have changed.
    #[inline]
    pub(in crate::server) fn take_wake_up(&self) -> bool {
        self.woken.load(SeqCst) && self.woken.swap(false, SeqCst)
    }

    /// Sends it bytes from any thread, between two replies.
    pub(in crate::server) fn push(&self, bytes: &[u8]) {
        self.push_with(MAX_INBOX_BYTES, |inbox| inbox.append(bytes));
    }

    /// Pushes a RESP2 array, in the form that its protocol has for messages.
    pub(in crate::server) fn push_message(&self, array: &[u8], limit_bytes: usize) {
        self.push_with(limit_bytes.saturating_sub(array.len()), |inbox| {
            inbox.append(array);
            if self.protocol() == Protocol::Resp3 {
                inbox.bytes[inbox.last] = b'>';
            }
        });
    }

    /// For a message that says nothing new if it is the last one waiting.
    pub(in crate::server) fn push_unless_repeated(&self, bytes: &[u8]) {
        self.push_with(MAX_INBOX_BYTES, |inbox| {
            if inbox.bytes[inbox.last..] != *bytes {
                inbox.append(bytes);
            }
        });
    }

    /// Closes it instead if `limit_bytes` are waiting.
    fn push_with(&self, limit_bytes: usize, add: impl FnOnce(&mut Inbox)) {
        match &mut *self.inbox.lock() {
            inbox if inbox.is_flooded || inbox.bytes.len() >= limit_bytes => {
                *inbox = Inbox { is_flooded: true, ..Inbox::default() };
                self.mark_closed();
            }
            inbox => add(inbox),
        }
        HAS_PUSHED.set(true);
        self.wake();
    }

    pub(in crate::server) fn drain_pushes(&self, reply: &mut Reply) {
        let mut inbox = self.inbox.lock();
        let pushed = std::mem::take(&mut inbox.bytes);
        inbox.last = 0;
        drop(inbox);
        if !pushed.is_empty() {
            self.has_fresh_pushes.store(true, Relaxed);
            reply.raw(&pushed);
        }
    }

    pub(in crate::server) fn is_flooded(&self) -> bool {
        self.inbox.lock().is_flooded
    }

    /// Closes it, whatever output it has not been sent.
    pub(in crate::server) fn kill(&self) {
        self.mark_closed();
        self.wake();
        if self.mailbox.is_none() {
            self.shut_down();
        }
    }

    /// Ends the connection now, whichever threads still hold its socket.
    pub(in crate::server) fn shut_down(&self) {
        self.stream().inspect(|stream| stream.shut_down());
    }

    pub(super) fn mark_closed(&self) {
        self.killed.store(true, SeqCst);
    }

    pub(in crate::server) fn attach(&self, stream: &Arc<Stream>) {
        self.stream.get_or_init(|| Arc::downgrade(stream));
    }

    pub(in crate::server) fn stream(&self) -> Option<Arc<Stream>> {
        self.stream.get()?.upgrade()
    }

    pub(in crate::server) fn descriptor(&self) -> i32 {
        self.stream().map_or(-1, |stream| stream.descriptor())
    }

    /// Asks the socket, since its own thread may not yet have heard that the peer hung up.
    pub(in crate::server) fn has_gone(&self) -> bool {
        self.is_killed() || self.stream().is_none_or(|stream| stream.has_ended())
    }

    pub(in crate::server) fn protocol(&self) -> Protocol {
        if self.is_resp3.load(SeqCst) { Protocol::Resp3 } else { Protocol::Resp2 }
    }

    pub(in crate::server) fn set_protocol(&self, protocol: Protocol) {
        self.is_resp3.store(protocol == Protocol::Resp3, SeqCst);
    }

    #[inline]
    pub(in crate::server) fn is_killed(&self) -> bool {
        self.killed.load(SeqCst)
    }
}
