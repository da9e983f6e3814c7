//! Loading a folder at start-up. Nothing in it is changed until all of it has loaded.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::disk::{self, Readable};
use super::manifest::Manifest;
use super::replay::{Ending, Torn, replay};
use super::{Bookmark, Dead, Dropped, Loaded, Result, Storage, StorageError, Store, load};
use crate::keyspace::{Claim, Modes, Txn};

/// Enough to tell a snapshot from commands.
const SIGNATURE_BYTES: u64 = 5;
const REPORT_PERIOD: Duration = Duration::from_secs(1);

/// Says in the log how far a long load has come.
struct Reporting<'a> {
    bytes: Box<dyn Read + Send>,
    store: &'a Store,
    next_report: Instant,
}

impl Read for Reporting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.next_report <= Instant::now() {
            self.next_report = Instant::now() + REPORT_PERIOD;
            let (done, total) = self.store.loading.get();
            tracing::info!(percent = done * 100 / total.max(1), "Loading");
        }
        self.bytes.read(buffer)
    }
}

struct Replayed {
    /// Of all the files, less any torn tail.
    bytes: u64,
    bookmark: Option<Bookmark>,
}

impl Store {
    /// Fills the keyspace from the folder, and starts the log if it is wanted. After a failure the keyspace
    /// must not be used.
    ///
    /// If the files say where their data stands in a replication stream, `resume` is told so before anything
    /// can expire. The data then lacks just the keys that it is given.
    pub(crate) fn recover(&self, resume: impl FnOnce(Bookmark, Dropped)) -> Result {
        let settings = self.settings();
        self.engine.switch(Modes::LOADING, true);
        if settings.is_automatic() || self.open(&settings.snapshot_path())?.is_some() {
            self.claim_folder()?;
        }
        let manifest = settings.log_folder().join(settings.manifest_name());
        if !settings.append_only && self.disk.read(&manifest).is_ok_and(|file| file.is_some()) {
            let file = manifest.display();
            tracing::warn!(%file, "There is a log, which is not loaded since appendonly is off");
        }
        let replayed = if settings.append_only { self.recover_log(&settings)? } else { None };
        let (bookmark, dropped) = match replayed {
            Some(replayed) => (replayed.bookmark, Dropped::new()),
            None => self.recover_snapshot(&settings)?,
        };
        self.rewrite_if_lacking()?;
        if let Some(bookmark) = bookmark.filter(|bookmark| bookmark.db < self.engine.databases()) {
            resume(bookmark, dropped);
        }
        let changes = self.engine.changes();
        self.update(|state| (state.saved_changes, state.is_open) = (changes, true));
        self.engine.switch(Modes::LOADING, false);
        Ok(())
    }

    fn open(&self, path: &Path) -> Result<Option<Readable>> {
        self.disk.read(path).map_err(StorageError::io(path))
    }

    fn reporting(&self, file: Readable) -> Reporting<'_> {
        Reporting { bytes: file.bytes, store: self, next_report: Instant::now() + REPORT_PERIOD }
    }

    pub(super) fn load_snapshot_file(&self, settings: &Storage, dead: Dead) -> Result<Option<Loaded<'_>>> {
        let path = settings.snapshot_path();
        let Some(file) = self.open(&path)? else { return Ok(None) };
        tracing::info!(file = %path.display(), bytes = file.len, "Loading");
        self.loading.start(file.len);
        load(&self.engine, self.reporting(file), dead, &self.loading)
            .map(Some)
            .map_err(StorageError::damaged(&path))
    }

    pub(super) fn install(&self, txn: &mut Txn, loaded: Loaded) {
        txn.install(loaded.tables);
        tracing::info!(keys = loaded.keys, expired = loaded.dropped_keys, "Loaded a snapshot");
        self.update(|state| state.loaded_keys = (loaded.keys, loaded.dropped_keys));
    }

    fn recover_snapshot(&self, settings: &Storage) -> Result<(Option<Bookmark>, Dropped)> {
        let Some(mut loaded) = self.load_snapshot_file(settings, self.dead())? else {
            return Ok(Default::default());
        };
        let dropped = std::mem::take(&mut loaded.dropped);
        let bookmark =
            Bookmark::from_notes(&loaded.notes).filter(|_| dropped.len() as u64 == loaded.dropped_keys);
        self.install(&mut self.engine.lock(&Claim::exclusive()), loaded);
        Ok((bookmark, dropped))
    }

    /// `None` if there is no log.
    fn recover_log(&self, settings: &Storage) -> Result<Option<Replayed>> {
        let folder = settings.log_folder();
        if let Some(manifest) = self.read_manifest(settings)? {
            let replayed =
                self.replay_files(settings, manifest.parts().map(|part| folder.join(&part.name)))?;
            self.resume(settings, manifest, replayed.bytes).map_err(StorageError::io(&folder))?;
            return Ok(Some(replayed));
        }
        let has_parts =
            self.disk.names_in(&folder).unwrap_or_default().iter().any(|name| settings.names_a_part(name));
        if has_parts && self.open(&settings.first_rewrite_marker())?.is_none() {
            let manifest = folder.join(settings.manifest_name());
            return Err(StorageError::unloadable(
                &manifest,
                0,
                "the file is missing, though the log's other files are there",
            ));
        }
        // Before version 7, Redis kept the log as one file beside the snapshot.
        let single_file = settings.folder.join(&settings.log_stem);
        self.open(&single_file)?.map(|_| self.replay_files(settings, [single_file].into_iter())).transpose()
    }

    fn replay_files(&self, settings: &Storage, paths: impl Iterator<Item = PathBuf>) -> Result<Replayed> {
        let open =
            |path: &Path| self.open(path)?.ok_or_else(|| StorageError::io(path)(ErrorKind::NotFound.into()));
        let files = paths.map(|path| Ok((open(&path)?.len, path))).collect::<Result<Vec<_>>>()?;
        let mut total_bytes = files.iter().map(|(len, _)| len).sum();
        self.loading.start(total_bytes);
        // An increment is listed a moment before it is used, so an empty one may follow the one that was cut
        // short.
        let last = files.iter().rposition(|&(len, _)| len > 0);
        let mut bookmark = None;
        for (index, (len, path)) in files.iter().enumerate() {
            tracing::info!(file = %path.display(), bytes = len, "Loading");
            let ending = self.replay_file(path, open(path)?, index == 0)?;
            if Some(index) == last {
                bookmark = ending.bookmark;
            }
            let Some(torn) = ending.torn else { continue };
            let refusal = match Some(index) == last {
                true if settings.cuts_torn_tail => {
                    total_bytes -= torn.bytes.len() as u64;
                    self.cut(path, &torn).map_err(StorageError::io(path))?;
                    continue;
                }
                true => "it ends in the middle of a transaction, and aof-load-truncated is no",
                false => "it ends in the middle of a transaction, and is not the log's last file",
            };
            return Err(StorageError::unloadable(path, torn.offset, refusal));
        }
        Ok(Replayed { bytes: total_bytes, bookmark })
    }

    fn replay_file(&self, path: &Path, file: Readable, may_hold_snapshot: bool) -> Result<Ending> {
        let (mut input, mut start, mut offset) = (self.reporting(file), Vec::new(), 0);
        input.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut start).map_err(StorageError::io(path))?;
        if may_hold_snapshot && matches!(&start[..], b"REDIS" | b"VALKE") {
            let loaded = load(&self.engine, start.chain(&mut input), Dead::Keep, &self.loading);
            let mut loaded = loaded.map_err(StorageError::damaged(path))?;
            (start, offset) = (std::mem::take(&mut loaded.overread), loaded.len);
            self.install(&mut self.engine.lock(&Claim::exclusive()), loaded);
        }
        replay(&self.engine, path, start.chain(input), offset, &self.loading)
    }

    /// Moves a torn tail to a file of its own.
    fn cut(&self, path: &Path, torn: &Torn) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let kept_as = format!("{name}.torn-{}-{}", torn.offset, self.engine.now());
        disk::replace(&*self.disk, path.parent().unwrap_or(path), &kept_as, &torn.bytes)?;
        let file = self.disk.append_to(path)?;
        file.truncate(torn.offset)?;
        file.sync()?;
        let (file, offset, bytes) = (path.display(), torn.offset, torn.bytes.len());
        tracing::warn!(%file, offset, bytes, kept_as, "Cut a torn tail off the log");
        Ok(())
    }

    /// Goes on appending to the last increment.
    fn resume(&self, settings: &Storage, mut manifest: Manifest, total_bytes: u64) -> io::Result<()> {
        let folder = settings.log_folder();
        if manifest.increments.is_empty() {
            let increment = manifest.next_increment(&settings.log_stem);
            self.create_empty(&folder.join(&increment.name))?;
            manifest.increments.push(increment);
            self.write_manifest(settings, &manifest)?;
        }
        // A killed process may have left what has just been loaded in the kernel's cache alone.
        self.disk.sync_folder(&folder)?;
        let mut last = None;
        for path in manifest.increments.iter().map(|part| folder.join(&part.name)) {
            let file = self.disk.append_to(&path)?;
            file.sync()?;
            last = self.disk.read(&path)?.map(|readable| (file, readable.len));
        }
        let (file, len) = last.ok_or(ErrorKind::NotFound)?;
        self.when_free(|| self.appender.switch_to(&file, len, false, || Some((self.exclusive()?, ()))))?.0?;
        self.appender.go_live(total_bytes.saturating_sub(len));
        self.update(|state| state.log_base_bytes = total_bytes);
        Ok(())
    }
}
