//! Snapshots against a model, and the log on a disk that loses whatever was not synced.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lossy_disk::LossyDisk;
use super::*;
use crate::keyspace::Claim;
use crate::{BuildError, Db, Error, Keyspace, ManualClock, RdbFormat, Response};

const DATABASES: usize = 3;

fn run(db: &Db, line: &str) -> crate::Result<Response> {
    db.call(&Vec::from_iter(line.split(' ')))
}

/// Every live key with its value and deadline.
fn contents(keyspace: &Keyspace) -> BTreeMap<(usize, Vec<u8>), [Response; 2]> {
    let mut contents = BTreeMap::new();
    for index in 0..DATABASES {
        let db = keyspace.db(index).unwrap();
        for key in db.scan(crate::Cursor::START, usize::MAX).unwrap().0 {
            let ask = |command: &str| db.call(&[command.as_bytes(), &key]).unwrap();
            contents.insert((index, key.clone()), [ask("DUMP"), ask("PEXPIRETIME")]);
        }
    }
    contents
}

/// Some of these fail for a key's type, which changes nothing.
fn change_at_random(keyspace: &Keyspace, random: &mut fastrand::Rng, keys: usize) {
    let (key, other, number) = (random.usize(..keys), random.usize(..keys), random.u32(1..500));
    let line = match random.u32(..1000) {
        0 => "FLUSHDB".into(),
        1..4 => format!("SWAPDB 0 {}", random.usize(..DATABASES)),
        4..400 => format!("SET {key} {number}"),
        400..420 => format!("SET {key} {}", "x".repeat(5000)),
        420..500 => format!("APPEND {key} {number}"),
        500..600 => format!("RPUSH {key} {number} {}", "y".repeat(number as usize * 5)),
        600..650 => format!("HSETEX {key} PX {number} FIELDS 1 {} v", number % 4),
        650..750 => format!("PEXPIRE {key} {number}"),
        750..800 => format!("PERSIST {key}"),
        800..850 => format!("RENAME {key} {other}"),
        _ => format!("DEL {key}"),
    };
    let _ = run(&keyspace.db(random.usize(..DATABASES)).unwrap(), &line);
}

fn in_memory(clock: &ManualClock) -> Keyspace {
    Keyspace::builder().databases(DATABASES).shards(2).clock(clock.clone()).without_threads().build().unwrap()
}

fn begin(keyspace: &Keyspace) -> Snapshot {
    Snapshot::begin(keyspace.engine(), &mut keyspace.engine().lock(&Claim::exclusive()), Dead::Drop).unwrap()
}

/// Does something whenever the snapshot's writer hands it bytes.
struct Meddler<F>(Vec<u8>, F);

impl<F: FnMut()> Write for Meddler<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1();
        self.0.write(&bytes[..bytes.len().min(64 << 10)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_snapshot_shows_its_instant_whatever_happens_while_it_is_written() {
    for seed in 0..3 {
        let (mut random, clock) = (fastrand::Rng::with_seed(seed), ManualClock::new());
        let keyspace = in_memory(&clock);
        for round in 0..3 {
            let db = keyspace.db(round).unwrap();
            (0..4000).for_each(|key| db.set(key.to_string(), [b'v'; 150]).unwrap());
            (0..500).for_each(|_| change_at_random(&keyspace, &mut random, 4000));
            if round == 1 {
                // One that is given up must leave nothing owed.
                drop(begin(&keyspace));
            }
            clock.advance(Duration::from_millis(100));
            let (snapshot, then) = (begin(&keyspace), ManualClock::new());
            then.set(clock.now());
            let expected = contents(&keyspace);
            let mut sink = Meddler(Vec::new(), || {
                clock.advance(Duration::from_millis(20));
                (0..150).for_each(|_| change_at_random(&keyspace, &mut random, 4000));
                // New keys split segments, and tidying moves entries.
                (0..300).for_each(|_| db.set(format!("new{}", random.u32(..)), "").unwrap());
                keyspace.sweep(Duration::from_micros(200)).unwrap();
            });
            snapshot.write(&mut sink, RdbFormat::Redis7, &Progress::default()).unwrap();

            let copy = in_memory(&then);
            let loaded = load(copy.engine(), &sink.0[..], Dead::Keep, &Progress::default()).unwrap();
            assert_eq!(loaded.keys, expected.len() as u64, "seed {seed}: dead keys are left out");
            copy.engine().lock(&Claim::exclusive()).install(loaded.tables);
            assert!(contents(&copy) == expected, "seed {seed}, round {round}");
        }
    }
}

#[test]
fn writers_that_outrun_a_snapshot_are_asked_to_wait_until_it_catches_up() {
    let keyspace = in_memory(&ManualClock::new());
    let (db, is_behind) =
        (keyspace.db(0).unwrap(), || keyspace.engine().modes().contains(Modes::CAPTURE_BEHIND));
    let fill = |keys: std::ops::Range<u32>| keys.for_each(|key| db.set(key.to_string(), [0; 3000]).unwrap());
    fill(0..2000);
    let snapshot = begin(&keyspace);
    fill(0..1000);
    assert!(!is_behind());
    fill(1000..2000);
    assert!(is_behind());
    snapshot.write(io::sink(), RdbFormat::Redis7, &Progress::default()).unwrap();
    assert!(!is_behind());
}

fn always() -> Storage {
    Storage::log("/data").fsync(AppendFsync::Always)
}

fn open_at(disk: &LossyDisk, storage: Storage, clock: &ManualClock) -> Result<Keyspace, BuildError> {
    let builder = Keyspace::builder().databases(DATABASES).shards(2).clock(clock.clone()).without_threads();
    builder.storage_on(Arc::new(disk.clone()), storage).build()
}

fn open(disk: &LossyDisk, storage: Storage) -> Db {
    open_at(disk, storage, &ManualClock::new()).unwrap().db(0).unwrap()
}

fn cut_power(disk: &LossyDisk) -> LossyDisk {
    disk.after_power_cut(&mut fastrand::Rng::with_seed(0))
}

fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "the condition never held");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Adds one to two counters at once, and returns the new count.
fn count(db: &Db) -> crate::Result<i64> {
    db.transaction(&["a", "b"], |txn| txn.increment("a", 1).and_then(|_| txn.increment("b", 1)))
}

fn counted(db: &Db) -> i64 {
    let [a, b] =
        ["a", "b"].map(|key| db.get(key).unwrap().map_or(0, |text| crate::text::parse_i64(&text).unwrap()));
    assert_eq!(a, b, "a transaction was torn");
    a
}

#[test]
fn a_power_cut_at_any_step_of_logging_rewriting_or_recovering_loses_no_acknowledged_write() {
    for seed in 0..120 {
        println!("seed {seed}");
        let (mut random, mut disk, mut acknowledged) =
            (fastrand::Rng::with_seed(seed), LossyDisk::default(), 0);
        for _life in 0..3 {
            disk.state().changes_left = Some(random.usize(..100));
            let Ok(keyspace) = open_at(&disk, always(), &ManualClock::new()) else {
                disk = disk.after_power_cut(&mut random);
                continue;
            };
            let db = keyspace.db(0).unwrap();
            assert!(counted(&db) >= acknowledged);
            while let Ok(count) = count(&db) {
                acknowledged = count;
                if random.u8(..4) == 0 {
                    keyspace.store().update(|state| state.rewrite.is_scheduled = true);
                }
            }
            disk = disk.after_power_cut(&mut random);
        }
        assert!(counted(&open(&disk, always())) >= acknowledged);
    }
}

#[test]
fn a_power_cut_at_any_step_of_a_save_leaves_the_old_snapshot_or_the_new() {
    for seed in 0..40 {
        let disk = LossyDisk::default();
        let db = open(&disk, Storage::snapshots("/data"));
        count(&db).and_then(|_| db.keyspace().save()).and_then(|()| count(&db)).unwrap();
        disk.state().changes_left = Some(seed as usize % 10);
        let least = if db.keyspace().save().is_ok() { 2 } else { 1 };
        let disk = disk.after_power_cut(&mut fastrand::Rng::with_seed(seed));
        assert!(counted(&open(&disk, Storage::snapshots("/data"))) >= least, "seed {seed}");
    }
}

#[test]
fn a_replayed_log_gives_the_same_keys_through_expiry_rewrites_and_steps_of_the_clock() {
    for seed in 0..10 {
        let (mut random, disk, clock) =
            (fastrand::Rng::with_seed(seed), LossyDisk::default(), ManualClock::new());
        let keyspace = open_at(&disk, Storage::log("/data"), &clock).unwrap();
        let db = keyspace.db(0).unwrap();
        for step in 0..600 {
            change_at_random(&keyspace, &mut random, 12);
            let _ = db.increment(random.usize(..12).to_string(), 1);
            clock.advance(Duration::from_millis(random.u64(..20)));
            match step % 250 {
                100 => keyspace.store().update(|state| state.rewrite.is_scheduled = true),
                200 => rewrite(&keyspace),
                _ => {}
            }
            if step % 50 == 0 {
                clock.set(clock.now() - Duration::from_millis(random.u64(..500)));
            }
        }
        keyspace.sync().unwrap();
        let disk = cut_power(&disk);
        clock.advance(Duration::from_millis(random.u64(..300)));
        assert!(
            contents(&open_at(&disk, Storage::log("/data"), &clock).unwrap()) == contents(&keyspace),
            "seed {seed}"
        );
    }
}

#[test]
fn nothing_expires_during_a_replay_and_nothing_dead_is_seen_after_it() {
    let (disk, clock) = (LossyDisk::default(), ManualClock::new());
    let db = open_at(&disk, always(), &clock).unwrap().db(0).unwrap();
    run(&db, "SET rescued 1 PX 100").and_then(|_| run(&db, "SET doomed 1 PX 100")).unwrap();
    rewrite(db.keyspace());
    run(&db, "PERSIST rescued").and_then(|_| run(&db, "INCR doomed")).unwrap();

    clock.advance(Duration::from_secs(1));
    let db = open_at(&cut_power(&disk), always(), &clock).unwrap().db(0).unwrap();
    assert_eq!(db.get("rescued").unwrap().unwrap(), "1");
    assert!(db.get("doomed").unwrap().is_none());
}

fn rewrite(keyspace: &Keyspace) {
    let ended = keyspace.store().update(|state| {
        state.rewrite.is_scheduled = true;
        state.rewrite.ended
    });
    eventually(|| keyspace.store().state.lock().rewrite.ended > ended);
}

#[test]
fn a_clock_that_steps_back_after_a_rewrite_revives_nothing_that_the_log_lacks() {
    let later_writes = ["APPEND key more", "RENAME key other", "HINCRBY some dead 1", "COPY all other"];
    for (line, is_paused) in later_writes.into_iter().flat_map(|line| [(line, false), (line, true)]) {
        let (disk, clock) = (LossyDisk::default(), ManualClock::new());
        let (db, start) = (open_at(&disk, always(), &clock).unwrap().db(0).unwrap(), clock.now());
        run(&db, "SET key old PX 100").and_then(|_| run(&db, "HSET some live 1")).unwrap();
        run(&db, "HSETEX some PX 100 FIELDS 1 dead 5").unwrap();
        run(&db, "HSETEX all PX 100 FIELDS 1 dead 5").unwrap();
        clock.advance(Duration::from_millis(200));
        db.keyspace().engine().switch(Modes::PAUSED, is_paused);
        rewrite(db.keyspace());
        db.keyspace().engine().switch(Modes::PAUSED, false);
        clock.set(start);
        let _ = run(&db, line);

        let replayed = open_at(&cut_power(&disk), always(), &clock).unwrap();
        assert_eq!(contents(&replayed), contents(db.keyspace()), "{line}");
        assert_eq!(replayed.store().state.lock().loaded_keys.0, if is_paused { 3 } else { 1 });
    }
}

#[test]
fn a_full_disk_refuses_writes_and_serves_reads_until_there_is_room() {
    for fsync in [AppendFsync::Always, AppendFsync::EverySecond] {
        let disk = LossyDisk::default();
        let db = open(&disk, always().fsync(fsync));
        count(&db).unwrap();
        disk.state().room = Some(10);
        assert!(matches!(count(&db), Err(Error::Storage(_))));
        assert!(matches!(db.set("refused", ""), Err(Error::Storage(_))));
        assert!(db.get("refused").unwrap().is_none());

        disk.state().room = None;
        eventually(|| count(&db).is_ok());
        db.keyspace().sync().unwrap();
        assert_eq!(counted(&open(&cut_power(&disk), always())), counted(&db));
    }
}

#[test]
fn after_a_failed_sync_writes_are_refused_until_the_log_is_made_anew() {
    let disk = LossyDisk::default();
    let db = open(&disk, always());
    disk.state().syncs_fail = true;
    assert!(count(&db).is_err() && count(&db).is_err() && db.keyspace().sync().is_err());
    disk.state().syncs_fail = false;
    eventually(|| count(&db).is_ok());
    assert_eq!(counted(&open(&cut_power(&disk), always())), counted(&db));
}

#[test]
fn writers_that_wait_together_share_a_sync() {
    let disk = LossyDisk::default();
    let db = open(&disk, always());
    let before = disk.state().file_syncs;
    std::thread::scope(|scope| {
        let stalled_disk = disk.state();
        for key in 0..8 {
            let db = &db;
            scope.spawn(move || db.set(key.to_string(), "").unwrap());
        }
        eventually(|| db.len().unwrap() == 8);
        drop(stalled_disk);
    });
    assert!(disk.state().file_syncs - before <= 2);
}

#[test]
fn everysec_syncs_by_itself_and_a_grown_log_is_rewritten() {
    let disk = LossyDisk::default();
    let db = open(&disk, Storage { rewrite_min_bytes: 10_000, ..Storage::log("/data") });
    let before = disk.state().file_syncs;
    count(&db).unwrap();
    eventually(|| disk.state().file_syncs > before);
    (0..200).for_each(|_| drop(count(&db)));
    eventually(|| db.keyspace().store().appender.total_bytes() < 10_000);
}

#[test]
fn a_keyspace_is_saved_when_dropped_and_turning_the_log_on_keeps_its_data() {
    let disk = LossyDisk::default();
    let db = open(&disk, Storage::snapshots("/data"));
    count(&db).unwrap();
    let second = open_at(&disk, always(), &ManualClock::new());
    assert!(matches!(second, Err(BuildError::Storage(StorageError::FolderInUse { .. }))));
    drop(db);
    assert_eq!(count(&open(&disk, always())), Ok(2));
    assert_eq!(counted(&open(&disk, always())), 2);
}

#[test]
fn a_thread_that_writes_to_two_keyspaces_waits_for_each() {
    let disks = [LossyDisk::default(), LossyDisk::default()];
    let dbs = disks.each_ref().map(|disk| open(disk, always()));
    for (db, disk) in dbs.iter().zip(&disks) {
        count(db).unwrap();
        assert_eq!(counted(&open(&cut_power(disk), always())), 1);
    }
}

#[cfg(feature = "server")]
#[test]
fn a_mutated_log_or_manifest_is_refused_untouched_or_loads_the_same_each_time() {
    let bytes_of = |disk: &LossyDisk, path: &std::path::Path| {
        let mut bytes = Vec::new();
        io::copy(&mut disk.read(path).unwrap().unwrap().bytes, &mut bytes).unwrap();
        bytes
    };
    let clock = ManualClock::new();
    for mut random in crate::fuzzing::rounds(300) {
        let disk = LossyDisk::default();
        let keyspace = open_at(&disk, Storage::log("/data"), &clock).unwrap();
        for _ in 0..4 {
            change_at_random(&keyspace, &mut random, 4);
            count(&keyspace.db(0).unwrap()).unwrap();
        }
        drop(keyspace);
        let ending = if random.u8(..4) == 0 { "manifest" } else { "1.incr.aof" };
        let path = always().log_folder().join(format!("appendonly.aof.{ending}"));
        let mut bytes = bytes_of(&disk, &path);
        crate::fuzzing::mutate(&mut bytes, &mut random);
        let file = disk.append_to(&path).unwrap();
        file.truncate(0).and_then(|()| file.append(&bytes)).unwrap();

        let load = || open_at(&disk, always(), &clock).map(|keyspace| contents(&keyspace));
        match load() {
            Ok(loaded) => assert_eq!(load().unwrap(), loaded),
            Err(error) => {
                assert!(error.to_string().contains("/data/appendonlydir/"), "{error}");
                assert_eq!(bytes_of(&disk, &path), bytes);
            }
        }
    }
}
