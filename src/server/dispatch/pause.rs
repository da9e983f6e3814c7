//! CLIENT PAUSE: holding back writes, or all commands, for a while.
//!
//! The keyspace holds still meanwhile: dead keys are hidden but stay, and nothing is evicted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Request;
use crate::command::{Flags, Outcome, Refusal};
use crate::keyspace::{Claim, Modes};
use crate::server::flags::ServerFlags;
use crate::server::session::Park;
use crate::server::state::Server;

/// The commands that a pause of writes holds back.
pub(in crate::server) const WRITES: Flags = Flags::WRITE.union(Flags::MAY_REPLICATE);

#[derive(Clone, Copy)]
pub(in crate::server) struct Terms {
    pub(in crate::server) until: Instant,
    pub(in crate::server) reads_too: bool,
}

#[derive(Default)]
struct State {
    terms: Option<Terms>,
    has_timer: bool,
}

#[derive(Default)]
pub(in crate::server) struct Pause {
    state: Mutex<State>,
    ended: Condvar,
}

impl Pause {
    pub(in crate::server) fn terms(&self) -> Option<Terms> {
        self.state.lock().terms
    }
}

/// Parks the request if a pause applies to it. A replica's acknowledgements always pass.
pub(super) fn hold_back(request: &mut Request) -> Outcome {
    let is_held = |terms: &Terms| terms.reads_too || request.flags().intersects(WRITES);
    match request.server().pause.terms().filter(is_held) {
        Some(_) if request.command.spec.name != "replconf" => request.park(Park::Wait(None)),
        _ => Ok(()),
    }
}

/// A pause that is under way is only ever made longer and stricter. Writes under way end before this does.
pub(in crate::server) fn begin(request: &mut Request, length: Duration, reads_too: bool) -> Outcome {
    let server = &request.worker.server;
    let until = Instant::now().checked_add(length).ok_or(Refusal::new("ERR timeout is out of range"))?;
    request.in_transaction(&Claim::exclusive(), |_, txn| {
        let mut state = server.pause.state.lock();
        if !state.has_timer {
            let (timer, server) =
                (std::thread::Builder::new().name("ebbtide-pause".into()), Arc::clone(server));
            timer.spawn(move || end_on_time(&server)).map_err(Refusal::err)?;
            state.has_timer = true;
        }
        let old = state.terms.unwrap_or(Terms { until, reads_too });
        state.terms = Some(Terms { until: until.max(old.until), reads_too: reads_too || old.reads_too });
        server.flags.set(ServerFlags::PAUSED, true);
        txn.switch(Modes::PAUSED, true);
        Ok(())
    })
}

fn end_on_time(server: &Server) {
    let mut state = server.pause.state.lock();
    while let Some(terms) = state.terms.filter(|terms| terms.until > Instant::now()) {
        server.pause.ended.wait_until(&mut state, terms.until);
    }
    state.has_timer = false;
    lift(server, &mut state);
}

pub(in crate::server) fn end(server: &Server) {
    lift(server, &mut server.pause.state.lock());
    server.pause.ended.notify_one();
}

fn lift(server: &Server, state: &mut State) {
    if state.terms.take().is_some() {
        server.engine.switch(Modes::PAUSED, false);
        server.flags.set(ServerFlags::PAUSED, false);
        server.clients.iter().for_each(|client| client.wake());
    }
}
