//! How values of each simple type are written. Error texts are Redis's, since CONFIG SET shows them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

/// One word of a directive. Passwords, keys and paths need not be UTF-8.
pub type Word = Vec<u8>;

/// The written form of a `T`. Parsing what `show` returns gives the same value.
pub trait Syntax<T> {
    /// Whether the value is a list of words, which CONFIG SET passes as one argument.
    const IS_LIST: bool = false;

    /// Reads a value; there is exactly one word unless `IS_LIST`. `old` is the value that it replaces.
    fn parse(&self, words: &[Word], old: Option<&T>) -> Result<T, String>;

    fn show(&self, value: &T) -> Vec<Word>;

    /// What is accepted, for the documentation.
    fn describe(&self) -> String;
}

pub fn word(value: impl ToString) -> Word {
    value.to_string().into_bytes()
}

pub fn number<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Reads a number of bytes with an optional unit.
pub fn size(word: &[u8]) -> Option<u64> {
    let (digits, unit) = word.split_at(word.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit = match &unit.to_ascii_lowercase()[..] {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"m" => 1_000_000,
        b"g" => 1_000_000_000,
        b"kb" => 1 << 10,
        b"mb" => 1 << 20,
        b"gb" => 1 << 30,
        _ => return None,
    };
    number::<u64>(digits)?.checked_mul(unit)
}

pub fn path(word: &[u8]) -> PathBuf {
    OsStr::from_bytes(word).into()
}

/// An integer between two inclusive bounds.
pub struct Integer(pub i64, pub i64);

impl Integer {
    fn check<T: TryFrom<i128>>(&self, value: i128) -> Result<T, String> {
        let Self(min, max) = *self;
        let in_range = (min.into()..=max.into()).contains(&value);
        let value = T::try_from(value).ok().filter(|_| in_range);
        value.ok_or_else(|| format!("argument must be between {min} and {max} inclusive"))
    }

    fn range(&self) -> String {
        match *self {
            Self(min, max) if max >= i32::MAX.into() => format!("{min} or more"),
            Self(min, max) => format!("{min} to {max}"),
        }
    }
}

impl<T: TryFrom<i128> + ToString> Syntax<T> for Integer {
    fn parse(&self, words: &[Word], _: Option<&T>) -> Result<T, String> {
        self.check(number::<i64>(&words[0]).ok_or("argument couldn't be parsed into an integer")?.into())
    }

    fn show(&self, value: &T) -> Vec<Word> {
        vec![value.to_string().into_bytes()]
    }

    fn describe(&self) -> String {
        self.range()
    }
}

/// A number of bytes, with a lower bound.
pub struct Size(pub i64);

impl<T: TryFrom<i128> + ToString> Syntax<T> for Size {
    fn parse(&self, words: &[Word], _: Option<&T>) -> Result<T, String> {
        Integer(self.0, i64::MAX).check(size(&words[0]).ok_or("argument must be a memory value")?.into())
    }

    fn show(&self, value: &T) -> Vec<Word> {
        vec![value.to_string().into_bytes()]
    }

    fn describe(&self) -> String {
        if self.0 > 1 { format!("size, {} or more", self.0) } else { "size".into() }
    }
}

/// `auto`, or a count from 1 to this bound.
pub struct AutoOrUpTo(pub i64);

impl Syntax<Option<usize>> for AutoOrUpTo {
    fn parse(&self, words: &[Word], _: Option<&Option<usize>>) -> Result<Option<usize>, String> {
        if words[0].eq_ignore_ascii_case(b"auto") {
            return Ok(None);
        }
        Integer(1, self.0).parse(words, None).map(Some)
    }

    fn show(&self, value: &Option<usize>) -> Vec<Word> {
        vec![value.map_or(word("auto"), word)]
    }

    fn describe(&self) -> String {
        format!("auto, 1 to {}", self.0)
    }
}

/// File permissions.
pub struct Octal;

impl Syntax<u32> for Octal {
    fn parse(&self, words: &[Word], _: Option<&u32>) -> Result<u32, String> {
        let mode = u32::from_str_radix(&String::from_utf8_lossy(&words[0]), 8).ok();
        Ok(mode.filter(|&mode| mode <= 0o777).ok_or("argument must be an octal number from 0 to 777")?)
    }

    fn show(&self, mode: &u32) -> Vec<Word> {
        vec![word(format!("{mode:o}"))]
    }

    fn describe(&self) -> String {
        "octal".into()
    }
}

/// One of a few names, in any letter case.
pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

pub const YES_NO: OneOf<bool> = OneOf(&[("yes", true), ("no", false)]);

impl<T: Copy + PartialEq> Syntax<T> for OneOf<T> {
    fn parse(&self, words: &[Word], _: Option<&T>) -> Result<T, String> {
        let found = self.0.iter().find(|(name, _)| words[0].eq_ignore_ascii_case(name.as_bytes()));
        found.map(|&(_, value)| value).ok_or_else(|| match self.0 {
            [(first, _), (second, _)] => format!("argument must be '{first}' or '{second}'"),
            _ => format!("argument(s) must be one of the following: {}", self.describe()),
        })
    }

    fn show(&self, value: &T) -> Vec<Word> {
        self.0.iter().filter(|(_, known)| known == value).take(1).map(|(name, _)| word(name)).collect()
    }

    fn describe(&self) -> String {
        self.0.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }
}

/// Any bytes.
pub struct Text;

impl Syntax<Vec<u8>> for Text {
    fn parse(&self, words: &[Word], _: Option<&Vec<u8>>) -> Result<Vec<u8>, String> {
        Ok(words[0].clone())
    }

    fn show(&self, value: &Vec<u8>) -> Vec<Word> {
        vec![value.clone()]
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

/// A host name or IP address. It appears in INFO, so it holds nothing that could end a field or line.
pub struct Host;

impl Host {
    pub fn read(word: &[u8]) -> Result<String, String> {
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b".:-_%*".contains(byte);
        if word.is_empty() || !word.iter().all(allowed) {
            return Err(format!("'{}' is not a host name or IP address", word.escape_ascii()));
        }
        Ok(String::from_utf8_lossy(word).into_owned())
    }
}

impl Syntax<String> for Host {
    fn parse(&self, words: &[Word], _: Option<&String>) -> Result<String, String> {
        Self::read(&words[0])
    }

    fn show(&self, value: &String) -> Vec<Word> {
        vec![word(value)]
    }

    fn describe(&self) -> String {
        "host".into()
    }
}

/// A path.
pub struct AnyPath;

impl Syntax<PathBuf> for AnyPath {
    fn parse(&self, words: &[Word], _: Option<&PathBuf>) -> Result<PathBuf, String> {
        Ok(path(&words[0]))
    }

    fn show(&self, value: &PathBuf) -> Vec<Word> {
        vec![value.as_os_str().as_bytes().to_vec()]
    }

    fn describe(&self) -> String {
        "path".into()
    }
}

/// The name of something directly inside `dir`.
pub struct FileName;

impl Syntax<String> for FileName {
    fn parse(&self, words: &[Word], _: Option<&String>) -> Result<String, String> {
        let name = str::from_utf8(&words[0]).ok();
        let name = name.filter(|name| !["", ".", ".."].contains(name) && !name.contains(['/', '\\']));
        Ok(name.ok_or("argument must be a file name, not a path; the folder is set with 'dir'")?.into())
    }

    fn show(&self, value: &String) -> Vec<Word> {
        vec![word(value)]
    }

    fn describe(&self) -> String {
        "file name".into()
    }
}

/// Another syntax, with the empty string for "none".
pub struct Optional<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Optional<S> {
    fn parse(&self, words: &[Word], _: Option<&Option<T>>) -> Result<Option<T>, String> {
        if words[0].is_empty() { Ok(None) } else { self.0.parse(words, None).map(Some) }
    }

    fn show(&self, value: &Option<T>) -> Vec<Word> {
        value.as_ref().map_or(Vec::new(), |value| self.0.show(value))
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}
