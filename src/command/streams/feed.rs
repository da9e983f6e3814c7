//! Trimming the expiry feed as its entries are acknowledged.

use super::ids::Ids;
use super::turn::log_with_ids;
use crate::command::{Call, Outcome};
use crate::keyspace::EventClass;
use crate::value::Stream;
use crate::value::stream::{StreamId, Threshold};

/// If the key at `position` is the feed, removes what no group needs any more: the front of the stream, and
/// those of `acknowledged` that lie behind an entry that is still needed. The command must have been logged.
#[inline]
pub(super) fn trim(call: &mut Call, position: usize, acknowledged: &[StreamId]) -> Outcome {
    let key = call.args[position];
    if !call.txn.is_feed(key) {
        return Ok(());
    }
    let (trimmed_to, deleted) = call.write(position).modify(|stream: &mut Stream, edit| {
        let trimmed = stream.log.trim(Threshold::MinId(stream.first_needed_id())) > 0;
        let trimmed_to = trimmed.then_some(stream.log.len());
        let ids = acknowledged.iter().copied();
        let deleted: Ids = ids.filter(|&id| !stream.needs(id) && stream.log.remove(id)).collect();
        if trimmed || !deleted.is_empty() {
            edit.raise(EventClass::Stream.event("xtrim"));
        }
        (trimmed_to, deleted)
    })?;
    if let Some(len) = trimmed_to {
        call.log(&[b"XTRIM", key, b"MAXLEN", itoa::Buffer::new().format(len).as_bytes()]);
    }
    if !deleted.is_empty() && call.txn.is_journaled() {
        log_with_ids(call, &[b"XDEL", key], deleted.into_iter(), &[]);
    }
    Ok(())
}
