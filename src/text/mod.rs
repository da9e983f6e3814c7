//! Numbers, indexes and patterns, read and written as Redis clients expect them.

mod decimal;
mod glob;
mod number;
mod range;
mod subsequence;
mod words;

pub(crate) use decimal::{DecimalError, add_decimal, parse_seconds};
#[cfg(feature = "server")]
pub(crate) use glob::glob_matches_ignore_case;
pub(crate) use glob::{MAX_COMPLEX_PATTERN_BYTES, glob_is_affordable, glob_matches};
pub(crate) use number::{parse_f64, parse_f64_saturating, parse_i64, parse_u64, push_f64};
pub(crate) use range::clamp_range;
pub(crate) use subsequence::{CommonRun, MAX_TABLE_BYTES, common_runs};
#[cfg(feature = "server")]
pub(crate) use words::push_quoted;
pub(crate) use words::split_words;
