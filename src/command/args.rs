//! Reading arguments.

use std::ops::Range;
use std::time::Duration;

use super::{Outcome, Refusal};
use crate::keyspace::UnixMs;
use crate::text::{
    MAX_COMPLEX_PATTERN_BYTES, glob_is_affordable, glob_matches, parse_i64, parse_seconds, parse_u64,
};

/// Whether an argument is this keyword, in any letter case.
#[inline]
pub(crate) fn is(arg: &[u8], keyword: &str) -> bool {
    arg.eq_ignore_ascii_case(keyword.as_bytes())
}

#[inline]
pub(crate) fn integer(arg: &[u8]) -> Outcome<i64> {
    parse_i64(arg).ok_or(Refusal::NOT_AN_INTEGER)
}

/// A count, where one error serves for a small number and for no number.
pub(crate) fn at_least(least: usize, arg: &[u8], refusal: Refusal) -> Outcome<usize> {
    parse_i64(arg)
        .and_then(|count| usize::try_from(count).ok())
        .filter(|&count| count >= least)
        .ok_or(refusal)
}

/// For the options in which zero means no limit.
pub(super) fn unlimited_if_zero(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

/// Reads the `[LIMIT limit]` of SINTERCARD and ZINTERCARD, and gives the most members to count.
pub(super) fn counting_limit(mut args: Args) -> Outcome<usize> {
    let mut limit = 0;
    while let Some(option) = args.next() {
        let value = args.next().filter(|_| is(option, "limit")).ok_or(Refusal::SYNTAX)?;
        limit = at_least(0, value, Refusal::new("ERR LIMIT can't be negative"))?;
    }
    Ok(unlimited_if_zero(limit))
}

/// An integer whose sign may be flipped.
pub(crate) fn negatable(arg: &[u8]) -> Outcome<i64> {
    const OUT_OF_RANGE: Refusal = Refusal::new(
        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    );
    Some(integer(arg)?).filter(|&number| number != i64::MIN).ok_or(OUT_OF_RANGE)
}

/// An integer that Redis reads into a C `int`.
pub(crate) fn small_integer(arg: &[u8]) -> Outcome<i32> {
    const OUT_OF_RANGE: Refusal =
        Refusal::new("ERR value is out of range, value must between -2147483648 and 2147483647");
    i32::try_from(integer(arg)?).or(Err(OUT_OF_RANGE))
}

/// A blocking command's timeout in seconds, rounded up to a millisecond. Zero waits for ever.
pub(crate) fn timeout_seconds(arg: &[u8], now: UnixMs) -> Outcome<Option<Duration>> {
    let seconds = parse_seconds(arg).ok_or(Refusal::new("ERR timeout is not a float or out of range"))?;
    checked_timeout((seconds * 1000.0).ceil() as i64, now)
}

pub(crate) fn timeout_ms(arg: &[u8], now: UnixMs) -> Outcome<Option<Duration>> {
    checked_timeout(parse_i64(arg).ok_or(Refusal::new("ERR timeout is not an integer or out of range"))?, now)
}

fn checked_timeout(ms: i64, now: UnixMs) -> Outcome<Option<Duration>> {
    match u64::try_from(ms) {
        Err(_) => Err(Refusal::new("ERR timeout is negative")),
        Ok(_) if now.checked_add(ms).is_none() => Err(Refusal::new("ERR timeout is out of range")),
        Ok(ms) => Ok((ms > 0).then(|| Duration::from_millis(ms))),
    }
}

/// Reads `numkeys key... END [COUNT count]` from `position` on, for LMPOP, ZMPOP and their blocking forms.
pub(super) fn multi_pop_options<End>(
    args: &[&[u8]],
    position: usize,
    parse_end: fn(&[u8]) -> Outcome<End>,
) -> Outcome<(Range<usize>, End, usize)> {
    let keys = position + 1..position + 1 + at_least(1, args[position], Refusal::NO_KEYS)?;
    let mut args = Args(args.get(keys.end..).unwrap_or_default());
    let (end, mut count) = (parse_end(args.value()?)?, 1);
    if args.take_keyword("count") {
        count = at_least(1, args.value()?, Refusal::new("ERR count should be greater than 0"))?;
    }
    args.next().map_or(Ok((keys, end, count)), |_| Err(Refusal::SYNTAX))
}

/// A glob that will be matched against many names.
pub(crate) fn pattern(arg: &[u8]) -> Outcome<&[u8]> {
    if !glob_is_affordable(arg) {
        let limit = MAX_COMPLEX_PATTERN_BYTES;
        return Err(Refusal::err(format_args!(
            "pattern is too complex: one with ?, [, \\ or ** may have {limit} bytes"
        )));
    }
    Ok(arg)
}

/// The arguments that are left, for reading options.
#[derive(Clone, Copy)]
pub(crate) struct Args<'a>(pub(crate) &'a [&'a [u8]]);

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().copied()
    }
}

impl<'a> Args<'a> {
    /// An option's value, whose absence is a syntax error.
    #[inline]
    pub(crate) fn value(&mut self) -> Outcome<&'a [u8]> {
        self.next().ok_or(Refusal::SYNTAX)
    }

    /// Takes the next argument if it is this keyword.
    #[inline]
    pub(crate) fn take_keyword(&mut self, keyword: &str) -> bool {
        self.0.first().is_some_and(|arg| is(arg, keyword)) && self.next().is_some()
    }
}

/// What SCAN and its relatives for collections have in common.
pub(crate) struct ScanOptions<'a> {
    pub(crate) count: usize,
    pattern: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    pub(crate) fn cursor(arg: &[u8]) -> Outcome<u64> {
        parse_u64(arg).ok_or(Refusal::new("ERR invalid cursor"))
    }

    /// `other` gets each option that is not MATCH or COUNT.
    pub(crate) fn parse(
        mut args: Args<'a>,
        mut other: impl FnMut(&[u8], &mut Args<'a>) -> Outcome,
    ) -> Outcome<Self> {
        let mut options = ScanOptions { count: 10, pattern: None };
        while let Some(option) = args.next() {
            if is(option, "count") {
                let count = usize::try_from(integer(args.value()?)?).ok();
                options.count = count.filter(|&count| count > 0).ok_or(Refusal::SYNTAX)?;
            } else if is(option, "match") {
                options.pattern = Some(pattern(args.value()?)?).filter(|pattern| *pattern != b"*");
            } else {
                other(option, &mut args)?;
            }
        }
        Ok(options)
    }

    /// The error for an option that this scan does not take.
    pub(crate) fn misplaced(option: &[u8]) -> Refusal {
        match option {
            _ if is(option, "novalues") => Refusal::new("ERR NOVALUES option can only be used in HSCAN"),
            _ if is(option, "noscores") => Refusal::new("ERR NOSCORES option can only be used in ZSCAN"),
            _ => Refusal::SYNTAX,
        }
    }

    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob_matches(pattern, name))
    }

    /// Puts the next cursor and the header before the `items` that were written since `start`.
    pub(crate) fn finish(
        reply: &mut crate::resp::Reply,
        start: crate::resp::Mark,
        cursor: u64,
        items: usize,
    ) {
        reply.insert(start, |reply| {
            reply.array(2);
            reply.bulk(itoa::Buffer::new().format(cursor));
            reply.array(items);
        });
    }
}
