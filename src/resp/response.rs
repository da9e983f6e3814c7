//! A reply as a value, for programs that run commands in process.

use super::{Frame, Reply};
use crate::text::{parse_f64, parse_i64};

/// What a command answered, in the shapes of RESP3.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Response {
    /// No value.
    Null,
    /// A word such as `OK`.
    Status(String),
    /// A count, a flag or a counter.
    Integer(i64),
    /// A score.
    Double(f64),
    /// A string.
    Bytes(Vec<u8>),
    /// A list or a set.
    Array(Vec<Response>),
    /// Pairs, in the order in which they came.
    Map(Vec<(Response, Response)>),
}

impl Response {
    /// The one reply that a data command wrote. A long string by itself is copied only once.
    pub(crate) fn of(reply: &mut Reply) -> Option<Response> {
        match reply.only_shared_string() {
            Some(bytes) => Some(Response::Bytes(bytes.to_vec())),
            None => Response::decode(&mut reply.bytes()),
        }
    }

    /// Reads one reply that a data command wrote. None nests deeply, or holds an error.
    pub(crate) fn decode(input: &mut &[u8]) -> Option<Response> {
        let Frame { kind, text } = Frame::take(input)?;
        let text = text?;
        let count = || usize::try_from(parse_i64(text)?).ok();
        Some(match kind {
            b'_' => Response::Null,
            b'+' => Response::Status(String::from_utf8_lossy(text).into()),
            b':' => Response::Integer(parse_i64(text)?),
            b',' => Response::Double(parse_f64(text)?),
            b'$' => Response::Bytes(text.to_vec()),
            b'=' => Response::Bytes(text.get("txt:".len()..)?.to_vec()),
            b'*' | b'~' => Response::Array(items(count()?, input, Response::decode)?),
            b'%' => Response::Map(items(count()?, input, |input| {
                Some((Response::decode(input)?, Response::decode(input)?))
            })?),
            _ => return None,
        })
    }
}

fn items<T>(count: usize, input: &mut &[u8], decode: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    let mut items = Vec::with_capacity(count.min(input.len()));
    for _ in 0..count {
        items.push(decode(input)?);
    }
    Some(items)
}
