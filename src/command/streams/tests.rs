use std::time::Duration;

use fastrand::Rng;

use crate::keyspace::Fixture;
use crate::keyspace::unix_ms;
use crate::{Keyspace, Response};

fn random_command(rng: &mut Rng, now: i64) -> String {
    let mut id = || format!("{}-{}", now - rng.i64(0..30), rng.u8(..2));
    let (ids, id) = ([id(), id(), id()].join(" "), id());
    let (group, count) = (rng.u8(..2), rng.u8(1..4));
    let member = format!("{group} c{}", rng.u8(..3));
    match rng.u8(..24) {
        0 => format!("XGROUP CREATE s {group} {id} MKSTREAM"),
        1 => format!("XGROUP DELCONSUMER s {member}"),
        2 => format!("XADD s MAXLEN ~ {count} * f v"),
        3 => format!("XTRIM s MINID {} {id}", if rng.u8(..20) == 0 { "=" } else { "~" }),
        4 => format!("XDEL s {ids}"),
        5 => format!("XACK s {group} {ids}"),
        6 => format!("XREADGROUP GROUP {member} COUNT {count} NOACK STREAMS s >"),
        7 => format!("XREADGROUP GROUP {member} COUNT {count} STREAMS s {id}"),
        8..12 => format!("XREADGROUP GROUP {member} COUNT {count} STREAMS s >"),
        12 => format!("XCLAIM s {member} {count} {ids} IDLE 3 FORCE LASTID {id}"),
        13 => format!("XCLAIM s {member} {count} {ids} JUSTID"),
        14 => format!("XAUTOCLAIM s {member} 9 {id} COUNT {count}"),
        _ => format!("XADD s * f {count}"),
    }
}

/// A replay does not know when a consumer asked in vain.
fn without_consumer_times(response: Response) -> Response {
    let is_time = |name: &Response| matches!(name, Response::Bytes(name) if name.ends_with(b"-time"));
    match response {
        Response::Array(items) => Response::Array(items.into_iter().map(without_consumer_times).collect()),
        Response::Map(pairs) => {
            let kept = pairs.into_iter().filter(|(name, _)| !is_time(name));
            Response::Map(kept.map(|(name, value)| (name, without_consumer_times(value))).collect())
        }
        other => other,
    }
}

#[test]
fn the_log_rebuilds_a_stream_whatever_the_clock_says() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let rng = &mut Rng::with_seed(seed);
    let (primary, replica) = (Fixture::new(Keyspace::builder()), Fixture::new(Keyspace::builder()));
    primary.run("XGROUP CREATE s 0 0 MKSTREAM");
    for step in 1..=3000 {
        primary.clock.advance(Duration::from_millis(rng.u64(..2)));
        let line = random_command(rng, unix_ms(primary.clock.now()));
        if let Err(error) = primary.db.call(&Vec::from_iter(line.split(' '))) {
            assert!(error.to_string().contains("GROUP"), "{line}: {error}");
        }
        primary.take_log().iter().for_each(|effect| drop(replica.replay(effect)));
        if step % 50 == 0 {
            let [ours, theirs] = [&primary, &replica].map(|side| side.run("XINFO STREAM s FULL COUNT 0"));
            assert_eq!(without_consumer_times(ours), without_consumer_times(theirs));
        }
    }
}
