//! Moving a live data set from a real server to Ebbtide and back.

use std::process::Command;

use crate::replication::workload::{assert_identical, scribble};
use crate::replication::{follow, number, syncs};
use crate::support::{Program, Server, peer_program};

const PROMPT: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

/// The replica joins while writes go on, takes over, and is then followed by the old primary from where it
/// stood.
fn migrate(from: &Server, to: &Server) {
    let mut rng = fastrand::Rng::with_seed(6);
    scribble(&mut from.client(), &mut rng, 1500);
    from.client().pipeline(["HSET lasting a 1 b 2", "HEXPIRE lasting 3600 FIELDS 1 a"]);
    to.client().ok(&format!("REPLICAOF 127.0.0.1 {}", from.port()));
    scribble(&mut from.client(), &mut rng, 300);
    to.client().await_info("master_link_status", "up");
    scribble(&mut from.client(), &mut rng, 3000);
    from.client().check("WAIT 1 0", 1);
    assert_identical(from, to);

    from.client().ok("CLIENT PAUSE 60000 WRITE");
    crate::replication::catch_up(from, to);
    to.client().ok("REPLICAOF NO ONE");
    from.client().pipeline([&format!("REPLICAOF 127.0.0.1 {}", to.port()), "CLIENT UNPAUSE"]);
    scribble(&mut to.client(), &mut rng, 3000);
    assert_identical(to, from);
    assert_eq!(syncs(to), (0, 1));
    assert_eq!([from, to].map(|server| number(server, "unexpected_error_replies")), [0, 0]);
}

#[test]
#[ignore = "needs real peers"]
fn ebbtide_takes_over_from_valkey() {
    migrate(&Program::Valkey.start(&PROMPT), &Server::start());
}

#[test]
#[ignore = "needs real peers"]
fn ebbtide_takes_over_from_redis() {
    migrate(&Program::Redis.start(&PROMPT), &Server::start());
}

#[test]
#[ignore = "needs real peers"]
fn ebbtide_takes_over_from_a_primary_that_syncs_through_its_disk() {
    migrate(&Program::Redis.start(&["--repl-diskless-sync", "no"]), &Server::start());
}

#[test]
#[ignore = "needs real peers"]
fn valkey_takes_over_from_ebbtide() {
    migrate(&Server::start(), &Program::Valkey.start(&[]));
}

#[test]
#[ignore = "needs real peers"]
fn redis_takes_over_from_ebbtide() {
    migrate(&Server::start(), &Program::Redis.start(&[]));
}

#[test]
#[ignore = "needs real peers"]
fn ebbtide_relays_between_two_real_servers() {
    let (first, second, third) =
        (Program::Valkey.start(&PROMPT), Server::start(), Program::Valkey.start(&[]));
    follow(&second, first.port());
    follow(&third, second.port());
    scribble(&mut first.client(), &mut fastrand::Rng::with_seed(7), 2000);
    assert_identical(&first, &third);
}

#[test]
#[ignore = "needs real peers"]
fn the_real_clients_fetch_a_snapshot_that_their_servers_load() {
    let server = Server::start();
    server.client().pipeline((0..5000).map(|n| format!("SET key:{n} {n} EX 600")));
    for (program, peer) in [(Program::Redis, "redis"), (Program::Valkey, "valkey")] {
        let dir = tempfile::tempdir().unwrap();
        let mut cli = Command::new(peer_program(peer, &format!("{peer}-cli")));
        cli.args(["-h", "127.0.0.1", "-p", &server.port().to_string(), "--rdb", "dump.rdb"]);
        let output = cli.current_dir(&dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        program.start_in(dir, &[]).client().check("DBSIZE", 5000);
    }
}
