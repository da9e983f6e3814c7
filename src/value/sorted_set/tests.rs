use std::collections::HashSet;
use std::ops::RangeBounds;

use fastrand::Rng;

use super::*;
use crate::seeding::seeded;

/// Scores and members, kept sorted.
type Model = Vec<(f64, Vec<u8>)>;

fn random_bound<T>(rng: &mut Rng, value: T) -> Bound<T> {
    match rng.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 => Bound::Included(value),
        _ => Bound::Excluded(value),
    }
}

fn random_ranks(rng: &mut Rng, len: usize, most: usize) -> Range<usize> {
    let start = rng.usize(..=len);
    start..rng.usize(start..=len.min(start + most))
}

fn random_score(rng: &mut Rng) -> f64 {
    match rng.u8(..20) {
        0 => f64::INFINITY,
        1 => f64::NEG_INFINITY,
        2..6 => rng.f64(),
        _ => f64::from(rng.i8(..)) / 4.0,
    }
}

fn assert_holds<'a>(
    found: impl Iterator<Item = Scored<'a>>,
    wanted: impl Iterator<Item = &'a (f64, Vec<u8>)>,
) {
    assert!(found.eq(wanted.map(|(score, member)| (&member[..], *score))));
}

/// Grows a set towards `names` members and then drains it, checking it against the model all along.
fn follows_the_model(names: usize, steps: usize, draw_score: fn(&mut Rng) -> f64) -> &'static str {
    let mut rng = seeded();
    let (mut set, mut model) = (SortedSet::default(), Model::new());
    let drifts = (0..20).any(|_| draw_score(&mut rng) != 1.0);
    let name = |rng: &mut Rng| {
        let number = rng.usize(..names);
        format!("{number:0width$}", width = number % 24).into_bytes()
    };
    for step in 0..steps {
        let (member, score) = (name(&mut rng), draw_score(&mut rng));
        let old = model.iter().position(|(_, other)| *other == member).map(|rank| (rank, model[rank].0));
        assert_eq!(set.view().rank(&member), old);
        assert_eq!(set.view().score(&member), old.map(|(_, score)| score));
        // A small change of score moves a member within its leaf.
        let score = old
            .filter(|_| drifts && rng.bool())
            .map_or(score, |(_, old)| old + f64::from(rng.i8(-2..=2)) / 4.0);
        old.map(|(rank, _)| model.remove(rank));
        if rng.u8(..10) < if step < steps * 2 / 3 { 9 } else { 3 } {
            assert_eq!(set.insert(&member, score), old.map(|(_, score)| score));
            let entry = (score, member);
            model.insert(model.partition_point(|other| *other < entry), entry);
        } else {
            assert_eq!(set.remove(&member), old.is_some());
            let ranks = random_ranks(&mut rng, model.len(), 5);
            set.remove_range(ranks.clone());
            model.drain(ranks);
        }
        set = crate::value::repacked(set);
        let set = set.view();

        assert_eq!(set.len(), model.len());
        let ranks = random_ranks(&mut rng, model.len(), 30);
        assert_holds(set.range(ranks.clone()), model[ranks.clone()].iter());
        assert_holds(set.range(ranks.clone()).rev(), model[ranks].iter().rev());
        if step % 256 == 0 {
            let mut picked: Model =
                (0..set.len()).map(|at| set.pick(at)).map(|(member, score)| (score, member.into())).collect();
            picked.sort_by(|left, right| left.partial_cmp(right).unwrap());
            assert_eq!(picked, model);
        }
        if step % 16 == 0 {
            let [min, max] = [score, draw_score(&mut rng)].map(|score| random_bound(&mut rng, score));
            let within = model.iter().filter(|(score, _)| (min, max).contains(score));
            assert_holds(set.range(set.ranks_by_score(min, max)), within);
        }
        if step % 16 == 0 && model.iter().all(|(other, _)| *other == score) {
            let ends = [name(&mut rng), name(&mut rng)];
            let [min, max] = ends.each_ref().map(|end| random_bound(&mut rng, &end[..]));
            let within =
                model.iter().filter(|(_, member)| RangeBounds::<[u8]>::contains(&(min, max), &member[..]));
            assert_holds(set.range(set.ranks_by_member(min, max)), within);
        }
    }
    SortedSet::encoding(set.view())
}

#[test]
fn a_small_set_follows_the_model() {
    assert_eq!(follows_the_model(128, 2000, random_score), "listpack");
    assert_eq!(follows_the_model(60, 1000, |_| 1.0), "listpack");
}

#[test]
fn a_large_set_follows_the_model() {
    assert_eq!(follows_the_model(3000, 5000, random_score), "skiplist");
    assert_eq!(follows_the_model(2000, 2000, |_| 1.0), "skiplist");
}

#[test]
fn a_scan_sees_every_member_that_stays() {
    let mut rng = seeded();
    let mut set = SortedSet::default();
    for number in 0..1000u32 {
        set.insert(&number.to_be_bytes(), number.into());
    }
    let (mut seen, mut cursor) = (HashSet::new(), 0);
    loop {
        cursor = set.view().scan(cursor, 7, |(member, _)| seen.extend([member.to_vec()]));
        for _ in 0..5 {
            set.remove(&(2 * rng.u32(..1000) + 1).to_be_bytes());
        }
        set.insert(&(2 * rng.u32(..1000) + 1).to_be_bytes(), 0.0);
        if cursor == 0 {
            break;
        }
    }
    assert!((0..1000u32).step_by(2).all(|number| seen.contains(&number.to_be_bytes()[..])));
}

#[test]
fn a_scan_sees_every_member_that_stays_while_holes_are_closed_up() {
    let (mut rng, mut set) = (seeded(), SortedSet::default());
    for number in 0..4000u32 {
        set.insert(&number.to_be_bytes(), random_score(&mut rng));
    }
    let (full, mut leaving) =
        (set.heap_bytes(), Vec::from_iter((0..4000u32).filter(|number| number % 20 > 0)));
    rng.shuffle(&mut leaving);
    let (mut seen, mut cursor) = (HashSet::new(), 0);
    loop {
        cursor = set.view().scan(cursor, 5, |(member, _)| seen.extend([member.to_vec()]));
        if cursor == 0 {
            break;
        }
        for number in leaving.drain(leaving.len().saturating_sub(60)..) {
            assert!(set.remove(&number.to_be_bytes()));
        }
        set.insert(&rng.u64(..).to_be_bytes(), 0.0);
    }
    assert!(set.heap_bytes() < full / 3);
    assert!((0..4000u32).step_by(20).all(|number| seen.contains(&number.to_be_bytes()[..])));
}

#[test]
fn a_drained_queue_gives_its_memory_back() {
    let mut set = SortedSet::default();
    for number in 0..5000u32 {
        set.insert(format!("{number:040}").as_bytes(), number.into());
    }
    let full = set.heap_bytes();
    set.remove_range(0..4990);
    assert!(set.view().iter().map(|(_, score)| score as u32).eq(4990..5000));
    assert!(set.heap_bytes() < full / 50);
}
