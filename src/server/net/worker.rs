//! A request thread: an event loop over its own connections.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use mio::{Events, Interest, Poll, Token, Waker};
use slab::Slab;

use super::connection::{Connection, Next};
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

pub(in crate::server) enum Message {
    Connect(Stream, Arc<Client>),
    Wake(usize),
    /// Hand the allocator's empty pages in.
    Trim,
    Stop,
}

/// The way to reach a worker. It holds at most one wake-up for each connection.
pub(in crate::server) struct Mailbox {
    sender: Sender<Message>,
    waker: Waker,
    /// The worker will look before it sleeps, so a system call would add nothing.
    rung: AtomicBool,
}

thread_local! {
    /// Only compared: a worker that sends to itself is awake.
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

/// What one pass of the loop works with.
pub(in crate::server) struct Buffers {
    pub(in crate::server) input: Box<[u8]>,
    pub(in crate::server) reply: Reply,
    events: Events,
}

struct Seat {
    /// Out while it is being served.
    connection: Option<Box<Connection>>,
    readable: bool,
    hung_up: bool,
    queued: bool,
    timer: Option<Instant>,
}

/// The connections, and which need a turn.
#[derive(Default)]
struct Seats {
    all: Slab<Seat>,
    ready: VecDeque<usize>,
    responding: VecDeque<usize>,
    timers: BTreeSet<(Instant, usize)>,
}

impl Seats {
    #[inline]
    fn enqueue(&mut self, token: usize) -> Option<&mut Seat> {
        let seat = self.all.get_mut(token)?;
        if !std::mem::replace(&mut seat.queued, true) {
            self.ready.push_back(token);
        }
        Some(seat)
    }

    #[inline]
    fn set_timer(&mut self, token: usize, at: Option<Instant>) {
        if let Some(old) = std::mem::replace(&mut self.all[token].timer, at) {
            self.timers.remove(&(old, token));
        }
        self.timers.extend(at.map(|at| (at, token)));
    }

    fn time_to_wait(&self) -> Option<Duration> {
        if !self.ready.is_empty() {
            return Some(Duration::ZERO);
        }
        self.timers.first().map(|(at, _)| at.saturating_duration_since(Instant::now()))
    }

    fn enqueue_due(&mut self) {
        while let Some(&(_, token)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()) {
            self.set_timer(token, None);
            self.enqueue(token);
        }
    }
}

/// Its methods take `&self` and hold no borrow while a command runs, so that a long one can serve the others.
pub(in crate::server) struct Worker {
    pub(in crate::server) server: Arc<Server>,
    pub(in crate::server) max_string_bytes: Cell<usize>,
    pub(in crate::server) max_reply_bytes: Cell<usize>,
    pub(in crate::server) meter: Meter,
    config: RefCell<(u64, Rc<Config>)>,
    poll: RefCell<Poll>,
    mailbox: Arc<Mailbox>,
    messages: Receiver<Message>,
    seats: RefCell<Seats>,
    spare_buffers: RefCell<Vec<Buffers>>,
    stopping: Cell<bool>,
}

pub(in crate::server) fn start(
    server: &Arc<Server>,
    index: usize,
) -> io::Result<(Arc<Mailbox>, JoinHandle<()>)> {
    let (poll, (sender, messages)) = (Poll::new()?, unbounded());
    let mailbox = Arc::new(Mailbox {
        sender,
        waker: Waker::new(poll.registry(), WAKER)?,
        rung: AtomicBool::new(false),
    });
    let (server, own_mailbox) = (Arc::clone(server), Arc::clone(&mailbox));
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
            mailbox: own_mailbox,
            messages,
            seats: RefCell::default(),
            spare_buffers: RefCell::default(),
            stopping: Cell::new(false),
        };
        OWN_MAILBOX.set(Arc::as_ptr(&worker.mailbox));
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
        if self.mailbox.rung.load(SeqCst) {
            self.read_mail(&mut seats);
        }
        let may_wait = may_wait && !self.stopping.get() && !self.mailbox.rung.load(SeqCst);
        let timeout = if may_wait { seats.time_to_wait() } else { Some(Duration::ZERO) };
        if let Err(error) = self.poll.borrow_mut().poll(events, timeout) {
            assert!(error.kind() == ErrorKind::Interrupted, "cannot wait for sockets: {error}");
        }
        for event in events.iter() {
            if event.token() == WAKER {
                self.read_mail(&mut seats);
            } else if let Some(seat) = seats.enqueue(event.token().0) {
                seat.hung_up |= event.is_read_closed() || event.is_error();
                seat.readable |= event.is_readable() || seat.hung_up;
            }
        }
        seats.enqueue_due();
    }

    fn read_mail(&self, seats: &mut Seats) {
        self.mailbox.rung.store(false, SeqCst);
        self.messages.try_iter().for_each(|message| self.receive(message, seats));
    }

    fn receive(&self, message: Message, seats: &mut Seats) {
        match message {
            Message::Wake(token) => drop(seats.enqueue(token)),
            Message::Trim => mimalloc::collect(false),
            Message::Stop => self.stopping.set(true),
            Message::Connect(stream, client) => {
                let token = seats.all.vacant_key();
                client.token.store(token, SeqCst);
                let interest = Interest::READABLE | Interest::WRITABLE;
                if let Err(error) = stream.register(self.poll.borrow().registry(), Token(token), interest) {
                    tracing::warn!(%error, "Cannot watch a new connection");
                    client.kill();
                }
                let mut connection = Box::new(Connection::new(stream, client));
                connection.session.log_out(&self.config());
                seats.all.insert(Seat {
                    connection: Some(connection),
                    readable: false,
                    hung_up: false,
                    queued: false,
                    timer: None,
                });
                seats.enqueue(token);
            }
        }
    }

    fn take(&self, token: usize) -> Option<Box<Connection>> {
        let mut seats = self.seats.borrow_mut();
        let seat = seats.all.get_mut(token)?;
        seat.queued = false;
        let Some(mut connection) = seat.connection.take() else {
            // It is the one whose command is serving the others.
            seats.enqueue(token);
            return None;
        };
        connection.inflow.readable |= std::mem::take(&mut seat.readable);
        connection.inflow.hung_up = seat.hung_up;
        Some(connection)
    }

    fn serve(&self, token: usize, buffers: &mut Buffers, may_defer: bool) {
        let Some(mut connection) = self.take(token) else { return };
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
        let mut seats = self.seats.borrow_mut();
        seats.set_timer(token, if let Next::At(at) = next { Some(at) } else { None });
        seats.all[token].connection = Some(connection);
        match next {
            Next::Again => drop(seats.enqueue(token)),
            Next::Respond => seats.responding.push_back(token),
            Next::Close => drop(seats.all.remove(token)),
            Next::Idle | Next::At(_) => {}
        }
    }
}
