//! Requests as bytes on the wire, and several request threads at once.

use std::io::Write;

use crate::support::{Reply, Server};

#[test]
fn a_malformed_request_gets_its_error_after_the_earlier_replies_and_harms_nobody() {
    let server = Server::with(&["--threads", "1"]);
    let mut bystander = server.client();
    bystander.stream().write_all(b"*2\r\n$4\r\nECHO\r\n$4\r\nha").unwrap();
    for (request, error) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*2147483648\r\n", "invalid multibulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n\r\n", "expected '$', got ' '"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n$4\r\nPINGxx", "invalid CRLF in request"),
        ("ECHO \"open\r\n", "unbalanced quotes in request"),
    ] {
        let mut client = server.client();
        client
            .stream()
            .write_all(format!("*1\r\n$4\r\nPING\r\n{request}SET after 1\r\n").as_bytes())
            .unwrap();
        client.check_next("PONG");
        assert_eq!(client.read(), Reply::Error(format!("ERR Protocol error: {error}")));
        client.await_close();
    }
    bystander.stream().write_all(b"lf\r\n").unwrap();
    bystander.check_next("half");
    bystander.check("EXISTS after", 0);
}

#[test]
fn inline_and_empty_requests_mix_with_arrays_of_any_length() {
    let server = Server::start();
    let (mut client, long) = (server.client(), "v".repeat(300_000));
    let set = format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$300000\r\n{long}\r\n");
    let requests = format!("\r\n*0\r\n*-1\r\nECHO \"a\\x41 b\"\n{set}strlen\tk\r\n{set}QUIT\r\n");
    client.stream().write_all(requests.as_bytes()).unwrap();
    for reply in [Reply::from("aA b"), "OK".into(), 300_000.into(), "OK".into(), "OK".into()] {
        client.check_next(reply);
    }
    client.await_close();
}

#[test]
fn no_thread_sees_half_of_a_command_on_several_shards() {
    let server = Server::with(&["--threads", "4"]);
    server.client().ok("MSET a 0 b 0 c 0 d 0 here v");
    let run = |own: u32| {
        let mut client = server.client();
        let round = [
            format!("MSET d {own} c {own} b {own} a {own}"),
            "MGET a b c d".into(),
            ["RENAMENX here there", "RENAMENX there here"][own as usize % 2].into(),
            "EXISTS here there".into(),
            "DBSIZE".into(),
        ];
        for _ in 0..10 {
            for replies in client.pipeline(round.iter().cycle().take(500)).chunks(round.len()) {
                assert!(replies[1].items().iter().all(|value| *value == replies[1][0]), "{replies:?}");
                assert_eq!((replies[3].int(), replies[4].int()), (1, 5));
            }
        }
    };
    std::thread::scope(|threads| (0..4).for_each(|own| drop(threads.spawn(move || run(own)))));
}
