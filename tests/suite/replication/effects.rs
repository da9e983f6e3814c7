//! Every write command, in every form that the templates know, must leave the same data in a replica, in a
//! snapshot and after a replay of the log as it did where it ran.

use std::fs;

use fastrand::Rng;
use tempfile::TempDir;

use super::{catch_up, follow, number};
use crate::fuzzing::edge;
use crate::peers::differential::grammar::Grammar;
use crate::persistence::sample::{Detail, assert_same, describe};
use crate::seeding::seeds;
use crate::support::{Client, Program, Reply, Server};

const STEPS_PER_ROUND: usize = 60;
const FLAGS: [&str; 6] =
    ["--appendonly", "yes", "--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"];
#[rustfmt::skip]
const MIXES: [&[&str]; 12] = [
    &["strings", "expiry"], &["keys", "expiry"], &["bitmaps"], &["hyperloglog"], &["lists"], &["hashes", "field_ttls"],
    &["sets"], &["sorted_sets"], &["streams"], &["sort"], &["dump"], &["transactions", "scripts"],
];

/// `edges_in_100` of the commands get an argument from the edge of some range.
fn play(client: &mut Client, seed: u64, edges_in_100: u8) {
    println!("seed {seed}");
    let (grammar, rng) = (Grammar::load(MIXES[seed as usize % MIXES.len()]), &mut Rng::with_seed(seed));
    client.ok("FLUSHALL");
    if seed % 16 == 15 {
        // Or each replay would take longer than the last.
        client.run("BGREWRITEAOF");
        client.await_info("aof_rewrite_in_progress", 0);
    }
    let picked = Vec::from_iter((0..STEPS_PER_ROUND).map(|_| grammar.pick(rng)));
    let mut previous = Reply::Nil;
    for template in grammar.first.iter().chain(picked) {
        for mut command in grammar.draw(template, rng) {
            // It would end the transaction early, and leave a blocking command outside.
            if command[0] == b"EXEC" && command.len() > 1 {
                continue;
            }
            let payload = previous.as_bytes().unwrap_or_default();
            command.iter_mut().filter(|word| *word == b"$reply").for_each(|word| *word = payload.into());
            if command.len() > 1 && rng.u8(..100) < edges_in_100 {
                let position = rng.usize(1..command.len());
                command[position] = edge(rng);
            }
            println!("{:.200}", command.join(&b' ').escape_ascii().to_string());
            previous = client.call(&command);
        }
    }
}

fn replay(primary: &Server, program: Program) -> Server {
    primary.client().run("WAITAOF 1 0 0");
    let (dir, name) = (TempDir::new().unwrap(), "appendonlydir");
    fs::create_dir(dir.path().join(name)).unwrap();
    for file in fs::read_dir(primary.dir().join(name)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join(name).join(file.file_name())).unwrap();
    }
    program.start_in(dir, &FLAGS)
}

pub fn assert_effects_carry_over(from: Program, to: Program) {
    let (primary, replica) = (from.start(&FLAGS), to.start(&FLAGS));
    if from != Program::Ebbtide {
        // While a background sync runs they put off writing the log, and their WAITAOF covers only its
        // own client.
        primary.client().ok("CONFIG SET appendfsync always");
    }
    follow(&replica, primary.port());
    for seed in seeds(MIXES.len() as u64) {
        play(&mut primary.client(), seed, 0);
        // Redis and Valkey do not pass everything on, such as a stream's consumer that has claimed nothing.
        let own_replay = (from != Program::Ebbtide).then(|| replay(&primary, from));
        let expected =
            describe(&mut own_replay.as_ref().unwrap_or(&primary).client(), Detail::FieldDeadlines);
        catch_up(&primary, &replica);
        assert_same(&describe(&mut replica.client(), Detail::FieldDeadlines), &expected);
        assert_same(&describe(&mut replay(&primary, to).client(), Detail::FieldDeadlines), &expected);
        assert_eq!(number(&replica, "unexpected_error_replies"), 0);

        let newcomer = to.start(&FLAGS[2..]);
        follow(&newcomer, primary.port());
        let [sent, loaded] =
            [&primary, &newcomer].map(|it| describe(&mut it.client(), Detail::FieldDeadlines));
        assert_same(&loaded, &sent);
    }
}

#[test]
fn every_write_has_the_same_effect_on_a_replica_and_in_a_replay() {
    assert_effects_carry_over(Program::Ebbtide, Program::Ebbtide);
}

#[test]
fn odd_writes_carry_over_to_a_distant_clock_and_through_every_format() {
    /// By then every short TTL among the edges is over, so that none ends between two descriptions.
    const LATER: &str = "DEBUG CLOCK-SKEW 100000050";
    let describe_later = |server: &Server| {
        server.client().ok(LATER);
        describe(&mut server.client(), Detail::FieldDeadlines)
    };
    let (primary, replica) = super::pair(&FLAGS);
    primary.client().ok("CONFIG SET proto-max-bulk-len 1mb");
    for seed in seeds(MIXES.len() as u64) {
        let (mut client, mut rng) = (primary.client(), Rng::with_seed(seed));
        client.ok("DEBUG CLOCK-SKEW 0");
        replica.client().ok(&format!("DEBUG CLOCK-SKEW {}", rng.i32(..)));
        play(&mut primary.client(), seed, 30);
        let expected = describe_later(&primary);
        catch_up(&primary, &replica);
        assert_same(&describe_later(&replica), &expected);
        assert_same(&describe_later(&replay(&primary, Program::Ebbtide)), &expected);
        assert_eq!(number(&replica, "unexpected_error_replies"), 0);
        for format in ["redis-6", "redis-7", "valkey-9"] {
            client.ok(&format!("CONFIG SET rdb-format {format}"));
            client.ok("DEBUG RELOAD");
        }
        assert_same(&describe_later(&primary), &expected);
    }
}

#[test]
fn a_log_loads_whatever_a_transaction_passed_on_to_replicas() {
    let (mut primary, _replica) = super::pair(&FLAGS);
    let script = "EVAL 'redis.call(\"incr\", \"n\") redis.call(\"spublish\", \"c\", \"m\")' 0";
    primary.client().pipeline(["MULTI", "INCR n", "PUBLISH c m", "SPUBLISH c m", "EXEC", script]);
    primary.restart();
    primary.client().check("GET n", "2");
}
