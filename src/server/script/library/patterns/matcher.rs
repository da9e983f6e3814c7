//! Lua 5.1's pattern language.
//!
//! Backtracking can take exponential time, so the matcher counts its work towards the script's
//! checkpoints. As in Lua, a pattern ends at its first zero byte, and a fault in it is found only once it is
//! reached.

use std::ops::Range;

use smallvec::SmallVec;

use crate::raw::lua::{Error, Result};
use crate::server::script::run::spend;

/// Each repetition and parenthesis that is being tried is a level of recursion.
const MAX_DEPTH: usize = 1_000;
const MAX_CAPTURES: usize = 32;
/// Work is passed on in batches of this much.
const WORK_BATCH: usize = 1 << 10;

fn bad_index() -> Error {
    Error::located("invalid capture index")
}

/// Where a match ends, if there is one.
type Attempt = Result<Option<usize>>;

#[derive(Clone)]
pub(super) enum Capture {
    Position(usize),
    Text(Range<usize>),
}

#[derive(Clone)]
enum Group {
    /// It starts here, and its closing parenthesis has not been reached.
    Open(usize),
    Closed(Capture),
}

pub(super) struct Matcher<'a> {
    pub(super) text: &'a [u8],
    pattern: &'a [u8],
    pub(super) is_anchored: bool,
    /// Those of the last match.
    groups: SmallVec<[Group; 4]>,
    work: usize,
}

pub(super) fn before_zero(pattern: &[u8]) -> &[u8] {
    &pattern[..memchr::memchr(0, pattern).unwrap_or(pattern.len())]
}

impl<'a> Matcher<'a> {
    /// Without `may_anchor`, a leading `^` stands for itself.
    pub(super) fn new(text: &'a [u8], pattern: &'a [u8], may_anchor: bool) -> Self {
        let pattern = before_zero(pattern);
        let is_anchored = may_anchor && pattern.starts_with(b"^");
        let pattern = &pattern[usize::from(is_anchored)..];
        Matcher { text, pattern, is_anchored, groups: SmallVec::new(), work: 0 }
    }

    /// The first match that starts at `from` or later.
    pub(super) fn search(&mut self, from: usize) -> Result<Option<Range<usize>>> {
        self.groups.clear();
        for start in (from..=self.text.len()).take(if self.is_anchored { 1 } else { usize::MAX }) {
            if let Some(end) = self.attempt(start, self.pattern, 0)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    #[inline]
    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work < WORK_BATCH { Ok(()) } else { spend(std::mem::take(&mut self.work)) }
    }

    /// Leaves the captures as they were unless it matches.
    fn attempt(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> Attempt {
        if depth > MAX_DEPTH {
            return Err(Error::located("pattern too complex"));
        }
        loop {
            self.spend(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(Group::Closed(Capture::Position(at)), at, rest, depth + 1);
                }
                [b'(', rest @ ..] => return self.open(Group::Open(at), at, rest, depth + 1),
                [b')', rest @ ..] => return self.close(at, rest, depth + 1),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => return Err(Error::located("unbalanced pattern")),
                [b'%', b'f', b'[', ..] => {
                    let (set, rest) = split_class(&pattern[2..])?;
                    (self.frontier(at, set)?, rest)
                }
                [b'%', b'f', ..] => return Err(Error::located("missing '[' after '%f' in pattern")),
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.same_as_capture(at, *digit)?, rest),
                _ => match split_class(pattern)? {
                    (class, [b'-', rest @ ..]) => return self.shortest(at, class, rest, depth + 1),
                    (class, [sign @ (b'?' | b'*' | b'+'), rest @ ..]) => {
                        return self.longest(at, class, *sign, rest, depth + 1);
                    }
                    (class, rest) => (self.accepts(at, class)?.then_some(at + 1), rest),
                },
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    #[inline]
    fn accepts(&mut self, at: usize, class: &[u8]) -> Result<bool> {
        self.spend(class.len())?;
        Ok(self.text.get(at).is_some_and(|&byte| is_in_class(byte, class)))
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8], depth: usize) -> Attempt {
        loop {
            let end = self.attempt(at, rest, depth)?;
            if end.is_some() || !self.accepts(at, class)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn longest(&mut self, at: usize, class: &[u8], sign: u8, rest: &[u8], depth: usize) -> Attempt {
        let (least, most) = (usize::from(sign == b'+'), if sign == b'?' { 1 } else { usize::MAX });
        let mut run = 0;
        while run < most && self.accepts(at + run, class)? {
            run += 1;
        }
        (least..=run).rev().find_map(|taken| self.attempt(at + taken, rest, depth).transpose()).transpose()
    }

    fn open(&mut self, group: Group, at: usize, rest: &[u8], depth: usize) -> Attempt {
        if self.groups.len() == MAX_CAPTURES {
            return Err(Error::located("too many captures"));
        }
        self.groups.push(group);
        let end = self.attempt(at, rest, depth)?;
        if end.is_none() {
            self.groups.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8], depth: usize) -> Attempt {
        let innermost = self.groups.iter().enumerate().rev().find_map(|(index, group)| match group {
            Group::Open(start) => Some((index, *start)),
            Group::Closed(_) => None,
        });
        let (index, start) = innermost.ok_or_else(|| Error::located("invalid pattern capture"))?;
        self.groups[index] = Group::Closed(Capture::Text(start..at));
        let end = self.attempt(at, rest, depth)?;
        if end.is_none() {
            self.groups[index] = Group::Open(start);
        }
        Ok(end)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Attempt {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1usize;
        for (position, &byte) in self.text.iter().enumerate().skip(at + 1) {
            self.spend(1)?;
            unclosed = if byte == close { unclosed - 1 } else { unclosed + usize::from(byte == open) };
            if unclosed == 0 {
                return Ok(Some(position + 1));
            }
        }
        Ok(None)
    }

    /// The text counts as having a zero byte at each end.
    fn frontier(&mut self, at: usize, set: &[u8]) -> Attempt {
        self.spend(set.len())?;
        let is_in_set = |position: usize| is_in_class(self.text.get(position).copied().unwrap_or(0), set);
        Ok((!is_in_set(at.wrapping_sub(1)) && is_in_set(at)).then_some(at))
    }

    fn same_as_capture(&mut self, at: usize, digit: u8) -> Attempt {
        match self.groups.get(usize::from(digit.wrapping_sub(b'1'))).cloned() {
            None | Some(Group::Open(_)) => Err(bad_index()),
            Some(Group::Closed(Capture::Position(_))) => Ok(None),
            Some(Group::Closed(Capture::Text(range))) => {
                self.spend(range.len())?;
                Ok(self.text[at..].starts_with(&self.text[range.clone()]).then_some(at + range.len()))
            }
        }
    }

    pub(super) fn captures(&self) -> usize {
        self.groups.len()
    }

    /// A capture of the last match. With no captures, the whole match counts as the first.
    pub(super) fn capture(&self, index: usize, whole: &Range<usize>) -> Result<Capture> {
        match self.groups.get(index) {
            Some(Group::Open(_)) => Err(Error::located("unfinished capture")),
            Some(Group::Closed(capture)) => Ok(capture.clone()),
            None if index == 0 => Ok(Capture::Text(whole.clone())),
            None => Err(bad_index()),
        }
    }
}

/// Takes what stands for one byte off the front of a pattern, which must not be empty.
#[inline]
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let len = match pattern {
        [b'%'] => return Err(Error::located("malformed pattern (ends with '%')")),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // The first member may be `]`.
            let mut end = 1 + usize::from(rest.starts_with(b"^"));
            loop {
                let member =
                    pattern.get(end).ok_or_else(|| Error::located("malformed pattern (missing ']')"))?;
                end += if *member == b'%' { 2 } else { 1 };
                if pattern.get(end) == Some(&b']') {
                    break end + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

#[inline]
fn is_in_class(byte: u8, class: &[u8]) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_in_named_class(byte, *letter),
        [b'[', b'^', members @ ..] => !is_among(byte, members),
        [b'[', members @ ..] => is_among(byte, members),
        _ => class[0] == byte,
    }
}

/// `members` ends with the closing bracket.
fn is_among(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let (is_member, len) = match *members {
            [] | [_] => return false,
            [b'%', letter, ..] => (is_in_named_class(byte, letter), 2),
            [low, b'-', high, _, ..] => ((low..=high).contains(&byte), 3),
            [member, ..] => (member == byte, 1),
        };
        if is_member {
            return true;
        }
        members = &members[len..];
    }
}

/// A capital names the complement, and anything else stands for itself.
fn is_in_named_class(byte: u8, letter: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    is_member != letter.is_ascii_uppercase()
}
