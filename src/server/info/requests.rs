//! Connections and what they have asked for.

use std::time::{Duration, Instant};

use super::Report;
use crate::server::audience::Audience;
use crate::server::audience::pubsub::Topic;
use crate::server::observe::CommandTotals;
use crate::server::session::profile::Profile;
use crate::server::state::Server;

pub(super) fn clients(server: &Server, report: &mut Report) {
    report.field("connected_clients", server.clients.len());
    report.field("maxclients", server.config().maxclients);
    let Audience { watches, waiters, tracking, .. } = &*server.audience;
    let count = |test: fn(&Profile) -> bool| {
        server.clients.iter().filter(|client| test(&client.profile.lock())).count()
    };
    report.field("blocked_clients", waiters.clients() + server.replication.waiting.clients());
    report.field("tracking_clients", tracking.clients());
    report.field("pubsub_clients", count(|profile| profile.kind() == "pubsub"));
    report.field("watching_clients", count(|profile| profile.watched_keys > 0));
    report.field("total_watched_keys", watches.keys());
    report.field("total_blocking_keys", waiters.keys());
    let pause = server.pause.terms();
    report
        .field("paused_actions", pause.map_or("none", |pause| if pause.reads_too { "all" } else { "write" }));
    let left = pause.map_or(Duration::ZERO, |pause| pause.until.saturating_duration_since(Instant::now()));
    report.field("paused_timeout_milliseconds", left.as_millis());
}

pub(super) fn messaging(server: &Server, report: &mut Report) {
    let Audience { pubsub, tracking, .. } = &*server.audience;
    report.field("pubsub_channels", pubsub.len(Topic::Channel));
    report.field("pubsub_patterns", pubsub.len(Topic::Pattern));
    report.field("pubsubshard_channels", pubsub.len(Topic::ShardChannel));
    report.field("tracking_total_keys", tracking.keys());
}

pub(super) fn traffic(server: &Server, report: &mut Report) {
    let counters = &server.observed.counters;
    let [commands, input_bytes, output_bytes] = server.observed.chores.rates();
    report.counter("total_connections_received", counters.sum(|own| &own.connections));
    report.counter("total_commands_processed", counters.calls());
    report.field("instantaneous_ops_per_sec", commands.round());
    report.counter("total_net_input_bytes", counters.sum(|own| &own.input_bytes));
    report.counter("total_net_output_bytes", counters.sum(|own| &own.output_bytes));
    report.field("instantaneous_input_kbps", format_args!("{:.2}", input_bytes / 1024.0));
    report.field("instantaneous_output_kbps", format_args!("{:.2}", output_bytes / 1024.0));
    report.counter("rejected_connections", counters.sum(|own| &own.rejected_connections));
    report.counter("evicted_clients", counters.sum(|own| &own.evicted_clients));
    report.counter("total_error_replies", counters.errors().values().sum());
    report.counter("client_query_buffer_limit_disconnections", counters.sum(|own| &own.query_limit_closes));
    report.counter("client_output_buffer_limit_disconnections", counters.sum(|own| &own.output_limit_closes));
    report.counter("acl_access_denied_auth", counters.sum(|own| &own.failed_logins));
}

pub(super) fn errors(server: &Server, report: &mut Report) {
    for (code, count) in server.observed.counters.errors() {
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub(super) fn commands(server: &Server, report: &mut Report) {
    for CommandTotals { name, calls, nanos, rejected, failed, .. } in server.observed.counters.commands() {
        let (usec, each) = (nanos / 1000, nanos as f64 / 1000.0 / calls.max(1) as f64);
        let value = format!(
            "calls={calls},usec={usec},usec_per_call={each:.2},\
             rejected_calls={rejected},failed_calls={failed}"
        );
        report.field(format_args!("cmdstat_{name}"), value);
    }
}

pub(super) fn latency(server: &Server, report: &mut Report) {
    let (config, commands) = (server.config(), server.observed.counters.commands());
    for command in commands.iter().filter(|command| config.latency_tracking && command.calls > 0) {
        let show =
            |&percent: &f64| format!("p{percent}={:.3}", command.percentile_nanos(percent) as f64 / 1000.0);
        let percentiles: Vec<_> = config.latency_tracking_info_percentiles.iter().map(show).collect();
        report.field(format_args!("latency_percentiles_usec_{}", command.name), percentiles.join(","));
    }
}
