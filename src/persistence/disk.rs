//! The few things that persistence asks of a file system, behind a trait so that tests can lose what was
//! not synced. A file's bytes are durable after `sync`, and its name after `sync_folder`.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What the names of unfinished files begin with.
const UNFINISHED_PREFIX: &str = "temp-ebbtide-";

/// Holds a folder against other processes until it is dropped.
pub(crate) type FolderLock = Box<dyn Send + Sync>;

pub(crate) struct Readable {
    pub(crate) bytes: Box<dyn Read + Send>,
    pub(crate) len: u64,
}

pub(crate) trait Disk: Send + Sync {
    /// `None` if there is no such file.
    fn read(&self, path: &Path) -> io::Result<Option<Readable>>;
    /// Opens a file for appending, creating it if need be.
    fn append_to(&self, path: &Path) -> io::Result<Arc<dyn Appendable>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn names_in(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Durably, unless it exists.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Fails with `WouldBlock` if another holds the folder.
    fn lock_folder(&self, folder: &Path) -> io::Result<FolderLock>;
}

pub(crate) trait Appendable: Send + Sync {
    /// After a failure, any first part of `bytes` may be in the file.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// The operating system's files.
pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn read(&self, path: &Path) -> io::Result<Option<Readable>> {
        match File::open(path) {
            Ok(file) => Ok(Some(Readable { len: file.metadata()?.len(), bytes: Box::new(file) })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn append_to(&self, path: &Path) -> io::Result<Arc<dyn Appendable>> {
        Ok(Arc::new(OpenOptions::new().append(true).create(true).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.is_dir();
        let missing: Vec<&Path> = folder.ancestors().take_while(is_missing).collect();
        fs::create_dir_all(folder)?;
        // Each new name is durable only once the folder that holds it is synced.
        missing.iter().try_for_each(|new| self.sync_folder(&new.join("..")))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    /// The lock is on the folder itself, so a killed process leaves nothing stale behind.
    fn lock_folder(&self, folder: &Path) -> io::Result<FolderLock> {
        let handle = File::open(folder)?;
        match handle.try_lock() {
            Ok(()) => Ok(Box::new(handle)),
            Err(TryLockError::WouldBlock) => Err(ErrorKind::WouldBlock.into()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Appendable for File {
    fn append(mut self: &Self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// A file that takes its name only when it is whole and durable. Dropped before that, it leaves nothing.
pub(super) struct Replacement<'a> {
    disk: &'a dyn Disk,
    folder: &'a Path,
    name: &'a str,
    unfinished: Option<PathBuf>,
    file: Arc<dyn Appendable>,
    len: u64,
}

impl<'a> Replacement<'a> {
    pub(super) fn begin(disk: &'a dyn Disk, folder: &'a Path, name: &'a str) -> io::Result<Self> {
        let unfinished = folder.join(format!("{UNFINISHED_PREFIX}{name}"));
        let file = disk.append_to(&unfinished)?;
        file.truncate(0)?;
        Ok(Replacement { disk, folder, name, unfinished: Some(unfinished), file, len: 0 })
    }

    /// Returns the file's length.
    pub(super) fn commit(mut self) -> io::Result<u64> {
        self.file.sync()?;
        if let Some(unfinished) = &self.unfinished {
            self.disk.rename(unfinished, &self.folder.join(self.name))?;
        }
        self.unfinished = None;
        self.disk.sync_folder(self.folder)?;
        Ok(self.len)
    }
}

impl Write for Replacement<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.append(bytes)?;
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        if let Some(unfinished) = &self.unfinished {
            discard(self.disk, unfinished);
        }
    }
}

/// Atomically gives a small file new contents.
pub(super) fn replace(disk: &dyn Disk, folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let mut file = Replacement::begin(disk, folder, name)?;
    file.write_all(contents)?;
    file.commit().map(drop)
}

/// Removes a file that nothing refers to. Failing to do so costs only its space.
pub(super) fn discard(disk: &dyn Disk, path: &Path) {
    match disk.remove(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            tracing::warn!(path = %path.display(), %error, "cannot remove a file that is no longer needed");
        }
        _ => {}
    }
}

/// Removes what killed processes left half written. The caller holds the folder's lock.
pub(super) fn discard_unfinished(disk: &dyn Disk, folder: &Path) {
    let names = disk.names_in(folder).unwrap_or_default();
    for name in names.iter().filter(|name| name.starts_with(UNFINISHED_PREFIX)) {
        discard(disk, &folder.join(name));
    }
}
