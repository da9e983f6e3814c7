//! A disk in memory that knows what has been synced, for tests of what a power cut leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::disk::{Appendable, Disk, FolderLock, Readable};

#[derive(Clone, Default)]
struct Contents {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    /// As on Linux, what a failed sync covered is never written, even by a later sync that succeeds.
    lost: Vec<std::ops::Range<usize>>,
}

#[derive(Default)]
pub(super) struct State {
    files: Vec<Contents>,
    /// A folder's name maps to `None`.
    names: BTreeMap<PathBuf, Option<usize>>,
    synced_names: BTreeMap<PathBuf, Option<usize>>,
    locked: BTreeSet<PathBuf>,
    /// How many more bytes fit, if the disk can fill up.
    pub(super) room: Option<usize>,
    pub(super) syncs_fail: bool,
    /// How many changes succeed before the power goes. Afterwards all fail.
    pub(super) changes_left: Option<usize>,
    pub(super) file_syncs: usize,
}

#[derive(Clone, Default)]
pub(super) struct LossyDisk(Arc<Mutex<State>>);

impl LossyDisk {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if let Some(left) = &mut state.changes_left {
            *left = left.checked_sub(1).ok_or(io::Error::other("the power is off"))?;
        }
        Ok(state)
    }

    /// The disk as it is found after a power cut: what was synced, and by chance some of the rest.
    pub(super) fn after_power_cut(&self, random: &mut fastrand::Rng) -> LossyDisk {
        let mut state = self.state();
        state.changes_left = Some(0);
        let names = if random.bool() { state.synced_names.clone() } else { state.names.clone() };
        let survivor = |file: &Contents| {
            let mut bytes = file.synced.clone();
            if let (Some(unsynced), true) = (file.bytes.strip_prefix(&bytes[..]), random.bool()) {
                bytes.extend_from_slice(&unsynced[..random.usize(..=unsynced.len())]);
            }
            Contents { synced: bytes.clone(), bytes, lost: Vec::new() }
        };
        let files = state.files.iter().map(survivor).collect();
        LossyDisk(Arc::new(Mutex::new(State {
            files,
            synced_names: names.clone(),
            names,
            ..State::default()
        })))
    }
}

impl Disk for LossyDisk {
    fn read(&self, path: &Path) -> io::Result<Option<Readable>> {
        let state = self.state();
        let bytes = state.names.get(path).copied().flatten().map(|file| state.files[file].bytes.clone());
        Ok(bytes.map(|bytes| Readable { len: bytes.len() as u64, bytes: Box::new(io::Cursor::new(bytes)) }))
    }

    fn append_to(&self, path: &Path) -> io::Result<Arc<dyn Appendable>> {
        let mut state = self.change()?;
        let unused = state.files.len();
        state.files.push(Contents::default());
        let file = state.names.entry(path.into()).or_insert(Some(unused)).ok_or(ErrorKind::IsADirectory)?;
        Ok(Arc::new(LossyFile { disk: self.clone(), file }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.change()?;
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.change()?;
        // The worst case: a removal outlives a power cut although earlier changes of name do not.
        state.synced_names.remove(path);
        state.names.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.state();
        let paths = state.names.keys().filter(|path| path.parent() == Some(folder));
        Ok(paths.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        let mut state = self.change()?;
        state.names.insert(folder.into(), None);
        state.synced_names.insert(folder.into(), None);
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        state.synced_names.retain(|path, _| path.parent() != Some(folder));
        let inside = state.names.iter().filter(|(path, _)| path.parent() == Some(folder));
        state.synced_names.extend(inside.map(|(path, &file)| (path.clone(), file)));
        Ok(())
    }

    fn lock_folder(&self, folder: &Path) -> io::Result<FolderLock> {
        if !self.state().locked.insert(folder.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Held { disk: self.clone(), folder: folder.into() }))
    }
}

struct Held {
    disk: LossyDisk,
    folder: PathBuf,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.disk.state().locked.remove(&self.folder);
    }
}

struct LossyFile {
    disk: LossyDisk,
    file: usize,
}

impl Appendable for LossyFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.change()?;
        let fitting = bytes.len().min(state.room.unwrap_or(usize::MAX));
        state.room = state.room.map(|room| room - fitting);
        state.files[self.file].bytes.extend_from_slice(&bytes[..fitting]);
        if fitting < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.change()?.files[self.file].bytes.truncate(len as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.change()?;
        state.file_syncs += 1;
        let file = &mut state.files[self.file];
        if state.syncs_fail {
            file.lost.push(file.synced.len()..file.bytes.len());
            return Err(io::Error::other("the sync failed"));
        }
        file.synced.clone_from(&file.bytes);
        for range in &file.lost {
            file.synced.get_mut(range.clone()).unwrap_or_default().fill(0);
        }
        Ok(())
    }
}
