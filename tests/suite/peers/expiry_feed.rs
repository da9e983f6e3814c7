//! The expiry feed as a real replica gets it.

use crate::support::{Program, Server};

#[test]
#[ignore = "needs real peers"]
fn a_valkey_replica_holds_the_same_feed_and_pending_list() {
    let (primary, replica) = (Server::with(&["--expired-feed", "feed"]), Program::Valkey.start(&[]));
    let (mut client, mut follower) = (primary.client(), replica.client());
    client.ok("XGROUP CREATE feed g 0 MKSTREAM");
    follower.ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    follower.await_info("master_link_status", "up");
    client.pipeline((1..=200).map(|key| format!("SET {key} v PX {}", 1 + key % 20)));
    client.await_reply("XLEN feed", 200);
    let read = client.run("XREADGROUP GROUP g c COUNT 9 STREAMS feed >");
    client.check(&format!("XACK feed g {} {}", read[0][1][0][0].text(), read[0][1][4][0].text()), 2);
    client.check("WAIT 1 0", 1);
    for line in ["XRANGE feed - +", "XINFO GROUPS feed", "XPENDING feed g", "DBSIZE"] {
        follower.check(line, client.run(line));
    }
}
