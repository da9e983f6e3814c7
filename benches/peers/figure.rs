//! One measured number, with what it takes to judge it.

use crate::server::Program;

pub const FLOOR: f64 = 1.2;
pub const MEAN: f64 = 2.0;

/// What Ebbtide is meant to reach.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// This many times as good as the better peer.
    Times(f64),
    /// `FLOOR` times the better peer, and `MEAN` times in the geometric mean of all such figures.
    Floor,
    /// This many times as good as one peer.
    TimesPeer(f64, Program),
    /// As good as the better peer, within noise.
    Level,
    /// This value or a better one.
    Value(f64),
}

pub struct Figure {
    pub name: String,
    pub value: f64,
    pub higher_is_better: bool,
    /// The measurement ended first, so the true value is larger.
    pub cut_short: bool,
    pub target: Target,
}

impl Figure {
    /// A figure of which more is better.
    pub fn gain(name: impl Into<String>, value: f64, target: Target) -> Self {
        Self { name: name.into(), value, higher_is_better: true, cut_short: false, target }
    }

    /// A figure of which less is better.
    pub fn cost(name: impl Into<String>, value: f64, target: Target) -> Self {
        Self { higher_is_better: false, ..Self::gain(name, value, target) }
    }

    pub fn cut_short_if(self, cut_short: bool) -> Self {
        Self { cut_short, ..self }
    }
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}
