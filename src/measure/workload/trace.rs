//! Reads a trace in the CSV format of twitter/cache-trace.
//!
//! A trace's keys are only numbered. Their names never reach a store, so a trace cannot touch a user's keys.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, Trim};

use super::plan::{KeyNames, Operation, Plan, Planner};
use super::{MAX_SECONDS, WorkloadOptions};

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_VALUE_BYTES: u64 = 16 << 20;
const COLUMNS: [&str; 7] = ["timestamp", "key", "key size", "value size", "client", "operation", "TTL"];

struct Row {
    second: u32,
    key: u32,
    value_bytes: u32,
    operation: Operation,
    ttl_seconds: u32,
}

#[derive(Default)]
struct Trace {
    rows: Vec<Row>,
    key_numbers: HashMap<Vec<u8>, u32>,
    key_lengths: Vec<u16>,
}

/// The start of a field, safe to print.
fn quoted(field: &[u8]) -> String {
    format!("\"{}\"", field[..field.len().min(40)].escape_ascii())
}

fn number(record: &ByteRecord, column: usize, most: u64) -> Result<u32> {
    let number = str::from_utf8(&record[column]).ok().and_then(|text| text.parse::<u32>().ok());
    number.filter(|&number| u64::from(number) <= most).with_context(|| {
        format!("the {} is {}, not a whole number from 0 to {most}", COLUMNS[column], quoted(&record[column]))
    })
}

fn operation(name: &[u8]) -> Result<Operation> {
    Ok(match name.to_ascii_lowercase().as_slice() {
        b"get" | b"gets" => Operation::Get,
        b"set" => Operation::Set,
        b"add" => Operation::Add,
        b"replace" | b"cas" => Operation::Replace,
        b"append" | b"prepend" | b"incr" | b"decr" => Operation::Modify,
        b"delete" => Operation::Delete,
        _ => bail!(
            "the operation {} is none of get, gets, set, add, replace, cas, append, prepend, incr, decr, \
             delete",
            quoted(name)
        ),
    })
}

impl Trace {
    fn read(input: impl Read) -> Result<Self> {
        let mut input = input.take(MAX_FILE_BYTES);
        let mut reader =
            ReaderBuilder::new().has_headers(false).flexible(true).trim(Trim::All).from_reader(&mut input);
        let (mut trace, mut record) = (Self::default(), ByteRecord::new());
        while reader.read_byte_record(&mut record)? {
            ensure!(
                reader.position().byte() < MAX_FILE_BYTES,
                "it reaches the limit of 1 GiB; pass its first part"
            );
            if record.iter().all(<[u8]>::is_empty) {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            let hint = if trace.rows.is_empty() { " (a trace has no header)" } else { "" };
            trace.add(&record).with_context(|| format!("line {line}{hint}"))?;
        }
        ensure!(!trace.rows.is_empty(), "it holds no requests");
        trace.rows.sort_by_key(|row| row.second);
        Ok(trace)
    }

    fn add(&mut self, record: &ByteRecord) -> Result<()> {
        let found = record.len();
        ensure!(
            found == COLUMNS.len(),
            "expected 7 fields between commas ({}), found {found}",
            COLUMNS.join(", ")
        );
        let second = number(record, 0, u32::MAX.into())?;
        ensure!(!record[1].is_empty(), "the key is empty");
        let key_bytes = number(record, 2, u16::MAX.into())? as u16;
        let value_bytes = number(record, 3, MAX_VALUE_BYTES)?;
        let (operation, ttl_seconds) = (operation(&record[5])?, number(record, 6, u32::MAX.into())?);
        let key = *self.key_numbers.entry(record[1].to_vec()).or_insert_with(|| {
            self.key_lengths.push(key_bytes);
            self.key_lengths.len() as u32 - 1
        });
        self.rows.push(Row { second, key, value_bytes, operation, ttl_seconds });
        Ok(())
    }

    /// When each row is sent, in the trace's seconds from its first. The rows of one second spread over it.
    fn times(&self) -> impl Iterator<Item = (f64, &Row)> {
        let first = self.rows[0].second;
        self.rows.chunk_by(|left, right| left.second == right.second).flat_map(move |rows| {
            let time =
                move |index, row: &Row| f64::from(row.second - first) + index as f64 / rows.len() as f64;
            rows.iter().enumerate().map(move |(index, row)| (time(index, row), row))
        })
    }

    /// The speed at which all requests, and half of the deadlines, fall within `seconds`; never slower than
    /// life.
    fn fitted_speed(&self, length: f64, seconds: f64) -> f64 {
        let with_ttl = self.times().filter(|(_, row)| row.ttl_seconds > 0);
        let mut deadlines: Vec<_> = with_ttl.map(|(time, row)| time + f64::from(row.ttl_seconds)).collect();
        deadlines.sort_unstable_by(f64::total_cmp);
        let median = deadlines.get(deadlines.len() / 2).copied().unwrap_or_default();
        (length.max(median) / seconds).ceil()
    }
}

pub(super) fn plan(options: &WorkloadOptions, prefix: &str, path: &Path) -> Result<Plan> {
    ensure!(options.request_threads > 0, "it is all requests, so it needs --request-threads of 1 or more");
    let mut trace = Trace::read(File::open(path)?)?;
    let length = f64::from(trace.rows[trace.rows.len() - 1].second - trace.rows[0].second) + 1.0;
    let room = options.seconds.max(trace.rows.len() as f64 / f64::from(options.rate));
    let speed = options.speed.unwrap_or_else(|| trace.fitted_speed(length, room));
    let horizon = (length / speed).max(if options.speed.is_some() { options.seconds } else { room });
    ensure!(
        horizon <= MAX_SECONDS,
        "it would play for {horizon:.0} s and the limit is {MAX_SECONDS} s; raise --speed"
    );

    let title = format!("{} at {speed} times its speed", path.file_name().unwrap_or_default().display());
    let names = KeyNames::new(prefix, std::mem::take(&mut trace.key_lengths));
    let mut planner = Planner::new(options, title.replace(char::is_control, " "), names, horizon);
    for (time, row) in trace.times() {
        let ttl = (row.ttl_seconds > 0).then(|| f64::from(row.ttl_seconds) / speed);
        planner.request(time / speed, row.key, row.operation, row.value_bytes, ttl);
    }
    planner.finish()
}
