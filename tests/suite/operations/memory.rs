//! Resident memory follows the data.

use crate::support::{Client, Server, eventually};

const MEGABYTE: usize = 1 << 20;

fn resident_bytes(client: &mut Client) -> usize {
    client.info("used_memory_rss").unwrap().parse().unwrap()
}

#[test]
fn memory_goes_back_when_nine_large_values_in_ten_are_removed() {
    const KEYS: usize = 12_000;
    let server = Server::start();
    let mut client = server.client();
    let before = resident_bytes(&mut client);
    client.pipeline((0..KEYS).map(|key| format!("SETRANGE {key} 4999 x")));
    assert!(resident_bytes(&mut client) > before + 50 * MEGABYTE);
    client.pipeline((0..KEYS).filter(|key| key % 10 != 0).map(|key| format!("DEL {key}")));
    eventually("memory to go back", || resident_bytes(&mut client) < before + 25 * MEGABYTE);
    client.check("GETRANGE 10 -1 -1", "x");
}

#[test]
fn the_highest_database_costs_no_more_than_the_first() {
    let server = Server::with(&["--databases", "16384"]);
    let mut client = server.client();
    let before = resident_bytes(&mut client);
    client.ok("SELECT 16383");
    client.pipeline((0..1000).map(|key| format!("SET {key} v")));
    assert!(resident_bytes(&mut client) < before + 15 * MEGABYTE);
}
