//! Data that takes every layout, and a description of a server's data that any server gives alike.

use std::collections::BTreeMap;

use crate::support::{Client, Reply};

/// The first millisecond of the year 2100.
const LATER: i64 = 4_102_444_800_000;

/// How much of the data is made and described: what an older format or server lacks is left out.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Values,
    StreamCounters,
    FieldDeadlines,
}

pub fn fill(client: &mut Client) {
    let long = "0123456789".repeat(9);
    let numbers = "0 12 13 -1 127 128 -4096 4096 70000 -9000000 3000000000 -9223372036854775808";
    let mut lines = vec![
        "MSET text hello empty '' byte -7 short 30000 word -2000000000 wide 9000000000 padded 007".into(),
        format!("SET compressible {long} PXAT {LATER}"),
        format!("RPUSH list {numbers} '' {long}"),
        "SADD narrow-integers 1 -2 3".into(),
        format!("SADD integers {numbers}"),
        "SADD small-set a 2 c".into(),
        format!("SADD large-set a {long}"),
        "ZADD small-zset 1 a -2.5 b inf c -inf 4 1e100 e".into(),
        format!("ZADD large-zset 0.1 a -inf {long}"),
        format!("HSET small-hash {numbers}"),
        format!("HSET large-hash a 1 b {long}"),
        "HSET small-timed a 1 b 2 c 3".into(),
        format!("HSET large-timed a 1 b {long} c 3"),
        "PFADD counter a b c".into(),
        "XADD stream 1-5 a 1 b 2".into(),
        "XADD stream 2-1 a x b y".into(),
        "XADD stream 2-2 other -70000".into(),
        format!("XADD stream 18446744073709551615-0 a {long} b ''"),
        "XGROUP CREATE stream readers 0".into(),
        "XGROUP CREATE stream idle $".into(),
        "XREADGROUP GROUP readers ann COUNT 2 STREAMS stream >".into(),
        "XREADGROUP GROUP readers bob COUNT 1 STREAMS stream >".into(),
        "XGROUP CREATECONSUMER stream readers cat".into(),
        "XDEL stream 2-1".into(),
        "XADD emptied MAXLEN 0 9-9 a 1".into(),
    ];
    for key in ["small-timed", "large-timed"] {
        lines.push(format!("HPEXPIREAT {key} {LATER} FIELDS 1 a"));
        lines.push(format!("HPEXPIREAT {key} {} FIELDS 1 b", LATER + 77));
    }
    lines.extend(["SELECT 9", "SET elsewhere 1", "SELECT 0"].map(String::from));
    run_all(client, &lines);
}

/// Values of many nodes, and enough keys for several batches.
pub fn fill_large(client: &mut Client) {
    let mut lines = vec![format!("RPUSH huge-element {}", "z".repeat(20_000))];
    for number in 0..1200 {
        lines.push(format!("SET key:{number} {}", format!("{number:x}").repeat(200)));
        lines.push(format!("RPUSH long-list element:{number}"));
        lines.push(format!("SADD long-set {number}"));
        lines.push(format!("ZADD long-zset {}.25 member:{number}", number % 50));
        lines.push(format!("HSET long-hash field:{number} {number}"));
        lines.push(format!("XADD long-stream {}-* f{} {number}", 1 + number / 3, number % 7 / 6));
    }
    run_all(client, &lines);
}

fn run_all(client: &mut Client, lines: &[String]) {
    for (line, reply) in lines.iter().zip(client.pipeline(lines)) {
        assert!(!reply.is_error(""), "{line}: {reply:?}");
    }
}

pub type Description = BTreeMap<String, String>;

pub fn describe(client: &mut Client, detail: Detail) -> Description {
    let mut description = Description::new();
    for db in [9, 1, 0] {
        client.ok(&format!("SELECT {db}"));
        for key in client.run("KEYS *").items().iter().map(Reply::bytes) {
            let deadline = ask(client, "PEXPIRETIME %", key);
            let facts = format!("{} {deadline:?}", value(client, key, detail));
            description.insert(format!("{db} {}", key.escape_ascii()), facts);
        }
    }
    description
}

/// Sends a command line in which `%` stands for `key`.
fn ask(client: &mut Client, line: &str, key: &[u8]) -> Reply {
    client.call(&Vec::from_iter(line.split(' ').map(|word| if word == "%" { key } else { word.as_bytes() })))
}

#[track_caller]
pub fn assert_same(found: &Description, expected: &Description) {
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    found.iter().for_each(|(key, value)| assert_eq!(value, &expected[key], "{key}"));
}

fn value(client: &mut Client, key: &[u8], detail: Detail) -> String {
    match ask(client, "TYPE %", key).text().as_str() {
        "string" => match ask(client, "GET %", key).bytes() {
            bytes if bytes.starts_with(b"HYLL") => format!("{:?}", ask(client, "PFCOUNT %", key)),
            bytes => bytes.escape_ascii().to_string(),
        },
        "list" => format!("{:?}", ask(client, "LRANGE % 0 -1", key)),
        "set" => format!("{:?}", ask(client, "SMEMBERS %", key).sorted()),
        "zset" => {
            let scored = ask(client, "ZRANGE % 0 -1 WITHSCORES", key);
            let pair = |pair: &[Reply]| (pair[0].text(), pair[1].text().parse::<f64>().unwrap() + 0.0);
            format!("{:?}", Vec::from_iter(scored.items().chunks(2).map(pair)))
        }
        "hash" => hash(client, key, detail),
        _ => stream(client, key, detail),
    }
}

fn hash(client: &mut Client, key: &[u8], detail: Detail) -> String {
    let all = ask(client, "HGETALL %", key);
    let fields = BTreeMap::from_iter(all.items().chunks(2).map(|pair| (pair[0].bytes(), &pair[1])));
    let count = fields.len().to_string();
    let mut request = vec![b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()];
    request.extend(fields.keys());
    let shown = Vec::from_iter(fields.iter().map(|(name, value)| (name.escape_ascii().to_string(), value)));
    format!("{shown:?} {:?}", (detail == Detail::FieldDeadlines).then(|| client.call(&request)))
}

fn stream(client: &mut Client, key: &[u8], detail: Detail) -> String {
    let info = ask(client, "XINFO STREAM % FULL COUNT 0", key);
    let mut facts = vec![info.field("entries"), info.field("last-generated-id")];
    let mut counters = vec![info.field("entries-added"), info.field("max-deleted-entry-id")];
    for group in info.field("groups").items() {
        facts.extend([group.field("name"), group.field("last-delivered-id")]);
        facts.extend(
            group.field("pending").items().iter().flat_map(|entry| [&entry[0], &entry[1], &entry[3]]),
        );
        facts.extend(group.field("consumers").items().iter().map(|consumer| consumer.field("name")));
        counters.push(group.field("entries-read"));
    }
    format!("{facts:?} {:?}", (detail >= Detail::StreamCounters).then_some(counters))
}
