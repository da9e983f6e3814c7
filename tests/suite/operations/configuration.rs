use std::fs;

use super::number;
use crate::support::{Program, Server, eventually, folder_with};

#[test]
fn settings_changed_while_running_survive_a_rewrite_and_restart() {
    let mut server =
        Program::Ebbtide.start_in(folder_with("redis.conf", "# ours\nMaxMemory 1gb\n"), &["redis.conf"]);
    let mut client = server.client();
    client.check("CONFIG GET MAXMEMORY", ["maxmemory", "1073741824"]);
    client.ok("CONFIG SET maxmemory 2gb expire-threads 3 expire-budget 20");
    assert_eq!((number(&mut client, "expire_threads"), number(&mut client, "expire_budget")), (3, 20));
    client.ok("CONFIG REWRITE");
    server.restart();
    server.client().check("CONFIG GET expire-[tb]*", ["expire-threads", "3", "expire-budget", "20"]);
    let text = fs::read_to_string(server.dir().join("redis.conf")).unwrap();
    assert!(text.starts_with("# ours\nmaxmemory 2147483648\n"), "{text}");
}

#[test]
fn config_set_changes_all_or_nothing_and_no_path() {
    let server = Server::start();
    let mut client = server.client();
    client.fails("CONFIG SET timeout 9 expire-budget 0", "between 1 and 100");
    client.fails("CONFIG SET timeout 9 dir elsewhere", "protected config");
    client.fails("CONFIG SET timeout 9 maxclients", "syntax error");
    client.fails("CONFIG SET timeout 9 maxclients 2147483647", "not able to handle");
    client.check("CONFIG GET timeout", ["timeout", "0"]);
    client.fails("CONFIG REWRITE", "without a config file");
}

#[test]
fn a_fault_in_the_file_stops_start_up_and_names_its_line() {
    for (config, message) in [("\nmaxclient 5", "line 2: unknown directive"), ("tls-port 6380", "no TLS")] {
        let mut server = Program::Ebbtide.spawn_in(folder_with("redis.conf", config), &["redis.conf"]);
        assert!(!server.await_exit().success());
        assert!(server.log().contains(message), "{}", server.log());
    }
}

#[test]
fn a_directive_without_effect_is_logged_once() {
    let server = Server::with(&["--activerehashing", "no"]);
    let mut client = server.client();
    for _ in 0..2 {
        client.ok("CONFIG SET activerehashing yes activedefrag yes");
    }
    client.check("CONFIG GET activedefrag", ["activedefrag", "yes"]);
    assert_eq!(["activerehashing", "activedefrag"].map(|name| server.log().matches(name).count()), [1, 1]);
}

#[test]
fn the_log_can_be_json_in_a_file_and_follows_its_level() {
    let mut server = Server::with(&["--log-format", "json", "--logfile", "log", "--pidfile", "pid"]);
    assert_eq!(fs::read_to_string(server.dir().join("pid")).unwrap(), format!("{}\n", server.pid()));
    server.client().ok("CONFIG SET loglevel warning");
    assert!(server.terminate().success());
    let log = fs::read_to_string(server.dir().join("log")).unwrap();
    let events: Vec<serde_json::Value> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["message"] == "Listening" && event["port"] == server.port()));
    assert!(!log.contains("Stopped") && !server.dir().join("pid").exists());
}

#[test]
fn lowering_maxmemory_evicts_without_a_write() {
    let server = Server::with(&["--maxmemory-policy", "allkeys-lru"]);
    let mut client = server.client();
    client.pipeline((0..4000).map(|key| format!("SETRANGE {key} 999 x")));
    assert!(number(&mut client, "used_memory") > 4_000_000);
    assert!((1000..1400).contains(&client.run("MEMORY USAGE 7 SAMPLES 0").int()));
    assert!(client.run("MEMORY USAGE absent").is_nil());
    assert_eq!(client.run("MEMORY STATS").field("keys.count").int(), 4000);
    client.ok("CONFIG SET maxmemory 2m");
    eventually("memory is under the limit", || number(&mut client, "used_memory") <= 2_000_000);
    assert!((1000..3000).contains(&number(&mut client, "evicted_keys")));
}
