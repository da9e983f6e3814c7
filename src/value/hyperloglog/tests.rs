use std::ops::Range;

use super::*;
use crate::seeding::seeded;

fn counter_of(numbers: Range<u32>) -> Vec<u8> {
    let mut counter = Vec::new();
    start_if_empty(&mut counter);
    for number in numbers {
        record(&mut counter, Observation::of(number.to_string().as_bytes())).unwrap();
    }
    counter
}

fn union_of(counters: &[&[u8]]) -> Result<Union, Fault> {
    let mut union = Union::default();
    counters.iter().try_for_each(|counter| union.absorb(counter))?;
    Ok(union)
}

fn registers_of(counters: &[&[u8]]) -> Vec<u8> {
    let union = union_of(counters).unwrap();
    (0..REGISTERS).map(|index| dense::get(&union.registers, index)).collect()
}

#[test]
fn a_dense_union_has_the_higher_of_each_register() {
    let mut rng = seeded();
    let [left, right] = [(); 2].map(|()| {
        let mut counter = counter_of(0..3000);
        rng.fill(&mut counter[HEADER_BYTES..]);
        counter
    });
    let higher = std::iter::zip(registers_of(&[&left]), registers_of(&[&right])).map(|(a, b)| a.max(b));
    assert!(higher.eq(registers_of(&[&left, &right])));
}

#[test]
fn both_forms_hold_the_highest_value_seen_by_each_register() {
    let mut rng = seeded();
    for (crowded_into, ends_dense) in [(40, false), (REGISTERS, true)] {
        let (mut counter, mut model) = (counter_of(0..0), [0; REGISTERS]);
        for step in 0..3000 {
            let seen = Observation { index: REGISTERS - 1 - rng.usize(..crowded_into), value: rng.u8(1..4) };
            assert_eq!(
                News::of(&counter, seen).map(|news| news.is_some()),
                Ok(model[seen.index] < seen.value)
            );
            record(&mut counter, seen).unwrap();
            model[seen.index] = model[seen.index].max(seen.value);
            assert!(step % 100 != 0 || registers_of(&[&counter]) == model);
        }
        assert_eq!(is_dense(&counter), Ok(ends_dense));
    }
}

#[test]
fn a_register_is_found_among_any_codes() {
    let mut rng = seeded();
    for _ in 0..100 {
        let (mut body, mut runs, mut first, odds_of_long) = (Vec::new(), Vec::new(), 0, rng.u8(2..40));
        while first < REGISTERS {
            let (value, len) = match rng.u8(..odds_of_long) {
                0 => (0, rng.usize(65..400)),
                _ if rng.bool() => (0, rng.usize(1..=64)),
                _ => (rng.u8(1..=32), rng.usize(1..=4)),
            };
            sparse::write_run(value, len, |code| body.push(code));
            runs.push((value, first + rng.usize(..len)));
            first += len;
        }
        for (value, index) in (0..30).map(|_| runs[rng.usize(..runs.len())]) {
            assert_eq!(sparse::find(&body, index).map(|found| found.value), Ok(value));
        }
    }
}

#[test]
fn estimates_are_close() {
    for count in [0, 1, 100, 50_000] {
        let estimate = union_of(&[&counter_of(0..count)]).unwrap().estimate();
        assert_eq!(super::estimate(&counter_of(0..count)), Ok(estimate));
        assert!(estimate.abs_diff(count.into()) <= u64::from(count) / 50, "{estimate} for {count}");
    }
}

#[test]
fn a_merge_counts_what_one_counter_would() {
    for (low, high) in [(0..200, 100..300), (0..100, 50..4000)] {
        let whole = counter_of(low.start..high.end);
        let (mut merged, other) = (counter_of(low), counter_of(high));
        union_of(&[&merged, &other]).unwrap().merge_into(&mut merged).unwrap();
        assert!(union_of(&[&merged]).unwrap().registers == union_of(&[&whole]).unwrap().registers);
    }
}

#[test]
fn an_addition_outdates_the_cached_estimate() {
    let mut counter = counter_of(0..3);
    cache_estimate(&mut counter, 3);
    assert_eq!(cached_estimate(&counter), Ok(Some(3)));
    record(&mut counter, Observation::of(b"new")).unwrap();
    assert_eq!(cached_estimate(&counter), Ok(None));
}

#[test]
fn damaged_counters_are_errors() {
    let sound = counter_of(0..20);
    assert_eq!(union_of(&[b"HYLL"]).err(), Some(Fault::NotACounter));
    assert_eq!(union_of(&[&counter_of(0..3000)[..5000]]).err(), Some(Fault::NotACounter));
    assert_eq!(union_of(&[&sound[..sound.len() - 1]]).err(), Some(Fault::Corrupt));
    assert_eq!(union_of(&[&[&sound[..], b"\x80"].concat()]).err(), Some(Fault::Corrupt));

    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..500 {
        let mut counter = sound.clone();
        counter[rng.usize(..sound.len())] = rng.u8(..);
        let was_sound = union_of(&[&counter]).is_ok();
        let recorded =
            record(&mut counter, Observation { index: rng.usize(..REGISTERS), value: rng.u8(1..52) });
        assert!(recorded.is_ok() || !was_sound);
        assert_eq!(union_of(&[&counter]).is_ok(), was_sound);
        assert_eq!(estimate(&counter).is_ok(), was_sound);
    }
}
