//! Random writes of every type, and a server's whole contents in a form that can be compared across programs.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::{Client, Server, eventually};

const DATABASES: [&str; 2] = ["0", "3"];
/// No short TTL is longer, and long ones are far longer.
pub const SHORT_TTL_MS: u64 = 60;

/// `%s %l %e %z %h %x` are keys of each type and `%k` of any; `%m` a member, `%n` a number, `%t` a TTL.
const WRITES: &str = "
    SET %s %n | SET %s %m PX %t | SET %k %n KEEPTTL | SET %s %m NX PX %t | PSETEX %s %t %n | GETEX %s PX %t | GETDEL %s
    INCRBY %s %n | INCRBYFLOAT %s 0.5 | APPEND %s %m | SETRANGE %s %n %m | MSET %s %n %s %m | MSETNX %s 1 %s 2
    SETBIT %s %n 1 | BITOP OR %s %s %s | BITFIELD %s INCRBY u8 0 %n | PFADD counter %m %n
    RPUSH %l %m %m %m | LPUSH %l %m | LPOP %l | LMOVE %l %l LEFT RIGHT | LTRIM %l 0 %n | LREM %l 1 %m | LMPOP 2 %l %l RIGHT
    SADD %e %m %m %n | SPOP %e | SMOVE %e %e %m | SUNIONSTORE %e %e %e | SORT %e ALPHA STORE %l
    ZADD %z %n %m %n %m | ZINCRBY %z 1.5 %m | ZPOPMIN %z | ZUNIONSTORE %z 2 %z %z | ZMPOP 2 %z %z MAX
    HSET %h %m %n %m %n | HSET %h %m %n | HDEL %h %m | HINCRBY %h %m %n | HINCRBYFLOAT %h %m 0.25 | HSETNX %h %m 1
    HPEXPIRE %h %t FIELDS 2 %m %m | HSETEX %h PX %t FIELDS 1 %m %n | HPERSIST %h FIELDS 1 %m | HGETEX %h PX %t FIELDS 1 %m
    XADD %x * %m %n | XADD %x MAXLEN 4 * %m %n | XGROUP CREATE %x g 0 MKSTREAM | XREADGROUP GROUP g %m COUNT 2 STREAMS %x >
    XAUTOCLAIM %x g %m 0 0 COUNT 1 | XGROUP DELCONSUMER %x g %m
    PEXPIRE %k %t | PEXPIRE %k %t | PEXPIRE %k %t GT | PERSIST %k | DEL %k | RENAME %l %l | COPY %h %h REPLACE | MOVE %k 3
    EVAL %script 2 %s %e %t | SELECT 0 | SELECT 3 | PUBLISH news %m";
const SCRIPT: &str =
    "'redis.pcall(\"set\", KEYS[1], math.random(9), \"px\", ARGV[1]) redis.pcall(\"spop\", KEYS[2])'";

fn write(rng: &mut Rng) -> String {
    let templates: Vec<&str> = WRITES.trim().split(['|', '\n']).collect();
    let words = rng.choice(templates).unwrap().split_whitespace().map(|word| match word {
        "%script" => SCRIPT.into(),
        "%n" => rng.u8(..20).to_string(),
        "%m" => format!("m{}", rng.u8(..6)),
        "%t" if rng.u8(..3) == 0 => rng.u64(3_000_000..4_000_000).to_string(),
        "%t" => rng.u64(1..=SHORT_TTL_MS).to_string(),
        "%k" => format!("{}{}", rng.choice(["s", "l", "e", "z", "h", "x"]).unwrap(), rng.u8(..5)),
        _ => word.strip_prefix('%').map_or(word.into(), |kind| format!("{kind}{}", rng.u8(..5))),
    });
    words.collect::<Vec<String>>().join(" ")
}

/// Sends about `count` writes, some of them in transactions. Many fail, which is part of the test.
pub fn scribble(client: &mut Client, rng: &mut Rng, count: usize) {
    let step = |_| match rng.u16(..1000) {
        0 => vec!["SWAPDB 0 3".into()],
        1..80 => vec!["MULTI".into(), write(rng), write(rng), write(rng), "EXEC".into()],
        _ => vec![write(rng)],
    };
    client.pipeline((0..count).flat_map(step));
}

fn describe(client: &mut Client, key: &str) -> String {
    let mut ask = |command: &str| client.run(&command.replace('%', key));
    let (kind, deadline) = (ask("TYPE %").text(), ask("PEXPIRETIME %").int());
    let value = match kind.as_str() {
        "string" if key == "counter" => format!("{:?}", ask("PFCOUNT %")),
        "string" => format!("{:?}", ask("GET %")),
        "list" => format!("{:?}", ask("LRANGE % 0 -1")),
        "set" => format!("{:?}", ask("SMEMBERS %").sorted()),
        "zset" => format!("{:?}", ask("ZRANGE % 0 -1 WITHSCORES")),
        "hash" => {
            let names = ask("HKEYS %").sorted();
            let (count, names) = (names.len(), names.join(" "));
            let deadlines = ask(&format!("HPEXPIRETIME % FIELDS {count} {names}"));
            format!("{names} {:?} {deadlines:?}", ask(&format!("HMGET % {names}")))
        }
        _ => format!("{:?} {:?}", ask("XRANGE % - +"), ask("XPENDING % g").as_items()),
    };
    format!("{kind} until {deadline}: {value}")
}

/// Every visible key, and how many keys each database holds, dead ones included.
pub fn contents(server: &Server) -> BTreeMap<String, String> {
    let (mut client, mut contents) = (server.client(), BTreeMap::new());
    for db in DATABASES {
        client.ok(&format!("SELECT {db}"));
        for key in client.run("KEYS *").sorted() {
            contents.insert(format!("{db}/{key}"), describe(&mut client, &key));
        }
        contents.insert(db.into(), client.run("DBSIZE").int().to_string());
    }
    contents
}

/// Waits out the short TTLs, and then the replica must hold exactly what the primary does.
#[track_caller]
pub fn assert_identical(primary: &Server, replica: &Server) {
    std::thread::sleep(std::time::Duration::from_millis(SHORT_TTL_MS + 2));
    let (mut want, mut got) = (BTreeMap::new(), BTreeMap::new());
    eventually("the primary has come to rest", || {
        let before = contents(primary);
        super::catch_up(primary, replica);
        let offset = super::number(replica, "master_repl_offset");
        (got, want) = (contents(replica), contents(primary));
        before == want && offset == super::number(primary, "master_repl_offset")
    });
    assert!(want.len() > DATABASES.len(), "there is nothing to compare");
    for name in want.keys().chain(got.keys()).rev() {
        assert_eq!(got.get(name), want.get(name), "the replica differs from its primary at {name}");
    }
}
