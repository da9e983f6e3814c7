//! The table of settings. A row's comment is its entry in docs/configuration.md.

use std::path::PathBuf;

use super::compound::{
    Addresses, Allowance, BufferLimits, EventLetters, KeyspaceEvents, LimitsByClass, Percentiles, Primary,
    SavePoints, SizeOrPercent,
};
use super::setting::{Change, Setting, parse, settings};
use super::syntax::{
    AnyPath, AutoOrUpTo, FileName, Host, Integer, Octal, OneOf, Optional, Size, Syntax, Text, YES_NO,
};
use crate::keyspace::EvictionPolicy;
use crate::persistence::{AppendFsync, SavePoint};
use crate::rdb::RdbFormat;

const INT_MAX: i64 = i32::MAX as i64;
const COUNT: Integer = Integer(0, INT_MAX);
const POSITIVE: Integer = Integer(1, INT_MAX);
const PORT: Integer = Integer(0, 65535);

settings! {
    "Network" {
        /// The TCP port; 0 listens on no TCP port.
        port: u16 = "6379", PORT, AtStart;
        /// Where to listen. `*` and `::*` are every address; a leading `-` skips an unavailable one.
        bind: Vec<String> = "127.0.0.1 -::1", Addresses, AtStart;
        /// A Unix socket to listen on as well.
        unixsocket: Option<PathBuf> = "", Optional(AnyPath), Protected;
        /// The Unix socket's permissions; 0 leaves them to the umask.
        unixsocketperm: u32 = "0", Octal, AtStart;
        /// Connections that the kernel holds until they are accepted.
        tcp_backlog: u32 = "511", COUNT, AtStart;
        /// Seconds of silence before TCP probes a new connection's peer; 0 never probes.
        tcp_keepalive: u64 = "300", COUNT, Live;
    }
    "Keyspace and expiry" {
        /// Logical databases.
        databases: usize = "16", Integer(1, 16384), AtStart;
        /// Independently locked parts of the keyspace; `auto` follows the cores.
        shards: Option<usize> = "auto", AutoOrUpTo(4096), AtStart;
        /// Threads that serve requests; `auto` follows the cores.
        threads: Option<usize> = "auto", AutoOrUpTo(1024), AtStart;
        /// Threads that sweep a backlog of dead keys; `auto` follows the cores.
        expire_threads: Option<usize> = "auto", AutoOrUpTo(1024), Live;
        /// The percentage of each sweeper's time that it may spend sweeping.
        expire_budget: u8 = "50", Integer(1, 100), Live;
        /// Which changes are published, and on which channels.
        notify_keyspace_events: KeyspaceEvents = "", EventLetters, Live;
        /// The stream, in each database, that receives expired keys with their values.
        expired_feed: Option<Vec<u8>> = "", Optional(Text), Live;
        /// The glob that an expired key must match to be fed.
        expired_feed_match: Vec<u8> = "*", Text, Live;
        /// The most entries that a feed keeps, dropping the oldest; 0 drops none.
        expired_feed_maxlen: u64 = "0", Integer(0, i64::MAX), Live;
    }
    "Memory" {
        /// The most memory that data may take; 0 is no limit.
        maxmemory: u64 = "0", Size(0), Live;
        /// Which live keys make room at the limit, once no dead key is left.
        maxmemory_policy: EvictionPolicy = "noeviction", POLICIES, Live;
        /// More samples make eviction more exact and slower.
        maxmemory_samples: u32 = "5", Integer(1, 64), Live;
        /// The higher, the more uses it takes to raise a key's frequency count.
        lfu_log_factor: u32 = "10", COUNT, Live;
        /// Minutes without use in which a key's frequency count falls by one; 0 is never.
        lfu_decay_time: u32 = "1", COUNT, Live;
    }
    "Access and limits" {
        /// The password that clients must give with AUTH or HELLO.
        requirepass: Option<Vec<u8>> = "", Optional(Text), Live;
        /// Without a password, serve only loopback and Unix socket clients.
        protected_mode: bool = "yes", YES_NO, Live;
        /// Who may use DEBUG; `local` is loopback and Unix socket clients.
        enable_debug_command: Access = "no", ACCESS, Protected;
        /// The most clients at once. It is lowered if the limit on open files cannot be raised to fit.
        maxclients: usize = "10000", POSITIVE, Live;
        /// Seconds after which an idle client is disconnected; 0 is never.
        timeout: u64 = "0", COUNT, Live;
        /// The longest argument of a request, and the longest string.
        proto_max_bulk_len: usize = "512mb", Size(1 << 20), Live;
        /// The length of one command's reply from which anything further makes it an error.
        max_reply_size: usize = "512mb", Size(1 << 20), Live;
        /// The most input that one client may have waiting to be executed.
        client_query_buffer_limit: usize = "1gb", Size(1 << 20), Live;
        /// Unsent output at which a `normal`, `replica` or `pubsub` client is disconnected: at once at
        /// the hard limit, or after that many seconds above the soft one. 0 is no limit.
        client_output_buffer_limit: BufferLimits =
            "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60", LimitsByClass, Live;
        /// The most waiting input and output of all clients together; those that hold most are
        /// disconnected. 0 is no limit.
        maxmemory_clients: Allowance = "0", SizeOrPercent, Live;
        /// Milliseconds after which a running script makes other clients get BUSY; 0 is never.
        busy_reply_threshold: u64 = "5000", Integer(0, i64::MAX), Live, "lua-time-limit";
        /// The most memory that Lua may use for scripts and their values, beside `maxmemory`.
        lua_memory_limit: usize = "256mb", Size(1 << 20), Live;
        /// The most keys remembered for CLIENT TRACKING; 0 is no limit.
        tracking_table_max_keys: usize = "1000000", Integer(0, i64::MAX), Live;
    }
    "Persistence" {
        /// The folder for data files, and the base of relative paths.
        dir: PathBuf = ".", AnyPath, Protected;
        /// The snapshot's name.
        dbfilename: String = "dump.rdb", FileName, Protected;
        /// Which other servers can load snapshots, and whether they keep field TTLs: see
        /// [persistence](persistence.md).
        rdb_format: RdbFormat = "redis-7", RDB_FORMATS, Live;
        /// Take a snapshot after so many seconds if there were so many changes; `""` never does.
        save: Vec<SavePoint> = "3600 1 300 100 60 10000", SavePoints, Live;
        /// Refuse writes while save points are set and the last snapshot failed.
        stop_writes_on_bgsave_error: bool = "yes", YES_NO, Live;
        /// Log every change to the append-only files.
        appendonly: bool = "no", YES_NO, Live;
        /// When the log is synced: before each reply, every second, or when the kernel chooses.
        appendfsync: AppendFsync = "everysec", FSYNC, Live;
        /// The folder of the append-only files.
        appenddirname: String = "appendonlydir", FileName, Protected;
        /// What the names of the append-only files start with.
        appendfilename: String = "appendonly.aof", FileName, Protected;
        /// Cut a torn end off the log at start-up, instead of stopping.
        aof_load_truncated: bool = "yes", YES_NO, Live;
        /// Rewrite the log when it has grown by this percentage; 0 never does.
        auto_aof_rewrite_percentage: u64 = "100", COUNT, Live;
        /// The size below which the log is not rewritten automatically.
        auto_aof_rewrite_min_size: u64 = "64mb", Size(0), Live;
    }
    "Replication and cluster" {
        /// The primary to follow. While running, use the REPLICAOF command.
        replicaof: Option<(String, u16)> = "", Primary, AtStart, "slaveof";
        /// The primary's password.
        masterauth: Option<Vec<u8>> = "", Optional(Text), Live, "primaryauth";
        /// The user to authenticate as at the primary.
        masteruser: Option<Vec<u8>> = "", Optional(Text), Live, "primaryuser";
        /// Refuse clients' writes while a replica.
        replica_read_only: bool = "yes", YES_NO, Live, "slave-read-only";
        /// Answer reads while the link to the primary is down.
        replica_serve_stale_data: bool = "yes", YES_NO, Live, "slave-serve-stale-data";
        /// Sentinel promotes the replica with the lowest number, and never one with 0.
        replica_priority: u32 = "100", COUNT, Live, "slave-priority";
        /// The address that this replica reports to its primary.
        replica_announce_ip: Option<String> = "", Optional(Host), Live, "slave-announce-ip";
        /// The port that this replica reports to its primary; 0 is `port`.
        replica_announce_port: u16 = "0", PORT, Live, "slave-announce-port";
        /// How much of the replication stream is kept for replicas that reconnect.
        repl_backlog_size: u64 = "10mb", Size(1), Live;
        /// Seconds of silence after which a replication link is dropped.
        repl_timeout: u64 = "60", POSITIVE, Live;
        /// Seconds between a primary's pings to its replicas.
        repl_ping_replica_period: u64 = "10", POSITIVE, Live, "repl-ping-slave-period";
        /// Refuse writes with fewer replicas than this in touch.
        min_replicas_to_write: usize = "0", COUNT, Live, "min-slaves-to-write";
        /// Seconds since its last acknowledgement for which a replica counts as in touch.
        min_replicas_max_lag: u64 = "10", COUNT, Live, "min-slaves-max-lag";
        /// Act as a cluster of one shard, for cluster clients.
        cluster_enabled: bool = "no", YES_NO, AtStart;
        /// The address that cluster clients are told to use.
        cluster_announce_ip: Option<String> = "", Optional(Host), Live;
        /// The port that cluster clients are told to use; 0 is `port`.
        cluster_announce_port: u16 = "0", PORT, Live;
    }
    "Logs and monitoring" {
        /// The least important messages that are logged.
        loglevel: LogLevel = "notice", LEVELS, Live;
        /// The file that the log is appended to, instead of standard output.
        logfile: Option<PathBuf> = "", Optional(AnyPath), Protected;
        /// Lines for people (`legacy`), `key=value` pairs or JSON objects.
        log_format: LogFormat = "legacy", FORMATS, AtStart;
        /// A file that holds the process id while the server runs.
        pidfile: Option<PathBuf> = "", Optional(AnyPath), Protected;
        /// Microseconds from which a command enters the slow log; -1 turns it off.
        slowlog_log_slower_than: i64 = "10000", Integer(-1, i64::MAX), Live,
            "commandlog-execution-slower-than";
        /// The most entries in the slow log.
        slowlog_max_len: usize = "128", Integer(0, i64::MAX), Live, "commandlog-slow-execution-max-len";
        /// Keep a latency histogram for each command.
        latency_tracking: bool = "yes", YES_NO, Live;
        /// The percentiles that INFO latencystats shows.
        latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9", Percentiles, Live;
        /// The port that serves Prometheus metrics at `/metrics`; 0 is off.
        metrics_port: u16 = "0", PORT, AtStart;
        /// The address of the metrics endpoint, which asks for no password.
        metrics_bind: String = "127.0.0.1", Host, AtStart;
    }
}

/// Which clients may do something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// None.
    No,
    /// Those on this machine.
    Local,
    /// All.
    Yes,
}

const ACCESS: OneOf<Access> = OneOf(&[("no", Access::No), ("yes", Access::Yes), ("local", Access::Local)]);

const RDB_FORMATS: OneOf<RdbFormat> = OneOf(&[
    ("redis-7", RdbFormat::Redis7),
    ("redis-6", RdbFormat::Redis6),
    ("redis-8", RdbFormat::Redis8),
    ("valkey-9", RdbFormat::Valkey9),
]);

const FSYNC: OneOf<AppendFsync> = OneOf(&[
    ("everysec", AppendFsync::EverySecond),
    ("always", AppendFsync::Always),
    ("no", AppendFsync::No),
]);

const POLICIES: OneOf<EvictionPolicy> = OneOf(&EvictionPolicy::NAMED);

/// The least important messages that are logged.
pub type LogLevel = tracing::level_filters::LevelFilter;

const LEVELS: OneOf<LogLevel> = OneOf(&[
    ("debug", LogLevel::TRACE),
    ("verbose", LogLevel::DEBUG),
    ("notice", LogLevel::INFO),
    ("warning", LogLevel::WARN),
    ("nothing", LogLevel::OFF),
]);

/// How a log line is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// Time, level and message, then `key=value` fields.
    Text,
    /// Only `key=value` fields.
    Logfmt,
    /// One object a line.
    Json,
}

const FORMATS: OneOf<LogFormat> =
    OneOf(&[("legacy", LogFormat::Text), ("logfmt", LogFormat::Logfmt), ("json", LogFormat::Json)]);
