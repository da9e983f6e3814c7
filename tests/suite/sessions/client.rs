use super::{blocked, server};
use crate::support::{Client, Reply};

/// One field of the one client that the filter selects.
fn listed(admin: &mut Client, filter: &str, name: &str) -> String {
    let line = admin.run(&format!("CLIENT LIST {filter}")).text();
    assert_eq!(line.lines().count(), 1, "{line}");
    let field = line.split_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    field.unwrap().to_owned()
}

#[test]
fn the_list_shows_what_another_connection_is_doing() {
    let server = server();
    let (mut client, mut admin) = (server.client(), server.client());
    client.pipeline([
        "CLIENT SETNAME w",
        "CLIENT SETINFO LIB-NAME lib",
        "SELECT 3",
        "WATCH a",
        "MULTI",
        "GET a",
    ]);
    let address = client.stream().local_addr().unwrap().to_string();
    for (name, value) in [
        ("addr", &*address),
        ("lib-name", "lib"),
        ("db", "3"),
        ("flags", "x"),
        ("multi", "1"),
        ("watch", "1"),
        ("cmd", "get"),
    ] {
        assert_eq!(listed(&mut admin, "NAME w", name), value);
    }
    client.pipeline(["DISCARD", "PSUBSCRIBE *"]);
    assert_eq!(listed(&mut admin, "TYPE pubsub", "psub"), "1");
    assert!(admin.run("CLIENT INFO").text().contains(" cmd=client|info "));
}

#[test]
fn a_name_cannot_forge_a_line_of_the_list() {
    let server = server();
    let mut client = server.client();
    client.fails("CLIENT SETNAME 'a\nid=9'", "cannot contain spaces");
    client.fails("CLIENT SETINFO LIB-VER '1 db=9'", "cannot contain spaces");
    client.check("CLIENT GETNAME", Reply::Nil);
}

#[test]
fn kill_closes_the_matching_connections_and_spares_the_caller() {
    let server = server();
    let (mut admin, mut subscriber, mut waiter) =
        (server.client(), server.client(), blocked(&server, "BLPOP q 0"));
    subscriber.run("SUBSCRIBE c");
    assert!(admin.run("CLIENT KILL TYPE normal").int() >= 1);
    waiter.await_close();
    admin.check("CLIENT KILL TYPE pubsub MAXAGE 1000", 0);
    admin.ok(&format!("CLIENT KILL {}", subscriber.stream().local_addr().unwrap()));
    subscriber.await_close();
    admin.check("CLIENT KILL USER default SKIPME no", 1);
    admin.await_close();
}

#[test]
fn replies_can_be_turned_off_or_skipped() {
    let server = server();
    let mut client = server.client();
    ["CLIENT REPLY OFF", "INCR n", "NOSUCH", "MULTI", "INCR n", "EXEC"]
        .iter()
        .for_each(|line| client.send(line));
    client.ok("CLIENT REPLY ON");
    ["CLIENT REPLY SKIP", "CLIENT REPLY SKIP", "INCR n", "CLIENT REPLY SKIP", "BLPOP q 0.001"]
        .iter()
        .for_each(|line| client.send(line));
    client.check("INCR n", 4);
}

#[test]
fn no_touch_keeps_reads_from_counting_as_uses() {
    let server = server();
    let mut client = server.client();
    client.pipeline([
        "CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lfu lfu-log-factor 0",
        "SET k v",
        "CLIENT NO-TOUCH ON",
    ]);
    let before = client.run("OBJECT FREQ k").int();
    client.pipeline(["GET k"; 10]);
    assert!(client.run("OBJECT FREQ k").int() <= before);
    client.ok("CLIENT NO-TOUCH OFF");
    client.pipeline(["GET k"; 10]);
    assert!(client.run("OBJECT FREQ k").int() > before);
}

#[test]
fn reset_makes_the_connection_as_new() {
    let server = server();
    let mut client = server.client3();
    client.pipeline([
        "CLIENT SETNAME w",
        "SELECT 1",
        "CLIENT TRACKING ON",
        "CLIENT NO-EVICT ON",
        "SUBSCRIBE c",
        "WATCH k",
        "MULTI",
    ]);
    client.check("RESET", "RESET");
    let info = client.run("CLIENT INFO").text();
    for field in
        [" name= ", " flags=N ", " db=0 ", " sub=0 ", " multi=-1 ", " watch=0 ", " redir=-1 ", " resp=2 "]
    {
        assert!(info.contains(field), "{field} in {info}");
    }
}
