//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` before a literal.
//!
//! Everything but `*` matches exactly one byte, so only the latest `*` is ever worth retrying, and the
//! work is at most the product of the two lengths.

use memchr::memmem;

/// The longest pattern that may need backtracking. Longer ones must be literals between single stars.
pub(crate) const MAX_COMPLEX_PATTERN_BYTES: usize = 1024;

/// Whether [`glob_matches`] does a bounded amount of work for each byte of text.
pub(crate) fn glob_is_affordable(pattern: &[u8]) -> bool {
    pattern.len() <= MAX_COMPLEX_PATTERN_BYTES || is_plain(pattern) && memmem::find(pattern, b"**").is_none()
}

fn is_plain(pattern: &[u8]) -> bool {
    memchr::memchr3(b'?', b'[', b'\\', pattern).is_none()
}

/// Whether all of `text` matches `pattern`.
pub(crate) fn glob_matches(pattern: &[u8], text: &[u8]) -> bool {
    // A short text cannot cause much backtracking.
    const SHORT_TEXT_BYTES: usize = 256;
    if text.len() > SHORT_TEXT_BYTES && is_plain(pattern) {
        return matches_plain(pattern, text).unwrap_or(false);
    }
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`glob_matches`], with ASCII letters of either case equal.
#[cfg(any(test, feature = "server"))]
pub(crate) fn glob_matches_ignore_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

/// Literals between stars, in linear time: the earliest place for each is always the best.
fn matches_plain(pattern: &[u8], text: &[u8]) -> Option<bool> {
    let mut literals = pattern.split(|&byte| byte == b'*');
    let mut rest = text.strip_prefix(literals.next()?)?;
    let Some(last) = literals.next_back() else { return Some(rest.is_empty()) };
    for literal in literals {
        rest = &rest[memmem::find(rest, literal)? + literal.len()..];
    }
    Some(rest.ends_with(last))
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    let mut retry = None;
    while let [byte, text_after @ ..] = text {
        match pattern {
            [b'*'] => return true,
            [b'*', after_star @ ..] => {
                pattern = after_star;
                retry = Some((after_star, text_after));
            }
            _ => match (match_byte(pattern, fold(*byte), fold), retry) {
                (Some(pattern_after), _) => (pattern, text) = (pattern_after, text_after),
                (None, Some((after_star, later))) => {
                    (pattern, text) = (after_star, later);
                    retry = later.get(1..).map(|still_later| (after_star, still_later));
                }
                (None, None) => return false,
            },
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// What follows the pattern's first item, if that item accepts `byte`.
fn match_byte(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (listed, rest) = class_lists(class, byte, fold);
            (!listed, rest)
        }
        [b'[', class @ ..] => class_lists(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == byte, rest),
    };
    accepted.then_some(rest)
}

/// Whether a class lists `byte`, and what follows the class. An unclosed one runs to the pattern's end.
fn class_lists(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut listed = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (listed, class),
            [b']', rest @ ..] => return (listed, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        listed |= (fold(*from)..=fold(*to)).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_follow_redis() {
        for (pattern, matching, other) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hell"),
            ("*a*b", "xaabab", "xaaba"),
            ("a**", "a", ""),
            ("[c-a]x", "bx", "dx"),
            ("[^e]", "a", "e"),
            ("[\\]]", "]", "\\"),
            ("\\*", "*", "a"),
            ("a\\", "a\\", "a"),
            ("[ab", "b", "["),
        ] {
            assert!(glob_matches(pattern.as_bytes(), matching.as_bytes()), "{pattern}");
            assert!(!glob_matches(pattern.as_bytes(), other.as_bytes()), "{pattern}");
        }
        assert!(glob_matches(b"*", b""));
        assert!(glob_matches_ignore_case(b"MAX[L-N]*", b"maxmemory"));
    }

    #[test]
    fn the_linear_path_agrees_with_backtracking() {
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut draw =
                |from: &[u8]| (0..rng.usize(..8)).map(|_| from[rng.usize(..from.len())]).collect::<Vec<_>>();
            let (pattern, text) = (draw(b"ab*"), draw(b"ab"));
            let expected = matches_folded(&pattern, &text, |byte| byte);
            assert_eq!(matches_plain(&pattern, &text).unwrap_or(false), expected, "seed {seed}");
        }
    }

    #[test]
    fn many_stars_do_not_explode() {
        let pattern = "a*".repeat(500) + "b";
        assert!(!glob_matches(pattern.as_bytes(), &[b'a'; 5000]));
    }
}
