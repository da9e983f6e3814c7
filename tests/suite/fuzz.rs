//! Every command with arguments at the edges, and damaged protocol. The server must answer in whole replies,
//! never panic, and keep the keyspace's invariants.

use std::io::{Read, Write};
use std::net::Shutdown;

use fastrand::Rng;

use crate::fuzzing::{edge, mutate, rounds};
use crate::peers::differential::FAMILIES;
use crate::peers::differential::grammar::{Command, Grammar};
use crate::support::{Reply, Server, encode};

/// They stop or stall the server, reach for another one, lock clients out, or leave the protocol.
const LEFT_OUT: &[&str] = &[
    "shutdown",
    "debug",
    "replicaof",
    "slaveof",
    "failover",
    "migrate",
    "sync",
    "psync",
    "client|pause",
    "config|set",
];
/// Around the sizes at which a key or value leaves its entry, and a collection its packed form.
const LONG_BYTES: [usize; 8] = [64, 65, 1022, 1023, 1024, 4070, 4097, 20_000];

struct Row {
    words: Command,
    arity: i64,
    /// Outside MULTI it may wait, or end the connection.
    interrupts: bool,
}

struct Fuzzer {
    server: Server,
    grammars: Vec<Grammar>,
    rows: Vec<Row>,
}

impl Fuzzer {
    fn start(flags: &[&str]) -> Fuzzer {
        let usual = [
            "--enable-debug-command",
            "yes",
            "--proto-max-bulk-len",
            "1mb",
            "--shards",
            "4",
            "--threads",
            "3",
        ];
        let server = Server::with(&[&usual, flags].concat());
        let table = server.client().run("COMMAND");
        let all = table.items().iter().flat_map(|row| [row].into_iter().chain(row[9].items()));
        let rows = all.map(|row| Row {
            words: row[0].text().split('|').map(Vec::from).collect(),
            arity: row[1].int(),
            interrupts: row[2].items().iter().any(|flag| flag.text() == "blocking")
                || row[0].text() == "quit",
        });
        let grammars = FAMILIES.iter().map(|family| Grammar::load(&[family])).collect();
        Fuzzer { rows: rows.collect(), grammars, server }
    }

    /// Well-formed commands of one family, of which some have odd arguments, and a few from the table.
    fn commands(&self, rng: &mut Rng) -> Vec<Command> {
        let grammar = rng.choice(&self.grammars).unwrap();
        let mut commands: Vec<_> = grammar.first.iter().flat_map(|first| grammar.draw(first, rng)).collect();
        commands.extend((0..40).flat_map(|_| grammar.draw(grammar.pick(rng), rng)));
        let known: Vec<_> = commands.iter().flat_map(|command| command[1..].to_vec()).collect();
        let odd = |rng: &mut Rng| match rng.u8(..8) {
            0 => vec![b'x'; rng.choice(LONG_BYTES).unwrap()],
            1..4 => rng.choice(&known).cloned().unwrap_or_default(),
            _ => edge(rng),
        };
        for command in commands.iter_mut().filter(|command| command.len() > 1) {
            for _ in 0..rng.u8(..3) {
                let position = rng.usize(1..command.len());
                command[position] = odd(rng);
            }
        }
        for _ in 0..10 {
            let Row { words, arity, .. } = rng.choice(&self.rows).unwrap();
            let len = arity.unsigned_abs() as usize + if *arity < 0 { rng.usize(..5) } else { 0 };
            let command =
                words.iter().cloned().chain(std::iter::repeat_with(|| odd(rng))).take(len).collect();
            commands.insert(rng.usize(..=commands.len()), command);
        }
        let is_left_out = |command: &Command| LEFT_OUT.iter().any(|name| starts(command, name.split('|')));
        commands.retain(|command| !is_left_out(command));
        commands
    }

    fn bytes(&self, commands: &[Command], rng: &mut Rng) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode(&["HELLO", if rng.bool() { "2" } else { "3" }], &mut bytes);
        for command in commands {
            let interrupts = self.rows.iter().any(|row| row.interrupts && starts(command, row.words.iter()));
            let wrapped = rng.u8(..20) < if interrupts { 19 } else { 1 };
            bytes.extend(if wrapped { &b"MULTI\r\n"[..] } else { b"" });
            encode(command, &mut bytes);
            bytes.extend(if wrapped { &b"EXEC\r\n"[..] } else { b"" });
        }
        bytes
    }

    /// Sends all and hangs up, which ends any wait. After a protocol error the server may hang up first.
    fn exchange(&self, request: &[u8]) {
        let (client, mut replies) = (self.server.client(), Vec::new());
        let _ = client.stream().write_all(request).and_then(|()| client.stream().shutdown(Shutdown::Write));
        match client.stream().read_to_end(&mut replies) {
            Ok(_) => {
                let mut rest = &replies[..];
                while !rest.is_empty() {
                    Reply::read(&mut rest).expect("whole replies");
                }
            }
            Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset),
        }
    }

    fn check(&self) {
        self.server.client().ok("DEBUG CHECK-KEYSPACE");
        assert!(!self.server.log().contains("panicked"));
    }
}

fn starts(command: &Command, words: impl Iterator<Item = impl AsRef<[u8]>>) -> bool {
    words
        .enumerate()
        .all(|(at, word)| command.get(at).is_some_and(|arg| arg.eq_ignore_ascii_case(word.as_ref())))
}

fn fuzz_commands(clients: usize, flags: &[&str]) {
    let fuzzer = Fuzzer::start(flags);
    for mut rng in rounds(120 / clients as u64) {
        if rng.u8(..4) == 0 {
            fuzzer.server.client().ok("FLUSHALL");
        }
        let requests: Vec<_> =
            (0..clients).map(|_| fuzzer.bytes(&fuzzer.commands(&mut rng), &mut rng)).collect();
        std::thread::scope(|threads| {
            for request in &requests {
                threads.spawn(|| fuzzer.exchange(request));
            }
        });
        fuzzer.check();
    }
}

#[test]
fn no_arguments_break_a_command() {
    fuzz_commands(1, &[]);
}

#[test]
fn no_arguments_break_a_command_amid_other_clients_eviction_events_and_the_feed() {
    let flags =
        "--maxmemory 30k --maxmemory-policy allkeys-lfu --notify-keyspace-events KEAnm --expired-feed d";
    fuzz_commands(4, &Vec::from_iter(flags.split(' ')));
}

#[test]
fn no_damage_to_the_protocol_breaks_the_server() {
    let fuzzer = Fuzzer::start(&[]);
    for mut rng in rounds(100) {
        let mut commands = fuzzer.commands(&mut rng);
        commands.retain(|command| command.iter().all(|arg| arg.len() < 100));
        for few in commands.chunks(12) {
            let mut bytes = fuzzer.bytes(few, &mut rng);
            mutate(&mut bytes, &mut rng);
            fuzzer.exchange(&bytes);
        }
        fuzzer.check();
    }
}
