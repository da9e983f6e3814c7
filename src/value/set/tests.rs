use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::seeding::seeded;
use crate::value::element::random_element;
use crate::value::repacked;

/// Runs random changes against a model, and gives the encoding that the set ended in.
fn follows_the_model(member: impl Fn(&mut Rng) -> Vec<u8>) -> &'static str {
    let mut rng = seeded();
    let (mut set, mut model) = (Set::default(), BTreeSet::new());
    for step in 0..3000 {
        let member = member(&mut rng);
        assert_eq!(set.view().contains(&member), model.contains(&member));
        match rng.u8(..8) {
            0 => assert_eq!(set.remove(&member), model.remove(&member)),
            1 if model.len() > 1 => {
                let position = rng.usize(..set.len());
                assert!(model.remove(&*set.view().at(position)));
                set.remove_at(position);
            }
            _ => assert_eq!(set.insert(&member), model.insert(member)),
        }
        set = repacked(set);
        assert_eq!(set.len(), model.len());
        if step % 50 == 0 {
            assert_eq!(set.view().iter().map(|member| member.to_vec()).collect::<BTreeSet<_>>(), model);
        }
    }
    Set::encoding(set.view())
}

#[test]
fn behaves_as_a_set_in_every_form() {
    let power = |rng: &mut Rng| ((1i64 << rng.u32(..63)) * rng.i64(-1..=1)).to_string().into_bytes();
    assert_eq!(follows_the_model(power), "intset");
    assert_eq!(follows_the_model(|rng| random_element(rng, 100, 64)), "listpack");
    assert_eq!(follows_the_model(|rng| rng.u16(..).to_string().into_bytes()), "hashtable");
    assert_eq!(follows_the_model(|rng| random_element(rng, 2000, 70)), "hashtable");
}

#[test]
fn members_pass_between_sets_of_any_two_forms() {
    let mut rng = seeded();
    let mut sets = Vec::new();
    for (count, numbers_only) in [(50, true), (900, true), (60, false), (400, false)] {
        let mut set = Set::default();
        for _ in 0..count {
            let number = rng.u16(..1500).to_string().into_bytes();
            set.insert(&if numbers_only || rng.bool() { number } else { random_element(&mut rng, 200, 64) });
        }
        sets.push(set);
    }
    for (from, to) in sets.iter().flat_map(|from| sets.iter().map(|to| (from.view(), to.view()))) {
        assert!(from.members().all(|member| to.has(member) == to.contains(&member.text())));
        let union = || to.members().chain(from.members().filter(|&member| !to.has(member)));
        let (built, mut inserted) = (Set::of_distinct(union()), Set::default());
        union().for_each(|member| assert!(inserted.insert(&member.text())));
        assert!(built.view().iter().eq(inserted.view().iter()));
        assert_eq!(Set::encoding(built.view()), Set::encoding(inserted.view()));
        assert!(from.iter().all(|member| built.view().contains(&member)));
    }
}

#[test]
fn integers_come_sorted_and_take_their_width() {
    let set = Set::of_distinct([7, -70_000, 300].map(Member::Number).into_iter());
    assert!(set.view().iter().map(|member| member.to_vec()).eq(["-70000", "7", "300"].map(Vec::from)));
    assert_eq!(set.packed().unwrap().len(), 3 * 4 + 1);
}
