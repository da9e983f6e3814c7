//! MONITOR: a line for every command, to the clients that ask.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::RwLock;

use super::redacted;
use crate::command::{Family, Flags, Keys, Outcome, Refusal, commands};
use crate::resp::Reply;
use crate::server::commands::SessionHandler;
use crate::server::dispatch::Request;
use crate::server::net::stream::Address;
use crate::server::session::Session;
use crate::server::session::client::Client;
use crate::server::state::Server;
use crate::text::push_quoted;

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "server":
    "monitor", 1, [ADMIN NOSCRIPT LOADING STALE], Keys::None, monitor,
        "Streams every command that the server runs.";
};

#[derive(Default)]
pub(super) struct Monitors {
    clients: RwLock<Vec<Arc<Client>>>,
    any: AtomicBool,
}

impl Monitors {
    pub(super) fn any(&self) -> bool {
        self.any.load(SeqCst)
    }
}

fn change(server: &Server, edit: impl FnOnce(&mut Vec<Arc<Client>>)) {
    let monitors = &server.observed.monitors;
    let mut clients = monitors.clients.write();
    edit(&mut clients);
    monitors.any.store(!clients.is_empty(), SeqCst);
    server.refresh_workers();
}

fn monitor(request: &mut Request, reply: &mut Reply) -> Outcome {
    if request.txn.is_some() {
        return Err(Refusal::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !std::mem::replace(&mut request.session.trace.is_monitor, true) {
        change(request.server(), |clients| clients.push(Arc::clone(&request.session.client)));
        reply.ok();
    }
    Ok(())
}

/// Ends a session's monitoring, if it monitors.
pub(in crate::server) fn leave(server: &Server, session: &mut Session) {
    if std::mem::take(&mut session.trace.is_monitor) {
        change(server, |clients| clients.retain(|client| client.id != session.client.id));
    }
}

fn is_script(request: &Request) -> bool {
    request.command.spec.name.starts_with("eval")
}

/// Runs a session command. A script is shown before the commands that it calls, and once however often it
/// parks.
pub(in crate::server) fn around(request: &mut Request, run: impl FnOnce(&mut Request) -> Outcome) -> Outcome {
    if !request.server().observed.monitors.any() || !is_script(request) {
        return run(request);
    }
    if !request.session.trace.script_announced {
        show(request);
    }
    request.session.trace.script_announced = true;
    let outcome = run(request);
    request.session.trace.script_announced = request.session.park.is_some();
    outcome
}

pub(super) fn after(request: &mut Request) {
    if !is_script(request) && !request.command.spec.flags.contains(Flags::ADMIN) {
        show(request);
    }
}

fn show(request: &Request) {
    let clients = request.server().observed.monitors.clients.read();
    if clients.is_empty() {
        return;
    }
    let (now, session) = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(), &request.session);
    let source = match &session.client.peer {
        _ if session.trace.script_announced && request.txn.is_some() => "lua".into(),
        Address::Unix(path) => format!("unix:{}", path.display()),
        address => address.to_string(),
    };
    let mut line =
        format!("+{}.{:06} [{} {source}]", now.as_secs(), now.subsec_micros(), session.db).into_bytes();
    for arg in redacted(request) {
        line.push(b' ');
        push_quoted(&mut line, arg);
    }
    line.extend(b"\r\n");
    clients.iter().for_each(|client| client.push(&line));
}
