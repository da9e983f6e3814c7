//! Distinct members ordered by score, and by their bytes among equal scores.
//!
//! Every kind of range (by score, by member, by index) is first turned into a range of ranks, so that
//! reading, counting and removing are each written once. Scores are never NaN.

mod bulk;
mod large;
mod small;
#[cfg(test)]
mod tests;

use std::ops::{Bound, Range};

pub(super) use self::large::Large;
use self::small::{Small, SmallView};
use super::bulk::Bulk;
use super::packed::{Items, Packed};
use super::{Collection, Member, if_few};

/// A member and its score.
pub(crate) type Scored<'a> = (&'a [u8], f64);

#[derive(Clone)]
pub(crate) struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Small(Small),
    Large(Box<Large>),
}

impl Default for SortedSet {
    fn default() -> Self {
        SortedSet(Form::Small(Small::default()))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum SortedSetView<'a> {
    Small(SmallView<'a>),
    Large(&'a Large),
}

impl Default for SortedSetView<'_> {
    fn default() -> Self {
        SortedSetView::Small(SmallView::default())
    }
}

impl<'a> SortedSetView<'a> {
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        match self {
            SortedSetView::Small(small) => small.len(),
            SortedSetView::Large(large) => large.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            SortedSetView::Small(small) => small.rank(member).map(|(_, score)| score),
            SortedSetView::Large(large) => large.score(Member::Text(member)),
        }
    }

    /// As [`SortedSetView::score`].
    #[inline(always)]
    pub(crate) fn score_of(self, member: Member) -> Option<f64> {
        match self {
            SortedSetView::Small(_) => self.score(&member.text()),
            SortedSetView::Large(large) => large.score(member),
        }
    }

    /// As [`SortedSetView::iter`].
    pub(crate) fn members(self) -> impl Iterator<Item = (Member<'a>, f64)> {
        let Iter(mut form) = self.iter();
        std::iter::from_fn(move || match &mut form {
            IterForm::Small(members) => members.next().map(|(member, score)| (Member::Text(member), score)),
            IterForm::Large(members) => members.next_member(),
        })
    }

    /// How many members come before this one, and its score.
    #[inline(always)]
    pub(crate) fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self {
            SortedSetView::Small(small) => small.rank(member),
            SortedSetView::Large(large) => large.rank(member),
        }
    }

    /// Every member, lowest first.
    pub(crate) fn iter(self) -> Iter<'a> {
        self.range(0..self.len())
    }

    /// The members with these ranks, which must exist.
    #[inline(always)]
    pub(crate) fn range(self, ranks: Range<usize>) -> Iter<'a> {
        Iter(match self {
            SortedSetView::Small(small) => IterForm::Small(small.range(ranks)),
            SortedSetView::Large(large) => IterForm::Large(large.range(ranks)),
        })
    }

    /// The ranks of the members whose scores are within the bounds.
    pub(crate) fn ranks_by_score(self, min: Bound<f64>, max: Bound<f64>) -> Range<usize> {
        let open =
            |bound, infinity| if bound == Bound::Included(infinity) { Bound::Unbounded } else { bound };
        ranks_within(
            open(min, f64::NEG_INFINITY),
            open(max, f64::INFINITY),
            self.len(),
            |bound: f64, or_equal| {
                let before = |score| score < bound || or_equal && score == bound;
                match self {
                    SortedSetView::Small(small) => small.count_before(|(_, score)| before(score)),
                    SortedSetView::Large(large) => large.count_by_score(bound, or_equal),
                }
            },
        )
    }

    /// The ranks of the members within the bounds. As in Redis, this is meant for equal scores.
    pub(crate) fn ranks_by_member(self, min: Bound<&[u8]>, max: Bound<&[u8]>) -> Range<usize> {
        ranks_within(min, max, self.len(), |bound, or_equal| {
            let before = |member: &[u8]| if or_equal { member <= bound } else { member < bound };
            match self {
                SortedSetView::Small(small) => {
                    small.range(0..small.len()).take_while(|(member, _)| before(member)).count()
                }
                SortedSetView::Large(large) => large.count_by_member(before),
            }
        })
    }

    /// The member at `index`, below the length, in no promised order. It is for drawing at random.
    pub(crate) fn pick(self, index: usize) -> Scored<'a> {
        match self {
            SortedSetView::Small(small) => {
                small.range(index..index + 1).next().expect("the range holds one member")
            }
            SortedSetView::Large(large) => large.pick(index),
        }
    }

    /// Visits about `count` members and returns the next cursor, which is 0 at both ends of a scan.
    /// A member that stays throughout is visited at least once.
    pub(crate) fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Scored<'a>)) -> u64 {
        let SortedSetView::Large(large) = self else {
            self.iter().for_each(visit);
            return 0;
        };
        large.scan(cursor, count, visit)
    }
}

impl SortedSet {
    /// Builds a set of members that are distinct and in order, directly in the form that they need.
    pub(crate) fn of<'a>(members: impl ExactSizeIterator<Item = Scored<'a>> + Clone) -> Self {
        let is_small = members.clone().all(|(member, _)| small::can_hold(members.len(), member));
        if is_small {
            return SortedSet(Form::Small(members.collect()));
        }
        Bulk::large(members.len(), members).expect("the members are distinct")
    }

    /// Takes the large form now if these members alone would need it.
    pub(crate) fn prepare_for<'a>(&mut self, mut members: impl ExactSizeIterator<Item = &'a [u8]>) {
        let count = members.len();
        if matches!(self.0, Form::Small(_)) && !members.all(|member| small::can_hold(count, member)) {
            self.0 = Form::Large(Box::new(self.view().iter().collect()));
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.view().len()
    }

    #[cfg(test)]
    pub(crate) fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        self.update(member, |_| Some(score))
    }

    /// Adds a member or moves it, and returns the score that it had. The new one is worked out from that, and
    /// must not be NaN; `None` changes nothing.
    pub(crate) fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let decide = |old| decide(old).filter(|&new| Some(new) != old);
        match &mut self.0 {
            Form::Small(small) => {
                let (old, len) = (small.view().rank(member), small.view().len());
                if let Some(score) = decide(old.map(|(_, score)| score)) {
                    if old.is_some() || small::can_hold(len + 1, member) {
                        small.place(member, score, old.map(|(rank, _)| rank));
                    } else {
                        let members = small.view().range(0..len).chain([(member, score)]);
                        self.0 = Form::Large(Box::new(members.collect()));
                    }
                }
                old.map(|(_, score)| score)
            }
            Form::Large(large) => large.update(member, decide),
        }
    }

    /// Whether the member was there.
    pub(crate) fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Small(small) => {
                small.view().rank(member).map(|(rank, _)| small.remove(rank..rank + 1)).is_some()
            }
            Form::Large(large) => large.remove(member),
        }
    }

    /// Removes the members with these ranks, which must exist.
    pub(crate) fn remove_range(&mut self, ranks: Range<usize>) {
        match &mut self.0 {
            Form::Small(small) => small.remove(ranks),
            Form::Large(large) => large.remove_range(ranks),
        }
    }
}

/// `count_before(bound, or_equal)` says how many members are below the bound, or at most the bound.
fn ranks_within<T>(
    min: Bound<T>,
    max: Bound<T>,
    len: usize,
    count_before: impl Fn(T, bool) -> usize,
) -> Range<usize> {
    let start = match min {
        Bound::Included(bound) => count_before(bound, false),
        Bound::Excluded(bound) => count_before(bound, true),
        Bound::Unbounded => 0,
    };
    let end = match max {
        Bound::Included(bound) => count_before(bound, true),
        Bound::Excluded(bound) => count_before(bound, false),
        Bound::Unbounded => len,
    };
    start..end.max(start)
}

impl Collection for SortedSet {
    type View<'a> = SortedSetView<'a>;

    #[inline(always)]
    fn view(&self) -> SortedSetView<'_> {
        match &self.0 {
            Form::Small(small) => SortedSetView::Small(small.view()),
            Form::Large(large) => SortedSetView::Large(large),
        }
    }

    #[inline(always)]
    fn view_packed(bytes: &[u8]) -> SortedSetView<'_> {
        SortedSetView::Small(SmallView(Items::new(bytes)))
    }

    #[inline(always)]
    fn from_packed(bytes: Vec<u8>) -> Self {
        SortedSet(Form::Small(Small(Packed::from_bytes(bytes))))
    }

    #[inline(always)]
    fn packed(&self) -> Option<&[u8]> {
        if let Form::Small(small) = &self.0 { if_few(small.0.items().bytes()) } else { None }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.len() == 0
    }

    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Small(small) => small.0.heap_bytes(),
            Form::Large(large) => large.heap_bytes(),
        }
    }

    fn encoding(view: SortedSetView) -> &'static str {
        match view {
            SortedSetView::Small(_) => "listpack",
            SortedSetView::Large(_) => "skiplist",
        }
    }
}

/// Walks a range of ranks from either end.
#[derive(Clone)]
pub(crate) struct Iter<'a>(IterForm<'a>);

#[derive(Clone)]
enum IterForm<'a> {
    Small(small::Iter<'a>),
    Large(large::Iter<'a>),
}

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        match &mut self.0 {
            IterForm::Small(members) => members.next(),
            IterForm::Large(members) => members.next(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            IterForm::Small(members) => members.size_hint(),
            IterForm::Large(members) => members.size_hint(),
        }
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            IterForm::Small(members) => members.next_back(),
            IterForm::Large(members) => members.next_back(),
        }
    }
}

impl ExactSizeIterator for Iter<'_> {}
