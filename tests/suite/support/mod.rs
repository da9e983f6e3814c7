//! What the tests share: servers on loopback, a blocking client, and waiting for a condition.

mod client;
mod reply;
mod server;

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;

pub use client::{Client, words};
pub use ebbtide::measure::wire::encode;
pub use reply::Reply;
pub use server::{Helper, Port, Program, Server, peer_path, peer_program};

/// How long a test waits for anything. It is generous because the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Polls until `condition` holds, and fails naming `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The wall clock in Unix milliseconds.
pub fn unix_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A scratch folder that holds one file.
pub fn folder_with(name: &str, contents: impl AsRef<[u8]>) -> TempDir {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join(name), contents).unwrap();
    dir
}
