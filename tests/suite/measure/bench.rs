//! The measurement of a server that may hold a user's data.

use rustix::process::{Pid, Signal, kill_process};

use super::{assert_refused, command, runs};
use crate::support::{Port, Server, eventually};

#[test]
fn bench_leaves_a_user_s_keys_alone_and_none_of_its_own() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("SET mine kept");
    let trace = server.dir().join("trace.csv");
    std::fs::write(&trace, "0,mine,4,9,1,set,0\n0,other,5,9,1,set,0\n1,mine,4,9,1,delete,0\n").unwrap();
    let bench = format!("bench --port {} --databases 2 --seconds 0.2", server.port());

    let run = &runs(&format!("{bench} --workload sparse --keys 2000 --rate 500 --patience 20"))[0];
    assert!(run["due_keys"] == 20 && run["reclaimed_percent"] == 100.0, "{run}");
    runs(&format!("{bench} --trace {}", trace.display()));
    client.check("KEYS *", ["mine"]);
    client.check("GET mine", "kept");
    client.ok("SELECT 1");
    client.check("DBSIZE", 0);
}

#[test]
fn an_interrupted_bench_cleans_up() {
    let server = Server::start();
    let mut client = server.client();
    let arguments =
        format!("bench --port {} --workload sparse --keys 2000 --rate 10 --seconds 60", server.port());
    let mut bench = command(&arguments).stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("keys are loaded", || client.run("DBSIZE").int() > 0);
    kill_process(Pid::from_child(&bench), Signal::INT).unwrap();
    assert_eq!(bench.wait().unwrap().code(), Some(1));
    client.check("DBSIZE", 0);
}

#[test]
fn bench_refuses_a_workload_that_could_evict_or_does_not_fit() {
    let server =
        Server::with(&["--maxmemory", "2mb", "--maxmemory-policy", "allkeys-lru", "--databases", "2"]);
    assert_refused(&format!("bench --port {} --keys 20000 --rate 10", server.port()), "could be evicted");
    assert_refused(
        &format!("bench --port {} --keys 10 --rate 10 --databases 3", server.port()),
        "that many databases",
    );
    server.client().check("DBSIZE", 0);
    assert_refused(&format!("bench --port {}", Port::reserve().number()), "cannot connect");
}
