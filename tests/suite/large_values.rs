//! Large values, which are read into memory of their own and shared with replies.

use std::io::Write;

use fastrand::Rng;

use crate::seeding::seeded;
use crate::support::{Client, Reply, Server, encode};

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Lengths around the sizes at which a value is treated differently.
fn any_length(rng: &mut Rng) -> usize {
    [0, 5000, 16 << 10, 32 << 10, 100_000, 128 << 10, 700_000][rng.usize(..7)].max(2) + rng.usize(..5) - 2
}

#[track_caller]
fn expect_bulk(client: &mut Client, want: &[u8]) {
    assert!(client.read() == Reply::Bulk(want.to_vec()), "a value of {} bytes differs", want.len());
}

#[test]
fn large_arguments_arrive_whole_wherever_they_stand_and_however_they_are_split() {
    let (server, mut rng) = (Server::start(), seeded());
    let mut client = server.client();
    for _ in 0..30 {
        let [key, first, second, third] =
            [(); 4].map(|()| any_length(&mut rng)).map(|len| noise(&mut rng, len));
        let mut requests = Vec::new();
        let commands: [&[&[u8]]; 8] = [
            &[b"MSET", &key, &first, b"other", &second],
            &[b"SET", b"timed", &third, b"EX", b"100"],
            &[b"MULTI"],
            &[b"APPEND", b"other", &first],
            &[b"EXEC"],
            &[b"GET", &key],
            &[b"GET", b"other"],
            &[b"GET", b"timed"],
        ];
        commands.iter().for_each(|args| encode(args, &mut requests));
        let mut rest = &requests[..];
        while !rest.is_empty() {
            let most = [3, 2000, 70_000, 1 << 21][rng.usize(..4)];
            client
                .stream()
                .write_all(rest.split_off(..rng.usize(1..=most).min(rest.len())).unwrap())
                .unwrap();
        }
        ["OK", "OK", "OK", "QUEUED"].into_iter().for_each(|status| client.check_next(status));
        assert_eq!(client.read().items(), [Reply::Int((first.len() + second.len()) as i64)]);
        for want in [&first, &[&second[..], &first].concat(), &third] {
            expect_bulk(&mut client, want);
        }
    }
}

#[test]
fn a_request_may_have_many_large_arguments_or_a_very_long_one() {
    let (server, mut rng) = (Server::start(), seeded());
    let mut client = server.client();
    let mut request = vec![b"RPUSH".to_vec(), b"list".to_vec()];
    request.extend((0..100).map(|index| noise(&mut rng, if index == 7 { 21 << 20 } else { 150_000 })));
    assert_eq!(client.call(&request), Reply::Int(100));
    for want in &request[2..] {
        client.send("LPOP list");
        expect_bulk(&mut client, want);
    }
}

#[test]
fn a_large_argument_is_held_to_the_protocol_and_to_the_input_limit() {
    let server = Server::with(&["--client-query-buffer-limit", "1mb"]);
    let start = |len: usize| {
        [format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${len}\r\n").into_bytes(), vec![b'x'; len]].concat()
    };
    let mut client = server.client();
    client.stream().write_all(&[&start(300_000)[..], b"xx"].concat()).unwrap();
    assert_eq!(client.read(), Reply::Error("ERR Protocol error: invalid CRLF in request".into()));

    let mut client = server.client();
    client.stream().write_all(&start(8 << 20)).ok();
    client.await_close();
    server.client().check("EXISTS k", 0);
}

#[test]
fn a_large_write_survives_being_parked() {
    let (server, mut rng) = (Server::start(), seeded());
    let (mut writer, mut operator, value) = (server.client(), server.client(), noise(&mut rng, 400_000));
    operator.ok("CLIENT PAUSE 100000 WRITE");
    writer.try_send(&[b"SET", b"key", &value[..]]).unwrap();
    writer.try_send(&[&b"SET"[..], b"next", &value[1..]]).unwrap();
    operator.check("EXISTS key", 0);
    operator.ok("CLIENT UNPAUSE");
    for (key, want) in [("key", &value[..]), ("next", &value[1..])] {
        writer.check_next("OK");
        operator.send(&format!("GET {key}"));
        expect_bulk(&mut operator, want);
    }
}

#[test]
fn a_reply_that_waits_in_its_socket_keeps_the_value_that_was_read() {
    const READS: usize = 5;
    let (server, mut rng) = (Server::with(&["--threads", "1"]), seeded());
    let (mut writer, mut reader) = (server.client(), server.client());
    for round in 0..40 {
        let len = any_length(&mut rng).max(10);
        let value = noise(&mut rng, len);
        assert!(writer.call(&[b"SET", b"key", &value[..]]).is(&"OK".into()));
        (0..READS).for_each(|_| reader.send("GET key"));
        reader.send(&format!("SET asked {round}"));
        writer.await_reply("GET asked", round.to_string().as_str());
        // A change in place, or new values in the memory that the old one frees.
        for _ in 0..3 {
            let other = noise(&mut rng, len);
            let change: &[&[u8]] =
                if round % 2 == 0 { &[b"SETRANGE", b"key", b"0", &other] } else { &[b"SET", b"key", &other] };
            assert!(!matches!(writer.call(change), Reply::Error(_)));
        }
        (0..READS).for_each(|_| expect_bulk(&mut reader, &value));
        reader.check_next("OK");
    }
}

#[test]
fn replies_of_all_sizes_keep_their_order_on_sockets_that_fill_up() {
    let (server, mut rng) = (Server::with(&["--threads", "1"]), seeded());
    let values: Vec<_> = (0..20).map(|_| any_length(&mut rng)).collect();
    let values: Vec<_> = values.into_iter().map(|len| noise(&mut rng, len)).collect();
    let mut clients = [server.client(), server.client()];
    for (key, value) in values.iter().enumerate() {
        clients[0].call(&[b"SET", key.to_string().as_bytes(), value]);
    }
    let asked = [(); 2].map(|()| Vec::from_iter((0..300).map(|_| rng.usize(..values.len()))));
    for (client, keys) in clients.iter_mut().zip(&asked) {
        keys.iter().for_each(|key| client.send(&format!("GET {key}")));
    }
    for turn in 0..300 {
        for (client, keys) in clients.iter_mut().zip(&asked) {
            expect_bulk(client, &values[keys[turn]]);
        }
    }
}

const BURST_REQUESTS: usize = 25;
const ONE_THREAD: [&str; 4] = ["--threads", "1", "--enable-debug-command", "yes"];

/// Has a server with one thread find a megabyte of `request` waiting, each with a large last argument.
fn send_burst(server: &Server, request: &[&str]) -> Client {
    let (mut client, padding) = (server.client(), "x".repeat(40_000));
    // This widens the socket's window.
    client.call(&["SET", "wide", &"x".repeat(4 << 20)]);
    let mut burst = b"DEBUG SLEEP 0.05\r\n".to_vec();
    (0..BURST_REQUESTS).for_each(|_| encode(&[request, &[&padding]].concat(), &mut burst));
    client.stream().write_all(&burst).unwrap();
    client.check_next("OK");
    client
}

#[test]
fn a_burst_of_large_messages_does_not_flood_a_subscriber_that_reads() {
    let limit = ["--client-output-buffer-limit", "pubsub 700kb 0 0"];
    let server = Server::with(&[&ONE_THREAD[..], &limit].concat());
    let mut subscriber = server.client();
    subscriber.run("SUBSCRIBE c");
    for request in [&["PUBLISH", "c"][..], &["EVAL", "return redis.call('publish', 'c', ARGV[1])", "0"]] {
        std::thread::scope(|scope| {
            scope.spawn(|| (0..BURST_REQUESTS).for_each(|_| assert_eq!(subscriber.read().items().len(), 3)));
            let mut publisher = send_burst(&server, request);
            (0..BURST_REQUESTS).for_each(|_| publisher.check_next(1));
        });
    }
}

#[test]
fn a_burst_of_large_and_slow_requests_lets_others_in() {
    for seconds in [0.005, 0.001] {
        let server = Server::with(&ONE_THREAD);
        let mut other = server.client();
        other.stream().write_all(b"BLPOP runs 0\r\nLLEN runs\r\n").unwrap();
        server.client().await_info("blocked_clients", 1);
        // The first few are read together, and the other client is woken only after those.
        let script = format!(
            "local start = os.clock() while os.clock() - start < {seconds} do end
             if redis.call('incr', 'count') > 5 then redis.call('rpush', 'runs', 1) end"
        );
        let _hog = send_burst(&server, &["EVAL", &script, "0"]);
        other.read();
        assert!(other.read().int() < 10);
    }
}
