use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use super::number;
use crate::support::{Server, eventually};

#[test]
fn a_password_guards_everything_but_logging_in() {
    let server = Server::start();
    let mut early = server.client();
    early.fails("AUTH x", "without any password configured");
    early.ok("CONFIG SET requirepass sesame");
    early.ok("SET k v");

    let mut client = server.client();
    for line in ["GET k", "PING", "INFO", "MULTI", "HELLO 3", "CONFIG GET requirepass"] {
        client.fails(line, "NOAUTH");
    }
    for line in ["AUTH sesam", "AUTH bob sesame", "HELLO 3 AUTH default no"] {
        client.fails(line, "WRONGPASS");
    }
    assert_eq!(number(&mut early, "acl_access_denied_auth"), 3);
    let long = format!("SET long {}", "x".repeat(300_000));
    assert!(client.pipeline(["AUTH sesame", &long]).iter().all(|reply| reply.is(&"OK".into())));
    client.check("RESET", "RESET");
    client.fails("GET k", "NOAUTH");
    assert_eq!(client.run("HELLO 3 AUTH default sesame").field("proto").int(), 3);
    client.check("GET k", "v");
}

#[test]
fn limits_are_tighter_before_authentication() {
    let server = Server::with(&["--requirepass", "sesame"]);
    for request in ["*11\r\n", "*1\r\n$16385\r\n"] {
        let mut client = server.client();
        client.stream().write_all(request.as_bytes()).unwrap();
        assert!(client.read().is_error("unauthenticated"));
        client.await_close();
    }
    let (deaf, pings) = (server.client(), "PING\r\n".repeat(10_000));
    assert!((0..1000).any(|_| deaf.stream().write_all(pings.as_bytes()).is_err()));
    assert!(server.log().contains("Closing a client past"));
}

#[test]
fn http_is_dropped_before_its_body_runs() {
    let server = Server::start();
    for head in ["POST / HTTP/1.1", "GET / HTTP/1.1", "PUT /x HTTP/1.0", "Host: localhost"] {
        let mut client = server.client();
        client.stream().write_all(format!("{head}\r\n\r\nSET k v\r\n").as_bytes()).unwrap();
        assert!(client.try_read().is_err(), "{head}");
    }
    let mut client = server.client();
    client.check("DBSIZE", 0);
    client.ok("SET protocol HTTP/1.1");
}

#[test]
fn a_unix_socket_serves_outlives_a_kill_and_goes_with_the_server() {
    let mut server = Server::with(&["--unixsocket", "socket", "--unixsocketperm", "660"]);
    server.kill();
    server.restart();
    let path = server.dir().join("socket");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o660);
    let (mut socket, mut reply) = (UnixStream::connect(&path).unwrap(), String::new());
    socket.write_all(b"PING\r\nQUIT\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    assert_eq!(reply, "+PONG\r\n+OK\r\n");
    assert!(server.terminate().success() && !path.exists());
}

#[test]
fn clients_past_maxclients_are_told_so() {
    let server = Server::start();
    let mut first = server.client();
    first.await_info("connected_clients", 1);
    first.ok("CONFIG SET maxclients 1");
    assert!(server.client().read().is_error("max number of clients reached"));
    assert_eq!(number(&mut first, "rejected_connections"), 1);
    drop(first);
    eventually("there is room", || {
        server.client().try_call(&["PING"]).is_ok_and(|reply| reply.is(&"PONG".into()))
    });
}

#[test]
fn timeout_closes_idle_clients_but_not_waiting_ones() {
    let server = Server::start();
    let [mut idle, mut blocked, mut subscriber, mut busy] = [(); 4].map(|()| server.client());
    idle.check("PING", "PONG");
    blocked.send("BLPOP list 0");
    subscriber.run("SUBSCRIBE news");
    busy.ok("CONFIG SET timeout 1");
    busy.await_info("connected_clients", 3);
    idle.await_close();
    busy.check("PUBLISH news x", 1);
    busy.check("RPUSH list x", 1);
    blocked.check_next(["list", "x"]);
}
