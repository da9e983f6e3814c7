//! Two servers given the same commands, and the record of where they disagreed.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::grammar::{Command, Grammar, Template};
use super::rules::Rules;
use crate::support::{Client, Program, Reply, Server, words};

const STEPS_PER_ROUND: usize = 80;
const HISTORY_SHOWN: usize = 14;

struct Side {
    client: Client,
    subscriber: Client,
    previous: Reply,
    server: Server,
}

impl Side {
    fn start(program: Program) -> Self {
        let server = program.start(&[]);
        let mut subscriber = server.client();
        subscriber.ok("CONFIG SET notify-keyspace-events EAn");
        subscriber.run("PSUBSCRIBE __keyevent@*");
        Self { client: server.client(), subscriber, previous: Reply::Nil, server }
    }

    fn reset(&mut self, resp3: bool) {
        self.client = if resp3 { self.server.client3() } else { self.server.client() };
        self.client.ok("FLUSHALL");
        self.events();
    }

    fn answer(&mut self, command: &Command, rules: &Rules) -> Reply {
        let previous = self.previous.as_bytes().unwrap_or_default();
        let command = substitute(command, b"$reply", previous);
        self.previous = if rules.scan { self.scan(&command) } else { self.call(&command) };
        if command[0] == b"QUIT" {
            self.client.await_close();
            self.client = self.server.client();
        }
        self.previous.clone()
    }

    fn call(&mut self, command: &Command) -> Reply {
        self.client.try_call(command).unwrap_or_else(|error| panic!("{}: {error}", show(command)))
    }

    fn scan(&mut self, command: &Command) -> Reply {
        let (mut cursor, mut items) = (b"0".to_vec(), Vec::new());
        loop {
            let reply = self.call(&substitute(command, b"CURSOR", &cursor));
            let Some([next, page]) = reply.as_items() else { return reply };
            items.extend_from_slice(page.items());
            cursor = next.bytes().to_vec();
            if cursor == b"0" {
                return Reply::Array(items);
            }
        }
    }

    /// The keyspace events since the last call.
    fn events(&mut self) -> Vec<String> {
        let subscriber = &mut self.subscriber;
        subscriber.send("PING");
        let messages =
            std::iter::repeat_with(|| subscriber.read()).take_while(|message| !message[0].is(&"pong".into()));
        messages
            .map(|message| format!("{} {}", &message[2].text()["__keyevent".len()..], message[3].text()))
            .collect()
    }
}

fn substitute(command: &Command, name: &[u8], value: &[u8]) -> Command {
    command.iter().map(|word| if word == name { value.to_vec() } else { word.clone() }).collect()
}

fn show(command: &Command) -> String {
    let show_word = |word: &Vec<u8>| match word.escape_ascii().to_string() {
        text if text.is_empty() || text.contains(' ') => format!("\"{text}\""),
        text => text,
    };
    command.iter().map(show_word).collect::<Vec<_>>().join(" ")
}

/// A round ends at its first disagreement, since the data may differ from then on.
struct Disagreed;

pub struct Duel {
    sides: [Side; 2],
    history: Vec<Command>,
    /// The shortest account of a disagreement for each command.
    pub disagreements: BTreeMap<String, String>,
}

impl Duel {
    pub fn against_valkey(program: Program) -> Self {
        let sides = [program, Program::Valkey].map(Side::start);
        Self { sides, history: Vec::new(), disagreements: BTreeMap::new() }
    }

    /// Plays one round from empty databases; odd seeds speak RESP3.
    pub fn round(&mut self, grammar: &Grammar, seed: u64) {
        self.sides.iter_mut().for_each(|side| side.reset(seed % 2 == 1));
        self.history.clear();
        let _: Result<(), Disagreed> = self.play(grammar, &mut Rng::with_seed(seed));
    }

    fn play(&mut self, grammar: &Grammar, rng: &mut Rng) -> Result<(), Disagreed> {
        for template in &grammar.first {
            self.step(grammar, template, rng)?;
        }
        for _ in 0..STEPS_PER_ROUND {
            self.step(grammar, grammar.pick(rng), rng)?;
        }
        self.compare_data()
    }

    fn step(&mut self, grammar: &Grammar, template: &Template, rng: &mut Rng) -> Result<(), Disagreed> {
        for command in grammar.draw(template, rng) {
            self.compare(command, &template.rules)?;
        }
        let [ours, theirs] = self.sides.each_mut().map(Side::events);
        if ours == theirs { Ok(()) } else { Err(self.record("events", &ours, &theirs)) }
    }

    fn compare(&mut self, command: Command, rules: &Rules) -> Result<Reply, Disagreed> {
        let [ours, theirs] = self.sides.each_mut().map(|side| side.answer(&command, rules));
        self.history.push(command);
        if rules.agree(&ours, &theirs) { Ok(theirs) } else { Err(self.record("reply", &ours, &theirs)) }
    }

    /// Compares a command line in which `$1` stands for `key`.
    fn audit(&mut self, line: &str, key: &[u8], rules: &str) -> Result<Reply, Disagreed> {
        let command = words(line).into_iter().map(Vec::from).collect();
        self.compare(substitute(&command, b"$1", key), &Rules::parse(rules))
    }

    fn compare_data(&mut self) -> Result<(), Disagreed> {
        for select in ["SELECT 0", "SELECT 1"] {
            self.audit(select, b"", "")?;
            for key in self.audit("KEYS *", b"", "unordered")?.items() {
                let (line, rules) = match self.audit("TYPE $1", key.bytes(), "")?.text().as_str() {
                    "list" => ("LRANGE $1 0 -1", ""),
                    "hash" => ("HGETALL $1", "pairs"),
                    "set" => ("SMEMBERS $1", "unordered"),
                    "zset" => ("ZRANGE $1 0 -1 WITHSCORES", ""),
                    "stream" => ("XRANGE $1 - +", ""),
                    _ => ("GET $1", ""),
                };
                self.audit(line, key.bytes(), rules)?;
                self.audit("PEXPIRETIME $1", key.bytes(), "within 30000")?;
            }
        }
        Ok(())
    }

    fn record(&mut self, what: &str, ours: &dyn std::fmt::Debug, theirs: &dyn std::fmt::Debug) -> Disagreed {
        let subject = self.history.iter().rposition(|command| command[0] != b"EXEC").unwrap();
        let (earlier, last) = (&self.history[..subject], &self.history[subject]);
        let shares_a_word = |command: &&Command| command.get(1).is_some_and(|key| last[1..].contains(key));
        let related: Vec<_> = earlier.iter().filter(shares_a_word).map(show).collect();
        let shown = related[related.len().saturating_sub(HISTORY_SHOWN)..].join("; ");
        let account = format!("{}\n    ours: {ours:?}\n  Valkey: {theirs:?}\n   after: {shown}", show(last));
        let title = format!("{what} of {}", last[0].to_ascii_uppercase().escape_ascii());
        let kept = self.disagreements.entry(title).or_insert_with(|| account.clone());
        if account.len() < kept.len() {
            *kept = account;
        }
        Disagreed
    }
}
