//! The library beside moka, dashmap, papaya and quick_cache; two sweepers beside one; every command family.
//!
//! `cargo bench --bench library` takes about four minutes. A filter makes it quicker: `-- families`,
//! `-- sweep` or `-- get/2000000keys/1threads`.

#[path = "../catalogue/mod.rs"]
mod catalogue;
mod families;
mod stores;
mod summary;
mod typed;

use std::cell::LazyCell;
use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use criterion::{Criterion, SamplingMode, Throughput};
use ebbtide::measure::keys::write_digits;
use ebbtide::{Keyspace, ManualClock};

use stores::{Boxed, DashMap, Ebbtide, Inline, Key, Layout, Moka, Papaya, QuickCache, Store, WithDeadlines};
use summary::{Case, Summary};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LARGE: usize = 2_000_000;
const SMALL: usize = 20_000;
const THREADS: [usize; 2] = [1, 2];
const SAMPLES: usize = 10;
/// The keys of one iteration, and of one batched read.
const BATCH: usize = 16;
const VALUE: &[u8; 32] = b"a value of just thirty-two bytes";
const TTL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Get,
    Set,
    Batch,
    Sweep,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Get => "get",
            Self::Set => "set",
            Self::Batch => "batch",
            Self::Sweep => "sweep",
        })
    }
}

fn key(number: usize) -> Key {
    let mut key = *b"key:000000000000";
    write_digits(&mut key[4..], number as u64);
    key
}

/// The keys that requests ask for, drawn beforehand so that drawing them is not timed.
fn requests(keys: usize) -> Vec<[Key; BATCH]> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..2 * LARGE / BATCH).map(|_| std::array::from_fn(|_| key(random.usize(..keys)))).collect()
}

/// The time that `threads` threads take for `iterations` batches each, starting at batch `first`.
fn time(
    requests: &[[Key; BATCH]],
    first: usize,
    threads: usize,
    iterations: usize,
    work: impl Fn(&[Key]) + Sync,
) -> Duration {
    let ready = Barrier::new(threads);
    let share = |thread: usize| {
        let (before, after) = requests.split_at((first + thread * requests.len() / threads) % requests.len());
        ready.wait();
        let start = Instant::now();
        after.iter().chain(before).cycle().take(iterations).for_each(|keys| work(keys));
        start.elapsed()
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    })
}

/// Measures one case. `run` performs that many iterations, of `operations` each, and returns their time.
fn measure(
    criterion: &mut Criterion,
    summary: &mut Summary,
    case: Case,
    operations: u64,
    mut run: impl FnMut(u64) -> Duration,
) {
    let name = case.to_string();
    let (group, store) = name.rsplit_once('/').unwrap();
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(operations));
    group.bench_function(store, |bencher| {
        // Fills the store, which would otherwise use up the warm-up and leave samples of a few cold reads.
        run(0);
        bencher.iter_custom(|iterations| {
            let time = run(iterations);
            summary.record(case, iterations * operations, time);
            time
        });
    });
}

fn operations<S: Store>(criterion: &mut Criterion, summary: &mut Summary, keys: usize) {
    // Filled on first use, so that what a filter leaves out costs nothing.
    let loaded = LazyCell::new(|| {
        let store = S::with_room_for(keys);
        (0..keys).for_each(|number| store.set(&key(number), VALUE, TTL));
        (store, requests(keys))
    });
    let mut first = 0;
    for operation in [Operation::Get, Operation::Batch, Operation::Set] {
        for threads in THREADS {
            let case = Case { store: S::NAME, operation, keys, threads };
            measure(criterion, summary, case, (threads * BATCH) as u64, |iterations| {
                let ((store, requests), iterations) = (&*loaded, iterations as usize);
                first += iterations;
                let from = first - iterations;
                match operation {
                    Operation::Get => time(requests, from, threads, iterations, |keys| {
                        keys.iter().for_each(|key| assert!(black_box(store.get(key)).is_some()));
                    }),
                    Operation::Batch => time(requests, from, threads, iterations, |keys| {
                        assert_eq!(store.get_many(keys), BATCH);
                    }),
                    _ => time(requests, from, threads, iterations, |keys| {
                        keys.iter().for_each(|key| store.set(key, VALUE, TTL));
                    }),
                }
            });
        }
    }
}

fn maps<L: Layout>(criterion: &mut Criterion, summary: &mut Summary, keys: usize) {
    operations::<WithDeadlines<DashMap<L>, L>>(criterion, summary, keys);
    operations::<WithDeadlines<Papaya<L>, L>>(criterion, summary, keys);
    operations::<WithDeadlines<QuickCache<L>, L>>(criterion, summary, keys);
}

/// The time that `sweepers` sweepers at full budget take to remove keys that are all due at once.
fn storm(sweepers: usize) -> Duration {
    const POLL_INTERVAL: Duration = Duration::from_micros(500);
    let clock = ManualClock::new();
    let keyspace =
        Keyspace::builder().expire_threads(sweepers).expire_budget(100).clock(clock.clone()).build().unwrap();
    let db = keyspace.db(0).unwrap();
    (0..LARGE).for_each(|number| db.set_with_ttl(key(number), VALUE, TTL).unwrap());
    clock.advance(2 * TTL);
    let wait_for_fewer_than = |keys| {
        while keyspace.stats().unwrap().keys >= keys {
            thread::sleep(POLL_INTERVAL);
        }
    };
    // The coordinator notices a step of the clock only at its next heartbeat.
    wait_for_fewer_than(LARGE);
    let start = Instant::now();
    wait_for_fewer_than(1);
    start.elapsed()
}

fn sweepers(criterion: &mut Criterion, summary: &mut Summary) {
    for threads in THREADS {
        let case = Case { store: Ebbtide::NAME, operation: Operation::Sweep, keys: LARGE, threads };
        measure(criterion, summary, case, LARGE as u64, |iterations| {
            (0..iterations).map(|_| storm(threads)).sum()
        });
    }
}

fn main() -> anyhow::Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(SAMPLES)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(700))
        .nresamples(2000)
        .configure_from_args();
    let mut summary = Summary::default();
    for keys in [LARGE, SMALL] {
        operations::<Ebbtide>(&mut criterion, &mut summary, keys);
        maps::<Boxed>(&mut criterion, &mut summary, keys);
        maps::<Inline>(&mut criterion, &mut summary, keys);
        operations::<Moka>(&mut criterion, &mut summary, keys);
    }
    sweepers(&mut criterion, &mut summary);
    summary.print();
    // `cargo test` does not pass `--bench`, and gets no timed runs.
    let arguments: Vec<_> = env::args().skip(1).collect();
    if arguments == ["--bench"] || arguments.iter().any(|argument| argument == "families") {
        families::by_collection_size()?;
        families::by_value_size()?;
    }
    Ok(())
}
