//! Resuming the stream after a restart, with a real server at the other end or taking over the files.

use crate::replication::restarts::{SNAPSHOTS, restart_each_end};
use crate::replication::workload::{assert_identical, scribble};
use crate::replication::{catch_up, follow, syncs};
use crate::support::{Program, Server};

const PROMPT: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

#[test]
#[ignore = "needs real peers"]
fn ebbtide_and_valkey_resume_after_a_restart_of_either() {
    let flags = [SNAPSHOTS, PROMPT].concat();
    restart_each_end(Program::Ebbtide, Program::Valkey, &flags);
    restart_each_end(Program::Valkey, Program::Ebbtide, &flags);
}

#[test]
#[ignore = "needs real peers"]
fn a_replica_resumes_from_the_other_programs_snapshot() {
    let primary = Server::start();
    let (port, mut rng) = (primary.port().to_string(), fastrand::Rng::with_seed(5));
    let flags = [&SNAPSHOTS[..], &["--replicaof", "127.0.0.1", &port]].concat();
    let mut replica = Program::Valkey.start(&flags);
    catch_up(&primary, &replica);
    for (resumed, program) in (1..).zip([Program::Ebbtide, Program::Valkey]) {
        scribble(&mut primary.client(), &mut rng, 500);
        assert_identical(&primary, &replica);
        replica.client().run("CONFIG SET rdb-format valkey-9");
        assert!(replica.terminate().success());
        scribble(&mut primary.client(), &mut rng, 100);
        replica = program.start_in(replica.into_dir(), &flags);
        assert_identical(&primary, &replica);
        assert_eq!(syncs(&primary), (1, resumed));
    }
}

#[test]
#[ignore = "needs real peers"]
fn the_real_servers_check_and_load_a_log_that_ends_in_a_bookmark() {
    for (program, peer) in [(Program::Redis, "redis"), (Program::Valkey, "valkey")] {
        let (mut primary, replica) = (Server::with(&["--appendonly", "yes"]), Server::start());
        follow(&replica, primary.port());
        primary.client().ok("SET k v");
        assert!(primary.terminate().success());
        let log = primary.dir().join("appendonlydir");
        let increment = std::fs::read_to_string(log.join("appendonly.aof.1.incr.aof")).unwrap();
        assert!(increment.contains("#ebbtide-stream:"));
        let mut check =
            std::process::Command::new(crate::support::peer_program(peer, &format!("{peer}-check-aof")));
        let output = check.arg(log.join("appendonly.aof.manifest")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        program.start_in(primary.into_dir(), &["--appendonly", "yes"]).client().check("GET k", "v");
    }
}
