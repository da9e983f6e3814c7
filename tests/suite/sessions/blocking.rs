use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::{blocked, exec, server};
use crate::array;
use crate::support::{Reply, Server};

#[test]
fn waiters_are_served_in_order_before_the_writers_next_command() {
    let server = server();
    let mut waiters: Vec<_> = (0..5).map(|_| blocked(&server, "BLPOP other q 0")).collect();
    let replies = server.client().pipeline(["RPUSH q 0 1 2 3 4 5", "LRANGE q 0 -1"]);
    assert!(Reply::from(replies).is(&array![6, ["5"]]));
    for (index, waiter) in waiters.iter_mut().enumerate() {
        waiter.check_next(array!["q", index.to_string()]);
    }
    server.client().await_info("total_blocking_keys", 0);
}

#[test]
fn every_way_for_a_key_to_appear_wakes_a_waiter() {
    let server = server();
    for lines in [
        &["RPUSH s x", "RENAME s q"][..],
        &["RPUSH s x", "COPY s q"],
        &["RPUSH s x", "SORT s ALPHA STORE q"],
        &["SELECT 1", "RPUSH q x", "MOVE q 0"],
        &["SELECT 1", "RPUSH q x", "SWAPDB 0 1"],
        &["MULTI", "RPUSH q y", "LPUSH q x", "EXEC"],
        &["EVAL 'redis.call(\"RPUSH\", \"q\", \"x\")' 0"],
        &["SET q text", "DEL q", "MULTI", "RPUSH q y", "DEL q", "EXEC", "RPUSH q x"],
    ] {
        server.client().ok("FLUSHALL");
        let mut waiter = blocked(&server, "BLPOP q 0");
        server.client().pipeline(lines);
        waiter.check_next(["q", "x"]);
    }
}

#[test]
fn a_served_move_wakes_the_next_in_the_chain() {
    let server = server();
    let mut last = blocked(&server, "BRPOP c 0");
    let mut movers = ["BLMOVE b c LEFT LEFT 0", "BRPOPLPUSH a b 0"].map(|line| blocked(&server, line));
    assert!(Reply::from(server.client().pipeline(["RPUSH a x", "DBSIZE"])).is(&[1, 0].into()));
    movers.iter_mut().for_each(|mover| mover.check_next("x"));
    last.check_next(["c", "x"]);
}

#[test]
fn a_move_to_the_wrong_type_fails_and_leaves_the_element_to_the_next() {
    let server = server();
    let [mut mover, mut next] = ["BLMOVE q text LEFT LEFT 0", "BLPOP q 0"].map(|line| blocked(&server, line));
    server.client().pipeline(["SET text v", "RPUSH q x"]);
    assert!(mover.read().is_error("WRONGTYPE"));
    next.check_next(["q", "x"]);
}

#[test]
fn a_waiter_for_another_type_is_passed_over() {
    let server = server();
    let [mut list, mut sorted] = ["BLMPOP 0 1 k LEFT", "BZPOPMIN k 0"].map(|line| blocked(&server, line));
    server.client().pipeline(["ZADD k 1 m", "RPUSH k x"]);
    sorted.check_next(["k", "m", "1"]);
    list.check_next(array!["k", ["x"]]);
}

#[test]
fn all_readers_of_a_stream_get_an_entry_and_one_of_a_group() {
    let server = server();
    let mut writer = server.client();
    writer.ok("XGROUP CREATE s g $ MKSTREAM");
    let (read, read_group) = ("XREAD BLOCK 0 STREAMS s $", "XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
    let mut readers = [read_group, read, read].map(|line| blocked(&server, line));
    let mut unlucky = blocked(&server, read_group);
    writer.check("XADD s 1-1 f v", "1-1");
    readers.iter_mut().for_each(|reader| reader.check_next([array!["s", [array!["1-1", ["f", "v"]]]]]));
    // The sweeper, which is no request thread, removes the stream.
    writer.check("PEXPIRE s 20", 1);
    assert!(unlucky.read().is_error("NOGROUP"));
}

#[test]
fn a_timeout_is_never_early_and_the_pipeline_goes_on() {
    let server = server();
    let (mut client, started) = (server.client(), Instant::now());
    let replies = client.pipeline(["BLPOP q 0.05", "BLMOVE q d LEFT LEFT 0.001", "RPUSH q x", "BLPOP q 0"]);
    assert!(started.elapsed() >= Duration::from_millis(51));
    assert_eq!(replies, [Reply::NilArray, Reply::NilArray, 1.into(), ["q", "x"].into()]);
    assert_eq!(exec(&mut client, &["BLPOP q 0"]), array![Reply::NilArray]);
}

#[test]
fn a_client_that_has_gone_takes_no_element() {
    let server = server();
    let mut writer = server.client();
    for length in 1..=30 {
        // Dropping it is not enough while another test's child process briefly shares our descriptors.
        blocked(&server, &format!("BLPOP q{length} 0")).stream().shutdown(Shutdown::Both).unwrap();
        writer.check(&format!("RPUSH q{length} x"), 1);
        writer.check("DBSIZE", length);
    }
    writer.await_info("blocked_clients", 0);
}

#[test]
fn client_unblock_ends_a_wait_as_a_timeout_or_an_error() {
    let server = server();
    let (mut client, mut admin) = (server.client(), server.client());
    let id = client.run("CLIENT ID").int();
    admin.check(&format!("CLIENT UNBLOCK {id}"), 0);
    client.send("BLPOP q 0");
    admin.await_reply(&format!("CLIENT UNBLOCK {id}"), 1);
    client.check_next(Reply::NilArray);
    client.send("BLPOP q 0");
    admin.await_reply(&format!("CLIENT UNBLOCK {id} ERROR"), 1);
    assert!(client.read().is_error("UNBLOCKED"));
}

#[test]
fn every_element_is_delivered_once_among_racing_pushes_and_timeouts() {
    const EACH: i64 = 400;
    let server = server();
    let mut received: Vec<i64> = thread::scope(|scope| {
        let consumers = ["BLPOP a b 0", "BLPOP b a 0.001", "BRPOP a b 0", "BLPOP a b 0.002"].map(|line| {
            let mut client = server.client();
            let replies = std::iter::repeat_with(move || client.run(line));
            scope.spawn(|| {
                replies
                    .filter(|reply| !reply.is_nil())
                    .take(EACH as usize / 2)
                    .map(|reply| reply[1].int())
                    .collect::<Vec<_>>()
            })
        });
        for (first, push) in [(0, "RPUSH a"), (EACH, "LPUSH b")] {
            let mut client = server.client();
            scope.spawn(move || (first..first + EACH).for_each(|n| drop(client.run(&format!("{push} {n}")))));
        }
        consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect()
    });
    received.sort_unstable();
    assert_eq!(received, Vec::from_iter(0..2 * EACH));
}

#[test]
fn a_push_early_in_a_long_script_is_served_only_when_the_script_ends() {
    const SCRIPT: &str = "redis.call('RPUSH', 'q', 'first')
        local function micros() local time = redis.call('TIME') return time[1] * 1e6 + time[2] end
        local start = micros() while micros() - start < 2e5 do end
        return redis.call('LPUSH', 'q', 'last')";
    for threads in ["1", "2"] {
        let server = Server::with(&["--threads", threads, "--busy-reply-threshold", "10"]);
        let (mut waiter, mut script, mut bystander) =
            (blocked(&server, "BLPOP q 0"), server.client(), server.client());
        thread::scope(|scope| {
            let running = scope.spawn(|| assert_eq!(script.call(&["EVAL", SCRIPT, "0"]).int(), 2));
            while !running.is_finished() {
                bystander.run("PING");
            }
        });
        waiter.check_next(["q", "last"]);
    }
}

#[test]
fn nobody_sees_or_takes_an_element_that_belongs_to_a_waiter() {
    const ELEMENTS: usize = 150;
    let server = server();
    for attempt in [
        &["LPOP q"][..],
        &["LINDEX q 0"],
        &["MULTI", "LPOP q", "EXEC"],
        &["EVAL 'return redis.call(\"LPOP\", KEYS[1])' 1 q"],
    ] {
        let [mut writer, mut rival] = [(); 2].map(|()| server.client());
        let mut waiters = [(); ELEMENTS].map(|()| server.client());
        waiters.iter_mut().for_each(|waiter| waiter.send("BLPOP q 0"));
        writer.await_info("blocked_clients", ELEMENTS);
        thread::scope(|scope| {
            // One long command leaves the rival time to arrive, and many waiters take long to serve.
            let push = format!("RPUSH q{}", " x".repeat(ELEMENTS));
            let writing = scope.spawn(move || writer.check(&push, ELEMENTS as i64));
            while !writing.is_finished() {
                let replies = rival.pipeline(attempt.repeat(50));
                let has_element = |reply: &Reply| reply.is(&"x".into()) || reply.is(&["x"].into());
                assert!(!replies.iter().any(has_element), "{attempt:?}");
            }
        });
        waiters.iter_mut().for_each(|waiter| waiter.check_next(["q", "x"]));
    }
}

#[test]
fn work_that_does_not_name_a_key_cannot_overtake_its_waiter() {
    const ROUNDS: usize = 300;
    let server = server();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for look in ["EVAL 'return redis.call(\"keys\", \"q\")' 0", "KEYS *"] {
            let (mut onlooker, is_done) = (server.client(), &is_done);
            scope.spawn(move || {
                while !is_done.load(SeqCst) {
                    let seen = onlooker.pipeline([look; 20]);
                    assert!(seen.iter().all(|keys| keys.items().is_empty()), "{look} saw {seen:?}");
                }
            });
        }
        let handing_over = scope.spawn(|| {
            let (mut waiter, mut pusher) = (server.client(), server.client());
            for _ in 0..ROUNDS {
                waiter.send("BLPOP q 0");
                while pusher.info("blocked_clients").unwrap() != "1" {}
                pusher.check("RPUSH q job", 1);
                waiter.check_next(["q", "job"]);
            }
        });
        let outcome = handing_over.join();
        is_done.store(true, SeqCst);
        outcome.unwrap();
    });
}

#[test]
fn each_group_gives_a_new_entry_to_its_oldest_consumer() {
    let server = server();
    let mut client = server.client();
    client.pipeline(["XGROUP CREATE s a $ MKSTREAM", "XGROUP CREATE s b $"]);
    let read = |group| blocked(&server, &format!("XREADGROUP GROUP {group} c COUNT 1 BLOCK 0 STREAMS s >"));
    let [mut a1, mut a2, mut b1, mut b2] = ["a", "a", "b", "b"].map(read);
    let entry = |id| array![array!["s", array![array![id, ["f", "v"]]]]];
    client.check("XADD s 1-1 f v", "1-1");
    a1.check_next(entry("1-1"));
    b1.check_next(entry("1-1"));
    client.check("XGROUP DESTROY s b", 1);
    assert!(b2.read().is_error("NOGROUP"));
    client.ok("XGROUP SETID s a 0");
    client.check("XADD s 2-1 f v", "2-1");
    a2.check_next(entry("1-1"));
}
