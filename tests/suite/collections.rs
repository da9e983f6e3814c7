//! Lists, sets and hashes over the wire: what the comparison with Valkey cannot show.

use std::collections::BTreeSet;

use crate::support::Server;

fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| number.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_huge_negative_count_is_refused_and_a_huge_positive_one_is_bounded() {
    let server = Server::start();
    let mut client = server.client();
    client.check("SADD s a", 1);
    client.check("HSET h a 1", 1);
    for command in ["SRANDMEMBER s", "HRANDFIELD h"] {
        client.fails(&format!("{command} -1048577"), "may not be below -1048576");
        client.check(&format!("{command} 9223372036854775807"), ["a"]);
    }
    client.check("SPOP s 9223372036854775807", ["a"]);
}

#[test]
fn random_picks_are_distinct_and_reach_every_member() {
    let server = Server::start();
    let mut client = server.client();
    client.check(&format!("SADD s {}", numbers(0..40)), 40);
    for count in [4, 30] {
        let mut seen = BTreeSet::new();
        for reply in client.pipeline(vec![format!("SRANDMEMBER s {count}"); 400]) {
            assert_eq!(BTreeSet::from_iter(reply.items()).len(), count);
            seen.extend(reply.items().iter().cloned());
        }
        assert_eq!(seen.len(), 40);
    }
}

#[test]
fn a_difference_from_many_small_sets_is_exact() {
    let server = Server::start();
    let mut client = server.client();
    client.check(&format!("SADD all {}", numbers(0..100)), 100);
    client.pipeline((0..98).map(|number| format!("SADD {number} {number}")));
    client.check(&format!("SDIFF all {}", numbers(0..98)), ["98", "99"]);
}

#[test]
fn rotating_a_list_of_one_keeps_its_deadline() {
    let server = Server::start();
    let mut client = server.client();
    client.check("RPUSH l a", 1);
    client.check("EXPIREAT l 4102444800", 1);
    client.check("LMOVE l l LEFT RIGHT", "a");
    client.check("EXPIRETIME l", 4102444800_i64);
}

#[test]
fn fields_are_swept_with_no_request_on_their_hash() {
    let server = Server::start();
    let mut client = server.client();
    client.check(&format!("HSETEX h PX 20 FIELDS 1000 {}", numbers(0..2000)), 1);
    client.await_reply("DBSIZE", 0);
    client.await_info("expired_fields", 1000);
}

#[test]
fn a_hash_may_be_named_fields() {
    let server = Server::start();
    let mut client = server.client();
    client.check("HSETEX fields EX 100 FIELDS 1 fields v", 1);
    client.check("HGETEX fields PERSIST FIELDS 1 fields", ["v"]);
}
