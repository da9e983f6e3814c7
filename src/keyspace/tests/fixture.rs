//! For tests: a keyspace on a manual clock, whose log can be read and replayed on another.

use std::sync::Arc;

use crate::command::{Call, DATA_COMMANDS, Keyed};
use crate::keyspace::{Claim, Transcript};
use crate::resp::{Protocol, Reply};
use crate::{Builder, Db, ManualClock, Response};

pub(crate) struct Fixture {
    pub(crate) db: Db,
    pub(crate) clock: ManualClock,
    log: Arc<Transcript>,
}

impl Fixture {
    pub(crate) fn new(builder: Builder) -> Fixture {
        let clock = ManualClock::new();
        let keyspace = builder.clock(clock.clone()).shards(2).without_threads().build().unwrap();
        let log = Transcript::of(keyspace.engine());
        Fixture { db: keyspace.db(0).unwrap(), clock, log }
    }

    pub(crate) fn run(&self, line: &str) -> Response {
        self.db.call(&Vec::from_iter(line.split(' '))).unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    pub(crate) fn replay(&self, line: &str) -> Response {
        let args = Vec::from_iter(line.split(' ').map(str::as_bytes));
        let (row, mut reply) = (DATA_COMMANDS.resolve(&args).unwrap(), Reply::new(Protocol::Resp3));
        let mut txn = self.db.keyspace().engine().lock(&Claim::exclusive());
        txn.set_replaying();
        Call::new(&mut txn, 0, Keyed::unhashed(&row.spec, &args)).run(row.action, &mut reply).unwrap();
        Response::decode(&mut reply.bytes()).unwrap()
    }

    pub(crate) fn take_log(&self) -> Vec<String> {
        self.log.take()
    }
}
