//! Redis's wire protocol, versions 2 and 3.

mod frame;
mod reply;
mod request;
mod response;

pub(crate) use frame::Frame;
pub(crate) use reply::{Chunk, MAX_REPLY_BYTES, Mark, Protocol, Reply};
#[cfg(feature = "server")]
pub(crate) use request::Awaited;
pub(crate) use request::{Limits, Parsed, Parser, ProtocolError, encode_request, inline_words};
pub use response::Response;
