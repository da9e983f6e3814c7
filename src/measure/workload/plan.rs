//! A workload written out in full, so that every strategy meets the very same requests.
//!
//! Times count from the start of a run. Conditional operations are decided here, against a model, so a plan
//! holds only reads, deletions and writes with absolute deadlines, whose effect does not depend on when they
//! run.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::WorkloadOptions;
use crate::measure::keys::write_digits;

pub(super) const MAX_REQUESTS: u64 = 50_000_000;
const MAX_DATA_BYTES: u64 = 16 << 30;
const HOUR_MS: u64 = 3_600_000;

/// An operation as a cache's client asks for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Get,
    Set,
    /// Writes if the key is absent.
    Add,
    /// Writes if the key is present.
    Replace,
    /// Changes a present key and keeps its deadline.
    Modify,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::measure) enum Action {
    Get,
    Set { value_bytes: u32, deadline_ms: Option<u32> },
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::measure) struct Request {
    pub at: Duration,
    pub key: u32,
    pub action: Action,
}

/// Turns a key's number into its name: a prefix, then digits up to the key's length.
#[derive(Debug, PartialEq)]
pub(in crate::measure) struct KeyNames {
    prefix: String,
    lengths: Vec<u16>,
}

impl KeyNames {
    /// Names of the given lengths, or longer where the prefix and the number need more room.
    pub(super) fn new(prefix: &str, mut lengths: Vec<u16>) -> Self {
        let shortest = (prefix.len() + lengths.len().to_string().len()) as u16;
        lengths.iter_mut().for_each(|length| *length = shortest.max(*length));
        Self { prefix: prefix.into(), lengths }
    }

    pub fn count(&self) -> u32 {
        self.lengths.len() as u32
    }

    pub fn length(&self, key: u32) -> u32 {
        self.lengths[key as usize].into()
    }

    pub fn name<'a>(&self, key: u32, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        buffer.resize(self.length(key) as usize, 0);
        let (prefix, digits) = buffer.split_at_mut(self.prefix.len());
        prefix.copy_from_slice(self.prefix.as_bytes());
        write_digits(digits, key.into());
        buffer
    }
}

#[derive(Debug, PartialEq)]
pub(in crate::measure) struct Plan {
    pub title: String,
    pub seed: u64,
    pub names: KeyNames,
    pub databases: u32,
    pub request_threads: u32,
    /// Writes made before the start.
    pub preload: Vec<Request>,
    /// In order of time.
    pub requests: Vec<Request>,
    /// No key falls due after this; later deadlines lie at least an hour beyond it.
    pub horizon_ms: u32,
    pub patience: Duration,
    pub largest_value_bytes: u32,
    /// The most bytes of keys and values that a store can come to hold.
    pub data_bytes: u64,
}

impl Plan {
    pub fn database(&self, key: u32) -> usize {
        (key % self.databases) as usize
    }
}

#[derive(Clone, Copy, Default)]
struct Modelled {
    /// The deadline of a key that was written and not deleted.
    written: Option<Option<u32>>,
    largest_bytes: u32,
}

/// Builds a plan from operations given in order of time.
pub(super) struct Planner {
    pub plan: Plan,
    model: Vec<Modelled>,
}

impl Planner {
    pub fn new(options: &WorkloadOptions, title: String, names: KeyNames, horizon_seconds: f64) -> Self {
        let model = vec![Modelled::default(); names.lengths.len()];
        let plan = Plan {
            title,
            seed: options.seed,
            names,
            databases: options.databases,
            request_threads: options.request_threads,
            preload: Vec::new(),
            requests: Vec::new(),
            horizon_ms: (horizon_seconds * 1e3) as u32,
            patience: Duration::from_secs_f64(options.patience),
            largest_value_bytes: 0,
            data_bytes: 0,
        };
        Self { plan, model }
    }

    /// The deadline of a key that is to die `seconds` after the start.
    fn deadline_ms(&self, seconds: f64) -> u32 {
        let (wanted, horizon) = ((seconds * 1e3) as u64, u64::from(self.plan.horizon_ms));
        (if wanted <= horizon { wanted } else { horizon + HOUR_MS + wanted % HOUR_MS }) as u32
    }

    fn write(&mut self, key: u32, value_bytes: u32, deadline_ms: Option<u32>) -> Action {
        let modelled = &mut self.model[key as usize];
        let bytes = modelled.largest_bytes.max(self.plan.names.length(key) + value_bytes);
        self.plan.data_bytes += u64::from(bytes - modelled.largest_bytes);
        self.plan.largest_value_bytes = self.plan.largest_value_bytes.max(value_bytes);
        *modelled = Modelled { written: Some(deadline_ms), largest_bytes: bytes };
        Action::Set { value_bytes, deadline_ms }
    }

    pub fn preload(&mut self, key: u32, value_bytes: u32, dies_at_seconds: f64) {
        let action = self.write(key, value_bytes, Some(self.deadline_ms(dies_at_seconds)));
        self.plan.preload.push(Request { at: Duration::ZERO, key, action });
    }

    /// Adds an operation at `seconds`. One whose condition fails is a read.
    pub fn request(
        &mut self,
        seconds: f64,
        key: u32,
        operation: Operation,
        value_bytes: u32,
        ttl: Option<f64>,
    ) {
        let alive = |deadline: &Option<u32>| deadline.is_none_or(|ms| seconds * 1e3 < f64::from(ms + 1));
        let action = match (operation, self.model[key as usize].written.filter(alive)) {
            (Operation::Set, _) | (Operation::Add, None) | (Operation::Replace, Some(_)) => {
                self.write(key, value_bytes, ttl.map(|ttl| self.deadline_ms(seconds + ttl)))
            }
            (Operation::Modify, Some(deadline_ms)) => self.write(key, value_bytes, deadline_ms),
            (Operation::Delete, _) => {
                self.model[key as usize].written = None;
                Action::Delete
            }
            _ => Action::Get,
        };
        self.plan.requests.push(Request { at: Duration::from_secs_f64(seconds), key, action });
    }

    pub fn finish(self) -> Result<Plan> {
        let (gibibytes, limit) = (self.plan.data_bytes.div_ceil(1 << 30), MAX_DATA_BYTES >> 30);
        ensure!(gibibytes <= limit, "its keys and values come to {gibibytes} GiB; the limit is {limit} GiB");
        Ok(self.plan)
    }
}
