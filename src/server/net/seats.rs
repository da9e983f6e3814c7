//! One request thread's connections, and which of them need a turn. Each is known by its token.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use mio::event::Event;
use slab::Slab;

use super::connection::{Connection, Next};

#[derive(Default)]
struct Seat {
    /// Out while it is being served.
    connection: Option<Box<Connection>>,
    readable: bool,
    hung_up: bool,
    queued: bool,
    timer: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Seats {
    all: Slab<Seat>,
    pub(super) ready: VecDeque<usize>,
    /// Those whose replies wait to go out together.
    pub(super) responding: VecDeque<usize>,
    timers: BTreeSet<(Instant, usize)>,
}

impl Seats {
    /// Seats the connection that `connect` makes for a token, and gives it a first turn.
    pub(super) fn add(&mut self, connect: impl FnOnce(usize) -> Connection) {
        let connection = Some(Box::new(connect(self.all.vacant_key())));
        let token = self.all.insert(Seat { connection, ..Seat::default() });
        self.enqueue(token);
    }

    /// The connection may have closed.
    #[inline]
    pub(super) fn enqueue(&mut self, token: usize) {
        if self.all.get_mut(token).is_some_and(|seat| !std::mem::replace(&mut seat.queued, true)) {
            self.ready.push_back(token);
        }
    }

    /// Keeps what a socket reports, which it does only once, for its connection's next turn.
    #[inline]
    pub(super) fn note(&mut self, event: &Event) {
        let Some(seat) = self.all.get_mut(event.token().0) else { return };
        seat.hung_up |= event.is_read_closed() || event.is_error();
        seat.readable |= event.is_readable() || seat.hung_up;
        self.enqueue(event.token().0);
    }

    pub(super) fn time_to_wait(&self) -> Option<Duration> {
        if !self.ready.is_empty() {
            return Some(Duration::ZERO);
        }
        self.timers.first().map(|(at, _)| at.saturating_duration_since(Instant::now()))
    }

    pub(super) fn enqueue_due(&mut self) {
        while let Some(&(_, token)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()) {
            self.set_timer(token, None);
            self.enqueue(token);
        }
    }

    /// Takes a connection out for its turn.
    #[inline]
    pub(super) fn take(&mut self, token: usize) -> Option<Box<Connection>> {
        let seat = self.all.get_mut(token)?;
        seat.queued = false;
        let Some(mut connection) = seat.connection.take() else {
            // It is the one whose command is serving the others.
            self.enqueue(token);
            return None;
        };
        connection.inflow.readable |= std::mem::take(&mut seat.readable);
        connection.inflow.hung_up = seat.hung_up;
        Some(connection)
    }

    #[inline]
    pub(super) fn put_back(&mut self, token: usize, connection: Box<Connection>, next: Next) {
        self.set_timer(token, if let Next::At(at) = next { Some(at) } else { None });
        self.all[token].connection = Some(connection);
        match next {
            Next::Again => self.enqueue(token),
            Next::Respond => self.responding.push_back(token),
            Next::Close => drop(self.all.remove(token)),
            Next::Idle | Next::At(_) => {}
        }
    }

    #[inline]
    fn set_timer(&mut self, token: usize, at: Option<Instant>) {
        if let Some(old) = std::mem::replace(&mut self.all[token].timer, at) {
            self.timers.remove(&(old, token));
        }
        self.timers.extend(at.map(|at| (at, token)));
    }
}
