//! One run of a data command: locking its keys, and what its handler can reach.

use std::ops::Range;
use std::time::Duration;

use super::{Args, Flags, Keys, Outcome, Positions, Refusal, Spec, whole_or_nothing};
use crate::keyspace::{
    Claim, DbIndex, Engine, Entry, Key, KeyUse, MAX_STRING_BYTES, Modes, Patience, Slot, Txn,
};
use crate::resp::Reply;
use crate::value::{Collection, Kind};

/// It checks its arguments before it changes anything, and writes exactly one reply.
pub(crate) type Handler = fn(&mut Call, &mut Reply) -> Outcome;

/// A command with its arguments and the hashes of its keys.
#[derive(Clone, Copy)]
pub(crate) struct Keyed<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) args: &'a [&'a [u8]],
    /// In the order of `spec.keys`; empty if they were not worked out.
    pub(crate) hashes: &'a [u64],
}

impl<'a> Keyed<'a> {
    /// For a transaction that already holds the keys.
    pub(crate) fn unhashed(spec: &'a Spec, args: &'a [&'a [u8]]) -> Keyed<'a> {
        Keyed { spec, args, hashes: &[] }
    }

    #[inline(always)]
    pub(crate) fn positions(&self) -> Positions {
        self.spec.keys.positions(self.args)
    }

    #[inline(always)]
    fn hash_keys(&self, engine: &Engine) -> impl Iterator<Item = u64> {
        self.positions().map(|position| engine.key(self.args[position]).hash)
    }

    /// As [`Keyed::hash_keys`], and quicker for the usual single key.
    #[inline(always)]
    pub(crate) fn for_each_hash(&self, engine: &Engine, mut add: impl FnMut(u64)) {
        match (self.spec.keys, self.args) {
            (Keys::Range(1, 1, _), [_, key, ..]) => add(engine.key(key).hash),
            _ => self.hash_keys(engine).for_each(add),
        }
    }

    /// Whether it may touch keys that it does not name.
    pub(crate) fn is_exclusive(&self) -> bool {
        let has_star = || self.args.iter().skip(2).any(|option| option.contains(&b'*'));
        self.spec.flags.contains(Flags::EXCLUSIVE) || self.spec.flags.contains(Flags::PATTERNS) && has_star()
    }

    /// Adds what it needs locked.
    pub(crate) fn claim(&self, engine: &Engine, claim: &mut Claim) {
        let mut add = |hash| claim.add_shard(engine.shard_of(hash));
        match self.hashes {
            _ if self.is_exclusive() => claim.make_exclusive(),
            [] => self.for_each_hash(engine, add),
            hashes => hashes.iter().for_each(|&hash| add(hash)),
        }
    }

    /// Comes before a run that can wait. Returns whether the command should come again: see
    /// [`Txn::feed_ahead`].
    pub(crate) fn feed_ahead(&self, txn: &mut Txn, db: DbIndex, family: &str) -> bool {
        if !txn.modes().contains(Modes::FEEDING) {
            return false;
        }
        let key_use = match family {
            _ if !self.spec.flags.contains(Flags::WRITE) => KeyUse::Read,
            "hash" => KeyUse::EditFields,
            _ => KeyUse::Replace,
        };
        let engine = txn.engine();
        let mut keys = self.positions().enumerate().map(|(index, position)| {
            let bytes = self.args[position];
            self.hashes.get(index).map_or_else(|| engine.key(bytes), |&hash| Key { bytes, hash })
        });
        keys.any(|key| txn.feed_ahead(db, key, key_use))
    }

    /// Refuses to add to a shard that can address little more. The limit on memory is not enough: it stops
    /// neither a transaction that has begun nor a move between shards, and eviction may free other shards.
    #[inline(always)]
    pub(crate) fn check_room(&self, txn: &mut Txn) -> Outcome {
        if txn.engine().memory.has_crowded_table() { self.check_crowding(txn) } else { Ok(()) }
    }

    #[cold]
    fn check_crowding(&self, txn: &mut Txn) -> Outcome {
        let may_add = self.spec.flags.contains(Flags::DENYOOM)
            || ["move", "rename", "renamenx", "smove"].contains(&self.spec.name);
        if may_add && self.hash_keys(txn.engine()).any(|hash| txn.is_crowded(hash)) {
            return Err(Refusal::new("OOM the key's shard is full: set more shards"));
        }
        Ok(())
    }

    /// Its shard, if it needs exactly one key.
    #[inline(always)]
    pub(crate) fn only_shard(&self, engine: &Engine) -> Option<usize> {
        let &[hash] = self.hashes else { return None };
        (!self.spec.flags.intersects(Flags::EXCLUSIVE | Flags::PATTERNS)).then(|| engine.shard_of(hash))
    }

    /// Locks a new transaction for this command alone. False only when patience runs out.
    #[inline]
    pub(crate) fn lock(&self, txn: &mut Txn, patience: Patience) -> bool {
        if let Some(shard) = self.only_shard(txn.engine()) {
            return txn.take_shard(shard, patience);
        }
        let mut claim = Claim::default();
        // By itself, SCAN takes one shard after another.
        if self.spec.name != "scan" {
            self.claim(txn.engine(), &mut claim);
        }
        txn.take(&claim, patience)
    }
}

/// A blocking command's wish to wait, having found nothing.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    /// The arguments that are the keys to wait on.
    pub(crate) keys: Range<usize>,
    pub(crate) kind: Kind,
    /// `None` waits for ever.
    pub(crate) timeout: Option<Duration>,
    /// What to run when a key is ready, if not the same arguments: XREAD pins down `$`.
    pub(crate) retry_with: Option<Vec<Vec<u8>>>,
    /// XREADGROUP's, which must also run again when a key goes or changes type.
    pub(crate) group: Option<Box<[u8]>>,
}

impl Block {
    /// Whether its group has been given all that this one of its keys holds, so that no consumer need look.
    #[cfg(feature = "server")]
    pub(crate) fn is_sated(&self, entry: Option<Entry>) -> bool {
        let (Some(name), Ok(Some(stream))) = (&self.group, super::streams::as_stream(entry)) else {
            return false;
        };
        stream.group(name).is_some_and(|group| group.last_delivered >= stream.log.last_id())
    }
}

pub(crate) struct Call<'a, 'e> {
    pub(crate) txn: &'a mut Txn<'e>,
    pub(crate) db: DbIndex,
    pub(crate) args: &'a [&'a [u8]],
    pub(crate) spec: &'a Spec,
    hashes: &'a [u64],
    /// The longest string that a command may build.
    pub(crate) max_string_bytes: usize,
    /// Whether [`Refusal::NOT_YET`] has it run again once others have had a turn.
    pub(crate) may_retry: bool,
    /// A handler that sets this also writes the reply for a timeout. Where waiting is impossible (MULTI, a
    /// script, the library) that reply simply stands.
    pub(crate) block: Option<Box<Block>>,
}

impl<'a, 'e> Call<'a, 'e> {
    #[inline(always)]
    pub(crate) fn new(txn: &'a mut Txn<'e>, db: DbIndex, Keyed { spec, args, hashes }: Keyed<'a>) -> Self {
        Call {
            txn,
            db,
            args,
            spec,
            hashes,
            max_string_bytes: MAX_STRING_BYTES,
            may_retry: false,
            block: None,
        }
    }

    /// Runs the handler and logs its effects. After an error nothing has been written to `reply`.
    #[inline(always)]
    pub(crate) fn run(&mut self, handler: Handler, reply: &mut Reply) -> Outcome {
        let start = reply.mark();
        let outcome = handler(self, reply);
        self.txn.end_command(self.db, self.args);
        whole_or_nothing(outcome, reply, start)
    }

    /// The arguments from `position` on.
    #[inline]
    pub(crate) fn args_from(&self, position: usize) -> Args<'a> {
        Args(self.args.get(position..).unwrap_or_default())
    }

    /// The argument at `position`, which the command's row must declare a key.
    #[inline(always)]
    pub(crate) fn key(&self, position: usize) -> Key<'a> {
        let bytes = self.args[position];
        match self.hashes {
            &[hash] => Key { bytes, hash },
            _ => self.one_of_several_keys(position),
        }
    }

    fn one_of_several_keys(&self, position: usize) -> Key<'a> {
        let (bytes, Positions { extra, start, step, .. }) =
            (self.args[position], self.spec.keys.positions(self.args));
        let ordinal = match extra {
            Some(extra) if extra == position => 0,
            _ => usize::from(extra.is_some()) + position.saturating_sub(start) / step,
        };
        let key = self
            .hashes
            .get(ordinal)
            .map_or_else(|| self.txn.engine().key(bytes), |&hash| Key { bytes, hash });
        debug_assert_eq!(
            key.hash,
            self.txn.engine().key(bytes).hash,
            "argument {position} is not declared a key"
        );
        key
    }

    /// See [`Txn::read`].
    #[inline(always)]
    pub(crate) fn read(&mut self, position: usize) -> Option<Entry<'_>> {
        self.txn.read(self.db, self.key(position))
    }

    /// See [`Txn::inspect`].
    #[inline]
    pub(crate) fn inspect(&mut self, position: usize) -> Option<Entry<'_>> {
        self.txn.inspect(self.db, self.key(position))
    }

    #[inline(always)]
    pub(crate) fn read_string(&mut self, position: usize) -> Outcome<Option<&[u8]>> {
        Ok(self.read(position).map(|entry| entry.string()).transpose()?)
    }

    #[inline(always)]
    pub(crate) fn read_collection<C: Collection>(&mut self, position: usize) -> Outcome<Option<C::View<'_>>> {
        Ok(self.read(position).map(|entry| entry.collection::<C>()).transpose()?)
    }

    /// As [`Call::read_collection`], where a missing key is an empty collection.
    #[inline(always)]
    pub(crate) fn read_or_empty<'c, C: Collection<View<'c>: Default>>(
        &'c mut self,
        position: usize,
    ) -> Outcome<C::View<'c>> {
        match self.read(position) {
            Some(entry) => entry.collection::<C>().or(Err(Refusal::WRONG_TYPE)),
            None => Ok(C::View::default()),
        }
    }

    /// See [`Txn::write`].
    #[inline(always)]
    pub(crate) fn write(&mut self, position: usize) -> Slot<'_, 'e> {
        self.txn.write(self.db, self.key(position))
    }

    /// As [`Call::write`], for a command that may add this many members to a set, a sorted set or a hash.
    #[inline(always)]
    pub(crate) fn write_adding(&mut self, position: usize, members: usize) -> Outcome<Slot<'_, 'e>> {
        let slot = self.write(position);
        // What is packed in an entry is too little to matter.
        let held = match slot.entry().and_then(|entry| entry.object()) {
            Some(object) => object.members(),
            None => 0,
        };
        Refusal::unless_members_fit(held + members)?;
        Ok(slot)
    }

    /// Asks to be run again when one of the arguments in `keys` holds a `kind`.
    pub(super) fn wait_for(&mut self, kind: Kind, keys: Range<usize>, timeout: Option<Duration>) {
        self.block = Some(Box::new(Block { keys, kind, timeout, retry_with: None, group: None }));
    }

    /// See [`Txn::log`].
    pub(crate) fn log(&mut self, args: &[&[u8]]) {
        self.txn.log(self.db, args);
    }

    /// Logs a command that ends in any number of `items`.
    pub(crate) fn log_each<'i>(&mut self, start: &[&[u8]], items: impl IntoIterator<Item = &'i [u8]>) {
        if self.txn.is_journaled() {
            self.log(&[start, &Vec::from_iter(items)].concat());
        }
    }

    /// A database's index, from an argument.
    pub(crate) fn database(&self, index: i32) -> Outcome<DbIndex> {
        Ok(self.txn.engine().database(index.try_into().or(Err(Refusal::NO_SUCH_DATABASE))?)?)
    }
}
