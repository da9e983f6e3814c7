//! The program and its process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, process};

use super::Report;
use crate::server::commands::REDIS_VERSION;
use crate::server::state::Server;
use crate::text::parse_u64;

static SYSTEM: LazyLock<String> = LazyLock::new(|| {
    let system = rustix::system::uname();
    [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy()).join(" ")
});
static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| env::current_exe().unwrap_or_default());

pub(super) fn server(server: &Server, report: &mut Report) {
    let (config, uptime) = (server.config(), server.observed.started.elapsed().as_secs());
    report.field("redis_version", REDIS_VERSION);
    report.field("server_name", "ebbtide");
    report.field("ebbtide_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", if config.cluster_enabled { "cluster" } else { "standalone" });
    report.field("os", &*SYSTEM);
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
    report.field("executable", EXECUTABLE.display());
    report.field("config_file", config.file.clone().unwrap_or_default().display());
    report.field("threads", server.threads);
    report.field("shards", server.engine.shards());
}

pub(super) fn cpu(_: &Server, report: &mut Report) {
    let (user, system) = crate::raw::cpu_times();
    for (name, time) in [("used_cpu_user", user), ("used_cpu_sys", system)] {
        report.field(name, format_args!("{}.{:06}", time.as_secs(), time.subsec_micros()));
    }
    // It starts no other process.
    ["used_cpu_user_children", "used_cpu_sys_children"]
        .iter()
        .for_each(|name| report.field(name, "0.000000"));
}

/// Zero where there is no `/proc`.
pub(in crate::server) fn resident_bytes() -> usize {
    static SIZES: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/statm").ok());
    let mut sizes = [0; 64];
    let len = SIZES.as_ref().and_then(|file| file.read_at(&mut sizes, 0).ok()).unwrap_or(0);
    let pages = sizes[..len].split(|&byte| byte == b' ').nth(1).and_then(parse_u64);
    pages.unwrap_or(0) as usize * rustix::param::page_size()
}

/// Zero where there is no `/proc`.
pub(super) static SYSTEM_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let sizes = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    sizes.split_whitespace().nth(1).and_then(|kilobytes| kilobytes.parse().ok()).unwrap_or(0) * 1024
});
