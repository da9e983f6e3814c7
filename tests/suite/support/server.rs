//! A server process with its own port and folder, killed when its handle is dropped.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use super::{Client, eventually};

/// The path of a real peer's program, such as `peer_program("valkey", "valkey-cli")`.
pub fn peer_program(peer: &str, name: &str) -> PathBuf {
    peer_path(&format!("{peer}/bin/{name}"))
}

/// Something that must exist under the folder of real peers.
pub fn peer_path(relative: &str) -> PathBuf {
    let peers = std::env::var_os("EBBTIDE_PEERS").expect("EBBTIDE_PEERS must name the folder of real peers");
    let path = Path::new(&peers).join(relative);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// A loopback port that the kernel gives to nobody else while this value lives.
///
/// The socket is bound but never listens, so a server that sets `SO_REUSEADDR` can take the port, and take
/// it again after a restart.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self(socket)
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().as_socket().unwrap().port()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Ebbtide,
    Redis,
    Valkey,
}

impl Program {
    /// Starts the program with `flags` after the usual ones, and waits until it serves.
    pub fn start(self, flags: &[&str]) -> Server {
        self.start_in(TempDir::new().unwrap(), flags)
    }

    /// Like [`Self::start`], in a folder that the test has filled.
    pub fn start_in(self, dir: TempDir, flags: &[&str]) -> Server {
        let mut server = self.spawn_in(dir, flags);
        server.await_ready();
        server
    }

    /// Starts the program without waiting, for tests of a refused start.
    ///
    /// A first flag without dashes is a configuration file, relative to `dir`.
    pub fn spawn_in(self, dir: TempDir, flags: &[&str]) -> Server {
        let port = Port::reserve();
        let flags: Vec<String> = flags.iter().map(ToString::to_string).collect();
        let child = self.spawn(&port, dir.path(), &flags);
        Server { program: self, flags, child, port, dir }
    }

    fn command(self) -> Command {
        match self {
            Self::Ebbtide => {
                let mut command = Command::new(env!("CARGO_BIN_EXE_ebbtide"));
                command.arg("serve");
                command
            }
            Self::Redis => Command::new(peer_program("redis", "redis-server")),
            Self::Valkey => Command::new(peer_program("valkey", "valkey-server")),
        }
    }

    fn spawn(self, port: &Port, dir: &Path, flags: &[String]) -> Child {
        let log = File::options().create(true).append(true).open(dir.join(LOG_FILE)).unwrap();
        let has_file = flags.first().is_some_and(|first| !first.starts_with("--"));
        let (file, flags) = flags.split_at(usize::from(has_file));
        let mut command = self.command();
        command.args(file).args(["--port", &port.number().to_string(), "--bind", "127.0.0.1"]);
        command.arg("--dir").arg(dir).args(["--save", ""]).args(flags);
        command.current_dir(dir).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        command.spawn().unwrap()
    }
}

const LOG_FILE: &str = "output.log";

pub struct Server {
    program: Program,
    flags: Vec<String>,
    child: Child,
    port: Port,
    dir: TempDir,
}

impl Server {
    /// Ebbtide with its default settings.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Ebbtide with more flags, such as `&["--threads", "4"]`.
    pub fn with(flags: &[&str]) -> Self {
        Program::Ebbtide.start(flags)
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that the process has printed, over every restart.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join(LOG_FILE)).unwrap()).into_owned()
    }

    /// A new RESP2 connection.
    pub fn client(&self) -> Client {
        Client::connect(self.port()).unwrap()
    }

    /// A new RESP3 connection.
    pub fn client3(&self) -> Client {
        let mut client = self.client();
        assert_eq!(client.run("HELLO 3").field("proto").int(), 3);
        client
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// No file may grow beyond so many bytes, as if the disk were full.
    pub fn limit_files(&self, bytes: Option<u64>) {
        let limit = Rlimit { current: bytes, maximum: None };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Fsize, limit).unwrap();
    }

    /// Sends SIGTERM and waits for the process to end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.await_exit()
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the server exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Starts again with the same port, folder and flags, after `kill -9` if it still runs.
    pub fn restart(&mut self) {
        self.kill();
        self.child = self.program.spawn(&self.port, self.dir.path(), &self.flags);
        self.await_ready();
    }

    /// Ends the process and gives up its folder, for another program or other flags to start in.
    pub fn into_dir(mut self) -> TempDir {
        self.kill();
        std::mem::replace(&mut self.dir, TempDir::new().unwrap())
    }

    fn await_ready(&mut self) {
        eventually("the server is ready", || {
            if let Some(status) = self.child.try_wait().unwrap() {
                panic!("{:?} ended with {status}:\n{}", self.program, self.log());
            }
            let reply = Client::connect(self.port()).and_then(|mut client| client.try_call(&["PING"]));
            reply.is_ok_and(|reply| !reply.is_error("LOADING"))
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{:?} on port {} printed:\n{}", self.program, self.port(), self.log());
        }
    }
}

/// A process that stands beside the servers, such as a proxy. It is killed when this is dropped.
pub struct Helper(Child, PathBuf);

impl Helper {
    pub fn start(command: &mut Command, dir: &Path) -> Self {
        let log = File::create(dir.join(LOG_FILE)).unwrap();
        command.current_dir(dir).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self(command.spawn().unwrap(), dir.join(LOG_FILE))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("A helper printed:\n{}", fs::read_to_string(&self.1).unwrap_or_default());
        }
    }
}
