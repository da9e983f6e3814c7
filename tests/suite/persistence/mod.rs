//! Snapshots and the append-only log, through a server.

mod kills;
mod log;
pub mod sample;
mod snapshots;

use tempfile::TempDir;

use crate::support::folder_with;
use crate::support::{Client, Program, Server};

pub const LOGGING: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

pub fn rewrite(client: &mut Client) {
    client.check("BGREWRITEAOF", "Background append only file rewriting started");
    client.await_info("aof_rewrite_in_progress", 0);
    assert_eq!(client.info("aof_last_bgrewrite_status").unwrap(), "ok");
}

/// Starts a server that must give up, saying each of `complaints`.
#[track_caller]
pub fn refused_start(dir: TempDir, flags: &[&str], complaints: &[&str]) -> Server {
    let mut server = Program::Ebbtide.spawn_in(dir, flags);
    assert!(!server.await_exit().success());
    complaints.iter().for_each(|complaint| assert!(server.log().contains(complaint), "{}", server.log()));
    server
}
