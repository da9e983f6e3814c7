//! Closures and listeners that panic, are slow, or call back in.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use ebbtide::{Error, Expiry, Keyspace, Update, WeakKeyspace};

use super::{HOUR, SECOND, fill, on_manual_clock, without_threads};
use crate::support::eventually;

#[test]
fn a_call_from_a_closure_is_an_error_and_not_a_deadlock() {
    let (db, _) = without_threads();
    db.set("k", "v").unwrap();
    let all_refused = || {
        let errors = [
            db.get("k").err(),
            db.set("other", "v").err(),
            db.len().err(),
            db.call(&["GET", "k"]).err(),
            db.read_many(&["k"], |_, _| {}).found().err(),
            db.set_many([("k", "v")], Expiry::Never).err(),
            db.scan(ebbtide::Cursor::START, 1).err(),
            db.transaction(&["k"], |_| Ok(())).err(),
            db.keyspace().stats().err(),
            db.keyspace().sweep(SECOND).err(),
        ];
        errors.iter().all(|error| *error == Some(Error::Reentrant))
    };
    assert_eq!(db.read("k", |_| all_refused()), Ok(Some(true)));
    assert_eq!(db.transaction(&["k"], |_| Ok(all_refused())), Ok(true));
    db.read_many(&["k"], |_, _| assert!(all_refused()));
    db.update("k", |_| if all_refused() { Update::Remove } else { Update::Keep }).unwrap();
    assert_eq!(db.get("k"), Ok(None));
}

#[test]
fn a_closure_that_panics_poisons_nothing() {
    let (db, _) = without_threads();
    db.set("k", "v").unwrap();
    let panics: [&dyn Fn(); 4] = [
        &|| drop(db.read("k", |_| panic!())),
        &|| drop(db.update("k", |_| panic!())),
        &|| drop(db.read_many(&["k"], |_, _| panic!())),
        &|| drop(db.transaction::<_, ()>(&["k", "other"], |_| panic!())),
    ];
    for closure in panics {
        assert!(catch_unwind(AssertUnwindSafe(closure)).is_err());
        assert_eq!(db.get("k").unwrap().unwrap(), "v");
    }
}

#[test]
fn the_listener_gets_key_value_and_deadline_whoever_finds_the_key() {
    let (sender, events) = mpsc::channel();
    let (db, clock) = on_manual_clock(
        Keyspace::builder().without_threads().on_expiry(move |key| sender.send(key).unwrap()),
    );
    let deadline = clock.now() + SECOND;
    ["read", "overwritten", "swept", "removed"]
        .iter()
        .for_each(|key| db.set_with_ttl(key, key, SECOND).unwrap());
    db.remove("removed").unwrap();
    clock.advance(HOUR);
    db.get("read").unwrap();
    db.set("overwritten", "new").unwrap();
    db.keyspace().sweep(HOUR).unwrap();
    let events: Vec<_> = events.try_iter().collect();
    assert_eq!(
        events.iter().map(|event| event.key()).collect::<Vec<_>>(),
        ["read", "overwritten", "swept"].map(str::as_bytes)
    );
    assert!(events.iter().all(|event| event.value() == Some(event.key()) && event.deadline() == deadline));
}

#[test]
fn a_listener_may_call_back_in_and_panic() {
    for builder in [Keyspace::builder(), Keyspace::builder().without_threads()] {
        let handle = Arc::new(OnceLock::<WeakKeyspace>::new());
        let own = Arc::clone(&handle);
        let (db, clock) = on_manual_clock(builder.on_expiry(move |expired| {
            let db = own.get().and_then(WeakKeyspace::upgrade).unwrap().db(0).unwrap();
            // Each read expires the next key, which would nest 5,000 deep if delivery recursed.
            let number: usize = str::from_utf8(expired.key()).unwrap().parse().unwrap();
            db.get((number + 1).to_string()).unwrap();
            db.increment("heard", 1).unwrap();
            assert_ne!(number, 7);
        }));
        handle.set(db.keyspace().downgrade()).unwrap();
        fill(&db, "", 5000, 1, Expiry::After(SECOND));
        clock.advance(HOUR);
        db.get("0").unwrap();
        eventually("all are heard", || db.increment("heard", 0) == Ok(5000));
        eventually("the panic is counted", || db.keyspace().stats().unwrap().listener_panics == 1);
    }
}

#[test]
fn a_stuck_listener_pauses_the_sweeps_and_loses_nothing() {
    const KEYS: usize = 80_000;
    let (door, heard) = (Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
    let (own_door, count) = (Arc::clone(&door), Arc::clone(&heard));
    let (db, clock) = on_manual_clock(Keyspace::builder().expire_budget(100).on_expiry(move |_| {
        drop(own_door.lock());
        count.fetch_add(1, SeqCst);
    }));
    let shut = door.lock();
    fill(&db, "", KEYS, 1, Expiry::After(SECOND));
    clock.advance(HOUR);
    eventually("the queue is full", || db.keyspace().stats().unwrap().listener_backlog >= 1 << 16);
    assert!(db.len().unwrap() > 0 && db.get("79999") == Ok(None));
    drop(shut);
    eventually("all are heard", || heard.load(SeqCst) == KEYS);
}

#[test]
fn the_last_handle_delivers_what_waits_and_ends_the_threads() {
    let (sender, events) = mpsc::channel();
    let (db, _) = on_manual_clock(Keyspace::builder().on_expiry(move |key| sender.send(key).unwrap()));
    fill(&db, "", 1000, 1, Expiry::Never);
    (0..1000).for_each(|number| assert_eq!(db.expire(number.to_string(), Duration::ZERO), Ok(true)));
    drop(db);
    assert_eq!(events.try_iter().count(), 1000);
    assert!(
        matches!(events.try_recv(), Err(mpsc::TryRecvError::Disconnected)),
        "a thread still owns the listener"
    );
}
