//! SORT and SORT_RO. A pattern with a `*` reaches keys that are not named, and only then do they run
//! exclusively.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Args, Call, Keys, Outcome, Positions, Refusal, integer, is};
use crate::keyspace::{EventClass, OwnedValue};
use crate::resp::Reply;
use crate::text::parse_f64;
use crate::value::{Collection, Element, End, Hash, Kind, List, Set, SortedSet};

/// The source, and the destination of the last STORE.
pub(super) const KEYS: Keys = Keys::Custom(|args| {
    let store = Options::parse(args, true).ok().and_then(|options| options.store);
    let (start, end) = store.map_or((0, 0), |position| (position, position + 1));
    Positions { extra: Some(1), start, end, step: 1 }
});

/// How many elements one logged RPUSH carries.
const LOGGED_BATCH: usize = 512;

#[derive(Default)]
struct Options<'a> {
    by: Option<&'a [u8]>,
    /// A BY pattern had no `*`.
    unsorted: bool,
    gets: Vec<&'a [u8]>,
    limit: Option<(i64, i64)>,
    descending: bool,
    alphabetic: bool,
    /// The position of the destination.
    store: Option<usize>,
}

impl<'a> Options<'a> {
    fn parse(all: &'a [&'a [u8]], may_store: bool) -> Outcome<Self> {
        let (mut options, mut args) = (Options::default(), Args(all.get(2..).unwrap_or_default()));
        while let Some(option) = args.next() {
            match option {
                _ if is(option, "asc") => options.descending = false,
                _ if is(option, "desc") => options.descending = true,
                _ if is(option, "alpha") => options.alphabetic = true,
                _ if is(option, "get") => options.gets.push(args.value()?),
                _ if is(option, "by") => {
                    options.unsorted |= !options.by.insert(args.value()?).contains(&b'*')
                }
                _ if is(option, "limit") => {
                    let (offset, count) = (args.value()?, args.value()?);
                    options.limit = Some((integer(offset)?, integer(count)?));
                }
                _ if is(option, "store") && may_store => {
                    args.value()?;
                    options.store = Some(all.len() - args.0.len() - 1);
                }
                _ => return Err(Refusal::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The positions that LIMIT keeps among `len`.
    fn window(&self, len: usize) -> Range<usize> {
        let (offset, count) = self.limit.unwrap_or((0, -1));
        let start = offset.clamp(0, len as i64) as usize;
        start..usize::try_from(count).map_or(len, |count| len.min(start.saturating_add(count)))
    }

    /// Like [`Options::window`], for a source whose own order stands and is reversed afterwards.
    fn stored_window(&self, len: usize) -> Range<usize> {
        match self.window(len) {
            _ if !self.unsorted => 0..len,
            window if self.descending => len - window.end..len - window.start,
            window => window,
        }
    }
}

/// What a pattern stands for: the element itself (`#`), a string (`name:*`) or a field (`name:*->field`).
fn look_up(call: &mut Call, pattern: &[u8], element: &[u8]) -> Option<Vec<u8>> {
    if pattern == b"#" {
        return Some(element.to_vec());
    }
    let star = memchr::memchr(b'*', pattern)?;
    let (before, after) = (&pattern[..star], &pattern[star + 1..]);
    let arrow = memchr::memmem::find(after, b"->").filter(|arrow| arrow + 2 < after.len());
    let name = [before, element, &after[..arrow.unwrap_or(after.len())]].concat();
    let (key, now) = (call.txn.engine().key(&name), call.txn.now());
    let entry = call.txn.read(call.db, key)?;
    match arrow {
        None => entry.string().ok().map(<[u8]>::to_vec),
        Some(arrow) => {
            Some(entry.collection::<Hash>().ok()?.live(now).get(&after[arrow + 2..])?.value().to_vec())
        }
    }
}

/// What BY and GET may still fetch. One long value may be reached from every element, by every pattern.
struct Allowance(usize);

impl Allowance {
    fn fetch(&mut self, call: &mut Call, pattern: &[u8], element: &[u8]) -> Outcome<Option<Vec<u8>>> {
        const BYTES_PER_LOOKUP: usize = 16;
        const SPENT: Refusal = Refusal::new("ERR the values that BY and GET fetch exceed max-reply-size");
        let found = look_up(call, pattern, element);
        self.0 = self.0.checked_sub(BYTES_PER_LOOKUP + found.as_ref().map_or(0, Vec::len)).ok_or(SPENT)?;
        Ok(found)
    }
}

fn numeric_weight(element: &[u8], found: Option<Option<Vec<u8>>>) -> Outcome<f64> {
    let number = match found {
        None => parse_f64(element),
        Some(Some(text)) => parse_f64(&text),
        Some(None) => Some(0.0),
    };
    number.ok_or(Refusal::new("ERR One or more scores can't be converted into double"))
}

/// The elements within LIMIT, by their weights and then by themselves.
fn by_weight<'a, W: PartialOrd>(
    options: &Options,
    elements: &[Element<'a>],
    mut weigh: impl FnMut(&[u8]) -> Outcome<W>,
) -> Outcome<Vec<Element<'a>>> {
    let (window, mut weighed) = (options.window(elements.len()), Vec::with_capacity(elements.len()));
    for element in elements {
        weighed.push((weigh(element)?, element));
    }
    let compare = |left: &(W, &Element), right: &(W, &Element)| {
        let order =
            left.0.partial_cmp(&right.0).unwrap_or(Ordering::Equal).then_with(|| left.1[..].cmp(right.1));
        if options.descending { order.reverse() } else { order }
    };
    if window.end < weighed.len() {
        weighed.select_nth_unstable_by(window.end, compare);
        weighed.truncate(window.end);
    }
    weighed.sort_unstable_by(compare);
    Ok(weighed.into_iter().skip(window.start).map(|(_, element)| *element).collect())
}

/// The elements within LIMIT, in order.
fn arrange<'a>(
    call: &mut Call,
    options: &Options,
    allowance: &mut Allowance,
    mut elements: Vec<Element<'a>>,
) -> Outcome<Vec<Element<'a>>> {
    if options.unsorted {
        if options.descending {
            elements.reverse();
        }
        return Ok(elements);
    }
    let mut fetch =
        |element: &[u8]| options.by.map(|pattern| allowance.fetch(call, pattern, element)).transpose();
    if options.alphabetic {
        by_weight(options, &elements, |element| Ok(fetch(element)?.flatten()))
    } else {
        by_weight(options, &elements, |element| numeric_weight(element, fetch(element)?))
    }
}

/// Passes each item of the result to `emit`, which hears of a GET that finds nothing as `None`.
fn produce(
    call: &mut Call,
    options: &mut Options,
    mut allowance: Allowance,
    mut emit: impl FnMut(Option<&[u8]>),
) -> Outcome {
    let source = call.read(1).map(|entry| entry.to_owned());
    let source = source.unwrap_or_else(|| OwnedValue::from_collection(List::default()));
    let elements = match source.kind() {
        Kind::Set => {
            let set = source.collection::<Set>()?;
            // A set has no order of its own, so what is stored of it is always sorted.
            if options.unsorted && options.store.is_some() {
                (options.unsorted, options.alphabetic, options.by) = (false, true, None);
            }
            options.descending &= !options.unsorted;
            options.stored_window(set.len()).map(|position| set.at(position)).collect()
        }
        Kind::SortedSet => {
            let sorted_set = source.collection::<SortedSet>()?;
            let members = sorted_set.range(options.stored_window(sorted_set.len()));
            members.map(|(member, _)| Element::Borrowed(member)).collect()
        }
        _ => {
            let list = source.collection::<List>()?;
            list.range(options.stored_window(list.len())).collect()
        }
    };
    for element in arrange(call, options, &mut allowance, elements)? {
        if options.gets.is_empty() {
            emit(Some(&element));
        }
        for pattern in &options.gets {
            emit(allowance.fetch(call, pattern, &element)?.as_deref());
        }
    }
    Ok(())
}

pub(super) fn sort(call: &mut Call, reply: &mut Reply, may_store: bool) -> Outcome {
    let (mut options, allowance) = (Options::parse(call.args, may_store)?, Allowance(reply.room()));
    if let Some(destination) = options.store {
        let mut list = List::default();
        produce(call, &mut options, allowance, |item| list.push(End::Back, item.unwrap_or_default()))?;
        reply.count(list.len());
        store(call, destination, list);
    } else {
        let (start, mut items) = (reply.mark(), 0);
        produce(call, &mut options, allowance, |item| {
            reply.bulk_or_null(item);
            items += 1;
        })?;
        reply.insert(start, |reply| reply.array(items));
    }
    Ok(())
}

/// The list itself is logged, since the keys and fields that the patterns reached may be dead at replay.
fn store(call: &mut Call, destination: usize, list: List) {
    let logged = (call.txn.is_journaled() && list.len() > 0).then(|| list.clone());
    call.write(destination).put_collection(list, EventClass::List.event("sortstore"));
    let (Some(list), key) = (logged, call.args[destination]) else { return };
    call.log(&[b"DEL", key]);
    for start in (0..list.len()).step_by(LOGGED_BATCH) {
        let batch: Vec<_> = list.view().range(start..list.len().min(start + LOGGED_BATCH)).collect();
        call.log(&Vec::from_iter(
            [b"RPUSH", key].into_iter().chain(batch.iter().map(|element| &element[..])),
        ));
    }
}
