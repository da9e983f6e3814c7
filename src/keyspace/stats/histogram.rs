//! Counts of values in buckets that are exact up to 7 and then a quarter wide.

/// Buckets for each doubling.
const STEPS: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Histogram(pub(crate) [u64; Histogram::BUCKETS]);

impl Default for Histogram {
    fn default() -> Histogram {
        Histogram([0; Histogram::BUCKETS])
    }
}

impl Histogram {
    /// The last takes everything from about a billion.
    pub(crate) const BUCKETS: usize = 116;

    #[inline]
    pub(crate) fn bucket_of(value: u64) -> usize {
        let doublings = (value / STEPS).max(1).ilog2();
        ((u64::from(doublings) * STEPS + (value >> doublings)) as usize).min(Histogram::BUCKETS - 1)
    }

    #[inline]
    pub(crate) fn record(&mut self, value: u64) {
        self.0[Histogram::bucket_of(value)] += 1;
    }

    pub(crate) fn add(&mut self, other: &Histogram) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, count)| *sum += count);
    }

    /// The greatest value that each bucket takes and its count, ascending, leaving out empty ones.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        (0u64..).zip(self.0).filter(|&(_, count)| count > 0).map(|(bucket, count)| {
            let doublings = (bucket / STEPS).saturating_sub(1);
            (((bucket - doublings * STEPS + 1) << doublings) - 1, count)
        })
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// A value that the share `quantile` (0 to 1) did not exceed. Zero if there are none.
    pub(crate) fn quantile(&self, quantile: f64) -> u64 {
        let mut wanted = (self.count() as f64 * quantile.min(1.0)).ceil() as u64;
        let reached = |&(_, count): &(u64, u64)| {
            wanted = wanted.saturating_sub(count);
            wanted == 0
        };
        self.buckets().find(reached).map_or(0, |(value, _)| value)
    }
}
