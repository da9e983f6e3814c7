//! The coordinator: it sleeps until the earliest deadline, sweeps a little itself, and hands a backlog to the
//! pool of sweepers.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::sweep::Sweeper;
use crate::keyspace::{Deadline, Engine, Tick, UnixMs};

/// The longest sleep, since the wall clock may step; also how often memory is tidied.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// Work that takes longer than this is a backlog.
const ALONE: Duration = Duration::from_micros(500);
/// The pool sweeps this long before the coordinator looks at its settings again.
const CYCLE: Duration = Duration::from_millis(25);
/// Short, since keys that fall due meanwhile wait for it.
const TIDY_TURN: Duration = Duration::from_micros(400);
/// Compaction goes on even under a backlog that never ends.
const TIDY_TURN_UNDER_BACKLOG: Duration = Duration::from_millis(2);

/// What the shards tell the coordinator, and its settings, which may change while it runs.
pub(crate) struct Schedule {
    /// A lower bound on each shard's deadlines, written under that shard's lock.
    due: Box<[AtomicU64]>,
    overruns: Box<[AtomicU64]>,
    cycles_overrun: AtomicU64,
    /// A deadline before this must wake the coordinator. Zero while it is awake.
    asleep_for: CachePadded<AtomicU64>,
    woken: CachePadded<Mutex<bool>>,
    alarm: CachePadded<Condvar>,
    stopping: AtomicBool,
    enabled: AtomicBool,
    sweepers: AtomicUsize,
    budget_percent: AtomicU8,
}

impl Schedule {
    pub(in crate::keyspace) fn new(shards: usize) -> Schedule {
        Schedule {
            due: (0..shards).map(|_| AtomicU64::new(Deadline::NEVER.to_bits())).collect(),
            overruns: (0..shards).map(|_| AtomicU64::new(0)).collect(),
            cycles_overrun: AtomicU64::new(0),
            asleep_for: CachePadded::default(),
            woken: CachePadded::default(),
            alarm: CachePadded::default(),
            stopping: AtomicBool::new(false),
            enabled: AtomicBool::new(true),
            sweepers: AtomicUsize::new(1),
            budget_percent: AtomicU8::new(100),
        }
    }

    /// Off leaves only lazy expiry.
    pub(crate) fn set_enabled(&self, enabled: bool) {
        self.enabled.store(enabled, SeqCst);
        self.wake();
    }

    pub(crate) fn sweepers(&self) -> usize {
        self.sweepers.load(Relaxed)
    }

    pub(crate) fn set_sweepers(&self, sweepers: usize) {
        self.sweepers.store(sweepers.max(1), Relaxed);
        self.wake();
    }

    pub(crate) fn set_budget_percent(&self, percent: u8) {
        self.budget_percent.store(percent.clamp(1, 100), Relaxed);
    }

    pub(in crate::keyspace) fn due(&self, shard: usize) -> Deadline {
        Deadline::from_bits(self.due[shard].load(SeqCst))
    }

    /// The shard with the earliest bound.
    pub(in crate::keyspace) fn most_due(&self) -> (usize, Deadline) {
        (0..self.due.len())
            .map(|shard| (shard, self.due(shard)))
            .min_by_key(|&(_, due)| due)
            .expect("there are shards")
    }

    pub(in crate::keyspace) fn earliest(&self) -> Deadline {
        self.most_due().1
    }

    /// The store and the load pair with those in `sleep`, in the other order, so one side sees the other.
    pub(in crate::keyspace) fn publish(&self, shard: usize, due: Deadline) {
        self.due[shard].store(due.to_bits(), SeqCst);
        // The first to find it asleep wakes it for all.
        if due.to_bits() < self.asleep_for.load(SeqCst) && self.asleep_for.swap(0, SeqCst) != 0 {
            self.wake();
        }
    }

    pub(in crate::keyspace) fn wake(&self) {
        *self.woken.lock() = true;
        self.alarm.notify_one();
    }

    pub(in crate::keyspace) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.wake();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub(super) fn count_overruns(&self, now: UnixMs) {
        self.cycles_overrun.fetch_add(1, Relaxed);
        for (shard, overruns) in self.overruns.iter().enumerate() {
            overruns.fetch_add(self.due(shard).has_passed(now).into(), Relaxed);
        }
    }

    /// Of one shard, or of all.
    pub(in crate::keyspace) fn overruns(&self, shard: Option<usize>) -> &AtomicU64 {
        shard.map_or(&self.cycles_overrun, |shard| &self.overruns[shard])
    }

    /// Sleeps until a key is dead, or for `longest`. Returns how much later than planned it woke.
    fn sleep(&self, engine: &Engine, sweeping: bool, longest: Duration) -> Duration {
        let mut planned = longest;
        if sweeping {
            let horizon = Deadline::at(engine.now().saturating_add(longest.as_millis() as i64 + 1));
            self.asleep_for.store(horizon.to_bits(), SeqCst);
            let earliest = self.earliest().min(horizon);
            self.asleep_for.store(earliest.to_bits(), SeqCst);
            planned =
                planned.min(engine.clock.until(earliest.unix_ms().unwrap_or_default().saturating_add(1)));
        }
        let start = Tick::now();
        let mut woken = self.woken.lock();
        if !*woken {
            self.alarm.wait_for(&mut woken, planned);
        }
        *woken = false;
        self.asleep_for.store(0, SeqCst);
        start.elapsed().saturating_sub(planned)
    }
}

/// The sweepers. Each has a fixed run of shards as its home.
struct Pool {
    threads: Option<ThreadPool>,
    sweepers: Vec<Mutex<Sweeper>>,
}

impl Pool {
    fn new(size: usize) -> Pool {
        let builder =
            ThreadPoolBuilder::new().num_threads(size).thread_name(|index| format!("ebbtide-sweep{index}"));
        let threads =
            builder.build().inspect_err(|error| tracing::error!(%error, "the coordinator sweeps alone"));
        Pool { threads: threads.ok(), sweepers: (0..size).map(|_| Mutex::default()).collect() }
    }

    /// Returns whether nothing that is due is left.
    fn cycle(&self, engine: &Engine, budget_percent: u8) -> bool {
        let sweep = |index: usize| {
            let border = |index: usize| index * engine.shards() / self.sweepers.len();
            let mut sweeper = self.sweepers[index].lock();
            sweeper.budget_percent = Some(budget_percent);
            sweeper.sweep(engine, border(index)..border(index + 1), CYCLE).finished
        };
        match &self.threads {
            Some(threads) => threads.broadcast(|context| sweep(context.index())).contains(&true),
            None => sweep(0),
        }
    }
}

/// The body of the coordinator's thread.
pub(in crate::keyspace) fn run(engine: &Engine) {
    let schedule = &engine.schedule;
    let mut pool = Pool::new(schedule.sweepers());
    let mut own = Sweeper::default();
    let (mut last_tidy, mut untidy, mut backlog) = (Tick::now(), false, false);
    while !schedule.is_stopping() {
        if pool.sweepers.len() != schedule.sweepers() {
            pool = Pool::new(schedule.sweepers());
        }
        let budget_percent = schedule.budget_percent.load(Relaxed);
        own.budget_percent = Some(budget_percent);
        let may_sweep = || schedule.enabled.load(SeqCst) && engine.may_sweep();

        backlog = may_sweep() && (backlog || !own.sweep(engine, 0..engine.shards(), ALONE).finished);
        if backlog && pool.cycle(engine, budget_percent) {
            backlog = false;
        } else if backlog {
            schedule.count_overruns(engine.now());
        }
        if last_tidy.elapsed() >= HEARTBEAT || untidy && !backlog {
            untidy = !own.tidy(engine, if backlog { TIDY_TURN_UNDER_BACKLOG } else { TIDY_TURN });
            last_tidy = Tick::now();
        }
        if !backlog && !untidy {
            let waits_for_listener = engine.listener.as_ref().is_some_and(|listener| listener.is_behind());
            let longest =
                if waits_for_listener { ALONE } else { HEARTBEAT.saturating_sub(last_tidy.elapsed()) };
            own.rested(schedule.sleep(engine, may_sweep(), longest));
        }
    }
}
