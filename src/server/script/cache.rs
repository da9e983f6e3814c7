//! The scripts that all threads share, by the SHA-1 of their source.
//!
//! A script from SCRIPT LOAD stays until SCRIPT FLUSH. One that only EVAL has brought may be evicted, least
//! recently used first, because some clients write their arguments into the source.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::confinement::is_confined;
use super::forecast::{Lookup, lookups};
use super::lexer;
use super::shebang::Flags;

const MAX_EVICTABLE_SCRIPTS: usize = 500;

/// Forty hexadecimal digits, in lower case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Digest([u8; 40]);

impl Hash for Digest {
    /// Many sources with the same first 64 bits are beyond anybody's means.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(&self.0[..16]);
    }
}

impl Digest {
    pub(super) fn of(source: &[u8]) -> Self {
        let digest = sha1_smol::Sha1::from(source).digest().bytes();
        Self(std::array::from_fn(|at| {
            b"0123456789abcdef"[usize::from(digest[at / 2] >> (4 - at % 2 * 4) & 15)]
        }))
    }

    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let mut hex: [u8; 40] = text.try_into().ok()?;
        hex.make_ascii_lowercase();
        Some(Self(hex))
    }

    pub(super) fn hex(&self) -> &[u8] {
        &self.0
    }
}

pub(super) struct Script {
    pub(super) digest: Digest,
    pub(super) source: Arc<[u8]>,
    pub(super) flags: Flags,
    /// It is short, and touches only the keys that it is given.
    pub(super) is_confined: bool,
    pub(super) lookups: Box<[Lookup]>,
    is_cached: AtomicBool,
    last_use: AtomicU64,
}

impl Script {
    /// `code` is what follows any shebang, and compiles.
    pub(super) fn new(digest: Digest, source: &[u8], flags: Flags, code: &[u8]) -> Script {
        let tokens = lexer::tokens(code);
        Script {
            digest,
            source: source.into(),
            flags,
            is_confined: tokens.as_deref().is_some_and(is_confined),
            lookups: tokens.as_deref().map(lookups).unwrap_or_default(),
            is_cached: AtomicBool::new(true),
            last_use: AtomicU64::new(0),
        }
    }

    /// Once false, it stays false.
    #[inline]
    pub(super) fn is_cached(&self) -> bool {
        self.is_cached.load(Relaxed)
    }

    /// Notes a use, at a time that is counted in [`Cache::loads`].
    #[inline]
    pub(super) fn date(&self, loads: u64) {
        if self.last_use.load(Relaxed) != loads {
            self.last_use.store(loads, Relaxed);
        }
    }
}

/// The bytes that a script counts for.
pub(super) fn weight(source: &[u8]) -> usize {
    source.len() + size_of::<(Digest, Script)>()
}

#[derive(Default)]
pub(super) struct Cache {
    scripts: HashMap<Digest, Arc<Script>>,
    evictable: Vec<Digest>,
    loads: u64,
    weight: usize,
}

impl Cache {
    pub(super) fn len(&self) -> usize {
        self.scripts.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    /// How many scripts have ever been added.
    pub(super) fn loads(&self) -> u64 {
        self.loads
    }

    pub(super) fn get(&self, digest: &Digest) -> Option<&Arc<Script>> {
        self.scripts.get(digest)
    }

    /// Adds a script that is not in the cache, as evictable.
    pub(super) fn insert(&mut self, script: Arc<Script>) {
        if self.evictable.len() == MAX_EVICTABLE_SCRIPTS {
            self.evict();
        }
        self.loads += 1;
        self.weight += weight(&script.source);
        self.evictable.push(script.digest);
        self.scripts.insert(script.digest, script);
    }

    pub(super) fn pin(&mut self, digest: &Digest) {
        self.evictable.retain(|other| other != digest);
    }

    /// Returns false if every script is pinned.
    pub(super) fn evict(&mut self) -> bool {
        let last_use = |&at: &usize| self.scripts[&self.evictable[at]].last_use.load(Relaxed);
        let Some(oldest) = (0..self.evictable.len()).min_by_key(last_use) else { return false };
        let evicted = self.scripts.remove(&self.evictable.remove(oldest)).expect("it is cached");
        evicted.is_cached.store(false, Relaxed);
        self.weight -= weight(&evicted.source);
        true
    }

    pub(super) fn clear(&mut self) {
        self.scripts.values().for_each(|script| script.is_cached.store(false, Relaxed));
        *self = Cache { loads: self.loads, ..Cache::default() };
    }
}
