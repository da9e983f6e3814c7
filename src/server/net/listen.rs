//! The main thread: starting, accepting connections, and stopping.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossbeam_channel::Sender;
use mio::{Events, Interest, Poll, Token, Waker};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::mailbox::{Mailbox, Message};
use super::stream::{Accepted, Address, SocketFile, Stream};
use super::systemd;
use super::worker;
use crate::config::Config;
use crate::server::dispatch::access;
use crate::server::observe::metrics;
use crate::server::observe::{Chores, ThreadCounters};
use crate::server::persistence;
use crate::server::session::client::Client;
use crate::server::state::Server;

const WAKER: Token = Token(usize::MAX);
const SIGNALS: Token = Token(usize::MAX - 1);

/// Serves until SIGTERM, SIGINT or SHUTDOWN.
pub(crate) fn run(config: Config) -> Result<()> {
    crate::server::allocator::forgo_huge_pages();
    let poll = Poll::new()?;
    let _signals = watch_signals(&poll)?;
    let (listeners, _socket_file) = bind(&config)?;
    for (index, listener) in listeners.iter().enumerate() {
        listener.register(poll.registry(), Token(index), Interest::READABLE)?;
    }
    let server = Arc::new(Server::new(config, Waker::new(poll.registry(), WAKER)?)?);
    crate::server::replication::start(&server)?;
    metrics::start(&server)?;
    Chores::start(&server)?;
    let workers =
        (0..server.threads).map(|index| worker::start(&server, index)).collect::<io::Result<Vec<_>>>()?;
    let (mailboxes, threads): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
    server.mailboxes.get_or_init(|| mailboxes.clone());
    persistence::load(&server, announce_readiness)?;

    let counters = server.observed.counters.add_thread();
    let ((asks, asked), has_stopped) = (crossbeam_channel::bounded(1), AtomicBool::new(false));
    // A stop may have to wait for a script, and whoever can end that script must still be able to connect.
    let stop = || {
        let mut requests = asked.iter().filter(|()| server.is_stop_requested());
        let _frozen = requests.find_map(|()| persistence::prepare_to_stop(&server));
        mailboxes.iter().for_each(|mailbox| mailbox.send(Message::Stop));
        threads.into_iter().map(thread::JoinHandle::join).for_each(drop);
        has_stopped.store(true, SeqCst);
        server.request_stop()
    };
    thread::scope(|scope| {
        thread::Builder::new().name("ebbtide-stop".into()).spawn_scoped(scope, stop)?;
        let acceptor = Acceptor { server: &server, mailboxes: &mailboxes, counters, accepted: 0 };
        acceptor.run(poll, &listeners, asks, &has_stopped)
    })?;
    persistence::load_outcome(&server)?;
    tracing::info!("Stopped");
    Ok(())
}

fn announce_readiness(server: &Arc<Server>) {
    tracing::info!(threads = server.threads, shards = server.engine.shards(), "Ready to accept connections");
    if let Err(error) = systemd::notify_ready() {
        tracing::warn!(%error, "Cannot tell systemd that the server is ready");
    }
}

/// A signal makes the returned socket readable.
fn watch_signals(poll: &Poll) -> io::Result<mio::net::UnixStream> {
    // Caught so that neither a limit on the size of files nor a closed terminal ends the process unsaved.
    for signal in [SIGXFSZ, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGTERM, SIGINT] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    let mut reader = mio::net::UnixStream::from_std(reader);
    poll.registry().register(&mut reader, SIGNALS, Interest::READABLE)?;
    Ok(reader)
}

fn bind(config: &Config) -> Result<(Vec<Stream>, Option<SocketFile>)> {
    let mut listeners = Vec::new();
    for entry in config.bind.iter().filter(|_| config.port != 0) {
        let (host, optional) = entry.strip_prefix('-').map_or((entry.as_str(), false), |host| (host, true));
        let listen = |address| Stream::listen(&Address::Tcp(address), config.tcp_backlog);
        match resolve(host, config.port).and_then(listen) {
            Ok(listener) => {
                tracing::info!(host, port = config.port, "Listening");
                listeners.push(listener);
            }
            Err(error) if optional && error.kind() != ErrorKind::AddrInUse => {
                tracing::debug!(host, %error, "Not listening")
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot listen on {host}, port {}", config.port));
            }
        }
    }
    let mut socket_file = None;
    if let Some(path) = &config.unixsocket {
        let listening = SocketFile::listen(path, config.unixsocketperm, config.tcp_backlog);
        let (listener, file) = listening.with_context(|| format!("cannot listen on {}", path.display()))?;
        tracing::info!(path = %path.display(), "Listening");
        listeners.push(listener);
        socket_file = Some(file);
    }
    ensure!(!listeners.is_empty(), "there is nothing to listen on: set port and bind, or unixsocket");
    Ok((listeners, socket_file))
}

pub(in crate::server) fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    match host {
        "*" => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        "::*" => Ok((Ipv6Addr::UNSPECIFIED, port).into()),
        _ => (host, port).to_socket_addrs()?.min().ok_or_else(|| ErrorKind::AddrNotAvailable.into()),
    }
}

struct Acceptor<'a> {
    server: &'a Server,
    mailboxes: &'a [Arc<Mailbox>],
    counters: Arc<ThreadCounters>,
    accepted: u64,
}

impl Acceptor<'_> {
    /// Passes requests to stop on to `asks`, and returns when one has succeeded.
    fn run(
        mut self,
        mut poll: Poll,
        listeners: &[Stream],
        asks: Sender<()>,
        has_stopped: &AtomicBool,
    ) -> io::Result<()> {
        /// After a failure such as a lack of descriptors, no new edge tells of those that still wait.
        const RETRY: Duration = Duration::from_millis(100);
        let (mut events, mut failed) = (Events::with_capacity(16), false);
        loop {
            match poll.poll(&mut events, failed.then_some(RETRY)) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ if has_stopped.load(SeqCst) => return Ok(()),
                _ if events.iter().any(|event| event.token() == SIGNALS) => self.server.request_stop()?,
                _ if self.server.is_stop_requested() => _ = asks.try_send(()),
                _ => {}
            }
            failed = false;
            for listener in listeners {
                if let Err(error) = self.accept_all(listener) {
                    tracing::warn!(%error, "Cannot accept a connection");
                    failed = true;
                }
            }
        }
    }

    fn accept_all(&mut self, listener: &Stream) -> io::Result<()> {
        let config = self.server.config();
        loop {
            match listener.accept(Duration::from_secs(config.tcp_keepalive)) {
                Ok(accepted) => self.admit(accepted, &config),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn admit(&mut self, Accepted { stream, peer, local }: Accepted, config: &Config) {
        if let Some(refusal) = access::turn_away(config, &peer, self.server.clients.len()) {
            self.counters.rejected_connections.add(1);
            return stream.refuse(refusal.as_bytes());
        }
        self.counters.connections.add(1);
        let mailbox = &self.mailboxes[self.accepted as usize % self.mailboxes.len()];
        self.accepted += 1;
        let client =
            Arc::new(Client::new(self.server.next_client_id(), peer, local, Some(Arc::clone(mailbox))));
        self.server.clients.insert(client.id, Arc::clone(&client));
        mailbox.send(Message::Connect(stream, client));
    }
}
