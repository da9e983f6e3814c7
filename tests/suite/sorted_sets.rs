//! Sorted sets and SORT over the wire.

use crate::array;
use crate::support::{Reply, Server};

#[test]
fn conditions_decide_which_scores_change() {
    let server = Server::start();
    let mut client = server.client();
    client.check("ZADD board 1 ann 2 bob", 2);
    client.check("ZADD board GT CH 5 ann 1 bob 3 cy", 2);
    client.check("ZADD board NX INCR 1 ann", Reply::Nil);
    client.check("ZINCRBY board 0.5 bob", "2.5");
    client.check("ZRANGE board 0 -1 WITHSCORES", ["bob", "2.5", "cy", "3", "ann", "5"]);
    client.check("ZADD nothing XX 1 ann", 0);
    client.check("EXISTS nothing", 0);
}

#[test]
fn a_refused_addition_changes_nothing() {
    let server = Server::start();
    let mut client = server.client();
    client.check("ZADD board inf ann", 1);
    client.fails("ZADD board 1 bob nan cy", "ERR value is not a valid float");
    client.fails("ZINCRBY board -inf ann", "ERR resulting score is not a number");
    client.check("ZRANGE board 0 -1 WITHSCORES", ["ann", "inf"]);
}

#[test]
fn ranges_are_the_same_in_small_and_large_sets() {
    let server = Server::start();
    let mut client = server.client();
    for (members, encoding) in [(100, "listpack"), (3000, "skiplist")] {
        client.pipeline((0..members).map(|number| format!("ZADD {encoding} {number} m{number:04}")));
        client.check(&format!("OBJECT ENCODING {encoding}"), encoding);
        client.check(&format!("ZRANGE {encoding} (50 10 BYSCORE REV LIMIT 1 2"), ["m0048", "m0047"]);
        client.check(&format!("ZRANGEBYSCORE {encoding} 0 inf LIMIT 9223372036854775807 9"), array![]);
        client.check(&format!("ZREMRANGEBYSCORE {encoding} -inf (90"), 90);
        client.check(&format!("ZRANK {encoding} m0095"), 5);
        client.check(&format!("ZREVRANK {encoding} m0095"), members - 96);
        client.check(&format!("ZREMRANGEBYRANK {encoding} 0 -1"), members - 90);
        client.check(&format!("EXISTS {encoding}"), 0);
    }
}

#[test]
fn edits_keep_the_deadline_and_stores_drop_it() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["ZADD a 1 x 2 y", "SADD b y z", "PEXPIREAT a 4102444800000", "ZADD a 3 w", "ZPOPMAX a"]);
    client.check("PEXPIRETIME a", 4_102_444_800_000);
    client.check("ZUNIONSTORE a 2 a b WEIGHTS 1 10", 3);
    client.check("ZRANGE a 0 -1 WITHSCORES", ["x", "1", "z", "10", "y", "12"]);
    client.check("TTL a", -1);
    client.check("ZDIFF 2 a b", ["x"]);
    client.check("ZINTERSTORE a 2 a missing", 0);
    client.check("EXISTS a", 0);
}

#[test]
fn a_blocked_pop_is_served_by_an_addition() {
    let server = Server::start();
    let (mut waiter, mut producer) = (server.client(), server.client());
    waiter.send("BZPOPMIN empty jobs 0");
    producer.await_info("blocked_clients", 1);
    producer.check("ZADD jobs 2 later 1 sooner", 2);
    waiter.check_next(["jobs", "sooner", "1"]);
    waiter.check("BZMPOP 0 2 empty jobs MAX COUNT 5", array!["jobs", array![["later", "2"]]]);
    assert!(waiter.run("BZPOPMAX jobs 0.001").is_nil());
}

#[test]
fn huge_counts_are_bounded_or_refused() {
    let server = Server::start();
    let mut client = server.client();
    client.check("ZADD one 1 x", 1);
    client.check("ZRANDMEMBER one 9223372036854775807", ["x"]);
    client.check("ZRANDMEMBER one -2 WITHSCORES", ["x", "1", "x", "1"]);
    client.fails("ZRANDMEMBER one -9223372036854775807", "ERR a negative count");
    client.fails("ZUNION 9223372036854775807 one", "ERR syntax error");
    client.fails("ZMPOP 9223372036854775807 one MIN", "ERR syntax error");
    client.check("ZPOPMIN one 9223372036854775807", ["x", "1"]);
}

#[test]
fn sort_reaches_strings_and_fields_by_pattern() {
    let server = Server::start();
    let mut client = server.client();
    client.pipeline(["RPUSH ids 1 2 3", "MSET age:1 40 age:2 20 age:3 30", "HSET user:2 name bob"]);
    client.check("SORT_RO ids DESC LIMIT 1 9223372036854775807", ["2", "1"]);
    client.check("SORT ids BY age:* LIMIT 0 2 GET # GET user:*->name", array!["2", "bob", "3", Reply::Nil]);
    client.check("SORT ids BY age:* STORE ids", 3);
    client.check("SORT ids BY nosort DESC", ["1", "3", "2"]);
    client.fails("SORT_RO ids STORE other", "ERR syntax error");
    client.ok("SET age:2 ''");
    client.fails("SORT ids BY age:*", "ERR One or more scores");
}
