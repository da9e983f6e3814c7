//! Unions, intersections and differences. A plain set counts as a sorted set whose scores are all 1.

use std::collections::{HashMap, HashSet};

use super::{Layout, Side, event};
use crate::command::args::counting_limit;
use crate::command::{Args, Call, Outcome, Refusal, integer, is};
use crate::keyspace::OwnedValue;
use crate::resp::Reply;
use crate::text::parse_f64;
use crate::value::{Element, Kind, Member, Set, SetView, SortedSet, SortedSetView};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Union,
    Intersection,
    Difference,
}

type Scored<'a> = (Element<'a>, f64);

#[derive(Clone, Copy)]
enum Members<'a> {
    Sorted(SortedSetView<'a>),
    Plain(SetView<'a>),
}

impl<'a> Members<'a> {
    fn of(value: &'a Option<OwnedValue>) -> Outcome<Self> {
        Ok(match value {
            Some(value) if value.kind() == Kind::Set => Members::Plain(value.collection::<Set>()?),
            Some(value) => Members::Sorted(value.collection::<SortedSet>()?),
            None => Members::Sorted(SortedSetView::default()),
        })
    }
}

/// Among more sources than this, asking each about a member costs more than gathering their members.
const FEW_SOURCES: usize = 4;

/// A small value is read by copying it, so among many a key that is named again points to an earlier mention.
enum Operand {
    First(Option<OwnedValue>),
    Again(usize),
}

struct Source<'a> {
    members: Members<'a>,
    weight: f64,
}

impl Source<'_> {
    fn len(&self) -> usize {
        match self.members {
            Members::Sorted(set) => set.len(),
            Members::Plain(set) => set.len(),
        }
    }

    /// Weighted, and so perhaps NaN.
    fn score(&self, member: Member) -> Option<f64> {
        match self.members {
            Members::Sorted(set) => set.score_of(member).map(|score| score * self.weight),
            Members::Plain(set) => set.has(member).then_some(self.weight),
        }
    }

    /// With weighted scores.
    fn iter(&self) -> Box<dyn Iterator<Item = (Member<'_>, f64)> + '_> {
        let weighted = |(member, score)| (member, nan_as_zero(score * self.weight));
        match self.members {
            Members::Sorted(set) => Box::new(set.members().map(weighted)),
            Members::Plain(set) => Box::new(set.members().map(|member| (member, self.weight))),
        }
    }
}

fn spelled((member, score): (Member, f64)) -> Scored {
    (member.text(), score)
}

fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

type Aggregate = fn(f64, f64) -> f64;

const SUM: Aggregate = |total, score| nan_as_zero(total + score);
const AGGREGATES: [(&str, Aggregate); 3] = [("sum", SUM), ("min", f64::min), ("max", f64::max)];

/// The values of the keys that are counted at `position`, and the arguments after them.
fn read_values<'a>(call: &mut Call<'a, '_>, position: usize) -> Outcome<(Vec<Operand>, Args<'a>)> {
    let count = integer(call.args[position])?;
    if count < 1 {
        let name = call.spec.name;
        return Err(Refusal::err(format_args!("at least 1 input key is needed for '{name}' command")));
    }
    let keys = position + 1..(position + 1).saturating_add(count as usize);
    let options = Args(call.args.get(keys.end..).ok_or(Refusal::SYNTAX)?);
    let mut mentions = HashMap::new();
    let operands = keys.enumerate().map(|(index, key)| {
        let first =
            if index < FEW_SOURCES { index } else { *mentions.entry(call.args[key]).or_insert(index) };
        let entry = call.read(key);
        if first < index {
            Operand::Again(first)
        } else {
            Operand::First(entry.map(|entry| entry.to_owned()))
        }
    });
    Ok((operands.collect(), options))
}

/// An operation with its sources and options.
struct Recipe<'a> {
    operation: Operation,
    sources: Vec<Source<'a>>,
    aggregate: Aggregate,
}

impl<'a> Recipe<'a> {
    fn new(operation: Operation, operands: &'a [Operand]) -> Outcome<Self> {
        let mut sources: Vec<Source> = Vec::with_capacity(operands.len());
        for operand in operands {
            let members = match operand {
                Operand::First(value) => Members::of(value)?,
                Operand::Again(first) => sources[*first].members,
            };
            sources.push(Source { members, weight: 1.0 });
        }
        Ok(Recipe { operation, sources, aggregate: SUM })
    }

    /// Reads WEIGHTS or AGGREGATE, and refuses any other option.
    fn take_option(&mut self, option: &[u8], args: &mut Args) -> Outcome {
        if self.operation == Operation::Difference {
            return Err(Refusal::SYNTAX);
        }
        if is(option, "weights") && args.0.len() >= self.sources.len() {
            for (source, weight) in self.sources.iter_mut().zip(args) {
                source.weight = parse_f64(weight).ok_or(Refusal::new("ERR weight value is not a float"))?;
            }
            return Ok(());
        }
        let name = args.next().filter(|_| is(option, "aggregate")).ok_or(Refusal::SYNTAX)?;
        (_, self.aggregate) = *AGGREGATES.iter().find(|(known, _)| is(name, known)).ok_or(Refusal::SYNTAX)?;
        Ok(())
    }

    /// The result in order.
    fn evaluate(&mut self) -> Vec<Scored<'_>> {
        let mut result = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().map(spelled).collect(),
            Operation::Difference => self.difference(),
        };
        result.sort_unstable_by(|left, right| {
            left.1.partial_cmp(&right.1).expect("no score is NaN").then_with(|| left.0[..].cmp(&right.0))
        });
        result
    }

    fn union(&mut self) -> Vec<Scored<'_>> {
        // Valkey adds in this order, and the order decides how a sum rounds.
        self.sources.sort_by_key(Source::len);
        if self.sources.len() <= FEW_SOURCES {
            return self.union_of_few();
        }
        let mut totals = HashMap::with_capacity(self.sources.last().map_or(0, Source::len));
        for (member, score) in self.sources.iter().flat_map(Source::iter) {
            totals
                .entry(member.text())
                .and_modify(|total| *total = (self.aggregate)(*total, score))
                .or_insert(score);
        }
        totals.into_iter().collect()
    }

    /// Each member is taken from the first source that has it.
    fn union_of_few(&self) -> Vec<Scored<'_>> {
        let mut totals = Vec::with_capacity(self.sources.iter().map(Source::len).sum());
        for (index, source) in self.sources.iter().enumerate() {
            let (earlier, later) = (&self.sources[..index], &self.sources[index + 1..]);
            for (member, score) in source.iter() {
                if earlier.iter().all(|other| other.score(member).is_none()) {
                    let scores = later.iter().filter_map(|other| other.score(member)).map(nan_as_zero);
                    totals.push((member.text(), scores.fold(score, self.aggregate)));
                }
            }
        }
        totals
    }

    fn intersection(&mut self) -> impl Iterator<Item = (Member<'_>, f64)> {
        self.sources.sort_by_key(Source::len);
        let (smallest, others, aggregate) = (&self.sources[0], &self.sources[1..], self.aggregate);
        smallest.iter().filter_map(move |(member, score)| {
            let total =
                others.iter().try_fold(score, |total, other| Some(aggregate(total, other.score(member)?)));
            Some((member, total?))
        })
    }

    fn difference(&self) -> Vec<Scored<'_>> {
        let (first, others) = (&self.sources[0], &self.sources[1..]);
        // Asking every other set about every member is the slower way when they are many and small.
        if first.len().saturating_mul(others.len()) <= 2 * others.iter().map(Source::len).sum::<usize>() {
            let is_alone = |member| others.iter().all(|other| other.score(member).is_none());
            return first.iter().filter(|&(member, _)| is_alone(member)).map(spelled).collect();
        }
        let unwanted: HashSet<_> =
            others.iter().flat_map(Source::iter).map(|(member, _)| member.text()).collect();
        first.iter().map(spelled).filter(|(member, _)| !unwanted.contains(member)).collect()
    }
}

pub(super) fn combine(call: &mut Call, reply: &mut Reply, operation: Operation) -> Outcome {
    let (values, mut args) = read_values(call, 1)?;
    let (mut recipe, mut with_scores) = (Recipe::new(operation, &values)?, false);
    while let Some(option) = args.next() {
        if is(option, "withscores") {
            with_scores = true;
        } else {
            recipe.take_option(option, &mut args)?;
        }
    }
    Layout::of(reply, with_scores).write(reply, recipe.evaluate().into_iter(), Side::Low);
    Ok(())
}

pub(super) fn combine_and_store(call: &mut Call, reply: &mut Reply, operation: Operation) -> Outcome {
    // The sources are let go before the write, so that one that is replaced is freed in the background.
    let result = {
        let (values, mut args) = read_values(call, 2)?;
        let mut recipe = Recipe::new(operation, &values)?;
        while let Some(option) = args.next() {
            recipe.take_option(option, &mut args)?;
        }
        let members = recipe.evaluate();
        Refusal::unless_members_fit(members.len())?;
        SortedSet::of(members.iter().map(|(member, score)| (&member[..], *score)))
    };
    reply.count(result.len());
    let stored = event(call.spec.name);
    call.write(1).put_collection(result, stored);
    Ok(())
}

pub(super) fn zintercard(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (values, options) = read_values(call, 1)?;
    let mut recipe = Recipe::new(Operation::Intersection, &values)?;
    reply.count(recipe.intersection().take(counting_limit(options)?).count());
    Ok(())
}
