//! Settings and the command table, held against those of the real servers.

use std::fs;

use tempfile::TempDir;

use crate::support::{Program, Reply, Server, peer_program};

#[test]
#[ignore = "needs real peers"]
fn the_stock_file_loads_and_once_rewritten_still_serves_redis() {
    let (dir, program) = (TempDir::new().unwrap(), peer_program("redis", "redis-server"));
    fs::copy(program.parent().unwrap().join("../etc/redis.conf"), dir.path().join("redis.conf")).unwrap();
    let flags = ["redis.conf", "--pidfile", "pid"];
    let server = Program::Ebbtide.start_in(dir, &flags);
    server.client().ok("CONFIG SET maxmemory 1gb notify-keyspace-events Ex");
    server.client().ok("CONFIG REWRITE");
    let redis = Program::Redis.start_in(server.into_dir(), &flags);
    redis.client().check("CONFIG GET maxmemory", ["maxmemory", "1073741824"]);
}

#[test]
#[ignore = "needs real peers"]
fn every_directive_of_the_peers_is_known() {
    let ours = Server::start().client().run("CONFIG GET *").sorted();
    for program in [Program::Redis, Program::Valkey] {
        let theirs = program.start(&[]).client().run("CONFIG GET *");
        let names = theirs.items().iter().step_by(2).map(Reply::text);
        let unknown: Vec<_> = names.filter(|name| !ours.contains(name)).collect();
        assert!(unknown.is_empty(), "{unknown:?}");
    }
}

#[test]
#[ignore = "needs real peers"]
fn commands_have_valkeys_arity_key_positions_and_main_flags() {
    let (server, valkey) = (Server::start(), Program::Valkey.start(&[]));
    let (mut ours, mut theirs) = (server.client(), valkey.client());
    let outline = |info: &Reply| {
        let mut flags = info[2].sorted();
        flags.retain(|flag| {
            ["write", "readonly", "denyoom", "admin", "noscript", "blocking"].contains(&&**flag)
        });
        ([1, 3, 4, 5].map(|index| info[index].int()), flags)
    };
    let mut differences = Vec::new();
    for name in ours.run("COMMAND LIST").sorted() {
        let [own, peer] = [&mut ours, &mut theirs].map(|client| client.call(&["COMMAND", "INFO", &name]));
        if !peer[0].is_nil() && outline(&own[0]) != outline(&peer[0]) {
            differences.push(format!(
                "{name}: {:?}, but Valkey has {:?}",
                outline(&own[0]),
                outline(&peer[0])
            ));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
