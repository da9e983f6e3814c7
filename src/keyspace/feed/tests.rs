//! The feed through the library, on a manual clock.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use crate::keyspace::Fixture;
use crate::keyspace::unix_ms;
use crate::{Error, EvictionPolicy, ExpiryFeed, FeedEntry, FeedStats, Keyspace, Kind, Response};

const SECOND: Duration = Duration::from_secs(1);

impl Fixture {
    fn feeding() -> Fixture {
        Fixture::new(Keyspace::builder().expiry_feed(ExpiryFeed::new("feed")))
    }

    fn sweep_after(&self, time: Duration) {
        self.clock.advance(time);
        while !self.db.keyspace().sweep(SECOND).unwrap().finished {}
    }

    fn expire(&self, keys: std::ops::Range<usize>) {
        for key in keys {
            self.run(&format!("SET k{key} v PX 1"));
            self.sweep_after(SECOND);
        }
    }

    fn read(&self, group: &str) -> Vec<FeedEntry> {
        self.db.feed_consumer(group, "c").unwrap().read(usize::MAX, Duration::ZERO).unwrap()
    }

    fn acknowledge(&self, group: &str, entries: &[FeedEntry]) {
        assert_eq!(self.db.feed_consumer(group, "c").unwrap().acknowledge(entries), Ok(entries.len()));
    }

    /// What is new in the feed, as sorted `key[.field]=value`, with `dump` for a collection.
    fn take(&self) -> Vec<String> {
        let entries = self.read("test");
        self.acknowledge("test", &entries);
        let describe = |entry: FeedEntry| match (entry.kind, entry.field) {
            (Kind::String, _) => [&entry.key[..], b"=", &entry.value].concat(),
            (_, Some(field)) => [&entry.key[..], b".", &field, b"=", &entry.value].concat(),
            (kind, None) => [&entry.key[..], b"=", kind.name().as_bytes()].concat(),
        };
        let mut lines: Vec<_> =
            entries.into_iter().map(|entry| String::from_utf8(describe(entry)).unwrap()).collect();
        lines.sort();
        lines
    }

    fn stats(&self) -> FeedStats {
        self.db.keyspace().stats().unwrap().feed
    }
}

#[test]
fn each_expiry_is_fed_once_whoever_finds_it() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let rng = &mut fastrand::Rng::with_seed(seed);
    let rig = Fixture::new(Keyspace::builder().expiry_feed(ExpiryFeed::new("feed").matching("k[0-5]")));
    let (mut model, mut expected, mut now) = (BTreeMap::<String, (usize, u64)>::new(), Vec::new(), 0);
    for step in 0..4000 {
        let (key, other, ttl) = (format!("k{}", rng.u8(..8)), format!("k{}", rng.u8(..8)), rng.u64(1..20));
        match rng.u8(..10) {
            0..3 => {
                rig.run(&format!("SET {key} {step} PX {ttl}"));
                model.insert(key, (step, now + ttl));
            }
            3 => drop((rig.run(&format!("DEL {key}")), model.remove(&key))),
            4 => drop((rig.db.get(&key), rig.run(&format!("MGET {key} {other}")))),
            5 => {
                let moved = model.remove(&key).map(|value| model.insert(other.clone(), value));
                assert_eq!(rig.db.call(&["RENAME", &key, &other]).is_ok(), moved.is_some());
            }
            6 => drop(rig.run("KEYS *")),
            7 => rig.sweep_after(Duration::ZERO),
            _ => {
                rig.clock.advance(Duration::from_millis(ttl / 2));
                now += ttl / 2;
                let dead = model.extract_if(.., |_, (_, deadline)| *deadline < now);
                expected.extend(
                    dead.filter(|(key, _)| **key < *"k6").map(|(key, (value, _))| format!("{key}={value}")),
                );
            }
        }
    }
    rig.sweep_after(Duration::ZERO);
    expected.sort();
    assert_eq!(rig.take(), expected);
}

#[test]
fn an_entry_goes_to_its_own_database_with_its_deadline() {
    let rig = Fixture::feeding();
    let other = rig.db.keyspace().db(3).unwrap();
    other.set_with_ttl("k", "v", SECOND).unwrap();
    let deadline = other.call(&["PEXPIRETIME", "k"]).unwrap();
    rig.sweep_after(SECOND * 5);
    let entries = other.feed_consumer("g", "c").unwrap().read(9, Duration::ZERO).unwrap();
    assert_eq!((entries.len(), Response::Integer(unix_ms(entries[0].deadline))), (1, deadline));
    assert_eq!(rig.run("EXISTS feed"), Response::Integer(0));
}

#[test]
fn a_collection_comes_as_a_payload_that_restores_it() {
    let rig = Fixture::feeding();
    rig.run("RPUSH l a b");
    let before = rig.run("LRANGE l 0 -1");
    rig.run("PEXPIRE l 1");
    rig.sweep_after(SECOND);
    let entry = rig.read("g").remove(0);
    assert_eq!(entry.kind, Kind::List);
    rig.db.call(&[&b"RESTORE"[..], b"l", b"0", &entry.value]).unwrap();
    assert_eq!(rig.run("LRANGE l 0 -1"), before);

    rig.db.call(&[&b"RESTORE"[..], b"late", b"1", &entry.value, b"ABSTTL"]).unwrap();
    rig.sweep_after(SECOND);
    assert_eq!(rig.take(), ["l=list", "late=list"]);
}

#[test]
fn a_deadline_set_in_the_past_is_fed_but_deletion_and_flushing_are_not() {
    let rig = Fixture::feeding();
    for line in ["SET gone v EX 1", "FLUSHDB", "SET a 1", "EXPIRE a -1", "SET b old", "SET b new PXAT 1"] {
        rig.run(line);
    }
    for line in ["HSETEX h PXAT 1 FIELDS 1 f 2", "SET c v EX 1", "DEL c", "SET d v EX 1", "SET d w"] {
        rig.run(line);
    }
    rig.sweep_after(SECOND * 2);
    assert_eq!(rig.take(), ["a=1", "b=new", "h.f=2"]);
}

#[test]
fn dead_fields_are_fed_however_their_hash_ends() {
    for ending in [
        "HLEN h",
        "DEL h",
        "SET h v",
        "HSET h f7 new",
        "PEXPIRE h 1",
        "RENAME other h",
        "RENAME h other",
        "COPY h twin",
        "HDEL h stays",
    ] {
        let rig = Fixture::feeding();
        rig.run("HSET h stays v");
        rig.run("SET other v");
        (0..100).for_each(|field| drop(rig.run(&format!("HSETEX h PX 5 FIELDS 1 f{field} {field}"))));
        rig.clock.advance(SECOND);
        rig.run(ending);
        rig.sweep_after(SECOND);
        let mut expected: Vec<_> = (0..100).map(|field| format!("h.f{field}={field}")).collect();
        expected.extend(ending.starts_with("PEXPIRE").then(|| "h=hash".to_owned()));
        expected.sort();
        assert_eq!(rig.take(), expected, "{ending}");
    }
}

#[test]
fn an_entry_stays_until_every_group_has_acknowledged_it() {
    let rig = Fixture::feeding();
    rig.expire(0..5);
    assert_eq!((rig.stats().len, rig.stats().oldest_unacknowledged), (5, SECOND * 4));
    let (entries, _) = (rig.read("a"), rig.read("b"));
    rig.acknowledge("a", &entries);
    assert_eq!(rig.stats().len, 5);
    rig.acknowledge("b", &entries[2..4]);
    assert_eq!(rig.stats().len, 3);
    rig.acknowledge("b", &entries[..1]);
    assert_eq!((rig.stats().len, rig.stats().oldest_unacknowledged), (2, SECOND * 3));
    assert_eq!(rig.read("b"), [entries[1].clone(), entries[4].clone()]);
    rig.run("XGROUP DESTROY feed b");
    assert_eq!((rig.stats().len, rig.stats().oldest_unacknowledged), (0, Duration::ZERO));

    rig.expire(5..7);
    rig.run("XREADGROUP GROUP a c COUNT 1 NOACK STREAMS feed >");
    rig.run("XGROUP DESTROY feed a");
    assert_eq!(rig.stats().len, 1);
}

#[test]
fn a_length_limit_counts_what_it_drops() {
    let rig = Fixture::new(Keyspace::builder().expiry_feed(ExpiryFeed::new("feed").max_len(2)));
    rig.expire(0..2);
    assert_eq!(rig.read("test").len(), 2);
    rig.expire(2..5);
    assert_eq!((rig.stats().fed, rig.stats().dropped), (5, 3));
    assert_eq!(rig.take(), ["k3=v", "k4=v"]);
}

#[test]
fn whatever_is_in_the_way_is_moved_into_the_feed() {
    for (obstacle, entry) in
        [("SET feed mine", "feed=mine"), ("XADD feed 18446744073709551615-0 f v", "feed=stream")]
    {
        let rig = Fixture::feeding();
        rig.run(obstacle);
        rig.expire(0..1);
        assert_eq!(rig.take(), [entry, "k0=v"]);
        assert_eq!(rig.stats().displaced, 1);
    }
}

#[test]
fn a_feed_that_is_deleted_or_expires_begins_again() {
    let rig = Fixture::feeding();
    rig.expire(0..1);
    rig.run("DEL feed");
    rig.expire(1..2);
    assert_eq!(rig.take(), ["k1=v"]);
    rig.run("PEXPIRE feed 1");
    rig.run("SET k2 v PX 1");
    rig.clock.advance(SECOND);
    assert_eq!(rig.db.get("k2"), Ok(None));
    assert_eq!(rig.take(), ["feed=stream", "k2=v"]);
}

#[test]
fn a_full_feed_is_not_evicted_and_ends_in_refused_writes() {
    for policy in [EvictionPolicy::AllKeysRandom, EvictionPolicy::VolatileLru, EvictionPolicy::VolatileTtl] {
        let rig = Fixture::new(
            Keyspace::builder().expiry_feed(ExpiryFeed::new("feed")).max_memory(1 << 20, policy),
        );
        rig.read("test");
        rig.run("EXPIRE feed 99999");
        let schedule = |key: usize| {
            rig.clock.advance(SECOND * 2);
            rig.db.set_with_ttl(key.to_string(), [b'x'; 5000], SECOND)
        };
        let accepted = (0..1000).take_while(|&key| schedule(key).is_ok()).count();
        assert_eq!(schedule(accepted), Err(Error::OutOfMemory));
        assert_eq!(rig.take().len(), accepted, "{policy:?}");
        assert_eq!(schedule(accepted), Ok(()));
    }
}

#[test]
fn a_key_is_either_there_or_in_the_feed_while_threads_race() {
    const KEYS: usize = 600;
    let rig = Fixture::feeding();
    let name = |key: usize| format!("k{}", key % KEYS);
    (0..KEYS).for_each(|key| drop(rig.run(&format!("SET k{key} v PX {}", key + 1))));
    let work: [&(dyn Fn(usize) + Sync); 4] = [
        &|_| rig.sweep_after(Duration::from_millis(1)),
        &|step| (step..step + 3).for_each(|key| drop(rig.db.get(name(key)))),
        &|step| drop(rig.db.call(&["EXISTS", "feed", &name(step), &name(step + 1), &name(step + 2)])),
        &|_| {
            let mut txn = rig.db.keyspace().engine().lock(&crate::keyspace::Claim::exclusive());
            let feed = txn.peek(0, txn.engine().key(b"feed"));
            let fed = feed.map(|feed| feed.collection::<crate::value::Stream>().unwrap().log.len());
            assert_eq!(txn.len(0) + fed.map_or(0, |fed| fed - 1), KEYS);
        },
    ];
    thread::scope(|scope| work.iter().for_each(|work| drop(scope.spawn(move || (0..=KEYS).for_each(work)))));
    let fed = rig.take();
    assert_eq!((fed.len(), BTreeSet::from_iter(&fed).len()), (KEYS, KEYS));
}

#[test]
fn a_replay_repeats_the_feed_and_adds_nothing_of_its_own() {
    let builder = || Keyspace::builder().expiry_feed(ExpiryFeed::new("feed").max_len(6));
    let (primary, replica) = (Fixture::new(builder()), Fixture::new(builder()));
    primary.expire(0..8);
    let entries = primary.read("g");
    primary.acknowledge("g", &[entries[0].clone(), entries[3].clone()]);
    primary.take_log().iter().for_each(|line| drop(replica.replay(line)));
    assert_eq!(replica.run("XRANGE feed - +"), primary.run("XRANGE feed - +"));
    assert_eq!((replica.stats().len, replica.stats().fed), (4, 0));
}
