//! Strings, deadlines and transactions.

use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use ebbtide::{BuildError, Condition, Cursor, Error, Expiry, Keyspace, Response, Ttl};

use super::{HOUR, SECOND, fill, without_threads};

#[test]
fn a_key_lives_through_the_millisecond_of_its_deadline() {
    let (db, clock) = without_threads();
    db.set_with_ttl("k", "v", SECOND).unwrap();
    clock.advance(SECOND);
    assert_eq!(db.ttl("k"), Ok(Ttl::Remaining(Duration::ZERO)));
    clock.advance(Duration::from_millis(1));
    assert_eq!(db.get("k"), Ok(None));
    clock.set(clock.now() - HOUR);
    assert_eq!(db.ttl("k"), Ok(Ttl::Missing), "once seen dead, it stays dead");
}

#[test]
fn a_ttl_is_rounded_up_and_checked() {
    let (db, _) = without_threads();
    db.set_with_ttl("k", "v", Duration::from_nanos(1)).unwrap();
    assert_eq!(db.ttl("k"), Ok(Ttl::Remaining(Duration::from_millis(1))));
    for ttl in [Duration::ZERO, Duration::MAX, Duration::from_millis(i64::MAX as u64)] {
        assert_eq!(db.set_with_ttl("k", "other", ttl), Err(Error::InvalidTtl));
        assert_eq!(db.increment_with_ttl("n", 1, ttl), Err(Error::InvalidTtl));
    }
    assert_eq!(db.expire("k", Duration::MAX), Err(Error::InvalidTtl));
    assert_eq!((db.get("k").unwrap().unwrap().to_vec(), db.len()), (b"v".to_vec(), Ok(1)));
    assert_eq!(db.expire_at("k", UNIX_EPOCH - HOUR), Ok(true));
    assert_eq!(db.contains("k"), Ok(false));
}

#[test]
fn every_write_treats_a_dead_key_as_missing() {
    let (db, clock) = without_threads();
    fill(&db, "", 6, 1, Expiry::After(SECOND));
    clock.advance(2 * SECOND);
    assert_eq!(db.increment("0", 5), Ok(5));
    assert_eq!(db.set_if("1", "v", Expiry::Keep, Condition::Missing), Ok(true));
    assert_eq!([db.ttl("0"), db.ttl("1")], [Ok(Ttl::Persistent), Ok(Ttl::Persistent)]);
    assert_eq!([db.persist("2"), db.expire("3", HOUR), db.remove("4")], [Ok(false), Ok(false), Ok(false)]);
    assert_eq!(db.set_if("5", "new", Expiry::Never, Condition::Equals(b"v")), Ok(false));
    assert_eq!(db.keyspace().stats().unwrap().expiry.expired_lazily, 6);
}

#[test]
fn a_counter_keeps_its_window_and_refuses_what_is_not_a_number() {
    let (db, clock) = without_threads();
    assert_eq!(db.increment_with_ttl("n", 1, 3 * SECOND), Ok(1));
    clock.advance(SECOND);
    assert_eq!(db.increment_with_ttl("n", 1, 3 * SECOND), Ok(2));
    assert_eq!(db.ttl("n"), Ok(Ttl::Remaining(2 * SECOND)));
    assert_eq!(db.increment("n", i64::MAX), Err(Error::Overflow));
    db.set("n", "1.5").unwrap();
    assert_eq!(db.increment("n", 1), Err(Error::NotAnInteger));
}

#[test]
fn a_value_outlives_its_key_at_any_size() {
    let (db, _) = without_threads();
    for (key_bytes, value_bytes) in [(0, 0), (1, 48), (1022, 3058), (1023, 1), (5, 4076), (100_000, 1 << 20)]
    {
        let (key, value) = (vec![b'k'; key_bytes], vec![b'v'; value_bytes]);
        db.set(&key, &value).unwrap();
        let held = db.get(&key).unwrap().unwrap();
        assert_eq!(db.call(&[&b"APPEND"[..], &key, b"!"]), Ok(Response::Integer(value_bytes as i64 + 1)));
        assert_eq!(db.remove(&key), Ok(true));
        assert_eq!(held, value);
    }
}

#[test]
fn a_batched_read_gives_every_index_in_order() {
    let (db, _) = without_threads();
    fill(&db, "", 20_000, 60, Expiry::Never);
    let keys: Vec<String> = (19_950..20_050).map(|number| number.to_string()).collect();
    let mut seen = Vec::new();
    assert_eq!(db.read_many(&keys, |index, bytes| seen.push((index, bytes.is_some()))).found(), Ok(50));
    assert_eq!(seen, (0..100).map(|index| (index, index < 50)).collect::<Vec<_>>());
}

#[test]
fn a_scan_gives_each_lasting_key_once_while_the_table_grows_and_shrinks() {
    let (db, clock) = super::on_manual_clock(Keyspace::builder().without_threads().shards(2));
    fill(&db, "lasting", 2000, 1, Expiry::Never);
    let (mut lasting, mut cursor) = (Vec::new(), Some(Cursor::START));
    for round in 0.. {
        let Some(from) = cursor else { break };
        let (keys, next) = db.scan(from, 500).unwrap();
        lasting.extend(keys.into_iter().filter(|key| key.starts_with(b"lasting")));
        cursor = next;
        if round % 3 == 0 {
            fill(&db, "passing", 12_000, 1, Expiry::After(SECOND));
        } else {
            clock.advance(2 * SECOND);
            db.keyspace().sweep(HOUR).unwrap();
        }
    }
    assert_eq!(lasting.len(), 2000);
    assert_eq!(lasting.into_iter().collect::<std::collections::HashSet<_>>().len(), 2000);
}

#[test]
fn transactions_are_atomic_across_shards() {
    let db = Keyspace::builder().build().unwrap().db(0).unwrap();
    let accounts = ["a", "b", "c", "d", "e"];
    thread::scope(|threads| {
        for seed in 0..3 {
            let (db, mut rng) = (&db, fastrand::Rng::with_seed(seed));
            threads.spawn(move || {
                for _ in 0..2000 {
                    let pair = [accounts[rng.usize(..5)], accounts[rng.usize(..5)]];
                    db.transaction(&pair, |keys| keys.increment(pair[0], -7).and(keys.increment(pair[1], 7)))
                        .unwrap();
                    let total = db.transaction(&accounts, |keys| {
                        accounts.iter().map(|key| keys.increment(key, 0)).sum()
                    });
                    assert_eq!(total, Ok(0i64));
                }
            });
        }
    });
}

#[test]
fn a_transaction_sees_one_instant_and_only_its_keys() {
    let (db, clock) = without_threads();
    db.set_with_ttl("k", "v", SECOND).unwrap();
    let outcome = db.transaction(&["k"], |keys| {
        clock.advance(HOUR);
        assert_eq!(keys.get("other"), Err(Error::UndeclaredKey));
        assert_eq!(keys.call(&["RENAME", "k", "other"]), Err(Error::UndeclaredKey));
        assert_eq!(keys.call(&["DBSIZE"]), Err(Error::UndeclaredKey));
        keys.ttl("k")
    });
    assert_eq!(outcome, Ok(Ttl::Remaining(SECOND)));
}

#[test]
fn bad_settings_and_commands_name_their_cause() {
    let error = Keyspace::builder().expire_budget(101).build().unwrap_err();
    assert_eq!(error.to_string(), "expire-budget must be from 1 to 100, not 101");
    assert!(matches!(
        Keyspace::builder().shards(0).build(),
        Err(BuildError::OutOfRange { setting: "shards", .. })
    ));
    let (db, _) = without_threads();
    assert_eq!(db.keyspace().db(16).err(), Some(Error::NoSuchDatabase));
    assert_eq!(db.call(&["GET"]).unwrap_err().to_string(), "ERR wrong number of arguments for 'get' command");
    assert!(db.call::<&str>(&[]).unwrap_err().to_string().starts_with("ERR unknown command"));
}

#[test]
fn a_scan_by_command_waits_for_work_on_the_whole_database() -> ebbtide::Result<()> {
    let (db, _) = without_threads();
    fill(&db, "key", 5000, 1, Expiry::Never);
    std::thread::scope(|scope| {
        let others = scope.spawn(|| (0..20).try_for_each(|_| db.call(&["KEYS", "*"]).map(drop)));
        while !others.is_finished() {
            let ebbtide::Response::Array(page) = db.call(&["SCAN", "0", "COUNT", "10000"])? else { panic!() };
            assert!(matches!(&page[1], ebbtide::Response::Array(keys) if keys.len() == 5000));
        }
        others.join().unwrap()
    })
}
