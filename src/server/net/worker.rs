//! A request thread: an event loop over its own connections.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::{Events, Interest, Poll, Token};

use super::connection::{Connection, Next};
use super::mailbox::{self, Mail, Mailbox, Message};
use super::seats::Seats;
use super::stream::Stream;
use crate::config::Config;
use crate::resp::{MAX_REPLY_BYTES, Reply};
use crate::server::observe::Meter;
use crate::server::session::client::Client;
use crate::server::state::Server;

const WAKER: Token = Token(usize::MAX);
const READ_BYTES: usize = 128 << 10;
/// Replies to this many connections go out back to back. A client that serves several is then woken once and
/// not for each, and waking another core costs the sender more than a whole request.
const RESPOND_TOGETHER: usize = 64;

/// What one pass of the loop works with.
pub(super) struct Buffers {
    pub(super) input: Box<[u8]>,
    pub(super) reply: Reply,
    events: Events,
}

/// Its methods take `&self` and hold no borrow while a command runs, so that a long one can serve the others.
pub(in crate::server) struct Worker {
    pub(in crate::server) server: Arc<Server>,
    pub(in crate::server) max_string_bytes: Cell<usize>,
    pub(in crate::server) max_reply_bytes: Cell<usize>,
    pub(in crate::server) meter: Meter,
    config: RefCell<(u64, Rc<Config>)>,
    poll: RefCell<Poll>,
    mail: Mail,
    seats: RefCell<Seats>,
    spare_buffers: RefCell<Vec<Buffers>>,
    stopping: Cell<bool>,
}

pub(super) fn start(server: &Arc<Server>, index: usize) -> io::Result<(Arc<Mailbox>, JoinHandle<()>)> {
    let (server, poll) = (Arc::clone(server), Poll::new()?);
    let (mailbox, mail) = mailbox::open(poll.registry(), WAKER)?;
    let builder = thread::Builder::new()
        .name(format!("ebbtide-req{index}"))
        .stack_size(crate::server::script::STACK_BYTES);
    let thread = builder.spawn(move || {
        let worker = Worker {
            meter: Meter::new(&server),
            server,
            max_string_bytes: Cell::new(0),
            max_reply_bytes: Cell::new(MAX_REPLY_BYTES),
            config: RefCell::new((u64::MAX, Rc::default())),
            poll: RefCell::new(poll),
            mail,
            seats: RefCell::default(),
            spare_buffers: RefCell::default(),
            stopping: Cell::new(false),
        };
        worker.mail.adopt();
        crate::server::audience::blocking::enlist_thread();
        while !worker.stopping.get() {
            worker.pass(true);
        }
    })?;
    Ok((mailbox, thread))
}

impl Worker {
    /// This thread's copy of the settings.
    #[inline]
    pub(in crate::server) fn config(&self) -> Rc<Config> {
        let version = self.server.config_version();
        if self.config.borrow().0 != version {
            let config = Rc::new(Config::clone(&self.server.config()));
            self.max_string_bytes.set(config.proto_max_bulk_len);
            self.max_reply_bytes.set(super::limits::max_reply_bytes(&config));
            self.meter.configure(&self.server, &config);
            *self.config.borrow_mut() = (version, config);
        }
        Rc::clone(&self.config.borrow().1)
    }

    /// For a command that runs long: gives the thread's other connections a turn, without waiting for any.
    pub(in crate::server) fn serve_others(&self) {
        self.pass(false);
    }

    fn pass(&self, may_wait: bool) {
        let mut buffers = self.spare_buffers.borrow_mut().pop().unwrap_or_else(|| {
            let (input, events) = (vec![0; READ_BYTES].into(), Events::with_capacity(1024));
            Buffers { input, reply: Reply::default(), events }
        });
        self.gather(&mut buffers.events, may_wait);
        // They leave the queue one by one, so that a pass inside this one can reach the rest.
        let turns = self.seats.borrow().ready.len();
        for turns_left in (0..turns).rev() {
            let Some(token) = self.seats.borrow_mut().ready.pop_front() else { break };
            let last_of_group = turns_left % RESPOND_TOGETHER == 0;
            self.serve(token, &mut buffers, !last_of_group);
            if last_of_group {
                self.respond(&mut buffers);
            }
        }
        self.respond(&mut buffers);
        self.spare_buffers.borrow_mut().push(buffers);
    }

    fn respond(&self, buffers: &mut Buffers) {
        loop {
            let Some(token) = self.seats.borrow_mut().responding.pop_front() else { return };
            self.serve(token, buffers, false);
        }
    }

    /// Finds the connections that need a turn.
    fn gather(&self, events: &mut Events, may_wait: bool) {
        let mut seats = self.seats.borrow_mut();
        if self.mail.is_waiting() {
            self.read_mail(&mut seats);
        }
        let may_wait = may_wait && !self.stopping.get() && !self.mail.is_waiting();
        let timeout = if may_wait { seats.time_to_wait() } else { Some(Duration::ZERO) };
        if let Err(error) = self.poll.borrow_mut().poll(events, timeout) {
            assert!(error.kind() == ErrorKind::Interrupted, "cannot wait for sockets: {error}");
        }
        for event in events.iter() {
            if event.token() == WAKER {
                self.read_mail(&mut seats);
            } else {
                seats.note(event);
            }
        }
        seats.enqueue_due();
    }

    fn read_mail(&self, seats: &mut Seats) {
        for message in self.mail.take() {
            match message {
                Message::Connect(stream, client) => seats.add(|token| self.connect(token, stream, client)),
                Message::Wake(token) => seats.enqueue(token),
                Message::Trim => mimalloc::collect(false),
                Message::Stop => self.stopping.set(true),
            }
        }
    }

    fn connect(&self, token: usize, stream: Stream, client: Arc<Client>) -> Connection {
        client.token.store(token, SeqCst);
        let interest = Interest::READABLE | Interest::WRITABLE;
        if let Err(error) = stream.register(self.poll.borrow().registry(), Token(token), interest) {
            tracing::warn!(%error, "Cannot watch a new connection");
            client.kill();
        }
        let mut connection = Connection::new(stream, client);
        connection.session.log_out(&self.config());
        connection
    }

    fn serve(&self, token: usize, buffers: &mut Buffers, may_defer: bool) {
        let Some(mut connection) = self.seats.borrow_mut().take(token) else { return };
        // A bug in one command costs its connection, and not the data or the other clients.
        let next = catch_unwind(AssertUnwindSafe(|| connection.serve(self, buffers, may_defer)))
            .unwrap_or_else(|_| {
                tracing::error!(
                    client = connection.session.client.id,
                    "Closing a client whose command panicked"
                );
                Ok(Next::Close)
            });
        let next = next.unwrap_or(Next::Close);
        if let Next::Close = next {
            buffers.reply.clear();
            connection.session.end(&self.server);
        }
        self.seats.borrow_mut().put_back(token, connection, next);
    }
}
