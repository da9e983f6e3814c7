//! The library's handles on hashes, lists, sets and sorted sets.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use ebbtide::{Cursor, Db, Error, Expiry, Keyspace, ManualClock, Page, Result, Ttl};

const SECOND: Duration = Duration::from_secs(1);

fn open() -> (Db, ManualClock) {
    let clock = ManualClock::new();
    (Keyspace::builder().clock(clock.clone()).without_threads().build().unwrap().db(0).unwrap(), clock)
}

fn bytes(text: &str) -> Vec<u8> {
    text.into()
}

fn scan_all<T>(mut step: impl FnMut(Cursor) -> Result<Page<T>>) -> Result<Vec<T>> {
    let (mut all, mut cursor) = (Vec::new(), Some(Cursor::START));
    while let Some(from) = cursor {
        let (items, next) = step(from)?;
        all.extend(items);
        cursor = next;
    }
    Ok(all)
}

#[test]
fn a_hash_keeps_fields_and_counters() -> Result<()> {
    let (db, _) = open();
    let mut hash = db.hash("h");
    assert!(hash.set("a", "1")? && !hash.set("a", "2")?);
    assert!(!hash.set_if_missing("a", "3", Expiry::Never)? && hash.set_if_missing("b", "x", Expiry::Never)?);
    assert_eq!(hash.increment("a", 5)?, 7);
    assert_eq!(hash.increment("b", 1), Err(Error::NotAnInteger));
    assert_eq!(hash.increment("a", i64::MAX), Err(Error::Overflow));
    assert_eq!(hash.get_many(["a", "none"])?, [Some(bytes("7")), None]);
    assert_eq!(hash.to_vec()?, [(bytes("a"), bytes("7")), (bytes("b"), bytes("x"))]);
    assert_eq!(hash.take("a")?, Some(bytes("7")));
    assert!(hash.contains("b")? && hash.remove("b")?);
    assert!(hash.is_empty()? && !db.contains("h")?);
    Ok(())
}

#[test]
fn fields_have_deadlines_of_their_own() -> Result<()> {
    let (db, clock) = open();
    let mut hash = db.hash("h");
    hash.set_many([("a", "1"), ("b", "2"), ("c", "3")], Expiry::After(SECOND))?;
    hash.set_many([("a", "4")], Expiry::Keep)?;
    assert!(hash.persist("b")? && !hash.persist("b")?);
    assert!(hash.expire_at("c", clock.now() + 3 * SECOND)? && !hash.expire("none", SECOND)?);
    assert_eq!(
        (hash.ttl("a")?, hash.ttl("b")?, db.ttl("h")?),
        (Ttl::Remaining(SECOND), Ttl::Persistent, Ttl::Persistent)
    );
    clock.advance(2 * SECOND);
    assert_eq!((hash.ttl("a")?, hash.ttl("c")?), (Ttl::Missing, Ttl::Remaining(SECOND)));
    assert!(hash.expire("c", Duration::ZERO)?);
    assert_eq!(hash.len()?, 1);
    for ttl in [Duration::ZERO, Duration::from_millis(i64::MAX as u64), Duration::MAX] {
        assert_eq!(hash.set_with_ttl("d", "5", ttl), Err(Error::InvalidTtl));
    }
    Ok(())
}

#[test]
fn a_list_takes_rust_ranges() -> Result<()> {
    let (db, _) = open();
    let mut list = db.list("l");
    assert_eq!((list.extend(["b", "c", "b"])?, list.push_front("a")?, list.push_back("d")?), (3, 4, 5));
    assert_eq!(list.extend([""; 0])?, 5);
    assert_eq!(list.range(1..3)?, [b"b", b"c"]);
    assert_eq!(list.range(4..=usize::MAX)?, [b"d"]);
    assert!(list.range(..0)?.is_empty() && list.range(9..)?.is_empty());
    assert_eq!((list.position("c")?, list.get(usize::MAX)?, list.remove_all("b")?), (Some(2), None, 2));
    list.set(1, "x")?;
    assert!(matches!(list.set(3, "x"), Err(Error::Command(_))));
    assert_eq!((list.pop_back()?, list.pop_front_many(9)?), (Some(bytes("d")), vec![bytes("a"), bytes("x")]));
    assert!(list.pop_front_many(1)?.is_empty() && list.is_empty()?);
    Ok(())
}

#[test]
fn a_set_gives_each_member_once() -> Result<()> {
    let (db, _) = open();
    let mut set = db.unordered_set("s");
    assert!(set.insert("a")? && !set.insert("a")? && set.insert("b")? && set.remove("b")?);
    assert_eq!((set.to_vec()?, set.random()?), (vec![bytes("a")], Some(bytes("a"))));
    assert_eq!((set.pop()?, set.pop()?, set.is_empty()?), (Some(bytes("a")), None, true));
    Ok(())
}

#[test]
fn a_sorted_set_takes_ranges_of_ranks_and_scores() -> Result<()> {
    let (db, _) = open();
    let mut set = db.sorted_set("z");
    for (member, score) in [("a", 0.1), ("b", 2.0), ("c", 3.0), ("d", f64::INFINITY)] {
        assert!(set.insert(member, score)?);
    }
    assert!(matches!(set.insert("e", f64::NAN), Err(Error::Command(_))));
    assert_eq!((set.score("a")?, set.rank("c")?, set.rank("e")?), (Some(0.1), Some(2), None));
    assert_eq!(set.range(3..)?, [(bytes("d"), f64::INFINITY)]);
    assert_eq!(set.range_by_score(1.0.., 1)?, [(bytes("b"), 2.0)]);
    assert_eq!((set.count_by_score(..3.0)?, set.count_by_score(..=3.0)?), (2, 3));
    assert_eq!(
        (set.pop_lowest()?, set.pop_highest()?),
        (Some((bytes("a"), 0.1)), Some((bytes("d"), f64::INFINITY)))
    );
    assert!(set.remove("b")?);
    assert_eq!((set.remove_by_score(..)?, set.pop_lowest()?, set.is_empty()?), (1, None, true));
    Ok(())
}

#[test]
fn scans_cover_large_collections() -> Result<()> {
    let (db, _) = open();
    let names: BTreeSet<Vec<u8>> = (0..700).map(|number| format!("m{number}").into()).collect();
    db.hash("h").set_many(names.iter().map(|name| (name, "v")), Expiry::Never)?;
    db.unordered_set("s").extend(&names)?;
    names.iter().try_for_each(|name| db.sorted_set("z").insert(name, 1.5).map(drop))?;
    let fields = scan_all(|cursor| db.hash("h").scan(cursor, 50))?;
    let scored = scan_all(|cursor| db.sorted_set("z").scan(cursor, 50))?;
    assert!(fields.iter().all(|(_, value)| value == b"v") && scored.iter().all(|&(_, score)| score == 1.5));
    assert_eq!(BTreeSet::from_iter(fields.into_iter().map(|(name, _)| name)), names);
    assert_eq!(BTreeSet::from_iter(scored.into_iter().map(|(name, _)| name)), names);
    assert_eq!(BTreeSet::from_iter(scan_all(|cursor| db.unordered_set("s").scan(cursor, 0))?), names);
    Ok(())
}

#[test]
fn handles_refuse_other_types_undeclared_keys_and_calls_back_in() -> Result<()> {
    let (db, _) = open();
    db.set("text", "x")?;
    assert_eq!(db.list("text").push_back("a"), Err(Error::WrongType));
    assert_eq!(db.hash("text").set_with_ttl("a", "1", SECOND), Err(Error::WrongType));
    assert_eq!(db.transaction(&["a"], |keys| keys.hash("b").len()), Err(Error::UndeclaredKey));
    assert_eq!(db.transaction(&["a"], |_| db.hash("a").len()), Err(Error::Reentrant));
    Ok(())
}

#[test]
fn nobody_sees_a_transaction_on_collections_half_done() -> Result<()> {
    const JOBS: usize = 500;
    const KEYS: [&str; 3] = ["waiting", "active", "owners"];
    let (db, _) = open();
    db.list("waiting").extend((0..JOBS).map(|job| job.to_string()))?;
    let claim = || {
        db.transaction(&KEYS, |keys| {
            let (waiting, active) = (keys.list("waiting").len()?, keys.unordered_set("active").len()?);
            assert_eq!((waiting + active, keys.hash("owners").len()?), (JOBS, active));
            let Some(job) = keys.list("waiting").pop_front()? else { return Ok(false) };
            keys.hash("owners").set_with_ttl(&job, "worker", SECOND)?;
            keys.unordered_set("active").insert(&job)
        })
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| while claim().unwrap() {});
        }
    });
    assert_eq!(db.unordered_set("active").len()?, JOBS);
    Ok(())
}

#[test]
fn sort_needs_other_keys_only_for_a_pattern_with_a_star() -> Result<()> {
    let (db, _) = open();
    db.list("ids").extend(["2", "1"])?;
    let sort =
        |line: &str| db.transaction(&["ids", "out"], |keys| keys.call(&Vec::from_iter(line.split(' '))));
    for line in ["SORT_RO ids", "SORT ids BY nosort GET # GET fixed", "SORT ids STORE out"] {
        sort(line)?;
    }
    assert_eq!(db.list("out").pop_front()?.as_deref(), Some(&b"1"[..]));
    for line in ["SORT_RO ids BY w*", "SORT ids GET *->field STORE out"] {
        assert_eq!(sort(line), Err(Error::UndeclaredKey));
    }
    Ok(())
}

#[test]
fn long_strings_come_back_whole_alone_or_among_others_and_leave_nothing_behind() -> Result<()> {
    use ebbtide::Response::{Array, Bytes, Null};
    let ((db, _), long) = (open(), "0123456789".repeat(5000));
    db.set("long", &long)?;
    assert_eq!(db.call(&["GET", "long"])?, Bytes(bytes(&long)));
    assert_eq!(db.call(&["MGET", "long"])?, Array(vec![Bytes(bytes(&long))]));
    assert_eq!(db.call(&["MGET", "none", "long"])?, Array(vec![Null, Bytes(bytes(&long))]));
    assert!(db.call(&["SET", "long", "x", "GET", "IFEQ"]).is_err());
    assert_eq!(db.call(&["GET", "none"])?, Null);
    Ok(())
}
