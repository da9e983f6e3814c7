use std::collections::{HashMap, HashSet};

use super::*;
use crate::seeding::seeded;

fn numbered(count: u32) -> Table {
    let mut table = Table::default();
    for number in 0..count {
        assert!(table.insert(&number.to_le_bytes(), &vec![7; number as usize % 40]).1);
    }
    table
}

fn number_at(table: &Table, position: usize) -> Option<u32> {
    table.pair(position).0.try_into().ok().map(u32::from_le_bytes)
}

#[test]
fn keys_are_found_and_memory_returns_as_the_table_empties() {
    let mut table = numbered(5000);
    let full_bytes = table.heap_bytes();
    for number in 0..5000u32 {
        let position = table.position(&number.to_le_bytes()).unwrap();
        assert_eq!(number_at(&table, position), Some(number));
        table.swap_remove(position);
        assert_eq!(table.position(&number.to_le_bytes()), None);
    }
    assert!(table.heap_bytes() < full_bytes / 100);
}

#[test]
fn a_scan_meets_every_key_that_stayed() {
    let mut rng = seeded();
    let mut table = numbered(3000);
    let mut unseen: HashSet<u32> = (0..3000).collect();
    let mut cursor = 0;
    loop {
        let range = table.scan_range(cursor, 10);
        cursor = range.start as u64;
        for position in range {
            number_at(&table, position).map(|number| unseen.remove(&number));
        }
        if cursor == 0 {
            break;
        }
        table.insert(&rng.u64(..).to_le_bytes(), b"");
        for _ in 0..rng.usize(..8) {
            let position = rng.usize(..table.len());
            number_at(&table, position).map(|number| unseen.remove(&number));
            table.swap_remove(position);
        }
    }
    assert!(unseen.is_empty());
}

#[test]
fn behaves_as_a_map_while_the_sizes_of_its_values_drift() {
    let mut rng = seeded();
    let (mut table, mut model) = (Table::default(), HashMap::new());
    for (typical, percent_removed) in [(5, 10), (60, 30), (250, 10), (400, 50), (0, 95), (20, 10)] {
        for _ in 0..4000 {
            let key = rng.u16(..1500).to_string().into_bytes();
            if table.len() > 0 {
                Probe::follow_all(&mut [table.probe_key(&key), table.probe_position(table.len() - 1)]);
            }
            let position = table.position(&key);
            assert_eq!(
                position.map(|at| table.pair(at)),
                model.get(&key).map(|value: &Vec<u8>| (&key[..], &value[..]))
            );
            if rng.u8(..100) < percent_removed {
                position.into_iter().for_each(|position| table.swap_remove(position));
                model.remove(&key);
            } else {
                let value = vec![rng.u8(..); if rng.u8(..20) == 0 { rng.usize(..300) } else { typical }];
                assert_eq!(table.insert(&key, &value).1, model.insert(key, value).is_none());
            }
            assert_eq!(table.len(), model.len());
        }
        table = table.clone();
    }
    (0..table.len()).for_each(|_| table.swap_remove(0));
    assert!(table.heap_bytes() < 1024);
}

#[test]
fn a_rare_long_member_does_not_widen_the_rest() {
    let mut table = Table::default();
    for number in 0..10_000 {
        let width = if number % 100 == 0 { 200 } else { 12 };
        table.insert(format!("{number:0width$}").as_bytes(), b"");
    }
    assert!(table.heap_bytes() < 10_000 * 32, "{} bytes", table.heap_bytes());
}
