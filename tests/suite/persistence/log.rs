use std::fs;
use std::path::PathBuf;

use super::sample::{self, Detail, assert_same, describe};
use super::{LOGGING, folder_with, refused_start, rewrite};
use crate::support::{Program, Server, eventually};

const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

fn increment(server: &Server) -> PathBuf {
    server.dir().join(INCREMENT)
}

fn log_files(server: &Server) -> Vec<String> {
    let entries = fs::read_dir(server.dir().join("appendonlydir")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_killed_server_has_every_acknowledged_write_under_each_policy() {
    for policy in ["always", "everysec", "no"] {
        let mut server = Server::with(&["--appendonly", "yes", "--appendfsync", policy]);
        sample::fill(&mut server.client());
        let expected = describe(&mut server.client(), Detail::FieldDeadlines);
        server.restart();
        assert_same(&describe(&mut server.client(), Detail::FieldDeadlines), &expected);
    }
}

#[test]
fn the_log_has_absolute_deadlines_and_a_del_for_each_expiry() {
    let server = Server::with(LOGGING);
    server.client().ok("SET brief 1 PX 5");
    let log = || fs::read_to_string(increment(&server)).unwrap().replace("\r\n", " ");
    eventually("the expiry is logged", || log().ends_with("DEL $5 brief "));
    assert!(log().contains("PXAT"), "{}", log());
}

#[test]
fn the_log_can_be_switched_on_and_off_and_rewritten_while_running() {
    let server = Server::start();
    let mut client = server.client();
    client.fails("WAITAOF 1 0 0", "appendonly is disabled");
    for round in 1..=2 {
        client.check("INCR off", round);
        client.ok("CONFIG SET appendonly yes");
        client.check("INCR on", round);
        client.check("WAITAOF 1 0 0", [1, 0]);
        client.await_info("aof_rewrite_in_progress", 0);
        client.ok("CONFIG SET appendonly no");
    }
    client.ok("CONFIG SET appendonly yes");
    client.await_info("aof_rewrite_in_progress", 0);
    rewrite(&mut client);
    client.check("WAITAOF 1 1 30", [1, 0]);
    assert_eq!(log_files(&server).len(), 3, "{:?}", log_files(&server));
    let server = Program::Ebbtide.start_in(server.into_dir(), LOGGING);
    server.client().check("MGET off on", ["2", "2"]);
}

#[test]
fn a_torn_tail_is_cut_back_to_the_last_whole_transaction_and_kept() {
    let mut server = Server::with(LOGGING);
    server.client().ok("SET a 1");
    let whole = fs::read(increment(&server)).unwrap().len();
    server.client().pipeline(["MULTI", "INCR a", "INCR b", "EXEC"]);
    server.kill();
    let log = fs::read(increment(&server)).unwrap();
    for end in [whole + 1, whole + 20, log.len() - "*1\r\n$4\r\nEXEC\r\n".len(), log.len() - 1] {
        fs::write(increment(&server), &log[..end]).unwrap();
        server.restart();
        server.client().check("KEYS *", ["a"]);
        server.client().check("GET a", "1");
        server.kill();
        assert_eq!(fs::read(increment(&server)).unwrap(), log[..whole]);
        let kept = log_files(&server).into_iter().find(|name| name.contains(".torn-")).unwrap();
        let kept = server.dir().join("appendonlydir").join(kept);
        assert_eq!(fs::read(&kept).unwrap(), log[whole..end]);
        fs::remove_file(kept).unwrap();
    }
    fs::write(increment(&server), &log[..whole + 1]).unwrap();
    refused_start(
        server.into_dir(),
        &["--appendonly", "yes", "--aof-load-truncated", "no"],
        &["aof-load-truncated"],
    );
}

#[test]
fn other_damage_stops_start_up_with_file_and_offset_and_changes_nothing() {
    let mut server = Server::with(LOGGING);
    server.kill();
    let set = "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n1\r\n";
    for (damage, complaint) in [
        ("garbage\r\n", "other than a command"),
        ("*2\r\n$3\r\nDEL\r\n$9999\r\na\r\n", "runs over later commands"),
        ("*2\r\n$8\r\nFUNCTION\r\n$5\r\nFLUSH\r\n", "'FUNCTION'"),
        ("*2\r\n$4\r\nLPOP\r\n$1\r\na\r\n", "WRONGTYPE"),
    ] {
        let log = [set, damage, set].concat();
        fs::write(increment(&server), &log).unwrap();
        server = refused_start(
            server.into_dir(),
            LOGGING,
            &[INCREMENT, &format!("offset {}", set.len()), complaint],
        );
        assert_eq!(fs::read_to_string(increment(&server)).unwrap(), log);
    }
    fs::remove_file(increment(&server)).unwrap();
    let server = refused_start(server.into_dir(), LOGGING, &["incr.aof: entity not found"]);
    fs::remove_file(server.dir().join("appendonlydir/appendonly.aof.manifest")).unwrap();
    refused_start(server.into_dir(), LOGGING, &["manifest", "missing"]);
}

#[test]
fn the_single_file_of_redis_6_is_taken_over() {
    let commands =
        b"*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n#TS:1\r\n*3\r\n$6\r\nAPPEND\r\n$4\r\ntext\r\n$1\r\n!\r\n";
    let log = [&include_bytes!("files/from-redis-6.2.rdb")[..], commands].concat();
    let mut server = Program::Ebbtide.start_in(folder_with("appendonly.aof", &log), LOGGING);
    server.client().check("APPEND text ?", 7);
    server.restart();
    server.client().check("GET text", "hello!?");
}

#[test]
fn a_write_that_does_not_fit_on_the_disk_is_not_acknowledged() {
    for policy in ["always", "everysec"] {
        let mut server = Server::with(&["--appendonly", "yes", "--appendfsync", policy]);
        let mut client = server.client();
        client.ok("SET a 1");
        server.limit_files(Some(10_000));
        client.fails(&format!("SET large {}", "x".repeat(20_000)), "MISCONF");
        client.fails("SET a 2", "MISCONF");
        client.check("GET a", "1");
        assert_eq!(client.info("aof_last_write_status").unwrap(), "err");

        server.limit_files(None);
        client.await_reply("SET a 3", "OK");
        server.restart();
        server.client().check("GET a", "3");
    }
}

#[test]
fn a_blocked_client_is_not_given_what_the_log_has_not_taken() {
    for policy in ["always", "everysec"] {
        let server = Server::with(&["--appendonly", "yes", "--appendfsync", policy]);
        let (mut worker, mut producer) = (server.client(), server.client());
        worker.send("BLMOVE jobs taken LEFT LEFT 0");
        producer.await_info("blocked_clients", 1);
        server.limit_files(Some(10_000));
        producer.fails(&format!("RPUSH jobs {}", "x".repeat(20_000)), "MISCONF");
        assert!(worker.read().is_error("MISCONF"));
    }
}

#[test]
fn writes_are_refused_while_the_first_log_cannot_be_made() {
    let server = Server::start();
    let (mut client, obstacle) = (server.client(), server.dir().join("appendonlydir"));
    fs::write(&obstacle, "").unwrap();
    client.ok("CONFIG SET appendonly yes");
    client.await_info("aof_last_bgrewrite_status", "err");
    client.fails("SET a 1", "MISCONF");
    client.ok("CONFIG SET appendonly no");
    client.await_reply("SET a 1", "OK");

    client.ok("CONFIG SET appendonly yes");
    client.await_info("aof_last_write_status", "err");
    fs::remove_file(&obstacle).unwrap();
    client.await_reply("SET a 2", "OK");
    Program::Ebbtide.start_in(server.into_dir(), LOGGING).client().check("GET a", "2");
}

#[test]
fn under_always_no_message_tells_of_a_write_before_the_log_has_it() {
    let server = Server::with(&["--appendonly", "yes", "--appendfsync", "always", "--threads", "4"]);
    let mut writer = server.client();
    writer.ok("CONFIG SET notify-keyspace-events K$");
    let listeners =
        [&["SUBSCRIBE news"][..], &["SUBSCRIBE __keyspace@0__:k"], &["CLIENT TRACKING on", "GET k"]];
    for (round, requests) in listeners.into_iter().enumerate() {
        let mut listener = server.client3();
        listener.pipeline(requests);
        let script = "redis.call('set', 'k', ARGV[1]) redis.call('publish', 'news', 1)
                      local start = os.clock() while os.clock() < start + 0.1 do end";
        let value = format!("value {round}");
        writer.try_send(&["EVAL", script, "0", &value]).unwrap();
        listener.read();
        assert!(fs::read_to_string(increment(&server)).unwrap().contains(&value), "{requests:?}");
        assert!(writer.read().is_nil());
    }
}
