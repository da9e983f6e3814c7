//! Settings whose values have several parts.

use super::syntax::{Host, Syntax, Word, number, size, word};
use crate::persistence::SavePoint;

/// Addresses to listen on.
pub struct Addresses;

impl Syntax<Vec<String>> for Addresses {
    const IS_LIST: bool = true;

    fn parse(&self, words: &[Word], _: Option<&Vec<String>>) -> Result<Vec<String>, String> {
        words.iter().map(|word| Host::read(word)).collect()
    }

    fn show(&self, addresses: &Vec<String>) -> Vec<Word> {
        addresses.iter().map(word).collect()
    }

    fn describe(&self) -> String {
        "addresses".into()
    }
}

/// The host and port of a primary, or `no one`.
pub struct Primary;

impl Syntax<Option<(String, u16)>> for Primary {
    const IS_LIST: bool = true;

    fn parse(
        &self,
        words: &[Word],
        _: Option<&Option<(String, u16)>>,
    ) -> Result<Option<(String, u16)>, String> {
        match words {
            [] => Ok(None),
            [no, one] if no.eq_ignore_ascii_case(b"no") && one.eq_ignore_ascii_case(b"one") => Ok(None),
            [host, port] => Ok(Some((Host::read(host)?, number(port).ok_or("Invalid master port")?))),
            _ => Err("expected a host and a port, separated by a space".into()),
        }
    }

    fn show(&self, primary: &Option<(String, u16)>) -> Vec<Word> {
        primary.iter().flat_map(|(host, port)| [word(host), word(port)]).collect()
    }

    fn describe(&self) -> String {
        "host port".into()
    }
}

/// Percentiles of a distribution.
pub struct Percentiles;

impl Syntax<Vec<f64>> for Percentiles {
    const IS_LIST: bool = true;

    fn parse(&self, words: &[Word], _: Option<&Vec<f64>>) -> Result<Vec<f64>, String> {
        let percentile = |word: &Word| number(word).filter(|percent| (0.0..=100.0).contains(percent));
        let all = words.iter().map(percentile).collect::<Option<Vec<f64>>>().filter(|all| all.len() <= 100);
        Ok(all.ok_or("expected at most 100 numbers between 0 and 100")?)
    }

    fn show(&self, percentiles: &Vec<f64>) -> Vec<Word> {
        percentiles.iter().map(word).collect()
    }

    fn describe(&self) -> String {
        "numbers, 0 to 100".into()
    }
}

pub struct SavePoints;

impl Syntax<Vec<SavePoint>> for SavePoints {
    const IS_LIST: bool = true;

    fn parse(&self, words: &[Word], _: Option<&Vec<SavePoint>>) -> Result<Vec<SavePoint>, String> {
        let point = |pair: &[Word]| {
            let seconds = number(&pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SavePoint { seconds, changes: number(pair.get(1)?)? })
        };
        Ok(words.chunks(2).map(point).collect::<Option<_>>().ok_or("Invalid save parameters")?)
    }

    fn show(&self, points: &Vec<SavePoint>) -> Vec<Word> {
        points.iter().flat_map(|point| [word(point.seconds), word(point.changes)]).collect()
    }

    fn describe(&self) -> String {
        "seconds changes ...".into()
    }
}

/// An amount of memory, perhaps in terms of `maxmemory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// So many bytes.
    Bytes(u64),
    /// This percentage of `maxmemory`.
    Percent(u8),
}

impl Allowance {
    /// The amount in bytes.
    pub fn bytes(self, maxmemory: u64) -> u64 {
        match self {
            Allowance::Bytes(bytes) => bytes,
            Allowance::Percent(percent) => maxmemory / 100 * u64::from(percent),
        }
    }
}

pub struct SizeOrPercent;

impl Syntax<Allowance> for SizeOrPercent {
    fn parse(&self, words: &[Word], _: Option<&Allowance>) -> Result<Allowance, String> {
        let allowance = match words[0].strip_suffix(b"%") {
            Some(digits) => number(digits).filter(|&percent| percent <= 100).map(Allowance::Percent),
            None => size(&words[0]).map(Allowance::Bytes),
        };
        Ok(allowance.ok_or("argument must be a memory or percent value")?)
    }

    fn show(&self, allowance: &Allowance) -> Vec<Word> {
        match allowance {
            Allowance::Bytes(bytes) => vec![word(bytes)],
            Allowance::Percent(percent) => vec![word(format!("{percent}%"))],
        }
    }

    fn describe(&self) -> String {
        "size, or % of maxmemory".into()
    }
}

/// How much unsent output a client may have before it is disconnected. Zero turns a limit off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferLimit {
    /// Reaching this disconnects at once.
    pub hard_bytes: u64,
    /// Staying above this for `soft_seconds` disconnects.
    pub soft_bytes: u64,
    /// How long the soft limit may be exceeded.
    pub soft_seconds: u64,
}

/// The output limit of each class of client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferLimits {
    /// Ordinary clients.
    pub normal: BufferLimit,
    /// Replicas.
    pub replica: BufferLimit,
    /// Subscribers and monitors.
    pub pubsub: BufferLimit,
}

/// Limits by class; a class that is not named keeps its limit.
pub struct LimitsByClass;

impl Syntax<BufferLimits> for LimitsByClass {
    const IS_LIST: bool = true;

    fn parse(&self, words: &[Word], old: Option<&BufferLimits>) -> Result<BufferLimits, String> {
        let (groups @ [_, ..], []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        let mut limits = old.copied().unwrap_or_default();
        for [class, hard, soft, seconds] in groups {
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => return Err("Invalid client class specified in buffer limit configuration.".into()),
            };
            let (Some(hard_bytes), Some(soft_bytes), Some(soft_seconds)) =
                (size(hard), size(soft), number(seconds))
            else {
                return Err(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration.".into()
                );
            };
            *limit = BufferLimit { hard_bytes, soft_bytes, soft_seconds };
        }
        Ok(limits)
    }

    fn show(&self, limits: &BufferLimits) -> Vec<Word> {
        [("normal", limits.normal), ("slave", limits.replica), ("pubsub", limits.pubsub)]
            .into_iter()
            .flat_map(|(class, limit)| {
                [word(class), word(limit.hard_bytes), word(limit.soft_bytes), word(limit.soft_seconds)]
            })
            .collect()
    }

    fn describe(&self) -> String {
        "class hard soft seconds ...".into()
    }
}

bitflags::bitflags! {
    /// The classes of `notify-keyspace-events`, and the two kinds of channel.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct KeyspaceEvents: u16 {
        /// `g`: commands for any type, such as DEL and EXPIRE.
        const GENERIC = 1;
        /// `$`
        const STRING = 1 << 1;
        /// `l`
        const LIST = 1 << 2;
        /// `s`
        const SET = 1 << 3;
        /// `h`
        const HASH = 1 << 4;
        /// `z`
        const SORTED_SET = 1 << 5;
        /// `x`
        const EXPIRED = 1 << 6;
        /// `e`
        const EVICTED = 1 << 7;
        /// `t`
        const STREAM = 1 << 8;
        /// `d`
        const MODULE = 1 << 9;
        /// `A`: all of the above.
        const ALL = (1 << 10) - 1;
        /// `n`: a key was created.
        const NEW = 1 << 10;
        /// `K`: publish to `__keyspace@DB__:KEY`.
        const KEYSPACE = 1 << 11;
        /// `E`: publish to `__keyevent@DB__:EVENT`.
        const KEYEVENT = 1 << 12;
        /// `m`: a read found no key.
        const MISS = 1 << 13;
    }
}

pub struct EventLetters;

impl EventLetters {
    /// The letter of each bit, lowest first.
    const LETTERS: &[u8] = b"g$lshzxetdnKEm";

    fn all() -> impl Iterator<Item = (u8, KeyspaceEvents)> {
        let single = Self::LETTERS.iter().enumerate();
        let single = single.map(|(bit, &letter)| (letter, KeyspaceEvents::from_bits_retain(1 << bit)));
        [(b'A', KeyspaceEvents::ALL)].into_iter().chain(single)
    }
}

impl Syntax<KeyspaceEvents> for EventLetters {
    fn parse(&self, words: &[Word], _: Option<&KeyspaceEvents>) -> Result<KeyspaceEvents, String> {
        let class = |letter: &u8| Self::all().find(|(known, _)| known == letter).map(|(_, class)| class);
        let events = words[0].iter().map(class).collect::<Option<_>>();
        Ok(events.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")?)
    }

    fn show(&self, events: &KeyspaceEvents) -> Vec<Word> {
        let mut left = *events;
        let mut letters = Vec::new();
        for (letter, class) in Self::all() {
            if left.contains(class) {
                left.remove(class);
                letters.push(letter);
            }
        }
        vec![letters]
    }

    fn describe(&self) -> String {
        "letters of `KEAg$lshzxetdnm`".into()
    }
}
