//! Limits on what one connection may hold, and on how long it may stay silent.

use std::time::{Duration, Instant};

use super::buffered::Share;
use super::worker::Worker;
use crate::config::{BufferLimit, Config};
use crate::server::audience::tracking::Mode;
use crate::server::dispatch::pipeline::Stop;
use crate::server::flags::SessionFlags;
use crate::server::session::Session;

/// With this much output waiting, a client's requests wait too. Its input is still read, since a client may
/// send a whole pipeline before it reads any reply.
const OUTPUT_PAUSE_BYTES: usize = 8 << 20;
/// Once all clients together hold this much, each is paused far sooner.
const CROWDED_BYTES: usize = 64 << 20;
const CROWDED_PAUSE_BYTES: usize = 64 << 10;
/// Before authentication. The longest request that the parser then takes fits in it.
const STRANGER_INPUT_BYTES: usize = 192 << 10;
const STRANGER_OUTPUT: BufferLimit = BufferLimit { hard_bytes: 16 << 10, soft_bytes: 0, soft_seconds: 0 };

#[derive(Clone, Copy, PartialEq)]
pub(in crate::server) enum Class {
    Normal,
    /// It is sent what it did not ask for, and need never speak.
    Listener,
    Replica,
}

pub(super) fn class_of(session: &Session) -> Class {
    let hears_broadcasts = session.tracker.as_ref().is_some_and(|tracker| tracker.mode == Mode::Broadcast);
    if session.flags.contains(SessionFlags::REPLICA) {
        Class::Replica
    } else if session.trace.is_monitor || hears_broadcasts || session.flags.contains(SessionFlags::SUBSCRIBED)
    {
        Class::Listener
    } else {
        Class::Normal
    }
}

fn output_limit(config: &Config, session: &Session) -> BufferLimit {
    let limits = &config.client_output_buffer_limit;
    match class_of(session) {
        _ if !session.is_authenticated() => STRANGER_OUTPUT,
        Class::Normal => limits.normal,
        Class::Listener => limits.pubsub,
        Class::Replica => limits.replica,
    }
}

/// The waiting output at which a client's requests wait too. A configured limit must stay within reach.
pub(super) fn output_pause_bytes(worker: &Worker, session: &Session) -> usize {
    // Its acknowledgements must be heard however far behind it is.
    if class_of(session) == Class::Replica {
        return usize::MAX;
    }
    let BufferLimit { hard_bytes, soft_bytes, .. } = worker.config().client_output_buffer_limit.normal;
    let limit = if hard_bytes > 0 { hard_bytes } else { soft_bytes };
    let pause =
        if worker.server.buffered.bytes() > CROWDED_BYTES { CROWDED_PAUSE_BYTES } else { OUTPUT_PAUSE_BYTES };
    pause.max(limit.saturating_mul(2).try_into().unwrap_or(usize::MAX))
}

/// A reply past the hard output limit would close its connection, so it need not be finished either.
pub(in crate::server) fn max_reply_bytes(config: &Config) -> usize {
    let hard_bytes = usize::try_from(config.client_output_buffer_limit.normal.hard_bytes).ok();
    hard_bytes.filter(|&bytes| bytes > 0).unwrap_or(usize::MAX).min(config.max_reply_size)
}

/// Closes the connection if it was the hard output limit that cut its reply.
#[cold]
pub(in crate::server) fn closes_for_cut_reply(worker: &Worker, session: &mut Session) -> bool {
    let config = worker.config();
    if max_reply_bytes(&config) < config.max_reply_size {
        count_output_close(worker, session);
        session.client.kill();
        session.closing = true;
    }
    session.closing
}

pub(super) fn count_output_close(worker: &Worker, session: &Session) {
    let (client, address) = (session.client.id, &session.client.peer);
    worker.meter.counters.output_limit_closes.add(1);
    tracing::warn!(client, %address, "Closing a client past client-output-buffer-limit");
}

/// A connection after its turn.
pub(in crate::server) struct Load {
    pub(super) received: usize,
    pub(in crate::server) sent: usize,
    /// What is left waiting.
    pub(in crate::server) input_bytes: usize,
    pub(in crate::server) output_bytes: usize,
    pub(in crate::server) stop: Stop,
}

pub(in crate::server) enum Verdict {
    /// Look again at this time, even if nothing happens.
    Keep(Option<Instant>),
    Close,
}

/// Reads the clock only while `timeout` is set or a soft limit is exceeded.
#[derive(Default)]
pub(in crate::server) struct Watchdog {
    idle_since: Option<Instant>,
    above_soft_since: Option<Instant>,
    share: Option<Share>,
}

impl Watchdog {
    /// Counts a turn's traffic, and holds the connection to its limits.
    #[inline]
    pub(in crate::server) fn check(&mut self, worker: &Worker, session: &Session, load: Load) -> Verdict {
        let (config, counters) = (&*worker.config(), &worker.meter.counters);
        counters.input_bytes.add(load.received as u64);
        counters.output_bytes.add(load.sent as u64);
        if load.input_bytes == 0 && load.output_bytes == 0 && config.timeout == 0 {
            *self = Watchdog::default();
            return Verdict::Keep(None);
        }
        let input_limit =
            if session.is_authenticated() { config.client_query_buffer_limit } else { STRANGER_INPUT_BYTES };
        let output_ends = self.output_deadline(output_limit(config, session), load.output_bytes as u64);
        let idle_ends = self.idle_deadline(config, session, &load);
        let is_evicted = self.hold(worker, config, session, load.input_bytes + load.output_bytes);
        let has_come =
            |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= Instant::now());
        let (client, address) = (session.client.id, &session.client.peer);
        if load.input_bytes > input_limit {
            counters.query_limit_closes.add(1);
            tracing::warn!(client, %address, "Closing a client past client-query-buffer-limit");
        } else if has_come(output_ends) {
            count_output_close(worker, session);
        } else if is_evicted {
            counters.evicted_clients.add(1);
            tracing::warn!(client, %address, "Closing a client past maxmemory-clients");
        } else if has_come(idle_ends) {
            tracing::debug!(client, %address, "Closing an idle client");
        } else {
            return Verdict::Keep(output_ends.into_iter().chain(idle_ends).min());
        }
        Verdict::Close
    }

    /// Returns whether the connection must go, to keep all of them within `maxmemory-clients`.
    fn hold(&mut self, worker: &Worker, config: &Config, session: &Session, bytes: usize) -> bool {
        if bytes == 0 || class_of(session) == Class::Replica {
            self.share = None;
            return false;
        }
        let share = self.share.get_or_insert_with(|| Share::new(&worker.server.buffered));
        share.set(bytes);
        let limit = config.maxmemory_clients.bytes(config.maxmemory) as usize;
        limit > 0 && share.is_to_blame(limit) && !session.client.profile.lock().no_evict
    }

    fn output_deadline(&mut self, limit: BufferLimit, bytes: u64) -> Option<Instant> {
        if (1..=bytes).contains(&limit.hard_bytes) {
            return Some(Instant::now());
        }
        if !(1..=bytes).contains(&limit.soft_bytes) {
            self.above_soft_since = None;
            return None;
        }
        self.above_soft_since
            .get_or_insert_with(Instant::now)
            .checked_add(Duration::from_secs(limit.soft_seconds))
    }

    fn idle_deadline(&mut self, config: &Config, session: &Session, load: &Load) -> Option<Instant> {
        let is_exempt =
            config.timeout == 0 || class_of(session) != Class::Normal || matches!(load.stop, Stop::Parked(_));
        if is_exempt || load.received + load.sent > 0 {
            self.idle_since = None;
        }
        (!is_exempt)
            .then(|| *self.idle_since.get_or_insert_with(Instant::now) + Duration::from_secs(config.timeout))
    }
}
