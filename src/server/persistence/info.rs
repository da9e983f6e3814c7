//! INFO's section on persistence.

use std::time::Duration;

use crate::keyspace::Modes;
use crate::server::flags::ServerFlags;
use crate::server::info::Report;
use crate::server::state::Server;

fn seconds(duration: Option<Duration>) -> i64 {
    duration.map_or(-1, |duration| duration.as_secs() as i64)
}

fn verdict(has_failed: bool) -> &'static str {
    if has_failed { "err" } else { "ok" }
}

fn percent((done, total): (u64, u64)) -> String {
    format!("{:.2}", done.min(total) as f64 * 100.0 / total.max(1) as f64)
}

pub(in crate::server) fn report(server: &Server, report: &mut Report) {
    let is_loading = server.flags.get().intersects(ServerFlags::LOADING | ServerFlags::REPLACING)
        || server.engine.modes().contains(Modes::LOADING);
    report.field("loading", u8::from(is_loading));
    report.field("async_loading", 0);
    if is_loading {
        let progress = server.persistence.loading.get();
        report.field("loading_total_bytes", progress.1);
        report.field("loading_loaded_bytes", progress.0);
        report.field("loading_loaded_perc", percent(progress));
    }
    let status = server.persistence.status();
    let (save, rewrite) = (&status.save, &status.rewrite);
    report.field("current_fork_perc", percent(status.progress));
    report.field("current_save_keys_processed", status.progress.0);
    report.field("current_save_keys_total", status.progress.1);

    report.field("rdb_changes_since_last_save", server.engine.changes().saturating_sub(status.saved_changes));
    report.field("rdb_bgsave_in_progress", u8::from(save.started.is_some()));
    report.field("rdb_last_save_time", status.saved_at / 1000);
    report.field("rdb_last_bgsave_status", verdict(save.failures_in_a_row > 0));
    report.field("rdb_last_bgsave_time_sec", seconds(save.last_duration));
    report.field("rdb_current_bgsave_time_sec", seconds(save.started.map(|started| started.elapsed())));
    report.counter("rdb_saves", save.ended);
    report.field("rdb_last_load_keys_expired", status.loaded_keys.1);
    report.field("rdb_last_load_keys_loaded", status.loaded_keys.0);

    let has_log = server.config().appendonly;
    report.field("aof_enabled", u8::from(has_log));
    report.field("aof_rewrite_in_progress", u8::from(status.is_rewriting));
    report.field("aof_rewrite_scheduled", u8::from(status.is_rewrite_waiting));
    report.field("aof_last_rewrite_time_sec", seconds(rewrite.last_duration));
    report.field("aof_current_rewrite_time_sec", seconds(rewrite.started.map(|started| started.elapsed())));
    report.field("aof_last_bgrewrite_status", verdict(rewrite.failures_in_a_row > 0));
    report.counter("aof_rewrites", rewrite.ended);
    report.field("aof_rewrites_consecutive_failures", rewrite.failures_in_a_row);
    report.field("aof_last_write_status", verdict(status.log_is_failing));
    if has_log {
        report.field("aof_current_size", status.log_bytes);
        report.field("aof_base_size", status.log_base_bytes);
        report.field("aof_pending_rewrite", u8::from(status.is_rewrite_waiting));
        report.field("aof_buffer_length", status.log_unwritten_bytes);
    }
}
