use std::thread;
use std::time::{Duration, Instant};

use super::{blocked, exec, outlive, server};
use crate::support::{Reply, eventually};

#[test]
fn a_pause_of_writes_lets_reads_through() {
    let server = server();
    let (mut admin, mut writer, mut batcher) = (server.client(), server.client(), server.client());
    batcher.pipeline(["MULTI", "GET k", "INCR n"]);
    admin.ok("CLIENT PAUSE 60000 WRITE");
    writer.send("SET k v");
    batcher.send("EXEC");
    for command in ["cmd=set", "cmd=exec"] {
        eventually("the write arrives", || admin.run("CLIENT LIST").text().contains(command));
    }
    admin.check("DBSIZE", 0);
    admin.ok("CLIENT UNPAUSE");
    writer.check_next("OK");
    assert_eq!(batcher.read()[1].int(), 1);
}

#[test]
fn a_pause_of_everything_ends_by_itself_and_is_never_shortened() {
    let server = server();
    let (mut admin, started) = (server.client(), Instant::now());
    exec(&mut admin, &["CLIENT PAUSE 150", "CLIENT PAUSE 1 WRITE"]);
    server.client().check("PING", "PONG");
    assert!(started.elapsed() >= Duration::from_millis(150));
}

#[test]
fn dead_keys_are_hidden_but_stay_until_the_pause_ends() {
    let server = server();
    let mut client = server.client();
    exec(&mut client, &["SET k v PX 20", "CLIENT PAUSE 60000 WRITE"]);
    outlive(&mut client, "k");
    client.check("GET k", Reply::Nil);
    client.check("DBSIZE", 1);
    client.ok("CLIENT UNPAUSE");
    client.await_reply("DBSIZE", 0);
}

#[test]
fn no_write_lands_once_a_pause_is_confirmed() {
    let server = server();
    let (mut admin, mut writer) = (server.client(), server.client());
    thread::scope(|scope| {
        let writing = scope.spawn(|| (0..100).for_each(|_| drop(writer.pipeline(["INCR n"; 200]))));
        while !writing.is_finished() {
            let replies = admin.pipeline(["CLIENT PAUSE 60000 WRITE", "GET n"]);
            admin.check("GET n", replies[1].clone());
            admin.ok("CLIENT UNPAUSE");
        }
    });
}

#[test]
fn reads_do_not_wait_for_a_waiter_that_a_pause_keeps_from_being_served() {
    let server = server();
    let mut client = server.client();
    let mut waiter = blocked(&server, "XREAD BLOCK 0 STREAMS s 0");
    exec(&mut client, &["XADD s 1-1 f v", "CLIENT PAUSE 60000 WRITE"]);
    client.check("XLEN s", 1);
    let entries = client.run("XREAD BLOCK 0 STREAMS s 0");
    client.ok("CLIENT UNPAUSE");
    waiter.check_next(entries);
}

#[test]
fn removing_what_was_dead_when_watched_during_a_pause_aborts_nothing() {
    let server = server();
    let (mut admin, mut watcher) = (server.client(), server.client());
    exec(&mut admin, &["SET k v PX 20", "HSETEX h PX 20 FIELDS 1 f v", "CLIENT PAUSE 60000 WRITE"]);
    admin.await_reply("EXISTS k h", 0);
    watcher.ok("WATCH k h");
    admin.ok("CLIENT UNPAUSE");
    admin.await_reply("DBSIZE", 0);
    assert!(exec(&mut watcher, &["INCR n"]).is(&[1].into()));
}
