//! A thread for what no request sets off: measuring rates, evicting down to a lowered memory limit, and
//! having the allocator give memory back.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use crate::keyspace::Room;
use crate::server::allocator;
use crate::server::info::process::resident_bytes;
use crate::server::net::mailbox::Message;
use crate::server::state::Server;

const PERIOD: Duration = Duration::from_secs(1);
/// Between turns of eviction, so that requests keep most of the time.
const EVICTION_REST: Duration = Duration::from_micros(200);
/// How often the allocator is purged while writes evict.
const PURGE_PERIOD: Duration = Duration::from_millis(10);

pub(in crate::server) struct Chores {
    alarm: (Sender<()>, Receiver<()>),
    rates: Mutex<[f64; 3]>,
}

impl Default for Chores {
    fn default() -> Chores {
        Chores { alarm: bounded(1), rates: Mutex::default() }
    }
}

impl Chores {
    /// The thread ends with the server.
    pub(in crate::server) fn start(server: &Arc<Server>) -> io::Result<()> {
        server.engine.memory.pressure_alarm.get_or_init(|| server.observed.chores.alarm.0.clone());
        let (alarm, server) = (server.observed.chores.alarm.1.clone(), Arc::downgrade(server));
        let body = move || {
            let (mut sampled, mut totals, mut rest) = (Instant::now(), [0; 3], PERIOD);
            let mut trimmer = Trimmer::default();
            while let woken @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = alarm.recv_timeout(rest)
                && let Some(server) = server.upgrade()
            {
                if woken.is_ok() && rest != EVICTION_REST && server.config().maxmemory > 0 {
                    // The alarm stays full meanwhile, so that ringing it writes nothing.
                    thread::sleep(PURGE_PERIOD);
                    allocator::purge_under_pressure();
                }
                if sampled.elapsed() >= PERIOD {
                    totals = update_rates(&server, totals, sampled.elapsed());
                    sampled = Instant::now();
                    trimmer.consider(&server, totals[1] + totals[2]);
                    crate::server::replication::give_up_on_absent_replicas(&server);
                }
                rest = match server.engine.make_room_for_a_turn() {
                    Room::Pending => EVICTION_REST,
                    Room::Enough | Room::Full => PERIOD.saturating_sub(sampled.elapsed()),
                };
            }
        };
        thread::Builder::new().name("ebbtide-chores".into()).spawn(body).map(drop)
    }

    pub(super) fn wake(&self) {
        self.alarm.0.try_send(()).ok();
    }

    /// Commands, input bytes and output bytes in the last whole second.
    pub(in crate::server) fn rates(&self) -> [f64; 3] {
        *self.rates.lock()
    }
}

/// mimalloc gives freed memory back only while the thread that allocated it goes on allocating. So once keys
/// have gone, or a burst of traffic is over, each request thread is asked to look.
#[derive(Default)]
struct Trimmer {
    most_used: usize,
    traffic: u64,
    traffic_when_trimmed: u64,
    /// Compaction may go on freeing blocks for many seconds, so trimming goes on for as long as it pays.
    paid: bool,
}

impl Trimmer {
    fn consider(&mut self, server: &Server, traffic: u64) {
        const WORTH_IT_BYTES: usize = 1 << 20;
        /// Time for the request threads to hand in their empty pages.
        const HAND_IN: Duration = Duration::from_millis(20);
        let used = server.engine.memory.used();
        self.most_used = self.most_used.max(used);
        let shrunk = self.most_used - used > WORTH_IT_BYTES + self.most_used / 8;
        let is_much = |since: u64| traffic.abs_diff(since) > WORTH_IT_BYTES as u64;
        if self.paid || shrunk || is_much(self.traffic_when_trimmed) && !is_much(self.traffic) {
            let resident = resident_bytes();
            server.mailboxes.get().into_iter().flatten().for_each(|mailbox| mailbox.send(Message::Trim));
            thread::sleep(HAND_IN);
            mimalloc::collect(true);
            self.paid = resident > resident_bytes() + WORTH_IT_BYTES + used / 64;
            (self.most_used, self.traffic_when_trimmed) = (used, traffic);
        }
        self.traffic = traffic;
    }
}

/// Returns the new totals.
fn update_rates(server: &Server, old: [u64; 3], elapsed: Duration) -> [u64; 3] {
    let counters = &server.observed.counters;
    let new = [counters.calls(), counters.sum(|own| &own.input_bytes), counters.sum(|own| &own.output_bytes)];
    *server.observed.chores.rates.lock() =
        std::array::from_fn(|index| new[index].saturating_sub(old[index]) as f64 / elapsed.as_secs_f64());
    new
}
