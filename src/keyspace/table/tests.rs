//! What a table costs, and what tidying and sweeping it read.

use super::*;
use crate::keyspace::Deadline;
use crate::value::Kind;

fn filled(count: u32, value: impl Fn(u32) -> Vec<u8>) -> Table {
    let hasher = KeyHasher::new([1, 2]);
    let mut table = Table::new(hasher, FULL_BUCKET_BITS);
    for number in 0..count {
        let key = u128::from(number).to_le_bytes();
        table.insert(
            hasher.key(&key),
            Kind::String,
            Payload::Bytes(&value(number)),
            Deadline::at(number.into()),
        );
    }
    table
}

#[test]
fn a_key_with_a_deadline_takes_at_most_32_bytes_beyond_itself_and_its_value() {
    // The second is just past a split of every segment, when they are emptiest.
    for count in [19_000, 22_000] {
        let table = filled(count, |_| vec![0; 32]);
        let overhead = (table.heap.page_bytes() + table.segments.len() * Segment::BYTES) / table.len - 48;
        assert!(overhead <= 32, "{overhead} bytes with {count} keys");
    }
}

#[test]
fn tidying_gives_back_the_room_of_removed_keys_and_keeps_the_rest() {
    let value = |number: u32| vec![number as u8; [10, 100, 1000, 5000][number as usize % 4]];
    let mut table = filled(12_000, value);
    let (pages, segments) = (table.heap.page_bytes(), table.segments.len());
    table
        .places()
        .collect::<Vec<_>>()
        .into_iter()
        .enumerate()
        .filter(|(i, _)| i % 10 != 0)
        .for_each(|(_, place)| drop(table.remove(place)));
    while table.tidy() {}
    table.check_invariants();
    assert!(table.heap.page_bytes() < pages / 7 && table.segments.len() <= segments / 4);
    for entry in table.places().map(|place| table.entry(place)) {
        assert_eq!(entry.string().unwrap(), value(entry.deadline().unix_ms().unwrap() as u32));
    }
}

#[test]
fn a_sweep_reads_only_buckets_that_hold_something_due() {
    let mut table = filled(20_000, |_| Vec::new());
    let (limit, mut visits, mut removed) = (Deadline::at(40), 0, 0);
    while table.earliest_bound() < limit {
        visits += 1;
        table.visit_due(limit, |table, place| {
            table.remove(place);
            removed += 1;
            Deadline::NEVER
        });
    }
    assert_eq!((removed, table.earliest_bound()), (40, limit));
    assert!(visits <= 3);
}

#[test]
fn an_emptied_table_is_tidy_after_one_step() {
    let mut table = filled(1, |_| Vec::new());
    table.places().collect::<Vec<_>>().into_iter().for_each(|place| drop(table.remove(place)));
    assert_eq!((table.tidy(), table.segments.len(), table.slack_bytes()), (false, 0, 0));
}

#[test]
fn a_few_keys_of_many_sizes_take_little_more_than_their_bytes() {
    let size = |number: u32| if number < 200 { 16.0 * 1.056_f64.powi(number as i32 % 100) } else { 100.0 };
    let mut table = filled(2000, |number| vec![0; size(number) as usize]);
    let common = table.places().filter(|&place| table.entry(place).deadline() >= Deadline::at(200));
    common.collect::<Vec<_>>().into_iter().for_each(|place| drop(table.remove(place)));
    while table.tidy() {}
    table.check_invariants();
    assert!(table.slack_bytes() < table.entry_bytes() / 5, "{} of slack", table.slack_bytes());
}

#[test]
fn large_values_are_copied_together_once_most_have_gone_and_not_before() {
    let mut table = filled(100, |number| vec![number as u8; 5000]);
    table.take_unreported_bytes();
    let addresses = |table: &Table| -> Vec<_> {
        table.places().map(|place| table.entry(place).string().unwrap().as_ptr()).collect()
    };
    for (removed, copied) in [(10, false), (60, true), (1, false)] {
        table
            .places()
            .take(removed)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|place| drop(table.remove(place)));
        let before = addresses(&table);
        while table.tidy() {}
        assert!(addresses(&table).iter().zip(before).all(|(&new, old)| (new != old) == copied));
        table.check_invariants();
    }
    for entry in table.places().map(|place| table.entry(place)) {
        assert_eq!(entry.string().unwrap(), [entry.deadline().unix_ms().unwrap() as u8; 5000]);
    }
}

#[test]
fn a_search_for_a_live_key_reads_only_segments_that_may_hold_one() {
    let (mut table, now) = (filled(20_000, |_| Vec::new()), 50_000);
    assert!(table.segments_that_may_live(now, 0).is_empty());
    let place = table.places().nth(9000).unwrap();
    for deadline in [Deadline::NEVER, Deadline::at(now)] {
        table.set_deadline(place, deadline);
        let [segment] = table.segments_that_may_live(now, 0)[..] else { panic!("one segment has it") };
        assert_eq!(table.outliving(segment, now, 0), [place]);
    }
    table.set_deadline(place, Deadline::at(0));
    assert!(table.tighten_latest(place.segment() as u32, now));
    assert!(table.segments_that_may_live(now, 0).is_empty());
}
