//! COMMAND: the command table as clients see it.

use super::{COMMANDS, Command, SessionHandler, help};
use crate::command::{Family, Flags, Keys, Outcome, Refusal, commands, is};
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::text::glob_matches_ignore_case;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "server":
    "command", -1, [LOADING STALE], Keys::None, info, "Describes every command.";
    "command|count", 2, [LOADING STALE], Keys::None, count, "Counts the commands.";
    "command|list", -2, [LOADING STALE], Keys::None, list,
        "Names the commands, with FILTERBY those of a category or pattern.";
    "command|info", -2, [LOADING STALE], Keys::None, info, "Gives commands' arity, flags and key positions.";
    "command|docs", -2, [LOADING STALE], Keys::None, docs, "Gives commands' summaries and groups.";
    "command|getkeys", -3, [LOADING STALE], Keys::None, get_keys, "Picks the keys out of a request.";
    "command|getkeysandflags", -3, [LOADING STALE], Keys::None, get_keys,
        "Picks the keys out of a request, with how it uses them.";
    "command|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
};

/// A command, a subcommand, or a container that is no command itself.
struct Entry {
    name: &'static str,
    own: Option<&'static Command>,
    subcommands: Vec<Entry>,
}

impl Entry {
    fn all() -> Vec<Entry> {
        let mut entries: Vec<Entry> = Vec::new();
        for row in COMMANDS.rows() {
            let name = row.spec.name.split('|').next().unwrap_or_default();
            let index = entries.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
                entries.push(Entry { name, own: None, subcommands: Vec::new() });
                entries.len() - 1
            });
            if name == row.spec.name {
                entries[index].own = Some(row);
            } else {
                entries[index].subcommands.push(Entry {
                    name: row.spec.name,
                    own: Some(row),
                    subcommands: Vec::new(),
                });
            }
        }
        entries
    }

    fn family(&self) -> &'static str {
        self.own.map_or_else(|| self.subcommands[0].family(), |row| row.family)
    }

    fn flags(&self) -> Flags {
        self.own.map_or(Flags::empty(), |row| row.spec.flags.public())
    }

    /// Redis's ACL categories, as far as flags and family tell them.
    fn categories(&self) -> Vec<&'static str> {
        let by_family = match self.family() {
            "server" | "cluster" | "pubsub" => None,
            "generic" => Some("keyspace"),
            "sorted-set" | "sorted_set" => Some("sortedset"),
            "transactions" => Some("transaction"),
            family => Some(family),
        };
        let having = |pairs: &'static [(Flags, &'static str)]| {
            pairs.iter().filter(|(flag, _)| self.flags().contains(*flag)).map(|&(_, name)| name)
        };
        let first = having(&[
            (Flags::READONLY, "read"),
            (Flags::WRITE, "write"),
            (Flags::PUBSUB, "pubsub"),
            (Flags::ADMIN, "admin"),
        ]);
        let speed = if self.flags().contains(Flags::FAST) { "fast" } else { "slow" };
        let last = having(&[(Flags::BLOCKING, "blocking"), (Flags::ADMIN, "dangerous")]);
        first.chain(by_family).chain([speed]).chain(last).collect()
    }

    fn write_info(&self, reply: &mut Reply) {
        // Shard channels are no keys, but cluster clients route by them.
        let keys = match self.name {
            "spublish" => Keys::FIRST,
            "ssubscribe" | "sunsubscribe" => Keys::ALL,
            _ => self.own.map_or(Keys::None, |row| row.spec.keys),
        };
        let (first, last, step) = match keys {
            Keys::Range(first, last, step) => (first, last, step),
            Keys::FirstThenCounted => (1, 1, 1),
            // SORT's first argument is a key; XREAD's keys have no fixed place.
            Keys::Custom(_) if self.family() != "stream" => (1, 1, 1),
            _ => (0, 0, 0),
        };
        let mut flags: Vec<_> = self.flags().iter_names().map(|(name, _)| name.to_lowercase()).collect();
        if !matches!(keys, Keys::None | Keys::Range(..)) {
            flags.push("movablekeys".into());
        }
        reply.array(10);
        reply.bulk(self.name);
        reply.integer(self.own.map_or(-2, |row| row.spec.arity.into()));
        write_set(reply, &flags);
        [first as i64, last as i64, step as i64].into_iter().for_each(|number| reply.integer(number));
        write_set(reply, &self.categories().iter().map(|name| format!("@{name}")).collect::<Vec<_>>());
        reply.set(0);
        write_key_specs(reply, keys, self.flags());
        reply.array(self.subcommands.len());
        self.subcommands.iter().for_each(|subcommand| subcommand.write_info(reply));
    }

    fn write_docs(&self, reply: &mut Reply) {
        reply.bulk(self.name);
        reply.map(3 + usize::from(!self.subcommands.is_empty()));
        let summary = self.own.map_or("Has subcommands.", |row| row.spec.summary);
        ["summary", summary, "group", self.family(), "arguments"].iter().for_each(|word| reply.bulk(word));
        // Without even an empty list, redis-cli's help prints "(null)".
        reply.array(0);
        if !self.subcommands.is_empty() {
            reply.bulk("subcommands");
            reply.map(self.subcommands.len());
            self.subcommands.iter().for_each(|subcommand| subcommand.write_docs(reply));
        }
    }
}

fn with_subcommands(entries: &[Entry]) -> impl Iterator<Item = &Entry> {
    entries.iter().flat_map(|entry| [entry].into_iter().chain(&entry.subcommands))
}

fn write_set(reply: &mut Reply, words: &[impl AsRef<[u8]>]) {
    reply.set(words.len());
    words.iter().for_each(|word| reply.status(word));
}

/// The table does not tell a command's keys apart, so any key of one that may write counts as written.
fn key_flags(flags: Flags) -> &'static [&'static str] {
    if flags.contains(Flags::PUBSUB) {
        &["not_key"]
    } else if flags.contains(Flags::READONLY) {
        &["RO", "access"]
    } else {
        &["RW", "access", "update"]
    }
}

fn write_key_specs(reply: &mut Reply, keys: Keys, flags: Flags) {
    type Step = (&'static str, Vec<(&'static str, i64)>);
    let at = |index: usize| ("index", vec![("index", index as i64)]);
    let range = |first: usize, last: isize, step: usize| {
        let last = if last < 0 { last } else { last - first as isize };
        [at(first), ("range", vec![("lastkey", last as i64), ("keystep", step as i64), ("limit", 0)])]
    };
    let counted = |index, step: usize| {
        [at(index), ("keynum", vec![("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)])]
    };
    let specs: Vec<[Step; 2]> = match keys {
        Keys::None => vec![],
        Keys::Range(first, last, step) => vec![range(first, last, step)],
        Keys::Counted(index, step) => vec![counted(index, step)],
        Keys::FirstThenCounted => vec![range(1, 1, 1), counted(2, 1)],
        Keys::Custom(_) => vec![[("unknown", vec![]), ("unknown", vec![])]],
    };
    reply.set(specs.len());
    for spec in specs {
        reply.map(3);
        reply.bulk("flags");
        write_set(reply, key_flags(flags));
        for (name, (kind, fields)) in ["begin_search", "find_keys"].into_iter().zip(spec) {
            reply.bulk(name);
            reply.map(2);
            ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
            reply.map(fields.len());
            for (field, value) in fields {
                reply.bulk(field);
                reply.integer(value);
            }
        }
    }
}

/// The entries that the request names, or all if it names none.
fn named<'e>(entries: &'e [Entry], request: &Request) -> Vec<Option<&'e Entry>> {
    match request.args_from(2).0 {
        [] => entries.iter().map(Some).collect(),
        names => {
            names.iter().map(|name| with_subcommands(entries).find(|entry| is(name, entry.name))).collect()
        }
    }
}

fn info(request: &mut Request, reply: &mut Reply) -> Outcome {
    let all = Entry::all();
    let entries = named(&all, request);
    reply.array(entries.len());
    for entry in entries {
        match entry {
            Some(entry) => entry.write_info(reply),
            None => reply.null(),
        }
    }
    Ok(())
}

fn docs(request: &mut Request, reply: &mut Reply) -> Outcome {
    let all = Entry::all();
    let entries: Vec<_> = named(&all, request).into_iter().flatten().collect();
    reply.map(entries.len());
    entries.iter().for_each(|entry| entry.write_docs(reply));
    Ok(())
}

fn count(_: &mut Request, reply: &mut Reply) -> Outcome {
    reply.count(Entry::all().len());
    Ok(())
}

fn list(request: &mut Request, reply: &mut Reply) -> Outcome {
    let is_wanted = |entry: &Entry| match request.args[2..] {
        [] => Ok(true),
        [filter, kind, value] if is(filter, "filterby") => match &kind.to_ascii_lowercase()[..] {
            b"module" => Ok(false),
            b"aclcat" => Ok(entry.categories().iter().any(|category| is(value, category))),
            b"pattern" => Ok(glob_matches_ignore_case(value, entry.name.as_bytes())),
            _ => Err(Refusal::SYNTAX),
        },
        _ => Err(Refusal::SYNTAX),
    };
    let mut names = Vec::new();
    for entry in with_subcommands(&Entry::all()) {
        names.extend(is_wanted(entry)?.then_some(entry.name));
    }
    reply.array(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    Ok(())
}

fn get_keys(request: &mut Request, reply: &mut Reply) -> Outcome {
    let args = &request.args[2..];
    let spec = COMMANDS.find(args).ok_or(Refusal::new("ERR Invalid command specified"))?.spec;
    if matches!(spec.keys, Keys::None) {
        return Err(Refusal::new("ERR The command has no key arguments"));
    }
    if !spec.accepts(args.len()) {
        return Err(Refusal::new("ERR Invalid number of arguments specified for command"));
    }
    let positions = spec.keys.positions(args);
    if positions.count() == 0 && !spec.name.starts_with("eval") {
        return Err(Refusal::new("ERR Invalid arguments specified for command"));
    }
    reply.array(positions.count());
    for position in positions {
        if is(request.args[1], "getkeys") {
            reply.bulk(args[position]);
        } else {
            reply.array(2);
            reply.bulk(args[position]);
            write_set(reply, key_flags(spec.flags));
        }
    }
    Ok(())
}

#[cfg(test)]
mod docs {
    use super::*;

    #[test]
    fn the_commands_page_is_current() {
        let mut rows: Vec<_> =
            COMMANDS.rows().iter().filter(|row| !row.spec.name.ends_with("|help")).collect();
        rows.sort_by_key(|row| (row.family, row.spec.name));
        let mut text = String::new();
        for family in rows.chunk_by(|a, b| a.family == b.family) {
            let (initial, rest) = family[0].family.split_at(1);
            text +=
                &format!("\n## {}{rest}\n\n| Command | What it does |\n|---|---|\n", initial.to_uppercase());
            for row in family {
                let name = row.spec.name.to_uppercase().replace('|', " ");
                text += &format!("| `{name}` | {} |\n", row.spec.summary.replace('|', "\\|"));
            }
        }
        crate::generated_docs::check("commands.md", &text);
    }
}
