//! What the fuzz tests share.

use fastrand::Rng;

use crate::seeding::seeds;

/// Numbers at the edges of each type and unit, and text that is nearly a number or nearly nothing.
#[rustfmt::skip]
pub(crate) const EDGES: &[&str] = &[
    "", "0", "1", "-1", "2", "3", "-2", "63", "64", "65", "128", "255", "256", "4096", "65535", "65536",
    "2147483647", "2147483648", "-2147483648", "4294967295", "4294967296", "281474976710655",
    "9223372036854775", "4611686018427387904", "9223372036854775806", "9223372036854775807",
    "-9223372036854775807", "-9223372036854775808", "18446744073709551615", "18446744073709551616", "0.001",
    "-0", "1e308", "-1e308", "1e-320", "inf", "-inf", "nan", "(", "[", "-", "+", "*", "$", "#", "\\", "\"",
    "'", " ", "\0", "\r\n", "\u{feff}", "99%", "17179869184gb", "18446744073709551615-18446744073709551615",
];

pub(crate) fn edge(rng: &mut Rng) -> Vec<u8> {
    EDGES[rng.usize(..EDGES.len())].into()
}

/// A generator for each seed, which is printed so that a failure can be repeated.
pub(crate) fn rounds(rounds: u64) -> impl Iterator<Item = Rng> {
    seeds(rounds).inspect(|seed| println!("seed {seed}")).map(Rng::with_seed)
}

/// Damages text in a few places.
pub(crate) fn mutate(text: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.u8(1..4) {
        let start = rng.usize(..=text.len());
        let span = start..text.len().min(start + rng.usize(..20));
        let word_bytes = |bytes: &mut dyn Iterator<Item = &u8>| {
            bytes.take_while(|byte| byte.is_ascii_alphanumeric()).count()
        };
        let word = start - word_bytes(&mut text[..start].iter().rev())
            ..start + word_bytes(&mut text[start..].iter());
        let (old, new) = match rng.u8(..8) {
            0 => (span, Vec::new()),
            1 => (start..start, text[span].repeat(rng.usize(1..4))),
            2 => (start..text.len().min(start + 1), vec![rng.u8(..)]),
            3 => (start..start, edge(rng)),
            _ => (word, edge(rng)),
        };
        text.splice(old, new);
    }
}
