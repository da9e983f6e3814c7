//! Each abuse meets a refusal or a bounded cost, and another client is served meanwhile.

use std::io::Write;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::number;
use crate::support::{Client, Server, eventually};

const MB: u64 = 1 << 20;

/// A server with a 1 MB string at `big`, its first client, and its resident memory.
fn loaded(flags: &[&str]) -> (Server, Client, u64) {
    let server = Server::with(&[&["--threads", "1"], flags].concat());
    let mut client = server.client();
    client.check("SETRANGE big 999999 x", 1_000_000);
    let resident = number(&mut client, "used_memory_rss");
    (server, client, resident)
}

#[test]
fn ten_thousand_connections_are_served_in_little_memory() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (server, mut client, before) = loaded(&["--tcp-backlog", "4096"]);
    client.await_info("connected_clients", 1);
    let mut crowd: Vec<_> = (1..10_000).map(|_| server.client()).collect();
    crowd.iter_mut().for_each(|member| member.send("INCR visits"));
    crowd.iter_mut().for_each(|member| assert!(member.read().int() > 0));
    client.check("GET visits", "9999");
    assert!(server.client().read().is_error("max number of clients"));
    assert!(number(&mut client, "used_memory_rss") < before + 30 * MB);
    drop(crowd);
    client.await_info("connected_clients", 1);
}

#[test]
fn a_client_that_never_reads_is_paused_and_loses_nothing() {
    let (server, mut client, before) = loaded(&[]);
    let mut deaf = server.client();
    deaf.stream().write_all("GETRANGE big 1 -1\r\n".repeat(2000).as_bytes()).unwrap();
    eventually("it has been served", || client.info("cmdstat_getrange").is_some());
    (0..300).for_each(|_| client.check("PING", "PONG"));
    assert!(number(&mut client, "used_memory_rss") < before + 100 * MB);
    (0..40).for_each(|_| assert_eq!(deaf.read().bytes().len(), 999_999));
}

#[test]
fn a_crowd_that_never_reads_holds_little_each() {
    let (server, mut client, _) = loaded(&[]);
    let crowd: Vec<_> = (0..100).map(|_| server.client()).collect();
    for deaf in &crowd {
        deaf.stream().write_all("GETRANGE big 0 99999\r\n".repeat(200).as_bytes()).unwrap();
        deaf.stream().peek(&mut [0]).unwrap();
    }
    (0..100).for_each(|_| assert!(number(&mut client, "mem_clients_normal") < 100 * MB));
    drop(crowd);
    client.await_info("mem_clients_normal", 0);
}

#[test]
fn maxmemory_clients_closes_the_client_that_holds_most() {
    let (server, mut client, _) = loaded(&["--maxmemory", "100mb", "--maxmemory-clients", "2%"]);
    let (mut modest, greedy) = (server.client(), server.client());
    modest.stream().write_all(b"GET ").unwrap();
    greedy.stream().write_all("GET big\r\n".repeat(100).as_bytes()).unwrap();
    client.await_info("evicted_clients", 1);
    modest.stream().write_all(b"absent\r\n").unwrap();
    assert!(modest.read().is_nil());
}

#[test]
fn a_pipeline_of_slow_commands_lets_others_in() {
    let (server, mut client, _) = loaded(&["--enable-debug-command", "yes"]);
    let mut hog = server.client();
    hog.stream().write_all(("DEBUG SLEEP 0.01\r\n".repeat(1000) + "SET done 1\r\n").as_bytes()).unwrap();
    hog.check_next("OK");
    client.check("EXISTS done", 0);
}

#[test]
fn a_transaction_that_never_ends_is_refused_at_the_query_limit() {
    let (server, mut client, _) = loaded(&["--client-query-buffer-limit", "1mb"]);
    let (mut endless, value) = (server.client(), "x".repeat(10_000));
    endless.ok("MULTI");
    assert!((0..200).any(|_| endless.call(&["SET", "k", &value]).is_error("client-query-buffer-limit")));
    endless.fails("EXEC", "EXECABORT");
    client.check("EXISTS k", 0);
}

#[test]
fn output_limits_close_a_client_at_once_or_after_their_time() {
    for limit in ["normal 20mb 0 0", "normal 0 1mb 1"] {
        let (server, mut client, _) = loaded(&["--client-output-buffer-limit", limit]);
        let deaf = server.client();
        deaf.stream().write_all("GET big\r\n".repeat(100).as_bytes()).unwrap();
        client.await_info("client_output_buffer_limit_disconnections", 1);
        client.await_info("connected_clients", 1);
    }
}

#[test]
fn a_monitor_that_never_reads_is_cut_off() {
    let (server, mut client, _) = loaded(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let mut deaf = server.client();
    deaf.ok("MONITOR");
    eventually("the monitor is gone", || {
        client.call(&[&b"EXISTS"[..], &[b'k'; 500_000]]);
        number(&mut client, "client_output_buffer_limit_disconnections") == 1
    });
}

#[test]
fn a_request_that_never_ends_is_cut_off_at_the_query_limit() {
    let (server, mut client, _) = loaded(&["--client-query-buffer-limit", "1mb"]);
    for (start, filler) in [("*2000000000\r\n", "$1\r\nx\r\n"), ("*1\r\n$500000000\r\n", "xxxxxxx")] {
        let (endless, filler) = (server.client(), filler.repeat(10_000));
        endless.stream().write_all(start.as_bytes()).unwrap();
        assert!((0..1000).any(|_| {
            client.check("PING", "PONG");
            endless.stream().write_all(filler.as_bytes()).is_err()
        }));
    }
    assert_eq!(number(&mut client, "client_query_buffer_limit_disconnections"), 2);
}

#[test]
fn announced_lengths_reserve_nothing() {
    let (server, mut client, before) = loaded(&[]);
    let silent: Vec<_> = (0..100).map(|_| server.client()).collect();
    let (sent, start) = (number(&mut client, "total_net_input_bytes"), b"*2000000000\r\n$500000000\r\nx");
    silent.iter().for_each(|each| each.stream().write_all(start).unwrap());
    eventually("all has arrived", || {
        number(&mut client, "total_net_input_bytes") > sent + 100 * start.len() as u64
    });
    assert!(number(&mut client, "used_memory_rss") < before + 30 * MB);
}

#[test]
fn pathological_patterns_end_quickly_or_are_refused() {
    let (_server, mut client, _) = loaded(&[]);
    client.call(&["SET", &"a".repeat(300_000), "v"]);
    let run = "a".repeat(100_000);
    for pattern in ["a*".repeat(5000) + "b", format!("*{run}b"), format!("*{run}b*"), "*?".repeat(200) + "b"]
    {
        assert!(client.call(&["KEYS", &pattern]).items().is_empty());
    }
    for pattern in [format!("*{run}?b*"), format!("*[{run}]b"), "*".repeat(100_000)] {
        assert!(client.call(&["KEYS", &pattern]).is_error("pattern is too complex"));
        assert!(client.call(&["PSUBSCRIBE", &pattern]).is_error("pattern is too complex"));
        assert!(client.call(&["SCAN", "0", "MATCH", &pattern]).is_error("pattern is too complex"));
    }
}

#[test]
fn huge_counts_and_offsets_cost_nothing() {
    let (_server, mut client, before) = loaded(&[]);
    client.pipeline(["RPUSH list a", "SADD set a", "HSET hash a 1", "ZADD zset 1 a", "XADD stream 1 a 1"]);
    let lines = [
        "SETRANGE big N x",
        "GETRANGE absent -N N",
        "SETBIT big N 1",
        "BITFIELD big SET u8 #N 1",
        "SCAN 0 COUNT N",
        "LRANGE list -N N",
        "LPOS list a COUNT N MAXLEN N",
        "LMPOP N list LEFT",
        "SORT list ALPHA LIMIT N N",
        "SRANDMEMBER set -N",
        "SRANDMEMBER set N",
        "SINTERCARD N set",
        "HRANDFIELD hash -N WITHVALUES",
        "HEXPIRE hash N FIELDS N a",
        "ZRANDMEMBER zset -N",
        "ZRANGE zset -inf +inf BYSCORE LIMIT N N",
        "ZUNION N zset",
        "XRANGE stream - + COUNT N",
        "EVAL return N",
        "SLOWLOG GET N",
        "SELECT N",
        "LPOP list N",
        "SPOP set N",
        "ZPOPMIN zset N",
    ];
    for line in lines {
        for huge in [i64::MAX, i64::MAX / 4, 1 << 33] {
            let words: Vec<_> = line
                .split(' ')
                .map(|word| {
                    if word.trim_start_matches(['-', '#']) == "N" {
                        word.replace('N', &huge.to_string())
                    } else {
                        word.into()
                    }
                })
                .collect();
            client.call(&words);
        }
        assert!(number(&mut client, "used_memory_rss") < before + 30 * MB, "{line}");
    }
}

#[test]
fn no_request_builds_a_reply_past_the_limit() {
    let (server, mut client, before) = loaded(&["--max-reply-size", "2mb"]);
    let text = "v".repeat(10_000);
    client.pipeline([format!("SET s {text}"), format!("HSET h f {text}"), format!("SADD set {text}")]);
    client.pipeline([format!("RPUSH l{}", " s".repeat(20_000)), "XADD x 1 f v".into()]);
    client.pipeline(["XADD long * f v"; 2000]);
    let many = |word: &str| format!(" {word}").repeat(20_000);
    for line in [
        format!("MGET{}", many("s")),
        format!("MGET{}", many("big")),
        format!("HMGET h{}", many("f")),
        format!("HGETEX h EX 100 FIELDS 20000{}", many("f")),
        "SRANDMEMBER set -20000".into(),
        format!("XREAD STREAMS{}{}", many("long"), many("0")),
        format!("COMMAND INFO{}", many("client")),
        "SORT l BY nosort GET *".into(),
        "SORT l BY * ALPHA".into(),
        format!("SORT l BY nosort{} STORE sorted", many("GET no*")),
        format!("EVAL 'return redis.call(\"MGET\", unpack(ARGV))' 0{}", " big".repeat(2000)),
    ] {
        assert!(client.run(&line).is_error("max-reply-size"), "{line:.40}");
    }
    for repeated in ["GET s", "LPOS l s COUNT 0", "COMMAND"] {
        client.pipeline(["MULTI"].into_iter().chain([repeated; 300]).chain(["INCR ran"]));
        client.fails("EXEC", "max-reply-size");
    }
    client.check("GET ran", "3");

    let mut waiter = server.client();
    waiter.send(&format!("XREAD BLOCK 0 STREAMS{}{}", " x".repeat(1000), " $".repeat(1000)));
    client.await_info("blocked_clients", 1);
    client.run(&format!("XADD x 2 f {text}"));
    assert!(waiter.read().is_error("max-reply-size"));
    assert!(number(&mut client, "used_memory_rss") < before + 50 * MB);
}

#[test]
fn the_reply_limit_spares_one_long_string_and_a_long_pipeline() {
    let (_server, mut client, _) = loaded(&["--max-reply-size", "1mb"]);
    client.check("SETRANGE big 1999999 x", 2_000_000);
    assert!(client.pipeline(["GET big"; 3]).iter().all(|reply| reply.bytes().len() == 2_000_000));
}

#[test]
fn a_reply_past_the_hard_output_limit_is_not_finished() {
    let (server, mut client, before) = loaded(&["--client-output-buffer-limit", "normal 2mb 0 0"]);
    client.call(&["SET", "s", &"v".repeat(10_000)]);
    assert!(server.client().try_call(&[&["MGET"], &["s"; 40_000][..]].concat()).is_err());
    client.await_info("client_output_buffer_limit_disconnections", 1);
    assert!(number(&mut client, "used_memory_rss") < before + 50 * MB);
}

/// Parsing it again each time would take minutes.
#[test]
fn a_long_request_behind_a_blocked_one_is_not_parsed_after_every_read() {
    const ARGS: usize = 10_000_000;
    let (server, mut client, _) = loaded(&[]);
    let endless = format!("*{}\r\n{}", ARGS + 1, "$0\r\n\r\n".repeat(ARGS));
    let (mut blocked, all) =
        (server.client(), number(&mut client, "total_net_input_bytes") + endless.len() as u64);
    blocked.send("BLPOP list 0");
    let mut stream = blocked.stream().try_clone().unwrap();
    std::thread::spawn(move || stream.write_all(endless.as_bytes()));
    eventually("all has arrived", || number(&mut client, "total_net_input_bytes") > all);
    client.await_info("blocked_clients", 1);
}

#[test]
fn randomkey_lets_others_in_while_it_wades_through_dead_keys() {
    let (server, mut client, _) = loaded(&["--enable-debug-command", "yes"]);
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    client.ok("FLUSHALL");
    // A deadline that is brought forward hides from RANDOMKEY that a part of the table is all dead.
    let script = "for i = 1, 5000 do redis.call('SET', i, i, 'EX', 999) redis.call('PEXPIRE', i, 1) end";
    client.call(&["EVAL", script, "0"]);
    client.await_reply("EXISTS 5000", 0);
    client.stream().write_all(b"BLPOP start 0\r\nSET live v\r\n").unwrap();
    let mut seeker = server.client();
    seeker.await_info("blocked_clients", 1);
    assert_eq!(seeker.pipeline(["RPUSH start now", "RANDOMKEY"])[1].text(), "live");
}

#[test]
#[cfg(target_os = "linux")]
fn a_key_that_is_named_many_times_is_not_copied_each_time() {
    const TIMES: usize = 60_000;
    let server = Server::start();
    let mut client = server.client();
    client.pipeline((0..30).flat_map(|n| [format!("ZADD z 1 m{n:059}"), format!("SADD s m{n:059}")]));
    let peak_kb = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        rest.split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    let before = peak_kb();
    for (command, key) in [("ZINTERCARD", " z"), ("ZINTERCARD", " s"), ("SINTERCARD", " s")] {
        client.check(&format!("{command} {TIMES}{} LIMIT 1", key.repeat(TIMES)), 1);
        assert!(peak_kb() < before + 60_000, "{command}{key}");
    }
}
