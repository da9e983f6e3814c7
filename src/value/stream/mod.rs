//! Streams: an append-only [`Log`] of entries, and the consumer groups that read it.
//!
//! Times are Unix milliseconds, supplied by the caller. A stream is never packed, and keeps its key
//! when it is empty.

mod chunk;
mod chunks;
mod group;
mod id;
mod log;
mod name;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::Collection;
use crate::raw::{prefetch, prefetch_whole};
pub(crate) use chunk::Entry as StreamEntry;
pub(crate) use group::{Consumer, Delivery, Group};
pub use id::StreamId;
pub(crate) use log::{Log, Threshold};
use name::Name;

/// An append-only log with consumer groups.
#[derive(Clone, Default)]
#[repr(C)]
pub(crate) struct Stream {
    pub(crate) log: Log,
    groups: BTreeMap<Name, Group>,
    /// The sum of [`group_bytes`] over `groups`.
    groups_bytes: usize,
}

impl Stream {
    pub(super) const GROUP_ROUNDS: usize = 3;

    /// The groups in the order of their names.
    pub(crate) fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, group))
    }

    pub(crate) fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name)
    }

    /// Takes one of [`Stream::GROUP_ROUNDS`] steps of loading what a consumer's command reads. Which group it
    /// names is not known, and most streams have one.
    pub(super) fn prefetch_group(&self, round: usize) {
        let Some((name, group)) = self.groups.first_key_value() else { return };
        match round {
            0 => {
                prefetch(name);
                prefetch_whole(group);
            }
            1 => group.prefetch_lists(),
            _ => group.prefetch_owed(),
        }
    }

    /// Adds a group unless the name is taken.
    pub(crate) fn add_group(&mut self, name: &[u8], group: Group) -> bool {
        if self.groups.contains_key(name) {
            return false;
        }
        self.groups_bytes += group_bytes(name, &group);
        self.groups.insert(name.into(), group);
        true
    }

    pub(crate) fn remove_group(&mut self, name: &[u8]) -> Option<Group> {
        let group = self.groups.remove(name)?;
        self.groups_bytes -= group_bytes(name, &group);
        Some(group)
    }

    /// Changes a group, if it exists, with the log at hand.
    pub(crate) fn update_group<R>(
        &mut self,
        name: &[u8],
        change: impl FnOnce(&mut Group, &Log) -> R,
    ) -> Option<R> {
        let group = self.groups.get_mut(name)?;
        self.groups_bytes -= group.heap_bytes();
        let result = change(group, &self.log);
        self.groups_bytes += group.heap_bytes();
        Some(result)
    }

    /// Whether some group has yet to read or acknowledge `id`.
    pub(crate) fn needs(&self, id: StreamId) -> bool {
        self.groups.values().any(|group| id > group.last_delivered || group.pending().contains_key(&id))
    }

    /// The lowest id that some group has yet to read or acknowledge. With no group, that is every id.
    pub(crate) fn first_needed_id(&self) -> StreamId {
        self.groups.values().map(Group::first_needed_id).min().unwrap_or(StreamId::MIN)
    }
}

/// Clients can set a stream's counters, and they must stay within what a command can carry.
fn count_one_more(count: u64) -> u64 {
    count.saturating_add(1).min(i64::MAX as u64)
}

fn group_bytes(name: &[u8], group: &Group) -> usize {
    size_of::<(Name, Group)>() + name.len() + group.heap_bytes()
}

impl Collection for Stream {
    type View<'a> = &'a Stream;

    fn view(&self) -> &Stream {
        self
    }

    fn view_packed(_: &[u8]) -> &Stream {
        unreachable!("a stream is never packed")
    }

    /// A stream is never packed, so the only bytes that can come here are those of a new, empty value.
    fn from_packed(_: Vec<u8>) -> Self {
        Self::default()
    }

    fn packed(&self) -> Option<&[u8]> {
        None
    }

    fn is_spent(&self) -> bool {
        false
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.log.heap_bytes() + self.groups_bytes
    }

    fn encoding(_: &Stream) -> &'static str {
        "stream"
    }
}
