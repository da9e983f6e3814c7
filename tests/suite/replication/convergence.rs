//! Random writes while links break, servers restart, roles change and clocks disagree: all end up identical.
//!
//! `EBBTIDE_ROUNDS` runs more rounds, and `EBBTIDE_SEED` chooses the first.

use std::thread;

use fastrand::Rng;

use super::relay::Relay;
use super::workload::{assert_identical, contents, scribble};
use super::{catch_up, number};
use crate::seeding::setting;
use crate::support::Server;

const STEPS: usize = 14;

/// A server, and the way by which others reach it.
struct Node {
    server: Server,
    relay: Relay,
}

/// The primary first; each of the others follows the one before it.
struct Chain([Node; 3]);

impl Chain {
    fn start(rng: &mut Rng) -> Chain {
        let chain = Chain([(); 3].map(|()| {
            let (log, backlog) = (rng.choice(["yes", "no"]).unwrap(), rng.choice(["16kb", "10mb"]).unwrap());
            let usual = [
                "--threads",
                "2",
                "--enable-debug-command",
                "yes",
                "--expired-feed",
                "expired",
                "--expired-feed-maxlen",
                "20",
            ];
            let server =
                Server::with(&[&usual[..], &["--appendonly", log, "--repl-backlog-size", backlog]].concat());
            Node { relay: Relay::to(server.port()), server }
        }));
        chain.assign_roles();
        chain
    }

    fn assign_roles(&self) {
        self.0[0].server.client().ok("REPLICAOF NO ONE");
        for [ahead, behind] in self.0.array_windows() {
            let answer = behind.server.client().run(&format!("REPLICAOF 127.0.0.1 {}", ahead.relay.port));
            assert!(answer.text().starts_with("OK"));
        }
    }

    fn write(&self, rng: &mut Rng) {
        thread::scope(|scope| {
            for mut rng in [rng.fork(), rng.fork()] {
                scope.spawn(move || scribble(&mut self.0[0].server.client(), &mut rng, 150));
            }
            // Reads on a replica find keys dead by its own clock, which must leave no trace.
            let mut reader = self.0[rng.usize(1..3)].server.client();
            reader.pipeline(["KEYS *", "HGETALL h0", "HLEN h1", "SELECT 3", "KEYS *", "PFCOUNT counter"]);
        });
    }

    fn upset(&mut self, rng: &mut Rng) {
        let Node { server, relay } = &mut self.0[rng.usize(..3)];
        match rng.u8(..10) {
            0 => relay.break_after(0),
            1 | 2 => relay.break_after(rng.usize(..20_000)),
            3 | 4 => self.0.iter().for_each(|node| node.relay.mend()),
            5 | 6 => server.client().ok(&format!("DEBUG CLOCK-SKEW {}", rng.i64(-5000..5000))),
            7 => server.restart(),
            8 => self.0.rotate_left(1),
            _ => self.settle(),
        }
        self.assign_roles();
    }

    fn settle(&self) {
        self.0.iter().for_each(|node| node.relay.mend());
        self.0[1..].iter().for_each(|node| catch_up(&self.0[0].server, &node.server));
    }

    /// The comparison is by one clock, which is later than any that has been used.
    fn check(&self) {
        self.settle();
        self.0.iter().for_each(|node| node.server.client().ok("DEBUG CLOCK-SKEW 6000"));
        for Node { server, .. } in &self.0[1..] {
            assert_identical(&self.0[0].server, server);
            assert_eq!(number(server, "unexpected_error_replies"), 0);
            server.client().ok("DEBUG CHECK-KEYSPACE");
        }
        assert!(contents(&self.0[0].server).keys().any(|name| name.ends_with("/expired")));
    }
}

#[test]
fn replicas_end_identical_to_their_primary() {
    for seed in (setting("EBBTIDE_SEED", 1)..).take(setting("EBBTIDE_ROUNDS", 3) as usize) {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut chain = Chain::start(&mut rng);
        chain.settle();
        for _ in 0..STEPS {
            chain.upset(&mut rng);
            chain.write(&mut rng);
        }
        chain.check();
    }
}
