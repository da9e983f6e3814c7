//! A blocking RESP2 and RESP3 client that shares no code with the server.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};

use ebbtide::measure::wire::encode;

use super::{PATIENCE, Reply, eventually};

/// Splits a command line at spaces. Single quotes keep a word together, and `''` is the empty word.
pub fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = line.trim_start();
    while !rest.is_empty() {
        let (word, after) = match rest.strip_prefix('\'') {
            Some(quoted) => quoted.split_once('\'').expect("a closing quote"),
            None => rest.split_once(' ').unwrap_or((rest, "")),
        };
        words.push(word);
        rest = after.trim_start();
    }
    words
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The socket, for tests that send raw bytes.
    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// Sends a command line (see [`words`]) and reads its reply.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        self.call(&words(line))
    }

    /// Sends a command with arbitrary bytes and reads its reply.
    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.try_call(args).expect("a reply")
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Reply> {
        self.try_send(args)?;
        self.try_read()
    }

    /// Sends a command line without reading its reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.try_send(&words(line)).expect("an open connection");
    }

    pub fn try_send(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut request = Vec::new();
        encode(args, &mut request);
        self.stream().write_all(&request)
    }

    /// Sends all the command lines in one write, then reads a reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Reply> {
        let mut request = Vec::new();
        let count = lines.into_iter().map(|line| encode(&words(line.as_ref()), &mut request)).count();
        self.stream().write_all(&request).expect("an open connection");
        (0..count).map(|_| self.read()).collect()
    }

    /// The next reply or pushed message.
    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("a reply")
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.0)
    }

    /// Asserts that the reply to `line` is `want`, by [`Reply::is`].
    #[track_caller]
    pub fn check(&mut self, line: &str, want: impl Into<Reply>) {
        let (got, want) = (self.run(line), want.into());
        assert!(got.is(&want), "{line}\n got: {got:?}\nwant: {want:?}");
    }

    /// Asserts that the next reply or pushed message is `want`, by [`Reply::is`].
    #[track_caller]
    pub fn check_next(&mut self, want: impl Into<Reply>) {
        let (got, want) = (self.read(), want.into());
        assert!(got.is(&want), "\n got: {got:?}\nwant: {want:?}");
    }

    #[track_caller]
    pub fn ok(&mut self, line: &str) {
        self.check(line, "OK");
    }

    /// Asserts that `line` gets an error that contains `text`.
    #[track_caller]
    pub fn fails(&mut self, line: &str, text: &str) {
        let got = self.run(line);
        assert!(got.is_error(text), "{line}\n got: {got:?}\nwant: an error with {text:?}");
    }

    /// Repeats `line` until its reply is `want`.
    #[track_caller]
    pub fn await_reply(&mut self, line: &str, want: impl Into<Reply>) {
        let want = want.into();
        eventually(&format!("{line} answers {want:?}"), || self.run(line).is(&want));
    }

    /// One field of `INFO everything`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> Option<String> {
        let info = self.run("INFO everything").text();
        info.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// Waits until a field of INFO reads `want`, such as `blocked_clients`.
    #[track_caller]
    pub fn await_info(&mut self, field: &str, want: impl ToString) {
        let want = want.to_string();
        eventually(&format!("{field} is {want}"), || self.info(field).as_ref() == Some(&want));
    }

    /// Discards input until the server closes the connection.
    #[track_caller]
    pub fn await_close(&mut self) {
        loop {
            match self.0.fill_buf().map(<[u8]>::len) {
                Ok(0) => return,
                Ok(length) => self.0.consume(length),
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return,
                Err(error) => panic!("the connection stayed open: {error}"),
            }
        }
    }
}
