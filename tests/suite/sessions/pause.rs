use std::thread;
use std::time::{Duration, Instant};

use super::{exec, outlive, server};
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
