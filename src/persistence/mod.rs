//! Keeping the keyspace on disk, in Redis's formats.
//!
//! [`Persistence`] loads a folder (`recover`), and then has two threads. One makes snapshots and rewrites the
//! log, one job at a time (`jobs`). The other syncs the append-only file for everyone who waits (`appender`).
//!
//! Lock order: the keyspace, then the appender's file, then the state of the jobs. Whoever holds the file
//! waits for the keyspace only briefly, and the state is never held over I/O on a data file.

mod appender;
mod bookmark;
mod disk;
mod error;
mod jobs;
mod log;
#[cfg(test)]
mod lossy_disk;
mod manifest;
mod playback;
mod recover;
mod replay;
mod rewrite;
mod saving;
mod settings;
mod snapshot;
#[cfg(feature = "server")]
mod status;
#[cfg(test)]
mod tests;

use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};

use crate::keyspace::{Engine, Modes};
use appender::Appender;
pub(crate) use appender::Turn;
#[cfg(feature = "server")]
pub(crate) use appender::{Durability, Receipt};
pub(crate) use bookmark::Bookmark;
#[cfg(feature = "server")]
pub(crate) use bookmark::ID_BYTES;
pub(crate) use disk::{Disk, RealDisk};
pub use error::StorageError;
use jobs::State;
pub(crate) use log::Log;
#[cfg(feature = "server")]
pub(crate) use log::{Follower, Position};
#[cfg(feature = "server")]
pub(crate) use playback::{Origin, Player};
#[cfg(feature = "server")]
pub(crate) use saving::Begun;
#[cfg(feature = "server")]
pub use settings::SavePoint;
pub use settings::{AppendFsync, Storage};
pub(crate) use snapshot::{Dead, Dropped, Loaded, Progress, Snapshot, load};

type Result<T = (), E = StorageError> = std::result::Result<T, E>;

/// What the threads of [`Persistence`] share with its users.
pub(crate) struct Store {
    engine: Arc<Engine>,
    disk: Arc<dyn Disk>,
    pub(crate) appender: Appender,
    state: Mutex<State>,
    /// Tells of any change to `state`.
    changed: Condvar,
    /// In keys.
    saving: Progress,
    /// In bytes.
    pub(crate) loading: Progress,
}

/// A keyspace's files, and the threads that write them. They end when this is dropped.
pub(crate) struct Persistence {
    store: Arc<Store>,
    threads: Vec<JoinHandle<()>>,
}

impl Persistence {
    /// Touches no file until [`Store::recover`].
    pub(crate) fn start(
        engine: &Arc<Engine>,
        disk: Arc<dyn Disk>,
        settings: Storage,
    ) -> io::Result<Persistence> {
        let log = Arc::new(Log::default());
        engine.set_journal(log.clone());
        let store = Arc::new(Store {
            engine: Arc::clone(engine),
            disk,
            appender: Appender::new(Arc::clone(engine), log, settings.fsync),
            state: Mutex::new(State::new(settings, engine.now())),
            changed: Condvar::new(),
            saving: Progress::default(),
            loading: Progress::default(),
        });
        let mut persistence = Persistence { store, threads: Vec::new() };
        persistence.spawn("ebbtide-save", Store::run_jobs)?;
        persistence.spawn("ebbtide-sync", |store| store.appender.run())?;
        Ok(persistence)
    }

    fn spawn(&mut self, name: &str, run: fn(&Store)) -> io::Result<()> {
        let store = Arc::clone(&self.store);
        self.threads.push(thread::Builder::new().name(name.into()).spawn(move || run(&store))?);
        Ok(())
    }
}

impl Deref for Persistence {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Drop for Persistence {
    fn drop(&mut self) {
        self.update(|state| state.stopping = true);
        self.engine.cancel_capture();
        self.appender.stop();
        self.threads.drain(..).map(JoinHandle::join).for_each(drop);
    }
}

impl Store {
    #[cfg(feature = "server")]
    pub(crate) fn log(&self) -> &Arc<Log> {
        &self.appender.log
    }

    fn settings(&self) -> Arc<Storage> {
        Arc::clone(&self.state.lock().settings)
    }

    /// The names of the files and the folder must stay as they are.
    #[cfg(feature = "server")]
    pub(crate) fn configure(&self, settings: Storage) {
        self.appender.set_fsync(settings.fsync);
        self.update(|state| state.settings = Arc::new(settings));
    }

    fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.engine.switch(Modes::SAVE_FAILED, state.save_failure_stops_writes().is_some());
        self.changed.notify_all();
        result
    }

    /// Keeps other processes out of the folder from now on.
    pub(crate) fn claim_folder(&self) -> Result {
        let mut state = self.state.lock();
        if state.folder_lock.is_none() {
            let folder = &state.settings.folder;
            let lock = self.disk.lock_folder(folder).map_err(|error| match error.kind() {
                ErrorKind::WouldBlock => StorageError::FolderInUse { folder: folder.clone() },
                _ => StorageError::io(folder)(error),
            })?;
            disk::discard_unfinished(&*self.disk, folder);
            state.folder_lock = Some(lock);
        }
        Ok(())
    }

    /// A replica leaves it to its primary to say when a key goes.
    fn dead(&self) -> Dead {
        if self.engine.modes().contains(Modes::REPLICA) { Dead::Keep } else { Dead::Drop }
    }

    /// Why writes are refused, while [`Modes::UNWRITABLE`] is on.
    pub(crate) fn refusal(&self) -> Option<String> {
        let log = self.appender.failure().map(|cause| format!("Errors writing to the AOF file: {cause}"));
        log.or_else(|| {
            let cause = self.state.lock().save_failure_stops_writes()?.to_string();
            Some(format!(
                "Errors saving the snapshot, so writes are refused (stop-writes-on-bgsave-error): {cause}"
            ))
        })
    }
}
