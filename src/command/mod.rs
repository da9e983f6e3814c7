//! Redis's data commands, one file to a family.
//!
//! Each family declares its commands once, and that one row serves dispatch, locking, COMMAND and the docs.
//! A handler gets a [`Call`], whose keys are already locked, and writes one reply. The server adds the
//! commands that concern connections to the same kind of [`Table`].

mod aims;
pub(crate) mod args;
mod batch;
mod bitmaps;
mod call;
mod dump;
#[cfg(test)]
mod effect_tests;
mod expiry;
mod field_expiry;
mod hashes;
mod hyperloglog;
mod keys;
mod lcs;
#[cfg(test)]
mod limit_tests;
mod list_pops;
mod lists;
mod picks;
mod refusal;
mod sets;
mod sort;
mod sorted_sets;
mod spec;
mod streams;
mod strings;
mod table;

use std::sync::LazyLock;

pub(crate) use aims::Aims;
pub(crate) use args::{Args, integer, is};
pub(crate) use batch::{Batch, Queued};
pub(crate) use call::{Block, Call, Handler, Keyed};
pub(crate) use refusal::{Outcome, Refusal, whole_or_nothing};
pub(crate) use spec::{Command, Family, Flags, Keys, Positions, Spec, commands};
pub(crate) use table::{Row, Table};

pub(crate) const FAMILIES: &[Family<Handler>] = &[
    strings::FAMILY,
    keys::FAMILY,
    dump::FAMILY,
    expiry::FAMILY,
    lists::FAMILY,
    list_pops::FAMILY,
    hashes::FAMILY,
    field_expiry::FAMILY,
    sets::FAMILY,
    streams::FAMILY,
    sorted_sets::FAMILY,
    bitmaps::FAMILY,
    hyperloglog::FAMILY,
];

/// The data commands alone, for the library and for replaying a log.
pub(crate) static DATA_COMMANDS: LazyLock<Table<Handler>> =
    LazyLock::new(|| Table::new(FAMILIES.iter().flat_map(|family| family.rows(|handler| handler))));
