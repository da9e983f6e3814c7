//! What the server asks of Linux.

use std::fs;

use crate::support::Server;

#[test]
fn the_allocator_does_not_keep_the_keyspace_off_huge_pages() {
    let setting = |process: &str| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.lines().find_map(|line| Some(line.strip_prefix("THP_enabled:")?.trim() == "1"))
    };
    let server = Server::start();
    assert!(setting(&server.pid().to_string()) >= setting("self"));
}
