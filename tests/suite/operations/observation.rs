use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::number;
use crate::support::{Port, Server, eventually};

#[test]
fn info_counts_commands_errors_and_expiry_until_reset() {
    let server = Server::with(&["--threads", "2", "--shards", "4"]);
    let (mut client, mut other) = (server.client(), server.client());
    client.pipeline(["SET a x EX 100", "SET b x", "SET c x PX 1", "GET a", "GET", "INCR a"]);
    other.pipeline(["GET none", "MULTI", "GET b", "INFO", "EXEC"]);
    client.await_info("expired_keys_active", 1);

    let get = client.info("cmdstat_get").unwrap();
    assert!(get.starts_with("calls=3,") && get.ends_with("rejected_calls=1,failed_calls=0"), "{get}");
    assert!(client.info("cmdstat_incr").unwrap().ends_with("rejected_calls=0,failed_calls=1"));
    assert_eq!(client.info("errorstat_ERR").unwrap(), "count=2");
    assert_eq!((number(&mut client, "keyspace_hits"), number(&mut client, "keyspace_misses")), (2, 1));
    let db = client.info("db0").unwrap();
    assert!(
        (70_000..=100_000).contains(&db.strip_prefix("keys=2,expires=1,avg_ttl=").unwrap().parse().unwrap())
    );
    assert!(
        number(&mut client, "expire_lag_max_ms") >= 1 && number(&mut client, "total_net_output_bytes") > 0
    );
    assert_eq!(client.run("INFO shards").text().matches("expired_active=1").count(), 1);
    assert_eq!(client.run("LATENCY HISTOGRAM GET").field("get").field("calls").int(), 3);
    assert!(client.info("latency_percentiles_usec_get").unwrap().starts_with("p50="));
    eventually("a rate is measured", || number(&mut client, "instantaneous_ops_per_sec") > 0);

    client.ok("CONFIG RESETSTAT");
    assert_eq!((client.info("cmdstat_get"), client.info("errorstat_ERR")), (None, None));
    assert_eq!(number(&mut client, "expired_keys"), 0);
}

#[test]
fn info_gives_the_sections_asked_for_and_each_field_once() {
    let server = Server::start();
    let mut client = server.client();
    let mut titles = |line| -> Vec<String> {
        client.run(line).text().lines().filter_map(|line| Some(line.strip_prefix("# ")?.into())).collect()
    };
    assert_eq!(titles("INFO cpu SERVER"), ["Server", "CPU"]);
    assert!(titles("INFO nonsense").is_empty());
    assert!(
        !titles("INFO").contains(&"Commandstats".into())
            && titles("INFO all").contains(&"Commandstats".into())
    );
    let (info, mut names) = (client.run("INFO all").text(), HashSet::new());
    for (name, _) in info.lines().filter_map(|line| line.split_once(':')) {
        assert!(names.insert(name), "{name} stands twice");
    }
    for name in
        ["redis_version", "run_id", "loading", "role", "blocked_clients", "used_cpu_sys", "used_memory_rss"]
    {
        assert!(names.contains(name), "{name}");
    }
}

#[test]
fn the_slow_log_keeps_slow_commands_abridged_and_without_passwords() {
    let server = Server::with(&["--enable-debug-command", "yes", "--slowlog-log-slower-than", "200000"]);
    let mut client = server.client();
    client.pipeline(["HELLO 2 SETNAME me", "PING", "DEBUG SLEEP 0.2", "PING", "BLPOP list 0.25"]);
    let log = client.run("SLOWLOG GET");
    let [entry] = log.items() else { panic!("{log:?}") };
    assert!(
        entry[2].int() >= 200_000
            && entry[3].is(&["DEBUG", "SLEEP", "0.2"].into())
            && entry[5].text() == "me"
    );

    client.ok("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 3");
    client.pipeline([&format!("DEL {} {}", "k".repeat(130), "k ".repeat(40)), "AUTH default sesame"]);
    client.ok("CONFIG SET masterauth sesame");
    let log = client.run("SLOWLOG GET -1");
    assert!(log.items().len() == 3 && !format!("{log:?}").contains("sesame"), "{log:?}");
    assert!(log[2][3][1].text().ends_with("k... (2 more bytes)"));
    assert_eq!(log[2][3][31].text(), "... (11 more arguments)");
    client.ok("CONFIG SET slowlog-log-slower-than -1");
    client.ok("SLOWLOG RESET");
    client.check("SLOWLOG LEN", 0);
}

#[test]
fn a_monitor_sees_every_threads_commands_in_order_as_single_lines() {
    let server = Server::with(&["--threads", "2"]);
    let (mut monitor, mut client) = (server.client(), server.client());
    monitor.ok("MONITOR");
    client.call(&["SET", "k", "a\r\n\"b"]);
    client.pipeline(["CONFIG GET port", "AUTH sesame", "MULTI", "GET k", "EXEC"]);
    client.call(&["EVAL", "redis.call('del', 'k')", "0"]);
    let source = format!("[0 {}] ", client.stream().local_addr().unwrap());
    let mut next = || monitor.read().text().split_once(' ').unwrap().1.to_owned();
    for words in
        [r#""SET" "k" "a\r\n\"b""#, r#""AUTH" "(redacted)""#, r#""MULTI""#, r#""GET" "k""#, r#""EXEC""#]
    {
        assert_eq!(next(), source.clone() + words);
    }
    assert!(next().starts_with(&(source + r#""EVAL""#)));
    assert_eq!(next(), r#"[0 lua] "del" "k""#);
}

#[test]
fn command_describes_the_table() {
    let server = Server::start();
    let mut client = server.client();
    assert_eq!(client.run("COMMAND").items().len() as i64, client.run("COMMAND COUNT").int());
    let info = client.run("COMMAND INFO MSET absent config");
    assert_eq!([1, 3, 4, 5].map(|index| info[0][index].int()), [-3, 1, -1, 2]);
    assert!(info[0][2].is(&["write", "denyoom"].into()) && info[1].is_nil());
    assert_eq!(info[2][9][0][0].text(), "config|get");
    client.check("COMMAND GETKEYS ZUNIONSTORE to 2 a b WEIGHTS 1 2", ["to", "a", "b"]);
    client.fails("COMMAND GETKEYS PING", "no key arguments");
    client.check("COMMAND LIST FILTERBY PATTERN SLOWLOG|L*", ["slowlog|len"]);
    assert_eq!(client.run("COMMAND DOCS get").field("get").field("group").text(), "string");
}

#[test]
fn metrics_are_served_beside_a_silent_connection() {
    let port = Port::reserve();
    let server = Server::with(&["--metrics-port", &port.number().to_string()]);
    let mut client = server.client();
    client.pipeline(["SET a b", "SET c d PX 1"]);
    client.await_info("expired_keys", 1);
    let connect = || TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).unwrap();
    let fetch = |path: &str| {
        let (mut socket, mut response) = (connect(), String::new());
        socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    let _silent = connect();
    assert!(fetch("/").starts_with("HTTP/1.1 404"));
    let page = fetch("/metrics");
    for line in [
        "HTTP/1.1 200 OK",
        "# TYPE ebbtide_expired_keys_total counter",
        "ebbtide_expired_keys_total 1",
        "ebbtide_db_keys{db=\"0\"} 1",
        "ebbtide_command_calls_total{command=\"set\"} 2",
        "ebbtide_expire_lag_seconds_bucket{le=\"+Inf\"} 1",
    ] {
        assert!(page.lines().any(|served| served == line), "{line} is not in {page}");
    }
}

#[test]
fn an_empty_server_shows_a_fragmentation_ratio_of_the_usual_order() {
    let server = Server::start();
    let ratio: f64 = server.client().info("mem_fragmentation_ratio").unwrap().parse().unwrap();
    assert!((1.0..1000.0).contains(&ratio), "{ratio}");
}
