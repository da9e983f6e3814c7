//! Tables that are filled aside, by any number of threads, and take the place of the live ones only when
//! whole.

use parking_lot::Mutex;

use crate::keyspace::changes::Scope;
use crate::keyspace::tables::Tables;
use crate::keyspace::{Engine, Item, Key, Txn};

pub(crate) struct Fresh<'e> {
    engine: &'e Engine,
    /// By shard.
    shards: Vec<Mutex<Tables>>,
}

impl<'e> Fresh<'e> {
    pub(crate) fn new(engine: &'e Engine) -> Fresh<'e> {
        Fresh { engine, shards: (0..engine.shards()).map(|_| Mutex::default()).collect() }
    }

    /// Adds keys of databases that exist. Fails with the index of one that was there already.
    pub(crate) fn insert(&self, items: &[Item]) -> Result<(), usize> {
        const LOOKAHEAD: usize = 8;
        // Shard by shard, each thread in an order of its own so that they do not queue up behind each other.
        let shuffle = fastrand::usize(..self.shards.len());
        let mut order: Vec<(u64, usize)> =
            items.iter().map(|item| self.engine.key(item.key).hash).zip(0..).collect();
        order.sort_unstable_by_key(|&(hash, _)| self.engine.shard_of(hash) ^ shuffle);

        let scope = Scope::new(self.engine);
        for run in order.chunk_by(|a, b| self.engine.shard_of(a.0) == self.engine.shard_of(b.0)) {
            let mut tables = self.shards[self.engine.shard_of(run[0].0)].lock();
            for (position, &(hash, index)) in run.iter().enumerate() {
                let Item { db, key, value, deadline } = items[index];
                let (table, key, (kind, payload)) =
                    (tables.get_or_add(self.engine, db), Key { bytes: key, hash }, value.parts());
                run.get(position + LOOKAHEAD).inspect(|&&(hash, _)| table.prefetch_bucket(hash));
                if table.find(key).is_some() {
                    return Err(index);
                }
                let place = table.insert(key, kind, payload, deadline);
                scope.touch_new(table, place);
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
