//! Directives of Redis and Valkey that Ebbtide does not have.
//!
//! One that tunes their internals is accepted and has no effect. One that protects something is refused
//! unless it is turned off, because running without it would be less safe than the operator intends.

use std::sync::LazyLock;

use super::syntax::Word;
use super::table::Config;

/// Directives without effect, each with what CONFIG GET shows until it is set.
const WITHOUT_EFFECT: &str = "
    acl-pubsub-default=resetchannels acllog-max-len=128 active-defrag-cycle-max=25 active-defrag-cycle-min=1
    active-defrag-cycle-us=500 active-defrag-ignore-bytes=104857600 active-defrag-max-scan-fields=1000
    active-defrag-threshold-lower=10 active-defrag-threshold-upper=100 active-expire-effort=1
    activedefrag=no activerehashing=yes always-show-logo=no aof-load-corrupt-tail-max-size=0
    aof-rewrite-cpulist aof-rewrite-incremental-fsync=yes aof-timestamp-enabled=no aof-use-rdb-preamble=yes
    aof_rewrite_cpulist array-slice-size=4096 array-sparse-kmax=10 array-sparse-kmin=5 availability-zone
    bgsave-cpulist bgsave_cpulist bind-source-addr bio-cpulist bio_cpulist
    cluster-allow-pubsubshard-when-down=yes cluster-allow-reads-when-down=no
    cluster-allow-replica-migration=yes cluster-announce-bus-port=0 cluster-announce-client-ipv4
    cluster-announce-client-ipv6 cluster-announce-client-port=0 cluster-announce-client-tls-port=0
    cluster-announce-hostname cluster-announce-human-nodename cluster-announce-tls-port=0
    cluster-blacklist-ttl=60 cluster-compatibility-sample-ratio=0 cluster-config-file=nodes.conf
    cluster-config-save-behavior=sync cluster-databases=1 cluster-link-sendbuf-limit=0
    cluster-manual-failover-timeout=5000 cluster-migration-barrier=1 cluster-node-timeout=15000
    cluster-port=0 cluster-preferred-endpoint-type=ip cluster-replica-no-failover=no
    cluster-replica-validity-factor=10 cluster-require-full-coverage=yes cluster-slave-no-failover=no
    cluster-slave-validity-factor=10 cluster-slot-migration-handoff-max-lag-bytes=1048576
    cluster-slot-migration-log-max-len=1000 cluster-slot-migration-write-pause-timeout=10000
    cluster-slot-stats-enabled=no commandlog-large-reply-max-len=128 commandlog-large-request-max-len=128
    commandlog-reply-larger-than=1048576 commandlog-request-larger-than=1048576 crash-log-enabled=yes
    crash-memcheck-enabled=yes daemonize=no disable-thp=yes dual-channel-replication-enabled=no
    dynamic-hz=yes enable-debug-assert enable-module-command=no enable-protected-configs=no
    events-per-io-thread extended-redis-compatibility=no gopher-enabled hash-max-listpack-entries=512
    hash-max-listpack-value=64 hash-max-ziplist-entries=512 hash-max-ziplist-value=64 hash-seed
    hide-user-data-from-log=yes hll-sparse-max-bytes=3000 hz=10 ignore-warnings import-mode=no
    io-threads-always-active io-threads-do-reads io-threads=1 jemalloc-bg-thread=yes
    key-memory-histograms=no latency-monitor-threshold=0 lazyfree-lazy-eviction=yes lazyfree-lazy-expire=yes
    lazyfree-lazy-server-del=yes lazyfree-lazy-user-del=yes lazyfree-lazy-user-flush=yes
    list-compress-depth=0 list-max-listpack-size=-2 list-max-ziplist-entries
    list-max-ziplist-size=-2 list-max-ziplist-value locale-collate log-timestamp-format=legacy lookahead=16
    lua-enable-deprecated-api lua-enable-insecure-api lua-replicate-commands
    max-new-connections-per-cycle=10 max-new-tls-connections-per-cycle=1 maxmemory-eviction-tenacity=10
    min-io-threads-avoid-copy-reply min-string-size-avoid-copy-reply
    min-string-size-avoid-copy-reply-threaded mptcp=no no-appendfsync-on-rewrite=no oom-score-adj-values
    oom-score-adj=no prefetch-batch-max-size=16 proc-title-template propagation-error-behavior=ignore
    rdb-del-sync-files=no rdb-save-incremental-fsync=yes rdb-version-check=strict rdbchecksum=yes
    rdbcompression=yes rdma-bind rdma-completion-vector=-1 rdma-rx-size=1048576 repl-backlog-ttl=3600
    repl-disable-tcp-nodelay=no repl-diskless-load=disabled repl-diskless-sync-delay=5
    repl-diskless-sync-max-replicas=0 repl-diskless-sync=yes repl-mptcp=no replica-announced=yes
    replica-full-sync-buffer-limit=0 replica-ignore-disk-write-errors=no replica-ignore-maxmemory=yes
    replica-lazy-flush=yes sanitize-dump-payload=no server-cpulist server_cpulist set-max-intset-entries=512
    set-max-listpack-entries=128 set-max-listpack-value=64 set-proc-title=yes
    shutdown-timeout=10 slave-ignore-maxmemory=yes slave-lazy-flush=yes
    slot-migration-max-failover-repl-bytes=0 slowlog-entry-max-argc=32 slowlog-entry-max-string-len=128
    stream-idmp-duration=100 stream-idmp-maxsize=100 stream-node-max-bytes=4096 stream-node-max-entries=100
    supervised=no syslog-enabled=no syslog-facility=local0 syslog-ident=valkey tls-auth-clients-user=off
    tls-auth-clients=yes tls-auto-reload-interval=0 tls-ciphers tls-ciphersuites tls-client-cert-file
    tls-client-key-file tls-client-key-file-pass tls-dh-params-file tls-key-file-pass
    tls-prefer-server-ciphers=no tls-protocols tls-session-cache-size=20480 tls-session-cache-timeout=300
    tls-session-caching=yes use-exit-on-panic vset-force-single-threaded-execution=no watchdog-period
    zset-max-listpack-entries=128 zset-max-listpack-value=64 zset-max-ziplist-entries=128
    zset-max-ziplist-value=64";

const NO_TLS: &str = "Ebbtide has no TLS and would use plain text; put a TLS proxy in front of it";
const NO_ACL: &str = "Ebbtide has no ACL users and would not restrict them; use requirepass";
const ON_SIGNAL: &str =
    "on a signal Ebbtide saves if and only if there are save points; use SHUTDOWN's options";

/// Name, the value that turns it off (if any), and why another value is refused.
const REFUSED: &[(&str, Option<&str>, &str)] = &[
    ("tls-port", Some("0"), NO_TLS),
    ("tls-replication", Some("no"), NO_TLS),
    ("tls-cluster", Some("no"), NO_TLS),
    ("tls-cert-file", Some(""), NO_TLS),
    ("tls-key-file", Some(""), NO_TLS),
    ("tls-ca-cert-file", Some(""), NO_TLS),
    ("tls-ca-cert-dir", Some(""), NO_TLS),
    ("aclfile", Some(""), NO_ACL),
    ("user", None, NO_ACL),
    ("rename-command", None, "Ebbtide cannot rename or hide commands, so they would stay available"),
    ("shutdown-on-sigterm", Some("default"), ON_SIGNAL),
    ("shutdown-on-sigint", Some("default"), ON_SIGNAL),
    ("loadmodule", None, "Ebbtide has no modules"),
    ("rdma-port", Some("0"), "Ebbtide has no RDMA"),
    ("socket-mark-id", Some("0"), "Ebbtide does not mark packets, so rules for the mark would not apply"),
    ("unixsocketgroup", Some(""), "Ebbtide does not set the socket's group; put it in a set-group-ID folder"),
];

#[derive(Clone, Copy)]
pub struct Foreign {
    pub name: &'static str,
    default: Option<&'static str>,
    /// Why any value but the default is refused; `None` for a directive without effect.
    pub refusal: Option<&'static str>,
}

pub fn all() -> impl Iterator<Item = Foreign> {
    static ALL: LazyLock<Vec<Foreign>> = LazyLock::new(|| {
        let ignored = WITHOUT_EFFECT.split_ascii_whitespace().map(|entry| {
            let (name, default) = entry.split_once('=').unwrap_or((entry, ""));
            Foreign { name, default: Some(default), refusal: None }
        });
        let refused =
            REFUSED.iter().map(|&(name, default, why)| Foreign { name, default, refusal: Some(why) });
        ignored.chain(refused).collect()
    });
    ALL.iter().copied()
}

impl Foreign {
    pub fn find(name: &str) -> Option<Foreign> {
        all().find(|foreign| foreign.name == name)
    }

    /// What CONFIG GET shows.
    pub fn value(&self, config: &Config) -> Option<Vec<u8>> {
        config.ignored.get(self.name).map(|words| words.join(&b' ')).or(self.default.map(Vec::from))
    }

    pub fn assign(&self, config: &mut Config, words: &[Word]) -> Result<(), String> {
        if words.is_empty() {
            return Err("wrong number of arguments: a value is missing".into());
        }
        let Some(refusal) = self.refusal else {
            config.ignored.insert(self.name, words.to_vec());
            return Ok(());
        };
        let is_off = self.default.is_some_and(|off| words.join(&b' ').eq_ignore_ascii_case(off.as_bytes()));
        if is_off || self.name == "user" && is_unrestricted_default_user(words) {
            return Ok(());
        }
        Err(format!("not supported: {refusal}"))
    }
}

/// Redis's CONFIG REWRITE adds such a line to every file.
fn is_unrestricted_default_user(words: &[Word]) -> bool {
    let mut rules: Vec<&[u8]> = words[1..].iter().map(Vec::as_slice).collect();
    rules.retain(|rule| !matches!(*rule, b"sanitize-payload" | b"alldbs" | b"&*"));
    words[0] == b"default" && rules == [&b"on"[..], b"nopass", b"~*", b"+@all"]
}
