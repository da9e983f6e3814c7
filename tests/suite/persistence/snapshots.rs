use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::Signal;
use tempfile::TempDir;

use super::sample::{self, Detail, assert_same, describe};
use super::{folder_with, refused_start};
use crate::support::{Client, Program, Server, eventually, unix_ms};

const FORMATS: [&str; 4] = ["redis-6", "redis-7", "redis-8", "valkey-9"];

fn kept_file(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/suite/persistence/files/{name}.rdb")))
        .unwrap()
}

#[test]
fn kept_files_of_every_format_still_load() {
    let original = Server::start();
    sample::fill(&mut original.client());
    let ours = FORMATS.map(|name| (name, Detail::FieldDeadlines));
    let theirs = [
        ("from-redis-6.2", Detail::Values),
        ("from-redis-8.8", Detail::FieldDeadlines),
        ("from-valkey-9.1", Detail::FieldDeadlines),
    ];
    for (name, detail) in ours.into_iter().chain(theirs) {
        println!("{name}");
        let server = Program::Ebbtide.start_in(folder_with("dump.rdb", kept_file(name)), &[]);
        assert_same(&describe(&mut server.client(), detail), &describe(&mut original.client(), detail));
    }
}

#[test]
fn every_format_and_dump_bring_everything_back() {
    let server = Server::with(&["--enable-debug-command", "yes"]);
    let mut client = server.client();
    sample::fill(&mut client);
    sample::fill_large(&mut client);
    let (expected, stream) =
        (describe(&mut client, Detail::FieldDeadlines), client.run("XINFO STREAM stream FULL"));
    for format in FORMATS {
        client.ok(&format!("CONFIG SET rdb-format {format}"));
        client.ok("DEBUG RELOAD");
    }
    for key in client.run("KEYS [^k]*").sorted() {
        let (payload, deadline) =
            (client.run(&format!("DUMP {key}")), client.run(&format!("PEXPIRETIME {key}")));
        let deadline = deadline.int().max(0).to_string();
        let reply = client.call(&[
            b"RESTORE",
            key.as_bytes(),
            deadline.as_bytes(),
            payload.bytes(),
            b"REPLACE",
            b"ABSTTL",
        ]);
        assert_eq!(reply.text(), "OK");
    }
    assert_same(&describe(&mut client, Detail::FieldDeadlines), &expected);
    client.check("XINFO STREAM stream FULL", stream);
}

#[test]
fn bgsave_shows_the_instant_of_its_request_without_dead_keys() {
    let mut server = Server::with(&["--enable-debug-command", "yes"]);
    let mut client = server.client();
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    client.pipeline(["SET kept old", "SET dead 1 PX 1", "SET dying 1 PX 1500"]);
    let start = unix_ms();
    eventually("the first deadline passes", || unix_ms() > start + 2);
    client.pipeline(["BGSAVE", "SET kept new", "SET added 1", "FLUSHALL"]);
    client.await_info("rdb_bgsave_in_progress", 0);
    assert!(!fs::read(server.dir().join("dump.rdb")).unwrap().windows(4).any(|bytes| bytes == b"dead"));

    eventually("the second deadline passes", || unix_ms() > start + 1500);
    server.restart();
    let mut client = server.client();
    client.check("DBSIZE", 1);
    client.check("GET kept", "old");
}

#[test]
fn a_save_point_saves_and_so_does_stopping_unless_told_not_to() {
    let mut server = Server::with(&["--save", "1 2"]);
    let mut client = server.client();
    client.ok("MSET a 1 b 1");
    client.await_info("rdb_changes_since_last_save", 0);
    assert!(client.run("LASTSAVE").int() >= unix_ms() / 1000 - 20);
    client.ok("SET a 2");
    client.send("SHUTDOWN NOSAVE");
    assert!(server.await_exit().success());

    server.restart();
    server.signal(Signal::HUP);
    server.client().check("INCR a", 2);
    assert!(server.terminate().success());
    server.restart();
    server.client().check("GET a", "2");
}

#[test]
fn a_failed_save_stops_writes_and_shutdown_until_one_succeeds() {
    let server = Server::with(&["--save", "3600 1"]);
    let (mut client, obstacle) = (server.client(), server.dir().join("dump.rdb"));
    fs::create_dir(&obstacle).unwrap();
    client.ok("SET a 1");
    client.fails("SAVE", "dump.rdb");
    client.fails("SET a 2", "MISCONF");
    client.fails("EVAL 'return redis.call(\"DEL\", \"a\")' 0", "MISCONF");
    client.fails("SHUTDOWN", "Errors trying to SHUTDOWN");
    client.check("GET a", "1");
    fs::remove_dir(&obstacle).unwrap();
    client.await_reply("SET a 2", "OK");
}

#[test]
fn a_damaged_snapshot_stops_start_up_and_is_left_alone() {
    let mut bytes = kept_file("redis-7");
    bytes.truncate(bytes.len() - 30);
    let server =
        refused_start(folder_with("dump.rdb", &bytes), &["--save", "1 1"], &["dump.rdb", "at offset"]);
    assert_eq!(fs::read(server.dir().join("dump.rdb")).unwrap(), bytes);
    refused_start(folder_with("dump.rdb", kept_file("redis-7")), &["--databases", "4"], &["database 9"]);
}

#[test]
fn two_servers_cannot_share_a_folder() {
    let first = Server::with(&["--save", "3600 1"]);
    let folder = first.dir().to_str().unwrap();
    refused_start(
        TempDir::new().unwrap(),
        &["--dir", folder, "--appendonly", "yes"],
        &["in use by another process"],
    );
    let without_files = Server::with(&["--dir", folder]);
    without_files.client().fails("SAVE", "in use by another process");
    without_files.client().fails("CONFIG SET appendonly yes", "in use by another process");
}

/// Its snapshot is a pipe, so the load lasts until the test fills that.
fn loading_server() -> (Server, PathBuf) {
    let dir = TempDir::new().unwrap();
    let pipe = dir.path().join("dump.rdb");
    mknodat(CWD, &pipe, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap();
    let server = Program::Ebbtide.spawn_in(dir, &["--save", "3600 1"]);
    eventually("the server listens", || Client::connect(server.port()).is_ok());
    server.client().fails("GET text", "LOADING");
    (server, pipe)
}

#[test]
fn a_stop_during_the_load_leaves_the_snapshot_alone() {
    for by_signal in [true, false] {
        let (mut server, pipe) = loading_server();
        let mut client = server.client();
        if by_signal {
            server.signal(Signal::TERM)
        } else {
            client.send("SHUTDOWN SAVE")
        }
        assert!(server.await_exit().success());
        assert!(fs::metadata(pipe).unwrap().file_type().is_fifo());
    }
}

#[test]
fn clients_are_told_of_a_load_that_takes_long() {
    let (server, pipe) = loading_server();
    let mut client = server.client();
    assert_eq!(client.info("loading").unwrap(), "1");
    assert!(client.info("loading_loaded_perc").is_some());
    fs::write(pipe, kept_file("redis-7")).unwrap();
    client.await_reply("GET text", "hello");
}

#[test]
fn the_largest_numbers_that_commands_accept_come_back_in_every_format() {
    let server = Server::with(&["--enable-debug-command", "yes"]);
    let (mut client, most, last_id) = (server.client(), i64::MAX, format!("{0}-{0}", u64::MAX));
    let replies = client.pipeline([
        format!("SET text v PXAT {most}"),
        format!("HSETEX small PXAT {most} FIELDS 1 f v"),
        format!("HSETEX large PXAT {most} FIELDS 1 f {}", "v".repeat(5000)),
        format!("XADD stream {last_id} f v"),
        format!("XSETID stream {last_id} ENTRIESADDED {most} MAXDELETEDID {last_id}"),
        format!("XGROUP CREATE stream g 0 ENTRIESREAD {most}"),
        format!("XCLAIM stream g c 0 {last_id} FORCE RETRYCOUNT {most}"),
        format!("XCLAIM stream g c 0 {last_id}"),
    ]);
    assert!(!replies.iter().any(|reply| reply.is_error("")), "{replies:?}");
    let expected = describe(&mut client, Detail::FieldDeadlines);
    let payload = client.run("DUMP small");
    assert_eq!(client.call(&[b"RESTORE", &b"small"[..], b"0", payload.bytes(), b"REPLACE"]).text(), "OK");
    // The last has a lower limit on the deadlines of fields.
    for format in ["redis-6", "redis-7", "valkey-9", "redis-8"] {
        assert_same(&describe(&mut client, Detail::FieldDeadlines), &expected);
        client.ok(&format!("CONFIG SET rdb-format {format}"));
        client.ok("DEBUG RELOAD");
    }
    client.check("DBSIZE", 4);
}

#[test]
fn settings_that_would_leave_data_behind_are_refused_or_warned_of() {
    refused_start(TempDir::new().unwrap(), &["--shutdown-on-sigterm", "save"], &["save points"]);
    let server = Program::Ebbtide.start_in(Server::with(super::LOGGING).into_dir(), &[]);
    assert!(server.log().contains("not loaded since appendonly is off"));
}
