//! Tests of the keyspace as a whole, and helpers for the tests of its parts.

mod fixture;
mod model;
mod transcript;
mod upkeep;

pub(crate) use fixture::Fixture;
pub(crate) use transcript::Transcript;
