//! What commands leave for the log and for replicas.

use crate::Keyspace;
use crate::keyspace::Transcript;

/// Runs the commands in turn, and expects each to log the lines beside it.
fn assert_effects(steps: &[(&str, &[&str])]) {
    let keyspace = Keyspace::builder().without_threads().build().unwrap();
    let (db, transcript) = (keyspace.db(0).unwrap(), Transcript::of(keyspace.engine()));
    for (line, effects) in steps {
        db.call(&Vec::from_iter(line.split(' '))).unwrap();
        assert_eq!(transcript.take(), *effects, "{line}");
    }
}

#[test]
fn sorted_set_pops_are_logged_as_what_they_took() {
    assert_effects(&[
        ("ZADD z 1 a 2 b 3 c", &["ZADD z 1 a 2 b 3 c"]),
        ("ZADD z GT 0 a", &[]),
        ("BZPOPMIN none z 0", &["zpopmin z 1"]),
        ("ZMPOP 2 none z MAX COUNT 9", &["zpopmax z 2"]),
        ("BZPOPMAX z 0", &[]),
    ]);
}

#[test]
fn sort_logs_the_list_that_it_stored() {
    assert_effects(&[
        ("RPUSH l 2 1", &["RPUSH l 2 1"]),
        ("SORT l", &[]),
        ("SORT l STORE sorted", &["DEL sorted", "RPUSH sorted 1 2"]),
        ("SORT none STORE sorted", &["DEL sorted"]),
    ]);
}

#[test]
fn bits_and_counters_are_logged_whenever_their_bytes_change() {
    assert_effects(&[
        ("SETBIT b 3 0", &["SETBIT b 3 0"]),
        ("SETBIT b 3 0", &[]),
        ("BITFIELD b OVERFLOW FAIL SET u2 99 7", &["BITFIELD b OVERFLOW FAIL SET u2 99 7"]),
        ("PFADD h x", &["PFADD h x"]),
        ("PFADD h x", &[]),
        ("PFCOUNT h", &["PFCOUNT h"]),
        ("PFCOUNT h", &[]),
    ]);
}
