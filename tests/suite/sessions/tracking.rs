use std::thread;

use super::{assert_silent, exec, server};
use crate::array;
use crate::support::{Client, Reply, Server};

fn tracker(server: &Server, options: &str) -> Client {
    let mut client = server.client3();
    client.ok(&format!("CLIENT TRACKING ON {options}"));
    client
}

/// Asserts that these keys, and no others, have been invalidated.
#[track_caller]
fn assert_invalidated(client: &mut Client, keys: &[&str]) {
    keys.iter().for_each(|&key| client.check_next(array!["invalidate", [key]]));
    assert_silent(client);
}

#[test]
fn a_key_that_was_read_is_invalidated_once() {
    let server = server();
    let (mut client, mut writer) = (tracker(&server, ""), server.client());
    client.pipeline(["MGET a b", "EVAL 'return redis.call(\"GET\", \"c\")' 0"]);
    writer.pipeline(["SET a 1", "SET a 2", "SET unread 1", "SET c 1"]);
    assert_invalidated(&mut client, &["a", "c"]);
    client.ok("CLIENT TRACKING OFF");
    writer.ok("SET b 1");
    assert_silent(&mut client);
}

#[test]
fn expiry_invalidates_with_no_request() {
    let server = server();
    let mut client = tracker(&server, "NOLOOP");
    exec(&mut client, &["SET k v PX 20", "GET k", "HSET h a 1 b 2", "HPEXPIRE h 300 FIELDS 1 a", "HLEN h"]);
    let mut keys = [client.read(), client.read()].map(|message| message[1][0].text());
    keys.sort();
    assert_eq!(keys, ["h", "k"]);
}

#[test]
fn an_own_write_invalidates_right_after_its_reply_unless_noloop() {
    let server = server();
    for (options, keys) in [("", &["k"][..]), ("NOLOOP", &[])] {
        let mut client = tracker(&server, options);
        assert!(exec(&mut client, &["EXISTS k", "SET k v", "DEL k"]).is(&array![0, "OK", 1]));
        assert_invalidated(&mut client, keys);
    }
}

#[test]
fn caching_marks_the_next_command_in_or_out() {
    let server = server();
    for (options, caching, key) in
        [("OPTIN", "CLIENT CACHING YES", "a"), ("OPTOUT", "CLIENT CACHING NO", "b")]
    {
        let mut client = tracker(&server, options);
        client.pipeline([caching, "GET a", "GET b"]);
        server.client().ok("MSET a 1 b 1");
        assert_invalidated(&mut client, &[key]);
    }
}

#[test]
fn a_broadcast_covers_its_prefixes_unread() {
    let server = server();
    let mut client = tracker(&server, "BCAST PREFIX user: PREFIX cart:");
    server.client().pipeline(["SET user:1 v", "SET other v", "SET cart:1 v"]);
    assert_invalidated(&mut client, &["user:1", "cart:1"]);
}

#[test]
fn a_flush_or_swap_invalidates_everything() {
    let server = server();
    let mut client = tracker(&server, "");
    for line in ["FLUSHALL", "SWAPDB 0 1"] {
        server.client().ok(line);
        client.check_next(array!["invalidate", Reply::Nil]);
        assert_silent(&mut client);
    }
}

#[test]
fn invalidations_can_go_to_a_resp2_subscriber() {
    let server = server();
    let (mut target, mut writer) = (server.client(), server.client());
    let id = target.run("CLIENT ID").int();
    target.run("SUBSCRIBE __redis__:invalidate");
    let mut client = tracker(&server, &format!("REDIRECT {id}"));
    client.run("MGET a b");
    writer.ok("SET a 1");
    target.check_next(array!["message", "__redis__:invalidate", ["a"]]);
    writer.check(&format!("CLIENT KILL ID {id}"), 1);
    writer.ok("SET b 1");
    client.check_next(array!["tracking-redir-broken", id]);
}

#[test]
fn keys_beyond_the_tables_limit_are_invalidated() {
    let server = Server::with(&["--tracking-table-max-keys", "10"]);
    let mut client = tracker(&server, "");
    client.run(&(0..50).fold("MGET".to_owned(), |line, n| format!("{line} k{n}")));
    (0..40).for_each(|_| assert_eq!(client.read()[0].text(), "invalidate"));
    assert_eq!(client.info("tracking_total_keys").unwrap(), "10");
}

#[test]
fn a_cache_that_races_a_writer_ends_up_fresh() {
    let server = server();
    let (mut client, mut writer) = (tracker(&server, ""), server.client());
    writer.ok("SET n 0");
    thread::scope(|scope| {
        scope.spawn(|| (0..2000).for_each(|_| drop(writer.run("INCR n"))));
        // A lost invalidation would leave this waiting for ever on a stale value.
        while client.run("GET n").int() < 2000 {
            client.check_next(array!["invalidate", ["n"]]);
        }
    });
}
