//! Tables that are filled aside, by any number of threads, and take the place of the live ones only when
//! whole.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::keyspace::changes::Scope;
use crate::keyspace::tables::Tables;
use crate::keyspace::{Engine, Item, Key, Txn};

/// A table takes its final size once it has one in this many of the keys that are expected. That spares
/// moving the rest, and a false claim wastes only so much.
const EARNEST_SHARE: usize = 16;

pub(crate) struct Fresh<'e> {
    engine: &'e Engine,
    /// By shard.
    shards: Vec<Mutex<Tables>>,
    /// By database: the keys that each table is expected to get.
    expected: Vec<AtomicUsize>,
}

impl<'e> Fresh<'e> {
    pub(crate) fn new(engine: &'e Engine) -> Fresh<'e> {
        Fresh {
            engine,
            shards: (0..engine.shards()).map(|_| Mutex::default()).collect(),
            expected: (0..engine.databases()).map(|_| AtomicUsize::new(0)).collect(),
        }
    }

    /// Only a hint, which need not be true.
    pub(crate) fn expect(&self, db: u64, keys: u64) {
        if let (Ok(db), Ok(keys)) = (usize::try_from(db), usize::try_from(keys)) {
            self.expected.get(db).inspect(|expected| expected.store(keys / self.shards.len(), Relaxed));
        }
    }

    /// Adds keys of databases that exist. Fails with the index of one that was there already.
    pub(crate) fn insert(&self, items: &[Item]) -> Result<(), usize> {
        let usual_run = items.len() / self.shards.len();
        let mut runs =
            Vec::from_iter(self.shards.iter().map(|_| Vec::with_capacity(usual_run + usual_run / 4)));
        for (index, item) in items.iter().enumerate() {
            let hash = self.engine.key(item.key).hash;
            runs[self.engine.shard_of(hash)].push((hash, index));
        }
        // Each thread in an order of its own, so that they do not queue up behind each other.
        let shuffle = fastrand::usize(..self.shards.len());
        let mut shards =
            (0..runs.len()).map(|shard| shard ^ shuffle).filter(|&shard| !runs[shard].is_empty());
        shards.try_for_each(|shard| self.insert_run(&mut self.shards[shard].lock(), &runs[shard], items))
    }

    /// `run` has the hashes and indexes of one shard's items.
    fn insert_run(&self, tables: &mut Tables, run: &[(u64, usize)], items: &[Item]) -> Result<(), usize> {
        /// So many keys' cache misses overlap.
        const TOGETHER: usize = 16;
        let (scope, mut groups) = (Scope::new(self.engine), run.chunks(TOGETHER).peekable());
        let prefetch = |tables: &Tables, group: &[(u64, usize)]| {
            let table = group.first().and_then(|&(_, index)| tables.get(items[index].db));
            table.inspect(|table| group.iter().for_each(|&(hash, _)| table.prefetch_insertion(hash)));
        };
        groups.peek().inspect(|group| prefetch(tables, group));
        while let Some(group) = groups.next() {
            groups.peek().inspect(|group| prefetch(tables, group));
            for &(hash, index) in group {
                let Item { db, key, value, deadline } = items[index];
                let (table, key, (kind, payload)) =
                    (tables.get_or_add(self.engine, db), Key { bytes: key, hash }, value.parts());
                if table.find(key).is_some() {
                    return Err(index);
                }
                let place = table.insert(key, kind, payload, deadline);
                scope.touch_new(table, place);
                let expected = self.expected[db].load(Relaxed);
                if table.len() == expected / EARNEST_SHARE {
                    table.make_room(expected);
                }
            }
        }
        Ok(())
    }
}

impl Txn<'_> {
    /// In an exclusive transaction, replaces every database. Nothing is logged, and nothing counts as a
    /// change.
    pub(crate) fn install(&mut self, fresh: Fresh) {
        self.wait_out_others();
        let mut fresh = fresh.shards.into_iter().map(Mutex::into_inner);
        self.each_shard(|scope, shard| {
            let tables = fresh.next().expect("they were made for this keyspace");
            std::mem::replace(&mut shard.tables, tables).into_values().for_each(|old| scope.retire(old));
            shard.publish(scope.engine);
        });
        self.scope.aftermath().flush_in_background = true;
        self.replaced(0..self.engine().databases());
        self.scope.unlogged = false;
        self.held.rest();
    }
}
