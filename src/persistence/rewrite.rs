//! Rewriting the log: a snapshot becomes its base, and a new increment takes what follows that instant.
//!
//! At every step the manifest on disk names files that together hold all that was acknowledged. While the old
//! log is sound, the new increment is listed after it before it is used. Otherwise (the first log, or one
//! after a failed sync or a full sync) the new files count only once the base is whole.
//!
//! The base must be exactly what is in memory. Were a dead key left out but not yet removed, a clock that
//! steps back, or a new primary's, could revive it, and the increment would then change a key that a replay
//! lacks. So dead keys are swept before the instant, and whatever is left at the instant is kept.

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use super::disk::{self, Appendable, Replacement};
use super::jobs::BUSY_WAIT;
use super::manifest::{MAX_MANIFEST_BYTES, Manifest, is_plain_name};
use super::{Dead, Result, Snapshot, Storage, StorageError, Store};
use crate::keyspace::{Claim, Patience, Txn};

impl Store {
    pub(super) fn read_manifest(&self, settings: &Storage) -> Result<Option<Manifest>> {
        let (path, mut text) = (settings.log_folder().join(settings.manifest_name()), Vec::new());
        let Some(file) = self.disk.read(&path).map_err(StorageError::io(&path))? else { return Ok(None) };
        if file.len > MAX_MANIFEST_BYTES {
            return Err(StorageError::unloadable(&path, MAX_MANIFEST_BYTES, "the manifest is too long"));
        }
        file.bytes.take(file.len).read_to_end(&mut text).map_err(StorageError::io(&path))?;
        let malformed =
            |(offset, reason)| StorageError::unloadable(&path, offset, format_args!("it holds {reason}"));
        Manifest::parse(&text).map(Some).map_err(malformed)
    }

    pub(super) fn write_manifest(&self, settings: &Storage, manifest: &Manifest) -> io::Result<()> {
        disk::replace(
            &*self.disk,
            &settings.log_folder(),
            &settings.manifest_name(),
            manifest.text().as_bytes(),
        )
    }

    /// An empty file whose name is durable.
    pub(super) fn create_empty(&self, path: &Path) -> io::Result<Arc<dyn Appendable>> {
        let file = self.disk.append_to(path)?;
        file.truncate(0)?;
        file.sync()?;
        self.disk.sync_folder(path.parent().unwrap_or(path)).map(|()| file)
    }

    /// Ends a rewrite that has been started.
    pub(super) fn finish_rewrite(&self) -> Result {
        let outcome = self.claim_folder().and_then(|()| self.rewrite());
        if let Err(error) = &outcome
            && !error.is_cancellation()
            && self.lacks_log(&self.state.lock())
        {
            self.appender.fail(io::Error::other(error.clone()));
        }
        self.update(|state| state.rewrite.end("The rewritten log", &outcome));
        outcome
    }

    /// For a thread that has the store to itself.
    pub(super) fn rewrite_if_lacking(&self) -> Result {
        let is_lacking = self.update(|state| self.lacks_log(state).then(|| state.rewrite.start()));
        is_lacking.map_or(Ok(()), |()| self.finish_rewrite())
    }

    fn rewrite(&self) -> Result {
        let settings = self.settings();
        let old = self.read_manifest(&settings)?;
        let rewritten = self.rewrite_from(&settings, old);
        if rewritten.is_err() && !self.appender.is_sound() && !self.is_cancelled() {
            // Nothing lists the increment, so it would only grow.
            self.when_free(|| self.exclusive().map(|mut txn| self.appender.detach(&mut txn))).ok();
        }
        rewritten.map_err(StorageError::io(&settings.log_folder()))
    }

    fn rewrite_from(&self, settings: &Storage, old: Option<Manifest>) -> io::Result<()> {
        let (folder, stem) = (settings.log_folder(), &settings.log_stem);
        if !is_plain_name(stem) {
            return Err(io::Error::other("appendfilename may hold no spaces or quotes"));
        }
        if old.is_none() {
            self.disk.create_folder(&folder)?;
            self.create_empty(&settings.first_rewrite_marker())?;
        }
        let mut old = old.unwrap_or_default();
        let continues = self.appender.is_sound();
        let increment = (continues || settings.append_only).then(|| old.next_increment(stem));
        let mut snapshot = match &increment {
            None => self.when_free(|| self.begin_snapshot(self.dead()))?.1,
            Some(increment) => {
                let now = self.engine.now();
                self.when_free(|| self.engine.sweep_up_to(now).then_some(()))?;
                let file = self.create_empty(&folder.join(&increment.name))?;
                if continues {
                    // Now, so that little is left to sync while writers wait.
                    self.appender.sync()?;
                    old.increments.push(increment.clone());
                    self.write_manifest(settings, &old)?;
                }
                let begin = || self.begin_snapshot(Dead::Keep);
                let (switched, snapshot) =
                    self.when_free(|| self.appender.switch_to(&file, 0, continues, begin))?;
                switched.map(|()| snapshot)?
            }
        };
        snapshot.note("aof-base", 1);
        let base = old.next_base(stem);
        let mut file = Replacement::begin(&*self.disk, &folder, &base.name)?;
        snapshot.write(&mut file, settings.format, &self.saving)?;
        let base_bytes = file.commit()?;

        let new =
            Manifest { base: Some(base), increments: increment.into_iter().collect(), obsolete: Vec::new() };
        self.appender.sync()?;
        self.write_manifest(settings, &new)?;
        let size = self.appender.go_live(base_bytes);
        self.update(|state| state.log_base_bytes = size);
        self.discard_unlisted(settings, &old, &new);
        Ok(())
    }

    fn discard_unlisted(&self, settings: &Storage, old: &Manifest, new: &Manifest) {
        let folder = settings.log_folder();
        let was_listed = |name: &str| old.parts().chain(&old.obsolete).any(|part| part.name == name);
        for name in self.disk.names_in(&folder).unwrap_or_default() {
            if (was_listed(&name) || settings.names_a_part(&name))
                && new.parts().all(|part| part.name != name)
            {
                disk::discard(&*self.disk, &folder.join(name));
            }
        }
        disk::discard(&*self.disk, &settings.first_rewrite_marker());
        disk::discard_unfinished(&*self.disk, &folder);
    }

    pub(super) fn exclusive(&self) -> Option<Txn<'_>> {
        self.engine.try_lock(&Claim::exclusive(), Patience::Brief)
    }

    fn begin_snapshot(&self, dead: Dead) -> Option<(Txn<'_>, Snapshot)> {
        let mut txn = self.exclusive()?;
        Snapshot::begin(&self.engine, &mut txn, dead).map(|snapshot| (txn, snapshot))
    }

    fn is_cancelled(&self) -> bool {
        self.state.lock().stopping
    }

    /// Tries until a long script or another snapshot is over.
    pub(super) fn when_free<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> io::Result<T> {
        while !self.is_cancelled() {
            match attempt() {
                Some(result) => return Ok(result),
                None => thread::sleep(BUSY_WAIT),
            }
        }
        Err(ErrorKind::ConnectionAborted.into())
    }
}
