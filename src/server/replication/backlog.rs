//! The replication stream's identity, offset and last bytes, and the replicas that are reading it.
//!
//! All replicas read the one copy. It keeps `repl-backlog-size` bytes, or more for a replica that is further
//! behind, up to the hard limit on that replica's output.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::TICK;
use super::chunks::Chunks;
use super::replica::Replica;
use crate::config::BufferLimit;
use crate::keyspace::DbIndex;
use crate::persistence::Follower;
use crate::resp::encode_request;

/// Under steady writes a sender wakes this often, and sends all that has gathered in few system calls.
const GATHER: Duration = Duration::from_millis(1);
pub(super) const ID_BYTES: usize = 40;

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
    /// The database that a primary's stream has selected.
    pub(super) db: DbIndex,
}

struct State {
    id: String,
    previous: Option<(String, u64)>,
    is_recording: bool,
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
    state: Mutex<State>,
    /// This server is the stream's source. It changes only with `state` locked.
    is_logged_to: AtomicBool,
    grown: Condvar,
    /// Ends a sender's gathering.
    urged: Condvar,
}

impl Default for Backlog {
    fn default() -> Backlog {
        let state = State {
            id: new_id(),
            previous: None,
            is_recording: false,
            bytes: Chunks::default(),
            db: 0,
            written: 0,
            asked: 0,
            pinged: Instant::now(),
            replicas: Vec::new(),
            kept_bytes: 0,
            max_lag_bytes: u64::MAX,
        };
        Backlog {
            state: Mutex::new(state),
            is_logged_to: AtomicBool::new(false),
            grown: Condvar::new(),
            urged: Condvar::new(),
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
    pub(super) fn set_limits(&self, kept_bytes: u64, output: BufferLimit) {
        let mut state = self.state.lock();
        state.kept_bytes = kept_bytes;
        state.max_lag_bytes =
            if output.hard_bytes == 0 { u64::MAX } else { output.hard_bytes.max(kept_bytes) };
        state.trim();
    }

    pub(super) fn position(&self) -> Position {
        let state = self.state.lock();
        Position {
            id: state.id.clone(),
            previous: state.previous.clone(),
            first: state.is_recording.then(|| state.bytes.start()),
            offset: state.bytes.end(),
            db: state.db,
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.state.lock().bytes.end()
    }

    /// The offset that covers every write so far.
    pub(super) fn written(&self) -> u64 {
        self.state.lock().written
    }

    pub(super) fn is_logged_to(&self) -> bool {
        self.is_logged_to.load(SeqCst)
    }

    pub(super) fn set_logged_to(&self, on: bool) {
        let mut state = self.state.lock();
        state.is_recording |= on;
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
        if self.is_logged_to() {
            let mut command = Vec::new();
            encode_request(&mut command, args);
            self.push(state, &command);
        }
    }

    pub(super) fn add_message(&self, args: &[&[u8]]) {
        let mut state = self.state.lock();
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
            self.grown.wait_for(&mut state, TICK);
        }
        state.bytes.read(offset).filter(|_| !replica.is_closed())
    }
}

impl Follower for Backlog {
    fn append(&self, commands: &[u8]) {
        let mut state = self.state.lock();
        self.push(&mut state, commands);
        state.written = state.bytes.end();
    }
}
