//! The server's command table: the data commands, and those that concern connections and the server.

mod admin;
mod catalog;
mod client;
mod client_list;
mod client_tracking;
mod config;
mod connection;
mod memory;
mod pubsub;
pub(super) mod transactions;

use std::sync::LazyLock;

pub(super) use connection::REDIS_VERSION;

use super::dispatch::Request;
use crate::command::{self, Family, Handler, Outcome, Row, Table};
use crate::resp::Reply;

/// It writes one reply, unless it parks the request.
pub(super) type SessionHandler = fn(&mut Request, &mut Reply) -> Outcome;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Data(Handler),
    Session(SessionHandler),
}

pub(super) type Command = Row<Action>;

const FAMILIES: &[Family<SessionHandler>] = &[
    connection::FAMILY,
    client::FAMILY,
    transactions::FAMILY,
    pubsub::FAMILY,
    super::script::commands::FAMILY,
    admin::FAMILY,
    super::persistence::commands::FAMILY,
    super::cluster::FAMILY,
    super::replication::FAMILY,
    super::dispatch::access::FAMILY,
    super::info::FAMILY,
    config::FAMILY,
    catalog::FAMILY,
    memory::FAMILY,
    super::observe::slowlog::FAMILY,
    super::observe::monitor::FAMILY,
];

pub(super) static COMMANDS: LazyLock<Table<Action>> = LazyLock::new(|| {
    let data = command::FAMILIES.iter().flat_map(|family| family.rows(Action::Data));
    Table::new(data.chain(FAMILIES.iter().flat_map(|family| family.rows(Action::Session))))
});

/// The handler of any `container|help`.
pub(super) fn help(request: &mut Request, reply: &mut Reply) -> Outcome {
    COMMANDS.help(request.args[0], reply);
    Ok(())
}
