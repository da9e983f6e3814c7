//! The replication stream's identity, offset and last bytes, and the replicas that are reading it.
//!
//! All replicas read the one copy. It keeps `repl-backlog-size` bytes, or more for a replica that is further
//! behind, up to the hard limit on that replica's output.
//!
//! On a primary the last writes may still be in the log's lanes. Senders merge those, so request threads do
//! it only when they need the offset.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::TICK;
use super::chunks::Chunks;
use super::replica::Replica;
use crate::config::BufferLimit;
use crate::keyspace::DbIndex;
use crate::persistence::{Bookmark, Follower, ID_BYTES, Log};
use crate::resp::encode_request;

/// Under steady writes a sender wakes this often, and sends all that has gathered in few system calls.
const GATHER: Duration = Duration::from_millis(1);

pub(super) fn new_id() -> String {
    (0..ID_BYTES).map(|_| fastrand::digit(16)).collect()
}

/// Where the data stands. Servers with the same id and offset hold the same data.
#[derive(Clone)]
pub(super) struct Position {
    pub(super) id: String,
    /// The id before this one, and the offset at which it ended.
    pub(super) previous: Option<(String, u64)>,
    /// The offset of the first byte that is kept. `None` if changes are not being recorded, so that the id
    /// and offset say nothing of the data.
    pub(super) first: Option<u64>,
    pub(super) offset: u64,
    /// The database that the stream has selected.
    pub(super) db: DbIndex,
}

impl Position {
    pub(super) fn bookmark(&self) -> Option<Bookmark> {
        self.first.map(|_| Bookmark { id: self.id.clone(), offset: self.offset, db: self.db })
    }
}

struct State {
    id: String,
    previous: Option<(String, u64)>,
    is_recording: bool,
    /// It is recording only because it was before a restart.
    awaits_replicas: bool,
    /// The server is stopping, and adds no more pings or messages.
    is_sealed: bool,
    bytes: Chunks,
    db: DbIndex,
    /// Where the last write or message ends, and the last request for acknowledgements.
    written: u64,
    asked: u64,
    pinged: Instant,
    replicas: Vec<Arc<Replica>>,
    kept_bytes: u64,
    max_lag_bytes: u64,
}

pub(super) struct Backlog {
    log: Arc<Log>,
    state: Mutex<State>,
    /// This server is the stream's source. It changes only with `state` locked.
    is_logged_to: AtomicBool,
    /// How many senders wait for `grown`.
    idle_senders: AtomicUsize,
    grown: Condvar,
    /// Ends a sender's gathering.
    urged: Condvar,
}

impl Default for State {
    fn default() -> State {
        State {
            id: new_id(),
            previous: None,
            is_recording: false,
            awaits_replicas: false,
            is_sealed: false,
            bytes: Chunks::default(),
            db: 0,
            written: 0,
            asked: 0,
            pinged: Instant::now(),
            replicas: Vec::new(),
            kept_bytes: 0,
            max_lag_bytes: u64::MAX,
        }
    }
}

impl State {
    #[cold]
    fn trim(&mut self) {
        let end = self.bytes.end();
        let mut needed = end.saturating_sub(self.kept_bytes);
        for replica in self.replicas.iter().filter(|replica| !replica.is_closed()) {
            match replica.position() {
                Some(position) if end - position > self.max_lag_bytes => {
                    replica.close("it fell further behind than client-output-buffer-limit allows")
                }
                position => needed = needed.min(position.unwrap_or(end)),
            }
        }
        self.bytes.trim(needed);
    }

    /// They come back by themselves, and learn the new id.
    fn rename(&mut self, id: String, previous: Option<(String, u64)>) {
        (self.id, self.previous) = (id, previous);
        self.replicas.drain(..).for_each(|replica| replica.close("the stream that it follows has a new id"));
    }
}

impl Backlog {
    pub(super) fn following(log: &Arc<Log>) -> Arc<Backlog> {
        let backlog = Arc::new(Backlog {
            log: Arc::clone(log),
            state: Mutex::default(),
            is_logged_to: AtomicBool::new(false),
            idle_senders: AtomicUsize::new(0),
            grown: Condvar::new(),
            urged: Condvar::new(),
        });
        log.set_follower(Arc::<Backlog>::downgrade(&backlog));
        backlog
    }

    /// The state, with every write so far.
    fn current(&self) -> MutexGuard<'_, State> {
        if self.is_logged_to() {
            self.log.merge();
        }
        self.state.lock()
    }

    pub(super) fn set_limits(&self, kept_bytes: u64, output: BufferLimit) {
        let mut state = self.state.lock();
        state.kept_bytes = kept_bytes;
        state.max_lag_bytes =
            if output.hard_bytes == 0 { u64::MAX } else { output.hard_bytes.max(kept_bytes) };
        state.trim();
    }

    pub(super) fn position(&self) -> Position {
        let state = self.current();
        Position {
            id: state.id.clone(),
            previous: state.previous.clone(),
            first: state.is_recording.then(|| state.bytes.start()),
            offset: state.bytes.end(),
            db: state.db,
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.current().bytes.end()
    }

    /// The offset that covers every write so far.
    pub(super) fn written(&self) -> u64 {
        self.current().written
    }

    pub(super) fn is_logged_to(&self) -> bool {
        self.is_logged_to.load(SeqCst)
    }

    pub(super) fn set_logged_to(&self, on: bool) {
        let mut state = self.state.lock();
        state.is_recording |= on;
        state.awaits_replicas &= on;
        state.written = state.bytes.end();
        self.is_logged_to.store(on, SeqCst);
    }

    /// The stream goes on under another id.
    pub(super) fn branch(&self, id: String) {
        let mut state = self.state.lock();
        let previous = state.is_recording.then(|| (state.id.clone(), state.bytes.end()));
        state.rename(id, previous);
    }

    /// The data has been replaced by that of another stream.
    pub(super) fn restart(&self, id: String, offset: u64, db: DbIndex) {
        let mut state = self.state.lock();
        state.rename(id, None);
        (state.bytes, state.db, state.is_recording) = (Chunks::starting_at(offset), db, true);
        (state.written, state.asked) = (offset, 0);
    }

    /// The data has changed in a way that the stream does not show.
    pub(super) fn disown(&self) {
        self.restart(new_id(), 0, 0);
        self.state.lock().is_recording = false;
    }

    #[inline]
    fn push(&self, state: &mut State, bytes: &[u8]) {
        if state.bytes.push(bytes) {
            state.trim();
        }
        self.grown.notify_all();
    }

    /// Adds what a replica has applied, after which its primary's stream has `db` selected.
    #[inline]
    pub(super) fn forward(&self, bytes: &[u8], db: DbIndex) {
        let mut state = self.state.lock();
        state.db = db;
        self.push(&mut state, bytes);
    }

    /// On a primary, adds a command that is not for the log.
    fn add(&self, state: &mut MutexGuard<State>, args: &[&[u8]]) {
        if self.is_logged_to() && !state.is_sealed {
            let mut command = Vec::new();
            encode_request(&mut command, args);
            self.push(state, &command);
        }
    }

    pub(super) fn add_message(&self, args: &[&[u8]]) {
        let mut state = self.current();
        self.add(&mut state, args);
        state.written = state.bytes.end();
    }

    pub(super) fn ping_every(&self, period: Duration) {
        let mut state = self.state.lock();
        if state.pinged.elapsed() >= period {
            state.pinged = Instant::now();
            self.add(&mut state, &[b"PING"]);
        }
    }

    /// Has the replicas acknowledge at once, unless they have been asked since `offset`.
    pub(super) fn ask_for_acknowledgements(&self, offset: u64) {
        let mut state = self.state.lock();
        if state.asked <= offset && !state.replicas.is_empty() {
            self.add(&mut state, &[b"REPLCONF", b"GETACK", b"*"]);
            state.asked = state.bytes.end();
            self.urged.notify_all();
        }
    }

    /// Once the data stands still for good: ends the stream, with a request for acknowledgements.
    pub(super) fn seal(&self) {
        self.ask_for_acknowledgements(self.written());
        self.state.lock().is_sealed = true;
    }

    pub(super) fn unseal(&self) {
        self.state.lock().is_sealed = false;
    }

    pub(super) fn await_replicas(&self) {
        self.state.lock().awaits_replicas = true;
    }

    /// Whether no replica has come since a restart, and none could resume any more.
    pub(super) fn is_awaiting_in_vain(&self) -> bool {
        let state = self.state.lock();
        state.awaits_replicas && state.previous.as_ref().is_none_or(|(_, end)| *end < state.bytes.start())
    }

    pub(super) fn replicas(&self) -> Vec<Arc<Replica>> {
        self.state.lock().replicas.clone()
    }

    /// Adds a replica that has `id` up to `offset`. If the stream can go on from there, returns its present
    /// id.
    pub(super) fn attach(&self, replica: &Arc<Replica>, has: Option<(&[u8], u64)>) -> Option<String> {
        let mut state = self.state.lock();
        if state.replicas.is_empty() {
            state.pinged = Instant::now();
        }
        state.replicas.push(Arc::clone(replica));
        state.awaits_replicas &= replica.introduction.wants_only_snapshot;
        let (id, offset) = has.filter(|_| state.is_recording)?;
        let is_ours = id == state.id.as_bytes()
            || state
                .previous
                .as_ref()
                .is_some_and(|(previous, end)| id == previous.as_bytes() && offset <= *end);
        (is_ours && (state.bytes.start()..=state.bytes.end()).contains(&offset)).then(|| {
            replica.set_position(offset);
            state.id.clone()
        })
    }

    pub(super) fn detach(&self, replica: &Arc<Replica>) {
        let mut state = self.state.lock();
        state.replicas.retain(|other| !Arc::ptr_eq(other, replica));
        replica.hang_up();
        state.trim();
        self.grown.notify_all();
    }

    /// Waits up to a tick for bytes from `offset` on, as [`Chunks::read`] gives them. `None` once the replica
    /// is closed, since the offset may then belong to another stream.
    pub(super) fn read(&self, replica: &Replica, offset: u64, gather: bool) -> Option<(Arc<Vec<u8>>, usize)> {
        let mut state = self.state.lock();
        if gather && state.asked <= offset && state.bytes.is_in_tail(offset) {
            self.urged.wait_for(&mut state, GATHER);
        }
        if state.bytes.end() == offset {
            // Either this thread sees a commit, or the commit's thread sees this one and stirs it.
            self.idle_senders.fetch_add(1, SeqCst);
            if !(self.is_logged_to() && self.log.has_unmerged()) {
                self.grown.wait_for(&mut state, TICK);
            }
            self.idle_senders.fetch_sub(1, SeqCst);
        }
        if state.bytes.is_in_tail(offset) {
            drop(state);
            state = self.current();
        }
        state.bytes.read(offset).filter(|_| !replica.is_closed())
    }
}

impl Follower for Backlog {
    fn append(&self, commands: &[u8], db: DbIndex) {
        let mut state = self.state.lock();
        self.push(&mut state, commands);
        (state.written, state.db) = (state.bytes.end(), db);
    }

    fn stir(&self) {
        if self.is_logged_to() && self.idle_senders.load(SeqCst) > 0 {
            let _state = self.state.lock();
            self.grown.notify_all();
        }
    }

    fn bookmark(&self) -> Option<Bookmark> {
        self.position().bookmark()
    }

    fn last_bookmark(&self) -> Option<Bookmark> {
        self.seal();
        self.bookmark()
    }
}
