//! Reading, counting, storing and removing the members between two positions, scores or names.

use std::ops::{Bound, Range};

use super::{Layout, Side, event};
use crate::command::{Args, Call, Outcome, Refusal, integer, is};
use crate::resp::Reply;
use crate::text::{clamp_range, parse_f64_saturating};
use crate::value::{Collection, SortedSet, SortedSetView};

/// What the two ends of a range are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum By {
    Rank,
    Score,
    Member,
}

enum Span<'a> {
    /// Counted from this side.
    Ranks(i64, i64, Side),
    Scores(Bound<f64>, Bound<f64>),
    Members(Bound<&'a [u8]>, Bound<&'a [u8]>),
    /// It starts at `+` or ends at `-`.
    Nothing,
}

impl<'a> Span<'a> {
    /// The two arguments from `position` on. From the high side, scores and names come highest first.
    fn parse(args: &[&'a [u8]], position: usize, by: By, from: Side) -> Outcome<Self> {
        let (first, last) = (args[position], args[position + 1]);
        let (min, max) = if from == Side::Low { (first, last) } else { (last, first) };
        Ok(match by {
            By::Rank => Span::Ranks(integer(first)?, integer(last)?, from),
            By::Score => Span::Scores(score_bound(min)?, score_bound(max)?),
            By::Member => match (member_bound(min)?, member_bound(max)?) {
                _ if min == b"+" || max == b"-" => Span::Nothing,
                (min, max) => Span::Members(min, max),
            },
        })
    }

    fn ranks_in(&self, set: SortedSetView) -> Range<usize> {
        match *self {
            Span::Ranks(first, last, from) => part(0..set.len(), clamp_range(first, last, set.len()), from),
            Span::Scores(min, max) => set.ranks_by_score(min, max),
            Span::Members(min, max) => set.ranks_by_member(min, max),
            Span::Nothing => 0..0,
        }
    }
}

fn score_bound(arg: &[u8]) -> Outcome<Bound<f64>> {
    let score = |text: &[u8]| if text.is_empty() { Some(0.0) } else { parse_f64_saturating(text) };
    let bound = match arg {
        [b'(', text @ ..] => score(text).map(Bound::Excluded),
        text => score(text).map(Bound::Included),
    };
    bound.ok_or(Refusal::new("ERR min or max is not a float"))
}

fn member_bound(arg: &[u8]) -> Outcome<Bound<&[u8]>> {
    match arg {
        b"-" | b"+" => Ok(Bound::Unbounded),
        [b'[', member @ ..] => Ok(Bound::Included(member)),
        [b'(', member @ ..] => Ok(Bound::Excluded(member)),
        _ => Err(Refusal::new("ERR min or max not valid string range item")),
    }
}

/// Those of `ranks` whose distances from one side are in `window`.
pub(super) fn part(ranks: Range<usize>, window: Range<usize>, from: Side) -> Range<usize> {
    let (near, far) = (window.start.min(ranks.len()), window.end.min(ranks.len()));
    match from {
        Side::Low => ranks.start + near..ranks.start + far,
        Side::High => ranks.end - far..ranks.end - near,
    }
}

/// The arguments of ZRANGE and its relatives.
struct Query<'a> {
    span: Span<'a>,
    from: Side,
    /// What LIMIT keeps.
    window: Range<usize>,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `source` is the position of the key. `fixed` is what the command's name already says.
    fn parse(args: &'a [&'a [u8]], source: usize, fixed: Option<(By, Side)>) -> Outcome<Self> {
        let (mut by, mut from) = fixed.unzip();
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        let mut options = Args(&args[source + 3..]);
        while let Some(option) = options.next() {
            match option {
                _ if is(option, "withscores") && source == 1 => with_scores = true,
                _ if is(option, "limit") && options.0.len() >= 2 => {
                    (offset, count) = (integer(options.value()?)?, integer(options.value()?)?);
                }
                _ if is(option, "rev") && from.is_none() => from = Some(Side::High),
                _ if is(option, "byscore") && by.is_none() => by = Some(By::Score),
                _ if is(option, "bylex") && by.is_none() => by = Some(By::Member),
                _ => return Err(Refusal::SYNTAX),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(Side::Low));
        if by == By::Rank && count != -1 {
            return Err(Refusal::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Member && with_scores {
            return Err(Refusal::new("ERR syntax error, WITHSCORES not supported in combination with BYLEX"));
        }
        // A negative offset skips everything, and a negative count keeps everything.
        let [offset, count] = [offset, count].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        let window = if by == By::Rank { 0..usize::MAX } else { offset..offset.saturating_add(count) };
        Ok(Query { span: Span::parse(args, source + 1, by, from)?, from, window, with_scores })
    }

    fn ranks_in(&self, set: SortedSetView) -> Range<usize> {
        part(self.span.ranks_in(set), self.window.clone(), self.from)
    }
}

pub(super) fn range(call: &mut Call, reply: &mut Reply, fixed: Option<(By, Side)>) -> Outcome {
    let query = Query::parse(call.args, 1, fixed)?;
    let set = call.read_or_empty::<SortedSet>(1)?;
    Layout::of(reply, query.with_scores).write(reply, set.range(query.ranks_in(set)), query.from);
    Ok(())
}

pub(super) fn zrangestore(call: &mut Call, reply: &mut Reply) -> Outcome {
    let query = Query::parse(call.args, 2, None)?;
    let source = call.read_or_empty::<SortedSet>(2)?;
    let chosen = SortedSet::of(source.range(query.ranks_in(source)));
    reply.count(chosen.len());
    call.write(1).put_collection(chosen, event("zrangestore"));
    Ok(())
}

pub(super) fn count(call: &mut Call, reply: &mut Reply, by: By) -> Outcome {
    let span = Span::parse(call.args, 2, by, Side::Low)?;
    reply.count(call.read_collection::<SortedSet>(1)?.map_or(0, |set| span.ranks_in(set).len()));
    Ok(())
}

pub(super) fn remove_range(call: &mut Call, reply: &mut Reply, by: By) -> Outcome {
    let (span, removal) = (Span::parse(call.args, 2, by, Side::Low)?, event(call.spec.name));
    call.write(1).modify(|set: &mut SortedSet, edit| {
        let ranks = span.ranks_in(set.view());
        reply.count(ranks.len());
        if !ranks.is_empty() {
            set.remove_range(ranks);
            edit.raise(removal);
        }
    })?;
    Ok(())
}
