//! Failover by the real Sentinel.

use std::process::Command;

use tempfile::TempDir;

use crate::replication::workload::assert_identical;
use crate::replication::{catch_up, follow, syncs};
use crate::support::{Client, Helper, Port, Program, Server, eventually, peer_program};

struct Sentinel {
    _process: Helper,
    port: Port,
    _dir: TempDir,
}

impl Sentinel {
    fn watch(peer: &str, primary: &Server) -> Sentinel {
        let (port, dir) = (Port::reserve(), TempDir::new().unwrap());
        let settings = format!(
            "bind 127.0.0.1\nport {}\nsentinel monitor main 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 3000\n",
            port.number(),
            primary.port()
        );
        std::fs::write(dir.path().join("sentinel.conf"), settings).unwrap();
        let mut command = Command::new(peer_program(peer, &format!("{peer}-server")));
        let process = Helper::start(command.args(["sentinel.conf", "--sentinel"]), dir.path());
        eventually("the sentinel listens", || Client::connect(port.number()).is_ok());
        let sentinel = Sentinel { _process: process, port, _dir: dir };
        sentinel.client().ok("SENTINEL DEBUG info-period 500 publish-period 200");
        sentinel
    }

    fn client(&self) -> Client {
        Client::connect(self.port.number()).unwrap()
    }

    fn knows(&self, field: &str) -> String {
        self.client().run("SENTINEL MASTER main").field(field).text()
    }
}

/// Sentinel has each server that it changes rewrite its file.
fn with_file(settings: &str) -> Server {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("ebbtide.conf"), settings).unwrap();
    Program::Ebbtide.start_in(dir, &["ebbtide.conf"])
}

fn fail_over(peer: &str) {
    let (mut old, heir, mut other) = (with_file(""), with_file("replica-priority 1\n"), with_file(""));
    [&heir, &other].iter().for_each(|replica| follow(replica, old.port()));
    let sentinels = [(); 3].map(|()| Sentinel::watch(peer, &old));
    let all_know = |field, value: &str| sentinels.iter().all(|sentinel| sentinel.knows(field) == value);
    eventually("all have met", || all_know("num-slaves", "2") && all_know("num-other-sentinels", "2"));
    assert_eq!(old.client().pipeline(["SET before 1", "WAIT 2 0"])[1].int(), 2);

    old.kill();
    eventually("all name the heir", || all_know("port", &heir.port().to_string()));
    heir.client().ok("SET after 1");
    eventually("the other follows", || {
        Client::connect(heir.port())
            .and_then(|mut client| client.try_call(&["ROLE"]))
            .is_ok_and(|role| role[2].items().len() == 1)
    });
    assert_identical(&heir, &other);
    assert_eq!(syncs(&heir).0 + syncs(&heir).1, 1);

    other.restart();
    catch_up(&heir, &other);
    old.restart();
    eventually("the old primary is demoted", || heir.client().info("connected_slaves").unwrap() == "2");
    assert_identical(&heir, &old);
    old.client().check("MGET before after", ["1", "1"]);
}

#[test]
#[ignore = "needs real peers"]
fn the_sentinel_of_redis_fails_over() {
    fail_over("redis");
}

#[test]
#[ignore = "needs real peers"]
fn the_sentinel_of_valkey_fails_over() {
    fail_over("valkey");
}
