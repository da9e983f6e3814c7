//! The library, through its public names.

mod callbacks;
mod eviction;
mod keys;
mod sweeping;

use std::time::Duration;

use ebbtide::{Builder, Db, Keyspace, ManualClock};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// Database 0 of a keyspace whose time stands still.
fn on_manual_clock(builder: Builder) -> (Db, ManualClock) {
    let clock = ManualClock::new();
    (builder.clock(clock.clone()).build().unwrap().db(0).unwrap(), clock)
}

fn without_threads() -> (Db, ManualClock) {
    on_manual_clock(Keyspace::builder().without_threads())
}

fn fill(db: &Db, prefix: &str, count: usize, value_bytes: usize, expiry: ebbtide::Expiry) {
    let value = vec![b'v'; value_bytes];
    db.set_many((0..count).map(|number| (format!("{prefix}{number}"), &value)), expiry).unwrap();
}
