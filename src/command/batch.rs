//! Commands that are parsed, and whose keys are hashed and prefetched, before any of them runs, so that their
//! cache misses overlap. This is most of what makes a pipeline, a replay or a replica fast.

use std::ops::Range;

use super::{Aims, Flags, Keyed, Row};
use crate::keyspace::prefetch::{BATCH_COMMANDS, BATCH_KEYS};
use crate::keyspace::{DbIndex, Engine};

/// A command of a table with actions `A`, and what its batch's user notes about it.
pub(crate) struct Queued<A: 'static, Note> {
    /// `None` if the table has no such command.
    pub(crate) row: Option<&'static Row<A>>,
    args: Range<usize>,
    hashes: Range<usize>,
    pub(crate) note: Note,
}

pub(crate) struct Batch<'i, A: 'static, Note> {
    pub(crate) commands: Vec<Queued<A, Note>>,
    /// The parser appends to these.
    pub(crate) args: Vec<&'i [u8]>,
    hashes: Vec<u64>,
    /// Those of all its commands.
    pub(crate) flags: Flags,
}

impl<'i, A, Note> Batch<'i, A, Note> {
    #[inline]
    pub(crate) fn new() -> Self {
        Batch {
            commands: Vec::with_capacity(BATCH_COMMANDS),
            args: Vec::with_capacity(BATCH_COMMANDS * 5),
            hashes: Vec::with_capacity(BATCH_COMMANDS),
            flags: Flags::empty(),
        }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.commands.clear();
        self.args.clear();
        self.hashes.clear();
        self.flags = Flags::empty();
    }

    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.commands.len() >= BATCH_COMMANDS || self.hashes.len() >= BATCH_KEYS
    }

    /// Adds the command whose arguments are those from `first_arg` on.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        engine: &Engine,
        row: Option<&'static Row<A>>,
        first_arg: usize,
        note: Note,
    ) {
        let Batch { commands, args, hashes, flags } = self;
        let first_hash = hashes.len();
        if let Some(Row { spec, .. }) = row {
            *flags |= spec.flags;
            Keyed::unhashed(spec, &args[first_arg..]).for_each_hash(engine, |hash| hashes.push(hash));
        }
        commands.push(Queued { row, args: first_arg..args.len(), hashes: first_hash..hashes.len(), note });
    }

    #[inline(always)]
    pub(crate) fn args_of(&self, command: &Queued<A, Note>) -> &[&'i [u8]] {
        &self.args[command.args.clone()]
    }

    #[inline(always)]
    pub(crate) fn hashes_of(&self, command: &Queued<A, Note>) -> &[u64] {
        &self.hashes[command.hashes.clone()]
    }

    #[inline(always)]
    pub(crate) fn keyed(&self, command: &Queued<A, Note>) -> Option<Keyed<'_>> {
        Some(Keyed { spec: &command.row?.spec, args: self.args_of(command), hashes: self.hashes_of(command) })
    }

    /// The commands that the table has.
    pub(crate) fn known(&self) -> impl Iterator<Item = Keyed<'_>> + Clone {
        self.commands.iter().filter_map(|command| self.keyed(command))
    }

    /// Returns whether any key has an object.
    #[inline(always)]
    pub(crate) fn prefetch(&self, engine: &Engine, db: DbIndex) -> bool {
        let has_objects = engine.prefetch(db, &self.hashes, self.flags.contains(Flags::WRITE));
        if has_objects {
            self.prefetch_objects(engine, db);
        }
        has_objects
    }

    #[inline(never)]
    fn prefetch_objects(&self, engine: &Engine, db: DbIndex) {
        let mut aims = Aims::default();
        self.known().for_each(|command| aims.add(command));
        aims.prefetch(engine, db);
    }
}
