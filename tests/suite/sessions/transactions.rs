use std::thread;

use super::{exec, outlive, server};
use crate::array;
use crate::support::{Reply, Server};

#[test]
fn a_failing_command_does_not_stop_the_rest() {
    let server = server();
    let replies =
        exec(&mut server.client(), &["SET k v", "INCR k", "SELECT 1", "SET k w", "GET k", "DBSIZE"]);
    assert!(replies[1].is_error("not an integer"));
    assert!(Reply::from(replies.items()[2..].to_vec()).is(&array!["OK", "OK", "w", 1]));
}

#[test]
fn a_refused_command_dooms_the_transaction() {
    let server = server();
    let mut client = server.client();
    for refused in ["GET", "NOSUCH", "WATCH k", "MULTI"] {
        assert!(exec(&mut client, &["SET k v", refused]).is_error("EXECABORT"));
        client.check("EXISTS k", 0);
    }
    assert!(exec(&mut client, &["SET k v"]).is(&["OK"].into()));
}

#[test]
fn a_transaction_cannot_outgrow_the_query_buffer_limit() {
    let server = Server::with(&["--client-query-buffer-limit", "1mb"]);
    let (mut client, line) = (server.client(), format!("SET k {}", "v".repeat(400_000)));
    client.ok("MULTI");
    client.check(&line, "QUEUED");
    client.check(&line, "QUEUED");
    client.fails(&line, "client-query-buffer-limit");
    client.fails("EXEC", "EXECABORT");
}

#[test]
fn exec_is_refused_as_a_whole_when_memory_has_run_out() {
    let server = server();
    let (mut client, mut admin) = (server.client(), server.client());
    admin.check("SETRANGE kept 3999999 v", 4_000_000);
    client.pipeline(["MULTI", "DEL kept", "SET k v"]);
    admin.ok("CONFIG SET maxmemory 1mb");
    client.fails("EXEC", "EXECABORT Transaction discarded because of: OOM");
    client.check("EXISTS kept", 1);
}

#[test]
fn a_transaction_sees_one_instant() {
    let server = server();
    let replies = exec(&mut server.client(), &["SET k v PX 5", "DEBUG SLEEP 0.03", "PTTL k"]);
    assert_eq!(replies[2].int(), 5);
}

#[test]
fn only_a_change_to_the_watched_key_aborts() {
    let server = server();
    let (mut client, mut other) = (server.client(), server.client());
    let changes =
        ["SET k w", "DEL k", "EXPIRE k 100", "RENAME k j", "RENAME j k", "MOVE k 1", "FLUSHDB", "SWAPDB 0 1"];
    let harmless = ["GET k", "SET k w NX", "PERSIST k", "SET j w", "COPY k k DB 1", "SWAPDB 1 2"];
    for line in changes.iter().chain(&harmless) {
        client.pipeline(["FLUSHALL", "MSET k v j v", "WATCH k"]);
        other.run(line);
        assert_eq!(exec(&mut client, &["PING"]).is_nil(), changes.contains(line), "{line}");
    }
}

#[test]
fn a_missing_key_that_came_and_went_aborts() {
    let server = server();
    let (mut client, mut other) = (server.client(), server.client());
    other.pipeline(["SELECT 1", "SET k v", "SELECT 0"]);
    for lines in [["SET k v", "DEL k"], ["SWAPDB 0 1", "SWAPDB 0 1"]] {
        client.ok("WATCH k");
        other.pipeline(lines);
        assert!(exec(&mut client, &[]).is_nil(), "{lines:?}");
    }
}

#[test]
fn expiry_aborts_even_unswept_but_not_if_it_came_before_the_watch() {
    let server = server();
    let mut client = server.client();
    client.ok("DEBUG SET-ACTIVE-EXPIRE 0");
    exec(&mut client, &["SET k v PX 1000", "SET early v PX 1"]);
    client.ok("WATCH k");
    outlive(&mut client, "k");
    assert!(exec(&mut client, &[]).is_nil());
    client.ok("WATCH early");
    assert!(!exec(&mut client, &[]).is_nil());
}

#[test]
fn the_expiry_of_a_field_aborts_even_unswept() {
    let server = server();
    let mut client = server.client();
    client.pipeline([
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "HSET h a 1 b 2",
        "HPEXPIRE h 1000 FIELDS 1 a",
        "WATCH h",
        "SET clock v PX 1000",
    ]);
    outlive(&mut client, "clock");
    assert!(exec(&mut client, &[]).is_nil());
}

#[test]
fn watches_end_with_the_transaction_or_the_connection() {
    let server = server();
    let (mut client, mut observer) = (server.client(), server.client());
    for ending in [&["UNWATCH"][..], &["MULTI", "DISCARD"], &["MULTI", "EXEC"], &["RESET"], &["QUIT"]] {
        client.ok("WATCH a b");
        observer.await_info("total_watched_keys", 2);
        client.pipeline(ending);
        observer.await_info("total_watched_keys", 0);
    }
}

#[test]
fn optimistic_increments_from_many_threads_are_never_lost() {
    let server = server();
    server.client().ok("SET n 0");
    thread::scope(|scope| {
        for mut client in (0..4).map(|_| server.client()) {
            scope.spawn(move || {
                let mut done = 0;
                while done < 100 {
                    let seen = client.pipeline(["WATCH n", "GET n"])[1].int();
                    done += usize::from(!exec(&mut client, &[&format!("SET n {}", seen + 1)]).is_nil());
                }
            });
        }
    });
    server.client().check("GET n", "400");
}

#[test]
fn a_field_aborts_a_watch_if_it_dies_after_it_whenever_it_is_removed() {
    let fields: String = (0..100).map(|number| format!(" {number} v")).collect();
    for holding in ["DEBUG SET-ACTIVE-EXPIRE 0", "CLIENT PAUSE 60000 WRITE"] {
        let server = server();
        let [mut writer, mut early, mut late] = [(); 3].map(|()| server.client());
        writer.check("HSET h alive v", 1);
        let replies = exec(&mut writer, &[&format!("HSETEX h PX 300 FIELDS 100{fields}"), holding]);
        assert!(replies.is(&array![1, "OK"]));
        early.ok("WATCH h");
        let was_in_time = early.run("HLEN h").int() == 101;
        writer.await_reply("HLEN h", 1);
        late.ok("WATCH h");
        assert!(exec(&mut early, &["HLEN h"]).is_nil() || !was_in_time, "{holding}");
        writer.pipeline(["CLIENT UNPAUSE", "DEBUG SET-ACTIVE-EXPIRE 1"]);
        writer.await_info("expired_fields", 100);
        assert!(exec(&mut late, &["HLEN h"]).is(&[1].into()), "{holding}");
    }
}

#[test]
fn the_messages_of_two_transactions_or_scripts_are_not_interleaved() {
    const ROUNDS: usize = 200;
    let server = server();
    let mut listener = server.client();
    listener.run("SUBSCRIBE c");
    let twice = r#"EVAL 'redis.call("publish", "c", "a") redis.call("publish", "c", "b")' 0"#;
    let transaction = ["MULTI", "PUBLISH c a", "PUBLISH c b", "EXEC"];
    let ways = [&transaction[..], &transaction, &[twice], &[twice]];
    std::thread::scope(|scope| {
        for requests in ways {
            let mut client = server.client();
            scope.spawn(move || client.pipeline(requests.repeat(ROUNDS)));
        }
    });
    for _ in 0..ways.len() * ROUNDS {
        ["a", "b"].into_iter().for_each(|message| listener.check_next(["message", "c", message]));
    }
}
