//! Following the pointers that commands are about to, one cache miss at a time.
//!
//! The work goes in rounds. Each reads only what the round before it fetched, so the misses within a round
//! overlap. These are hints: nothing depends on what they find.

use smallvec::SmallVec;

use super::list::Chunks;
use super::sorted_set::Large;
use super::table::{Probe, Table};
use super::{Collection, End, HashView, ListView, Object, SetView, SortedSetView, Stream, hyperloglog};
use crate::raw::{prefetch, prefetch_bytes, prefetch_whole};

/// Enough for the first few elements.
const FRONT_BYTES: usize = 256;
/// Beyond this the processor follows a search by itself.
const SEARCHED_BYTES: usize = 2048;

/// What a command wants of a value.
#[derive(Clone, Copy)]
pub(crate) enum Aim<'a> {
    Unknown,
    Member(&'a [u8], Intent),
    End(End, Intent),
    /// The first member of a sorted set that has at least this score.
    Score(f64, Intent),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    Read,
    Add,
    Remove,
}

impl Aim<'_> {
    /// How much of a packed sequence to fetch besides its end.
    #[inline]
    fn front_bytes(self) -> usize {
        match self {
            Aim::Member(..) | Aim::Score(..) => SEARCHED_BYTES,
            Aim::End(End::Front, _) => FRONT_BYTES,
            Aim::End(End::Back, _) | Aim::Unknown => 0,
        }
    }
}

/// What the object of a large collection points to.
#[derive(Clone, Copy)]
enum Header<'a> {
    List(&'a Chunks),
    Stream(&'a Stream),
    Table(&'a Table),
    SortedSet(&'a Large),
}

type Probes<'a> = SmallVec<[Probe<'a>; 192]>;

/// Objects that are about to be used, each with the aims, never none, of a run of commands.
#[derive(Default)]
pub(crate) struct Trails<'a>(SmallVec<[(&'a Object, &'a [Aim<'a>]); 16]>);

impl<'a> Trails<'a> {
    #[inline]
    pub(crate) fn add(&mut self, object: &'a Object, aims: &'a [Aim<'a>]) {
        self.0.push((object, aims));
    }

    pub(crate) fn follow(&self) {
        self.0.iter().for_each(|&(object, _)| prefetch(object));
        let mut headers = SmallVec::<[_; 16]>::new();
        for &(object, aims) in &self.0 {
            if let Some(header) = enter_object(object, aims)
                && aims.iter().any(|aim| !matches!(aim, Aim::Unknown))
            {
                headers.push((header, aims));
            }
        }
        let (mut probes, mut moved) = (Probes::new(), SmallVec::<[_; 32]>::new());
        for &(header, aims) in &headers {
            let first = probes.len();
            enter_header(header, aims, &mut probes);
            if let (Header::SortedSet(set), Aim::Member(_, Intent::Add | Intent::Remove)) = (header, aims[0])
            {
                probes[first..].iter().for_each(|&probe| moved.push((set, probe)));
            }
        }
        reach_ends(&headers, &mut probes);
        for round in 0..Stream::GROUP_ROUNDS {
            for (header, aims) in &headers {
                if let (Header::Stream(stream), [Aim::End(_, Intent::Remove), ..]) = (header, aims) {
                    stream.prefetch_group(round);
                }
            }
        }
        Probe::follow_all(&mut probes);
        moved.iter().for_each(|&(set, probe)| set.prefetch_place_of(probe));
    }
}

/// Starts loading what an object points to.
#[inline(always)]
fn enter_object<'a>(object: &'a Object, aims: &[Aim]) -> Option<Header<'a>> {
    let front_bytes = aims[0].front_bytes();
    match object {
        Object::Bytes(bytes) => {
            prefetch_bytes(&bytes[..bytes.len().min(FRONT_BYTES)]);
            bytes.last().into_iter().for_each(prefetch);
            for aim in aims {
                if let Aim::Member(element, _) = aim {
                    hyperloglog::prefetch_register(bytes, element);
                }
            }
        }
        Object::Stream(stream) => return Some(Header::Stream(prefetch_whole(stream))),
        Object::List(list) => match list.view() {
            ListView::Small(items) => items.prefetch(front_bytes),
            ListView::Large(chunks) => return Some(Header::List(prefetch_whole(chunks))),
        },
        Object::Hash(hash) => match hash.view() {
            HashView::Small(small) => small.prefetch(front_bytes),
            HashView::Large(fields) => return Some(Header::Table(&prefetch_whole(fields).table)),
        },
        Object::Set(set) => match set.view() {
            SetView::Integers(_) => {}
            SetView::Small(items) => items.prefetch(front_bytes),
            SetView::Large(table) => return Some(Header::Table(prefetch_whole(table))),
        },
        Object::SortedSet(set) => match set.view() {
            SortedSetView::Small(small) => small.0.prefetch(front_bytes),
            SortedSetView::Large(large) => return Some(Header::SortedSet(prefetch_whole(large))),
        },
    }
    None
}

/// Starts loading what a header points to.
#[inline(always)]
fn enter_header<'a>(header: Header<'a>, aims: &[Aim], probes: &mut Probes<'a>) {
    if let Header::Table(table) | Header::SortedSet(Large { table, .. }) = header {
        table.prefetch_pages();
    }
    if let Header::SortedSet(set) = header {
        match aims[0] {
            Aim::End(end, _) => set.prefetch_root(Some(end)),
            Aim::Member(_, Intent::Add | Intent::Remove) | Aim::Score(..) => set.prefetch_root(None),
            Aim::Member(_, Intent::Read) | Aim::Unknown => {}
        }
    }
    for &aim in aims {
        match (header, aim) {
            (Header::List(chunks), Aim::End(end, _)) => chunks.prefetch_chunk(end),
            (Header::Stream(stream), Aim::End(_, Intent::Add)) => stream.log.prefetch_end(),
            (Header::Stream(stream), Aim::End(End::Back, _)) => stream.log.prefetch_newest(),
            (Header::Table(table) | Header::SortedSet(Large { table, .. }), Aim::Member(member, _))
                if table.len() > 0 =>
            {
                probes.push(table.probe_key(member))
            }
            _ => {}
        }
    }
}

/// Starts loading where elements are added or taken. A removal must unlink a record that it has not searched
/// for: the one that it pops, or the last.
#[inline(always)]
fn reach_ends<'a>(headers: &[(Header<'a>, &[Aim])], probes: &mut Probes<'a>) {
    let (mut popped, mut unlinked) = (SmallVec::<[_; 32]>::new(), SmallVec::<[_; 32]>::new());
    let mut cut = SmallVec::<[_; 32]>::new();
    for &(header, aims) in headers {
        let mut removed = 0;
        for &aim in aims {
            match (header, aim) {
                (Header::List(chunks), Aim::End(end, _)) => chunks.outermost(end).prefetch(aim.front_bytes()),
                (Header::SortedSet(set), Aim::End(end, intent)) => {
                    let item = set.prefetch_near(end, removed).filter(|_| intent == Intent::Remove);
                    item.into_iter().for_each(|item| popped.push((&set.table, item)));
                    removed += usize::from(intent == Intent::Remove);
                }
                (Header::SortedSet(set), Aim::Score(score, intent)) => {
                    let leaf = set.prefetch_score(score);
                    cut.extend((intent == Intent::Remove).then_some((&set.table, leaf, score)));
                }
                (Header::Table(table), Aim::Member(_, Intent::Remove)) if removed < table.len() => {
                    removed += 1;
                    unlinked.push((table, table.len() - removed));
                }
                (
                    Header::Table(table) | Header::SortedSet(Large { table, .. }),
                    Aim::Member(_, Intent::Add),
                ) => table.prefetch_room(),
                _ => {}
            }
        }
    }
    for &(table, leaf, score) in &cut {
        let first = leaf.get(leaf.partition_point(|item| { item.score } < score));
        first.into_iter().for_each(|item| popped.push((table, item)));
    }
    popped.iter().for_each(|&(table, item)| unlinked.push((table, item.index as usize)));
    unlinked.iter().for_each(|&(table, position)| table.prefetch_position(position));
    unlinked.iter().for_each(|&(table, position)| probes.push(table.probe_position(position)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeding::seeded;
    use crate::value::{Hash, List, Set, SortedSet};

    /// A hint is given any object with any aims, since the key may hold another type or be another key.
    #[test]
    fn any_aims_can_be_followed_into_any_collection_as_it_grows_and_drains() {
        let (mut rng, names) =
            (seeded(), Vec::from_iter((0..700).map(|number| format!("{number:0number$}"))));
        let mut objects = [
            Object::List(List::default()),
            Object::Hash(Hash::default()),
            Object::Set(Set::default()),
            Object::SortedSet(SortedSet::default()),
            Object::Stream(Box::default()),
            Object::Bytes(Vec::new()),
        ];
        let mut order = Vec::from_iter(names.iter().map(|name| name.as_bytes()));
        for adding in [true, false] {
            for &name in &order {
                objects.iter_mut().for_each(|object| change(object, name, adding, rng.i8(..).into()));
                let aims = Vec::from_iter((0..rng.usize(1..8)).map(|_| {
                    let intent = [Intent::Read, Intent::Add, Intent::Remove][rng.usize(..3)];
                    match rng.u8(..5) {
                        0 => Aim::Unknown,
                        1 => Aim::End(if rng.bool() { End::Front } else { End::Back }, intent),
                        2 => Aim::Score(f64::from(rng.i8(..)) * 1.5, intent),
                        _ => Aim::Member(names[rng.usize(..names.len())].as_bytes(), intent),
                    }
                }));
                let mut trails = Trails::default();
                objects.iter().for_each(|object| trails.add(object, &aims));
                trails.follow();
            }
            assert_eq!(objects.iter().map(Object::members).sum::<usize>(), 3 * 700 * usize::from(adding));
            rng.shuffle(&mut order);
        }
    }

    fn change(object: &mut Object, name: &[u8], adding: bool, score: f64) {
        match (object, adding) {
            (Object::List(list), true) => list.push(End::Back, name),
            (Object::List(list), false) => list.trim(End::Front, 1),
            (Object::Hash(hash), true) => _ = hash.insert(name, b"value", Some(1)),
            (Object::Hash(hash), false) => _ = hash.remove(name),
            (Object::Set(set), true) => _ = set.insert(name),
            (Object::Set(set), false) => _ = set.remove(name),
            (Object::SortedSet(set), true) => _ = set.insert(name, score),
            (Object::SortedSet(set), false) => _ = set.remove(name),
            (Object::Bytes(bytes), _) => *bytes = name.to_vec(),
            (Object::Stream(_), _) => {}
        }
    }
}
