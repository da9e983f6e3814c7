//! Lua's numbers, which are all doubles, as integers and as text.

/// The digits with which Lua writes a number.
pub(super) const LUA_DIGITS: usize = 14;

#[inline]
pub(super) fn as_integer(number: f64) -> Option<i64> {
    Some(number as i64).filter(|&integer| integer as f64 == number && integer != i64::MAX)
}

/// Appends a finite number as C's `%.*g` does, with at most [`LUA_DIGITS`].
pub(super) fn push_significant(out: &mut Vec<u8>, number: f64, digits: usize) {
    let is_positional = (1e-4..10u64.pow(digits as u32) as f64).contains(&number.abs());
    if is_positional && let Some(integer) = as_integer(number) {
        return out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(number);
    // A double is nearer to its shortest digits than to any other fifteen.
    if is_positional && shortest.trim_start_matches(['-', '0', '.']).len() <= digits {
        return out.extend_from_slice(shortest.as_bytes());
    }
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let (significand, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("the exponent is an integer");
    if (-4..digits as i32).contains(&exponent) {
        let decimals = (digits as i32 - 1 - exponent) as usize;
        out.extend_from_slice(trimmed(&format!("{number:.decimals$}")).as_bytes());
    } else {
        out.extend_from_slice(format!("{}e{exponent:+03}", trimmed(significand)).as_bytes());
    }
}
