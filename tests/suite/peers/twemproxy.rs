//! Three primaries behind the real twemproxy.

use std::process::Command;

use crate::support::{Client, Helper, Port, Server, eventually, peer_program};

#[test]
#[ignore = "needs real peers"]
fn twemproxy_spreads_keys_over_three_primaries() {
    let servers = [(); 3].map(|()| Server::start());
    let (port, stats_port, dir) = (Port::reserve(), Port::reserve(), tempfile::tempdir().unwrap());
    let mut pool = format!(
        "pool:\n  listen: 127.0.0.1:{}\n  redis: true\n  hash: murmur\n  hash_tag: \"{{}}\"\n  \
         distribution: ketama\n  timeout: 10000\n  servers:\n",
        port.number()
    );
    for (index, server) in servers.iter().enumerate() {
        pool += &format!("    - 127.0.0.1:{}:1 shard{index}\n", server.port());
    }
    std::fs::write(dir.path().join("pool.yml"), pool).unwrap();
    let mut command = Command::new(peer_program("twemproxy", "nutcracker"));
    command.args([
        "-o",
        "proxy.log",
        "-c",
        "pool.yml",
        "-a",
        "127.0.0.1",
        "-s",
        &stats_port.number().to_string(),
    ]);
    let _proxy = Helper::start(&mut command, dir.path());
    eventually("the proxy listens", || Client::connect(port.number()).is_ok());

    let mut client = Client::connect(port.number()).unwrap();
    client.pipeline((0..600).map(|n| format!("SET key:{n} {n}")));
    client.check("MGET key:1 key:200 key:599 key:42", ["1", "200", "599", "42"]);
    let sizes = || servers.each_ref().map(|server| server.client().run("DBSIZE").int());
    assert!(sizes().iter().all(|&size| size > 100) && sizes().iter().sum::<i64>() == 600, "{:?}", sizes());

    client.check("SADD {u}a 1 2", 2);
    client.check("SADD {u}b 2 3", 2);
    client.check("SINTER {u}a {u}b", ["2"]);
    client.check("DEL {u}a {u}b", 2);
    client.pipeline((0..600).map(|n| format!("PEXPIRE key:{n} 20")));
    eventually("every shard has swept its keys", || sizes() == [0; 3]);
}
