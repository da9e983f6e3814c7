//! One shard's tables, by database.
//!
//! The databases that most programs use are found by index. A higher one has a table only while it is in use,
//! so it costs neither memory nor a sweep's time otherwise.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::table::Table;
use super::{DbIndex, Engine};

const LOW_DATABASES: usize = 16;

/// Three words, which leaves room for a shard's hot counters on its lock's cache line.
#[derive(Default)]
pub(super) struct Tables {
    /// Up to the highest low database that has been written to.
    low: Box<[Table]>,
    #[expect(clippy::box_collection, reason = "a map in place is three words by itself")]
    high: Box<BTreeMap<DbIndex, Table>>,
}

impl Tables {
    #[inline(always)]
    pub(super) fn get(&self, db: DbIndex) -> Option<&Table> {
        self.low.get(db).or_else(|| find(&self.high, db))
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, db: DbIndex) -> Option<&mut Table> {
        if db < self.low.len() { Some(&mut self.low[db]) } else { find_mut(&mut self.high, db) }
    }

    #[inline(always)]
    pub(super) fn get_or_add(&mut self, engine: &Engine, db: DbIndex) -> &mut Table {
        if db < self.low.len() { &mut self.low[db] } else { self.find_or_add(engine, db) }
    }

    #[cold]
    fn find_or_add(&mut self, engine: &Engine, db: DbIndex) -> &mut Table {
        if db >= LOW_DATABASES {
            return self.high.entry(db).or_insert_with(|| engine.new_table());
        }
        let mut low = std::mem::take(&mut self.low).into_vec();
        low.resize_with(db + 1, || engine.new_table());
        self.low = low.into();
        &mut self.low[db]
    }

    pub(super) fn swap(&mut self, engine: &Engine, first: DbIndex, second: DbIndex) {
        if first == second {
            return;
        }
        let mut carried = engine.new_table();
        for db in [first, second, first] {
            carried.relaid = true;
            carried = std::mem::replace(self.get_or_add(engine, db), carried);
        }
    }

    /// Comes after their memory has been accounted for.
    pub(super) fn drop_unused(&mut self) {
        self.high.retain(|_, table| table.len() > 0 || table.is_in_debt());
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (DbIndex, &Table)> {
        self.low.iter().enumerate().chain(self.high.iter().map(|(&db, table)| (db, table)))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (DbIndex, &mut Table)> {
        self.low.iter_mut().enumerate().chain(self.high.iter_mut().map(|(&db, table)| (db, table)))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Table> {
        self.low.iter().chain(self.high.values())
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Table> {
        self.low.iter_mut().chain(self.high.values_mut())
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = Table> {
        self.low.into_iter().chain(self.high.into_values())
    }
}

#[cold]
fn find(high: &BTreeMap<DbIndex, Table>, db: DbIndex) -> Option<&Table> {
    high.get(&db)
}

#[cold]
fn find_mut(high: &mut BTreeMap<DbIndex, Table>, db: DbIndex) -> Option<&mut Table> {
    high.get_mut(&db)
}

impl Index<DbIndex> for Tables {
    type Output = Table;

    fn index(&self, db: DbIndex) -> &Table {
        self.get(db).expect("the database has a table")
    }
}

impl IndexMut<DbIndex> for Tables {
    fn index_mut(&mut self, db: DbIndex) -> &mut Table {
        self.get_mut(db).expect("the database has a table")
    }
}

#[cfg(test)]
mod tests {
    use crate::Keyspace;

    #[test]
    fn swapping_databases_loses_no_key_even_if_they_are_the_same() {
        let keyspace = Keyspace::builder().without_threads().build().unwrap();
        let db = keyspace.db(0).unwrap();
        db.call(&["SET", "key", "value"]).unwrap();
        let stored = db.call(&["GET", "key"]).unwrap();
        for [first, second] in [["0", "0"], ["0", "15"], ["15", "15"], ["15", "0"]] {
            db.call(&["SWAPDB", first, second]).unwrap();
        }
        assert_eq!(db.call(&["GET", "key"]).unwrap(), stored);
    }
}
