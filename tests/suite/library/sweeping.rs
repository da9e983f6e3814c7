//! Removing keys that nobody asks for.

use std::time::Duration;

use ebbtide::{Expiry, Keyspace, Ttl};

use super::{HOUR, SECOND, fill, on_manual_clock, without_threads};
use crate::support::eventually;

#[test]
fn sweepers_remove_the_dead_of_every_database_and_nothing_else() {
    for sweepers in [1, 3] {
        let (db, clock) = on_manual_clock(Keyspace::builder().expire_threads(sweepers));
        let other = db.keyspace().db(15).unwrap();
        fill(&db, "dies", 20_000, 8, Expiry::After(SECOND));
        fill(&other, "dies", 100, 5000, Expiry::After(SECOND));
        fill(&db, "later", 500, 8, Expiry::After(2 * HOUR));
        fill(&db, "never", 500, 8, Expiry::Never);
        assert_eq!([db.persist("dies0"), db.expire("dies1", 2 * HOUR)], [Ok(true), Ok(true)]);
        clock.advance(HOUR);
        eventually("the dead are gone", || db.keyspace().stats().unwrap().keys == 1002);

        let stats = db.keyspace().stats().unwrap();
        assert_eq!((stats.expiry.expired_actively, stats.expiry.expired_lazily), (20_098, 0));
        assert_eq!(stats.shards.iter().map(|shard| shard.expiry.lag.count()).sum::<u64>(), 20_098);
        assert!(stats.expiry.lag.quantile(0.5) >= HOUR - SECOND);
        assert_eq!((stats.databases[0].keys_with_deadline, stats.databases[0].mean_ttl), (501, HOUR));
        assert_eq!(db.ttl("dies0"), Ok(Ttl::Persistent));
    }
}

#[test]
fn a_key_expires_on_the_real_clock_with_no_request() {
    let db = Keyspace::builder().build().unwrap().db(0).unwrap();
    db.set_with_ttl("far", "v", HOUR).unwrap();
    db.set_with_ttl("near", "v", Duration::from_millis(5)).unwrap();
    eventually("it is swept", || db.keyspace().stats().unwrap().expiry.expired_actively == 1);
}

#[test]
fn a_caller_sweeps_within_its_budget_and_resumes() {
    let (db, clock) = without_threads();
    fill(&db, "", 10_000, 8, Expiry::After(SECOND));
    clock.advance(3 * SECOND);
    let first = db.keyspace().sweep(Duration::ZERO).unwrap();
    assert!(!first.finished && (1..10_000).contains(&first.removed));
    let expiry = db.keyspace().stats().unwrap().expiry;
    assert_eq!((expiry.behind, expiry.budget_overruns), (2 * SECOND, 1));

    let rest = db.keyspace().sweep(HOUR).unwrap();
    assert_eq!((rest.finished, first.removed + rest.removed), (true, 10_000));
    let stats = db.keyspace().stats().unwrap();
    assert_eq!((stats.expiry.behind, stats.used_bytes, stats.slack_bytes), (Duration::ZERO, 0, 0));
}

#[test]
fn pages_are_compacted_when_most_keys_expire_at_random() {
    let (db, clock) = on_manual_clock(Keyspace::builder().shards(2));
    for number in 0..10_000u32 {
        db.set_with_ttl(number.to_le_bytes(), [0; 1000], if number % 10 == 0 { HOUR } else { SECOND })
            .unwrap();
    }
    clock.advance(2 * SECOND);
    eventually("the pages are full again", || {
        let stats = db.keyspace().stats().unwrap();
        stats.keys == 1000 && stats.slack_bytes < stats.used_bytes / 10
    });
}
