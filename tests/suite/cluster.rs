//! `cluster-enabled yes`.

use crate::support::Server;

fn cluster() -> Server {
    Server::with(&["--cluster-enabled", "yes"])
}

#[test]
fn slots_follow_hash_tags() {
    let server = cluster();
    let mut client = server.client();
    client.check("CLUSTER KEYSLOT 123456789", 0x31c3);
    client.check("CLUSTER KEYSLOT a{123456789}b{c}", 0x31c3);
    client.check("CLUSTER KEYSLOT ''", 0);
    assert_ne!(client.run("CLUSTER KEYSLOT a{}{123456789}").int(), 0x31c3);
}

#[test]
fn keys_of_different_slots_are_refused_together() {
    let server = cluster();
    let mut client = server.client();
    client.ok("MSET {t}a 1 {t}b 2");
    for line in ["MGET a b", "RENAME a b", "WATCH a b", "SSUBSCRIBE a b", "EVAL 'return 1' 2 a b"] {
        client.fails(line, "CROSSSLOT");
    }
    assert!(client.pipeline(["MULTI", "SET a 1", "SET b 1", "EXEC"])[3].is_error("CROSSSLOT"));
    client.check("EXISTS a", 0);
    assert_eq!(client.pipeline(["MULTI", "GET {t}a", "GET {t}b", "EXEC"])[3].items().len(), 2);

    let body = "redis.call(\"get\", \"a\") return redis.call(\"exists\", \"b\")";
    client.check(&format!("EVAL '{body}' 0"), 0);
    client.check(&format!("EVAL '#!lua flags=allow-cross-slot-keys\n{body}' 0"), 0);
    client.fails(&format!("EVAL '#!lua\n{body}' 0"), "do not hash to the same slot");
    client.fails("EVAL '#!lua flags=no-cluster\nreturn 1' 0", "no-cluster");
}

#[test]
fn there_is_one_database_and_one_node() {
    let server = cluster();
    let mut client = server.client();
    client.ok("SELECT 0");
    client.fails("SELECT 1", "out of range");
    client.fails("MOVE a 1", "out of range");
    client.fails("SWAPDB 0 0", "not allowed in cluster mode");
    client.fails("CLUSTER MEET 127.0.0.1 1", "cluster of one node");
    client.fails("CLUSTER SETSLOT 1 STABLE", "cluster of one node");
    assert_eq!(client.run("HELLO").field("mode").text(), "cluster");
    assert_eq!(client.run("CLUSTER SLOTS")[0][2][1].int(), i64::from(server.port()));
    Server::start().client().fails("CLUSTER INFO", "cluster support disabled");
}

#[test]
fn a_slot_larger_than_a_slice_is_counted_and_listed_exactly() {
    let server = cluster();
    let mut client = server.client();
    client.pipeline((0..3000).flat_map(|n| [format!("SET {{t}}{n} v"), format!("SET other:{n}:{{u{n}}} v")]));
    let slot = client.run("CLUSTER KEYSLOT t").int();
    let mut names = client.run(&format!("CLUSTER GETKEYSINSLOT {slot} 9999")).sorted();
    names.dedup();
    assert_eq!(names.iter().filter(|name| name.starts_with("{t}")).count(), 3000);
    let count = format!("CLUSTER COUNTKEYSINSLOT {slot}");
    client.check(&count, names.len() as i64);
    assert_eq!(client.pipeline(["MULTI", &count, "EXEC"])[2][0].int(), names.len() as i64);
    assert_eq!(client.run(&format!("CLUSTER GETKEYSINSLOT {slot} 7")).items().len(), 7);
    client.fails("CLUSTER COUNTKEYSINSLOT 16384", "Invalid slot");
}
