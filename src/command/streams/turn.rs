//! A consumer's turn at its group, which XREADGROUP, XCLAIM and XAUTOCLAIM share.
//!
//! A turn notes what it changes, and is logged as commands whose outcome does not depend on the clock.

use smallvec::SmallVec;

use super::now;
use crate::command::{Call, Outcome};
use crate::keyspace::EventClass;
use crate::value::Stream;
use crate::value::stream::{Delivery, Group, Log, StreamId};

/// A group's name and one of its consumers'.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) group: &'a [u8],
    pub(super) consumer: &'a [u8],
}

pub(super) struct Turn<'a> {
    /// Change its pending list only through the turn.
    pub(super) group: &'a mut Group,
    pub(super) log: &'a Log,
    pub(super) consumer: &'a [u8],
    pub(super) now: u64,
    /// Whether the consumer got an entry that counts as activity.
    active: bool,
    changes: &'a mut Changes,
}

#[derive(Default)]
struct Changes {
    joined: bool,
    assigned: SmallVec<[(StreamId, Delivery); 4]>,
    forgotten: Vec<StreamId>,
    moved_to: Option<(StreamId, Option<u64>)>,
}

impl Turn<'_> {
    /// Makes an entry pending for this consumer.
    pub(super) fn deliver(&mut self, id: StreamId, delivery: Delivery) {
        self.active = true;
        self.repeat(id, delivery);
    }

    /// Delivers an entry that the consumer already has.
    pub(super) fn repeat(&mut self, id: StreamId, delivery: Delivery) {
        self.group.assign(id, self.consumer, delivery);
        self.changes.assigned.push((id, delivery));
    }

    /// Drops a pending id whose entry is gone.
    pub(super) fn forget(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.changes.forgotten.push(id);
        }
    }
}

/// Runs `work` on the stream at `position`, creating the consumer if need be. The caller has checked that the
/// group exists; if it does not, nothing happens.
pub(super) fn take_turn(
    call: &mut Call,
    position: usize,
    member: Member,
    work: impl FnOnce(&mut Turn),
) -> Outcome {
    let (now, consumer, mut changes) = (now(call), member.consumer, Changes::default());
    call.write(position).modify(|stream: &mut Stream, edit| {
        stream.update_group(member.group, |group, log| {
            let before = group.last_delivered;
            changes.joined = group.add_consumer(consumer, now, None);
            let mut turn = Turn { group, log, consumer, now, active: false, changes: &mut changes };
            work(&mut turn);
            let active_at = turn.active.then_some(now);
            if let Some(consumer) = group.consumer_mut(consumer) {
                (consumer.seen_at, consumer.active_at) = (now, active_at.or(consumer.active_at));
            }
            changes.moved_to = Some((group.last_delivered, group.entries_read)).filter(|to| to.0 != before);
        });
        if changes.joined {
            edit.raise(EventClass::Stream.event("xgroup-createconsumer"));
        } else if changes.moved_to.is_some() || !changes.assigned.is_empty() || !changes.forgotten.is_empty()
        {
            edit.quietly();
        }
    })?;
    if call.txn.is_journaled() {
        changes.log(call, call.args[position], member);
    }
    Ok(())
}

impl Changes {
    fn log(&self, call: &mut Call, key: &[u8], Member { group, consumer }: Member) {
        if self.joined {
            call.log(&[b"XGROUP", b"CREATECONSUMER", key, group, consumer]);
        }
        let (mut first, mut second) = (itoa::Buffer::new(), itoa::Buffer::new());
        for run in self.assigned.chunk_by(|a, b| a.1 == b.1) {
            let (at, count) =
                (first.format(run[0].1.at).as_bytes(), second.format(run[0].1.count).as_bytes());
            let options = [b"TIME", at, b"RETRYCOUNT", count, b"FORCE", b"JUSTID"];
            let ids = run.iter().map(|&(id, _)| id);
            log_with_ids(call, &[b"XCLAIM", key, group, consumer, b"0"], ids, &options);
        }
        if !self.forgotten.is_empty() {
            log_with_ids(call, &[b"XACK", key, group], self.forgotten.iter().copied(), &[]);
        }
        if let Some((id, read)) = self.moved_to {
            let read = read.map_or("-1", |read| first.format(read)).as_bytes();
            call.log(&[b"XGROUP", b"SETID", key, group, &id.text(), b"ENTRIESREAD", read]);
        }
    }
}

/// Logs a command that has a list of ids in its middle.
pub(super) fn log_with_ids(
    call: &mut Call,
    head: &[&[u8]],
    ids: impl Iterator<Item = StreamId>,
    tail: &[&[u8]],
) {
    let ids: SmallVec<[_; 4]> = ids.map(StreamId::text).collect();
    let args = head.iter().copied().chain(ids.iter().map(|id| &id[..])).chain(tail.iter().copied());
    call.log(&args.collect::<SmallVec<[_; 16]>>());
}
