//! JSON to Lua values.

use std::borrow::Cow;

use super::JsonSettings;
use crate::raw::lua::{Error, Result, Stack, Value};
use crate::server::script::MAX_NESTING;
use crate::server::script::library::{Arguments, push_array};
use crate::server::script::run::{VALUE_WORK, spend};
use crate::text::parse_i64;

/// How far ahead the size of a table is guessed from.
const GUESS_BYTES: usize = 256;
/// A guess counts the commas of nested values too, so a high one is not trusted.
const MOST_GUESSED: usize = 16;

pub(super) fn decode(stack: &mut Stack, settings: &JsonSettings) -> Result<()> {
    let text = stack.bytes(1)?;
    if text.len() >= 2 && text[..2].contains(&0) {
        return Err(Error::located("JSON parser does not support UTF-16 or UTF-32"));
    }
    spend(text.len())?;
    let lenient = settings.decode_invalid_numbers;
    let lexer = Lexer { text, at: 0, start: 0, string: Cow::default(), lenient };
    let mut parser = Parser { stack, lexer, max_depth: settings.decode_max_depth.min(MAX_NESTING) };
    let first = parser.lexer.next();
    parser.value(first, 1)?;
    parser.expect(Token::End, "the end")
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Punctuation(u8),
    /// Its bytes are in the lexer.
    String,
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Punctuation(b'{') => "T_OBJ_BEGIN",
            Self::Punctuation(b'}') => "T_OBJ_END",
            Self::Punctuation(b'[') => "T_ARR_BEGIN",
            Self::Punctuation(b']') => "T_ARR_END",
            Self::Punctuation(b':') => "T_COLON",
            Self::Punctuation(_) => "T_COMMA",
            Self::String => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(reason) => reason,
        }
    }
}

/// Pushes what it reads.
struct Parser<'a, 'f> {
    stack: &'a mut Stack<'f>,
    lexer: Lexer<'f>,
    max_depth: usize,
}

impl Parser<'_, '_> {
    fn unexpected(&self, found: Token, expected: &str) -> Error {
        let position = self.lexer.start + 1;
        Error::located(format_args!("Expected {expected} but found {} at character {position}", found.name()))
    }

    fn expect(&mut self, token: Token, name: &str) -> Result<()> {
        let found = self.lexer.next();
        if found == token { Ok(()) } else { Err(self.unexpected(found, name)) }
    }

    fn value(&mut self, first: Token, depth: usize) -> Result<()> {
        match first {
            Token::String => self.stack.push(&*self.lexer.string),
            Token::Number(number) => self.stack.push(number),
            Token::Boolean(truth) => self.stack.push(truth),
            Token::Null => self.stack.push(Value::Null),
            Token::Punctuation(b'[' | b'{') if depth > self.max_depth => Err(Error::located(format_args!(
                "Found too many nested data structures ({depth}) at character {}",
                self.lexer.at
            ))),
            Token::Punctuation(b'[') => self.table(b']', depth),
            Token::Punctuation(b'{') => self.table(b'}', depth),
            _ => Err(self.unexpected(first, "value")),
        }
    }

    fn table(&mut self, closer: u8, depth: usize) -> Result<()> {
        let mut token = self.lexer.next();
        if token == Token::Punctuation(closer) {
            return self.stack.push_table(0, 0).map(drop);
        }
        let is_array = closer == b']';
        let len = self.lexer.guess_len(closer);
        let table = if is_array { push_array(self.stack, len) } else { self.stack.push_table(0, len) }?;
        for index in 1.. {
            spend(VALUE_WORK)?;
            if is_array {
                self.value(token, depth + 1)?;
                self.stack.set_element(table, index)?;
            } else {
                self.field(token, depth)?;
                self.stack.set_field(table)?;
            }
            token = match self.lexer.next() {
                Token::Punctuation(b',') => self.lexer.next(),
                Token::Punctuation(byte) if byte == closer => break,
                other if is_array => return Err(self.unexpected(other, "comma or array end")),
                other => return Err(self.unexpected(other, "comma or object end")),
            };
        }
        Ok(())
    }

    fn field(&mut self, key: Token, depth: usize) -> Result<()> {
        if key != Token::String {
            return Err(self.unexpected(key, "object key string"));
        }
        self.stack.push(&*self.lexer.string)?;
        self.expect(Token::Punctuation(b':'), "colon")?;
        let first = self.lexer.next();
        self.value(first, depth + 1)
    }
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last token, or the fault in it, began.
    start: usize,
    string: Cow<'a, [u8]>,
    /// Whether to accept the numbers that C does and JSON does not.
    lenient: bool,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// About how many items the table has that has just begun. Growing a table costs more than filling it.
    fn guess_len(&self, closer: u8) -> usize {
        let ahead = &self.rest()[..self.rest().len().min(GUESS_BYTES)];
        let inside = &ahead[..memchr::memchr(closer, ahead).unwrap_or(ahead.len())];
        (1 + memchr::memchr_iter(b',', inside).count()).min(MOST_GUESSED)
    }

    fn skip(&mut self, word: &[u8]) -> bool {
        let found = self.rest().starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn skip_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let run = &self.rest()[..self.rest().iter().take_while(|byte| wanted(byte)).count()];
        self.at += run.len();
        run
    }

    #[inline]
    fn next(&mut self) -> Token {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.start = self.at;
        match self.rest().first() {
            None | Some(0) => Token::End,
            Some(&byte @ (b'{' | b'}' | b'[' | b']' | b':' | b',')) => {
                self.at += 1;
                Token::Punctuation(byte)
            }
            _ if self.skip(b"\"") => self.string().map_or_else(Token::Invalid, |()| Token::String),
            _ if self.skip(b"true") => Token::Boolean(true),
            _ if self.skip(b"false") => Token::Boolean(false),
            _ if self.skip(b"null") => Token::Null,
            Some(b'-' | b'0'..=b'9') => self.number().map_or(Token::Invalid("invalid number"), Token::Number),
            _ => self.number().map_or(Token::Invalid("invalid token"), Token::Number),
        }
    }

    fn number(&mut self) -> Option<f64> {
        let word = self.skip_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
        if let Some(integer) = parse_i64(word) {
            return Some(integer as f64);
        }
        let word = str::from_utf8(word).ok()?;
        let unsigned = word.strip_prefix('-').unwrap_or(word);
        let is_json =
            matches!(unsigned.as_bytes(), [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]);
        if !(is_json || self.lenient) || word.starts_with('.') {
            return None;
        }
        match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
            Some(hex) => {
                Some(u64::from_str_radix(hex, 16).ok()? as f64 * if unsigned == word { 1.0 } else { -1.0 })
            }
            None => word.parse().ok(),
        }
    }

    fn string(&mut self) -> std::result::Result<(), &'static str> {
        let opening = self.start;
        let is_plain = |byte: &u8| !matches!(byte, b'"' | b'\\' | 0);
        self.string = Cow::Borrowed(self.skip_while(is_plain));
        loop {
            self.start = self.at;
            if self.skip(b"\"") {
                self.start = opening;
                return Ok(());
            } else if self.skip(br"\u") {
                let character = self.unicode_escape().ok_or("invalid unicode escape code")?;
                self.string.to_mut().extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            } else if self.skip(br"\") {
                let known = self.rest().first().and_then(|code| memchr::memchr(*code, br#""\/bfnrt"#));
                self.string.to_mut().push(b"\"\\/\x08\x0C\n\r\t"[known.ok_or("invalid escape code")?]);
                self.at += 1;
            } else {
                return Err("unexpected end of string");
            }
            let plain = self.skip_while(is_plain);
            self.string.to_mut().extend_from_slice(plain);
        }
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        let second =
            if (0xD800..0xDC00).contains(&first) && self.skip(br"\u") { self.code_unit() } else { None };
        char::decode_utf16([first].into_iter().chain(second)).next()?.ok()
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.rest().get(..4)?;
        self.at += 4;
        digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
    }
}
