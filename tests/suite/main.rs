//! Tests that use Ebbtide as its users do: through the public API and over the wire.

mod bitmaps;
mod cluster;
mod collections;
mod expiry_cases;
mod expiry_feed;
mod fuzz;
#[path = "../../src/fuzzing.rs"]
mod fuzzing;
mod large_values;
mod library;
mod measure;
mod operations;
mod peers;
mod persistence;
mod protocol;
mod replication;
mod scripting;
#[path = "../../src/seeding.rs"]
mod seeding;
mod sessions;
mod sorted_sets;
mod streams;
mod support;
mod transfers;
mod typed_collections;
