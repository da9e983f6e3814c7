//! Folders and payloads pass both ways between Ebbtide and the real servers.

use std::process::Command;

use crate::persistence::sample::{self, Description, Detail, assert_same, describe};
use crate::persistence::{LOGGING, refused_start, rewrite};
use crate::support::{Client, Program, Server, peer_program};

/// Each with the name of its folder, and the format that gives it field deadlines.
const PEERS: [(Program, &str, &str); 2] =
    [(Program::Redis, "redis", "redis-8"), (Program::Valkey, "valkey", "valkey-9")];

fn filled(server: &Server) -> Client {
    let mut client = server.client();
    sample::fill(&mut client);
    sample::fill_large(&mut client);
    client
}

/// Gives the folder to another program, which must find the same data.
fn hand_over(server: Server, to: Program, flags: &[&str], detail: Detail) -> Server {
    let expected: Description = describe(&mut server.client(), detail);
    let server = to.start_in(server.into_dir(), flags);
    assert_same(&describe(&mut server.client(), detail), &expected);
    server
}

fn check(peer: &str, tool: &str, server: &Server, file: &str) {
    let output = Command::new(peer_program(peer, &format!("{peer}-{tool}")))
        .arg(server.dir().join(file))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
#[ignore = "needs real peers"]
fn snapshots_pass_both_ways_in_every_format() {
    for (program, peer, own_format) in PEERS {
        let mut server = program.start(&["--sanitize-dump-payload", "yes"]);
        filled(&server);
        let formats = [
            (own_format, Detail::FieldDeadlines),
            ("redis-7", Detail::StreamCounters),
            ("redis-6", Detail::Values),
        ];
        for (format, detail) in formats {
            server.client().ok("SAVE");
            server = hand_over(server, Program::Ebbtide, &["--rdb-format", format], Detail::FieldDeadlines);
            server.client().ok("SAVE");
            check(peer, "check-rdb", &server, "dump.rdb");
            server = hand_over(server, program, &["--sanitize-dump-payload", "yes"], detail);
        }
    }
}

#[test]
#[ignore = "needs real peers"]
fn logs_pass_both_ways_before_and_after_a_rewrite() {
    for (program, _, own_format) in PEERS {
        let ours = [LOGGING, &["--rdb-format", own_format]].concat();
        for (first, second) in [(program, Program::Ebbtide), (Program::Ebbtide, program)] {
            let flags = |program| if program == Program::Ebbtide { &ours[..] } else { LOGGING };
            let server = first.start(flags(first));
            filled(&server).pipeline(REWRITTEN_WHEN_LOGGED);
            let server = hand_over(server, second, flags(second), Detail::FieldDeadlines);
            rewrite(&mut server.client());
            server.client().pipeline(["MULTI", "INCR byte", "DEL text", "EXEC"]);
            hand_over(server, first, flags(first), Detail::FieldDeadlines);
        }
    }
}

/// In the default format: Valkey's tool takes even Valkey's own base for commands.
#[test]
#[ignore = "needs real peers"]
fn both_check_tools_accept_our_log() {
    let server = Server::with(LOGGING);
    let mut client = filled(&server);
    rewrite(&mut client);
    client.pipeline(REWRITTEN_WHEN_LOGGED);
    PEERS
        .iter()
        .for_each(|(_, peer, _)| check(peer, "check-aof", &server, "appendonlydir/appendonly.aof.manifest"));
}

/// Commands that each server logs in a form of its own.
const REWRITTEN_WHEN_LOGGED: [&str; 20] = [
    "SETEX timed 5000 1",
    "GETEX word EX 5000",
    "GETDEL padded",
    "INCRBYFLOAT short 0.5",
    "HINCRBYFLOAT small-timed a 0.5",
    "HSETEX small-timed EX 5000 FIELDS 1 d 4",
    "HGETEX large-timed PERSIST FIELDS 1 a",
    "HGETDEL large-timed FIELDS 1 c",
    "HEXPIRE small-hash 5000 NX FIELDS 1 0",
    "SPOP long-set 3",
    "BLMPOP 1 1 long-list LEFT COUNT 2",
    "BLMOVE long-list list LEFT RIGHT 1",
    "BZPOPMIN long-zset 1",
    "XADD automatic * a 1",
    "XADD long-stream MAXLEN ~ 900 * a 1",
    "XTRIM long-stream MINID ~ 200",
    "XAUTOCLAIM stream readers bob 0 0",
    "XREADGROUP GROUP readers dan NOACK STREAMS stream >",
    "EXPIRE wide -1",
    "EVAL 'redis.call(\"INCR\", \"scripted\") redis.call(\"INCR\", \"scripted\")' 0",
];

#[test]
#[ignore = "needs real peers"]
fn payloads_pass_both_ways() {
    let copy = |from: &mut Client, to: &mut Client, detail| {
        to.ok("FLUSHALL");
        for key in from.run("KEYS *").sorted() {
            let (payload, deadline) =
                (from.run(&format!("DUMP {key}")), from.run(&format!("PEXPIRETIME {key}")));
            let deadline = deadline.int().max(0).to_string();
            let reply =
                to.call(&[b"RESTORE", key.as_bytes(), deadline.as_bytes(), payload.bytes(), b"ABSTTL"]);
            assert_eq!(reply.text(), "OK", "{key}");
        }
        assert_same(&describe(to, detail), &describe(from, detail));
    };
    for ((program, ..), (other, ..)) in PEERS.into_iter().zip(PEERS.into_iter().rev()) {
        let (theirs, ours) = (program.start(&["--sanitize-dump-payload", "yes"]), Server::with(LOGGING));
        sample::fill(&mut theirs.client());
        theirs
            .client()
            .check("EVAL 'redis.call(\"SELECT\", 9) return redis.call(\"DEL\", \"elsewhere\")' 0", 1);
        copy(&mut theirs.client(), &mut ours.client(), Detail::FieldDeadlines);
        copy(&mut ours.client(), &mut theirs.client(), Detail::StreamCounters);
        // The two refuse each other's payloads, yet each replays what we logged of them.
        hand_over(ours, other, LOGGING, Detail::FieldDeadlines);
    }
}

#[test]
#[ignore = "needs real peers"]
fn what_only_redis_has_is_refused_by_name() {
    for (line, name) in [
        ("ARSET array 0 x", "array type"),
        ("XADD stream IDMP producer id * a 1", "XADD IDMP"),
        ("FUNCTION LOAD '#!lua name=lib\nredis.register_function(\"f\", function() end)'", "name=lib"),
    ] {
        let server = Program::Redis.start(&[]);
        assert!(!server.client().run(line).is_error(""));
        server.client().ok("SAVE");
        refused_start(server.into_dir(), &[], &[name, "does not support"]);
    }
}

#[test]
#[ignore = "needs real peers"]
fn an_entry_released_in_redis_can_be_claimed_here() {
    let server = Program::Redis.start(&[]);
    let lines = [
        "XADD s 1-1 a 1",
        "XGROUP CREATE s g 0",
        "XREADGROUP GROUP g c STREAMS s >",
        "XNACK s g FAIL IDS 1 1-1",
        "SAVE",
    ];
    server.client().pipeline(lines);
    let server = Program::Ebbtide.start_in(server.into_dir(), &[]);
    server.client().check("XCLAIM s g other 100000 1-1 JUSTID", ["1-1"]);
}
