//! INFO: named values in sections, under Redis's names wherever they mean the same. The metrics endpoint
//! shows the same values.

mod data;
pub(super) mod process;
mod requests;
mod roles;

use std::cell::OnceCell;
use std::fmt::Display;
use std::rc::Rc;

pub(super) use process::resident_bytes;

use super::commands::SessionHandler;
use super::dispatch::Request;
use super::state::Server;
use crate::command::{Family, Keys, Outcome, commands, is};
use crate::keyspace::Stats;
use crate::resp::Reply;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "server":
    "info", -1, [LOADING STALE EXCLUSIVE], Keys::None, info,
        "Gives the server's state and statistics, by section.";
};

type Source = fn(&Server, &mut Report);

/// The sections of a plain INFO.
const SECTIONS: &[(&str, &[Source])] = &[
    ("Server", &[process::server]),
    ("Clients", &[requests::clients]),
    ("Memory", &[data::memory]),
    ("Persistence", &[super::persistence::info::report]),
    ("Stats", &[requests::traffic, requests::messaging, data::activity, super::replication::sync_info]),
    ("Expiry", &[data::expiry, super::feed::report]),
    ("Replication", &[super::replication::info]),
    ("CPU", &[process::cpu]),
    ("Errorstats", &[requests::errors]),
    ("Cluster", &[roles::cluster]),
    ("Keyspace", &[data::databases]),
];

/// Those that are given only by name, or for `all`.
const LONG_SECTIONS: &[(&str, &[Source])] = &[
    ("Commandstats", &[requests::commands]),
    ("Latencystats", &[requests::latency]),
    ("Shards", &[data::shards]),
];

pub(super) struct Field {
    pub(super) name: String,
    pub(super) value: String,
    /// It only grows, until the statistics are reset.
    pub(super) is_counter: bool,
}

#[derive(Default)]
pub(super) struct Report {
    pub(super) fields: Vec<Field>,
    stats: OnceCell<Rc<Stats>>,
}

impl Report {
    /// The fields of a plain INFO.
    pub(super) fn of(server: &Server) -> Report {
        let mut report = Report::default();
        SECTIONS.iter().flat_map(|(_, sources)| *sources).for_each(|source| source(server, &mut report));
        report
    }

    pub(super) fn field(&mut self, name: impl Display, value: impl Display) {
        let value = value.to_string().replace(['\r', '\n'], " ");
        self.fields.push(Field { name: name.to_string(), value, is_counter: false });
    }

    pub(super) fn counter(&mut self, name: &str, value: u64) {
        self.fields.push(Field { name: name.into(), value: value.to_string(), is_counter: true });
    }

    /// The keyspace's statistics, gathered once for all sections.
    pub(super) fn stats(&self, server: &Server) -> Rc<Stats> {
        Rc::clone(self.stats.get_or_init(|| Rc::new(server.engine.stats())))
    }
}

fn info(request: &mut Request, reply: &mut Reply) -> Outcome {
    let names = &request.args[1..];
    let asked = |word: &str| names.iter().any(|name| is(name, word));
    let all = asked("all") || asked("everything");
    let usual = all || names.is_empty() || asked("default");
    let sections = SECTIONS.iter().filter(|(title, _)| usual || asked(title));
    let sections = sections.chain(LONG_SECTIONS.iter().filter(|(title, _)| all || asked(title)));

    let mut report = Report::default();
    let write = |(title, sources): &(&str, &[Source])| {
        sources.iter().for_each(|source| source(request.server(), &mut report));
        let lines = report.fields.drain(..).map(|Field { name, value, .. }| format!("{name}:{value}\r\n"));
        format!("# {title}\r\n{}", lines.collect::<String>())
    };
    reply.verbatim(sections.map(write).collect::<Vec<_>>().join("\r\n"));
    Ok(())
}
