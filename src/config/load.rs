//! Reads a configuration file, the files that it includes, and flags. Later lines win, and flags come last.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::foreign::{self, Foreign};
use super::setting::{Setting, normal_name};
use super::syntax::{Word, path};
use super::table::{Config, SETTINGS};
use crate::text::split_words;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// Files that each include the next twice would otherwise take exponential time.
const MAX_FILES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 16;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A fault in the configuration, which stops start-up.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    fn at(place: impl ToString, problem: impl ToString) -> Self {
        // Paths may hold anything, and the message goes to a terminal or a log.
        let plain = |text: String| text.replace(char::is_control, "\u{fffd}");
        Self { place: plain(place.to_string()), problem: plain(problem.to_string()) }
    }
}

impl Config {
    /// Reads redis-server's arguments: an optional file (`-` is standard input), then `--name value ...`.
    pub fn from_arguments(arguments: &[OsString]) -> Result<Config, ConfigError> {
        let mut loader = Loader::default();
        let mut flags = arguments;
        if let [file, rest @ ..] = arguments
            && !file.as_bytes().starts_with(b"--")
        {
            flags = rest;
            if file == "-" {
                let text =
                    read_text(io::stdin()).map_err(|error| ConfigError::at("standard input", error))?;
                loader.read_lines(Path::new("standard input"), &text)?;
            } else {
                loader.read_file(Path::new(file))?;
                loader.config.file = fs::canonicalize(file).ok();
            }
        }
        for words in group_flags(flags)? {
            loader.apply(&words, &format!("--{}", normal_name(&words[0])), Path::new(""))?;
        }
        let mut config = loader.config;
        // With the dot, anything but a folder is an error.
        config.dir = fs::canonicalize(config.dir.join("."))
            .map_err(|error| ConfigError::at(format!("dir {}", config.dir.display()), error))?;
        Ok(config)
    }
}

/// Turns flags into directives, each a name followed by its values.
fn group_flags(flags: &[OsString]) -> Result<Vec<Vec<Word>>, ConfigError> {
    let mut directives: Vec<Vec<Word>> = Vec::new();
    for flag in flags {
        // The first value may itself start with dashes, as a password might. A bare `--save` is complete.
        let awaits_value = directives.last().is_some_and(|words| words.len() == 1 && words[0] != b"save");
        match (flag.as_bytes().strip_prefix(b"--"), directives.last_mut()) {
            (Some(text), _) if !awaits_value => {
                directives.push(text.splitn(2, |byte| b"= ".contains(byte)).map(Vec::from).collect());
            }
            (_, Some(words)) => words.push(flag.as_bytes().to_vec()),
            (_, None) => {
                return Err(ConfigError::at(flag.display(), "expected --name value after the file's name"));
            }
        }
    }
    for words in directives.iter_mut().filter(|words| **words == [b"save"]) {
        words.push(Word::new());
    }
    Ok(directives)
}

pub fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    if text.contains(&0) {
        return Err(io::Error::other("holds NUL bytes; save it as UTF-8 text"));
    }
    Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text).to_vec())
}

/// The words of a line: none for a comment, `None` for unbalanced quotes.
pub fn line_words(line: &[u8]) -> Option<Vec<Word>> {
    if line.trim_ascii_start().starts_with(b"#") { Some(Vec::new()) } else { split_words(line) }
}

#[derive(Default)]
pub struct Loader {
    pub config: Config,
    /// The first `save` line replaces the default; later ones add to it.
    seen_save: bool,
    depth: usize,
    files: usize,
}

impl Loader {
    fn read_file(&mut self, file: &Path) -> Result<(), ConfigError> {
        let text = File::open(file).and_then(read_text);
        self.read_lines(file, &text.map_err(|error| ConfigError::at(file.display(), error))?)
    }

    pub fn read_lines(&mut self, file: &Path, text: &[u8]) -> Result<(), ConfigError> {
        for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
            let place = format!("{}, line {}", file.display(), index + 1);
            // With CR alone between lines, a leading comment would silently hide the whole file.
            if line.trim_ascii().contains(&b'\r') {
                return Err(ConfigError::at(place, "lines end with CR alone; save the file with LF or CRLF"));
            }
            let words = line_words(line).ok_or_else(|| ConfigError::at(&place, "unbalanced quotes"))?;
            if !words.is_empty() {
                self.apply(&words, &place, file)?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, words: &[Word], place: &str, file: &Path) -> Result<(), ConfigError> {
        let (name, values) = (normal_name(&words[0]), &words[1..]);
        let outcome = if name == "include" {
            self.include(values, file)
        } else if let Some(setting) = Setting::find(&name) {
            self.assign(setting, values)
        } else if let Some(foreign) = Foreign::find(&name) {
            foreign.assign(&mut self.config, values)
        } else {
            let problem = format!("unknown directive '{name}'; the nearest known is '{}'", nearest(&name));
            return Err(ConfigError::at(place, problem));
        };
        outcome.map_err(|problem| ConfigError::at(place, format!("'{name}': {problem}")))
    }

    fn assign(&mut self, setting: &Setting, values: &[Word]) -> Result<(), String> {
        if !setting.accumulates() {
            return (setting.assign)(&mut self.config, values);
        }
        let earlier = std::mem::take(&mut self.config.save);
        (setting.assign)(&mut self.config, values)?;
        if std::mem::replace(&mut self.seen_save, true) && !self.config.save.is_empty() {
            self.config.save.splice(..0, earlier);
        }
        Ok(())
    }

    fn include(&mut self, values: &[Word], from: &Path) -> Result<(), String> {
        let [pattern] = values else { return Err("wrong number of arguments: it takes one path".into()) };
        // Redis looks in `dir`; beside the including file is where people expect it too.
        let mut files = expand(&self.config.dir, pattern)?;
        if files.is_empty() {
            files = expand(from.parent().unwrap_or(from), pattern)?;
        }
        if files.is_empty() && !pattern.iter().any(|byte| b"*?[".contains(byte)) {
            return Err(format!("{}: no such file", path(pattern).display()));
        }
        self.files += files.len();
        if self.depth == MAX_INCLUDE_DEPTH || self.files > MAX_FILES {
            return Err("too many includes; does a file include itself?".into());
        }
        self.depth += 1;
        files.iter().try_for_each(|file| self.read_file(file)).map_err(|error| error.to_string())?;
        self.depth -= 1;
        Ok(())
    }
}

/// The files that match `pattern`, in alphabetical order.
fn expand(folder: &Path, pattern: &[u8]) -> Result<Vec<PathBuf>, String> {
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(path(pattern));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| error.to_string())?;
    matches.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

fn nearest(name: &str) -> &'static str {
    let ours = SETTINGS.iter().flat_map(Setting::names).chain(["include"]);
    let known = ours.chain(foreign::all().map(|foreign| foreign.name));
    known.min_by_key(|known| strsim::damerau_levenshtein(name, known)).unwrap_or_default()
}
