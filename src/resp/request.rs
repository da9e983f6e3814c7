//! Reading requests: arrays of bulk strings, and inline commands.

use memchr::memchr;

use super::reply::push_header;
use crate::text::{parse_i64, split_words};

/// The longest inline command, or line with a count.
const MAX_LINE_BYTES: usize = 64 << 10;

/// The largest request that is accepted. The parser allocates nothing on the word of a count or length.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) bulk_bytes: usize,
    pub(crate) authenticated: bool,
}

impl Limits {
    /// For a log or a primary, which hold only what has been accepted before.
    pub(crate) const NONE: Limits = Limits { bulk_bytes: isize::MAX as usize, authenticated: true };
    const UNAUTHENTICATED_ARGS: usize = 10;
    const UNAUTHENTICATED_BULK_BYTES: usize = 16 << 10;
}

/// In Redis's wording. Nothing after one can be trusted, so the connection ends.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("too big bulk count string")]
    LengthTooLong,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("invalid CRLF in request")]
    InvalidLineEnd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Parsed {
    /// Its arguments, perhaps none, were appended. It took this many bytes.
    Array(usize),
    /// A line of this many bytes, for [`inline_words`].
    Inline(usize),
    Incomplete,
}

/// Remembers how far an incomplete request was checked, so that one that arrives in many pieces is read in
/// linear time. After `Incomplete`, the next input must start with the same request.
#[derive(Default)]
pub(crate) struct Parser {
    checked_bytes: usize,
    args_left: usize,
}

impl Parser {
    #[inline(always)]
    pub(crate) fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        if self.args_left == 0
            && let Some(length) = usual_array(input, limits, args)
        {
            return Ok(Parsed::Array(length));
        }
        self.parse_any(input, limits, args)
    }

    #[inline(never)]
    fn parse_any<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        match input.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => {
                let end = line_end(b'\n', input, ProtocolError::InlineTooBig)?;
                return Ok(end.map_or(Parsed::Incomplete, |end| Parsed::Inline(end + 1)));
            }
        }
        while self.args_left > 0 {
            let Some((_, next)) = bulk(input, self.checked_bytes, limits)? else {
                return Ok(Parsed::Incomplete);
            };
            (self.checked_bytes, self.args_left) = (next, self.args_left - 1);
        }
        let errors = (ProtocolError::CountTooLong, ProtocolError::InvalidCount);
        let Some((count, mut position)) = number(input, 1, errors)? else { return Ok(Parsed::Incomplete) };
        let count = match count.max(0) as usize {
            count if count > i32::MAX as usize => return Err(ProtocolError::InvalidCount),
            count if count > Limits::UNAUTHENTICATED_ARGS && !limits.authenticated => {
                return Err(ProtocolError::UnauthenticatedCount);
            }
            count => count,
        };
        let first = args.len();
        for done in 0..count {
            match bulk(input, position, limits) {
                Ok(Some((arg, next))) => {
                    args.push(arg);
                    position = next;
                }
                stopped => {
                    args.truncate(first);
                    stopped?;
                    (self.checked_bytes, self.args_left) = (position, count - done);
                    return Ok(Parsed::Incomplete);
                }
            }
        }
        Ok(Parsed::Array(position))
    }
}

/// The argument that an incomplete request ends in, by its positions in the input.
#[cfg(feature = "server")]
pub(crate) struct Awaited {
    pub(crate) header: usize,
    pub(crate) bytes: std::ops::Range<usize>,
    /// The arguments after it.
    pub(crate) followers: usize,
}

#[cfg(feature = "server")]
impl Parser {
    /// For the input that it has just found incomplete.
    pub(crate) fn awaited(&self, input: &[u8]) -> Option<Awaited> {
        let (header, followers) = (self.checked_bytes, self.args_left.checked_sub(1)?);
        let (length, start) = bulk_header(input, header, Limits::NONE).ok()??;
        Some(Awaited { header, bytes: start..start + length, followers })
    }
}

/// The length of a whole and sound request of under ten arguments. It is apart so that its state stays in
/// registers.
#[inline(never)]
fn usual_array<'a>(input: &'a [u8], limits: Limits, args: &mut Vec<&'a [u8]>) -> Option<usize> {
    let (&head, mut rest) = input.split_first_chunk()?;
    let (count, first) = (one_digit(b'*', head)?, args.len());
    for _ in 0..count {
        let Some((arg, after)) = short_bulk(rest).or_else(|| any_bulk(rest, limits)) else {
            args.truncate(first);
            return None;
        };
        args.push(arg);
        rest = after;
    }
    Some(input.len() - rest.len())
}

/// The number on a line that has just `kind` and one digit.
#[inline(always)]
fn one_digit(kind: u8, line: [u8; 4]) -> Option<usize> {
    // Only a digit in the second byte leaves so little.
    let digit =
        u32::from_le_bytes(line).wrapping_sub(u32::from_le_bytes([kind, b'0', b'\r', b'\n'])).rotate_right(8);
    (digit < 10).then_some(digit as usize)
}

/// A whole and sound bulk string of under 100 bytes, which is within any limit, and what follows it.
#[inline(always)]
fn short_bulk(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let &[head @ .., fifth] = input.first_chunk::<5>()?;
    let (length, start) = match (one_digit(b'$', head), head, fifth) {
        (Some(length), ..) => (length, 4),
        (_, [b'$', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r'], b'\n') => {
            (((tens - b'0') * 10 + (ones - b'0')).into(), 5)
        }
        _ => return None,
    };
    let (whole, rest) = input.split_at_checked(start + length + 2)?;
    let (arg, line_end) = whole[start..].split_last_chunk()?;
    (line_end == b"\r\n").then_some((arg, rest))
}

#[cold]
fn any_bulk(input: &[u8], limits: Limits) -> Option<(&[u8], &[u8])> {
    checked_bulk(input, 0, limits).ok()?.map(|(arg, next)| (arg, &input[next..]))
}

/// The bulk string at `start`, and the position after it.
#[inline(always)]
fn bulk(input: &[u8], start: usize, limits: Limits) -> Result<Option<(&[u8], usize)>, ProtocolError> {
    match short_bulk(&input[start..]) {
        Some((arg, rest)) => Ok(Some((arg, input.len() - rest.len()))),
        None => checked_bulk(input, start, limits),
    }
}

/// As [`bulk`], for one of any length, which may be incomplete or faulty.
#[inline]
fn checked_bulk(input: &[u8], start: usize, limits: Limits) -> Result<Option<(&[u8], usize)>, ProtocolError> {
    let Some((length, start)) = bulk_header(input, start, limits)? else { return Ok(None) };
    match input[start..].split_at_checked(length) {
        Some((bytes, [b'\r', b'\n', ..])) => Ok(Some((bytes, start + length + 2))),
        Some((_, [_, _, ..])) => Err(ProtocolError::InvalidLineEnd),
        _ => Ok(None),
    }
}

/// A bulk string's length, and the position of its bytes.
fn bulk_header(input: &[u8], start: usize, limits: Limits) -> Result<Option<(usize, usize)>, ProtocolError> {
    match input.get(start) {
        None => return Ok(None),
        Some(b'$') => {}
        Some(&other) => return Err(ProtocolError::ExpectedBulk(other)),
    }
    let errors = (ProtocolError::LengthTooLong, ProtocolError::InvalidLength);
    let Some((length, start)) = number(input, start + 1, errors)? else { return Ok(None) };
    let length = usize::try_from(length).ok().filter(|&length| length <= limits.bulk_bytes);
    match length.ok_or(ProtocolError::InvalidLength)? {
        length if length > Limits::UNAUTHENTICATED_BULK_BYTES && !limits.authenticated => {
            Err(ProtocolError::UnauthenticatedLength)
        }
        length => Ok(Some((length, start))),
    }
}

/// The number on the line at `start`, and the position after the line.
fn number(
    input: &[u8],
    start: usize,
    (too_long, invalid): (ProtocolError, ProtocolError),
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let rest = &input[start..];
    let Some(end) = line_end(b'\r', rest, too_long)? else { return Ok(None) };
    match rest.get(end + 1) {
        None => Ok(None),
        Some(b'\n') => Ok(Some((parse_i64(&rest[..end]).ok_or(invalid)?, start + end + 2))),
        Some(_) => Err(ProtocolError::InvalidLineEnd),
    }
}

fn line_end(mark: u8, input: &[u8], too_long: ProtocolError) -> Result<Option<usize>, ProtocolError> {
    match memchr(mark, &input[..input.len().min(MAX_LINE_BYTES + 1)]) {
        None if input.len() > MAX_LINE_BYTES => Err(too_long),
        end => Ok(end),
    }
}

/// The words of an inline command, perhaps none.
pub(crate) fn inline_words(line: &[u8]) -> Result<Vec<Vec<u8>>, ProtocolError> {
    split_words(line.trim_ascii_end()).ok_or(ProtocolError::UnbalancedQuotes)
}

/// Appends a request as a client would send it.
#[inline]
pub(crate) fn encode_request(out: &mut Vec<u8>, args: &[&[u8]]) {
    push_header(out, b'*', args.len());
    for arg in args {
        push_header(out, b'$', arg.len());
        out.extend_from_slice(arg);
        out.extend_from_slice(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Requests = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

    /// Feeds the input in pieces of the given lengths.
    fn read(input: &[u8], mut piece: impl FnMut() -> usize) -> Requests {
        let limits = Limits { bulk_bytes: 200, authenticated: true };
        let (mut parser, mut requests, mut start, mut arrived) = (Parser::default(), Vec::new(), 0, 0);
        loop {
            let mut args = Vec::new();
            let (request, length) = match parser.parse(&input[start..arrived], limits, &mut args) {
                Ok(Parsed::Array(length)) => (args.iter().map(|arg| arg.to_vec()).collect(), length),
                Ok(Parsed::Inline(length)) => {
                    (inline_words(&input[start..][..length]).unwrap_or_default(), length)
                }
                Ok(Parsed::Incomplete) if arrived < input.len() => {
                    assert!(args.is_empty());
                    arrived = input.len().min(arrived + piece());
                    continue;
                }
                end => return (requests, end.err()),
            };
            requests.push(request);
            start += length;
        }
    }

    #[test]
    fn splitting_the_input_anywhere_does_not_change_the_result() {
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let arg = |rng: &mut fastrand::Rng| vec![b"a\r\n$*"[rng.usize(..5)]; rng.usize(..12).pow(2)];
            let sent: Vec<Vec<Vec<u8>>> =
                (0..3).map(|_| (0..rng.usize(..12)).map(|_| arg(&mut rng)).collect()).collect();
            let mut input = Vec::new();
            sent.iter().for_each(|args| {
                encode_request(&mut input, &args.iter().map(Vec::as_slice).collect::<Vec<_>>())
            });
            assert_eq!(read(&input, || rng.usize(1..9)), (sent, None), "seed {seed}");

            for _ in 0..3 {
                let position = rng.usize(..input.len());
                input[position] = b"*$-09\r\n\" x"[rng.usize(..10)];
            }
            assert_eq!(read(&input, || rng.usize(1..9)), read(&input, || usize::MAX / 2), "seed {seed}");
        }
    }

    #[test]
    fn a_request_past_a_limit_is_refused_before_it_arrives() {
        let endless = |start: &str| [start.as_bytes(), &[b'1'; MAX_LINE_BYTES + 1]].concat();
        for (input, error) in [
            (b"*2147483648\r\n".to_vec(), ProtocolError::InvalidCount),
            (b"*1\r\n$201\r\n".to_vec(), ProtocolError::InvalidLength),
            (b"*1\r\n$-1\r\n".to_vec(), ProtocolError::InvalidLength),
            (endless("*"), ProtocolError::CountTooLong),
            (endless("*1\r\n$"), ProtocolError::LengthTooLong),
            (endless("get "), ProtocolError::InlineTooBig),
        ] {
            assert_eq!(read(&input, || 4096), (vec![], Some(error)));
        }
    }
}
