//! Statistics, for the whole keyspace and for each shard.

pub(super) mod histogram;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::changes::Finder;
use super::{Engine, FeedStats, Histogram, UnixMs};

/// How long after their deadlines keys were removed. Exact to 7 ms, then within a quarter.
///
/// A key lives through the millisecond of its deadline, so the least lag is 1 ms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LagHistogram(Histogram);

impl LagHistogram {
    /// The greatest lag that each bucket takes and its count, from the least lag up, leaving out empty ones.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.0.buckets().map(|(lag_ms, count)| (Duration::from_millis(lag_ms), count))
    }

    /// How many removals it holds.
    pub fn count(&self) -> u64 {
        self.0.count()
    }

    /// A lag that the share `quantile` (0 to 1) of removals did not exceed. Zero if there were none.
    pub fn quantile(&self, quantile: f64) -> Duration {
        Duration::from_millis(self.0.quantile(quantile))
    }
}

/// How expiry is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExpiryStats {
    /// Keys that an access found dead, or gave a deadline in the past.
    pub expired_lazily: u64,
    /// Keys that a sweep removed.
    pub expired_actively: u64,
    /// Fields of hashes that expired, whoever found them. The other counts leave them out.
    pub expired_fields: u64,
    /// Removal minus deadline.
    pub lag: LagHistogram,
    /// How long ago the oldest work that still waits for a sweep fell due.
    pub behind: Duration,
    /// Time spent sweeping, summed over the sweepers.
    pub sweep_time: Duration,
    /// Cycles that spent their budget and left keys due.
    pub budget_overruns: u64,
}

impl ExpiryStats {
    /// Keys expired either way.
    pub fn expired(&self) -> u64 {
        self.expired_lazily + self.expired_actively
    }

    #[inline]
    pub(super) fn record(&mut self, finder: Finder, lag_ms: UnixMs) {
        match finder {
            Finder::Access => self.expired_lazily += 1,
            Finder::Sweeper => self.expired_actively += 1,
        }
        self.lag.0.record(lag_ms.max(0) as u64);
    }

    fn add(&mut self, shard: &ExpiryStats) {
        self.expired_lazily += shard.expired_lazily;
        self.expired_actively += shard.expired_actively;
        self.expired_fields += shard.expired_fields;
        self.lag.0.add(&shard.lag.0);
        self.behind = self.behind.max(shard.behind);
        self.sweep_time += shard.sweep_time;
    }
}

/// One shard's share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShardStats {
    /// Keys in all databases, with dead ones that are not yet removed.
    pub keys: usize,
    /// Its expiry.
    pub expiry: ExpiryStats,
}

/// One database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DbStats {
    /// Keys, with dead ones that are not yet removed.
    pub keys: usize,
    /// Those with a deadline.
    pub keys_with_deadline: usize,
    /// Their mean time to live.
    pub mean_ttl: Duration,
}

/// The whole keyspace. Shards are read one after another, not at one instant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys in all databases, with dead ones that are not yet removed.
    pub keys: usize,
    /// Reads that found their key.
    pub hits: u64,
    /// Reads that did not.
    pub misses: u64,
    /// Keys removed to stay within the memory limit.
    pub evicted: u64,
    /// The memory that keys, values and tables take. The memory limit applies to this.
    pub used_bytes: usize,
    /// Free room on pages in use, which compaction keeps small.
    pub slack_bytes: usize,
    /// Expiry over all shards.
    pub expiry: ExpiryStats,
    /// Events that wait for the expiry listener.
    pub listener_backlog: usize,
    /// Events on which the expiry listener panicked.
    pub listener_panics: u64,
    /// The expiry feed.
    pub feed: FeedStats,
    /// By index.
    pub databases: Vec<DbStats>,
    /// By shard.
    pub shards: Vec<ShardStats>,
}

/// Each database's counts, and the sum of its deadlines.
struct DbTotals(Vec<(DbStats, u128)>);

impl DbTotals {
    fn new(engine: &Engine) -> DbTotals {
        DbTotals(vec![Default::default(); engine.databases()])
    }

    fn add(&mut self, shard: &super::shard::Shard) {
        for (db, table) in shard.tables.iter() {
            let ((db, deadline_sum), (with_deadline, sum)) = (&mut self.0[db], table.deadlines());
            db.keys += table.len();
            db.keys_with_deadline += with_deadline;
            *deadline_sum += sum;
        }
    }

    fn finish(self, now: UnixMs) -> Vec<DbStats> {
        let with_mean = |(db, sum): (DbStats, u128)| {
            let mean_deadline = sum.checked_div(db.keys_with_deadline as u128).unwrap_or(0) as UnixMs;
            DbStats { mean_ttl: Duration::from_millis((mean_deadline - now).max(0) as u64), ..db }
        };
        self.0.into_iter().map(with_mean).collect()
    }
}

impl Engine {
    /// The caller must hold no shard. An exclusive transaction holds none between its commands.
    pub(crate) fn stats(&self) -> Stats {
        let now = self.now();
        let (mut stats, mut databases) = (Stats::default(), DbTotals::new(self));
        stats.shards.reserve(self.shards());
        for index in 0..self.shards() {
            let mut shard = self.locks.inspect(index);
            shard.publish(self);
            let mut own = ShardStats { keys: 0, expiry: shard.ledger.expiry.clone() };
            databases.add(&shard);
            for table in shard.tables.values() {
                own.keys += table.len();
                stats.slack_bytes += table.slack_bytes();
            }
            let due = self.schedule.due(index).unix_ms().unwrap_or(now);
            own.expiry.behind = Duration::from_millis((now - due).max(0) as u64);
            own.expiry.budget_overruns = self.schedule.overruns(Some(index)).load(Relaxed);
            stats.keys += own.keys;
            stats.hits += shard.ledger.hits;
            stats.misses += shard.ledger.misses;
            stats.evicted += shard.ledger.evicted;
            stats.expiry.add(&own.expiry);
            stats.shards.push(own);
        }
        stats.databases = databases.finish(now);
        stats.used_bytes = self.memory.used();
        stats.feed = self.feed_stats(now);
        stats.expiry.budget_overruns = self.schedule.overruns(None).load(Relaxed);
        if let Some(listener) = &self.listener {
            (stats.listener_backlog, stats.listener_panics) =
                (listener.backlog(), listener.panics.load(Relaxed));
        }
        stats
    }

    /// That part of [`Engine::stats`] alone.
    #[cfg(feature = "server")]
    pub(crate) fn database_stats(&self) -> Vec<DbStats> {
        let mut databases = DbTotals::new(self);
        (0..self.shards()).for_each(|index| databases.add(&self.locks.inspect(index)));
        databases.finish(self.now())
    }

    /// How many changes there have ever been. The caller must hold no shard.
    pub(crate) fn changes(&self) -> u64 {
        (0..self.shards()).map(|index| self.locks.inspect(index).ledger.changes).sum()
    }

    /// The caller must hold no shard.
    #[cfg(feature = "server")]
    pub(crate) fn reset_stats(&self) {
        self.schedule.overruns(None).store(0, Relaxed);
        self.feed.reset_stats();
        for index in 0..self.shards() {
            let ledger = &mut self.locks.inspect(index).ledger;
            (ledger.hits, ledger.misses, ledger.evicted, ledger.expiry) = (0, 0, 0, ExpiryStats::default());
            self.schedule.overruns(Some(index)).store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_never_below_the_lag_and_at_most_a_quarter_above() {
        for lag_ms in (0..5000).chain([86_400_000]) {
            let mut histogram = LagHistogram::default();
            histogram.0.record(lag_ms);
            let reported = histogram.quantile(0.99).as_millis() as u64;
            assert!((lag_ms..=lag_ms + lag_ms / 4).contains(&reported), "{lag_ms} reported as {reported}");
        }
    }
}
