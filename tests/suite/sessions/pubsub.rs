use std::thread;

use super::{assert_silent, server};
use crate::array;
use crate::support::{Reply, Server};

#[test]
fn channels_patterns_and_shard_channels_are_separate() {
    let server = server();
    let (mut subscriber, mut publisher) = (server.client(), server.client());
    subscriber.check("SUBSCRIBE news", array!["subscribe", "news", 1]);
    subscriber.check("PSUBSCRIBE n*", array!["psubscribe", "n*", 2]);
    subscriber.check("SSUBSCRIBE news", array!["ssubscribe", "news", 1]);
    publisher.check("PUBLISH news a", 2);
    publisher.check("SPUBLISH news b", 1);
    publisher.check("PUBLISH other c", 0);
    subscriber.check_next(["message", "news", "a"]);
    subscriber.check_next(["pmessage", "n*", "news", "a"]);
    subscriber.check_next(["smessage", "news", "b"]);
    assert_silent(&mut subscriber);
    drop(subscriber);
    publisher.await_reply("PUBSUB SHARDCHANNELS", array![]);
    publisher.check("PUBLISH news a", 0);
}

#[test]
fn only_a_resp3_subscriber_may_run_other_commands() {
    let server = server();
    let (mut old, mut new) = (server.client(), server.client3());
    old.run("SUBSCRIBE news");
    old.fails("GET k", "Can't execute 'get'");
    new.run("SUBSCRIBE news");
    new.check("PUBLISH news a", 2);
    assert_eq!(new.read(), Reply::Push(vec!["message".into(), "news".into(), "a".into()]));
    new.check("GET k", Reply::Nil);
}

#[test]
fn messages_keep_their_order_and_none_follows_the_unsubscription() {
    let server = server();
    let (mut subscriber, mut publisher) = (server.client(), server.client());
    thread::scope(|scope| {
        let publishing = scope.spawn(|| {
            for batch in 0..200 {
                publisher.pipeline((0..50).map(|n| format!("PUBLISH c {}", batch * 50 + n)));
            }
        });
        let mut last = -1;
        while !publishing.is_finished() {
            subscriber.check("SUBSCRIBE c", array!["subscribe", "c", 1]);
            subscriber.send("UNSUBSCRIBE");
            for message in
                std::iter::repeat_with(|| subscriber.read()).take_while(|reply| reply[0].text() == "message")
            {
                assert!(std::mem::replace(&mut last, message[2].int()) < last);
            }
            subscriber.check("PING", "PONG");
        }
    });
}

#[test]
fn a_subscriber_that_stops_reading_is_cut_off_and_delays_nobody() {
    let server = Server::with(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut stalled, mut reading, mut publisher) = (server.client(), server.client(), server.client());
    stalled.run("SUBSCRIBE c");
    reading.run("SUBSCRIBE c");
    let message = "m".repeat(100_000);
    let is_cut_off = (0..1000).any(|_| {
        let deliveries = publisher.call(&["PUBLISH", "c", &message]).int();
        reading.check_next(["message", "c", &message]);
        deliveries == 1
    });
    assert!(is_cut_off);
    stalled.await_close();
}

#[test]
fn the_limit_holds_while_a_script_keeps_the_subscribers_thread_busy() {
    let server = Server::with(&["--threads", "1", "--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let mut subscribers = [(); 10].map(|()| server.client());
    subscribers.iter_mut().for_each(|subscriber| drop(subscriber.run("SUBSCRIBE c")));
    let script = "local message = string.rep('m', 1e5)
                  local function resident() return redis.call('info', 'memory'):match('used_memory_rss:(%d+)') end
                  local before = resident()
                  for _ = 1, 200 do redis.call('publish', 'c', message) end
                  return (resident() - before) / 1e6";
    let mut publisher = server.client();
    assert!(publisher.call(&["EVAL", script, "0"]).int() < 60);
    subscribers.iter_mut().for_each(|subscriber| subscriber.await_close());
    publisher.await_info("client_output_buffer_limit_disconnections", 10);
}
