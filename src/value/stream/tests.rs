//! The stream against naive models.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::seeding::seeded;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

fn owned(entry: StreamEntry) -> (StreamId, Fields) {
    (entry.id, entry.fields().map(|(name, value)| (name.to_vec(), value.to_vec())).collect())
}

fn append(log: &mut Log, id: StreamId, fields: &Fields) -> bool {
    log.append(id, fields.iter().map(|(name, value)| (&name[..], &value[..])))
}

/// A stream of the entries 1-0 to `len`-0.
fn numbered(len: u64) -> Stream {
    let mut stream = Stream::default();
    for ms in 1..=len {
        assert!(append(&mut stream.log, StreamId::new(ms, 0), &vec![(b"n".to_vec(), b"v".to_vec())]));
    }
    stream
}

fn random_fields(rng: &mut Rng) -> Fields {
    let count = if rng.u8(..4) == 0 { rng.u8(..4) } else { 2 };
    let field = |index| {
        let len = if rng.u16(..300) == 0 { rng.usize(..70_000) } else { rng.usize(..20) };
        (vec![index + u8::from(rng.u8(..8) == 0)], vec![rng.u8(..); len])
    };
    (0..count).map(field).collect()
}

fn random_id(rng: &mut Rng, log: &Log) -> StreamId {
    StreamId::new(rng.u64(log.first_id().ms.saturating_sub(2)..log.last_id().ms + 3), rng.u64(..3))
}

fn change_log(rng: &mut Rng, log: &mut Log, model: &mut BTreeMap<StreamId, Fields>) {
    let id = random_id(rng, log);
    let before = model.len();
    match rng.u16(..400) {
        0 => {
            let keep = rng.usize(..before + 2);
            assert_eq!(log.trim(Threshold::MaxLen(keep)), before.saturating_sub(keep));
            while model.len() > keep {
                model.pop_first();
            }
        }
        1 => {
            *model = model.split_off(&id);
            assert_eq!(log.trim(Threshold::MinId(id)), before - model.len());
        }
        2 => {
            let limit = rng.usize(..300);
            let removed = log.trim_chunks(Threshold::MinId(id), limit);
            assert!(removed <= limit);
            (0..removed).for_each(|_| assert!(model.pop_first().unwrap().0 < id));
        }
        3..8 => {
            // Lowers the last id beneath a removed entry whose bytes are still there.
            if let Some((last, _)) = model.pop_last() {
                assert!(log.remove(last));
            }
            let top = model.last_key_value().map_or(StreamId::MIN, |(&id, _)| id);
            assert!(top.previous().is_none_or(|below| !log.set_last_id(below)));
            assert!(log.set_last_id(top));
        }
        8..100 => assert_eq!(log.remove(id), model.remove(&id).is_some()),
        _ => {
            let id = log.next_id(log.last_id().ms + rng.u64(..3)).unwrap();
            let fields = random_fields(rng);
            assert!(append(log, id, &fields));
            assert!(!append(log, id, &fields));
            model.insert(id, fields);
        }
    }
}

#[test]
fn the_log_agrees_with_a_map_and_clones_keep_their_instant() {
    let rng = &mut seeded();
    let (mut log, mut model) = (Log::default(), BTreeMap::new());
    let mut clones = Vec::new();
    for step in 0..8000 {
        change_log(rng, &mut log, &mut model);
        assert_eq!(log.len(), model.len());
        assert_eq!(log.first().map(|entry| entry.id), model.keys().next().copied());
        assert_eq!(log.last().map(|entry| entry.id), model.keys().next_back().copied());
        let (start, end) = (random_id(rng, &log), random_id(rng, &log));
        assert_eq!(log.get(start).map(|entry| owned(entry).1).as_ref(), model.get(&start));
        if step % 10 == 0 {
            let expected = model.keys().copied().filter(|id| (start..=end).contains(id));
            assert!(log.range(start, end).map(|entry| entry.id).eq(expected.clone()));
            assert!(log.range(start, end).rev().map(|entry| entry.id).eq(expected.rev()));
            assert!(
                log.after(start).map(|entry| entry.id).eq(model.keys().copied().filter(|&id| id > start))
            );
        }
        if step % 250 == 0 {
            clones.push((log.clone(), model.clone()));
        }
    }
    log.trim(Threshold::MaxLen(0));
    assert_eq!(log.heap_bytes(), 0);
    for (log, model) in clones {
        assert!(log.chunks().all(|chunk| chunk.len() > 0));
        assert!(log.chunks().flatten().map(owned).eq(model));
    }
}

#[test]
fn pending_lists_agree_with_a_map() {
    let rng = &mut seeded();
    let mut stream = Stream::default();
    assert!(stream.add_group(b"g", Group::default()));
    assert!(!stream.add_group(b"g", Group::default()));
    let mut model = BTreeMap::new();
    for at in 0..3000 {
        let (id, name) = (StreamId::new(rng.u64(..40), 1), [rng.u8(..4); 30]);
        let name = &name[..1 + 9 * usize::from(name[0])];
        stream.update_group(b"g", |group, _| match rng.u8(..20) {
            0 => {
                let before = model.len();
                model.retain(|_, (owner, _)| owner != name);
                assert_eq!(group.remove_consumer(name).unwrap_or(0), before - model.len());
            }
            1..8 => assert_eq!(group.acknowledge(id), model.remove(&id).is_some()),
            _ => {
                group.add_consumer(name, at, None);
                group.assign(id, name, Delivery { at, count: 1 });
                model.insert(id, (name.to_vec(), at));
            }
        });
        let group = stream.group(b"g").unwrap();
        let pending = group.pending().iter().map(|(&id, held)| (id, (held.owner.to_vec(), held.delivery.at)));
        assert!(pending.eq(model.clone()));
        for consumer in group.consumers() {
            let owed = model.iter().filter(|(_, (owner, _))| owner == consumer.name());
            assert!(consumer.pending().iter().eq(owed.map(|(id, _)| id)));
        }
    }
    assert!(stream.remove_group(b"g").is_some());
    assert_eq!(stream.heap_bytes(), Stream::default().heap_bytes());
}

#[test]
fn lag_counts_unread_entries_until_a_deletion_lies_ahead() {
    let mut log = numbered(5).log;
    let mut group = Group::default();
    assert_eq!(group.lag(&log), Some(5));
    group.advance(StreamId::new(1, 0), &log);
    group.advance(StreamId::new(2, 0), &log);
    assert_eq!((group.entries_read, group.lag(&log)), (Some(2), Some(3)));
    log.remove(StreamId::new(4, 0));
    assert_eq!(group.lag(&log), None);
    group.advance(StreamId::new(3, 0), &log);
    group.advance(StreamId::new(5, 0), &log);
    assert_eq!((group.entries_read, group.lag(&log)), (Some(5), Some(0)));
}

#[test]
fn an_entry_is_needed_until_every_group_has_acknowledged_it() {
    let mut stream = numbered(5);
    assert_eq!(stream.first_needed_id(), StreamId::MIN);
    stream.add_group(b"slow", Group::new(StreamId::new(3, 0), None));
    stream.add_group(b"fast", Group::new(StreamId::new(5, 0), None));
    assert_eq!(stream.first_needed_id(), StreamId::new(3, 1));
    stream.update_group(b"fast", |group, _| {
        group.add_consumer(b"c", 0, None);
        group.assign(StreamId::new(2, 0), b"c", Delivery { at: 0, count: 1 });
    });
    assert_eq!(stream.first_needed_id(), StreamId::new(2, 0));
}

#[test]
fn ids_run_out_rather_than_wrap() {
    let mut log = Log::default();
    assert!(append(&mut log, StreamId::new(7, u64::MAX), &Fields::new()));
    assert_eq!(log.next_id(3), Some(StreamId::new(8, 0)));
    assert!(append(&mut log, StreamId::MAX, &Fields::new()));
    assert_eq!(log.next_id(3), None);
    assert_eq!(log.last().unwrap().id.text()[..], *StreamId::MAX.to_string().as_bytes());
}

#[test]
fn entries_with_the_same_names_take_a_few_bytes_each() {
    assert!(numbered(10_000).heap_bytes() < 10_000 * 9);
}
