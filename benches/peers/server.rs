//! Starts and stops the servers, each on loopback with a folder of its own, and keeps them off the client's
//! core.
//!
//! All three run with their default settings, less persistence: on one core the peers' I/O threads only cost
//! them. A scenario adds what helps a peer in its case, and `--peer-set` adds anything else.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use ebbtide::measure::client::Connection;
use ebbtide::measure::usage::Process;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use crate::Options;

const WAIT_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Program {
    Ebbtide,
    Redis,
    Valkey,
}

#[derive(Clone, Copy)]
pub struct Cores {
    pub server: usize,
    pub client: usize,
}

impl Cores {
    /// Takes the first two cores that this process may use.
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (server, client) = cores.next().zip(cores.next()).context("two cores are needed")?;
        Ok(Self { server, client })
    }
}

/// Confines this thread, and the threads and processes that it starts from now on.
fn pin(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    Ok(sched_setaffinity(None, &set)?)
}

pub fn peers_folder() -> Result<PathBuf> {
    let folder = env::var_os("EBBTIDE_PEERS").map(PathBuf::from);
    folder.context("set EBBTIDE_PEERS to a folder that holds redis/bin and valkey/bin")
}

/// Lets this process, and the servers that it starts, have as many connections as the system allows.
pub fn allow_all_descriptors() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// Polls until `done` holds.
pub fn wait_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < WAIT_LIMIT, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// One of the programs, ready to be started.
pub struct Rig<'a> {
    pub program: Program,
    pub options: &'a Options,
    pub cores: Cores,
    path: PathBuf,
}

impl<'a> Rig<'a> {
    pub fn new(program: Program, options: &'a Options, cores: Cores) -> Result<Self> {
        let path = match program {
            Program::Ebbtide => options.ebbtide.clone(),
            Program::Redis => peers_folder()?.join("redis/bin/redis-server"),
            Program::Valkey => peers_folder()?.join("valkey/bin/valkey-server"),
        };
        Ok(Self { program, options, cores, path })
    }

    pub fn version(&self) -> Result<String> {
        let output = Command::new(&self.path).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// `settings` if this is a peer, for what only tunes Redis's internals.
    pub fn for_peers<'s>(&self, settings: &'s str) -> &'s str {
        if self.program == Program::Ebbtide { "" } else { settings }
    }

    /// Starts an empty server on the server's core. `settings` are flags such as `--maxmemory 100mb`.
    pub fn start(&self, settings: &str) -> Result<Server> {
        self.start_on(&[self.cores.server], settings)
    }

    pub fn start_on(&self, cores: &[usize], settings: &str) -> Result<Server> {
        self.start_in(TempDir::new()?, cores, settings)
    }

    /// Starts a server on whatever `folder` holds, and returns once it serves requests.
    pub fn start_in(&self, folder: TempDir, cores: &[usize], settings: &str) -> Result<Server> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let log_path = folder.path().join("server.log");
        let log = File::create(&log_path)?;
        let mut command = Command::new(&self.path);
        let mut further = &self.options.peer_set;
        if self.program == Program::Ebbtide {
            command.arg("serve");
            further = &self.options.set;
        }
        command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", "", "--dir"]);
        command.arg(folder.path()).args(settings.split_whitespace()).stderr(log.try_clone()?).stdout(log);
        for setting in further.chunks(2) {
            command.arg(format!("--{}", setting[0])).arg(&setting[1]);
        }

        pin(cores)?;
        let child = command.spawn();
        pin(&[self.cores.client])?;
        let mut child = Running(child?);
        wait_until("the server to start", || {
            if let Some(status) = child.0.try_wait()? {
                let log = fs::read_to_string(&log_path)?;
                bail!("the server ended with {status}: {}", log.lines().last().unwrap_or_default());
            }
            Ok(Connection::open(address).and_then(|mut connection| connection.key_count()).is_ok())
        })?;
        Ok(Server { address, process: Process(child.0.id()), _child: child, folder })
    }
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running server, killed when dropped.
pub struct Server {
    pub address: SocketAddr,
    pub process: Process,
    _child: Running,
    folder: TempDir,
}

impl Server {
    pub fn connect(&self) -> Result<Connection> {
        Connection::open(self.address)
    }

    pub fn connections(&self, count: u16) -> Result<Vec<Connection>> {
        // A reply shows that the server has accepted the connection, which is no part of a timed run.
        let accepted = |mut connection: Connection| connection.call(&["PING"]).map(|_| connection);
        (0..count).map(|_| accepted(self.connect()?)).collect()
    }

    /// Kills the server and keeps its files.
    pub fn into_folder(self) -> TempDir {
        self.folder
    }
}
