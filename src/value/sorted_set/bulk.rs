//! Building a whole sorted set at once.

use std::cmp::Ordering;

use super::{Form, Large, SortedSet, small};
use crate::value::bulk::{Bulk, Bytes};
use crate::value::rank_tree::{Item, RankTree};
use crate::value::table::TableBuilder;

/// Both zeros are one score.
#[inline]
fn by_score(first: f64, second: f64) -> Ordering {
    (first + 0.0).total_cmp(&(second + 0.0))
}

/// Files have the members in order or in reverse, which the sorts find in one pass.
impl Bulk for SortedSet {
    /// The score, which is never NaN.
    type Rest<T> = f64;

    fn small<T: Bytes>(members: &mut [(T, f64)]) -> Option<SortedSet> {
        if !members.iter().all(|(name, _)| small::can_hold(members.len(), name)) {
            return None;
        }
        members.sort_unstable_by(|a, b| by_score(a.1, b.1).then_with(|| a.0.cmp(&b.0)));
        Some(SortedSet(Form::Small(members.iter().map(|(name, score)| (&**name, *score)).collect())))
    }

    fn large<T: Bytes>(count: usize, members: impl Iterator<Item = (T, f64)>) -> Option<SortedSet> {
        let (mut table, mut items) = (TableBuilder::new(count), Vec::with_capacity(count));
        for (name, score) in members {
            items.push(Item { score, index: table.push(&name, &score.to_ne_bytes())? as u32 });
        }
        let table = table.finish()?;
        let name = |item: &Item<f64>| table.pair(item.index as usize).0;
        items.sort_unstable_by(|a, b| by_score(a.score, b.score).then_with(|| name(a).cmp(name(b))));
        Some(SortedSet(Form::Large(Box::new(Large { order: RankTree::of_sorted(&items), table }))))
    }
}
