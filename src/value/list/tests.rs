use fastrand::Rng;

use super::*;
use crate::seeding::seeded;
use crate::value::element::random_element;
use crate::value::repacked;

fn equal_indexes(model: &[Vec<u8>], wanted: &[u8], from: End) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..model.len()).filter(|&index| model[index] == wanted).collect();
    if from == End::Back {
        indexes.reverse();
    }
    indexes
}

fn change(rng: &mut Rng, list: &mut List, model: &mut Vec<Vec<u8>>, growing: bool) {
    let longest = if rng.u8(..40) == 0 { 9000 } else { 300 };
    let element = random_element(rng, 60, longest);
    let end = if rng.bool() { End::Front } else { End::Back };
    let index = rng.usize(..=model.len());
    match rng.u8(..if growing { 30 } else { 5 }) {
        0 | 1 => {
            let count = rng.usize(..8);
            model.drain(list.view().span(end, count));
            list.trim(end, count);
        }
        2 => {
            let limit = rng.usize(1..5);
            let mut doomed = equal_indexes(model, &element, end);
            doomed.truncate(limit);
            doomed.sort_unstable();
            doomed.iter().rev().for_each(|&index| drop(model.remove(index)));
            assert_eq!(list.remove_equal(&element, end, limit), doomed.len());
        }
        3 if index < model.len() => {
            list.set(index, &element);
            model[index] = element;
        }
        4..10 => {
            list.insert(index, &element);
            model.insert(index, element);
        }
        _ => {
            list.push(end, &element);
            model.insert(if end == End::Front { 0 } else { model.len() }, element);
        }
    }
}

#[test]
fn behaves_as_a_vector_while_it_grows_and_shrinks() {
    let mut rng = seeded();
    let (mut list, mut model) = (List::default(), Vec::new());
    for step in 0..4000 {
        change(&mut rng, &mut list, &mut model, step / 700 % 2 == 0);
        list = repacked(list);
        let list = list.view();
        assert_eq!(list.len(), model.len());
        assert_eq!(list.outermost(End::Back).as_deref(), model.last().map(Vec::as_slice));
        let start = rng.usize(..=model.len());
        let range = start..rng.usize(start..=model.len());
        assert_eq!(list.get(start).as_deref(), model.get(start).map(Vec::as_slice));
        assert!(list.range(range.clone()).map(|element| element.to_vec()).eq(model[range].iter().cloned()));
        if step % 10 == 0 {
            assert!(list.iter().rev().map(|element| element.to_vec()).eq(model.iter().rev().cloned()));
            let wanted = random_element(&mut rng, 60, 300);
            for from in [End::Front, End::Back] {
                let (depth, mut found) = (rng.usize(..2 * model.len() + 1), Vec::new());
                list.search(&wanted, from, depth, |index| {
                    found.push(index);
                    true
                });
                let mut expected = equal_indexes(&model, &wanted, from);
                expected.retain(|index| list.span(from, depth).contains(index));
                assert_eq!(found, expected);
            }
        }
    }
}

#[test]
fn a_drained_list_is_packed_again() {
    let mut list: List = (0..5000).map(|number| format!("job:{number}")).collect();
    assert_eq!(List::encoding(list.view()), "quicklist");
    list.trim(End::Front, 4999);
    assert_eq!(list.packed().unwrap().len(), "job:4999".len() + 5);
}
