//! Tidying and the memory limit, where the library's names cannot reach.

use std::sync::Arc;
use std::time::Duration;

use crate::keyspace::expiry::sweep::Sweeper;
use crate::keyspace::*;
use crate::{Db, Error, Keyspace};

fn filled(shards: usize, keys: u32) -> (Db, Arc<Engine>) {
    let keyspace = Keyspace::builder().without_threads().shards(shards).build().unwrap();
    let db = keyspace.db(0).unwrap();
    (0..keys).for_each(|number| db.set(number.to_le_bytes(), "").unwrap());
    (db, Arc::clone(keyspace.engine()))
}

#[test]
fn tidying_comes_to_rest_when_a_round_takes_several_turns() {
    let ((_db, engine), mut sweeper) = (filled(MAX_SHARDS, 10), Sweeper::default());
    for _ in 0..2 {
        assert!((0..2 * MAX_SHARDS).any(|_| sweeper.tidy(&engine, Duration::from_micros(20))));
    }
}

#[test]
fn a_limit_below_what_tables_leave_unreported_is_held() {
    let (db, engine) = filled(32, 3);
    engine.set_memory_limit(Some(1), EvictionPolicy::NoEviction);
    assert_eq!((db.set("k", "v"), db.len()), (Err(Error::OutOfMemory), Ok(3)));
    engine.set_memory_limit(Some(1), EvictionPolicy::AllKeysLru);
    assert_eq!((db.set("k", "v"), db.len()), (Err(Error::OutOfMemory), Ok(0)));
}

#[test]
fn writes_go_on_while_memory_falls_to_a_lowered_limit_and_cannot_raise_it() {
    let (db, engine) = filled(1, 100_000);
    let before = engine.memory.used();
    engine.set_memory_limit(Some(before / 100), EvictionPolicy::AllKeysRandom);
    for number in 0..5u8 {
        db.set([number], [0; 20_000]).unwrap();
        assert!(engine.memory.is_over_limit() && engine.memory.used() < before + 21_000);
    }
}

#[test]
fn keys_are_not_evicted_to_pay_for_empty_buckets() {
    let (db, engine) = filled(1, 50_000);
    engine.set_memory_limit(Some(engine.memory.used() / 5), EvictionPolicy::AllKeysRandom);
    while engine.make_room_for_a_turn() == Room::Pending {}
    assert!(db.len().unwrap() > 5_000);
    engine.lock(&Claim::exclusive()).check_invariants();
}

#[test]
fn a_shard_that_fills_up_meets_the_policy_as_a_limit_would() {
    for (policy, outcome) in
        [(EvictionPolicy::NoEviction, Room::Full), (EvictionPolicy::AllKeysLru, Room::Enough)]
    {
        let (clock, hasher) = (Clock::Wall, KeyHasher::new([1, 2]));
        let mut engine =
            Engine::new(Options { databases: 1, shards: 1, clock, hasher, listener: None, threaded: false });
        engine.memory.full_table_bytes = 100_000.into();
        engine.set_memory_limit(None, policy);
        let write = |number: u32| {
            let room = std::iter::repeat_with(|| engine.make_room()).find(|room| *room != Room::Pending);
            if room == Some(Room::Enough) {
                engine
                    .lock_shard(0)
                    .write(0, engine.key(&number.to_le_bytes()))
                    .set(&[0; 999], Deadline::NEVER);
            }
            room
        };
        assert_eq!((0..1000).map(write).collect::<Vec<_>>()[999], Some(outcome));
        assert!((80_000..110_000).contains(&engine.memory.used()), "{policy:?}");
    }
}

#[test]
fn a_high_database_has_a_table_only_while_it_holds_keys() {
    let keyspace = Keyspace::builder().without_threads().databases(16_384).shards(1).build().unwrap();
    let tables = || keyspace.engine().locks.inspect(0).tables.values().count();
    let db = |index| keyspace.db(index).unwrap();
    let last = db(16_383);
    last.set_with_ttl("k", "v", Duration::from_secs(999)).unwrap();
    assert_eq!((tables(), keyspace.stats().unwrap().databases[16_383].keys), (1, 1));
    for (from, to) in [(16_383, 700), (700, 0), (0, 16_383)] {
        keyspace.engine().lock(&Claim::exclusive()).swap(from, to);
        assert_eq!((db(from).len(), db(to).contains("k")), (Ok(0), Ok(true)));
    }
    last.remove("k").unwrap();
    keyspace.sweep(Duration::MAX).unwrap();
    assert_eq!((tables(), keyspace.stats().unwrap().used_bytes), (1, 0), "only the first database's is left");
}
