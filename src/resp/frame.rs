//! Reading back what a [`Reply`](super::Reply) wrote, for the library's responses and for scripts.

use crate::text::parse_i64;

/// A reply without its items, if it has any.
pub(crate) struct Frame<'a> {
    /// Its first byte.
    pub(crate) kind: u8,
    /// A string's bytes, or else the rest of the line. `None` for RESP2's two nils.
    pub(crate) text: Option<&'a [u8]>,
}

impl<'a> Frame<'a> {
    /// Takes one from the start of `input`.
    #[inline(always)]
    pub(crate) fn take(input: &mut &'a [u8]) -> Option<Frame<'a>> {
        let line_len = input.iter().position(|byte| *byte == b'\r')?;
        let (&kind, line) = take_line(input, line_len)?.split_first()?;
        let text = match kind {
            b'$' | b'*' if line == b"-1" => None,
            b'$' | b'=' => Some(take_line(input, parse_i64(line)?.try_into().ok()?)?),
            _ => Some(line),
        };
        Some(Frame { kind, text })
    }
}

/// Takes `len` bytes and the line break after them.
#[inline(always)]
fn take_line<'a>(input: &mut &'a [u8], len: usize) -> Option<&'a [u8]> {
    let (bytes, rest) = input.split_at_checked(len)?;
    *input = rest.get(2..)?;
    Some(bytes)
}
