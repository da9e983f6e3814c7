use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::keyspace::Fixture;
use crate::keyspace::unix_ms;
use crate::seeding::seeded;
use crate::text::parse_i64;
use crate::{Builder, Db, Expiry, ExpiryFeed, Keyspace, Response};

const MS: Duration = Duration::from_millis(1);

impl Fixture {
    fn with_dead_fields(builder: Builder, count: usize) -> Fixture {
        let fixture = Fixture::new(builder);
        let fields = (0..count).map(|number| (number.to_string(), "v"));
        fixture.db.hash("h").set_many(fields, Expiry::After(MS)).unwrap();
        fixture.clock.advance(2 * MS);
        fixture.take_log();
        fixture
    }

    fn sweep(&self, budget: Duration) {
        self.db.keyspace().sweep(budget).unwrap();
    }

    fn expired_fields(&self) -> usize {
        self.db.keyspace().stats().unwrap().expiry.expired_fields as usize
    }
}

/// Values and deadlines by name. A dead field moves to `expired` at once.
#[derive(Default)]
struct Model {
    fields: BTreeMap<String, (i64, Option<i64>)>,
    expired: Vec<(Vec<u8>, Vec<u8>, i64)>,
    names: u8,
}

impl Model {
    fn expire(&mut self, now: i64) {
        let dead =
            self.fields.extract_if(.., |_, (_, deadline)| deadline.is_some_and(|deadline| now > deadline));
        self.expired.extend(
            dead.map(|(name, (value, deadline))| (name.into(), value.to_string().into(), deadline.unwrap())),
        );
    }

    /// Makes one random change to both.
    fn change(&mut self, db: &Db, rng: &mut Rng, now: i64) -> Result<()> {
        let (name, ms, mut hash) = (rng.u8(..self.names).to_string(), rng.u32(1..20), db.hash("h"));
        let (old, deadline) = (self.fields.get(&name).copied(), Some(now + i64::from(ms)));
        let (value, old_deadline) = old.unwrap_or_default();
        let (answer, expected, new) = match rng.u8(..30) {
            0 => (hash.set(&name, "5")?, old.is_none(), Some((5, None))),
            1 => (hash.persist(&name)?, old_deadline.is_some(), old.map(|_| (value, None))),
            2 | 3 => (hash.remove(&name)?, old.is_some(), None),
            4 | 5 => (hash.take(&name)?.is_some(), old.is_some(), None),
            6 => (hash.increment(&name, 1)? == value + 1, true, Some((value + 1, old_deadline))),
            7 => (hash.set_many([(&name, "6")], Expiry::Keep).is_ok(), true, Some((6, old_deadline))),
            8..12 => (hash.expire(&name, ms * MS)?, old.is_some(), old.map(|_| (value, deadline))),
            12 => (hash.expire(&name, Duration::ZERO)?, old.is_some(), old.map(|_| (value, Some(now - 1)))),
            13..18 => {
                let added = hash.set_if_missing(&name, "7", Expiry::After(ms * MS))?;
                (added, old.is_none(), old.or(Some((7, deadline))))
            }
            _ => (hash.set_with_ttl(&name, "8", ms * MS).is_ok(), true, Some((8, deadline))),
        };
        assert_eq!(answer, expected);
        self.fields.remove(&name);
        self.fields.extend(new.map(|field| (name, field)));
        self.expire(now);
        Ok(())
    }

    fn assert_shown_by(&self, db: &Db) -> Result<()> {
        let expected =
            self.fields.iter().map(|(name, (value, _))| (name.clone().into(), value.to_string().into()));
        assert_eq!((db.hash("h").len()?, db.contains("h")?), (self.fields.len(), !self.fields.is_empty()));
        assert_eq!(BTreeMap::from_iter(db.hash("h").to_vec()?), expected.collect());
        Ok(())
    }
}

#[test]
fn each_field_expires_once_and_a_replica_agrees() -> Result<()> {
    [4, 30, 200].into_iter().try_for_each(follow_the_model)
}

fn follow_the_model(names: u8) -> Result<()> {
    let mut rng = seeded();
    let (sender, heard) = crossbeam_channel::unbounded();
    let primary = Fixture::new(Keyspace::builder().on_expiry(move |expired| {
        let (name, value) = (expired.field().unwrap().to_vec(), expired.value().unwrap().to_vec());
        sender.send((name, value, unix_ms(expired.deadline()))).unwrap();
    }));
    let (replica, mut model) = (Fixture::new(Keyspace::builder()), Model { names, ..Model::default() });
    replica.db.keyspace().engine().switch(Modes::REPLICA, true);
    for _ in 0..60 {
        let now = unix_ms(primary.clock.now());
        for _ in 0..rng.usize(..200) {
            model.change(&primary.db, &mut rng, now)?;
        }
        if rng.bool() {
            // Without its lasting fields, the whole hash can die.
            for (name, _) in model.fields.extract_if(.., |_, (_, deadline)| deadline.is_none()) {
                assert!(primary.db.hash("h").remove(name)?);
            }
        }
        primary.clock.advance(rng.u32(..30) * MS);
        model.expire(unix_ms(primary.clock.now()));
        match rng.u8(..4) {
            0 => primary.sweep(Duration::MAX),
            1 => model.assert_shown_by(&primary.db)?,
            _ => {}
        }
        replica.clock.set(primary.clock.now());
        primary.take_log().iter().for_each(|line| drop(replica.replay(line)));
        model.assert_shown_by(&replica.db)?;
        assert_eq!(replica.replay("HLEN h"), primary.replay("HLEN h"));
    }
    primary.sweep(Duration::MAX);
    let mut heard = Vec::from_iter(heard.try_iter());
    heard.sort();
    model.expired.sort();
    assert_eq!((primary.expired_fields(), replica.expired_fields()), (heard.len(), 0));
    assert_eq!(heard, model.expired);
    Ok(())
}

#[test]
fn a_lookup_and_a_slice_of_a_sweep_each_remove_few_fields() {
    let fixture = Fixture::with_dead_fields(Keyspace::builder(), 20_000);
    fixture.replay("HSET h alive v");
    assert_eq!(fixture.run("HGET h 19999"), Response::Null);
    assert_eq!(fixture.expired_fields(), FIELDS_PER_LOOKUP);
    fixture.sweep(Duration::ZERO);
    assert!((FIELDS_PER_LOOKUP + 1..10_000).contains(&fixture.expired_fields()));
    fixture.sweep(Duration::MAX);
    assert_eq!((fixture.expired_fields(), fixture.db.len()), (20_000, Ok(1)));
}

#[test]
fn a_hash_of_dead_fields_goes_whole_unless_it_is_fed() {
    let builder = Keyspace::builder;
    let elsewhere = ExpiryFeed::new("feed").matching("other*");
    for builder in [builder(), builder().on_expiry(drop), builder().expiry_feed(elsewhere)] {
        let fixture = Fixture::with_dead_fields(builder, 1000);
        assert_eq!(fixture.run("RPUSH h x"), Response::Integer(1));
        assert_eq!(fixture.take_log(), ["DEL h", "RPUSH h x"]);
        assert_eq!(fixture.expired_fields(), 1000);
    }
}

#[test]
fn a_fed_hash_with_many_dead_fields_ends_in_small_transactions() {
    const FIELDS: usize = 1000;
    type End = fn(&Fixture);
    let ends: [(bool, End); 8] = [
        (true, |fixture| fixture.sweep(Duration::MAX)),
        (true, |fixture| drop(fixture.run("EXISTS h"))),
        (true, |fixture| assert_eq!(fixture.db.get("h"), Ok(None))),
        (true, |fixture| assert_eq!(fixture.db.contains("h"), Ok(false))),
        (false, |fixture| drop(fixture.run("DEL h"))),
        (false, |fixture| drop(fixture.run("HSET h 1 v"))),
        (false, |fixture| assert_eq!(fixture.db.remove("h"), Ok(false))),
        (false, |fixture| fixture.db.set("h", "v").unwrap()),
    ];
    for (case, (key_dies, end)) in ends.into_iter().enumerate() {
        let fixture =
            Fixture::with_dead_fields(Keyspace::builder().expiry_feed(ExpiryFeed::new("feed")), FIELDS);
        if key_dies {
            fixture.replay("HSET h alive v");
            fixture.replay(&format!("PEXPIREAT h {}", unix_ms(fixture.clock.now())));
            fixture.clock.advance(MS);
        }
        end(&fixture);
        assert_eq!(fixture.run("XLEN feed"), Response::Integer((FIELDS + usize::from(key_dies)) as i64));
        // Each transaction logs its removals and then its entries.
        let log = fixture.take_log();
        let longest = log.split(|line| !line.starts_with("XADD")).map(<[_]>::len).max();
        assert!(longest <= Some(FIELDS / 3), "case {case} fed {longest:?} at once");
    }
}

#[test]
fn the_listener_hears_of_each_dead_field_once_however_its_hash_goes() {
    for has_live_field in [false, true] {
        for line in [
            "DEL h",
            "SET h v",
            "PEXPIRE h 0",
            "RENAME other h",
            "SUNIONSTORE h none",
            "HDEL h alive",
            "RENAME h other",
        ] {
            let (sender, heard) = crossbeam_channel::unbounded();
            let listen = move |expired: Expired| sender.send(expired.field().map(<[u8]>::to_vec)).unwrap();
            let fixture = Fixture::with_dead_fields(Keyspace::builder().on_expiry(listen), 500);
            fixture.run("SET other v");
            if has_live_field {
                fixture.replay("HSET h alive v");
            }
            let _ = fixture.db.call(&Vec::from_iter(line.split(' ')));
            fixture.sweep(Duration::MAX);
            let names = heard.try_iter().flatten();
            let mut numbers: Vec<_> = names.map(|name| parse_i64(&name).expect("it is dead")).collect();
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..500), "{line}");
        }
    }
}

#[test]
fn a_hash_that_moves_with_dead_fields_is_the_same_after_a_replay() {
    for line in ["RENAME h to", "RENAMENX h to", "COPY h to"] {
        let [primary, replica] = [(); 2].map(|()| Fixture::with_dead_fields(Keyspace::builder(), 500));
        for fixture in [&primary, &replica] {
            fixture.replay("HSET h alive v");
        }
        primary.run(line);
        primary.sweep(Duration::MAX);
        primary.take_log().iter().for_each(|line| drop(replica.replay(line)));
        assert_eq!(replica.replay("HLEN to"), Response::Integer(1), "{line}");
    }
}

#[test]
fn a_replica_hides_a_hash_of_dead_fields_and_keeps_it() {
    let fixture = Fixture::with_dead_fields(Keyspace::builder(), 100);
    fixture.db.keyspace().engine().switch(Modes::REPLICA, true);
    fixture.sweep(Duration::MAX);
    assert_eq!(fixture.run("EXISTS h"), Response::Integer(0));
    assert_eq!(fixture.run("KEYS *"), Response::Array(vec![]));
    for line in ["RANDOMKEY", "GET h", "HRANDFIELD h"] {
        assert_eq!(fixture.run(line), Response::Null);
    }
    assert_eq!(fixture.replay("HLEN h"), Response::Integer(100));
}

#[test]
fn random_picks_pass_over_dead_fields() {
    let fixture = Fixture::with_dead_fields(Keyspace::builder(), 2000);
    fixture.replay("HSET h alive v");
    let alive = Response::Bytes(b"alive".into());
    assert_eq!(fixture.run("HRANDFIELD h"), alive);
    assert_eq!(fixture.run("HRANDFIELD h 5"), Response::Array(vec![alive.clone()]));
    assert_eq!(fixture.run("HRANDFIELD h -5"), Response::Array(vec![alive; 5]));
}

#[test]
fn field_deadlines_stay_indexed_through_copies_renames_and_resizes() {
    let fixture = Fixture::new(Keyspace::builder());
    for line in [
        "HSETEX a PX 5 FIELDS 1 f v",
        "SET b old",
        "COPY a b REPLACE",
        "RENAME a c",
        "PEXPIRE c 1",
        "PERSIST c",
    ] {
        fixture.run(line);
    }
    fixture.db.set_many((0..5000).map(|number| (number.to_string(), "v")), Expiry::Never).unwrap();
    fixture.clock.advance(5 * MS);
    fixture.sweep(Duration::MAX);
    assert_eq!(fixture.db.len(), Ok(5002));
    fixture.clock.advance(MS);
    fixture.sweep(Duration::MAX);
    assert_eq!((fixture.expired_fields(), fixture.db.len()), (2, Ok(5000)));
}

#[test]
fn effects_are_logged_without_clock_chance_or_waiting() {
    let fixture = Fixture::new(Keyspace::builder());
    let soon = (unix_ms(fixture.clock.now()) + 9).to_string();
    for (command, effects) in [
        ("HSETEX h FNX PX 9 FIELDS 2 a 1 b 2", "HSETEX h PXAT SOON FIELDS 2 a 1 b 2"),
        ("HSETEX h FNX FIELDS 1 a 1", ""),
        ("HSETEX h FIELDS 2 c 3 d 4", "HSET h c 3 d 4"),
        ("HPEXPIRE h 9 NX FIELDS 3 a c none", "HPEXPIREAT h SOON FIELDS 1 c"),
        ("HINCRBYFLOAT h a 0.5", "HSETEX h KEEPTTL FIELDS 1 a 1.5"),
        ("HGETEX h PERSIST FIELDS 2 a d", "HPERSIST h FIELDS 1 a"),
        ("HGETDEL h FIELDS 1 a", "HDEL h a"),
        ("HSETEX h PXAT 1 FIELDS 1 b 5", "HDEL h b"),
        ("HEXPIRE h 0 FIELDS 2 c d", "DEL h"),
        ("SADD s x", "SADD s x"),
        ("SPOP s 3", "SREM s x"),
        ("RPUSH l 1 2 3", "RPUSH l 1 2 3"),
        ("BLPOP none l 0", "lpop l 1"),
        ("BRPOPLPUSH l m 0", "LMOVE l m RIGHT LEFT"),
        ("BLMPOP 0 2 none l RIGHT COUNT 5", "rpop l 1"),
        ("BLPOP l 0", ""),
    ] {
        fixture.run(command);
        assert_eq!(fixture.take_log().join("; "), effects.replace("SOON", &soon), "{command}");
    }
}
