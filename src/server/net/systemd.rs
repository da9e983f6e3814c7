//! Telling systemd that the server is ready. Redis's own unit files have `Type=notify`, and would give up on
//! a server that said nothing.

use std::ffi::OsStr;
use std::io;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub(super) fn notify_ready() -> io::Result<()> {
    std::env::var_os("NOTIFY_SOCKET").map_or(Ok(()), |socket| notify(&socket))
}

fn notify(socket: &OsStr) -> io::Result<()> {
    let address = match socket.as_bytes() {
        #[cfg(target_os = "linux")]
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address).map(drop)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn readiness_reaches_a_path_or_an_abstract_name() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("notify").display().to_string();
        for (socket, address) in [
            (path.clone(), SocketAddr::from_pathname(&path)),
            (format!("@{path}"), SocketAddr::from_abstract_name(&path)),
        ] {
            let (manager, mut message) = (UnixDatagram::bind_addr(&address.unwrap()).unwrap(), [0; 16]);
            notify(socket.as_ref()).unwrap();
            let len = manager.recv(&mut message).unwrap();
            assert_eq!(&message[..len], b"READY=1");
        }
    }
}
