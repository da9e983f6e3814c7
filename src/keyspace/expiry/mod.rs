//! Removing dead keys and hash fields that nobody looks up, and telling the embedding program of them.

#[cfg(feature = "server")]
pub(super) mod baseline;
pub(super) mod coordinator;
pub(super) mod fields;
pub(super) mod listener;
pub(super) mod sweep;
