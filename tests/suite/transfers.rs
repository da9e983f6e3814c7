//! Transactions, scripts and RENAME are atomic across shards and threads, while keys expire throughout.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use fastrand::Rng;

use crate::support::{Client, Reply, Server};

const ACCOUNTS: usize = 12;
const OPENING_BALANCE: i64 = 100;
const ROUNDS: usize = 400;

/// Declares no keys.
const TRANSFER: &str = "redis.call('decrby', ARGV[1], ARGV[3]) redis.call('incrby', ARGV[2], ARGV[3])";
/// Runs under the locks of its keys alone.
const CONFINED_TRANSFER: &str =
    "redis.call('decrby', KEYS[1], ARGV[1]) redis.call('incrby', KEYS[2], ARGV[1])";
/// Two keys with one deadline, which must also go together.
const MAKE_TWINS: &str =
    "redis.call('set', 'twin:a', ARGV[1], 'px', 2) redis.call('set', 'twin:b', ARGV[1], 'px', 2)";
const READ_ONE_BY_ONE: &str =
    "local r = {} for i, key in ipairs(ARGV) do r[i] = redis.call('get', key) end return r";

type Work = fn(&mut Client, &mut Rng);

fn pick_transfer(rng: &mut Rng) -> [String; 3] {
    let mut account = || format!("account:{}", rng.usize(..ACCOUNTS));
    [account(), account(), rng.u8(..50).to_string()]
}

fn transfer_by_exec(client: &mut Client, rng: &mut Rng) {
    let [from, to, amount] = pick_transfer(rng);
    let replies = client.pipeline([
        "MULTI",
        &format!("DECRBY {from} {amount}"),
        &format!("INCRBY {to} {amount}"),
        "EXEC",
    ]);
    assert_eq!(replies[3].items().len(), 2);
}

fn transfer_by_script(client: &mut Client, rng: &mut Rng) {
    let [from, to, amount] = pick_transfer(rng);
    assert!(client.call(&["EVAL", TRANSFER, "0", &from, &to, &amount]).is_nil());
}

fn transfer_by_confined_script(client: &mut Client, rng: &mut Rng) {
    let [from, to, amount] = pick_transfer(rng);
    assert!(client.call(&["EVAL", CONFINED_TRANSFER, "2", &from, &to, &amount]).is_nil());
}

fn move_the_token(client: &mut Client, _: &mut Rng) {
    client.ok("RENAME token:here token:there");
    client.ok("RENAME token:there token:here");
}

fn make_brief_keys(client: &mut Client, rng: &mut Rng) {
    assert!(client.call(&["EVAL", MAKE_TWINS, "0", &rng.u32(..).to_string()]).is_nil());
    client.pipeline((0..10).map(|_| format!("SET brief:{} x PX {}", rng.u32(..), rng.u8(1..5))));
}

/// Reads every key at once, in one of the three ways that are atomic.
fn read_all(client: &mut Client, way: usize) -> Vec<Reply> {
    let accounts = (0..ACCOUNTS).map(|account| format!("account:{account}"));
    let keys: Vec<_> = ["token:here", "token:there", "twin:a", "twin:b"]
        .map(String::from)
        .into_iter()
        .chain(accounts)
        .collect();
    let reply = match way % 3 {
        0 => client.run(&format!("MGET {}", keys.join(" "))),
        1 => client.call(&[&["EVAL_RO", READ_ONE_BY_ONE, "0"].map(String::from)[..], &keys].concat()),
        _ => {
            let reads = keys.iter().map(|key| format!("GET {key}"));
            client.pipeline(["MULTI".into()].into_iter().chain(reads).chain(["EXEC".into()])).pop().unwrap()
        }
    };
    reply.items().to_vec()
}

fn assert_whole(state: &[Reply]) {
    let [here, there, twin_a, twin_b, accounts @ ..] = state else { panic!("too few values: {state:?}") };
    assert!(here.is_nil() != there.is_nil(), "the token is not in one place: {state:?}");
    assert_eq!(twin_a, twin_b);
    let total: i64 = accounts.iter().map(|balance| balance.text().parse::<i64>().unwrap()).sum();
    assert_eq!(total, OPENING_BALANCE * ACCOUNTS as i64, "{state:?}");
}

#[test]
fn no_reader_sees_half_a_transfer_and_nothing_deadlocks() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let server = Server::with(&["--threads", "4", "--shards", "8"]);
    let mut client = server.client();
    client.pipeline((0..ACCOUNTS).map(|account| format!("SET account:{account} {OPENING_BALANCE}")));
    client.ok("SET token:here 1");

    let writers: [Work; 8] = [
        transfer_by_exec,
        transfer_by_exec,
        transfer_by_script,
        transfer_by_script,
        transfer_by_confined_script,
        transfer_by_confined_script,
        move_the_token,
        make_brief_keys,
    ];
    let (writing, reads) = (AtomicBool::new(true), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut client = server.client();
                while writing.load(Ordering::Relaxed) {
                    assert_whole(&read_all(&mut client, reads.fetch_add(1, Ordering::Relaxed)));
                }
            });
        }
        let mut seeds = Rng::with_seed(seed);
        let writers = writers.map(|work| {
            let (mut client, mut rng) = (server.client(), seeds.fork());
            scope.spawn(move || (0..ROUNDS).for_each(|_| work(&mut client, &mut rng)))
        });
        let all_succeeded = writers.map(|writer| writer.join().is_ok()) == [true; 8];
        writing.store(false, Ordering::Relaxed);
        assert!(all_succeeded);
    });

    assert!(reads.into_inner() >= 3, "not every way of reading was tried");
    client.await_reply("DBSIZE", ACCOUNTS as i64 + 1);
    assert_whole(&read_all(&mut client, 0));
}
