//! JSON to Lua values.

use mlua::{Error, Result, Value};

use super::JsonSettings;
use crate::server::script::MAX_NESTING;
use crate::server::script::heap::Heap;
use crate::server::script::library::Arguments;

pub(super) fn decode(args: &Arguments, settings: &JsonSettings) -> Result<Value> {
    let text = args.bytes(1)?;
    if text.len() >= 2 && text[..2].contains(&0) {
        return Err(args.error("JSON parser does not support UTF-16 or UTF-32"));
    }
    let lexer =
        Lexer { text: &text, at: 0, start: 0, string: Vec::new(), lenient: settings.decode_invalid_numbers };
    let max_depth = settings.decode_max_depth.min(MAX_NESTING);
    let mut parser = Parser { args, heap: Heap::enter(args.lua), lexer, max_depth };
    let first = parser.lexer.next();
    let value = parser.value(first, 1)?;
    parser.expect(Token::End, "the end")?;
    Ok(value)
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

struct Parser<'a> {
    args: &'a Arguments<'a>,
    heap: Heap<'a>,
    lexer: Lexer<'a>,
    max_depth: usize,
}

impl Parser<'_> {
    fn unexpected(&self, found: Token, expected: &str) -> Error {
        let position = self.lexer.start + 1;
        self.args
            .error(format_args!("Expected {expected} but found {} at character {position}", found.name()))
    }

    fn expect(&mut self, token: Token, name: &str) -> Result<()> {
        let found = self.lexer.next();
        if found == token { Ok(()) } else { Err(self.unexpected(found, name)) }
    }

    fn value(&mut self, first: Token, depth: usize) -> Result<Value> {
        match first {
            Token::String => self.heap.string(&self.lexer.string),
            Token::Number(number) => Ok(Value::Number(number)),
            Token::Boolean(truth) => Ok(Value::Boolean(truth)),
            Token::Null => Ok(Value::NULL),
            Token::Punctuation(b'[' | b'{') if depth > self.max_depth => Err(self.args.error(format_args!(
                "Found too many nested data structures ({depth}) at character {}",
                self.lexer.at
            ))),
            Token::Punctuation(b'[') => self.table(b']', depth),
            Token::Punctuation(b'{') => self.table(b'}', depth),
            _ => Err(self.unexpected(first, "value")),
        }
    }

    fn table(&mut self, closer: u8, depth: usize) -> Result<Value> {
        let table = self.heap.table(0, 0)?;
        let mut token = self.lexer.next();
        if token == Token::Punctuation(closer) {
            return Ok(Value::Table(table));
        }
        for index in 1.. {
            self.heap.reserve(0)?;
            let key = if closer == b']' { Value::Integer(index) } else { self.key(&mut token)? };
            table.raw_set(key, self.value(token, depth + 1)?)?;
            token = match self.lexer.next() {
                Token::Punctuation(b',') => self.lexer.next(),
                Token::Punctuation(byte) if byte == closer => break,
                other if closer == b']' => return Err(self.unexpected(other, "comma or array end")),
                other => return Err(self.unexpected(other, "comma or object end")),
            };
        }
        Ok(Value::Table(table))
    }

    /// Reads a key and its colon, and moves `token` on to the value.
    fn key(&mut self, token: &mut Token) -> Result<Value> {
        if *token != Token::String {
            return Err(self.unexpected(*token, "object key string"));
        }
        let key = self.heap.string(&self.lexer.string)?;
        self.expect(Token::Punctuation(b':'), "colon")?;
        *token = self.lexer.next();
        Ok(key)
    }
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last token, or the fault in it, began.
    start: usize,
    string: Vec<u8>,
    /// Whether to accept the numbers that C does and JSON does not.
    lenient: bool,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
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
        let word =
            str::from_utf8(self.skip_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)))
                .ok()?;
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
        self.string.clear();
        loop {
            let plain = self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | 0));
            self.string.extend_from_slice(plain);
            self.start = self.at;
            if self.skip(b"\"") {
                self.start = opening;
                return Ok(());
            } else if self.skip(br"\u") {
                let character = self.unicode_escape().ok_or("invalid unicode escape code")?;
                self.string.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            } else if self.skip(br"\") {
                let known = self.rest().first().and_then(|code| memchr::memchr(*code, br#""\/bfnrt"#));
                self.string.push(b"\"\\/\x08\x0C\n\r\t"[known.ok_or("invalid escape code")?]);
                self.at += 1;
            } else {
                return Err("unexpected end of string");
            }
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
