//! The entries that a table still owes to a snapshot.
//!
//! Each entry has one bit, and owes nothing while that equals the table's. So flipping the table's bit makes
//! every entry owed at once, and entries added afterwards are not. An entry is paid by copying it out and
//! flipping its bit: by the walker, or by whoever is about to change it.

use super::{Field, Place, Table};
use crate::keyspace::{DbIndex, Items};

/// The most buckets that the walker passes in one visit, however little it finds.
const BUCKETS_PER_VISIT: usize = 1024;

pub(super) struct Debt {
    owed: usize,
    /// The walker's segment and bucket. Resizing moves entries behind it, so it goes round until none is
    /// owed.
    next: (u32, usize),
    /// Under the number that the database had when the snapshot began, which SWAPDB does not change.
    paid: Items,
    /// What writers have charged for their part of `paid`.
    charged_bytes: usize,
}

impl Table {
    pub(crate) fn owe_all(&mut self, db: DbIndex) {
        if self.len > 0 {
            self.paid_mark ^= 1;
            self.debt =
                Some(Box::new(Debt { owed: self.len, next: (0, 0), paid: Items::new(db), charged_bytes: 0 }));
        }
    }

    #[inline(always)]
    pub(crate) fn is_in_debt(&self) -> bool {
        self.debt.is_some()
    }

    /// Copies an entry out if it is owed, and returns the bytes that this took.
    #[inline]
    fn pay(&mut self, place: Place) -> usize {
        let entry = super::Entry::new(&self.heap, place.handle());
        let Some(debt) =
            self.debt.as_mut().filter(|_| entry.field(Field::PAID_MARK) != u32::from(self.paid_mark))
        else {
            return 0;
        };
        debt.owed -= 1;
        let bytes = debt.paid.push(entry);
        self.set_field(place, Field::PAID_MARK, self.paid_mark.into());
        bytes
    }

    /// For an entry that is about to change. Returns the bytes charged, which are at most `max_charge`.
    pub(crate) fn pay_early(&mut self, place: Place, max_charge: usize) -> usize {
        let charge = self.pay(place).min(max_charge);
        self.debt.iter_mut().for_each(|debt| debt.charged_bytes += charge);
        charge
    }

    /// Pays about `budget_bytes` more. Returns all that has been paid, and what writers charged for it.
    pub(crate) fn collect_debt(&mut self, budget_bytes: usize) -> Option<(Items, usize)> {
        const LOOKAHEAD: u8 = 2;
        let ((mut number, mut bucket), mut bytes) = (self.debt.as_ref()?.next, 0);
        for _ in 0..BUCKETS_PER_VISIT {
            if bytes >= budget_bytes || self.debt.as_ref()?.owed == 0 {
                break;
            }
            match self.segments.get(number as usize) {
                Some(segment) if bucket < segment.bucket_count() => {
                    let ahead = segment.wrap((bucket as u8).wrapping_add(LOOKAHEAD));
                    self.places_in(number, ahead).for_each(|place| self.heap.prefetch(place.handle(), 64));
                    self.places_in(number, bucket as u8).for_each(|place| bytes += self.pay(place));
                    bucket += 1;
                }
                Some(_) => (number, bucket) = (number + 1, 0),
                None => (number, bucket) = (0, 0),
            }
        }
        let debt = self.debt.as_mut()?;
        debt.next = (number, bucket);
        let collected = (debt.paid.take(), std::mem::take(&mut debt.charged_bytes));
        self.debt.take_if(|debt| debt.owed == 0);
        Some(collected)
    }
}
