//! Random operations and clock steps, against a map that does everything the slow and obvious way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;

use crate::keyspace::*;

const DATABASES: usize = 3;
const KEYS: u32 = 150;
const STEPS: usize = 1200;

type Name = (DbIndex, Vec<u8>);
type Stored = (Vec<u8>, Deadline);

/// A scan under way, with the keys that have been there since it began and those that it has given.
struct Scan {
    cursor: Cursor,
    owed: BTreeSet<Vec<u8>>,
    given: BTreeSet<Vec<u8>>,
}

struct Trial {
    engine: Engine,
    clock: ManualClock,
    rng: fastrand::Rng,
    /// Dead keys stay until something has seen them, as the clock may yet step back.
    model: BTreeMap<Name, Stored>,
    heard: Arc<Mutex<Vec<(Name, Stored)>>>,
    scan: Option<Scan>,
}

impl Trial {
    fn new(seed: u64, shards: usize, bucket_bits: u8, hash_mask: u64) -> Trial {
        let (clock, heard) = (ManualClock::new(), Arc::new(Mutex::new(Vec::new())));
        clock.set(system_time(1_000_000));
        let mut hasher = KeyHasher::new([seed, 0]);
        hasher.mask = hash_mask;
        let events = Arc::clone(&heard);
        let listener = move |key: Expired| {
            let stored = (key.value().unwrap().to_vec(), Deadline::at(unix_ms(key.deadline())));
            events.lock().push(((key.db(), key.key().to_vec()), stored));
        };
        let mut engine = Engine::new(Options {
            databases: DATABASES,
            shards,
            clock: Clock::Manual(clock.clone()),
            hasher,
            listener: Some(Box::new(listener)),
            threaded: false,
        });
        engine.bucket_bits = bucket_bits;
        Trial {
            engine,
            clock,
            rng: fastrand::Rng::with_seed(seed),
            model: BTreeMap::new(),
            heard,
            scan: None,
        }
    }

    fn name(&mut self) -> Name {
        let number = self.rng.u32(..KEYS);
        let padding = if number.is_multiple_of(50) { 1018 + number / 25 } else { number % 20 };
        let db = if self.rng.u8(..8) == 0 { self.rng.usize(..DATABASES) } else { 0 };
        (db, [&number.to_le_bytes()[..], &vec![b'k'; padding as usize]].concat())
    }

    fn value(&mut self) -> Vec<u8> {
        let len = [40, 40, 40, 300, 4200][self.rng.usize(..5)];
        vec![self.rng.u8(..); len - self.rng.usize(..=len.min(200))]
    }

    fn instant(&mut self) -> UnixMs {
        let reach = [5, 200, 100_000][self.rng.usize(..3)];
        self.engine.now() + self.rng.i64(1..reach)
    }

    fn live(&self, name: &Name) -> Option<Stored> {
        self.model.get(name).filter(|(_, deadline)| !deadline.has_passed(self.engine.now())).cloned()
    }

    /// Each expiry is of a dead key, with its value and deadline, and comes once.
    fn apply_events(&mut self) {
        for (name, stored) in std::mem::take(&mut *self.heard.lock()) {
            assert!(stored.1.has_passed(self.engine.now()), "a live key was expired");
            assert_eq!(self.model.remove(&name), Some(stored));
        }
    }

    fn on_one_key(&mut self, growing: bool) {
        let (name, value, instant, choice) = (self.name(), self.value(), self.instant(), self.rng.u8(..10));
        let mut expected = self.live(&name);
        let key = self.engine.key(&name.1);
        let mut txn = self.engine.lock_shard(self.engine.shard_of(key.hash));
        let found = txn.read(name.0, key).map(|entry| (entry.string().unwrap().to_vec(), entry.deadline()));
        assert_eq!(found, expected);
        let mut slot = txn.write(name.0, key);
        match (choice, &mut expected) {
            (0, _) | (1..=5, Some(_)) if !growing => {
                assert_eq!(slot.remove(Event::DEL), expected.take().is_some())
            }
            (0..=5, _) if growing => {
                let deadline = if choice == 0 { Deadline::NEVER } else { Deadline::at(instant) };
                slot.set(&value, deadline);
                expected = Some((value, deadline));
            }
            (6 | 7, Some((_, deadline))) => {
                assert!(slot.expire_at(instant));
                *deadline = Deadline::at(instant);
            }
            (8, Some((_, deadline))) => {
                assert_eq!(slot.persist(), std::mem::replace(deadline, Deadline::NEVER).is_set())
            }
            (9, Some((bytes, _))) => {
                bytes.extend(&value);
                let append = |stored: &mut Vec<u8>, edit: &mut Edit| {
                    stored.extend(&value);
                    edit.quietly();
                };
                slot.edit_string(append).unwrap();
            }
            _ => {}
        }
        drop(txn);
        self.apply_events();
        match expected {
            Some(stored) => self.model.insert(name, stored),
            None => self.model.remove(&name),
        };
    }

    fn step_scan(&mut self) {
        let keys_of_db_0 =
            || self.model.keys().filter(|name| name.0 == 0).map(|name| name.1.clone()).collect();
        let fresh = || Scan { cursor: Cursor::START, owed: keys_of_db_0(), given: BTreeSet::new() };
        let mut scan = self.scan.take().unwrap_or_else(fresh);
        let next = self.engine.lock(&Claim::exclusive()).scan(
            0,
            scan.cursor,
            8,
            crate::keyspace::Patience::Forever,
            |entry| {
                assert!(self.live(&(0, entry.key().to_vec())).is_some(), "a dead key was seen");
                assert!(scan.given.insert(entry.key().to_vec()), "a key came twice");
            },
        );
        self.apply_events();
        scan.owed.retain(|key| self.model.contains_key(&(0, key.clone())));
        match next {
            Some(cursor) => self.scan = Some(Scan { cursor, ..scan }),
            None => assert!(scan.owed.is_subset(&scan.given), "a key was missed"),
        }
    }

    fn on_everything(&mut self) {
        match self.rng.u8(..40) {
            0 => {
                let db = self.rng.usize(..DATABASES);
                self.engine.lock(&Claim::exclusive()).flush(db..db + 1, false);
                self.model.retain(|name, _| name.0 != db);
            }
            1 => {
                self.engine.lock(&Claim::exclusive()).swap(1, 2);
                let swapped = |((db, key), stored): (Name, Stored)| (([0, 2, 1][db], key), stored);
                self.model = std::mem::take(&mut self.model).into_iter().map(swapped).collect();
            }
            2..8 => {
                assert!(self.engine.sweep(Duration::MAX).finished);
                self.apply_events();
                assert!(self.model.keys().all(|name| self.live(name).is_some()), "a sweep left a dead key");
            }
            8..12 => {
                let txn = || self.engine.lock(&Claim::exclusive());
                let drawn = self.rng.bool().then(|| txn().random_key(0)).flatten();
                let search =
                    || if let Poll::Ready(key) = txn().any_live_key(0, 1) { Some(key) } else { None };
                let found = drawn.or_else(|| std::iter::repeat_with(search).flatten().next().flatten());
                let any_live = self.model.keys().any(|name| name.0 == 0 && self.live(name).is_some());
                assert_eq!(found.map(|key| self.live(&(0, key)).is_some()), any_live.then_some(true));
                self.apply_events();
            }
            12..24 => self.clock.set(system_time(self.engine.now() + self.rng.i64(-20..60))),
            _ => self.step_scan(),
        }
    }

    fn run(mut self) {
        for step in 0..STEPS {
            if self.rng.u8(..4) == 0 {
                self.on_everything()
            } else {
                self.on_one_key(step % 600 < 400)
            }
            if let Some(scan) = &mut self.scan {
                scan.owed.retain(|key| self.model.contains_key(&(0, key.clone())));
            }
            if step % 10 == 0 {
                self.check_invariants();
            }
        }
        self.engine.lock(&Claim::exclusive()).flush(0..DATABASES, false);
        assert_eq!(self.engine.stats().used_bytes, 0);
    }

    fn check_invariants(&self) {
        self.engine.lock(&Claim::exclusive()).check_invariants();
        assert_eq!(self.engine.stats().keys, self.model.len());
    }
}

fn trials(shards: usize, bucket_bits: u8, hash_mask: u64) {
    for seed in 0..4 {
        println!("seed {seed}");
        Trial::new(seed, shards, bucket_bits, hash_mask).run();
    }
}

#[test]
fn agrees_with_the_model() {
    trials(4, table::FULL_BUCKET_BITS, u64::MAX);
}

#[test]
fn agrees_with_the_model_with_tiny_segments() {
    trials(1, 1, u64::MAX);
    trials(2, 1, u64::MAX);
}

#[test]
fn agrees_with_the_model_when_tags_and_homes_collide() {
    trials(1, 2, 0xf000_0000_0000_0001);
}

#[test]
fn agrees_with_the_model_when_every_hash_is_the_same() {
    trials(2, 5, 0);
}

#[test]
fn a_dead_key_that_cannot_be_removed_stays_dead_when_the_clock_steps_back() {
    let Trial { engine, clock, .. } = Trial::new(0, 1, 1, u64::MAX);
    let (key, start) = (engine.key(b"k"), clock.now());
    engine.lock_shard(0).write(0, key).set(b"v", Deadline::at(engine.now() + 5));
    engine.switch(Modes::REPLICA, true);
    clock.advance(Duration::from_millis(6));
    assert!(engine.lock_shard(0).read(0, key).is_none());
    clock.set(start);
    assert!(engine.lock_shard(0).read(0, key).is_none());
    assert_eq!(engine.stats().keys, 1);
}
