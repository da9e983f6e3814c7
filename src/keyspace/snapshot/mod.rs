//! The whole keyspace on its way out to a snapshot, or in from one.

pub(super) mod capture;
pub(super) mod fresh;
pub(super) mod items;
