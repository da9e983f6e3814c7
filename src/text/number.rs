//! Integers and doubles as text.

use std::iter::repeat_n;

/// Reads an integer in its one canonical spelling: no plus sign, no leading zero, no `-0`.
#[inline]
pub(crate) fn parse_i64(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', b'0', ..] => None,
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(parse_u64(digits)?),
        digits => parse_u64(digits)?.try_into().ok(),
    }
}

/// Reads digits without a leading zero.
#[inline]
pub(crate) fn parse_u64(text: &[u8]) -> Option<u64> {
    if matches!(text, [] | [b'0', _, ..]) {
        return None;
    }
    text.iter().try_fold(0u64, |number, byte| {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 { None } else { number.checked_mul(10)?.checked_add(digit.into()) }
    })
}

/// Reads a decimal number or an infinity. A number that would round to zero or to infinity is refused.
#[inline]
pub(crate) fn parse_f64(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_i64(text) {
        return Some(integer as f64);
    }
    let number = parse_f64_saturating(text)?;
    let mut significand = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let out_of_range =
        (number == 0.0 || number.is_infinite()) && significand.any(|byte| matches!(byte, b'1'..=b'9'));
    (!out_of_range).then_some(number)
}

/// Like [`parse_f64`], but a number out of range becomes zero or an infinity.
pub(crate) fn parse_f64_saturating(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| !number.is_nan())
}

/// The integer that a double is exactly, if its size is at most 2^62. Negative zero is not one.
#[inline]
fn whole_number(number: f64) -> Option<i64> {
    let integer = number as i64;
    ((integer as f64).to_bits() == number.to_bits() && integer.unsigned_abs() <= 1 << 62).then_some(integer)
}

/// Appends the shortest digits that read back as `number`, laid out as Valkey replies them.
#[inline]
pub(crate) fn push_f64(out: &mut Vec<u8>, number: f64) {
    match whole_number(number) {
        Some(integer) => out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
        None if number.is_nan() => out.extend_from_slice(b"nan"),
        None => {
            out.extend(number.is_sign_negative().then_some(b'-'));
            match number.abs() {
                0.0 => out.push(b'0'),
                f64::INFINITY => out.extend_from_slice(b"inf"),
                size => push_positive(out, size),
            }
        }
    }
}

fn push_positive(out: &mut Vec<u8>, number: f64) {
    if let Some(count) = thousandths(number) {
        return push_decimal(out, count, -3);
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(number);
    // With a fraction, both layouts are plain in this range.
    if (0.001..10_000.0).contains(&number) {
        return out.extend_from_slice(text.as_bytes());
    }
    let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let significand =
        whole.bytes().chain(fraction.bytes()).fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    let exponent: i32 = exponent.parse().expect("the exponent is decimal");
    push_decimal(out, significand, exponent - fraction.len() as i32);
}

/// A positive significand times a power of ten.
fn push_decimal(out: &mut Vec<u8>, mut significand: u64, mut power: i32) {
    while significand.is_multiple_of(10) {
        significand /= 10;
        power += 1;
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(significand).as_bytes();
    let before_point = digits.len() as i32 + power;
    let exponent = before_point - 1;
    if (0..8).contains(&power) {
        out.extend_from_slice(digits);
        out.extend(repeat_n(b'0', power as usize));
    } else if power < 0 && (power > -7 || exponent.abs() < 4) {
        let (whole, fraction) = digits.split_at(before_point.max(0) as usize);
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        out.push(b'.');
        out.extend(repeat_n(b'0', (-before_point).max(0) as usize));
        out.extend_from_slice(fraction);
    } else {
        out.push(digits[0]);
        out.extend((digits.len() > 1).then_some(b'.'));
        out.extend_from_slice(&digits[1..]);
        out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        out.extend_from_slice(buffer.format(exponent.abs()).as_bytes());
    }
}

/// Scores tend to have few places. No other decimal of up to 15 digits reads back as the same double.
#[inline]
fn thousandths(number: f64) -> Option<u64> {
    let count = (number * 1000.0 + 0.5) as i64;
    (count < 10i64.pow(15) && count as f64 / 1000.0 == number).then_some(count as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(number: f64) -> String {
        let mut out = Vec::new();
        push_f64(&mut out, number);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn an_integer_has_one_spelling() {
        for number in [0, 7, -1, i64::MIN, i64::MAX] {
            assert_eq!(parse_i64(number.to_string().as_bytes()), Some(number));
        }
        for text in ["", "-", "-0", "01", "+1", " 1", "1.0", "9223372036854775808", "-9223372036854775809"] {
            assert_eq!(parse_i64(text.as_bytes()), None, "{text}");
        }
        assert_eq!(parse_u64(b"18446744073709551615"), Some(u64::MAX));
        assert_eq!(parse_u64(b"18446744073709551616"), None);
    }

    #[test]
    fn doubles_out_of_range_are_refused() {
        for text in ["", " 5", "5 ", "nan", "1e400", "1e-400", "0x10", "1e", "infi"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_are_shown_as_valkey_shows_them() {
        for (sent, replied) in [
            ("+5.", "5"),
            (".5", "0.5"),
            ("-0", "-0"),
            ("0e999", "0"),
            ("-Infinity", "-inf"),
            ("1e18", "1000000000000000000"),
            ("5e18", "5e+18"),
            ("1.234567890125e19", "12345678901250000000"),
            ("0.000001", "0.000001"),
            ("0.00001234", "1.234e-5"),
            ("-1234.12345678", "-1234.12345678"),
            ("12345.12345678", "1.234512345678e+4"),
            ("5e-324", "5e-324"),
        ] {
            assert_eq!(shown(parse_f64(sent.as_bytes()).unwrap()), replied);
        }
    }

    #[test]
    fn numbers_with_few_places_are_shown_with_their_shortest_digits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = (random.i64(..) >> random.u32(14..64)) as f64 / 10f64.powi(random.i32(1..5));
            assert_eq!(shown(number), number.to_string());
        }
    }

    #[test]
    fn middling_numbers_have_no_exponent_however_many_places_they_have() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = 10f64.powf(random.f64() * 7.0 - 3.0);
            assert_eq!(shown(number), number.to_string());
        }
    }

    #[test]
    fn every_double_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|number| !number.is_nan()) {
            assert_eq!(parse_f64(shown(number).as_bytes()), Some(number));
        }
    }
}
