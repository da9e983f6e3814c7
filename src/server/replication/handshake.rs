//! A replica's connection to its primary, and what they say before the data.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::TICK;
use super::backlog::Position;
use crate::config::Config;
use crate::keyspace::Tick;
use crate::persistence::{Bookmark, ID_BYTES};
use crate::resp::encode_request;
use crate::server::flags::SessionFlags;
use crate::server::net::stream::{Accepted, Stream};
use crate::server::session::client::Client;
use crate::server::state::Server;

const MAX_LINE_BYTES: u64 = 1024;
/// The Valkey release whose snapshots we read. For a replica that names none, it refuses to send field
/// deadlines.
const VALKEY_VERSION: &[u8] = b"9.0.0";

pub(super) struct Wire {
    stream: Arc<Stream>,
    /// Stands for the primary in CLIENT LIST and KILL.
    pub(super) client: Arc<Client>,
    pub(super) timeout: Duration,
    silent_since: Option<Instant>,
}

impl Wire {
    pub(super) fn connect(server: &Server, (host, port): &(String, u16)) -> Result<Wire> {
        let timeout = Duration::from_secs(server.config().repl_timeout);
        let mut connected = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host.as_str(), *port).to_socket_addrs().context("cannot resolve its name")? {
            connected = connected.or_else(|_| Stream::connect(address, timeout, TICK));
        }
        let Accepted { stream, peer, local } = connected.context("cannot connect")?;
        let (stream, client) = (Arc::new(stream), Client::new(server.next_client_id(), peer, local, None));
        client.attach(&stream);
        client.profile.lock().flags = SessionFlags::PRIMARY;
        Ok(Wire { stream, client: Arc::new(client), timeout, silent_since: None })
    }

    pub(super) fn send(&self, args: &[&[u8]]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_request(&mut request, args);
        self.stream.write_all(&request)
    }

    /// `None` if nothing came within a tick.
    pub(super) fn read_briefly(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        match self.stream.read(buffer) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                if self.silent_since.get_or_insert_with(Instant::now).elapsed() > self.timeout {
                    return Err(io::Error::other("the primary was silent for longer than repl-timeout"));
                }
                Ok(None)
            }
            read => {
                self.silent_since = None;
                self.client.profile.lock().active = Tick::now();
                read.map(Some)
            }
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(count) = self.read_briefly(buffer)? {
                return Ok(count);
            }
        }
    }
}

/// How a snapshot's end is known.
pub(super) enum Framing {
    Length(u64),
    Mark(Vec<u8>),
}

pub(super) enum Answer {
    /// With the stream's id from here on, if the primary tells it.
    Continue(Option<String>),
    Full {
        id: String,
        offset: u64,
        framing: Framing,
    },
}

/// The next line that is not a keep-alive, made safe to log.
fn line(input: &mut BufReader<Wire>) -> Result<String> {
    loop {
        let mut line = Vec::new();
        input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        ensure!(!line.is_empty(), "the connection ended");
        ensure!(line.ends_with(b"\n"), "the answer is not that of a Redis server");
        if !line.trim_ascii().is_empty() {
            return Ok(String::from_utf8_lossy(line.trim_ascii()).replace(char::is_control, "?"));
        }
    }
}

fn ask(input: &mut BufReader<Wire>, args: &[&[u8]]) -> Result<String> {
    input.get_ref().send(args)?;
    line(input)
}

fn log_in(input: &mut BufReader<Wire>, config: &Config) -> Result<()> {
    let answer = ask(input, &[b"PING"])?;
    ensure!(["+", "-NOAUTH", "-NOPERM"].iter().any(|start| answer.starts_with(start)), "PING got {answer}");
    let Some(password) = &config.masterauth else {
        ensure!(!answer.starts_with("-NOAUTH"), "the primary wants a password: set masterauth");
        return Ok(());
    };
    let args: Vec<&[u8]> =
        [Some(&b"AUTH"[..]), config.masteruser.as_deref(), Some(password)].into_iter().flatten().collect();
    let answer = ask(input, &args)?;
    // Only the code, since the rest of an error may repeat the password.
    ensure!(answer.starts_with('+'), "masterauth got {}", answer.split(' ').next().unwrap_or_default());
    Ok(())
}

fn stream_id(word: &str) -> Result<String> {
    ensure!(Bookmark::is_id(word.as_bytes()), "{word} is no stream id");
    Ok(word.into())
}

pub(super) fn greet(input: &mut BufReader<Wire>, config: &Config, position: &Position) -> Result<Answer> {
    log_in(input, config)?;
    // A primary may refuse any of these, and still serve.
    let port = if config.replica_announce_port == 0 { config.port } else { config.replica_announce_port };
    ask(input, &[b"REPLCONF", b"listening-port", port.to_string().as_bytes()])?;
    if let Some(host) = &config.replica_announce_ip {
        ask(input, &[b"REPLCONF", b"ip-address", host.as_bytes()])?;
    }
    ask(input, &[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"])?;
    ask(input, &[b"REPLCONF", b"version", VALKEY_VERSION])?;

    let answer = match position.first {
        Some(_) => {
            ask(input, &[b"PSYNC", position.id.as_bytes(), (position.offset + 1).to_string().as_bytes()])?
        }
        None => ask(input, &[b"PSYNC", b"?", b"-1"])?,
    };
    Ok(match answer.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE"] if position.first.is_some() => Answer::Continue(None),
        ["+CONTINUE", id] if position.first.is_some() => Answer::Continue(Some(stream_id(id)?)),
        ["+FULLRESYNC", id, offset] => {
            let offset = offset.parse::<i64>().ok().and_then(|offset| offset.try_into().ok());
            Answer::Full {
                id: stream_id(id)?,
                offset: offset.context("the offset is no number")?,
                framing: framing(input)?,
            }
        }
        _ => bail!("PSYNC got {answer}"),
    })
}

fn framing(input: &mut BufReader<Wire>) -> Result<Framing> {
    let header = line(input)?;
    let mark = header
        .strip_prefix("$EOF:")
        .filter(|mark| mark.len() == ID_BYTES)
        .map(|mark| Framing::Mark(mark.into()));
    mark.or_else(|| header.strip_prefix('$')?.parse().ok().map(Framing::Length))
        .with_context(|| format!("got {header} in place of a snapshot"))
}
