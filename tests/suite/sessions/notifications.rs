use std::collections::BTreeMap;

use super::{assert_silent, server};
use crate::support::{Client, Server, unix_ms};

fn listener(server: &Server, classes: &str, pattern: &str) -> Client {
    let mut client = server.client();
    client.ok(&format!("CONFIG SET notify-keyspace-events {classes}"));
    client.run(&format!("PSUBSCRIBE {pattern}"));
    client
}

#[test]
fn the_letters_choose_classes_and_channels() {
    let server = server();
    let mut writer = server.client();
    writer.ok("SELECT 2");
    for (classes, events) in [
        ("K$", &[("__keyspace@2__:k", "set")][..]),
        ("Eg", &[("__keyevent@2__:del", "k")]),
        ("Enm", &[("__keyevent@2__:new", "k"), ("__keyevent@2__:keymiss", "k")]),
        ("KA", &[("__keyspace@2__:k", "set"), ("__keyspace@2__:k", "del")]),
        ("A", &[]),
        ("KEl", &[]),
    ] {
        let mut listener = listener(&server, classes, "*");
        writer.pipeline(["SET k v", "DEL k", "GET k"]);
        events
            .iter()
            .for_each(|&(channel, message)| listener.check_next(["pmessage", "*", channel, message]));
        assert_silent(&mut listener);
    }
}

#[test]
fn each_expiry_raises_one_event_and_never_early() {
    let server = server();
    let (mut listener, mut writer) = (listener(&server, "Ex", "*:expired"), server.client());
    let start = unix_ms() + 200;
    let mut deadlines: BTreeMap<_, _> = (0..1000).map(|n| (format!("k{n}"), start + n % 100)).collect();
    writer.pipeline(
        deadlines.iter().flat_map(|(key, at)| [format!("SET {key} v"), format!("PEXPIREAT {key} {at}")]),
    );
    while !deadlines.is_empty() {
        let deadline = deadlines.remove(&listener.read()[3].text()).expect("one event for each key");
        assert!(unix_ms() >= deadline);
    }
    assert_silent(&mut listener);
}

#[test]
fn an_expiry_is_in_order_with_the_keys_other_events() {
    let server = server();
    let (mut listener, mut writer) = (listener(&server, "K$x", "*"), server.client());
    for _ in 0..100 {
        while writer.run("SET k v NX PX 1").is_nil() {}
    }
    for event in ["set", "expired"].repeat(100) {
        assert_eq!(listener.read()[3].text(), event);
    }
}

#[test]
fn the_expiry_of_a_field_is_in_either_class() {
    let server = server();
    for classes in ["Eh", "Ex"] {
        let mut listener = listener(&server, classes, "*:hexpired");
        server.client().run("HSETEX h PX 10 FIELDS 1 f v");
        assert_eq!(listener.read()[3].text(), "h");
    }
}
