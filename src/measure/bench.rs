//! `ebbtide bench`: plays a workload against any RESP server.
//!
//! The server may hold a user's data. Every key written here has a prefix drawn at random for this run and a
//! deadline, and is deleted by name afterwards. Nothing is flushed and no setting is changed.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rand::distr::{Alphanumeric, SampleString};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::client::{Batch, Connection};
use super::keys;
use super::outcome::Outcome;
use super::output::{OutputOptions, progress};
use super::run::{Player, Session};
use super::usage::Process;
use super::workload::{Action, Plan, Request, WorkloadOptions};

/// The deadline of a key that a trace writes without one, so that even a killed run leaves nothing for good.
const LAST_DEADLINE_MS: u32 = 3 * 3_600_000;
/// A generous guess at what a server spends on a key beyond its name and value.
const OVERHEAD_BYTES: u64 = 128;

/// The options of `ebbtide bench`.
#[derive(Args, Debug)]
#[group(skip)]
pub struct Options {
    /// The server's port
    #[arg(long)]
    port: u16,
    /// The server's host
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The server's password
    #[arg(long)]
    password: Option<String>,
    /// The server's process on this machine, to read its CPU time and memory from /proc rather than INFO
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    workload: WorkloadOptions,
    #[command(flatten)]
    output: OutputOptions,
}

/// Measures the server and prints the results.
pub fn run(options: &Options) -> Result<()> {
    let mut control = options.connect()?;
    let prefix = format!("ebb:{}:", Alphanumeric.sample_string(&mut rand::rng(), 8));
    // A server's shards cannot be seen from outside, so `skewed` is a storm of one key in ten.
    let plan = options.workload.plan(&prefix, &|name| name.ends_with(b"0"))?;
    check_room(&mut control, &plan)?;
    options.output.check()?;

    let values = keys::value(plan.largest_value_bytes as usize);
    let open = || Remote::new(options.connect()?, &plan, values.as_bytes());
    let mut watcher = open()?;
    watcher.foreign_keys = watcher.stored_keys()?;
    if watcher.foreign_keys > 0 {
        eprintln!(
            "The server holds {} other keys. If that number changes, the results are off.",
            watcher.foreign_keys
        );
    }
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }

    let name = server_name(&mut control);
    let progress = progress(name.clone());
    let player = Player { plan: &plan, progress: &progress, interrupted: &interrupted };
    let mut before = Usage::default();
    let observed = player.load(&mut watcher).and_then(|loaded| {
        loaded.play(&mut watcher, open, || options.usage(&mut control).map(|usage| before = usage))
    });
    let after = options.usage(&mut control);
    progress.set_message("cleaning");
    let cleaned = open().and_then(Remote::clean_up);
    drop(progress);

    let (mut outcome, after) = (Outcome::new(name, observed?), after?);
    outcome.server_cpu_seconds =
        after.cpu_seconds.zip(before.cpu_seconds).map(|(after, before)| after - before);
    (outcome.resident_bytes_start, outcome.resident_bytes_end) =
        (before.resident_bytes, after.resident_bytes);
    options.output.write(&plan, &[outcome])?;
    cleaned.with_context(|| format!("could not delete the keys {prefix}*; they expire within hours"))
}

#[derive(Default)]
struct Usage {
    cpu_seconds: Option<f64>,
    resident_bytes: Option<u64>,
}

impl Options {
    fn connect(&self) -> Result<Connection> {
        let Self { host, port, .. } = self;
        let mut connection = Connection::open((host.as_str(), *port))
            .with_context(|| format!("cannot connect to {host}:{port}"))?;
        if let Some(password) = &self.password {
            connection.call(&["AUTH", password])?;
        }
        connection.call(&["PING"])?;
        Ok(connection)
    }

    /// A server need not have INFO, or every field of it.
    fn usage(&self, control: &mut Connection) -> Result<Usage> {
        if let Some(process) = self.pid.map(Process) {
            let cpu_seconds = Some(Duration::as_secs_f64(&process.cpu()?));
            return Ok(Usage { cpu_seconds, resident_bytes: Some(process.resident_bytes()?) });
        }
        let cpu = control
            .info("cpu")
            .and_then(|cpu| Ok(cpu.field::<f64>("used_cpu_sys")? + cpu.field::<f64>("used_cpu_user")?));
        let resident = control.info("memory").and_then(|memory| memory.field("used_memory_rss"));
        Ok(Usage { cpu_seconds: cpu.ok(), resident_bytes: resident.ok() })
    }
}

fn server_name(control: &mut Connection) -> String {
    // The others give a Redis version too, so theirs are asked for first.
    let named = control.info("server").ok().and_then(|info| {
        ["ebbtide", "valkey", "redis"].iter().find_map(|name| {
            let version: String = info.field(&format!("{name}_version")).ok()?;
            Some(format!(
                "{name} {}",
                version.chars().filter(char::is_ascii_graphic).take(16).collect::<String>()
            ))
        })
    });
    named.unwrap_or_else(|| "server".into())
}

/// Refuses a workload that could push the server over `maxmemory`, where it would evict the user's keys.
fn check_room(control: &mut Connection, plan: &Plan) -> Result<()> {
    let Ok(memory) = control.info("memory") else { return Ok(()) };
    let Ok(limit @ 1..) = memory.field::<u64>("maxmemory") else { return Ok(()) };
    let free = limit.saturating_sub(memory.field("used_memory")?);
    let needed = plan.data_bytes * 5 / 4 + OVERHEAD_BYTES * u64::from(plan.names.count());
    ensure!(
        needed <= free,
        "the workload needs about {needed} bytes and maxmemory leaves {free}, so other keys could be \
         evicted; lower --keys"
    );
    Ok(())
}

struct Remote<'a> {
    connection: Connection,
    plan: &'a Plan,
    values: &'a [u8],
    batch: Batch,
    selected: usize,
    /// The keys that were there before the run.
    foreign_keys: u64,
}

impl<'a> Remote<'a> {
    fn new(connection: Connection, plan: &'a Plan, values: &'a [u8]) -> Result<Self> {
        let mut remote =
            Self { connection, plan, values, batch: Batch::default(), selected: 0, foreign_keys: 0 };
        // Found out before anything is written: after a refused SELECT, writes would go to the wrong
        // database.
        remote.select(plan.databases as usize - 1);
        remote.flush().context("cannot use that many databases")?;
        Ok(remote)
    }

    fn select(&mut self, database: usize) {
        if std::mem::replace(&mut self.selected, database) != database {
            self.batch.command(&["SELECT", itoa::Buffer::new().format(database)]);
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.connection.send(&mut self.batch)?;
        self.connection.drain().map(drop)
    }

    fn clean_up(mut self) -> Result<()> {
        let deletion = |key| Request { at: Duration::ZERO, key, action: Action::Delete };
        let count = self.plan.names.count();
        (0..count).step_by(Self::DEPTH).try_for_each(|first| {
            self.serve(&(first..count).take(Self::DEPTH).map(deletion).collect::<Vec<_>>(), 0)
        })
    }
}

impl Session for Remote<'_> {
    const DEPTH: usize = 256;

    fn serve(&mut self, requests: &[Request], start_ms: u64) -> Result<()> {
        const MAX_BATCH_BYTES: usize = 1 << 20;
        let (mut buffer, mut digits) = (Vec::new(), itoa::Buffer::new());
        for request in requests {
            self.select(self.plan.database(request.key));
            let name = self.plan.names.name(request.key, &mut buffer);
            match request.action {
                Action::Get => self.batch.command(&[b"GET", name]),
                Action::Delete => self.batch.command(&[b"DEL", name]),
                Action::Set { value_bytes, deadline_ms } => {
                    let deadline =
                        digits.format(start_ms + u64::from(deadline_ms.unwrap_or(LAST_DEADLINE_MS)));
                    self.batch.command(&[
                        b"SET",
                        name,
                        &self.values[..value_bytes as usize],
                        b"PXAT",
                        deadline.as_bytes(),
                    ]);
                }
            }
            if self.batch.bytes.len() > MAX_BATCH_BYTES {
                self.flush()?;
            }
        }
        self.flush()
    }

    fn stored_keys(&mut self) -> Result<u64> {
        let mut stored = 0_u64;
        for database in 0..self.plan.databases as usize {
            self.select(database);
            self.connection.send(&mut self.batch)?;
            stored = stored.saturating_add(self.connection.key_count()?);
        }
        Ok(stored.saturating_sub(self.foreign_keys))
    }
}
