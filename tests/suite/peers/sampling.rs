//! The `sampling` baseline of `ebbtide compare` against the algorithm that it stands for.

use std::thread;
use std::time::Duration;

use crate::measure::runs;
use crate::support::{Program, unix_ms};

const KEYS: i64 = 20_000;
const RUN_MS: i64 = 3000;
const LOADING_MS: i64 = 2000;

/// What Redis's `expired_keys` comes to when `per_second` of the keys die each second and nobody reads them.
fn expired_by_redis(per_second: i64) -> f64 {
    let server = Program::Redis.start(&[]);
    let mut client = server.client();
    let start = unix_ms() + LOADING_MS;
    let deadline = |key: i64| start + key * 1000 / per_second;
    for first in (0..KEYS).step_by(1000) {
        client.pipeline((first..first + 1000).map(|key| format!("SET {key} value PXAT {}", deadline(key))));
    }
    thread::sleep(Duration::from_millis((start + RUN_MS - unix_ms()).try_into().unwrap()));
    client.info("expired_keys").unwrap().parse().unwrap()
}

fn expired_by_the_baseline(per_second: i64) -> f64 {
    let workload =
        format!("--workload churn --keys {KEYS} --rate {} --seconds {}", 2 * per_second, RUN_MS / 1000);
    let run = &runs(&format!(
        "compare --strategy sampling --sweepers 1 --request-threads 0 --patience 0.01 {workload}"
    ))[0];
    run["due_keys"].as_f64().unwrap() * run["reclaimed_percent"].as_f64().unwrap() / 100.0
}

#[test]
#[ignore = "needs real peers"]
fn sampling_like_redis_finds_almost_nothing_while_few_keys_are_dead() {
    // 600 die, and the 600 keys looked at should hold about 9 of them.
    let (real, ours) = (expired_by_redis(200), expired_by_the_baseline(200));
    assert!((1.0..30.0).contains(&real) && (1.0..30.0).contains(&ours), "Redis {real}, the baseline {ours}");
}

#[test]
#[ignore = "needs real peers"]
fn sampling_like_redis_keeps_up_once_many_keys_are_dead() {
    let (real, ours) = (expired_by_redis(5000), expired_by_the_baseline(5000));
    assert!((0.75..1.25).contains(&(ours / real)), "Redis {real}, the baseline {ours}");
}
