//! INFO's section on replication, and ROLE. Sentinel reads the former, so the names are Redis's.

use std::sync::atomic::Ordering::SeqCst;

use super::link::{Link, Phase};
use super::replica::Stage;
use crate::command::Outcome;
use crate::keyspace::Modes;
use crate::persistence::ID_BYTES;
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::info::Report;
use crate::server::state::Server;

pub(in crate::server) fn syncs(server: &Server, report: &mut Report) {
    let replication = &server.replication;
    report.counter("sync_full", replication.full_syncs.load(SeqCst));
    report.counter("sync_partial_ok", replication.partial_syncs.load(SeqCst));
    report.counter("sync_partial_err", replication.refused_partial_syncs.load(SeqCst));
    report.counter("unexpected_error_replies", replication.failed_commands.load(SeqCst));
}

pub(in crate::server) fn replication(server: &Server, report: &mut Report) {
    let (link, config) = (server.replication.link(), server.config());
    let position = server.replication.backlog.position();
    report.field("role", if link.is_some() { "slave" } else { "master" });
    if let Some(link) = link {
        describe_link(server, &link, report);
        report.field("slave_repl_offset", position.offset);
        report.field("slave_priority", config.replica_priority);
        report.field("slave_read_only", u8::from(config.replica_read_only));
    }
    describe_replicas(server, report);
    report.field("sweeps_held_for_replicas", u8::from(server.engine.modes().contains(Modes::REPLICA_BEHIND)));
    if config.min_replicas_to_write > 0 && config.min_replicas_max_lag > 0 {
        report.field("min_slaves_good_slaves", server.replication.in_touch(config.min_replicas_max_lag));
    }
    let (previous_id, previous_end) =
        position.previous.map_or(("0".repeat(ID_BYTES), -1), |(id, end)| (id, i128::from(end) + 1));
    report.field("master_failover_state", "no-failover");
    report.field("master_replid", position.id);
    report.field("master_replid2", previous_id);
    report.field("master_repl_offset", position.offset);
    report.field("second_repl_offset", previous_end);
    report.field("repl_backlog_active", u8::from(position.first.is_some()));
    report.field("repl_backlog_size", config.repl_backlog_size);
    report.field("repl_backlog_first_byte_offset", position.first.map_or(0, |first| first + 1));
    report.field("repl_backlog_histlen", position.first.map_or(0, |first| position.offset - first));
}

fn describe_link(server: &Server, link: &Link, report: &mut Report) {
    let status = link.status();
    let (is_up, is_loading) = (status.phase == Phase::Up, matches!(status.phase, Phase::Loading { .. }));
    let seconds =
        |since: Option<std::time::Instant>| since.map_or(-1, |since| since.elapsed().as_secs() as i64);
    report.field("master_host", &link.primary.0);
    report.field("master_port", link.primary.1);
    report.field("master_link_status", if is_up { "up" } else { "down" });
    report.field("master_last_io_seconds_ago", seconds(is_up.then_some(status.heard)));
    report.field("master_sync_in_progress", u8::from(is_loading));
    if is_loading {
        report.field("master_sync_read_bytes", server.persistence.loading.get().0);
    }
    if !is_up {
        report.field("master_link_down_since_seconds", seconds(status.down_since));
    }
}

fn describe_replicas(server: &Server, report: &mut Report) {
    let replicas = server.replication.backlog.replicas();
    report.field("connected_slaves", replicas.len());
    for (index, replica) in replicas.iter().enumerate() {
        let (host, port, standing) = (replica.host(), replica.introduction.port, replica.standing());
        let state = match standing.stage {
            Stage::AwaitingSnapshot => "wait_bgsave",
            Stage::ReceivingSnapshot => "send_bulk",
            Stage::Online => "online",
        };
        let (offset, lag) = (standing.acknowledged.unwrap_or(0), replica.lag_seconds());
        report.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
}

pub(super) fn role(request: &mut Request, reply: &mut Reply) -> Outcome {
    let replication = &request.server().replication;
    let position = replication.backlog.position();
    if let Some(link) = replication.link() {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&link.primary.0);
        reply.count(link.primary.1.into());
        let phase = link.phase();
        reply.bulk(match phase {
            Phase::Down => "connect",
            Phase::Greeting => "handshake",
            Phase::Loading { .. } => "sync",
            Phase::Up => "connected",
        });
        reply.integer(if phase == Phase::Up { position.offset as i64 } else { -1 });
        return Ok(());
    }
    let mut replicas = replication.backlog.replicas();
    replicas.retain(|replica| replica.is_online());
    reply.array(3);
    reply.bulk("master");
    reply.integer(position.offset as i64);
    reply.array(replicas.len());
    for replica in replicas {
        reply.array(3);
        reply.bulk(replica.host());
        reply.bulk(replica.introduction.port.to_string());
        reply.bulk(replica.standing().acknowledged.unwrap_or(0).to_string());
    }
    Ok(())
}
