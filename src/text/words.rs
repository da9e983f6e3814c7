//! Words with optional quoting, as inline commands and configuration files write them.

/// Splits a line at white space, or returns `None` if its quotes are unbalanced.
///
/// Double quotes allow `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`; single quotes allow only `\'`.
/// A closing quote must end its word.
pub fn split_words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut rest = line;
    while let Some(start) = rest.iter().position(|&byte| !is_space(byte)) {
        rest = &rest[start..];
        let plain = rest.iter().take_while(|&&byte| !is_space(byte) && byte != b'"' && byte != b'\'').count();
        let mut word = rest[..plain].to_vec();
        rest = &rest[plain..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = rest {
            rest = unquote(*quote, quoted, &mut word)?;
            if rest.first().is_some_and(|&byte| !is_space(byte)) {
                return None;
            }
        }
        words.push(word);
    }
    Some(words)
}

/// Appends to `word` what stands before the closing `quote`, and returns what follows it.
fn unquote<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    loop {
        let (byte, length) = match (quote, rest) {
            (_, []) => return None,
            (_, [byte, after @ ..]) if *byte == quote => return Some(after),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (b'"', [b'\\', b'x', high, low, ..]) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (digit(high)? * 16 + digit(low)?, 4)
            }
            (b'"', [b'\\', letter, ..]) => {
                (ESCAPES.iter().find(|(known, _)| known == letter).map_or(*letter, |(_, byte)| *byte), 2)
            }
            (_, [byte, ..]) => (*byte, 1),
        };
        word.push(byte);
        rest = &rest[length..];
    }
}

/// Appends `word` in double quotes, as one line of printable ASCII that [`split_words`] reads back.
#[cfg(feature = "server")]
pub fn push_quoted(out: &mut Vec<u8>, word: &[u8]) {
    out.push(b'"');
    for &byte in word {
        match ESCAPES.iter().find(|(_, escaped)| *escaped == byte) {
            Some(&(letter, _)) => out.extend([b'\\', letter]),
            None if (b' '..=b'~').contains(&byte) => out.push(byte),
            None => out.extend(format!("\\x{byte:02x}").bytes()),
        }
    }
    out.push(b'"');
}

/// The letter after a backslash, and the byte that it stands for.
const ESCAPES: [(u8, u8); 7] =
    [(b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'b', 8), (b'a', 7), (b'"', b'"'), (b'\\', b'\\')];

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Option<Vec<String>> {
        let words = split_words(line.as_bytes())?;
        Some(words.into_iter().map(|word| String::from_utf8(word).unwrap()).collect())
    }

    #[test]
    fn quotes_group_and_escape() {
        assert_eq!(split(" set\tk  v\r\n").unwrap(), ["set", "k", "v"]);
        assert_eq!(split(r#""a b" '' x"y z""#).unwrap(), ["a b", "", "xy z"]);
        assert_eq!(split(r#""\x41\n\q\xZ" 'it\'s\n'"#).unwrap(), ["A\nqxZ", r"it's\n"]);
        assert!(split("  ").unwrap().is_empty());
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#""open"#, "'open", r#""a"b"#, "'a'b", r#""a\""#, r#""a\"#] {
            assert_eq!(split(line), None, "{line}");
        }
    }

    #[test]
    #[cfg(feature = "server")]
    fn every_byte_survives_quoting() {
        let word: Vec<u8> = (0..=255).collect();
        let mut line = Vec::new();
        push_quoted(&mut line, &word);
        assert!(line.iter().all(|byte| (b' '..=b'~').contains(byte)));
        assert_eq!(split_words(&line), Some(vec![word]));
    }
}
