//! Syncing, resuming, acknowledging and changing roles.

use rustix::process::Signal;

use super::relay::Relay;
use super::workload::{assert_identical, scribble};
use super::{catch_up, follow, pair, syncs};
use crate::support::{Server, eventually};

#[test]
fn a_replica_gets_the_snapshot_and_then_the_stream() {
    let (primary, replica, mut rng) = (Server::start(), Server::start(), fastrand::Rng::with_seed(1));
    replica.client().ok("SET stray 1");
    scribble(&mut primary.client(), &mut rng, 1000);
    follow(&replica, primary.port());
    scribble(&mut primary.client(), &mut rng, 1000);
    assert_identical(&primary, &replica);
    assert_eq!(syncs(&primary), (1, 0));
}

#[test]
fn both_ends_report_their_roles() {
    let (primary, replica) = pair(&[]);
    let (mut ahead, mut behind) = (primary.client(), replica.client());
    ahead.ok("SET k v");
    ahead.check("WAIT 1 0", 1);
    let line = ahead.info("slave0").unwrap();
    assert!(
        line.starts_with(&format!("ip=127.0.0.1,port={},state=online,offset=", replica.port())),
        "{line}"
    );
    assert_eq!(ahead.run("ROLE")[2][0][1].text(), replica.port().to_string());
    assert_eq!(behind.run("ROLE")[3].text(), "connected");
    assert_eq!(behind.run("HELLO").field("role").text(), "replica");
    assert_eq!(behind.run("CONFIG GET replicaof")[1].text(), format!("127.0.0.1 {}", primary.port()));
    assert!(ahead.run("CLIENT LIST TYPE replica").text().contains("flags=S"));
    assert!(behind.run("CLIENT LIST TYPE master").text().contains("flags=M"));

    for (done, (client, kind)) in (1..).zip([(&mut ahead, "replica"), (&mut behind, "master")]) {
        client.check(&format!("CLIENT KILL TYPE {kind}"), 1);
        eventually("the replica resumes", || syncs(&primary) == (1, done));
        catch_up(&primary, &replica);
    }
}

#[test]
fn a_broken_link_resumes_while_the_backlog_reaches_back() {
    let (primary, replica) = (Server::with(&["--repl-backlog-size", "16kb"]), Server::start());
    let (relay, mut client) = (Relay::to(primary.port()), primary.client());
    follow(&replica, relay.port);
    client.ok("SELECT 3");
    for (bytes, want) in [(10, (1, 1)), (300_000, (2, 1))] {
        client.pipeline(["DEL a b", "WAIT 1 0"]);
        relay.break_after(60);
        client.pipeline(["MULTI", "SET a 1", &format!("SET b {}", "x".repeat(bytes)), "EXEC"]);
        replica.client().await_info("master_link_status", "down");
        assert_eq!(replica.client().pipeline(["SELECT 3", "EXISTS a"])[1].int(), 0, "half a transaction ran");
        relay.mend();
        assert_identical(&primary, &replica);
        assert_eq!(syncs(&primary), want);
    }
}

#[test]
fn after_a_promotion_the_others_resume_without_a_snapshot() {
    let ((old, new), other) = (pair(&[]), Server::start());
    follow(&other, old.port());
    old.client().pipeline(["SELECT 3", "SET before 1", "WAIT 2 0"]);
    [&new, &other].iter().for_each(|replica| catch_up(&old, replica));
    new.client().ok("REPLICAOF NO ONE");
    new.client().ok("SET after 1");
    for replica in [&other, &old] {
        follow(replica, new.port());
        assert_identical(&new, replica);
    }
    assert_eq!(syncs(&new), (0, 2));
}

#[test]
fn an_old_primary_with_writes_of_its_own_loses_them() {
    for in_one_transaction in [false, true] {
        let (old, new) = pair(&[]);
        new.client().pipeline(["REPLICAOF NO ONE", "SET kept 1"]);
        let lines = ["MULTI", "SET lost 1", &format!("REPLICAOF 127.0.0.1 {}", new.port()), "EXEC"];
        old.client().pipeline(if in_one_transaction { &lines[..] } else { &lines[1..3] });
        assert_identical(&new, &old);
        assert_eq!(syncs(&new), (1, 0));
    }
}

#[test]
fn a_chain_shares_one_id_and_offset_and_the_selected_database() {
    let ((first, second), third) = (pair(&[]), Server::start());
    let mut client = first.client();
    client.pipeline(["SELECT 3", "SET a 1", "WAIT 1 0"]);
    follow(&third, second.port());
    client.ok("SET b 2");
    assert_identical(&first, &third);
    second.client().ok("REPLICAOF NO ONE");
    second.client().ok("SET c 3");
    assert_identical(&second, &third);
    assert_eq!(syncs(&second), (1, 1));
}

#[test]
fn wait_counts_only_replicas_that_have_the_write() {
    let (primary, replica) = (Server::start(), Server::start());
    let (relay, mut client) = (Relay::to(primary.port()), primary.client());
    client.check("WAIT 0 0", 0);
    follow(&replica, relay.port);
    client.ok("SET k 1");
    client.check("WAIT 1 0", 1);
    replica.client().check("GET k", "1");
    client.check("WAIT 2 20", 1);
    relay.break_after(1);
    client.ok("SET k 2");
    client.check("WAIT 1 20", 0);
    assert_eq!(client.pipeline(["MULTI", "WAIT 1 0", "EXEC"])[2][0].int(), 0);
    client.send("WAIT 1 0");
    relay.mend();
    client.check_next(1);
    replica.client().check("GET k", "2");
    replica.client().fails("WAIT 1 0", "replica instances");
}

#[test]
fn a_client_in_wait_counts_as_blocked_and_can_be_unblocked() {
    let server = Server::start();
    let (mut waiter, mut admin) = (server.client(), server.client());
    let id = waiter.run("CLIENT ID").int();
    let mut unblock = |reason: &str| {
        waiter.send("WAIT 1 0");
        admin.await_info("blocked_clients", "1");
        admin.check(&format!("CLIENT UNBLOCK {id} {reason}"), 1);
        let reply = waiter.read();
        admin.await_info("blocked_clients", "0");
        admin.check(&format!("CLIENT UNBLOCK {id}"), 0);
        reply
    };
    assert!(unblock("ERROR").is_error("UNBLOCKED"));
    assert_eq!(unblock("TIMEOUT").int(), 0);
}

#[test]
fn messages_reach_a_replicas_subscribers_after_the_writes_before_them() {
    let (primary, replica) = pair(&[]);
    let mut listener = replica.client();
    listener.pipeline(["CONFIG SET notify-keyspace-events E$", "SUBSCRIBE news"]);
    listener.run("SUBSCRIBE __keyevent@0__:set");
    primary.client().pipeline([
        "SET a 1",
        "PUBLISH news one",
        "MULTI",
        "SET b 1",
        "PUBLISH news two",
        "EXEC",
    ]);
    assert_eq!([(); 4].map(|()| listener.read()[2].text()), ["a", "one", "b", "two"]);
}

#[test]
fn a_read_that_blocks_on_a_replica_is_served_by_the_stream() {
    let (primary, replica) = pair(&[]);
    let mut reader = replica.client();
    reader.send("XREAD BLOCK 0 STREAMS s $");
    replica.client().await_info("blocked_clients", 1);
    primary.client().check("XADD s 1-1 f v", "1-1");
    assert_eq!(reader.read()[0][1][0][0].text(), "1-1");
}

#[test]
fn a_replica_logs_in_with_masterauth() {
    let primary = Server::with(&["--requirepass", "secret"]);
    primary.client().pipeline(["AUTH secret", "SET k v"]);
    let replica =
        Server::with(&["--replicaof", "127.0.0.1", &primary.port().to_string(), "--masterauth", "wrong"]);
    eventually("the refusal is logged", || replica.log().contains("WRONGPASS"));
    replica.client().ok("CONFIG SET masterauth secret");
    replica.client().await_reply("GET k", "v");
    primary.client().fails("SYNC", "NOAUTH");
}

#[test]
fn a_replica_keeps_its_own_append_only_file() {
    let (primary, mut replica) =
        (Server::start(), Server::with(&["--appendonly", "yes", "--appendfsync", "always"]));
    replica.client().ok("SET stray 1");
    primary.client().ok("SET early 1");
    follow(&replica, primary.port());
    assert_eq!(primary.client().pipeline(["SET late 1", "WAITAOF 0 1 0"])[1][1].int(), 1);
    replica.restart();
    assert_eq!(replica.client().run("KEYS *").sorted(), ["early", "late"]);
}

#[test]
fn a_primary_that_stops_lets_its_replica_catch_up_first() {
    let (mut primary, replica) = pair(&[]);
    let mut client = primary.client();
    client.check("WAIT 1 0", 1);
    replica.signal(Signal::STOP);
    (0..16).for_each(|n| client.ok(&format!("SET key:{n} {}", "x".repeat(1 << 20))));
    primary.signal(Signal::TERM);
    replica.signal(Signal::CONT);
    assert!(primary.await_exit().success());
    replica.client().check("DBSIZE", 16);
}
