//! Many threads commit while another merges, and the stream is compared with what really happened.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use parking_lot::Mutex;

use super::*;
use crate::keyspace::Claim;
use crate::persistence::Progress;
use crate::persistence::replay::replay;
use crate::{Keyspace, Response};

const THREADS: u64 = 4;
const DATABASES: usize = 2;

fn keyspace() -> Keyspace {
    Keyspace::builder().databases(DATABASES).shards(4).without_threads().build().unwrap()
}

fn run(keyspace: &Keyspace, db: usize, line: &str) -> Option<Response> {
    keyspace.db(db).unwrap().call(&Vec::from_iter(line.split(' '))).ok()
}

/// Runs `work` on several threads, and returns the stream in the pieces that merges gave.
fn record(counter: fn() -> Stamp, work: impl Fn(&Keyspace, &Log, u64) + Sync) -> (Keyspace, Vec<Vec<u8>>) {
    let (keyspace, log) = (keyspace(), Arc::new(Log::with_counter(counter)));
    keyspace.engine().set_journal(log.clone());
    log.cut(&mut keyspace.engine().lock(&Claim::exclusive()), true);
    let (is_done, mut pieces) = (AtomicBool::new(false), Vec::new());
    let mut drain = || {
        let (end, mut piece) = (log.end(), Vec::new());
        assert!(log.drain_into(&mut piece) >= end, "a merge left a commit behind");
        pieces.push(piece);
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                drain();
                thread::sleep(std::time::Duration::from_micros(fastrand::u64(..3000)));
            }
        });
        let (work, keyspace, log) = (&work, &keyspace, &*log);
        let writers = Vec::from_iter((0..THREADS).map(|seed| scope.spawn(move || work(keyspace, log, seed))));
        let outcomes = Vec::from_iter(writers.into_iter().map(|writer| writer.join()));
        is_done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    drain();
    (keyspace, pieces)
}

fn replayed(stream: &[u8]) -> Keyspace {
    let copy = keyspace();
    let ending = replay(copy.engine(), "log".as_ref(), stream, 0, &Progress::default()).unwrap();
    assert!(ending.torn.is_none());
    copy
}

/// Counters that tell nothing or lie: the order of what shares a key must not depend on them.
const BAD_COUNTERS: [fn() -> Stamp; 2] = [|| 0, || fastrand::u64(..1 << 40)];

#[test]
fn writes_that_depend_on_each_other_replay_alike_whatever_the_counter_says() {
    for counter in BAD_COUNTERS {
        let (keyspace, pieces) = record(counter, |keyspace, log, seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for step in 0..1500 {
                let (key, other) = (random.u8(..6), random.u8(..6));
                let line = match random.u8(..20) {
                    0 => "SWAPDB 0 1".into(),
                    1 => format!("MOVE {key} 1"),
                    2..6 => format!("LMOVE {key} {other} LEFT RIGHT"),
                    6 => format!("RENAME {key} {other}:{seed}:{step}"),
                    _ => format!("RPUSH {key} {seed}:{step}"),
                };
                run(keyspace, random.usize(..DATABASES), &line);
                match random.u8(..200) {
                    0 => log.merge(),
                    1..20 => thread::yield_now(),
                    _ => {}
                }
            }
        });
        let copy = replayed(&pieces.concat());
        for db in 0..DATABASES {
            assert_eq!(run(&copy, db, "DBSIZE"), run(&keyspace, db, "DBSIZE"));
            for key in keyspace.db(db).unwrap().scan(crate::Cursor::START, usize::MAX).unwrap().0 {
                let line = format!("LRANGE {} 0 -1", str::from_utf8(&key).unwrap());
                assert_eq!(run(&copy, db, &line), run(&keyspace, db, &line), "{line}");
            }
        }
    }
}

/// The numbers that were set, in the stream's order.
fn numbers(stream: &[u8]) -> Vec<u64> {
    str::from_utf8(stream).unwrap().lines().filter_map(|line| line.strip_prefix('n')?.parse().ok()).collect()
}

#[test]
fn a_threads_writes_keep_their_order_across_shards_whatever_the_counter_says() {
    const STEPS: u64 = 2000;
    for counter in BAD_COUNTERS {
        let (_, pieces) = record(counter, |keyspace, _, seed| {
            for step in 0..STEPS {
                run(keyspace, 0, &format!("SET {step} n{}", step * THREADS + seed));
            }
        });
        let numbers = numbers(&pieces.concat());
        for seed in 0..THREADS {
            let own = numbers.iter().filter(|&number| number % THREADS == seed);
            assert!(own.map(|number| number / THREADS).eq(0..STEPS));
        }
    }
}

#[test]
fn writes_that_share_nothing_are_in_the_order_in_which_they_happened() {
    const STEPS: u64 = 1000;
    /// Like the cycle counter, it runs faster than commits follow each other.
    static TIME: AtomicU64 = AtomicU64::new(0);
    let turn = Mutex::new(0);
    let (_, pieces) = record(
        || TIME.load(SeqCst),
        |keyspace, _, seed| {
            for _ in 0..STEPS {
                let mut number = turn.lock();
                TIME.fetch_add(100, SeqCst);
                run(keyspace, seed as usize % DATABASES, &format!("SET {number} n{number}"));
                *number += 1;
                parking_lot::MutexGuard::unlock_fair(number);
            }
        },
    );
    assert!(numbers(&pieces.concat()).into_iter().eq(0..THREADS * STEPS));
}

#[test]
fn a_lane_that_nobody_merges_stays_short() {
    let (keyspace, log) = (keyspace(), Arc::new(Log::default()));
    keyspace.engine().set_journal(log.clone());
    log.cut(&mut keyspace.engine().lock(&Claim::exclusive()), true);
    let value = vec![b'v'; LANE_BYTES / 10];
    (0..50).for_each(|_| keyspace.db(0).unwrap().set("key", &value).unwrap());
    assert!(log.stream.lock().pending.len() >= 40 * value.len());
}
