//! Counting the memory in use, keeping it under the limit, and giving it back.

pub(super) mod evict;
pub(super) mod limit;
pub(super) mod policy;
pub(super) mod recency;
pub(super) mod reclaim;
mod tally;
