//! The arithmetic of `INCRBYFLOAT` and `HINCRBYFLOAT`.
//!
//! Valkey adds in the x87's 80-bit format and keeps 17 decimal places, which is why 0.1 + 0.2 is 0.3
//! there. The same format is emulated here, so results are the same on every processor.

use rustc_apfloat::ieee::X87DoubleExtended as Extended;
use rustc_apfloat::{Float, Round, Status};

use super::{parse_f64, parse_f64_saturating};

/// Room for the largest 80-bit number written out in full.
const MAX_TEXT_BYTES: usize = 5 * 1024;
const PLACES: usize = 17;
const SCALE: u128 = 10u128.pow(PLACES as u32);

/// Why two decimal texts have no sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalError {
    BadCurrent,
    BadIncrement,
    NotFinite,
}

/// The sum of two numbers, without exponent or trailing zeros.
pub(crate) fn add_decimal(current: &[u8], increment: &[u8]) -> Result<Vec<u8>, DecimalError> {
    let current = parse(current).ok_or(DecimalError::BadCurrent)?;
    let increment = parse(increment).ok_or(DecimalError::BadIncrement)?;
    let sum = (current + increment).value;
    if sum.is_finite() { Ok(format(sum).into_bytes()) } else { Err(DecimalError::NotFinite) }
}

/// Reads `[-]digits[.digits]` of an everyday length, far faster than the emulator does.
fn parse_plain(text: &[u8]) -> Option<Extended> {
    const MAX_BYTES: usize = 36;
    /// With no more, the quotient below has bits to spare beyond the 64 that are kept.
    const MAX_PLACES: usize = 18;
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, rest) =
        unsigned.split_at(unsigned.iter().position(|&byte| byte == b'.').unwrap_or(unsigned.len()));
    let fraction = rest.get(1..).unwrap_or_default();
    if whole.is_empty() || text.len() > MAX_BYTES || fraction.len() > MAX_PLACES {
        return None;
    }
    let add_digit =
        |number: u128, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u128::from(byte - b'0'));
    let digits = whole.iter().chain(fraction).try_fold(0, add_digit)?;
    let (shift, divisor) =
        (digits.leading_zeros() % u128::BITS, u128::from(10u64.pow(fraction.len() as u32)));
    let quotient = (digits << shift) / divisor;
    // A remainder only matters in that it breaks a tie.
    let inexact = quotient * divisor != digits << shift;
    let size = Extended::from_u128(quotient | u128::from(inexact)).value.scalbn(-(shift as i32));
    Some(if unsigned.len() < text.len() { -size } else { size })
}

fn parse(text: &[u8]) -> Option<Extended> {
    parse_plain(text).or_else(|| parse_any(text))
}

fn parse_any(text: &[u8]) -> Option<Extended> {
    if text.len() >= MAX_TEXT_BYTES {
        return None;
    }
    let text = str::from_utf8(text).ok()?;
    let hexadecimal = spell_hexadecimal(text);
    if hexadecimal.is_none() {
        // The standard parser decides what is a number; it is stricter than the emulator's.
        let double = parse_f64_saturating(text.as_bytes())?;
        if text.ends_with(|last: char| last.is_ascii_alphabetic()) {
            return Some(if double < 0.0 { -Extended::INFINITY } else { Extended::INFINITY });
        }
    }
    let read = Extended::from_str_r(hexadecimal.as_deref().unwrap_or(text), Round::NearestTiesToEven).ok()?;
    let vanished = read.value.is_zero() && read.status.contains(Status::INEXACT);
    (read.value.is_finite() && !vanished).then_some(read.value)
}

/// A number in C's hexadecimal notation, with the exponent that the emulator insists on.
fn spell_hexadecimal(text: &str) -> Option<String> {
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let rest = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"))?;
    let (digits, power) = rest.split_once(['p', 'P']).unwrap_or((rest, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    let is_number = digits.peek().is_some() && digits.all(|digit| digit.is_ascii_hexdigit());
    let power = power.parse::<i16>().ok().filter(|_| is_number)?;
    Some(format!("{sign}0x0{whole}.{fraction}0p{power}"))
}

/// A number of seconds, which may be hexadecimal like the operands of a sum.
pub(crate) fn parse_seconds(text: &[u8]) -> Option<f64> {
    parse_f64(text).or_else(|| parse_f64(format(parse(text).filter(|number| number.is_finite())?).as_bytes()))
}

fn format(number: Extended) -> String {
    const EXPONENT_BIAS: i32 = 16_383 + 63;
    let bits = number.to_bits();
    let (significand, exponent) = (bits as u64, (bits >> 64 & 0x7fff) as i32 - EXPONENT_BIAS);
    let size = match u32::try_from(exponent) {
        Ok(doublings) => format_doubled(significand, doublings),
        Err(_) => format_halved(significand, exponent.unsigned_abs()),
    };
    if number.is_negative() && size != "0" { format!("-{size}") } else { size }
}

/// `significand / 2^halvings`, rounded to even at the last place.
fn format_halved(significand: u64, halvings: u32) -> String {
    // The product has at most 121 bits, so any longer shift gives zero as well.
    let (scaled, shift) = (u128::from(significand) * SCALE, halvings.min(126));
    let rounded = (scaled + (1 << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift;
    let (whole, mut digits) = (rounded / SCALE, itoa::Buffer::new());
    let mut text = String::with_capacity(40);
    text.push_str(digits.format(whole as u64));
    text.push('.');
    // A leading one keeps the zeros after the point.
    text.push_str(&digits.format((rounded - whole * SCALE + SCALE) as u64)[1..]);
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

/// `significand * 2^doublings`, worked out in base [`SCALE`].
fn format_doubled(significand: u64, mut doublings: u32) -> String {
    let mut limbs = vec![u128::from(significand)];
    loop {
        let (step, mut carry) = (doublings.min(32), 0);
        for limb in &mut limbs {
            let wide = (*limb << step) + carry;
            (*limb, carry) = (wide % SCALE, wide / SCALE);
        }
        limbs.extend((carry > 0).then_some(carry));
        doublings -= step;
        if doublings == 0 {
            let padded: String = limbs.iter().rev().map(|limb| format!("{limb:0PLACES$}")).collect();
            return padded.trim_start_matches('0').to_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_valkeys() {
        for (current, increment, sum) in [
            ("0.1", "0.2", "0.3"),
            ("10.5", "0.1", "10.6"),
            ("5.0e3", "+200.", "5200"),
            ("0", "1000.1", "1000.09999999999999998"),
            ("1", "-1", "0"),
            ("0", "-1e-18", "0"),
            ("-3", ".5", "-2.5"),
            ("0x10", "-0X.8", "15.5"),
            ("+0x1e.", "0x1.8p+1", "33"),
            ("0x0p0", "0x1P-2", "0.25"),
            ("0", "1e19", "10000000000000000000"),
            ("0", "1e30", "1000000000000000000024696061952"),
        ] {
            assert_eq!(add_decimal(current.as_bytes(), increment.as_bytes()), Ok(sum.into()));
        }
    }

    #[test]
    fn plain_numbers_are_read_as_the_emulator_reads_them() {
        let mut rng = crate::seeding::seeded();
        for _ in 0..3000 {
            let (whole, places) = (rng.i64(..) >> rng.u32(10..64), rng.usize(..=18));
            let fraction: String = (0..places).map(|_| rng.digit(10)).collect();
            let text = format!("{whole}.{fraction}").into_bytes();
            assert_eq!(parse_plain(&text).map(Float::to_bits), parse_any(&text).map(Float::to_bits));
        }
    }

    #[test]
    fn hexadecimal_numbers_of_any_length_are_read() {
        for zeros in (0..2500).step_by(7).map(|count| "0".repeat(count)) {
            let one = format!("0x{zeros}1{zeros}p-{}", 4 * zeros.len());
            assert_eq!(parse_seconds(one.as_bytes()), Some(1.0));
            let nearly_two = format!("0x1.{}", zeros.replace('0', "f"));
            assert!(parse_seconds(nearly_two.as_bytes()).is_some_and(|number| (1.0..=2.0).contains(&number)));
        }
    }

    #[test]
    fn errors_name_the_operand() {
        assert_eq!(add_decimal(b" 1", b"1"), Err(DecimalError::BadCurrent));
        for increment in ["", "nan", "1e", "1e5000", "1e-5000", "1e99999999999999999999999"] {
            assert_eq!(add_decimal(b"1", increment.as_bytes()), Err(DecimalError::BadIncrement));
        }
        for increment in ["0x", "0x.", "0xg", "0x1p", "0x1p1p1", "0x1.1.", "0x-1", "0x1p32767", "0x1p-32768"]
        {
            assert_eq!(
                add_decimal(b"1", increment.as_bytes()),
                Err(DecimalError::BadIncrement),
                "{increment}"
            );
        }
        assert_eq!(add_decimal(b"1", b"+inf"), Err(DecimalError::NotFinite));
        assert_eq!(add_decimal(b"1e4932", b"1e4932"), Err(DecimalError::NotFinite));
    }
}
