//! What can go wrong with the files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::rdb::{Damage, Fault};

/// Why a keyspace's files could not be loaded or written.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// Another process, or another keyspace in this one, keeps its files there.
    #[error("the folder {} is locked: it is in use by another process", folder.display())]
    FolderInUse {
        /// The folder.
        folder: PathBuf,
    },
    /// A file is damaged, or holds something that Ebbtide lacks. It has been left as it is.
    #[error("cannot load {}: at offset {offset}, {reason}", file.display())]
    Unloadable {
        /// The file.
        file: PathBuf,
        /// Where the item at fault begins.
        offset: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// The operating system refused.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
}

impl StorageError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> StorageError {
        |cause| StorageError::Io { path: path.into(), cause: Arc::new(cause) }
    }

    pub(super) fn unloadable(file: &Path, offset: u64, reason: impl ToString) -> StorageError {
        StorageError::Unloadable { file: file.into(), offset, reason: reason.to_string() }
    }

    pub(super) fn damaged(file: &Path) -> impl Fn(Damage) -> StorageError {
        |Damage { offset, fault }| match fault {
            Fault::Io(cause) => StorageError::io(file)(cause),
            fault => StorageError::unloadable(file, offset, fault),
        }
    }

    pub(super) fn is_cancellation(&self) -> bool {
        matches!(self, StorageError::Io { cause, .. } if cause.kind() == io::ErrorKind::ConnectionAborted)
    }
}
