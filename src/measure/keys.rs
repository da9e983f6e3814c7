//! Seeded keys and values: what they are called, and which one a request asks for.

use anyhow::{Result, ensure};
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

/// The random numbers of all measurements; the same seed gives the same ones on every platform.
pub type Random = Xoshiro256PlusPlus;

/// Fills `digits` with the last decimal digits of `number`, with leading zeros.
pub fn write_digits(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

/// Random letters and digits, so that compression flatters nobody.
pub fn value(bytes: usize) -> String {
    Alphanumeric.sample_string(&mut Random::seed_from_u64(0), bytes)
}

/// A prime above any key count.
const SCATTER: u64 = 2_654_435_761;

/// Permutes the numbers below `count`, so that neighbours end up far apart.
pub fn scatter(number: u64, count: u64) -> u64 {
    number * SCATTER % count
}

/// How requests spread over keys.
#[derive(Clone, Copy, Debug)]
pub enum Popularity {
    /// Every key is as likely as any other.
    Uniform,
    /// Zipf's law with this exponent.
    Zipf(f64),
}

/// Draws key numbers below a count.
#[derive(Clone)]
pub struct KeyPicker {
    count: u64,
    ranks: Option<Zipf<f64>>,
}

impl KeyPicker {
    /// A picker among `count` keys.
    pub fn new(count: u64, popularity: Popularity) -> Result<Self> {
        ensure!((1..SCATTER).contains(&count), "cannot choose among {count} keys");
        let ranks = match popularity {
            Popularity::Uniform => None,
            Popularity::Zipf(exponent) => Some(Zipf::new(count as f64, exponent)?),
        };
        Ok(Self { count, ranks })
    }

    /// The next key's number. Popular keys are scattered, or they would be neighbours in memory too.
    pub fn pick(&self, random: &mut Random) -> u64 {
        match self.ranks {
            None => random.random_range(0..self.count),
            Some(ranks) => scatter(random.sample(ranks) as u64, self.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_reaches_every_key_and_favours_one_by_the_harmonic_share() {
        let picker = KeyPicker::new(10, Popularity::Zipf(1.0)).unwrap();
        let mut random = Random::seed_from_u64(1);
        let mut picks = [0; 10];
        (0..10_000).for_each(|_| picks[picker.pick(&mut random) as usize] += 1);
        picks.sort_unstable();
        assert!(picks[0] > 250 && (3200..3600).contains(&picks[9]), "{picks:?}");
    }
}
