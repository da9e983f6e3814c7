//! TCP and Unix sockets behind one type.

use std::fs;
use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

/// A socket of either kind. It does not block, unless it comes from [`Stream::connect`].
pub(in crate::server) struct Stream(Socket);

/// One end of a connection.
#[derive(Clone, Debug)]
pub(in crate::server) enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    pub(in crate::server) fn is_local(&self) -> bool {
        match self {
            Address::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Address::Unix(_) => true,
        }
    }
}

/// As CLIENT LIST shows it.
impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Address::Tcp(address) => address.fmt(formatter),
            Address::Unix(path) => write!(formatter, "{}:0", path.display()),
        }
    }
}

pub(in crate::server) struct Accepted {
    pub(in crate::server) stream: Stream,
    pub(in crate::server) peer: Address,
    pub(in crate::server) local: Address,
}

/// A Unix socket's name, which is removed when this is dropped.
pub(in crate::server) struct SocketFile(PathBuf);

impl SocketFile {
    /// Replaces a socket that a killed server left behind, but nothing else. A `mode` of zero keeps the
    /// umask's.
    pub(in crate::server) fn listen(
        path: &Path,
        mode: u32,
        backlog: u32,
    ) -> io::Result<(Stream, SocketFile)> {
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
            && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        let (listener, file) =
            (Stream::listen(&Address::Unix(path.into()), backlog)?, SocketFile(path.into()));
        if mode != 0 {
            fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        }
        Ok((listener, file))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

impl Stream {
    /// Closes a new connection with these words, as far as it takes them.
    pub(in crate::server) fn refuse(self, words: &[u8]) {
        self.write(words).ok();
        // Closing on unread input would reset the connection, and the words could be lost.
        self.read(&mut [0; 4096]).ok();
    }

    pub(in crate::server) fn listen(address: &Address, backlog: u32) -> io::Result<Stream> {
        let address = match address {
            Address::Tcp(address) => SockAddr::from(*address),
            Address::Unix(path) => SockAddr::unix(path)?,
        };
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        if address.domain() == Domain::IPV6 {
            socket.set_only_v6(true)?;
        }
        // Nothing is congested within a host, where pacing such as BBR's only sets a timer for each burst.
        // Connections inherit this; set later, it would leave the pacing on. If it is refused, the system's
        // choice still works.
        #[cfg(target_os = "linux")]
        if address.as_socket().is_some_and(|address| address.ip().is_loopback()) {
            socket.set_tcp_congestion(b"reno").ok();
        }
        socket.bind(&address)?;
        socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
        socket.set_nonblocking(true)?;
        Ok(Stream(socket))
    }

    /// A `keepalive` of zero sends no probes.
    pub(in crate::server) fn accept(&self, keepalive: Duration) -> io::Result<Accepted> {
        /// The most that Linux accepts.
        const MAX_KEEPALIVE: Duration = Duration::from_secs(32_767);
        let (socket, peer) = self.0.accept()?;
        socket.set_nonblocking(true)?;
        let local = socket.local_addr()?;
        let (Some(peer), Some(tcp_local)) = (peer.as_socket(), local.as_socket()) else {
            let path = Address::Unix(local.as_pathname().map(Path::to_owned).unwrap_or_default());
            return Ok(Accepted { stream: Stream(socket), peer: path.clone(), local: path });
        };
        socket.set_tcp_nodelay(true)?;
        if !keepalive.is_zero() {
            let idle = keepalive.min(MAX_KEEPALIVE);
            let interval = (idle / 3).max(Duration::from_secs(1));
            socket.set_tcp_keepalive(
                &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3),
            )?;
        }
        Ok(Accepted { stream: Stream(socket), peer: Address::Tcp(peer), local: Address::Tcp(tcp_local) })
    }

    /// Connecting and writing block for up to `timeout`, and reading for up to `read_timeout`.
    pub(in crate::server) fn connect(
        peer: SocketAddr,
        timeout: Duration,
        read_timeout: Duration,
    ) -> io::Result<Accepted> {
        let socket = TcpStream::connect_timeout(&peer, timeout)?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(timeout))?;
        socket.set_read_timeout(Some(read_timeout))?;
        let local = Address::Tcp(socket.local_addr()?);
        Ok(Accepted { stream: Stream(socket.into()), peer: Address::Tcp(peer), local })
    }

    pub(in crate::server) fn shut_down(&self) {
        // It fails only if the connection has ended already.
        self.0.shutdown(Shutdown::Both).ok();
    }

    /// Readiness is reported on edges, so one registration lasts until the socket closes.
    pub(in crate::server) fn register(
        &self,
        registry: &Registry,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        registry.register(&mut SourceFd(&self.0.as_raw_fd()), token, interest)
    }

    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub(in crate::server) fn descriptor(&self) -> i32 {
        self.0.as_raw_fd()
    }

    /// Whether the next read would find the end of the stream, or an error.
    pub(in crate::server) fn has_ended(&self) -> bool {
        match self.0.peek(&mut [std::mem::MaybeUninit::uninit()]) {
            Ok(count) => count == 0,
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        }
    }

    #[inline]
    pub(in crate::server) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }

    #[inline]
    pub(in crate::server) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0).write(bytes)
    }

    pub(in crate::server) fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    pub(super) fn write_vectored(&self, slices: &[IoSlice]) -> io::Result<usize> {
        (&self.0).write_vectored(slices)
    }
}
