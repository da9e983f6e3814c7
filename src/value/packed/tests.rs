use fastrand::Rng;

use super::*;
use crate::seeding::seeded;

fn random_item(rng: &mut Rng, percent_long: u8) -> Vec<u8> {
    let len = if rng.u8(..100) < percent_long { rng.usize(253..258) } else { rng.usize(..7) };
    (0..len).map(|_| rng.u8(254..)).collect()
}

/// Often at an end, where a change moves least.
fn random_range(rng: &mut Rng, len: usize) -> Range<usize> {
    let start = [0, len, rng.usize(..=len)][rng.usize(..3)];
    start..rng.usize(start..=len.min(start + 2))
}

fn follows_the_model(percent_long: u8) {
    let mut rng = seeded();
    let (mut packed, mut model) = (Packed::default(), Vec::<Vec<u8>>::new());
    for _ in 0..4000 {
        let range = random_range(&mut rng, model.len());
        let [first, second, wanted] = [(); 3].map(|()| random_item(&mut rng, percent_long));
        match rng.u8(..150) {
            0 => assert!(packed.split_off(range.start).items().iter().eq(&model.split_off(range.start))),
            1..30 => {
                packed.remove(range.clone());
                model.drain(range);
            }
            30..100 => {
                packed.splice(range.clone(), [&first]);
                model.splice(range, [first]);
            }
            _ => {
                packed.splice(range.clone(), [&first, &second]);
                model.splice(range, [first, second]);
            }
        }
        let items = packed.items();
        assert_eq!(items.len(), model.len());
        assert!(items.iter().eq(&model));
        assert!(items.iter().rev().eq(model.iter().rev()));
        let range = random_range(&mut rng, model.len());
        assert_eq!(items.get(range.end), model.get(range.end).map(Vec::as_slice));
        assert!(items.range(range.clone()).eq(&model[range]));
        for wanted in [&wanted].into_iter().chain(model.last()) {
            let expected = model.iter().position(|item| item == wanted);
            assert_eq!(items.find::<1>(wanted).map(|(index, _)| index), expected);
            let pairs = model.chunks_exact(2).enumerate();
            let expected =
                pairs.filter(|(_, pair)| pair[0] == *wanted).map(|(at, pair)| (at, &pair[1][..])).next();
            assert_eq!(items.find::<2>(wanted).map(|(at, mut rest)| (at, rest.next().unwrap())), expected);
        }
    }
}

#[test]
fn behaves_as_a_vector_of_byte_strings() {
    follows_the_model(0);
    follows_the_model(10);
}

#[test]
fn a_short_item_costs_one_byte() {
    let packed: Packed = ["ab", "", "cde"].into_iter().collect();
    assert_eq!(packed.items().bytes(), b"abcde\x02\x00\x03\x03\x00\x00\x00");
}

#[test]
fn a_queue_stays_in_its_buffer_and_gives_it_back_when_drained() {
    let mut packed: Packed = [[7; 30]; 200].into_iter().collect();
    for _ in 0..2000 {
        packed.insert(200, &[7; 30]);
        packed.remove(0..1);
    }
    assert_eq!(packed.heap_bytes(), allocation_size(packed.byte_len()));
    packed.remove(0..199);
    assert!(packed.heap_bytes() < 100);
}
