//! `kill -9`, and SIGTERM, at random moments of writes, expiry, snapshots and rewrites.
//!
//! `EBBTIDE_KILLS` sets the number of kills, and `EBBTIDE_SEED` the first seed.

use std::time::Duration;
use std::{io, thread};

use super::LOGGING;
use crate::seeding::setting;
use crate::support::{Client, Program, Reply, Server, eventually, words};

const WRITERS: usize = 3;
/// Then the folder is started afresh, so that the first log is made often too.
const KILLS_PER_FOLDER: u64 = 8;
const SCRIPT: &str = "redis.call('INCR', KEYS[1]) redis.call('RPUSH', KEYS[2], 'x') \
                      return redis.call('HINCRBY', KEYS[3], 'n', 1)";

/// Each transaction adds one to a counter, a list and a field. Returns the count.
fn transact(client: &mut Client, writer: usize, random: &mut fastrand::Rng) -> io::Result<i64> {
    let keys = ["counter", "list", "hash"].map(|name| format!("{name}:{writer}"));
    let [counter, list, hash] = &keys;
    client.try_call(&words(&format!("SET brief:{} 1 PX {}", random.u8(..50), random.u8(1..30))))?;
    if random.bool() {
        return Ok(client.try_call(&["EVAL", SCRIPT, "3", counter, list, hash])?.int());
    }
    for line in
        ["MULTI".into(), format!("INCR {counter}"), format!("RPUSH {list} x"), format!("HINCRBY {hash} n 1")]
    {
        client.try_call(&words(&line))?;
    }
    Ok(client.try_call(&["EXEC"])?[0].int())
}

fn whole_transactions(client: &mut Client, writer: usize) -> i64 {
    let number = |reply: Reply| if reply.is_nil() { 0 } else { reply.text().parse().unwrap() };
    let count = number(client.run(&format!("GET counter:{writer}")));
    assert_eq!(client.run(&format!("LLEN list:{writer}")).int(), count, "a transaction was torn");
    assert_eq!(number(client.run(&format!("HGET hash:{writer} n"))), count, "a transaction was torn");
    count
}

/// Returns the last count that each writer was told.
fn write_until(server: &mut Server, seed: u64, end: fn(&mut Server)) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(seed);
    thread::scope(|scope| {
        let start = |writer| {
            let (mut client, mut random) = (server.client(), random.fork());
            let mut acknowledged = whole_transactions(&mut client, writer);
            scope.spawn(move || {
                while let Ok(count) = transact(&mut client, writer, &mut random) {
                    acknowledged = count;
                }
                acknowledged
            })
        };
        let writers: Vec<_> = (0..WRITERS).map(start).collect();
        let mut admin = server.client();
        for _ in 0..random.usize(1..12) {
            admin.run(["BGSAVE", "BGREWRITEAOF", "BGREWRITEAOF"][random.usize(..3)]);
            thread::sleep(Duration::from_micros(random.u64(..12_000)));
        }
        end(server);
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    })
}

#[test]
fn no_kill_loses_an_acknowledged_write_or_tears_a_transaction() {
    let first = setting("EBBTIDE_SEED", 0);
    let seeds = Vec::from_iter(first..first + setting("EBBTIDE_KILLS", 16));
    for seeds in seeds.chunks(KILLS_PER_FOLDER as usize) {
        let mut server = Server::with(LOGGING);
        server.client().pipeline((0..1000).map(|key| format!("SET ballast:{key} {key}")));
        for &seed in seeds {
            println!("seed {seed}");
            let acknowledged = write_until(&mut server, seed, Server::kill);
            server.restart();
            let mut client = server.client();
            for (writer, acknowledged) in acknowledged.into_iter().enumerate() {
                let count = whole_transactions(&mut client, writer);
                assert!((acknowledged..=acknowledged + 1).contains(&count), "{count} after {acknowledged}");
            }
            assert_eq!(client.run("KEYS ballast:*").items().len(), 1000);
        }
        // The last snapshot, if one was finished, is whole too.
        let server = Program::Ebbtide.start_in(server.into_dir(), &[]);
        (0..WRITERS).for_each(|writer| _ = whole_transactions(&mut server.client(), writer));
    }
}

/// Pushes to lists that all writers share, until the server is gone. Returns where each element was put.
fn push_until_killed(mut client: Client, name: &str, mut random: fastrand::Rng) -> Vec<(u8, i64, String)> {
    let mut placed = Vec::new();
    loop {
        let pushes = Vec::from_iter((0..random.u8(1..20)).map(|_| (random.u8(..4), random.u32(..))));
        for &(list, number) in &pushes {
            let _ = client.try_send(&words(&format!("RPUSH list:{list} {name}:{number}")));
        }
        for (list, number) in pushes {
            let Ok(len) = client.try_read() else { return placed };
            placed.push((list, len.int() - 1, format!("{name}:{number}")));
        }
    }
}

#[test]
fn no_kill_loses_the_order_in_which_several_threads_wrote_to_the_same_keys() {
    let first = setting("EBBTIDE_SEED", 0);
    for seed in first..first + setting("EBBTIDE_KILLS", 4) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut server, replica) = crate::replication::pair(&["--appendonly", "yes", "--threads", "4"]);
        let placed: Vec<_> = thread::scope(|scope| {
            let start = |name| {
                let (client, random) = (server.client(), random.fork());
                scope.spawn(move || push_until_killed(client, name, random))
            };
            let writers = ["a", "b", "c", "d"].map(start);
            let (mut admin, enough) = (server.client(), random.i64(50..400));
            admin.run("BGREWRITEAOF");
            eventually("the lists have grown", || admin.run("LLEN list:0").int() > enough);
            server.kill();
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        replica.client().ok("REPLICAOF NO ONE");
        server.restart();
        let lists =
            |server: &Server| server.client().pipeline((0..4).map(|list| format!("LRANGE list:{list} 0 -1")));
        let (kept, replicated) = (lists(&server), lists(&replica));
        for (list, index, element) in placed {
            let at = |lists: &[Reply]| lists[list as usize].items().get(index as usize).map(Reply::text);
            assert_eq!(at(&kept).as_ref(), Some(&element), "seed {seed}");
            assert!(at(&replicated).is_none_or(|found| found == element), "seed {seed}");
        }
    }
}

#[test]
fn an_orderly_stop_amid_writes_leaves_every_acknowledged_one_on_disk_and_with_the_replica() {
    for files in [["--save", "3600 1"], ["--appendonly", "yes"], ["--save", ""]] {
        let (mut server, replica) = crate::replication::pair(&files);
        server.client().check("WAIT 1 0", 1);
        let stop = |server: &mut Server| assert!(server.terminate().success());
        let acknowledged = write_until(&mut server, 0, stop);
        let kept = |server: &Server| {
            Vec::from_iter((0..WRITERS).map(|writer| whole_transactions(&mut server.client(), writer)))
        };
        let replicated = kept(&replica);
        assert!(replicated.iter().zip(&acknowledged).all(|(kept, told)| kept >= told), "{files:?}");
        if !files[1].is_empty() {
            server.restart();
            assert_eq!(kept(&server), replicated);
        }
    }
}
