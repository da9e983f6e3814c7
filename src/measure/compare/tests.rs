//! The baselines do what their descriptions say, and nothing to a live key.

use std::time::Duration;

use super::sampling::Sampler;
use super::scan;
use crate::keyspace::{KeyHasher, Walk};
use crate::{Keyspace, ManualClock};

const AMPLE: Duration = Duration::from_secs(60);
const SHARDS: usize = 4;

/// Two databases, each with these numbers of dead keys, live keys with a TTL, and keys without one.
fn keyspace(dead: usize, alive: usize, lasting: usize) -> Keyspace {
    let clock = ManualClock::new();
    let builder = Keyspace::builder().databases(2).shards(SHARDS).hasher(KeyHasher::new([1, 2]));
    let keyspace = builder.clock(clock.clone()).without_threads().build().unwrap();
    for db in (0..2).map(|index| keyspace.db(index).unwrap()) {
        (0..dead).for_each(|n| db.set_with_ttl(format!("dead{n}"), "", Duration::from_secs(1)).unwrap());
        (0..alive).for_each(|n| db.set_with_ttl(format!("alive{n}"), "", Duration::from_secs(2)).unwrap());
        (0..lasting).for_each(|n| db.set(format!("lasting{n}"), "").unwrap());
    }
    clock.advance(Duration::from_secs(2));
    keyspace
}

#[test]
fn sampling_sees_one_round_of_each_database_while_few_keys_are_dead() {
    let keyspace = keyspace(0, 2000, 2000);
    for (effort, keys_per_round) in [(1, 20), (10, 65)] {
        let cycle = Sampler::new(keyspace.engine(), 0..SHARDS, effort, None).cycle(AMPLE);
        assert_eq!((cycle.seen, cycle.removed), (2 * keys_per_round, 0));
    }
}

#[test]
fn sampling_clears_a_storm_in_one_cycle_however_many_keys_have_no_ttl() {
    let keyspace = keyspace(500, 0, 10_000);
    assert_eq!(Sampler::new(keyspace.engine(), 0..SHARDS, 1, None).cycle(AMPLE).removed, 1000);
    assert_eq!(keyspace.engine().stored_keys(), 20_000);
}

#[test]
fn sampling_out_of_time_stops_after_sixteen_rounds_and_resumes_with_the_next_database() {
    let keyspace = keyspace(2000, 0, 0);
    let mut sampler = Sampler::new(keyspace.engine(), 0..SHARDS, 1, None);
    for left in [[1680, 2000], [1680, 1680], [1360, 1680]] {
        sampler.cycle(Duration::ZERO);
        assert_eq!([0, 1].map(|index| keyspace.db(index).unwrap().len().unwrap()), left);
    }
}

#[test]
fn a_sampler_keeps_to_its_own_shards() {
    let keyspace = keyspace(1000, 0, 0);
    Sampler::new(keyspace.engine(), 1..3, 1, None).cycle(AMPLE);
    let emptied: Vec<_> = keyspace.stats().unwrap().shards.iter().map(|shard| shard.keys == 0).collect();
    assert_eq!(emptied, [false, true, true, false]);
}

#[test]
fn one_lap_of_a_scan_sees_each_key_once_and_removes_only_the_dead() {
    let keyspace = keyspace(3000, 3000, 3000);
    let mut walk = Walk::of_all_keys(1, 0..SHARDS);
    let mut lap = scan::batch(keyspace.engine(), &mut walk);
    assert_eq!(lap.seen, 1000);
    while lap.seen < 9000 {
        lap += scan::batch(keyspace.engine(), &mut walk);
    }
    assert_eq!((lap.seen, lap.removed, walk.shard()), (9000, 3000, 0));
    assert_eq!([0, 1].map(|index| keyspace.db(index).unwrap().len().unwrap()), [9000, 6000]);
}
