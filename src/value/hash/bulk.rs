//! Building a whole hash at once.

use super::small::{MAX_FIELDS, MAX_ITEM_BYTES, Small};
use super::{Deadlines, Fields, Hash};
use crate::value::bulk::{Bulk, Bytes};
use crate::value::element::Encoded;
use crate::value::packed::Builder;
use crate::value::table::TableBuilder;

impl Bulk for Hash {
    /// The value and the deadline.
    type Rest<T> = (T, Option<i64>);

    fn small<T: Bytes>(fields: &mut [(T, Self::Rest<T>)]) -> Option<Hash> {
        let lengths = fields.iter().flat_map(|(name, (value, _))| [name.len(), value.len()]);
        if fields.len() > MAX_FIELDS || lengths.clone().any(|len| len > MAX_ITEM_BYTES) {
            return None;
        }
        let mut packed = Builder::with_room(2 * fields.len(), lengths.sum());
        for (name, (value, _)) in &*fields {
            packed.push(&Encoded::new(name));
            packed.push(&Encoded::new(value));
        }
        // From the back, so that the deadlines take their room once.
        let (mut small, mut fields) = (Small::from(packed.finish()), fields.iter().enumerate().rev());
        let fits = fields.all(|(position, (_, (_, deadline)))| {
            deadline.is_none() || small.set_deadline(position, *deadline)
        });
        fits.then_some(Hash::Small(small))
    }

    fn large<T: Bytes>(count: usize, members: impl Iterator<Item = (T, Self::Rest<T>)>) -> Option<Hash> {
        let (mut table, mut deadlines) = (TableBuilder::new(count), Deadlines::default());
        for (name, (value, deadline)) in members {
            deadlines.set(table.push(&name, &value)?, deadline);
        }
        Some(Hash::Large(Box::new(Fields { table: table.finish()?, deadlines })))
    }
}
