//! The client's side of RESP, for the measuring tools and the tests.
//!
//! It shares no code with `resp`, so that a fault in the server's encoding cannot hide behind its mirror
//! image. Memory follows the bytes that arrive, never a length that is merely announced.

use std::io::{self, BufRead, ErrorKind, Read};

/// Appends one request to `bytes`.
pub fn encode(words: &[impl AsRef<[u8]>], bytes: &mut Vec<u8>) {
    let header = |bytes: &mut Vec<u8>, kind, count: usize| {
        bytes.push(kind);
        bytes.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        bytes.extend_from_slice(b"\r\n");
    };
    header(bytes, b'*', words.len());
    for word in words {
        header(bytes, b'$', word.as_ref().len());
        bytes.extend_from_slice(word.as_ref());
        bytes.extend_from_slice(b"\r\n");
    }
}

/// What the first line of a reply says.
pub enum Head<'a> {
    /// No value.
    Nil,
    /// A number.
    Integer(i64),
    /// The whole of a status, an error, a truth or a number in text.
    Line(&'a [u8]),
    /// The length of the string that follows.
    Bytes(u64),
    /// The count of the replies that follow, which is two for each pair of a map.
    Items(u64),
}

/// Reads the first line of a reply into `line`, and returns its type's byte and its meaning.
#[inline]
pub fn head<'a>(input: &mut impl BufRead, line: &'a mut Vec<u8>) -> io::Result<(u8, Head<'a>)> {
    const MAX_LINE_BYTES: u64 = 1 << 20;
    line.clear();
    input.take(MAX_LINE_BYTES).read_until(b'\n', line)?;
    let [kind, text @ .., b'\r', b'\n'] = line.as_slice() else {
        let cut_off = !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES;
        return Err(if cut_off { closed() } else { not_resp() });
    };
    let number = || str::from_utf8(text).ok()?.parse::<i64>().ok();
    let count = || u64::try_from(number()?).ok();
    let head = match kind {
        b'_' => Some(Head::Nil),
        b'$' | b'*' if text == b"-1" => Some(Head::Nil),
        b':' => number().map(Head::Integer),
        b'+' | b'-' | b'#' | b',' | b'(' => Some(Head::Line(text)),
        b'$' | b'=' => count().map(Head::Bytes),
        b'*' | b'~' | b'>' => count().map(Head::Items),
        b'%' => count().map(|pairs| Head::Items(2 * pairs)),
        _ => None,
    };
    Ok((*kind, head.ok_or_else(not_resp)?))
}

/// Passes the string that follows [`Head::Bytes`] to `take`, in pieces.
#[inline]
pub fn pieces(input: &mut impl BufRead, mut length: u64, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    while length > 0 {
        let available = input.fill_buf()?;
        let piece = &available[..(available.len() as u64).min(length) as usize];
        let taken = piece.len();
        if taken == 0 {
            return Err(closed());
        }
        take(piece);
        input.consume(taken);
        length -= taken as u64;
    }
    let mut end = [0; 2];
    input.read_exact(&mut end)?;
    if end == *b"\r\n" { Ok(()) } else { Err(not_resp()) }
}

/// Reads the string that follows [`Head::Bytes`].
pub fn bytes(input: &mut impl BufRead, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pieces(input, length, |piece| bytes.extend_from_slice(piece))?;
    Ok(bytes)
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the server closed the connection")
}

fn not_resp() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the server does not speak RESP")
}
