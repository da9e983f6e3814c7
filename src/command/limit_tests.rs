//! Collections at the limit on their members, which is lower in tests.

use crate::Keyspace;
use crate::value::MAX_MEMBERS;

/// Fills the key `full` with `add`, and expects each of `refused` to fail and change nothing.
fn assert_stops_at_the_limit(add: &str, count: &str, refused: &[&str]) {
    let keyspace = Keyspace::builder().without_threads().build().unwrap();
    let db = keyspace.db(0).unwrap();
    let run = |line: &str| db.call(&Vec::from_iter(line.split(' ')));
    let width = if add == "SADD" { 1 } else { 2 };
    let members = (0..MAX_MEMBERS * width).map(|number| format!(" {number}"));
    run(&format!("{add} full{}", String::from_iter(members))).unwrap();
    run("SADD other new").unwrap();
    let held = run(count).unwrap();
    for line in refused {
        let error = run(line).unwrap_err().to_string();
        assert!(error.contains(&format!("at most {MAX_MEMBERS} members")), "{line}: {error}");
        assert_eq!(run(count).unwrap(), held, "{line}");
    }
}

#[test]
fn a_full_set_refuses_more() {
    let refused = ["SADD full new", "SMOVE other full new", "SUNIONSTORE full full other"];
    assert_stops_at_the_limit("SADD", "SCARD full", &refused);
}

#[test]
fn a_full_sorted_set_refuses_more() {
    let refused = ["ZADD full 1 new", "ZINCRBY full 1 new", "ZUNIONSTORE full 2 full other"];
    assert_stops_at_the_limit("ZADD", "ZCARD full", &refused);
}

#[test]
fn a_full_hash_refuses_more() {
    let refused = [
        "HSET full new 1",
        "HSETNX full new 1",
        "HINCRBY full new 1",
        "HINCRBYFLOAT full new 1",
        "HSETEX full EX 9 FIELDS 1 new 1",
    ];
    assert_stops_at_the_limit("HSET", "HLEN full", &refused);
}
