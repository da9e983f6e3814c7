//! Writing the keyspace as of one instant to any sink, and loading such a file on all cores.

use std::io::{self, ErrorKind, Read, Write};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

use super::Bookmark;
use crate::keyspace::{Capture, DbIndex, Engine, Fresh, Item, Items, Route, Txn, UnixMs};
use crate::rdb::{Batch, Damage, Fault, Notes, RdbFormat, Reader, Writer};
use crate::value::{Hash, Kind};

/// What becomes of keys and fields that are past their deadline.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dead {
    Drop,
    /// For when something else says when they go: a primary, or the rest of a log.
    Keep,
}

/// Says by which instant each key is judged.
struct Judge {
    now: UnixMs,
    feed: Option<Arc<Route>>,
}

impl Judge {
    fn new(engine: &Engine, dead: Dead, now: UnixMs) -> Judge {
        Judge { now: if dead == Dead::Drop { now } else { UnixMs::MIN }, feed: engine.feed.route() }
    }

    /// What the expiry feed wants is kept however dead it is, to be fed after loading.
    #[inline]
    fn instant(&self, key: &[u8]) -> UnixMs {
        if self.feed.as_ref().is_some_and(|feed| feed.wants(key)) { UnixMs::MIN } else { self.now }
    }
}

/// The one test by which saving and loading leave a key out.
#[inline]
fn is_left_out(item: &Item, now: UnixMs) -> bool {
    item.deadline.has_passed(now)
        || item.value.kind() == Kind::Hash
            && item.value.collection::<Hash>().is_ok_and(|hash| hash.live(now).is_empty())
}

/// How far some work has come, for other threads to show.
#[derive(Default)]
pub(crate) struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    pub(crate) fn start(&self, total: u64) {
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub(super) fn advance(&self, amount: u64) {
        self.done.fetch_add(amount, Relaxed);
    }

    /// What is done, and the total.
    pub(crate) fn get(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }
}

/// The keyspace at one instant. While it exists writers may be held up, so write it out promptly, on a thread
/// that may wait and holds no shard.
pub(crate) struct Snapshot {
    capture: Capture,
    judge: Judge,
    /// No key or field will be left out.
    is_exact: bool,
    notes: Vec<(&'static str, String)>,
}

impl Snapshot {
    /// As [`Capture::begin`]: `None` while another is being taken.
    pub(crate) fn begin(engine: &Arc<Engine>, txn: &mut Txn, dead: Dead) -> Option<Snapshot> {
        let capture = Capture::begin(engine, txn)?;
        let notes = vec![
            ("ebbtide-ver", env!("CARGO_PKG_VERSION").into()),
            ("ctime", (capture.instant / 1000).to_string()),
        ];
        let is_exact = dead == Dead::Keep || !engine.may_hold_dead(capture.instant);
        Some(Snapshot { judge: Judge::new(engine, dead, capture.instant), is_exact, capture, notes })
    }

    /// Says where its instant is in a replication stream, unless it leaves out something that replicas have.
    pub(crate) fn mark(&mut self, bookmark: Option<Bookmark>) {
        self.notes.extend(bookmark.iter().filter(|_| self.is_exact).flat_map(Bookmark::notes));
    }

    /// Adds one of the file's named texts.
    pub(super) fn note(&mut self, name: &'static str, text: impl ToString) {
        self.notes.push((name, text.to_string()));
    }

    /// The keyspace's count of changes at the instant.
    pub(super) fn changes(&self) -> u64 {
        self.capture.changes
    }

    /// Progress is in keys. If the capture is cancelled, this fails with `ConnectionAborted`.
    pub(crate) fn write(
        mut self,
        sink: impl Write,
        format: RdbFormat,
        progress: &Progress,
    ) -> io::Result<()> {
        let mut writer = Writer::new(sink, format)?;
        self.notes.iter().try_for_each(|(name, text)| writer.note(name, text))?;
        for (db, &(keys, with_deadline)) in
            self.capture.sizes.iter().enumerate().filter(|(_, size)| size.0 > 0)
        {
            writer.announce(db, keys, with_deadline)?;
        }
        progress.start(self.capture.sizes.iter().map(|&(keys, _)| keys as u64).sum());

        let mut found = Vec::<Items>::new();
        let cancelled = |_| io::Error::new(ErrorKind::ConnectionAborted, "the snapshot was cancelled");
        while self.capture.step(&mut found).map_err(cancelled)? {
            for items in found.drain(..) {
                items
                    .iter()
                    .map(|item| (self.judge.instant(item.key), item))
                    .filter(|(now, item)| !is_left_out(item, *now))
                    .try_for_each(|(now, item)| writer.key(item, now))?;
                progress.advance(items.len() as u64);
            }
        }
        writer.finish()
    }
}

/// Keys that a load found dead.
pub(crate) type Dropped = Vec<(DbIndex, Box<[u8]>)>;

/// Their DELs would more than fill a backlog of the default size.
const MAX_DROPPED_NAMES: u64 = 1 << 19;

/// A whole snapshot in tables of its own, for [`Txn::install`].
pub(crate) struct Loaded<'e> {
    pub(crate) tables: Fresh<'e>,
    pub(crate) notes: Notes,
    pub(crate) keys: u64,
    pub(super) dropped_keys: u64,
    /// The first of those, up to about [`MAX_DROPPED_NAMES`].
    pub(super) dropped: Dropped,
    /// The snapshot's length.
    pub(crate) len: u64,
    /// What was taken from the input beyond the snapshot's end.
    pub(crate) overread: Vec<u8>,
}

/// Reads one snapshot, leaving the live keyspace alone. Progress is in bytes; the caller starts it.
pub(crate) fn load<'e>(
    engine: &'e Engine,
    input: impl Read + Send,
    dead: Dead,
    progress: &Progress,
) -> Result<Loaded<'e>, Damage> {
    let loader = Loader {
        engine,
        reader: Mutex::new(Ok(Reader::new(input)?)),
        tables: Fresh::new(engine),
        judge: Judge::new(engine, dead, engine.now()),
        progress,
        keys: AtomicU64::new(0),
        dropped_keys: AtomicU64::new(0),
        dropped: Mutex::default(),
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZeroUsize::get) {
            // A helper that cannot be had only makes it slower.
            let _ = thread::Builder::new().name("ebbtide-load".into()).spawn_scoped(scope, || loader.work());
        }
        loader.work();
    });
    let reader = loader.reader.into_inner()?;
    let (len, overread) = (reader.offset(), reader.overread().to_vec());
    let (keys, dropped_keys) = (loader.keys.into_inner(), loader.dropped_keys.into_inner());
    Ok(Loaded {
        tables: loader.tables,
        keys,
        dropped_keys,
        len,
        overread,
        dropped: loader.dropped.into_inner(),
        notes: reader.notes,
    })
}

/// Each thread in turn cuts a batch from the input, and then decodes and stores it by itself.
struct Loader<'a, 'e, R> {
    engine: &'e Engine,
    reader: Mutex<Result<Reader<R>, Damage>>,
    tables: Fresh<'e>,
    judge: Judge,
    progress: &'a Progress,
    keys: AtomicU64,
    dropped_keys: AtomicU64,
    dropped: Mutex<Dropped>,
}

impl<R: Read> Loader<'_, '_, R> {
    fn work(&self) {
        while let Some(batch) = self.next_batch() {
            if let Err(damage) = self.store(&batch) {
                let mut reader = self.reader.lock();
                if reader.as_ref().err().is_none_or(|known| damage.offset < known.offset) {
                    *reader = Err(damage);
                }
            }
        }
    }

    fn next_batch(&self) -> Option<Batch> {
        let mut state = self.reader.lock();
        let reader = state.as_mut().ok()?;
        let before = reader.offset();
        let batch = reader.next_batch();
        self.progress.advance(reader.offset() - before);
        std::mem::take(&mut reader.sizes).into_iter().for_each(|(db, keys)| self.tables.expect(db, keys));
        batch.map_err(|damage| *state = Err(damage)).ok()?
    }

    fn store(&self, batch: &Batch) -> Result<(), Damage> {
        let records = batch.decode()?;
        let (mut items, mut offsets) = (Vec::with_capacity(records.len()), Vec::with_capacity(records.len()));
        let mut dropped = Vec::new();
        for record in &records {
            let (db, databases) = (record.info.db, self.engine.databases());
            if db >= databases as u64 {
                let fault = Fault::NoSuchDatabase { db, databases };
                return Err(Damage { offset: record.offset, fault });
            }
            let deadline = record.info.deadline.into();
            let item =
                record.value.value().map(|value| Item { db: db as usize, key: &record.key, value, deadline });
            if let Some(item) = item.filter(|item| !is_left_out(item, self.judge.instant(item.key))) {
                items.push(item);
                offsets.push(record.offset);
            } else {
                dropped.push((db as usize, &*record.key));
            }
        }
        self.keys.fetch_add(items.len() as u64, Relaxed);
        if self.dropped_keys.fetch_add(dropped.len() as u64, Relaxed) < MAX_DROPPED_NAMES {
            self.dropped.lock().extend(dropped.into_iter().map(|(db, key)| (db, key.into())));
        }
        let twice =
            |index: usize| Damage { offset: offsets[index], fault: Fault::Corrupt("the same key twice") };
        self.tables.insert(&items).map_err(twice)
    }
}
