//! Otmar Ertl's improved estimator, which needs only how many registers hold each value.
//!
//! The sums run in the same order as in Redis, so that they round to the same count.

use std::f64::consts::LOG2_E;

use super::{REGISTERS, RUN_BITS};

/// How many registers hold each value.
pub(super) type Histogram = [u32; 64];

pub(super) fn from_histogram(histogram: &Histogram) -> u64 {
    let holding = |value: u32| f64::from(histogram[value as usize]);
    let all = REGISTERS as f64;
    let saturated = all * tau((all - holding(RUN_BITS + 1)) / all);
    let values = (1..RUN_BITS + 1).rev().skip_while(|&value| saturated == 0.0 && holding(value) == 0.0);
    let sum = values.fold(saturated, |sum, value| (sum + holding(value)) * 0.5);
    let estimate = LOG2_E / 2.0 * all * all / (sum + all * sigma(holding(0) / all));
    estimate.round() as i64 as u64
}

/// The correction for the share of registers that are still zero.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (share, 0.5);
    converge(share, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for the share of registers that are not yet full.
fn tau(share: f64) -> f64 {
    if share == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (share, 1.0);
    let series = converge(1.0 - share, || {
        (root, weight) = (root.sqrt(), weight * 0.5);
        -(1.0 - root).powi(2) * weight
    });
    series / 3.0
}

/// Adds terms until one no longer changes the sum.
fn converge(mut sum: f64, mut term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
