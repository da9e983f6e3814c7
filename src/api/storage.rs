//! A keyspace's files, and the wait that makes each write durable.

use std::sync::Arc;
use std::time::Duration;

use super::{Keyspace, guard};
use crate::error::{BuildError, Error, Result};
use crate::keyspace::{Engine, Modes};
use crate::persistence::{Disk, Persistence, Storage, StorageError, Turn};

/// How soon a write looks again whether a snapshot has caught up.
const BACKPRESSURE_WAIT: Duration = Duration::from_micros(200);

/// Puts everything on disk when it is dropped.
pub(super) struct Files(Persistence);

impl Files {
    pub(super) fn open(
        engine: &Arc<Engine>,
        disk: Arc<dyn Disk>,
        storage: Storage,
    ) -> Result<Files, BuildError> {
        disk.create_folder(&storage.folder).map_err(StorageError::io(&storage.folder))?;
        let persistence = Persistence::start(engine, disk, storage)?;
        persistence.recover(|_, _| {})?;
        Ok(Files(persistence))
    }

    #[inline(never)]
    fn begin_write(&self, engine: &Engine) -> Result<Turn> {
        guard::enter()?;
        while engine.modes().contains(Modes::CAPTURE_BEHIND) {
            std::thread::sleep(BACKPRESSURE_WAIT);
        }
        let turn = self.0.appender.begin_turn();
        let refusal = engine.modes().intersects(Modes::UNWRITABLE).then(|| self.0.refusal());
        refusal.flatten().map_or(Ok(turn), |reason| Err(failed(reason)))
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if let Err(error) = self.0.close(None) {
            tracing::error!(%error, "The keyspace is dropped without all its data on disk");
        }
    }
}

#[cold]
fn failed(cause: impl ToString) -> Error {
    Error::Storage(cause.to_string().into())
}

impl Keyspace {
    /// Every write. It is refused if it cannot be made durable, and returns once it is.
    #[inline(always)]
    pub(super) fn durably<R>(&self, write: impl FnOnce() -> Result<R>) -> Result<R> {
        let turn = match self.files() {
            Some(files) => Some((files, files.begin_write(self.engine())?)),
            None => None,
        };
        let result = write();
        if let Some((files, turn)) = turn {
            files.0.appender.settle(turn).map_err(failed)?;
        }
        result
    }

    fn persistence(&self) -> Result<&Persistence> {
        guard::enter()?;
        self.files().map(|files| &files.0).ok_or_else(|| failed("the keyspace was built without storage"))
    }

    /// Writes a snapshot of one instant, and returns when it is on disk. Other threads carry on meanwhile.
    ///
    /// # Errors
    /// [`Error::Storage`] if it cannot be written, or there is no [storage](crate::Builder::storage).
    pub fn save(&self) -> Result<()> {
        self.persistence()?.save().map_err(failed)
    }

    /// Returns when every write so far would outlive a power cut: it syncs the log, or without one
    /// [saves](Keyspace::save). Dropping the last handle does this too, but cannot report a failure.
    ///
    /// # Errors
    /// As for [`Keyspace::save`].
    pub fn sync(&self) -> Result<()> {
        self.persistence()?.make_durable().map_err(failed)
    }
}

#[cfg(test)]
impl Keyspace {
    pub(crate) fn store(&self) -> &Persistence {
        self.persistence().unwrap()
    }
}
