//! Following the pointers that a command is about to, one cache miss at a time.
//!
//! A step reads only what the step before it fetched, so the misses of many trails overlap when they take
//! their steps in turn. These are hints: nothing depends on what they find.

use super::table::Search;
use super::{Collection, End, HashView, List, Object, SetView, SortedSetView, hyperloglog};
use crate::raw::{prefetch, prefetch_address, prefetch_bytes};

/// Enough for the first few elements.
const FRONT_BYTES: usize = 256;
/// Beyond this the processor follows a search by itself.
const SEARCHED_BYTES: usize = 2048;

/// What a command wants of a value.
#[derive(Clone, Copy)]
pub(crate) enum Aim<'a> {
    Unknown,
    Member(&'a [u8]),
    /// The element with this many others between it and an end.
    End(End, usize),
}

#[derive(Clone, Copy)]
enum Step {
    Object,
    /// What the object of a large collection points to.
    Header,
    Chunks,
    Search(Search),
}

#[derive(Clone, Copy)]
pub(crate) struct Trail<'a> {
    object: &'a Object,
    aim: Aim<'a>,
    next: Step,
    /// Another trail searches the same object.
    is_repeat: bool,
}

impl<'a> Trail<'a> {
    #[inline]
    pub(crate) fn begin(object: &'a Object, aim: Aim<'a>) -> Self {
        prefetch(object);
        Trail { object, aim, next: Step::Object, is_repeat: false }
    }

    /// A further trail into the same object, unless it would fetch nothing new.
    #[inline]
    pub(crate) fn again(&self, aim: Aim<'a>) -> Option<Self> {
        let is_new = match (self.aim, aim) {
            (_, Aim::Unknown) => false,
            (Aim::End(earlier, _), Aim::End(end, _)) => {
                earlier != end || matches!(self.object, Object::SortedSet(_))
            }
            _ => true,
        };
        let is_repeat = matches!((self.aim, aim), (Aim::Member(_), Aim::Member(_)));
        is_new.then_some(Trail { aim, is_repeat, ..*self })
    }

    /// Takes a step along each in turn, until all have ended.
    pub(crate) fn follow_all(mut trails: &mut [Trail]) {
        while !trails.is_empty() {
            let mut unfinished = 0;
            for index in 0..trails.len() {
                let goes_on = trails[index].advance();
                if unfinished < index {
                    trails[unfinished] = trails[index];
                }
                unfinished += usize::from(goes_on);
            }
            trails = &mut trails[..unfinished];
        }
    }

    /// Returns whether there is a further step.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        let next = match self.next {
            Step::Object => self.leave_object(),
            Step::Header => self.leave_header(),
            Step::Chunks => self.enter_chunks(),
            Step::Search(search) => self.search(search).map(Step::Search),
        };
        next.map(|next| self.next = next).is_some()
    }

    /// How much of a packed sequence to fetch beyond its end.
    #[inline]
    fn front_bytes(&self) -> usize {
        match self.aim {
            _ if self.is_repeat => 0,
            Aim::Member(_) => SEARCHED_BYTES,
            Aim::End(End::Front, _) => FRONT_BYTES,
            Aim::End(End::Back, _) | Aim::Unknown => 0,
        }
    }

    #[inline]
    fn leave_object(&self) -> Option<Step> {
        let front_bytes = self.front_bytes();
        match self.object {
            Object::Bytes(bytes) => {
                prefetch_bytes(&bytes[..bytes.len().min(FRONT_BYTES)]);
                bytes.last().into_iter().for_each(prefetch);
                if let Aim::Member(element) = self.aim {
                    hyperloglog::prefetch_register(bytes, element);
                }
            }
            Object::List(List::Small(packed)) => packed.items().prefetch(front_bytes),
            Object::List(List::Large(chunks)) => return header(&**chunks),
            Object::Stream(stream) => return header(&stream.log),
            Object::Hash(hash) => match hash.view() {
                HashView::Small(small) => small.prefetch(front_bytes),
                HashView::Large(fields) => return header(fields),
            },
            Object::Set(set) => match set.view() {
                SetView::Integers(_) => {}
                SetView::Small(items) => items.prefetch(front_bytes),
                SetView::Large(table) => return header(table),
            },
            Object::SortedSet(set) => match set.view() {
                SortedSetView::Small(small) => small.0.prefetch(front_bytes),
                SortedSetView::Large(large) => return header(large),
            },
        }
        None
    }

    #[inline]
    fn leave_header(&self) -> Option<Step> {
        let search = match (self.object, self.aim) {
            (Object::List(List::Large(chunks)), Aim::End(end, _)) => {
                chunks.prefetch_chunk(end);
                return Some(Step::Chunks);
            }
            (Object::Stream(stream), Aim::End(..)) => {
                stream.log.prefetch_end();
                None
            }
            (Object::Hash(hash), Aim::Member(name)) => hash.table()?.begin_search(name),
            (Object::Set(set), Aim::Member(member)) => set.table()?.begin_search(member),
            (Object::SortedSet(set), Aim::Member(member)) => set.large()?.table.begin_search(member),
            (Object::SortedSet(set), Aim::End(end, depth)) => set.large()?.begin_pop(end, depth),
            _ => None,
        };
        search.map(Step::Search)
    }

    fn enter_chunks(&self) -> Option<Step> {
        if let (Object::List(List::Large(chunks)), Aim::End(end, _)) = (self.object, self.aim) {
            chunks.outermost(end).prefetch(self.front_bytes());
        }
        None
    }

    #[inline]
    fn search(&self, search: Search) -> Option<Search> {
        match self.object {
            Object::Hash(hash) => hash.table()?.continue_search(search),
            Object::Set(set) => set.table()?.continue_search(search),
            Object::SortedSet(set) => set.large()?.table.continue_search(search),
            _ => None,
        }
    }
}

#[inline]
fn header<T>(header: &T) -> Option<Step> {
    let start = std::ptr::from_ref(header).addr();
    (0..size_of::<T>()).step_by(64).chain([size_of::<T>() - 1]).for_each(|at| prefetch_address(start + at));
    Some(Step::Header)
}
