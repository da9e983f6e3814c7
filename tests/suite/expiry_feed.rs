//! The expiry feed over the wire.

use std::io::Write;
use std::time::Duration;

use crate::array;
use crate::seeding::seeded;
use crate::support::{Client, Server, eventually, unix_ms};

const FEED: [&str; 2] = ["--expired-feed", "feed"];

/// The keys that the feed names, oldest first.
fn fed_keys(client: &mut Client) -> Vec<String> {
    client.run("XRANGE feed - +").items().iter().map(|entry| entry[1].field("key").text()).collect()
}

#[test]
fn a_blocked_consumer_gets_each_expiry_with_its_value() {
    let server = Server::with(&FEED);
    let (mut client, mut consumer) = (server.client(), server.client());
    client.ok("XGROUP CREATE feed g 0 MKSTREAM");
    let soon = || (unix_ms() + 20).to_string();
    let mut next = || consumer.run("XREADGROUP GROUP g c BLOCK 0 STREAMS feed >")[0][1][0].clone();

    let deadline = soon();
    client.ok(&format!("SET k v PXAT {deadline}"));
    let entry = next();
    assert!(
        entry[1].is(&array!["key", "k", "type", "string", "deadline", deadline, "value", "v"]),
        "{entry:?}"
    );

    let deadline = soon();
    client.check(&format!("HSETEX h PXAT {deadline} FIELDS 1 f w"), 1);
    assert!(next()[1].is(&array!["key", "h", "field", "f", "value", "w", "deadline", deadline]));

    client.await_info("expired_feed_length", 2);
    assert_ne!(client.info("expired_feed_oldest_unacked_ms"), None);
    client.check(&format!("XACK feed g {}", entry[0].text()), 1);
    assert_eq!(fed_keys(&mut client), ["h"]);
}

#[test]
fn the_feed_follows_its_settings_and_refuses_a_key_in_other_use() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("SET taken v");
    client.fails("CONFIG SET expired-feed taken", "other than a stream in database 0");
    client.check("CONFIG GET expired-feed", ["expired-feed", ""]);
    client.pipeline([
        "SET job:0 v PXAT 1",
        "CONFIG SET expired-feed feed expired-feed-match job:*",
        "SET job:1 v PXAT 1",
        "SET other v PXAT 1",
        "SET job:2 v PXAT 1",
        "MULTI",
        "CONFIG SET expired-feed-maxlen 2",
        "SET job:3 v PXAT 1",
        "CONFIG SET expired-feed ''",
        "SET job:4 v PXAT 1",
        "EXEC",
    ]);
    assert_eq!(fed_keys(&mut client), ["job:2", "job:3"]);
    client.await_info("expired_feed_dropped", 1);
}

#[test]
fn the_next_command_of_a_transaction_sees_the_entry() {
    let server = Server::with(&FEED);
    let replies = server.client().pipeline(["SET k v", "MULTI", "EXPIRE k 0", "XLEN feed", "EXEC"]);
    assert!(replies[4].is(&array![1, 1]));
}

/// Sets `count` keys that die within 40 ms, and returns them with their deadlines.
fn schedule(client: &mut Client, prefix: usize, count: usize, rng: &mut fastrand::Rng) -> Vec<(String, i64)> {
    let now = unix_ms();
    let jobs: Vec<_> = (0..count).map(|job| (format!("{prefix}:{job}"), now + rng.i64(1..40))).collect();
    let replies = client.pipeline(jobs.iter().map(|(key, deadline)| format!("SET {key} v PXAT {deadline}")));
    assert!(replies.iter().all(|reply| reply.text() == "OK"));
    jobs
}

/// Waits for every key with a deadline to go, and then expects one entry for each job.
fn assert_fed_once(client: &mut Client, jobs: Vec<(String, i64)>) {
    eventually("the last expiry", || client.info("db0").is_some_and(|keys| keys.contains("expires=0")));
    let (mut fed, mut expected) = (fed_keys(client), Vec::from_iter(jobs.into_iter().map(|(key, _)| key)));
    fed.sort();
    expected.sort();
    assert_eq!(fed, expected);
}

#[test]
fn kills_and_rewrites_neither_lose_nor_repeat_an_entry() {
    let mut server = Server::with(&[&FEED[..], &["--appendonly", "yes", "--appendfsync", "always"]].concat());
    let (rng, mut all) = (&mut seeded(), Vec::new());
    for round in 0..8 {
        let mut client = server.client();
        let jobs = schedule(&mut client, round, 300, rng);
        // The pauses only move the rewrite and the kill about among the deadlines.
        std::thread::sleep(Duration::from_millis(rng.u64(..15)));
        if round % 2 == 1 {
            client.run("BGREWRITEAOF");
        }
        std::thread::sleep(Duration::from_millis(rng.u64(..15)));
        let dead = jobs.iter().filter(|(_, deadline)| *deadline < unix_ms());
        let touches: Vec<_> =
            dead.map(|(key, _)| format!("{} {key}", ["GET", "INCR"][rng.usize(..2)])).collect();
        client.pipeline(touches);
        let seen = client.run("XRANGE feed - +");
        server.restart();
        let kept = server.client().run("XRANGE feed - +");
        assert!(kept.items().len() >= seen.items().len());
        assert!(seen.items().iter().zip(kept.items()).all(|(before, after)| before.is(after)));
        all.extend(jobs);
    }
    assert_fed_once(&mut server.client(), all);
}

#[test]
fn what_is_dead_at_a_snapshot_or_dies_while_the_server_is_down_is_fed_at_start_up() {
    for (appendonly, save) in [("no", "SAVE"), ("yes", "BGREWRITEAOF")] {
        let flags =
            ["--expired-feed-match", "job:*", "--enable-debug-command", "yes", "--appendonly", appendonly];
        let mut server = Server::with(&[&FEED[..], &flags].concat());
        let mut client = server.client();
        client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
        let (soon, later) = (unix_ms() + 100, unix_ms() + 400);
        client.pipeline([
            format!("SET job:dead v PXAT {soon}"),
            format!("SET other v PXAT {soon}"),
            format!("HSETEX job:fields PXAT {soon} FIELDS 1 f v"),
            format!("SET job:dying v PXAT {later}"),
        ]);
        eventually("the first deadline", || unix_ms() > soon);
        client.run(save);
        client.await_info("aof_rewrite_in_progress", 0);
        server.kill();
        eventually("the second deadline", || unix_ms() > later);

        server.restart();
        let mut client = server.client();
        client.await_reply("DBSIZE", 1);
        let mut fed = fed_keys(&mut client);
        fed.sort();
        assert_eq!(fed, ["job:dead", "job:dying", "job:fields"], "{save}");
    }
}

#[test]
fn a_promoted_replica_feeds_exactly_what_its_primary_had_not() {
    let (mut primary, replica, rng) = (Server::with(&FEED), Server::with(&FEED), &mut seeded());
    let (mut client, mut follower) = (primary.client(), replica.client());
    let mut jobs = schedule(&mut client, 0, 300, rng);
    follower.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    follower.await_info("master_link_status", "up");
    jobs.extend(schedule(&mut client, 1, 300, rng));
    client.check("WAIT 1 0", 1);
    primary.kill();

    assert_eq!(follower.info("expired_feed_appended").unwrap(), "0");
    follower.ok("REPLICAOF NO ONE");
    assert_fed_once(&mut follower, jobs);
}

#[test]
fn deleting_a_hash_with_many_dead_fields_feeds_them_in_slices() {
    let server = Server::with(&["--expired-feed", "feed", "--enable-debug-command", "yes"]);
    let (mut client, mut listener) = (server.client(), server.client());
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    client.ok("CONFIG SET notify-keyspace-events Etg");
    let script = "for i = 1, 1000 do redis.call('HSETEX', 'h', 'PX', 1, 'FIELDS', 1, i, 'v') end \
                  redis.call('HSET', 'h', 'alive', 'v') redis.call('SET', 'clock', 'v', 'PX', 1)";
    client.call(&["EVAL", script, "0"]);
    client.await_reply("EXISTS clock", 0);
    listener.run("SUBSCRIBE __keyevent@0__:xadd __keyevent@0__:del");
    listener.read();
    client.stream().write_all(b"DEL h\r\n").unwrap();
    client.check_next(1);
    client.check("XLEN feed", 1001);
    let appends_before = (0..).take_while(|_| listener.read()[2].text() == "feed").count();
    assert!(appends_before >= 10);
}
