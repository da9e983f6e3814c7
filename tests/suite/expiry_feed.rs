//! The expiry feed over the wire.

use crate::array;
use crate::support::{Client, Server};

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
    let soon = || (crate::support::unix_ms() + 20).to_string();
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
