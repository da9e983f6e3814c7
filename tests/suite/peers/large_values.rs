//! Values that random commands do not grow large enough: dense counters, deep sorted sets and long strings.

use fastrand::Rng;

use crate::support::{Program, Server};

/// Sends the lines to Ebbtide and to Valkey, and expects the same replies.
fn assert_same_replies(lines: &[String]) {
    let servers = [Server::start(), Program::Valkey.start(&[])];
    let mut clients = servers.each_ref().map(Server::client);
    for batch in lines.chunks(100) {
        let [ours, theirs] = clients.each_mut().map(|client| client.pipeline(batch));
        for ((line, ours), theirs) in batch.iter().zip(ours).zip(theirs) {
            assert!(ours == theirs, "the replies to {line:.200} differ");
        }
    }
}

#[test]
#[ignore = "needs real peers"]
fn counters_have_valkeys_bytes_and_estimates_at_every_size() {
    let mut lines = Vec::new();
    for step in 0..150 {
        let elements: String = (0..step * 4).map(|number| format!(" {step}:{number}")).collect();
        let key = ["a", "b", "c"][step % 3];
        lines.push(format!("PFADD {key}{elements}"));
        lines.extend(["PFCOUNT", "GET", "PFMERGE all"].map(|command| format!("{command} {key}")));
        lines.extend(["GET all", "PFCOUNT a b"].map(String::from));
    }
    assert_same_replies(&lines);
}

#[test]
#[ignore = "needs real peers"]
fn a_deep_sorted_set_has_valkeys_order() {
    let mut rng = Rng::with_seed(1);
    let mut random_line = || {
        let (member, score) = (rng.u32(..20_000), f64::from(rng.i32(-4000..4000)) / 8.0);
        match rng.u8(..20) {
            0 => format!("ZREM z m{member}"),
            1 => format!("ZREVRANK z m{member} WITHSCORE"),
            2 => format!("ZRANGE z {score} +inf BYSCORE LIMIT 70 5 WITHSCORES"),
            3 => format!("ZREMRANGEBYSCORE z {score} {score}"),
            4 => "ZPOPMIN z 2".to_owned(),
            5 => format!("ZINCRBY z {score} m{member}"),
            _ => format!("ZADD z {score} m{member}"),
        }
    };
    let mut lines: Vec<_> = (0..20_000).map(|_| random_line()).collect();
    lines.extend(["ZUNIONSTORE z 2 z z WEIGHTS 1 -3", "ZRANGE z 0 -1"].map(String::from));
    assert_same_replies(&lines);
}

#[test]
#[ignore = "needs real peers"]
fn lcs_chooses_valkeys_subsequence() {
    let mut rng = Rng::with_seed(1);
    let mut text = || String::from_iter((0..rng.usize(1..400)).map(|_| rng.char('a'..'e')));
    let round = |_| [format!("MSET a {} b {}", text(), text()), "LCS a b IDX WITHMATCHLEN".to_owned()];
    assert_same_replies(&Vec::from_iter((0..50).flat_map(round)));
}
