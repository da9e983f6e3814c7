//! Everything at once for a while: every type, short TTLs, the feed, eviction, snapshots, rewrites and a
//! replica.
//!
//! `EBBTIDE_SOAK_SECONDS` says for how long.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::workload::{SHORT_TTL_MS, assert_identical, contents, scribble};
use super::{number, pair, syncs};
use crate::fuzzing::rounds;
use crate::persistence::sample::assert_same;
use crate::support::Server;

const MAX_MEMORY: i64 = 2 << 20;
/// What resident memory may gain after the first third, for the allocator's caches and buffers that fill
/// late.
const SLACK_BYTES: u64 = 32 << 20;
const FLAGS: &str = "--threads 2 --shards 16 --enable-debug-command yes --appendonly yes \
    --repl-backlog-size 1mb --auto-aof-rewrite-min-size 4mb --maxmemory-policy allkeys-lru \
    --expired-feed expired --expired-feed-maxlen 100";

/// Keys that never repeat, of sizes that drift, so that there is always something to evict and to compact.
fn flood(server: &Server, rng: &mut Rng) {
    let longest = rng.usize(1000..6000);
    let write = |_| {
        let (key, value) = (rng.u64(..), "v".repeat(rng.usize(1..longest)));
        match rng.u8(..6) {
            0 => format!("SET {key} {value} PX {}", rng.u64(1..=SHORT_TTL_MS)),
            1 => format!("HSETEX {key} PX {} FIELDS 1 f {value}", rng.u64(1..=SHORT_TTL_MS)),
            2 => format!("RPUSH {key} {value}"),
            _ => format!("SET {key} {value}"),
        }
    };
    server.client().pipeline((0..400).map(write));
}

fn resident_bytes(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// Returns the most memory that each server had, over at least a few bursts.
fn churn(servers: [&Server; 2], rng: &mut Rng, length: Duration) -> [u64; 2] {
    let ([primary, _], began, mut peaks) = (servers, Instant::now(), [0; 2]);
    for _ in (0..).take_while(|&burst| burst < 3 || began.elapsed() < length) {
        thread::scope(|scope| {
            let (mut first, mut second) = (rng.fork(), rng.fork());
            scope.spawn(move || scribble(&mut primary.client(), &mut first, 500));
            scope.spawn(move || flood(primary, &mut second));
            for (server, peak) in servers.iter().zip(&mut peaks) {
                server.client().run(rng.choice(["BGREWRITEAOF", "BGSAVE"]).unwrap());
                server.client().ok("DEBUG CHECK-KEYSPACE");
                *peak = resident_bytes(server).max(*peak);
            }
        });
    }
    peaks
}

#[test]
fn under_everything_at_once_memory_stays_flat_and_all_copies_end_identical() {
    let seconds = std::env::var("EBBTIDE_SOAK_SECONDS").map_or(3, |text| text.parse().unwrap());
    let (third, mut rng) = (Duration::from_secs(seconds) / 3, rounds(1).next().unwrap());
    let (mut primary, replica) = pair(&Vec::from_iter(FLAGS.split_whitespace()));
    primary.client().ok(&format!("CONFIG SET maxmemory {MAX_MEMORY}"));

    let early = churn([&primary, &replica], &mut rng, third);
    let late = churn([&primary, &replica], &mut rng, 2 * third);
    println!("the most resident bytes of primary and replica: {early:?} early, {late:?} late");
    assert!(early.iter().zip(late).all(|(early, late)| late <= early + SLACK_BYTES));
    assert!(number(&primary, "used_memory") < 2 * MAX_MEMORY);
    for counter in ["evicted_keys", "expired_keys", "expired_fields", "expired_feed_dropped", "aof_rewrites"]
    {
        assert!(number(&primary, counter) > 0, "{counter}");
    }

    // The last write may leave memory over the limit, and eviction would then come at any time; so
    // would a ping.
    primary.client().ok("CONFIG SET maxmemory 0 repl-ping-replica-period 3600");
    assert_identical(&primary, &replica);
    assert_eq!((syncs(&primary), number(&replica, "unexpected_error_replies")), ((1, 0), 0));
    let expected = contents(&primary);
    primary.client().run("WAITAOF 1 0 0");
    primary.restart();
    assert_same(&contents(&primary), &expected);
}
