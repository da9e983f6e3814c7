//! The program and its process.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs, process};

use super::Report;
use crate::server::commands::REDIS_VERSION;
use crate::server::state::Server;

pub(super) fn server(server: &Server, report: &mut Report) {
    let (config, uptime) = (server.config(), server.observed.started.elapsed().as_secs());
    let system = rustix::system::uname();
    let system = [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy());
    report.field("redis_version", REDIS_VERSION);
    report.field("server_name", "ebbtide");
    report.field("ebbtide_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", if config.cluster_enabled { "cluster" } else { "standalone" });
    report.field("os", system.join(" "));
    report.field("arch_bits", usize::BITS);
    report.field("process_id", process::id());
    report.field("run_id", &server.observed.run_id);
    report.field("tcp_port", config.port);
    report.field(
        "server_time_usec",
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros(),
    );
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / 86_400);
    report.field("executable", env::current_exe().unwrap_or_default().display());
    report.field("config_file", config.file.clone().unwrap_or_default().display());
    report.field("threads", server.threads);
    report.field("shards", server.engine.shards());
}

pub(super) fn cpu(_: &Server, report: &mut Report) {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks = after_name.split_whitespace().skip(11).flat_map(str::parse::<f64>);
    let names = ["used_cpu_user", "used_cpu_sys", "used_cpu_user_children", "used_cpu_sys_children"];
    for (name, ticks) in names.into_iter().zip(ticks) {
        report.field(name, format_args!("{:.6}", ticks / rustix::param::clock_ticks_per_second() as f64));
    }
}

/// Zero where there is no `/proc`.
pub(in crate::server) fn resident_bytes() -> usize {
    let sizes = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0) * rustix::param::page_size()
}

/// Zero where there is no `/proc`.
pub(super) fn system_bytes() -> usize {
    let sizes = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    sizes.split_whitespace().nth(1).and_then(|kilobytes| kilobytes.parse().ok()).unwrap_or(0) * 1024
}
