//! Streams and consumer groups over the wire.

use crate::array;
use crate::support::{Client, Reply, Server, unix_ms};

/// Fills `s` with the entries 1-0 to `len`-0.
fn fill(client: &mut Client, len: usize) {
    client.pipeline((1..=len).map(|n| format!("XADD s {n} n {n}")));
}

fn entry(n: usize) -> Reply {
    array![format!("{n}-0"), ["n", &n.to_string()]]
}

fn ids(entries: &Reply) -> Vec<String> {
    entries.items().iter().map(|entry| entry[0].text()).collect()
}

#[test]
fn ids_only_grow() {
    let server = Server::start();
    let mut client = server.client();
    client.fails("XADD s 0-0 f v", "greater than 0-0");
    client.check("EXISTS s", 0);
    client.check("XADD s 0-* f v", "0-1");
    client.check("XADD s 5 f v", "5-0");
    client.check("XADD s 5-* f v", "5-1");
    client.check("XDEL s 5-1 9-9", 1);
    client.fails("XADD s 5-1 f v", "equal or smaller");
    let before = unix_ms();
    let id = client.run("XADD s * f v").text();
    assert!((before..=unix_ms()).contains(&id.strip_suffix("-0").unwrap().parse().unwrap()));
    client.ok("XSETID s 18446744073709551615-18446744073709551615");
    client.fails("XADD s * f v", "exhausted");
}

#[test]
fn ranges_cross_chunks_in_both_directions() {
    let server = Server::start();
    let mut client = server.client();
    fill(&mut client, 250);
    client.check("XRANGE s (99 101", [entry(100), entry(101)]);
    client.check("XREVRANGE s (202-0 - COUNT 2", [entry(201), entry(200)]);
    client.check("XREAD COUNT 1 STREAMS none s 0 100", array![array!["s", [entry(101)]]]);
    client.check("XREAD STREAMS s +", array![array!["s", [entry(250)]]]);
    assert!(client.run("XREAD STREAMS s $").is_nil());
}

#[test]
fn an_approximate_trim_removes_whole_chunks_and_an_empty_stream_keeps_its_key() {
    let server = Server::start();
    let mut client = server.client();
    fill(&mut client, 450);
    client.check("XTRIM s MAXLEN ~ 10 LIMIT 150", 100);
    client.check("XTRIM s MINID ~ 350", 200);
    client.check("XTRIM s MINID 350", 49);
    client.check("XADD s MAXLEN 0 451 n 451", "451-0");
    client.check("XLEN s", 0);
    client.check("EXISTS s", 1);
}

#[test]
fn a_group_delivers_each_entry_once_and_keeps_it_pending_until_it_is_acknowledged() {
    let server = Server::start();
    let mut client = server.client();
    fill(&mut client, 3);
    client.ok("XGROUP CREATE s g 0");
    client.check("XREADGROUP GROUP g ann COUNT 2 STREAMS s >", array![array!["s", [entry(1), entry(2)]]]);
    assert_eq!(client.run("XINFO GROUPS s")[0].field("lag").int(), 1);
    client.check("XREADGROUP GROUP g bob STREAMS s >", array![array!["s", [entry(3)]]]);
    client.check("XACK s g 1 1", 1);
    client.check("XREADGROUP GROUP g ann STREAMS s 0", array![array!["s", [entry(2)]]]);
    client.check("XPENDING s g", array![2, "2-0", "3-0", [["ann", "1"], ["bob", "1"]]]);
    assert_eq!(client.run("XPENDING s g - + 9 ann")[0][3].int(), 2);
}

#[test]
fn a_bad_stream_leaves_the_others_undelivered() {
    let server = Server::start();
    let mut client = server.client();
    fill(&mut client, 1);
    client.ok("XGROUP CREATE s g 0");
    client.fails("XREADGROUP GROUP g ann STREAMS s none > >", "NOGROUP");
    client.check("XINFO CONSUMERS s g", array![]);
}

#[test]
fn claims_take_only_idle_entries_and_forget_deleted_ones() {
    let server = Server::start();
    let mut client = server.client();
    fill(&mut client, 4);
    client.ok("XGROUP CREATE s g 0");
    client.run("XREADGROUP GROUP g ann STREAMS s >");
    client.check("XCLAIM s g ann 0 2 3 4 IDLE 900000 JUSTID", ["2-0", "3-0", "4-0"]);
    client.check("XDEL s 2", 1);
    client.check("XAUTOCLAIM s g bob 600000 - COUNT 2", array!["4-0", [entry(3)], ["2-0"]]);
    client.check("XCLAIM s g bob 600000 1 4", [entry(4)]);
    assert_eq!(ids(&client.run("XPENDING s g - + 9 bob")), ["3-0", "4-0"]);
    client.check("XGROUP DELCONSUMER s g bob", 2);
    assert_eq!(ids(&client.run("XPENDING s g - + 9")), ["1-0"]);
}

fn block(server: &Server, line: &str, waiting: usize) -> Client {
    let mut client = server.client();
    client.send(line);
    server.client().await_info("blocked_clients", waiting);
    client
}

#[test]
fn a_new_entry_wakes_every_reader_but_one_consumer_of_a_group() {
    let server = Server::start();
    let mut client = server.client();
    fill(&mut client, 1);
    client.ok("XGROUP CREATE s g $");
    let lines = [
        "XREAD BLOCK 0 STREAMS other s $ $",
        "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >",
        "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >",
        "XREAD BLOCK 0 STREAMS s 1",
    ];
    let mut waiting: Vec<_> = lines.iter().zip(1..).map(|(line, nth)| block(&server, line, nth)).collect();
    client.run("XADD s 2 n 2");
    [0, 1, 3].into_iter().for_each(|nth| waiting[nth].check_next(array![array!["s", [entry(2)]]]));
    client.run("XADD s 3 n 3");
    waiting[2].check_next(array![array!["s", [entry(3)]]]);
    assert!(client.run("XREAD BLOCK 1 STREAMS s $").is_nil());
}

#[test]
fn a_reader_that_waits_for_a_later_id_holds_up_nobody() {
    let server = Server::start();
    let mut far = block(&server, "XREAD BLOCK 0 STREAMS s 5", 1);
    let mut near = block(&server, "XREAD BLOCK 0 STREAMS s 0", 2);
    server.client().run("XADD s 1 n 1");
    near.check_next(array![array!["s", [entry(1)]]]);
    server.client().run("XADD s 6 n 6");
    far.check_next(array![array!["s", [entry(6)]]]);
}

#[test]
fn a_waiting_consumer_learns_that_its_group_is_gone() {
    let server = Server::start();
    let mut client = server.client();
    let endings = [
        ("XGROUP DESTROY s g", "NOGROUP"),
        ("DEL s", "NOGROUP"),
        ("FLUSHALL", "NOGROUP"),
        ("SET s v", "WRONGTYPE"),
    ];
    for (ending, error) in endings {
        client.ok("XGROUP CREATE s g $ MKSTREAM");
        let mut consumer = block(&server, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >", 1);
        client.run(ending);
        assert!(consumer.read().is_error(error), "{ending}");
    }
}

#[test]
fn a_backlog_too_long_for_one_reply_is_delivered_in_several() {
    let server = Server::with(&["--max-reply-size", "1mb"]);
    let mut client = server.client();
    client.ok("XGROUP CREATE s g 0 MKSTREAM");
    client.pipeline((0..15).map(|_| format!("XADD s * f {}", "v".repeat(100_000))));
    for entries in [10, 5] {
        assert_eq!(client.run("XREADGROUP GROUP g ann NOACK STREAMS s >")[0][1].items().len(), entries);
    }
}
