//! The server's part in persistence: loading while it answers, holding writes back, and stopping safely.

pub(super) mod commands;
pub(super) mod info;
pub(super) mod replies;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::dispatch::Request;
use super::flags::ServerFlags;
use super::replication;
use super::session::Park;
use super::state::Server;
use crate::command::{Flags, Outcome, Refusal};
use crate::config::Config;
use crate::keyspace::{Claim, Modes, Txn};
use crate::persistence::{Storage, StorageError};

/// How long clients are left in the listen queue before they are told that the server is loading.
const QUIET_LOAD: Duration = Duration::from_millis(250);

const LOADING: Refusal = Refusal::new("LOADING Ebbtide is loading the dataset in memory");

/// The process has already changed into `dir`.
pub(super) fn storage(config: &Config) -> Storage {
    Storage {
        folder: std::env::current_dir().unwrap_or_else(|_| ".".into()),
        snapshot_name: config.dbfilename.clone(),
        format: config.rdb_format,
        save_points: config.save.clone(),
        failed_save_stops_writes: config.stop_writes_on_bgsave_error,
        append_only: config.appendonly,
        fsync: config.appendfsync,
        log_folder_name: config.appenddirname.clone(),
        log_stem: config.appendfilename.clone(),
        cuts_torn_tail: config.aof_load_truncated,
        rewrite_growth_percent: config.auto_aof_rewrite_percentage,
        rewrite_min_bytes: config.auto_aof_rewrite_min_size,
    }
}

/// How the server is asked to stop.
#[derive(Clone, Copy, Default)]
pub(super) struct StopOptions {
    /// `None` leaves it to the save points.
    pub(super) save: Option<bool>,
    /// Even if the data cannot be put on disk.
    pub(super) force: bool,
    /// Without waiting for replicas.
    pub(super) now: bool,
}

/// What passes between the main thread and those that start and stop the server.
#[derive(Default)]
pub(super) struct Lifecycle {
    load_failure: Mutex<Option<StorageError>>,
    /// The options of the last SHUTDOWN, and how many stops have failed.
    stop: Mutex<(StopOptions, u64)>,
}

/// Loads the data and then calls `ready`. Returns when that is done, or has taken long enough for clients to
/// be told so.
pub(super) fn load(server: &Arc<Server>, ready: impl FnOnce(&Arc<Server>) + Send + 'static) -> Result<()> {
    let ((done, finished), loader) = (crossbeam_channel::bounded::<()>(0), Arc::clone(server));
    thread::Builder::new().name("ebbtide-load".into()).spawn(move || {
        let _done = done;
        match loader.persistence.recover(|bookmark, dropped| replication::resume(&loader, bookmark, dropped))
        {
            Ok(()) => {
                loader.flags.set(ServerFlags::LOADING, false);
                ready(&loader);
            }
            Err(error) => {
                *loader.lifecycle.load_failure.lock() = Some(error);
                let _ = loader.request_stop();
            }
        }
    })?;
    let _ = finished.recv_timeout(QUIET_LOAD);
    Ok(load_outcome(server)?)
}

pub(super) fn load_outcome(server: &Server) -> Result<(), StorageError> {
    server.lifecycle.load_failure.lock().take().map_or(Ok(()), Err)
}

/// Puts the data on disk, and keeps it from changing until the result is dropped. `None` if that failed and
/// the server must carry on.
pub(super) fn prepare_to_stop(server: &Server) -> Option<Txn<'_>> {
    let options = server.lifecycle.stop.lock().0;
    let closed = match server.persistence.close(options.save) {
        Ok(frozen) => frozen,
        Err(error) if options.force => {
            tracing::error!(%error, "Stopping without all the data on disk");
            None
        }
        Err(error) => {
            tracing::error!(%error, "Not stopping, since data would be lost; SHUTDOWN FORCE stops anyway");
            replication::carry_on(server);
            let mut stop = server.lifecycle.stop.lock();
            server.forget_stop_request();
            *stop = (StopOptions::default(), stop.1 + 1);
            return None;
        }
    };
    // Even with no files, a write that is acknowledged from now on would not reach the replicas.
    let mut frozen = closed.unwrap_or_else(|| server.engine.lock(&Claim::exclusive()));
    frozen.wait_out_others();
    if !options.now {
        replication::see_replicas_off(server);
    }
    Some(frozen)
}

pub(super) fn refuse_while_loading(request: &Request) -> Outcome {
    let is_loading = request.server().flags.get().intersects(ServerFlags::LOADING | ServerFlags::REPLACING);
    if is_loading && !request.flags().contains(Flags::LOADING) { Err(LOADING) } else { Ok(()) }
}

/// Refuses a write that could not be made durable or is sent to a replica, and parks one while a snapshot
/// catches up.
#[inline(always)]
pub(super) fn admit_write(flags: Flags, request: &mut Request) -> Outcome {
    let is_hindered = flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
        && request
            .server()
            .engine
            .modes()
            .intersects(Modes::UNWRITABLE | Modes::CAPTURE_BEHIND | Modes::REPLICA);
    if is_hindered { hinder(flags, request) } else { Ok(()) }
}

#[cold]
fn hinder(flags: Flags, request: &mut Request) -> Outcome {
    if flags.contains(Flags::WRITE) {
        refuse_if_unwritable(request.server())?;
        replication::admit_write(request.worker, request.server().engine.modes())?;
    }
    if request.server().engine.modes().contains(Modes::CAPTURE_BEHIND) {
        request.park(Park::shortly())
    } else {
        Ok(())
    }
}

pub(super) fn refuse_if_unwritable(server: &Server) -> Outcome {
    let reason = server.engine.modes().intersects(Modes::UNWRITABLE).then(|| server.persistence.refusal());
    reason.flatten().map_or(Ok(()), |reason| Err(format!("MISCONF {reason}").into()))
}
