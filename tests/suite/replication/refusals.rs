//! What a server refuses because of its role or its links.

use super::relay::Relay;
use super::{follow, pair};
use crate::support::{Port, Server, eventually};

const WRITING_SCRIPT: &str = "EVAL 'return redis.call(\"set\", \"k\", 1)' 0";

#[test]
fn a_replica_refuses_writes_everywhere_unless_told_otherwise() {
    let (_primary, replica) = pair(&[]);
    let mut client = replica.client();
    for line in ["SET k 1", "BLPOP l 0", "FLUSHALL", WRITING_SCRIPT, "EVAL '#!lua\nreturn 1' 0"] {
        client.fails(line, "READONLY");
    }
    let replies = client.pipeline(["MULTI", "SET k 1", "EXEC"]);
    assert!(replies[1].is_error("READONLY") && replies[2].is_error("EXECABORT"));
    client.check("EVAL 'return redis.call(\"exists\", \"k\")' 0", 0);
    client.ok("CONFIG SET replica-read-only no");
    client.ok("SET k 1");
}

#[test]
fn demotion_ends_waits_and_queued_writes() {
    let (server, unreachable) = (Server::start(), Port::reserve());
    let (mut popper, mut waiter, mut queuer) = (server.client(), server.client(), server.client());
    popper.send("BLPOP l 0");
    waiter.send("WAIT 1 0");
    queuer.pipeline(["MULTI", "SET k 1"]);
    eventually("both wait", || server.client().run("CLIENT LIST").text().matches("flags=b").count() == 2);
    server.client().ok(&format!("REPLICAOF 127.0.0.1 {}", unreachable.number()));
    assert!(popper.read().is_error("UNBLOCKED") && waiter.read().is_error("UNBLOCKED"));
    queuer.fails("EXEC", "READONLY");
    queuer.fails("SYNC", "NOMASTERLINK");
}

#[test]
fn a_replica_can_refuse_to_serve_stale_data() {
    let (primary, replica) = (Server::start(), Server::with(&["--replica-serve-stale-data", "no"]));
    let (relay, mut client, mut queuer) = (Relay::to(primary.port()), replica.client(), replica.client());
    follow(&replica, relay.port);
    queuer.await_reply("EXISTS k", 0);
    queuer.pipeline(["MULTI", "GET k"]);
    relay.break_after(0);
    eventually("reads are refused", || client.run("GET k").is_error("MASTERDOWN"));
    queuer.fails("EXEC", "MASTERDOWN");
    client.fails("EVAL 'return 1' 0", "MASTERDOWN");
    client.check("EVAL '#!lua flags=allow-stale,no-writes\nreturn 1' 0", 1);
    client.fails(
        "EVAL '#!lua flags=allow-stale,no-writes\nreturn redis.call(\"get\", \"k\")' 0",
        "stale replica",
    );
    relay.mend();
    client.await_reply("EXISTS k", 0);
}

#[test]
fn a_primary_can_refuse_writes_that_no_replica_would_get() {
    let (primary, mut replica) = (Server::with(&["--min-replicas-to-write", "1"]), Server::start());
    let (mut client, mut queuer) = (primary.client(), primary.client());
    client.fails("SET k 1", "NOREPLICAS");
    client.fails(WRITING_SCRIPT, "NOREPLICAS");
    client.check("EXISTS k", 0);
    follow(&replica, primary.port());
    client.await_reply("SET k 1", "OK");
    queuer.pipeline(["MULTI", "SET k 2"]);
    replica.kill();
    eventually("writes are refused", || client.run("SET k 1").is_error("NOREPLICAS"));
    queuer.fails("EXEC", "NOREPLICAS");
}

#[test]
fn addresses_that_would_break_info_are_refused() {
    let server = Server::start();
    let mut client = server.client();
    client.fails("REPLICAOF 'a\r\nrole:master' 1", "Invalid host");
    client.fails("REPLCONF ip-address a,port=1", "Invalid host");
    client.fails("REPLICAOF 127.0.0.1 65536", "Invalid master port");
}
