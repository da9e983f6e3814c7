//! Unmodified applications, clients and tools, each doing real work against Ebbtide.
//!
//! The drivers in tests/clients make the assertions for the Python and Node.js libraries.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use crate::support::{Server, peer_path, peer_program};

/// Runs a program to its end and returns what it printed. It must succeed.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} ended with {}:\n{printed}", output.status);
    printed
}

/// A driver with `cluster` in its name gets a server in cluster mode.
fn drive(interpreter: &mut Command, driver: &str) {
    let cluster = if driver.contains("cluster") { "yes" } else { "no" };
    let server = Server::with(&["--threads", "2", "--cluster-enabled", cluster]);
    let driver = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients").join(driver);
    output_of(interpreter.arg(driver).arg(server.port().to_string()));
}

fn python(driver: &str) {
    drive(Command::new(peer_program("python", "python")).arg("-B"), driver);
}

fn node(driver: &str) {
    drive(Command::new("node").env("NODE_PATH", peer_path("node/node_modules")), driver);
}

fn tool(peer: &str, name: &str, server: &Server) -> Command {
    let mut command = Command::new(peer_program(peer, name));
    command.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]);
    command
}

#[test]
#[ignore = "needs real peers"]
fn django_caches_values_and_sessions() {
    python("django_cache.py");
}

#[test]
#[ignore = "needs real peers"]
fn limits_grants_exactly_its_quota() {
    python("rate_limits.py");
}

#[test]
#[ignore = "needs real peers"]
fn rq_runs_its_jobs() {
    python("rq_queue.py");
}

#[test]
#[ignore = "needs real peers"]
fn celery_runs_its_tasks() {
    python("celery_queue.py");
}

#[test]
#[ignore = "needs real peers"]
fn bullmq_runs_its_jobs() {
    node("bullmq_queue.js");
}

#[test]
#[ignore = "needs real peers"]
fn the_redis_py_worker_finishes_the_job_that_it_was_killed_in() {
    let server = Server::with(&["--expired-feed", "due"]);
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/delayed_jobs.py");
    let mut python = Command::new(peer_program("python", "python"));
    let printed = output_of(python.arg("-B").arg(example).arg(server.port().to_string()));
    assert_eq!(printed.matches("done job:").count(), 5, "{printed}");
    assert!(printed.contains("killed during job:3") && printed.contains("0 left"), "{printed}");
}

#[test]
#[ignore = "needs real peers"]
fn redis_py_drops_cached_values_that_change_or_expire() {
    python("redis_py_cache.py");
}

#[test]
#[ignore = "needs real peers"]
fn node_redis_drops_cached_values_that_change_or_expire() {
    node("node_redis_cache.js");
}

#[test]
#[ignore = "needs real peers"]
fn redis_py_uses_it_as_a_cluster() {
    python("redis_py_cluster.py");
}

#[test]
#[ignore = "needs real peers"]
fn ioredis_uses_it_as_a_cluster() {
    node("ioredis_cluster.js");
}

#[test]
#[ignore = "needs real peers"]
fn redis_cli_loads_scans_and_reads() {
    let server = Server::start();
    let cli = || tool("redis", "redis-cli", &server);
    let mut input = tempfile::tempfile().unwrap();
    (0..5_000).for_each(|n| write!(input, "SET key:{n} {n} EX 600\r\n").unwrap());
    input.rewind().unwrap();

    assert!(output_of(cli().arg("--pipe").stdin(input)).contains("errors: 0, replies: 5000"));
    assert_eq!(output_of(cli().args(["-3", "GET", "key:4999"])), "4999\n");
    assert_eq!(output_of(cli().args(["--scan", "--pattern", "key:1?"])).lines().count(), 10);
    assert!(output_of(cli().arg("--bigkeys")).contains("5000 strings"));
}

#[test]
#[ignore = "needs real peers"]
fn valkey_benchmark_runs_all_its_tests_but_those_of_functions() {
    let tests = "ping,set,get,incr,lpush,rpush,lpop,rpop,sadd,hset,spop,zadd,zpopmin,lrange,mset,mget,xadd";
    let flags = ["-n", "400", "-c", "4", "-P", "4", "--csv", "-t", tests];
    let server = Server::start();
    let report = output_of(tool("valkey", "valkey-benchmark", &server).args(flags));
    assert!(!report.contains("WARNING") && !report.contains("Error"), "{report}");
    for test in ["PING_INLINE", "SET", "LPOP", "ZPOPMIN", "LRANGE_100", "MSET", "XADD"] {
        assert!(report.contains(&format!("\n\"{test}")), "no {test} in {report}");
    }
    assert!(server.client().run("GET counter:__rand_int__").text().parse::<u32>().unwrap() >= 400);
}
