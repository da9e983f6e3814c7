//! Building a whole set, sorted set or hash at once, as loading does.
//!
//! Adding members one by one would search and move a small collection for each, and take a large one through
//! every smaller form. The result here is the same, in the form that its members need.

use std::ops::Deref;

use super::Collection;
use crate::raw::same_bytes;

/// No type's small form holds more members.
const FEW: usize = 512;

pub(crate) trait Bytes: Deref<Target = [u8]> {}
impl<T: Deref<Target = [u8]>> Bytes for T {}

pub(crate) trait Bulk: Collection {
    /// What a member has besides its name.
    type Rest<T>;

    /// The small form, if it holds these members. It may reorder them, and does not look for repeats.
    fn small<T: Bytes>(members: &mut [(T, Self::Rest<T>)]) -> Option<Self>;

    /// As [`Bulk::of_members`], in the large form.
    fn large<T: Bytes>(count: usize, members: impl Iterator<Item = (T, Self::Rest<T>)>) -> Option<Self>;

    /// `None` if a name stands twice. Room is taken for `count` members, at most [`super::MAX_MEMBERS`].
    #[inline]
    fn of_members<T: Bytes>(count: usize, members: impl Iterator<Item = (T, Self::Rest<T>)>) -> Option<Self> {
        if count > FEW {
            return Self::large(count, members);
        }
        let mut few = Vec::with_capacity(count);
        few.extend(members);
        match Self::small(&mut few) {
            Some(small) => are_distinct(&few).then_some(small),
            None => Self::large(count, few.into_iter()),
        }
    }
}

/// A filter spares nearly every search. Its hash is not keyed, so chosen names can force all of them. The
/// names of a small form are short, so that is no more than adding them one by one costs.
fn are_distinct<T: Bytes, R>(members: &[(T, R)]) -> bool {
    const FILTER_BITS: usize = 16 * FEW;
    let mut filter = [0u64; FILTER_BITS / 64];
    members.iter().enumerate().all(|(index, (name, _))| {
        let hash = quick_hash(name);
        let word = &mut filter[(hash >> 57) as usize % (FILTER_BITS / 64)];
        let bits = 1 << (hash >> 51 & 63) | 1 << (hash >> 45 & 63);
        let may_be_known = std::mem::replace(word, *word | bits) & bits == bits;
        !may_be_known || members[..index].iter().all(|(earlier, _)| !same_bytes(earlier, name))
    })
}

/// Only its high bits are well mixed.
#[inline]
fn quick_hash(bytes: &[u8]) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let last = match bytes.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(ODD);
    let body = bytes
        .as_chunks()
        .0
        .iter()
        .fold(bytes.len() as u64, |hash, &word| mix(hash, u64::from_le_bytes(word)));
    mix(mix(body, last), 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;
    use crate::value::element::random_element;
    use crate::value::{End, Hash, List, ListBuilder, Member, Set, SortedSet};

    /// Distinct names, on either side of each limit of the small forms.
    fn samples(rng: &mut fastrand::Rng) -> Vec<Vec<Vec<u8>>> {
        let mut samples = Vec::new();
        for count in [0, 1, 7, 128, 129, 512, 513, 1500] {
            for longest in [None, Some(64), Some(300)] {
                let mut names = std::collections::HashSet::new();
                while names.len() < count {
                    names.insert(match longest {
                        Some(longest) => random_element(rng, u64::MAX, longest),
                        None => (rng.i64(..) >> rng.u32(..64)).to_string().into_bytes(),
                    });
                }
                samples.push(names.into_iter().collect());
            }
        }
        samples
    }

    /// Also checks that a repeated name is found.
    fn build<'a, C: Bulk>(names: &'a [Vec<u8>], rest: impl Fn(usize) -> C::Rest<&'a [u8]>) -> C {
        let member = |index: usize| (&names[index][..], rest(index));
        if let Some(repeated) = fastrand::choice(0..names.len()) {
            assert!(C::of_members(names.len() + 1, (0..names.len()).chain([repeated]).map(member)).is_none());
        }
        C::of_members(names.len(), (0..names.len()).map(member)).unwrap()
    }

    fn assert_same_form<C: Collection>(built: &C, grown: &C) {
        assert_eq!(C::encoding(built.view()), C::encoding(grown.view()));
        assert_eq!(built.packed(), grown.packed());
    }

    #[test]
    fn a_set_that_is_built_at_once_is_as_one_that_grew() {
        for names in samples(&mut seeded()) {
            let (mut built, grown) =
                (build::<Set>(&names, |_| ()), Set::of_distinct(names.iter().map(|name| Member::Text(name))));
            assert_eq!(
                (Set::encoding(built.view()), built.len()),
                (Set::encoding(grown.view()), grown.len())
            );
            assert!(names.iter().all(|name| !built.insert(name) && built.remove(name)) && built.is_spent());
        }
    }

    #[test]
    fn a_huge_set_that_is_built_at_once_finds_every_member() {
        let names = Vec::from_iter((0..20_000).map(|number| format!("m{number}").into_bytes()));
        let built = build::<Set>(&names, |_| ());
        assert!(names.iter().all(|name| built.view().contains(name)));
    }

    #[test]
    fn a_hash_that_is_built_at_once_is_as_one_that_grew() {
        for (names, timed) in samples(&mut seeded()).into_iter().zip([0, 5, 0, 100].into_iter().cycle()) {
            let rest =
                |index: usize| (&names[names.len() - 1 - index][..], (index < timed).then_some(index as i64));
            let (built, mut grown) = (build::<Hash>(&names, rest), Hash::default());
            for (index, name) in names.iter().enumerate() {
                grown.insert(name, rest(index).0, rest(index).1);
                let field = built.view().get_stored(name).unwrap();
                assert_eq!((&*field.value(), field.deadline), rest(index));
            }
            assert_same_form(&built, &grown);
            assert_eq!((built.stored_len(), built.next_deadline()), (names.len(), grown.next_deadline()));
        }
    }

    #[test]
    fn a_sorted_set_that_is_built_at_once_is_as_one_that_grew() {
        for names in samples(&mut seeded()) {
            let score = |index: usize| [0.0, -0.0, f64::INFINITY, (index % 97) as f64 / 4.0 - 9.0][index % 4];
            let (mut built, mut grown) = (build::<SortedSet>(&names, score), SortedSet::default());
            names.iter().enumerate().for_each(|(index, name)| _ = grown.insert(name, score(index)));
            assert_same_form(&built, &grown);
            assert!(built.view().iter().eq(grown.view().iter()));
            for (index, name) in names.iter().enumerate() {
                assert_eq!(built.view().rank(name), grown.view().rank(name));
                for set in [&mut built, &mut grown] {
                    assert!(if index % 3 == 0 { set.insert(name, 1.0).is_some() } else { set.remove(name) });
                }
            }
            assert!(built.view().iter().eq(grown.view().iter()));
        }
    }

    #[test]
    fn a_list_that_is_built_at_once_is_as_one_that_grew() {
        let mut samples = samples(&mut seeded());
        samples.extend([
            vec![vec![b'x'; 9000]],
            vec![vec![]; 3000],
            vec![vec![]; 9000],
            vec![vec![7; 5000]; 3],
        ]);
        for elements in samples {
            let (mut builder, mut grown) = (ListBuilder::default(), List::default());
            for element in &elements {
                builder.push(element);
                grown.push(End::Back, element);
            }
            let built = builder.finish();
            assert_same_form(&built, &grown);
            assert_eq!(built.len(), elements.len());
            assert!(
                elements
                    .iter()
                    .enumerate()
                    .all(|(index, element)| *built.view().get(index).unwrap() == **element)
            );
        }
    }
}
