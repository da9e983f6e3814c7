//! Sorted sets.

use std::ops::{Bound, RangeBounds};

use super::answer::Answer;
use super::{Handle, Page, Store, digits};
use crate::error::Result;
use crate::keyspace::Cursor;
use crate::text::push_f64;

/// A handle on a sorted set, in which ranks count from the lowest score. See [`Store`] for what all handles
/// share.
///
/// A method takes logarithmic time, and constant time more for each member that it gives.
///
/// # Errors
/// A score that is or would become NaN gives [`Error::Command`](crate::Error::Command).
///
/// ```
/// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
/// let mut board = db.sorted_set("board");
/// board.insert("ada", 120.0)?;
/// board.insert("bob", 90.0)?;
/// board.increment("bob", 45.0)?;
/// assert_eq!(board.range_from_highest(..1)?, [(b"bob".to_vec(), 135.0)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct SortedSetKey<S>(pub(super) Handle<S>);

fn score_text(prefix: &str, score: f64) -> Vec<u8> {
    let mut text = Vec::from(prefix);
    push_f64(&mut text, score);
    text
}

fn bound_text(bound: Bound<&f64>, unbounded: f64) -> Vec<u8> {
    match bound {
        Bound::Included(&score) => score_text("", score),
        Bound::Excluded(&score) => score_text("(", score),
        Bound::Unbounded => score_text("", unbounded),
    }
}

impl<S: Store> SortedSetKey<S> {
    /// Adds a member or gives it a new score, and returns whether it is new.
    pub fn insert(&mut self, member: impl AsRef<[u8]>, score: f64) -> Result<bool> {
        self.0.ask("ZADD", &[&score_text("", score), member.as_ref()])
    }

    /// Adds to a member's score, and returns the sum. A missing member starts at zero.
    pub fn increment(&mut self, member: impl AsRef<[u8]>, by: f64) -> Result<f64> {
        self.0.ask("ZINCRBY", &[&score_text("", by), member.as_ref()])
    }

    /// Removes a member, and returns whether it was there.
    pub fn remove(&mut self, member: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("ZREM", &[member.as_ref()])
    }

    /// A member's score.
    pub fn score(&mut self, member: impl AsRef<[u8]>) -> Result<Option<f64>> {
        self.0.ask("ZSCORE", &[member.as_ref()])
    }

    /// How many members come before this one.
    pub fn rank(&mut self, member: impl AsRef<[u8]>) -> Result<Option<usize>> {
        self.0.ask("ZRANK", &[member.as_ref()])
    }

    /// The members with these ranks, and their scores.
    pub fn range(&mut self, ranks: impl RangeBounds<usize>) -> Result<Vec<(Vec<u8>, f64)>> {
        self.0.ask_range("ZRANGE", ranks, &[b"WITHSCORES"])
    }

    /// As [`SortedSetKey::range`], counting and listing from the highest score.
    pub fn range_from_highest(&mut self, ranks: impl RangeBounds<usize>) -> Result<Vec<(Vec<u8>, f64)>> {
        self.0.ask_range("ZREVRANGE", ranks, &[b"WITHSCORES"])
    }

    /// The lowest `limit` of the members with these scores.
    pub fn range_by_score(
        &mut self,
        scores: impl RangeBounds<f64>,
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, f64)>> {
        self.ask_scores("ZRANGEBYSCORE", scores, &[b"WITHSCORES", b"LIMIT", b"0", &digits(limit)])
    }

    /// Counts the members with these scores.
    pub fn count_by_score(&mut self, scores: impl RangeBounds<f64>) -> Result<usize> {
        self.ask_scores("ZCOUNT", scores, &[])
    }

    /// Removes the members with these scores, and counts them.
    pub fn remove_by_score(&mut self, scores: impl RangeBounds<f64>) -> Result<usize> {
        self.ask_scores("ZREMRANGEBYSCORE", scores, &[])
    }

    fn ask_scores<T: Answer>(
        &mut self,
        command: &str,
        scores: impl RangeBounds<f64>,
        options: &[&[u8]],
    ) -> Result<T> {
        let min = bound_text(scores.start_bound(), f64::NEG_INFINITY);
        let max = bound_text(scores.end_bound(), f64::INFINITY);
        self.0.ask(command, &[&[min.as_slice(), &max], options].concat())
    }

    /// Takes the member with the lowest score.
    pub fn pop_lowest(&mut self) -> Result<Option<(Vec<u8>, f64)>> {
        Ok(self.0.ask::<Vec<_>>("ZPOPMIN", &[b"1"])?.pop())
    }

    /// Takes the member with the highest score.
    pub fn pop_highest(&mut self) -> Result<Option<(Vec<u8>, f64)>> {
        Ok(self.0.ask::<Vec<_>>("ZPOPMAX", &[b"1"])?.pop())
    }

    /// The number of members.
    pub fn len(&mut self) -> Result<usize> {
        self.0.ask("ZCARD", &[])
    }

    /// Whether there is no member, and so no key.
    pub fn is_empty(&mut self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// About `count` members from `cursor` on. One that is there for the whole scan comes at least once.
    pub fn scan(&mut self, cursor: Cursor, count: usize) -> Result<Page<(Vec<u8>, f64)>> {
        self.0.scan_pairs("ZSCAN", cursor, count)
    }
}
