//! The memory limit.

use std::time::Duration;

use ebbtide::EvictionPolicy::{self, *};
use ebbtide::{Db, Error, Expiry, Keyspace, ManualClock};

use super::{HOUR, SECOND, fill, on_manual_clock};

const LIMIT: usize = 2 << 20;
const VALUE_BYTES: usize = 1000;
/// About how many keys fit.
const FIT: usize = 1900;
const POLICIES: [EvictionPolicy; 8] = [
    NoEviction,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
];

fn limited(policy: EvictionPolicy) -> (Db, ManualClock) {
    on_manual_clock(Keyspace::builder().without_threads().shards(4).max_memory(LIMIT, policy))
}

fn survivors(db: &Db, prefix: &str, count: usize) -> usize {
    (0..count).filter(|number| db.contains(format!("{prefix}{number}")).unwrap()).count()
}

#[test]
fn dead_keys_go_before_any_live_one_or_any_refusal() {
    for policy in POLICIES {
        let (db, clock) = limited(policy);
        fill(&db, "live", FIT / 3, VALUE_BYTES, Expiry::After(HOUR));
        fill(&db.keyspace().db(3).unwrap(), "dead", FIT / 2, VALUE_BYTES, Expiry::After(SECOND));
        clock.advance(2 * SECOND);
        fill(&db, "new", FIT / 2, VALUE_BYTES, Expiry::After(HOUR));
        assert_eq!(db.keyspace().stats().unwrap().evicted, 0, "{policy:?}");
    }
}

#[test]
fn memory_stays_at_the_limit_and_volatile_policies_spare_keys_without_a_deadline() {
    for policy in &POLICIES[1..] {
        let (db, _) = limited(*policy);
        fill(&db, "lasting", FIT / 2, VALUE_BYTES, Expiry::Never);
        fill(&db.keyspace().db(1).unwrap(), "", FIT * 2, VALUE_BYTES, Expiry::After(HOUR));
        let used = db.keyspace().stats().unwrap().used_bytes;
        assert!((LIMIT * 95 / 100..LIMIT * 102 / 100).contains(&used), "{policy:?} uses {used}");
        assert_eq!(db.len().unwrap() == FIT / 2, policy.name().starts_with("volatile"), "{policy:?}");
    }
}

#[test]
fn a_write_is_refused_when_nothing_may_go_but_a_removal_is_not() {
    for policy in [NoEviction, VolatileLru, VolatileTtl] {
        let (db, _) = limited(policy);
        let refusal = (0..FIT * 2).find_map(|number| db.set(number.to_string(), [0; VALUE_BYTES]).err());
        assert_eq!(refusal, Some(Error::OutOfMemory));
        assert!(db.len().unwrap() > FIT * 9 / 10);
        (0..100).for_each(|number| assert_eq!(db.remove(number.to_string()), Ok(true)));
        assert_eq!(db.set("again", "v"), Ok(()));
    }
}

#[test]
fn keys_in_use_outlast_the_others() {
    for policy in [AllKeysLru, AllKeysLfu, VolatileLru, VolatileLfu] {
        let (db, clock) = limited(policy);
        fill(&db, "hot", 200, VALUE_BYTES, Expiry::After(HOUR));
        for round in 0..20 {
            (0..200).for_each(|number| drop(db.get(format!("hot{number}"))));
            clock.advance(Duration::from_millis(100));
            fill(&db, &format!("cold{round}:"), 300, VALUE_BYTES, Expiry::After(HOUR));
        }
        assert!(survivors(&db, "hot", 200) >= 198, "{policy:?}");
    }
}

#[test]
fn volatile_ttl_evicts_exactly_the_earliest_deadlines() {
    let (db, _) = limited(VolatileTtl);
    // Renewing leaves the index stale, which must not mislead it.
    fill(&db, "late", FIT / 2, VALUE_BYTES, Expiry::After(SECOND));
    fill(&db, "late", FIT / 2, VALUE_BYTES, Expiry::After(2 * HOUR));
    (0..FIT).for_each(|number| {
        db.set_with_ttl(format!("soon{number}"), [0; VALUE_BYTES], HOUR + SECOND * number as u32).unwrap()
    });
    let evicted = db.keyspace().stats().unwrap().evicted as usize;
    assert_eq!(
        (evicted > FIT / 3, survivors(&db, "soon", evicted), survivors(&db, "late", FIT / 2)),
        (true, 0, FIT / 2)
    );
}

#[test]
fn a_few_large_values_are_evicted_oldest_first_across_shards() {
    let (db, clock) = on_manual_clock(Keyspace::builder().without_threads().max_memory(LIMIT, AllKeysLru));
    for number in 0..40 {
        db.set(number.to_string(), vec![0; LIMIT / 10]).unwrap();
        clock.advance(SECOND);
    }
    assert_eq!(
        (survivors(&db, "", 20), (35..40).all(|number| db.contains(number.to_string()).unwrap())),
        (0, true)
    );
}

#[test]
fn many_small_databases_in_use_outlast_one_large_idle_one() {
    let (idle, clock) = on_manual_clock(
        Keyspace::builder().without_threads().databases(41).shards(1).max_memory(LIMIT, AllKeysLru),
    );
    let in_use: Vec<Db> = (1..=40).map(|index| idle.keyspace().db(index).unwrap()).collect();
    fill(&idle, "old", FIT * 4 / 5, VALUE_BYTES, Expiry::Never);
    clock.advance(SECOND);
    in_use.iter().for_each(|db| fill(db, "", 25, 10, Expiry::Never));
    clock.advance(SECOND);
    fill(&idle, "new", FIT / 2, VALUE_BYTES, Expiry::Never);
    assert!(idle.keyspace().stats().unwrap().evicted > 200);
    assert!(in_use.iter().map(|db| db.len().unwrap()).sum::<usize>() >= 990);
}

#[test]
fn the_room_that_small_removals_make_counts_at_once() {
    let (db, _) = on_manual_clock(Keyspace::builder().without_threads().max_memory(LIMIT / 4, NoEviction));
    let stored = (0u32..).take_while(|number| db.set(number.to_le_bytes(), "v").is_ok()).count() as u32;
    // The last writes may have gone past the limit. Beyond that, each shard frees less than it reports
    // by itself.
    const ENTRY_BYTES: usize = 24;
    let excess = db.keyspace().stats().unwrap().used_bytes.saturating_sub(LIMIT / 4);
    (stored - 1000 - (excess / ENTRY_BYTES) as u32..stored)
        .for_each(|number| assert_eq!(db.remove(number.to_le_bytes()), Ok(true)));
    assert_eq!(db.set("again", "v"), Ok(()));
}

#[test]
fn many_sizes_in_many_databases_fill_the_limit_with_data() {
    const LIMIT: usize = 40 << 20;
    let (db, _) =
        on_manual_clock(Keyspace::builder().without_threads().shards(32).max_memory(LIMIT, AllKeysLru));
    let dbs: Vec<Db> = (0..7).map(|index| db.keyspace().db(index).unwrap()).collect();
    let keys: Vec<String> = (0..70_000).map(|number| number.to_string()).collect();
    for ((key, db), step) in keys.iter().zip(dbs.iter().cycle()).zip((0..100).cycle()) {
        db.set(key, vec![0; (16.0 * 1.055_f64.powi(step)) as usize]).unwrap();
    }
    let (stats, mut stored) = (db.keyspace().stats().unwrap(), 0);
    for db in &dbs {
        db.read_many(&keys, |_, value| stored += value.map_or(0, <[u8]>::len));
        db.clear().unwrap();
    }
    let slack = stats.slack_bytes;
    assert!(stats.evicted > 0 && stored > LIMIT / 2 && stored + slack < LIMIT, "{stored} + {slack}");
    assert_eq!(db.keyspace().stats().unwrap().used_bytes, 0);
}

#[test]
fn the_limit_holds_to_a_hundredth_while_many_threads_write() {
    const LIMIT: usize = 16 << 20;
    const THREADS: usize = 6;
    for policy in [AllKeysLru, NoEviction] {
        let (db, _) =
            on_manual_clock(Keyspace::builder().without_threads().shards(4).max_memory(LIMIT, policy));
        let write = |thread| (0..800).for_each(|key| drop(db.set(format!("{thread}:{key}"), [0; 5000])));
        std::thread::scope(|scope| (0..THREADS).for_each(|thread| drop(scope.spawn(move || write(thread)))));
        let used = db.keyspace().stats().unwrap().used_bytes;
        assert!(used.abs_diff(LIMIT) < LIMIT / 100, "{policy:?} uses {used}");
    }
}

#[test]
fn lfu_tells_a_key_that_was_used_a_few_times_from_one_that_was_used_once() {
    let (db, _) = limited(AllKeysLfu);
    for (prefix, count, uses) in [("few", 200, 7), ("once", FIT * 2, 1)] {
        for key in (0..count).map(|number| format!("{prefix}{number}")) {
            db.set(&key, [0; VALUE_BYTES]).unwrap();
            (0..uses).for_each(|_| drop(db.get(&key)));
        }
    }
    assert!(survivors(&db, "few", 200) >= 190);
}

#[test]
fn memory_is_counted_back_to_nothing_after_threads_that_came_and_went() {
    let build = || Keyspace::builder().without_threads().shards(2).databases(100).build().unwrap();
    let keyspaces = [build(), build()];
    let dbs =
        Vec::from_iter(keyspaces.iter().flat_map(|keyspace| [0, 99].map(|db| keyspace.db(db).unwrap())));
    let on_short_lived_threads = |work: &(dyn Fn(&Db, usize) + Sync)| {
        for number in 0..300 {
            std::thread::scope(|scope| drop(scope.spawn(|| dbs.iter().for_each(|db| work(db, number)))));
        }
    };
    on_short_lived_threads(&|db, number| db.set(number.to_string(), vec![0; number * 30]).unwrap());
    let stored = 2 * 30 * (0..300).sum::<usize>();
    for keyspace in &keyspaces {
        assert!((stored..stored / 4 * 5).contains(&keyspace.stats().unwrap().used_bytes));
    }
    on_short_lived_threads(&|db, number| assert!(db.remove(number.to_string()).unwrap()));
    for keyspace in &keyspaces {
        keyspace.sweep(HOUR).unwrap();
        let stats = keyspace.stats().unwrap();
        assert_eq!((stats.used_bytes, stats.keys), (0, 0));
    }
}
