//! INFO: named values in sections, under Redis's names wherever they mean the same. The metrics endpoint
//! shows the same values.

mod data;
pub(super) mod process;
mod requests;
mod roles;

use std::cell::OnceCell;
use std::fmt::{Display, Write};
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

pub(super) struct Field<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a str,
    /// It only grows, until the statistics are reset.
    pub(super) is_counter: bool,
}

pub(super) struct Report {
    /// Lines of `name:value`.
    text: String,
    /// The names of the counters.
    counters: Vec<&'static str>,
    stats: OnceCell<Rc<Stats>>,
}

impl Report {
    fn new() -> Report {
        Report {
            text: String::with_capacity(4 << 10),
            counters: Vec::with_capacity(32),
            stats: OnceCell::new(),
        }
    }

    /// The fields of a plain INFO.
    pub(super) fn of(server: &Server) -> Report {
        let mut report = Report::new();
        SECTIONS.iter().flat_map(|(_, sources)| *sources).for_each(|source| source(server, &mut report));
        report
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let pairs = self.text.lines().filter_map(|line| line.split_once(':'));
        pairs.map(|(name, value)| Field { name, value, is_counter: self.counters.contains(&name) })
    }

    pub(super) fn field(&mut self, name: impl Display, value: impl Display) {
        let start = self.text.len();
        write!(self.text, "{name}:{value}").expect("a string takes any write");
        if memchr::memchr2(b'\r', b'\n', &self.text.as_bytes()[start..]).is_some() {
            let line = self.text.split_off(start);
            self.text += &line.replace(['\r', '\n'], " ");
        }
        self.text += "\r\n";
    }

    pub(super) fn counter(&mut self, name: &'static str, value: u64) {
        self.counters.push(name);
        self.text.extend([name, ":", itoa::Buffer::new().format(value), "\r\n"]);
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

    let mut report = Report::new();
    for (title, sources) in sections {
        report.text.extend([if report.text.is_empty() { "# " } else { "\r\n# " }, title, "\r\n"]);
        sources.iter().for_each(|source| source(request.server(), &mut report));
    }
    reply.verbatim(report.text);
    Ok(())
}
