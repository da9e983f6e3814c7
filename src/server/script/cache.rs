//! The scripts that all threads share, by the SHA-1 of their source.
//!
//! A script from SCRIPT LOAD stays until SCRIPT FLUSH. One that only EVAL has brought may be evicted, least
//! recently used first, because some clients write their arguments into the source.

use std::collections::HashMap;

use super::shebang::Flags;

const MAX_EVICTABLE_SCRIPTS: usize = 500;

/// Forty hexadecimal digits, in lower case.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Digest([u8; 40]);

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
    pub(super) source: Box<[u8]>,
    pub(super) flags: Flags,
}

/// The bytes that a script counts for.
pub(super) fn weight(source: &[u8]) -> usize {
    source.len() + size_of::<(Digest, Cached)>()
}

struct Cached {
    script: Script,
    last_use: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    scripts: HashMap<Digest, Cached>,
    evictable: Vec<Digest>,
    uses: u64,
    weight: usize,
}

impl Cache {
    pub(super) fn len(&self) -> usize {
        self.scripts.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn peek(&self, digest: &Digest) -> Option<&Script> {
        self.scripts.get(digest).map(|cached| &cached.script)
    }

    /// Counts as a use.
    pub(super) fn get(&mut self, digest: &Digest) -> Option<&Script> {
        let cached = self.scripts.get_mut(digest)?;
        self.uses += 1;
        cached.last_use = self.uses;
        Some(&cached.script)
    }

    /// Adds a script that is not in the cache, as evictable.
    pub(super) fn insert(&mut self, digest: Digest, script: Script) {
        if self.evictable.len() == MAX_EVICTABLE_SCRIPTS {
            self.evict();
        }
        self.weight += weight(&script.source);
        self.scripts.insert(digest, Cached { script, last_use: self.uses });
        self.evictable.push(digest);
    }

    pub(super) fn pin(&mut self, digest: &Digest) {
        self.evictable.retain(|other| other != digest);
    }

    /// Returns false if every script is pinned.
    pub(super) fn evict(&mut self) -> bool {
        let oldest = (0..self.evictable.len()).min_by_key(|&at| self.scripts[&self.evictable[at]].last_use);
        let evicted = oldest.and_then(|at| self.scripts.remove(&self.evictable.swap_remove(at)));
        evicted.inspect(|evicted| self.weight -= weight(&evicted.script.source)).is_some()
    }
}
