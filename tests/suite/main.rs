//! Tests that use Ebbtide as its users do: through the public API and over the wire.

mod expiry_cases;
mod measure;
mod peers;
mod streams;
mod support;
