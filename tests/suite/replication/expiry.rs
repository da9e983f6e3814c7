//! Only the primary expires.

use super::relay::Relay;
use super::{catch_up, follow, number, pair, syncs};
use crate::support::{Reply, Server};

const DEBUG: [&str; 2] = ["--enable-debug-command", "yes"];

#[test]
fn a_replica_hides_dead_keys_but_lets_its_primary_revive_them() {
    let (primary, replica) = pair(&DEBUG);
    let (mut ahead, mut behind) = (primary.client(), replica.client());
    behind.ok("DEBUG CLOCK-SKEW 120000");
    ahead.pipeline(["SET n 1 EX 60", "SET m 1 EX 60", "HSETEX h EX 60 FIELDS 1 f 1", "WAIT 1 0"]);
    behind.check("EXISTS n m h", 0);
    behind.check("TTL n", -2);
    behind.check("KEYS *", Reply::Array(Vec::new()));
    behind.check("DBSIZE", 3);
    ahead.pipeline([
        "INCR n",
        "PERSIST n",
        "EXPIRE m 600",
        "HINCRBY h f 1",
        "HPERSIST h FIELDS 1 f",
        "WAIT 1 0",
    ]);
    behind.check("MGET n m", ["2", "1"]);
    behind.check("HGET h f", "2");
}

#[test]
fn what_a_step_back_of_the_clock_revives_after_a_full_sync_lives_on_the_replica_too() {
    let (primary, replica) = (Server::with(&DEBUG), Server::start());
    let mut client = primary.client();
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    client.pipeline([
        "SET k old EX 60",
        "HSET some live 1",
        "HSETEX some EX 60 FIELDS 1 f 5",
        "HSETEX all EX 60 FIELDS 1 f 5",
    ]);
    client.ok("DEBUG CLOCK-SKEW 120000");
    follow(&replica, primary.port());
    client.ok("DEBUG RELOAD");
    client.ok("DEBUG CLOCK-SKEW 0");
    // Each thread notices within a millisecond.
    std::thread::sleep(std::time::Duration::from_millis(2));
    client.pipeline(["APPEND k er", "HINCRBY some f 1", "HINCRBY all f 1", "WAIT 1 0"]);
    for server in [&primary, &replica] {
        let replies = server.client().pipeline(["GET k", "HGET some f", "HGET all f"]);
        assert_eq!(Vec::from_iter(replies.iter().map(Reply::text)), ["older", "6", "6"]);
    }
}

#[test]
fn a_replica_with_a_slow_clock_loses_keys_with_its_primary() {
    let (primary, replica) = pair(&DEBUG);
    replica.client().ok("DEBUG CLOCK-SKEW -120000");
    primary.client().pipeline(["SET k v PX 20", "HSET h kept 1", "HSETEX h PX 20 FIELDS 1 f 1", "WAIT 1 0"]);
    replica.client().await_reply("DBSIZE", 1);
    replica.client().await_reply("HKEYS h", ["kept"]);
}

#[test]
fn a_full_sync_carries_dead_keys_and_promotion_sweeps_them() {
    let (primary, replica) = (Server::with(&DEBUG), Server::start());
    let mut client = primary.client();
    client.pipeline([
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "DEBUG CLOCK-SKEW -120000",
        "SET k v EX 60",
        "DEBUG CLOCK-SKEW 0",
    ]);
    follow(&replica, primary.port());
    replica.client().check("EXISTS k", 0);
    replica.client().check("DBSIZE", 1);
    replica.client().ok("REPLICAOF NO ONE");
    replica.client().await_reply("DBSIZE", 0);
}

#[test]
fn demotion_stops_the_sweeper() {
    let (server, unreachable) = (Server::with(&DEBUG), crate::support::Port::reserve());
    let mut client = server.client();
    client.pipeline(["SET k v EX 60", &format!("REPLICAOF 127.0.0.1 {}", unreachable.number())]);
    client.ok("DEBUG CLOCK-SKEW 120000");
    client.await_reply("EXISTS k", 0);
    // Longer than the coordinator ever sleeps.
    std::thread::sleep(std::time::Duration::from_millis(250));
    client.check("DBSIZE", 1);
}

#[test]
fn a_storm_larger_than_the_output_limit_waits_for_the_replica() {
    let (primary, replica) = pair(&[&DEBUG[..], &["--repl-backlog-size", "16kb"]].concat());
    let (mut client, padding) = (primary.client(), "k".repeat(4000));
    for round in 0..16 {
        client.pipeline((0..500).map(|n| format!("SET {padding}:{round}:{n} v EX 60")));
    }
    client.check("WAIT 1 0", 1);
    client.ok("CONFIG SET client-output-buffer-limit 'replica 16mb 0 0'");
    replica.signal(rustix::process::Signal::STOP);
    client.ok("DEBUG CLOCK-SKEW 120000");
    client.await_info("sweeps_held_for_replicas", 1);
    replica.signal(rustix::process::Signal::CONT);
    replica.client().await_reply("DBSIZE", 0);
    assert_eq!(syncs(&primary), (1, 0));
}

#[test]
fn the_feed_holds_each_expiry_once_across_a_failover() {
    let flags = [&DEBUG[..], &["--expired-feed", "expired"]].concat();
    let (primary, replica) = (Server::with(&flags), Server::with(&flags));
    let (relay, mut client) = (Relay::to(primary.port()), primary.client());
    follow(&replica, relay.port);
    client.pipeline((0..200).map(|n| format!("SET key:{n} v EX {}", if n < 100 { 60 } else { 600 })));
    client.ok("DEBUG CLOCK-SKEW 120000");
    client.await_reply("XLEN expired", 100);
    catch_up(&primary, &replica);
    assert_eq!(number(&replica, "expired_keys"), 0);

    relay.break_after(5000);
    client.ok("DEBUG CLOCK-SKEW 700000");
    let mut heir = replica.client();
    heir.await_info("master_link_status", "down");
    heir.pipeline(["DEBUG CLOCK-SKEW 700000", "REPLICAOF NO ONE"]);
    heir.await_reply("DBSIZE", 1);
    let entries = heir.run("XRANGE expired - +");
    let keys: std::collections::BTreeSet<_> =
        entries.items().iter().map(|entry| entry[1].field("key").text()).collect();
    assert_eq!((keys.len(), entries.items().len()), (200, 200));
}
