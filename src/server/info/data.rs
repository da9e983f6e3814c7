//! Keys: their memory, their use and their expiry.

use std::fmt::Display;

use super::Report;
use super::process::{SYSTEM_BYTES, resident_bytes};
use crate::raw::idle_page_bytes;
use crate::server::state::Server;

pub(super) fn memory(server: &Server, report: &mut Report) {
    let (config, stats, resident) = (server.config(), report.stats(server), resident_bytes());
    let used = stats.used_bytes;
    for (name, bytes) in [
        ("used_memory", used),
        ("used_memory_rss", resident),
        ("used_memory_peak", server.engine.memory.peak()),
        ("used_memory_lua", server.scripts.used_bytes()),
        ("total_system_memory", *SYSTEM_BYTES),
        ("maxmemory", config.maxmemory as usize),
    ] {
        report.field(name, bytes);
        report.field(format_args!("{name}_human"), for_people(bytes));
    }
    report.field("maxmemory_policy", config.maxmemory_policy.name());
    report.field("used_memory_dataset", used);
    report.field("number_of_cached_scripts", server.scripts.cached());
    // Redis counts about this much as used when it is empty, and dashboards expect a ratio of that order.
    report.field("mem_fragmentation_ratio", ratio(resident, used.max(1 << 20)));
    report.field("mem_fragmentation_bytes", resident.saturating_sub(used));
    report.field("mem_clients_normal", server.buffered.bytes());
    report.field("mem_page_slack", stats.slack_bytes);
    report.field("mem_idle_pages", idle_page_bytes());
}

fn for_people(bytes: usize) -> impl Display {
    std::fmt::from_fn(move |formatter| match bytes.max(1).ilog2() as usize / 10 {
        0 => write!(formatter, "{bytes}B"),
        power => write!(formatter, "{}{}", ratio(bytes, 1 << (10 * power)), &"KMGTPE"[power - 1..power]),
    })
}

/// To two places, which costs far less in integers.
fn ratio(part: usize, whole: usize) -> impl Display {
    let hundredths = ((part as u128 * 200 / whole.max(1) as u128).div_ceil(2)) as u64;
    std::fmt::from_fn(move |formatter| write!(formatter, "{}.{:02}", hundredths / 100, hundredths % 100))
}

pub(super) fn activity(server: &Server, report: &mut Report) {
    let stats = report.stats(server);
    report.counter("expired_keys", stats.expiry.expired());
    // Valkey's name, then Redis's.
    report.counter("expired_fields", stats.expiry.expired_fields);
    report.counter("expired_subkeys", stats.expiry.expired_fields);
    report.counter("expired_time_cap_reached_count", stats.expiry.budget_overruns);
    report.counter("expire_cycle_cpu_milliseconds", stats.expiry.sweep_time.as_millis() as u64);
    report.counter("evicted_keys", stats.evicted);
    report.counter("keyspace_hits", stats.hits);
    report.counter("keyspace_misses", stats.misses);
}

pub(super) fn expiry(server: &Server, report: &mut Report) {
    let stats = report.stats(server);
    let expiry = &stats.expiry;
    report.field("expire_threads", server.engine.schedule.sweepers());
    report.field("expire_budget", server.config().expire_budget);
    report.counter("expired_keys_active", expiry.expired_actively);
    report.counter("expired_keys_lazy", expiry.expired_lazily);
    for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)] {
        report.field(format_args!("expire_lag_{name}_ms"), expiry.lag.quantile(quantile).as_millis());
    }
    let buckets: Vec<_> =
        expiry.lag.buckets().map(|(lag, count)| format!("{}={count}", lag.as_millis())).collect();
    report.field("expire_lag_histogram_ms", buckets.join(","));
    report.field("expire_backlog_ms", expiry.behind.as_millis());
    report.field(
        "expire_backlog_shards",
        stats.shards.iter().filter(|shard| !shard.expiry.behind.is_zero()).count(),
    );
}

pub(super) fn shards(server: &Server, report: &mut Report) {
    for (index, shard) in report.stats(server).shards.iter().enumerate() {
        let expiry = &shard.expiry;
        let value = format!(
            "keys={},expired_active={},expired_lazy={},lag_p99_ms={},backlog_ms={},sweep_usec={},overruns={}",
            shard.keys,
            expiry.expired_actively,
            expiry.expired_lazily,
            expiry.lag.quantile(0.99).as_millis(),
            expiry.behind.as_millis(),
            expiry.sweep_time.as_micros(),
            expiry.budget_overruns,
        );
        report.field(format_args!("shard{index}"), value);
    }
}

pub(super) fn databases(server: &Server, report: &mut Report) {
    for (index, db) in server.engine.database_stats().iter().enumerate().filter(|(_, db)| db.keys > 0) {
        let (keys, expires, ttl) = (db.keys, db.keys_with_deadline, db.mean_ttl.as_millis());
        report.field(format_args!("db{index}"), format_args!("keys={keys},expires={expires},avg_ttl={ttl}"));
    }
}
