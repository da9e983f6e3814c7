//! Building a whole set at once.

use super::{Integers, MAX_INTEGERS, MAX_SMALL_MEMBER_BYTES, MAX_SMALL_MEMBERS, Set};
use crate::text::parse_i64;
use crate::value::bulk::{Bulk, Bytes};
use crate::value::element::Encoded;
use crate::value::packed::Builder;
use crate::value::table::TableBuilder;

impl Bulk for Set {
    type Rest<T> = ();

    fn small<T: Bytes>(members: &mut [(T, ())]) -> Option<Set> {
        let names = members.iter().map(|(name, ())| &**name);
        if members.len() <= MAX_INTEGERS
            && let Some(mut numbers) = names.clone().map(parse_i64).collect::<Option<Vec<_>>>()
        {
            numbers.sort_unstable();
            return Some(Set::Integers(Integers::of_sorted(&numbers)));
        }
        if members.len() > MAX_SMALL_MEMBERS || names.clone().any(|name| name.len() > MAX_SMALL_MEMBER_BYTES)
        {
            return None;
        }
        let mut packed = Builder::with_room(members.len(), names.clone().map(<[u8]>::len).sum());
        names.for_each(|name| packed.push(&Encoded::new(name)));
        Some(Set::Small(packed.finish()))
    }

    fn large<T: Bytes>(count: usize, mut members: impl Iterator<Item = (T, ())>) -> Option<Set> {
        let mut table = TableBuilder::new(count);
        members.try_for_each(|(name, ())| table.push(&name, &[]).map(drop))?;
        Some(Set::Large(Box::new(table.finish()?)))
    }
}
