//! Splitting a source that compiles into Lua 5.1's tokens.

use memchr::memmem;

const MAX_SOURCE_BYTES: usize = 64 << 10;
const KEYWORDS: &str = "and break do else elseif end false for function if in local nil not or repeat \
    return then true until while";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'s> {
    /// A name, a keyword or a symbol.
    Word(&'s [u8]),
    Number(&'s [u8]),
    /// A string, with its bytes if they stand in the source as they are.
    Literal(Option<&'s [u8]>),
}

impl<'s> Token<'s> {
    pub(super) fn name(self) -> Option<&'s [u8]> {
        match self {
            Token::Word(word) if is_in_name(&word[0]) && !is_among(KEYWORDS, word) => Some(word),
            _ => None,
        }
    }
}

/// `words` are separated by spaces.
pub(super) fn is_among(words: &str, word: &[u8]) -> bool {
    words.split_ascii_whitespace().any(|known| known.as_bytes() == word)
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// `None` for a source that is too long to be worth reading.
pub(super) fn tokens(source: &[u8]) -> Option<Vec<Token<'_>>> {
    let mut rest = Some(source).filter(|source| source.len() <= MAX_SOURCE_BYTES)?;
    let mut tokens = Vec::new();
    while !rest.is_empty() {
        let word = |len| (Some(Token::Word(&rest[..len])), len);
        let (token, len) = match rest {
            [b' ' | b'\t'..=b'\r', ..] => (None, 1),
            [b'-', b'-', comment @ ..] => {
                let line = || comment.iter().take_while(|byte| !b"\r\n".contains(byte)).count();
                (None, 2 + long_bracket_len(comment).unwrap_or_else(line))
            }
            [b'[', ..] if let Some(len) = long_bracket_len(rest) => (Some(Token::Literal(None)), len),
            [b'"' | b'\'', ..] => quoted(rest)?,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest),
            [first, ..] if is_in_name(first) => word(rest.iter().take_while(|byte| is_in_name(byte)).count()),
            [b'.', b'.', b'.', ..] => word(3),
            [b'.', b'.', ..] | [b'=' | b'~' | b'<' | b'>', b'=', ..] => word(2),
            _ => word(1),
        };
        tokens.extend(token);
        rest = &rest[len..];
    }
    Some(tokens)
}

/// From `[==[` to `]==]`, with any number of signs.
fn long_bracket_len(text: &[u8]) -> Option<usize> {
    let signs = text.strip_prefix(b"[")?.iter().take_while(|&&byte| byte == b'=').count();
    let inside = text[1 + signs..].strip_prefix(b"[")?;
    let closer = [b"]", &text[1..1 + signs], b"]"].concat();
    Some(memmem::find(inside, &closer)? + 2 * closer.len())
}

fn quoted(text: &[u8]) -> Option<(Option<Token<'_>>, usize)> {
    let mut end = 1;
    while *text.get(end)? != text[0] {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    Some((Some(Token::Literal(Some(&text[1..end]).filter(|inside| !inside.contains(&b'\\')))), end + 1))
}

fn number(text: &[u8]) -> (Option<Token<'_>>, usize) {
    let digits = text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    let sign = if matches!(text[digits..], [b'e' | b'E', b'+' | b'-', ..]) { 2 } else { 0 };
    let len = digits + sign + text[digits + sign..].iter().take_while(|byte| is_in_name(byte)).count();
    (Some(Token::Number(&text[..len])), len)
}
