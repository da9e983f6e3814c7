//! The unusual states of a connection and of the server, so that a plain request tests two words for all of
//! them.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crossbeam_utils::CachePadded;

bitflags::bitflags! {
    /// A connection with any of these takes the careful path through `dispatch`.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub(super) struct SessionFlags: u32 {
        const UNAUTHENTICATED = 1 << 31;
        const MULTI = 1;
        const BLOCKED = 1 << 1;
        const SUBSCRIBED = 1 << 2;
        const TRACKING = 1 << 3;
        const NO_TOUCH = 1 << 4;
        const REPLY_OFF = 1 << 5;
        const REPLY_SKIP = 1 << 6;
        /// CLIENT CACHING has marked the next command.
        const CACHING = 1 << 7;
        /// It has asked for the replication stream, and another thread writes to it.
        const REPLICA = 1 << 16;
        /// Only in a profile: the link to this server's primary.
        const PRIMARY = 1 << 17;
        const SILENT = Self::REPLY_OFF.bits() | Self::REPLY_SKIP.bits();
    }
}

bitflags::bitflags! {
    /// With any of these, every request takes the careful path through `dispatch`.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub(super) struct ServerFlags: u32 {
        const PAUSED = 1;
        /// The files are being loaded at start-up.
        const LOADING = 1 << 12;
        const CLUSTER = 1 << 16;
        /// Fewer than `min-replicas-to-write` are in touch.
        const FEW_REPLICAS = 1 << 17;
        /// The link to the primary is down, and `replica-serve-stale-data` is off.
        const STALE = 1 << 18;
        /// A primary's snapshot is arriving to replace unrelated data.
        const REPLACING = 1 << 19;
        /// A script is overdue.
        const BUSY = 1 << 8;
    }
}

/// Every request reads it, so it shares its cache line with nothing that is written.
#[derive(Default)]
pub(super) struct SharedFlags(CachePadded<AtomicU32>);

impl SharedFlags {
    #[inline(always)]
    pub(super) fn get(&self) -> ServerFlags {
        ServerFlags::from_bits_retain(self.0.load(SeqCst))
    }

    pub(super) fn set(&self, flags: ServerFlags, on: bool) {
        if on {
            self.0.fetch_or(flags.bits(), SeqCst);
        } else {
            self.0.fetch_and(!flags.bits(), SeqCst);
        }
    }
}
