//! A decoded reply, and the ways in which tests look into one.

use std::fmt;
use std::io::{self, BufRead};

use ebbtide::measure::wire::{self, Head};

/// `==` tells every wire type apart; [`Reply::is`] compares content only.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    /// `$-1` in RESP2, `_` in RESP3.
    Nil,
    /// `*-1`.
    NilArray,
    Simple(String),
    Error(String),
    Int(i64),
    Bool(bool),
    /// As written, so that formatting is compared too.
    Double(String),
    BigNumber(String),
    Bulk(Vec<u8>),
    /// Without its format prefix.
    Verbatim(Vec<u8>),
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    /// Keys and values in turn, as RESP2 would send them.
    Map(Vec<Reply>),
    Push(Vec<Reply>),
}

impl Reply {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        let (kind, head) = wire::head(input, &mut line)?;
        Ok(match head {
            Head::Nil if kind == b'*' => Self::NilArray,
            Head::Nil => Self::Nil,
            Head::Integer(number) => Self::Int(number),
            Head::Line(text) => {
                let text = String::from_utf8_lossy(text).into_owned();
                match kind {
                    b'+' => Self::Simple(text),
                    b'-' => Self::Error(text),
                    b'#' => Self::Bool(text == "t"),
                    b',' => Self::Double(text),
                    _ => Self::BigNumber(text),
                }
            }
            Head::Bytes(length) if kind == b'$' => Self::Bulk(wire::bytes(input, length)?),
            Head::Bytes(length) => Self::Verbatim(wire::bytes(input, length)?.split_off("txt:".len())),
            Head::Items(count) => {
                let items = (0..count).map(|_| Self::read(input)).collect::<io::Result<_>>()?;
                match kind {
                    b'*' => Self::Array(items),
                    b'~' => Self::Set(items),
                    b'%' => Self::Map(items),
                    _ => Self::Push(items),
                }
            }
        })
    }

    /// Whether the content is the same: all kinds of text are alike, as are all aggregates and both nils.
    pub fn is(&self, other: &Self) -> bool {
        match (self.as_items(), other.as_items()) {
            (Some(ours), Some(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.is(b))
            }
            _ if self.is_nil() => other.is_nil(),
            _ if self.as_bytes().is_some() => self.as_bytes() == other.as_bytes(),
            _ => self == other,
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil | Self::NilArray)
    }

    /// Whether this is an error that contains `text`.
    pub fn is_error(&self, text: &str) -> bool {
        matches!(self, Self::Error(message) if message.contains(text))
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Simple(text) | Self::Double(text) | Self::BigNumber(text) => Some(text.as_bytes()),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_items(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) | Self::Set(items) | Self::Map(items) | Self::Push(items) => Some(items),
            _ => None,
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        let Some(bytes) = self.as_bytes() else { panic!("{self:?} is not a string") };
        bytes
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    /// An integer, or a string that spells one.
    #[track_caller]
    pub fn int(&self) -> i64 {
        match self {
            Self::Int(number) => *number,
            _ => self.text().parse().expect("an integer"),
        }
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let Some(items) = self.as_items() else { panic!("{self:?} is not an aggregate") };
        items
    }

    /// The items as text, sorted.
    #[track_caller]
    pub fn sorted(&self) -> Vec<String> {
        let mut texts: Vec<_> = self.items().iter().map(Self::text).collect();
        texts.sort();
        texts
    }

    /// The value under `name` in a map, or in an array of names and values.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let pair = self.items().chunks(2).find(|pair| pair[0].as_bytes() == Some(name.as_bytes()));
        let Some([_, value]) = pair else { panic!("{self:?} has no {name}") };
        value
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => write!(f, "nil"),
            Self::NilArray => write!(f, "nil-array"),
            Self::Simple(text) => write!(f, "+{text}"),
            Self::Error(text) => write!(f, "-{text}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Double(text) => write!(f, "double({text})"),
            Self::BigNumber(text) => write!(f, "big({text})"),
            Self::Bulk(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::Verbatim(bytes) => write!(f, "verbatim(\"{}\")", bytes.escape_ascii()),
            Self::Array(items) => write!(f, "{items:?}"),
            Self::Set(items) => write!(f, "set{items:?}"),
            Self::Map(items) => write!(f, "map{items:?}"),
            Self::Push(items) => write!(f, "push{items:?}"),
        }
    }
}

impl std::ops::Index<usize> for Reply {
    type Output = Self;

    #[track_caller]
    fn index(&self, index: usize) -> &Self {
        &self.items()[index]
    }
}

macro_rules! reply_from {
    ($($type:ty => $convert:expr),* $(,)?) => {$(
        impl From<$type> for Reply {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}

reply_from! {
    i64 => Reply::Int,
    &str => |text: &str| Reply::Bulk(text.into()),
    String => |text: String| Reply::Bulk(text.into()),
    &[u8] => |bytes: &[u8]| Reply::Bulk(bytes.into()),
}

impl<T: Into<Reply>, const N: usize> From<[T; N]> for Reply {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<T: Into<Reply>> From<Vec<T>> for Reply {
    fn from(items: Vec<T>) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

/// An array of mixed items: `array!["subscribe", "news", 1]`, `array![]`.
#[macro_export]
macro_rules! array {
    ($($item:expr),* $(,)?) => {
        $crate::support::Reply::Array(vec![$($crate::support::Reply::from($item)),*])
    };
}
