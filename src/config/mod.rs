//! The server's settings, in redis.conf's syntax.
//!
//! One table (`table`) declares each setting once. The [`Config`] struct, the file and flag parser,
//! CONFIG GET, SET and REWRITE, and the documentation all come from it. Directives of Redis and Valkey
//! that Ebbtide lacks are in `foreign`: each is either ignored with a notice or refused.

mod compound;
mod docs;
mod foreign;
#[cfg(test)]
mod fuzz_tests;
mod load;
pub mod logging;
mod rewrite;
mod setting;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

pub use compound::{Allowance, BufferLimit, BufferLimits, KeyspaceEvents};
pub use docs::flag_summary;
pub use load::ConfigError;
pub use setting::SetError;
pub use table::{Access, Config, LogFormat, LogLevel};
