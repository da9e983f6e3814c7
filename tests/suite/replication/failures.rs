//! Peers that stall, break off or talk nonsense.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use rustix::process::Signal;

use super::relay::Relay;
use super::{catch_up, follow, number, pair, syncs};
use crate::support::{PATIENCE, Program, Reply, Server, eventually};

fn write_megabytes(server: &Server, count: usize) {
    let mut client = server.client();
    (0..count).for_each(|n| drop(client.run(&format!("SET key:{n} {}", "x".repeat(1 << 20)))));
}

#[test]
fn a_stalled_replica_is_dropped_at_the_output_limit() {
    let (primary, replica) =
        pair(&["--repl-backlog-size", "16kb", "--client-output-buffer-limit", "replica 2mb 0 0"]);
    primary.client().check("WAIT 1 0", 1);
    replica.signal(Signal::STOP);
    write_megabytes(&primary, 24);
    primary.client().await_info("connected_slaves", 0);
    assert!(number(&primary, "repl_backlog_histlen") < 1 << 20);
    replica.signal(Signal::CONT);
    catch_up(&primary, &replica);
    replica.client().check("DBSIZE", 24);
}

#[test]
fn a_silent_peer_is_dropped_after_repl_timeout() {
    let (primary, replica) = pair(&["--repl-timeout", "1", "--repl-ping-replica-period", "1"]);
    replica.signal(Signal::STOP);
    primary.client().await_info("connected_slaves", 0);
    replica.signal(Signal::CONT);
    eventually("the replica is back", || syncs(&primary).1 > 0);
    catch_up(&primary, &replica);
    primary.signal(Signal::STOP);
    replica.client().await_info("master_link_status", "down");
}

#[test]
fn a_snapshot_that_nobody_reads_holds_up_neither_writers_nor_saves() {
    let primary = Server::start();
    write_megabytes(&primary, 24);
    let mut stalled = primary.client();
    stalled.ok("REPLCONF capa eof");
    stalled.send("PSYNC ? -1");
    eventually("the snapshot has begun", || {
        primary.client().info("slave0").is_some_and(|line| line.contains("send_bulk"))
    });
    write_megabytes(&primary, 24);
    let replica = Server::start();
    follow(&replica, primary.port());
    replica.client().check("DBSIZE", 24);
}

#[test]
fn a_sync_that_breaks_off_leaves_the_old_data() {
    let (primary, replica) = (Server::start(), Server::start());
    let (relay, mut client) = (Relay::to(primary.port()), replica.client());
    write_megabytes(&primary, 2);
    client.ok("SET old 1");
    relay.break_after(1_500_000);
    client.ok(&format!("REPLICAOF 127.0.0.1 {}", relay.port));
    eventually("the sync has failed", || relay.is_broken() && replica.log().contains("cannot load"));
    client.await_reply("KEYS *", ["old"]);
    relay.mend();
    client.await_reply("DBSIZE", 2);
}

/// What SYNC gives a client that cannot read marks.
fn snapshot_of(server: &Server) -> Vec<u8> {
    let mut client = server.client();
    client.send("SYNC");
    let mut input = BufReader::new(client.stream());
    let header = input.by_ref().lines().map(Result::unwrap).find(|line| !line.is_empty()).unwrap();
    let mut snapshot = vec![0; header.strip_prefix('$').unwrap().parse().unwrap()];
    input.read_exact(&mut snapshot).unwrap();
    snapshot
}

#[test]
fn sync_gives_a_file_that_loads() {
    let (server, dir) = (Server::start(), tempfile::tempdir().unwrap());
    server.client().ok("SET k v");
    std::fs::write(dir.path().join("dump.rdb"), snapshot_of(&server)).unwrap();
    Program::Ebbtide.start_in(dir, &[]).client().check("GET k", "v");
}

/// Plays a primary up to its answer to PSYNC, and returns the offset that was asked for.
fn accept_replica(listener: &TcpListener) -> (TcpStream, String) {
    let (mut stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut input = BufReader::new(stream.try_clone().unwrap());
    loop {
        match Reply::read(&mut input).unwrap() {
            request if request[0].text() == "PSYNC" => return (stream, request[2].text()),
            _ => stream.write_all(b"+OK\r\n").unwrap(),
        }
    }
}

#[test]
fn a_replica_survives_a_primary_that_talks_nonsense() {
    let (replica, listener) = (Server::start(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    let (mut client, snapshot) = (replica.client(), snapshot_of(&Server::start()));
    client.ok("SET old 1");
    client.ok(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
    let full = format!("\n+FULLRESYNC {} 100\r\n\n", "a".repeat(40));
    for answer in ["+CONTINUE\r\n".into(), "x".repeat(5000), format!("{full}$99999999999999\r\nREDIS0099")] {
        accept_replica(&listener).0.write_all(answer.as_bytes()).unwrap();
    }
    let (mut stream, _) = accept_replica(&listener);
    client.check("GET old", "1");
    stream.write_all(format!("{full}${}\r\n", snapshot.len()).as_bytes()).unwrap();
    eventually("reads are refused meanwhile", || client.run("GET old").is_error("LOADING"));

    let commands = "*1\r\n$6\r\nNOSUCH\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n";
    stream.write_all(&[&snapshot, commands.as_bytes()].concat()).unwrap();
    client.await_reply("KEYS *", ["n"]);
    assert_eq!(number(&replica, "unexpected_error_replies"), 1);
    stream.write_all(b"*1\r\n!junk\r\n").unwrap();
    assert_eq!(accept_replica(&listener).1, (101 + commands.len()).to_string());
}

#[test]
fn a_replica_with_a_full_disk_takes_nothing_more_until_there_is_room() {
    let (primary, mut replica) = pair(&["--appendonly", "yes"]);
    replica.client().await_info("aof_rewrite_in_progress", 0);
    replica.limit_files(Some(100_000));
    write_megabytes(&primary, 1);
    replica.client().await_info("master_link_status", "down");
    primary.client().ok("SET later 1");
    primary.client().check("WAIT 1 200", 0);

    replica.limit_files(None);
    primary.client().check("WAITAOF 0 1 0", [1, 1]);
    assert_eq!(syncs(&primary), (1, 1));
    replica.restart();
    replica.client().check("DBSIZE", 2);
}

#[test]
fn a_full_sync_is_saved_though_nothing_changes_afterwards() {
    let (primary, mut replica) = (Server::start(), Server::with(&["--save", "3600 1"]));
    primary.client().ok("SET moved 1");
    follow(&replica, primary.port());
    replica.client().ok("REPLICAOF NO ONE");
    eventually("there is a snapshot", || replica.dir().join("dump.rdb").exists());
    replica.restart();
    replica.client().check("GET moved", "1");
}

#[test]
fn a_transaction_that_the_replica_cannot_finish_is_not_begun() {
    let (primary, replica) = (Server::with(&["--databases", "32"]), Server::start());
    follow(&replica, primary.port());
    primary.client().pipeline(["MULTI", "INCR count", "SELECT 20", "INCR count", "EXEC"]);
    eventually("the replica has tried again", || syncs(&primary).1 >= 3);
    replica.client().check("EXISTS count", 0);
    assert_eq!(replica.log().matches("beyond `databases`").count(), 1);
}
