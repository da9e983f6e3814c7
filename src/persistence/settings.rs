//! Where the files are, and when they are written.

use std::path::PathBuf;
use std::time::Duration;

use crate::rdb::RdbFormat;

/// When the append-only log is synced to disk. Under each, a write is in the operating system's hands before
/// it is acknowledged, so it outlives the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendFsync {
    /// Before a write is acknowledged. Concurrent writes share a sync.
    Always,
    /// Once a second.
    EverySecond,
    /// When the kernel chooses.
    No,
}

/// A snapshot is due when both have been reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    /// Time since the last snapshot.
    pub seconds: u64,
    /// Changes since the last snapshot.
    pub changes: u64,
}

/// How a keyspace is kept on disk, for [`Builder::storage`](crate::Builder::storage). The files are those of
/// the server, and of Redis.
#[derive(Clone, Debug)]
#[must_use]
pub struct Storage {
    pub(crate) folder: PathBuf,
    pub(crate) snapshot_name: String,
    pub(crate) format: RdbFormat,
    pub(crate) save_points: Vec<SavePoint>,
    pub(crate) failed_save_stops_writes: bool,
    pub(crate) append_only: bool,
    pub(crate) fsync: AppendFsync,
    pub(crate) log_folder_name: String,
    /// What the names of the log's files start with.
    pub(crate) log_stem: String,
    pub(crate) cuts_torn_tail: bool,
    pub(crate) rewrite_growth_percent: u64,
    pub(crate) rewrite_min_bytes: u64,
}

impl Storage {
    /// An append-only log that is synced every second, so that a crash of the process loses nothing and one
    /// of the machine about a second. A folder that has only a snapshot is loaded from that.
    pub fn log(folder: impl Into<PathBuf>) -> Storage {
        Storage { append_only: true, save_points: Vec::new(), ..Storage::snapshots(folder) }
    }

    /// Snapshots alone: when the keyspace is dropped, after an hour with a change, after five minutes with
    /// 100, and after a minute with 10,000. A crash loses what came after the last.
    pub fn snapshots(folder: impl Into<PathBuf>) -> Storage {
        let points = [(3600, 1), (300, 100), (60, 10_000)];
        Storage {
            folder: folder.into(),
            snapshot_name: "dump.rdb".into(),
            format: RdbFormat::default(),
            save_points: points.map(|(seconds, changes)| SavePoint { seconds, changes }).into(),
            failed_save_stops_writes: true,
            append_only: false,
            fsync: AppendFsync::EverySecond,
            log_folder_name: "appendonlydir".into(),
            log_stem: "appendonly.aof".into(),
            cuts_torn_tail: true,
            rewrite_growth_percent: 100,
            rewrite_min_bytes: 64 << 20,
        }
    }

    /// When the log is synced.
    pub fn fsync(self, fsync: AppendFsync) -> Storage {
        Storage { fsync, ..self }
    }

    /// Adds a save point: a snapshot is taken once `period` has passed, in whole seconds and at least one,
    /// and there have been so many changes.
    pub fn save_after(mut self, period: Duration, changes: u64) -> Storage {
        self.save_points.push(SavePoint { seconds: period.as_secs().max(1), changes });
        self
    }

    /// Which other servers can load the snapshots.
    pub fn format(self, format: RdbFormat) -> Storage {
        Storage { format, ..self }
    }

    /// Whether anything is written without being asked for.
    pub(crate) fn is_automatic(&self) -> bool {
        self.append_only || !self.save_points.is_empty()
    }

    pub(super) fn snapshot_path(&self) -> PathBuf {
        self.folder.join(&self.snapshot_name)
    }

    pub(super) fn log_folder(&self) -> PathBuf {
        self.folder.join(&self.log_folder_name)
    }

    pub(super) fn manifest_name(&self) -> String {
        format!("{}.manifest", self.log_stem)
    }

    /// Exists while the first log is being made, to tell its files from those of one that has lost its
    /// manifest.
    pub(super) fn first_rewrite_marker(&self) -> PathBuf {
        self.log_folder().join(format!("{}.first-rewrite", self.log_stem))
    }

    /// Whether a file in the log's folder is named as a base or an increment.
    pub(super) fn names_a_part(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.log_stem).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
        rest.is_some_and(|(sequence, ending)| {
            sequence.parse::<u64>().is_ok() && ["base.rdb", "base.aof", "incr.aof"].contains(&ending)
        })
    }
}
