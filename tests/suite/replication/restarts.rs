//! Resuming the stream after a restart, and never resuming it wrongly.

use super::workload::{assert_identical, scribble};
use super::{catch_up, number, pair, syncs};
use crate::support::{Program, Server, eventually, unix_ms};

pub const SNAPSHOTS: [&str; 2] = ["--save", "3600 1"];
const DEBUG: [&str; 2] = ["--enable-debug-command", "yes"];
const LOG: [&str; 2] = ["--appendonly", "yes"];

fn replica_of(primary: &Server, program: Program, flags: &[&str]) -> Server {
    let replica =
        program.start(&[flags, &["--replicaof", "127.0.0.1", &primary.port().to_string()]].concat());
    catch_up(primary, &replica);
    replica
}

fn stop(server: &mut Server) {
    assert!(server.terminate().success());
}

/// Each end restarts in turn, with keys dying meanwhile and the stream in a database other than 0.
pub fn restart_each_end(primary: Program, replica: Program, flags: &[&str]) {
    let (mut primary, mut rng) = (primary.start(flags), fastrand::Rng::with_seed(4));
    let mut replica = replica_of(&primary, replica, flags);
    scribble(&mut primary.client(), &mut rng, 500);
    let mut client = primary.client();
    client.pipeline(["SELECT 3", "SET count 1", "SET rescued 1 PX 600000", "WAIT 1 0"]);
    stop(&mut replica);
    client.pipeline(["INCR count", "PERSIST rescued"]);
    replica.restart();
    assert_identical(&primary, &replica);
    assert_eq!(syncs(&primary), (1, 1));

    let deadline = unix_ms() + 300;
    client.pipeline([
        "SELECT 7".into(),
        format!("SET doomed 1 PXAT {deadline}"),
        format!("HSETEX emptied PXAT {deadline} FIELDS 1 a 1"),
        "WAIT 1 0".into(),
    ]);
    stop(&mut primary);
    eventually("the keys are dead", || unix_ms() > deadline);
    primary.restart();
    scribble(&mut primary.client(), &mut rng, 500);
    assert_identical(&primary, &replica);
    assert_eq!(syncs(&primary), (0, 1));
    let mut client = replica.client();
    client.ok("SELECT 7");
    client.await_reply("DBSIZE", 0);
}

#[test]
fn either_end_resumes_from_its_snapshot() {
    restart_each_end(Program::Ebbtide, Program::Ebbtide, &SNAPSHOTS);
}

#[test]
fn either_end_resumes_from_its_log() {
    restart_each_end(Program::Ebbtide, Program::Ebbtide, &LOG);
}

#[test]
fn a_key_that_was_dead_but_unswept_leaves_the_replica_after_the_primary_restarts() {
    // SAVE leaves the key out, so nobody may resume from its file.
    for (is_clean, want) in [(true, (0, 1)), (false, (1, 0))] {
        let (mut primary, replica) = pair(&[SNAPSHOTS, DEBUG].concat());
        let (mut client, deadline) = (primary.client(), unix_ms() + 100);
        client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
        client.ok(&format!("SET dead 1 PXAT {deadline}"));
        eventually("the key is dead", || unix_ms() > deadline);
        catch_up(&primary, &replica);
        if is_clean {
            stop(&mut primary)
        } else {
            client.ok("SAVE")
        }
        primary.restart();
        primary.client().check("DBSIZE", 0);
        catch_up(&primary, &replica);
        replica.client().check("DBSIZE", 0);
        assert_eq!(syncs(&primary), want);
    }
}

#[test]
fn a_replica_that_is_ahead_of_its_restarted_primary_gets_a_full_sync() {
    let (mut primary, replica) = pair(&[]);
    primary.client().pipeline(["SET k 1", "SAVE", "SET k 2", "WAIT 1 0"]);
    replica.signal(rustix::process::Signal::STOP);
    primary.restart();
    // Enough for the new stream to pass the replica's offset.
    primary.client().pipeline((0..20).map(|n| format!("SET other:{n} 1")));
    replica.signal(rustix::process::Signal::CONT);
    assert_identical(&primary, &replica);
    replica.client().check("GET k", "1");
    assert_eq!(syncs(&primary), (1, 0));
}

#[test]
fn a_killed_replica_resumes_from_its_last_snapshot_but_not_from_a_log_that_went_on() {
    for (flags, want) in [(SNAPSHOTS, (1, 2)), (LOG, (2, 1))] {
        let primary = Server::start();
        let mut replica = replica_of(&primary, Program::Ebbtide, &flags);
        stop(&mut replica);
        replica.restart();
        catch_up(&primary, &replica);
        primary
            .client()
            .pipeline(["INCR count", "WAITAOF 0 1 1500"].iter().take(1 + usize::from(flags == LOG)));
        catch_up(&primary, &replica);
        replica.restart();
        assert_identical(&primary, &replica);
        assert_eq!(syncs(&primary), want);
    }
}

#[test]
fn a_primarys_snapshot_seeds_a_new_replica() {
    let (primary, _first) = pair(&[]);
    let mut client = primary.client();
    client.pipeline(["SELECT 3", "INCR count", "SAVE", "INCR count"]);
    let dir = crate::support::folder_with("dump.rdb", std::fs::read(primary.dir().join("dump.rdb")).unwrap());
    let second = Program::Ebbtide.start_in(dir, &["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    assert_identical(&primary, &second);
    assert_eq!(syncs(&primary), (1, 1));
}

#[test]
fn data_that_is_reloaded_from_a_file_reaches_the_replicas() {
    let (primary, replica) = pair(&DEBUG);
    primary.client().pipeline(["SET k 1", "SAVE", "SET k 2", "WAIT 1 0", "DEBUG RELOAD NOSAVE"]);
    replica.client().await_reply("GET k", "1");
}

#[test]
fn a_restarted_primary_stops_recording_once_no_replica_could_resume() {
    let (mut primary, replica) = pair(&[SNAPSHOTS, ["--repl-backlog-size", "16kb"]].concat());
    drop(replica);
    stop(&mut primary);
    primary.restart();
    assert_eq!(number(&primary, "repl_backlog_active"), 1);
    primary.client().ok(&format!("SET k {}", "x".repeat(200_000)));
    primary.client().await_info("repl_backlog_active", 0);
}
