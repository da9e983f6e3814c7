use std::collections::BTreeMap;

use super::*;
use crate::seeding::seeded;
use crate::value::element::random_element;
use crate::value::repacked;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn listed<'a>(fields: impl Iterator<Item = Field<'a>>) -> Model {
    fields.map(|field| (field.name.to_vec(), (field.value.to_vec(), field.deadline))).collect()
}

fn assert_shows_only_live_fields(hash: &Hash, model: &Model, now: i64) {
    let mut expected = model.clone();
    expected.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| now <= deadline));
    let live = hash.live(now);
    assert_eq!((live.len(), live.is_empty()), (expected.len(), expected.is_empty()));
    assert_eq!(listed(live.iter()), expected);
    assert_eq!(listed(live.scan(0, usize::MAX).1), expected);
    assert_eq!(listed((0..live.len()).map(live.numbered(live.len()))), expected);
    for name in model.keys() {
        assert_eq!(
            live.get(name).map(|found| (found.value().to_vec(), found.deadline)).as_ref(),
            expected.get(name)
        );
    }
    assert_eq!(hash.next_deadline(), model.values().filter_map(|&(_, deadline)| deadline).min());
}

/// Runs random changes against a model, and gives the encoding that the hash ended in.
fn follows_the_model(variety: u64, longest: usize, percent_with_deadline: u8) -> &'static str {
    let mut rng = seeded();
    let (mut hash, mut model) = (Hash::default(), Model::new());
    for now in 0..4000 {
        let name = random_element(&mut rng, variety, longest);
        let deadline = (rng.u8(..100) < percent_with_deadline).then(|| (now + rng.i64(0..1500)) / 10 * 10);
        match rng.u8(..10) {
            0 => assert_eq!(hash.remove(&name), model.remove(&name).is_some()),
            1 => {
                if let Some(Found { position, .. }) = hash.view().get_stored(&name) {
                    let value = random_element(&mut rng, 1000, longest);
                    hash.set_deadline(position, deadline);
                    hash.set_value(position, &name, &value);
                    assert!(model.insert(name, (value, deadline)).is_some());
                }
            }
            2 => {
                let due = hash.next_deadline().filter(|&deadline| now > deadline);
                let popped = hash.pop_dead(now);
                assert_eq!(popped.as_ref().map(|field| field.deadline), due);
                if let Some(field) = popped {
                    assert_eq!(model.remove(field.name()), Some((field.value().to_vec(), due)));
                }
            }
            _ => {
                let value = random_element(&mut rng, 1000, longest);
                assert_eq!(
                    hash.insert(&name, &value, deadline),
                    model.insert(name, (value, deadline)).is_none()
                );
            }
        }
        hash = repacked(hash);
        if now % 200 == 0 {
            assert_shows_only_live_fields(&hash, &model, now);
            assert_shows_only_live_fields(&hash, &model, now + 2000);
        }
    }
    Hash::encoding(hash.view())
}

#[test]
fn behaves_as_a_map_in_every_form() {
    assert_eq!(follows_the_model(200, 64, 0), "listpack");
    assert_eq!(follows_the_model(3000, 64, 0), "hashtable");
    assert_eq!(follows_the_model(50, 300, 0), "hashtable");
}

#[test]
fn dead_fields_are_hidden_and_leave_in_deadline_order() {
    assert_eq!(follows_the_model(3000, 30, 70), "hashtable");
    assert_eq!(follows_the_model(1000, 30, 100), "hashtable");
}

#[test]
fn a_small_hash_keeps_its_deadlines_before_and_after_it_outgrows_them() {
    for variety in [3, 30, 60] {
        follows_the_model(variety, 30, 50);
    }
}

#[test]
fn a_field_is_alive_at_its_deadline() {
    let mut hash = Hash::default();
    hash.insert(b"code", b"4711", Some(50));
    assert_eq!((hash.live(50).len(), hash.live(51).len()), (1, 0));
    assert!(hash.pop_dead(50).is_none());
    assert!(hash.packed().is_none());
}

#[test]
fn memory_returns_as_dead_fields_leave() {
    let mut hash = Hash::default();
    for number in 0..20_000 {
        hash.insert(number.to_string().as_bytes(), b"v", Some(number));
    }
    while hash.pop_dead(19_999).is_some() {}
    assert_eq!(hash.stored_len(), 1);
    assert!(hash.heap_bytes() < 1024, "{} bytes", hash.heap_bytes());
}

/// Each field is named for its number, which is also its deadline if it has one.
fn numbered_hash(len: i64, has_deadline: impl Fn(i64) -> bool) -> Hash {
    let mut hash = Hash::default();
    for number in 0..len {
        hash.insert(number.to_string().as_bytes(), b"v", has_deadline(number).then_some(number));
    }
    hash
}

#[test]
fn a_few_picks_among_dead_fields_are_live_distinct_and_fair() {
    fastrand::seed(seeded().u64(..));
    let hash = numbered_hash(600, |number| number % 3 != 0);
    let mut tallies = [0; 600];
    for _ in 0..2000 {
        let mut field = hash.live(600).numbered(10);
        let mut number = |pick| parse_i64(&field(pick).name).unwrap() as usize;
        let picked = std::collections::BTreeSet::from_iter((0..10).chain(0..10).map(&mut number));
        assert_eq!(picked.len(), 10);
        picked.into_iter().for_each(|number| tallies[number] += 1);
    }
    for (number, tally) in tallies.into_iter().enumerate() {
        assert!(if number % 3 == 0 { (40..170).contains(&tally) } else { tally == 0 }, "{number}: {tally}");
    }
}

#[test]
fn memory_returns_as_deadlines_are_taken_away() {
    let (mut hash, untimed) = (numbered_hash(20_000, |_| true), numbered_hash(20_000, |_| false));
    (1..20_000).for_each(|position| hash.set_deadline(position, None));
    assert_eq!(hash.next_deadline(), Some(0));
    assert!(hash.heap_bytes() < untimed.heap_bytes() + 4096, "{} bytes", hash.heap_bytes());
}

#[test]
fn a_lone_deadline_comes_and_goes_without_rebuilding_what_grows_with_the_hash() {
    let mut hash = numbered_hash(20_000, |number| number == 19_968);
    let timed = hash.heap_bytes();
    hash.set_deadline(19_968, None);
    assert!(hash.heap_bytes().abs_diff(timed) < 64);
    (0..20_000).for_each(|number| assert!(hash.remove(number.to_string().as_bytes())));
    assert!(hash.heap_bytes() < 1024, "{} bytes", hash.heap_bytes());
}
