//! A reply as a value, for programs that run commands in process.

use memchr::memchr;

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
    /// Reads one reply that a data command wrote. None nests deeply, or holds an error.
    pub(crate) fn decode(input: &mut &[u8]) -> Option<Response> {
        let (line, rest) = input.split_at(memchr(b'\r', input)?);
        *input = rest.get(2..)?;
        let (kind, text) = line.split_first()?;
        let count = || usize::try_from(parse_i64(text)?).ok();
        Some(match kind {
            b'_' => Response::Null,
            b'+' => Response::Status(String::from_utf8_lossy(text).into()),
            b':' => Response::Integer(parse_i64(text)?),
            b',' => Response::Double(parse_f64(text)?),
            b'$' | b'=' => {
                let (bytes, rest) = input.split_at_checked(count()?)?;
                *input = rest.get(2..)?;
                Response::Bytes(bytes.get(if *kind == b'=' { "txt:".len() } else { 0 }..)?.to_vec())
            }
            b'*' | b'~' => {
                Response::Array((0..count()?).map(|_| Response::decode(input)).collect::<Option<_>>()?)
            }
            b'%' => {
                let pair = |_| Some((Response::decode(input)?, Response::decode(input)?));
                Response::Map((0..count()?).map(pair).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}
