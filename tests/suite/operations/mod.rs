//! Running the server: configuring it, watching it, guarding it and overloading it.

mod access;
mod configuration;
#[cfg(target_os = "linux")]
mod memory;
mod observation;
mod overload;
#[cfg(target_os = "linux")]
mod system;

use crate::support::Client;

/// A numeric field of INFO.
#[track_caller]
fn number(client: &mut Client, field: &str) -> u64 {
    client.info(field).expect(field).parse().expect(field)
}
