//! A blocking RESP2 client, made to cost less per request than the servers that it measures.
//!
//! An error reply is an `Err`, so a refused request is never counted as a served one.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::wire::{self, Head};

/// How long a server may stay silent before the measurement is given up.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_NESTING: usize = 16;
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// Encoded requests, to be sent in one write.
#[derive(Default)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) requests: usize,
}

impl Batch {
    /// Appends one request.
    pub fn command(&mut self, words: &[impl AsRef<[u8]>]) {
        wire::encode(words, &mut self.bytes);
        self.requests += 1;
    }

    /// The words of each request.
    pub fn commands(&self) -> Result<Vec<Vec<&[u8]>>> {
        let (mut input, mut line) = (self.bytes.as_slice(), Vec::new());
        let mut commands: Vec<Vec<_>> = Vec::with_capacity(self.requests);
        while !input.is_empty() {
            match (wire::head(&mut input, &mut line)?.1, commands.last_mut()) {
                (Head::Bytes(length), Some(words)) => {
                    words.push(&input[..length as usize]);
                    wire::pieces(&mut input, length, |_| ())?;
                }
                _ => commands.push(Vec::new()),
            }
        }
        Ok(commands)
    }
}

/// A reply other than an error.
#[derive(Debug, PartialEq)]
pub enum Reply {
    /// A missing value.
    Nil,
    /// A number.
    Integer(i64),
    /// A status or a string.
    Text(Vec<u8>),
    /// Several replies.
    List(Vec<Reply>),
}

impl Reply {
    /// The reply's text, or nothing if it is of another kind.
    pub fn text(&self) -> &[u8] {
        if let Self::Text(text) = self { text } else { &[] }
    }

    /// The reply's items, or none if it is of another kind.
    pub fn items(&self) -> &[Reply] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The reply as a count.
    pub fn count(&self) -> Result<u64> {
        let Self::Integer(count) = self else { bail!("the server sent something else than a number") };
        Ok(u64::try_from(*count)?)
    }
}

/// The text of an INFO reply.
pub struct Info(String);

impl Info {
    /// The value of one field.
    pub fn field<T: FromStr>(&self, name: &str) -> Result<T> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.and_then(|value| value.parse().ok()).with_context(|| format!("INFO has no usable {name}"))
    }
}

/// One connection to a server.
pub struct Connection {
    replies: Replies<BufReader<TcpStream>>,
    unanswered: usize,
}

impl Connection {
    /// Connects to `address`.
    pub fn open(address: impl ToSocketAddrs) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let input = BufReader::with_capacity(READ_BUFFER_BYTES, stream);
        Ok(Self { replies: Replies { input, line: Vec::new() }, unanswered: 0 })
    }

    /// Sends the batch and empties it, without waiting for replies.
    pub fn send(&mut self, batch: &mut Batch) -> Result<()> {
        self.replies.input.get_mut().write_all(&batch.bytes).context("cannot send to the server")?;
        self.unanswered += std::mem::take(&mut batch.requests);
        batch.bytes.clear();
        Ok(())
    }

    /// Discards the next reply, and says whether it held a string or a number above zero, or else was blank.
    pub fn skip(&mut self) -> Result<bool> {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.replies.skip()
    }

    /// Discards the replies to everything sent so far, and counts the blank ones.
    pub fn drain(&mut self) -> Result<u64> {
        let mut blank = 0;
        while self.unanswered > 0 {
            blank += u64::from(!self.skip()?);
        }
        Ok(blank)
    }

    /// Reads the next reply or pushed message.
    pub fn reply(&mut self) -> Result<Reply> {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.replies.read(MAX_NESTING)
    }

    /// Waits up to `limit` for something to read.
    pub fn readable_within(&mut self, limit: Duration) -> Result<bool> {
        let input = &mut self.replies.input;
        if !input.buffer().is_empty() {
            return Ok(true);
        }
        input.get_ref().set_read_timeout(Some(limit))?;
        let outcome = input.fill_buf().map(|_| ());
        input.get_ref().set_read_timeout(Some(PATIENCE))?;
        match outcome {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    /// Sends one request and returns its reply.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Reply> {
        self.drain()?;
        let mut batch = Batch::default();
        batch.command(words);
        self.send(&mut batch)?;
        self.reply()
    }

    /// The number of keys in the selected database, dead ones included.
    pub fn key_count(&mut self) -> Result<u64> {
        self.call(&["DBSIZE"])?.count()
    }

    /// Asks for one section of INFO.
    pub fn info(&mut self, section: &str) -> Result<Info> {
        Ok(Info(String::from_utf8_lossy(self.call(&["INFO", section])?.text()).into_owned()))
    }
}

struct Replies<R> {
    input: R,
    line: Vec<u8>,
}

impl<R: BufRead> Replies<R> {
    #[inline]
    fn head(&mut self) -> Result<Head<'_>> {
        match wire::head(&mut self.input, &mut self.line).context("no reply from the server")? {
            (b'-', Head::Line(message)) => {
                bail!(
                    "the server answered: {}",
                    String::from_utf8_lossy(message).replace(char::is_control, " ")
                )
            }
            (_, head) => Ok(head),
        }
    }

    fn skip(&mut self) -> Result<bool> {
        let (mut left, mut found) = (1_u64, false);
        while left > 0 {
            left -= 1;
            let head = self.head()?;
            found |= matches!(head, Head::Line(_) | Head::Bytes(_) | Head::Integer(1..));
            match head {
                Head::Bytes(length) => wire::pieces(&mut self.input, length, |_| ())?,
                Head::Items(items) => left = left.saturating_add(items),
                Head::Nil | Head::Line(_) | Head::Integer(_) => {}
            }
        }
        Ok(found)
    }

    fn read(&mut self, nesting_left: usize) -> Result<Reply> {
        Ok(match self.head()? {
            Head::Nil => Reply::Nil,
            Head::Integer(number) => Reply::Integer(number),
            Head::Line(text) => Reply::Text(text.to_vec()),
            Head::Bytes(length) => Reply::Text(wire::bytes(&mut self.input, length)?),
            Head::Items(items) => {
                ensure!(nesting_left > 0, "the server's reply is nested more than {MAX_NESTING} deep");
                Reply::List((0..items).map(|_| self.read(nesting_left - 1)).collect::<Result<_>>()?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NESTED: &[u8] = b"*3\r\n$4\r\na\r\nb\r\n*2\r\n:-7\r\n$-1\r\n+OK\r\n$-1\r\n";

    /// Hands out one byte at a time, so that every reply is split everywhere.
    fn replies(bytes: &[u8]) -> Replies<BufReader<&[u8]>> {
        Replies { input: BufReader::with_capacity(1, bytes), line: Vec::new() }
    }

    #[test]
    fn reading_and_skipping_agree_on_where_a_reply_ends() {
        let inner = Reply::List(vec![Reply::Integer(-7), Reply::Nil]);
        let expected = Reply::List(vec![Reply::Text(b"a\r\nb".into()), inner, Reply::Text(b"OK".into())]);
        let mut read = replies(NESTED);
        assert_eq!(read.read(MAX_NESTING).unwrap(), expected);
        assert_eq!(read.read(MAX_NESTING).unwrap(), Reply::Nil);
        let mut skipped = replies(NESTED);
        assert!(skipped.skip().unwrap());
        assert!(!skipped.skip().unwrap());
    }

    #[test]
    fn a_reply_that_found_nothing_is_blank() {
        for blank in [b":0\r\n".as_slice(), b":-2\r\n", b"*0\r\n", b"*-1\r\n", b"*2\r\n$-1\r\n:0\r\n"] {
            assert!(!replies(blank).skip().unwrap());
        }
        assert!(replies(b"*2\r\n$-1\r\n:1\r\n").skip().unwrap());
    }

    #[test]
    fn a_batch_gives_back_its_words() {
        let commands = [vec![b"SET".as_slice(), b"*1\r\n", b""], vec![b"PING"]];
        let mut batch = Batch::default();
        commands.iter().for_each(|words| batch.command(words));
        assert_eq!(batch.commands().unwrap(), commands);
    }

    #[test]
    fn a_refusal_or_a_broken_reply_is_an_error() {
        let huge = [b"$9223372036854775807\r\nab".as_slice(), b"*9223372036854775807\r\n"];
        for bytes in [b"-OOM no\r\n".as_slice(), b"HTTP/1.1 400\r\n", b"$-2\r\n", b"$1\r\nab\r\n", b""]
            .into_iter()
            .chain(huge)
        {
            assert!(replies(bytes).skip().is_err());
            assert!(replies(bytes).read(MAX_NESTING).is_err());
        }
        assert!(replies(&b"*1\r\n".repeat(100_000)).read(MAX_NESTING).is_err());
    }
}
