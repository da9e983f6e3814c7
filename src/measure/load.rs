//! Closed-loop load: requests stamped from templates, pipelined over several connections by one thread.

use std::ops::Range;

use anyhow::Result;

use super::client::{Batch, Connection};
use super::keys::write_digits;

/// Encoded requests with holes for numbers, so that making one is a copy and a few digits.
pub struct Template {
    encoded: Batch,
    /// Each with its mark.
    holes: Vec<(u8, Range<usize>)>,
}

impl Template {
    /// Reads commands such as `HGET h:#### f%%`, with `;` between several.
    ///
    /// A run of one of the marks `#`, `%`, `@` and `^` is a hole for the digits of a number.
    pub fn new(text: &str) -> Self {
        let mut encoded = Batch::default();
        for command in text.split(';') {
            encoded.command(&command.split_whitespace().collect::<Vec<_>>());
        }
        Self { holes: holes(&encoded.bytes), encoded }
    }

    /// The length of the encoded requests.
    pub fn bytes(&self) -> usize {
        self.encoded.bytes.len()
    }

    /// Appends the requests to `batch`, with what `number` gives for each hole's mark.
    pub fn fill(&self, batch: &mut Batch, mut number: impl FnMut(u8) -> u64) {
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(&self.encoded.bytes);
        batch.requests += self.encoded.requests;
        let copy = &mut batch.bytes[start..];
        self.holes.iter().for_each(|(mark, hole)| write_digits(&mut copy[hole.clone()], number(*mark)));
    }

    /// As `fill`, with a new number from `key` for each `#` hole, and `second` for the others.
    pub fn stamp(&self, batch: &mut Batch, mut key: impl FnMut() -> u64, second: u64) {
        self.fill(batch, |mark| if mark == b'#' { key() } else { second });
    }
}

fn holes(bytes: &[u8]) -> Vec<(u8, Range<usize>)> {
    let mut end = 0;
    let marked = bytes.chunk_by(|left, right| left == right).filter_map(|run| {
        end += run.len();
        b"#%@^".contains(&run[0]).then(|| (run[0], end - run.len()..end))
    });
    marked.collect()
}

/// Keeps a batch of `depth` requests in flight on every connection, and waits for the last replies.
///
/// `write` appends the requests for each of `items`. Returns the number of blank replies.
pub fn pipeline<T>(
    connections: &mut [Connection],
    depth: usize,
    mut items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Batch, T),
) -> Result<u64> {
    let (mut batch, mut blank) = (Batch::default(), 0);
    for turn in (0..connections.len()).cycle() {
        while batch.requests < depth
            && let Some(item) = items.next()
        {
            write(&mut batch, item);
        }
        if batch.requests == 0 {
            break;
        }
        blank += connections[turn].drain()?;
        connections[turn].send(&mut batch)?;
    }
    connections.iter_mut().try_fold(blank, |blank, connection| Ok(blank + connection.drain()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamped_template_equals_the_commands_written_out() {
        let (mut stamped, mut written) = (Batch::default(), Batch::default());
        let mut keys = 41..;
        Template::new("HGET h:#### f%%; DEL ###").stamp(&mut stamped, || keys.next().unwrap(), 7);
        written.command(&["HGET", "h:0041", "f07"]);
        written.command(&["DEL", "042"]);
        assert_eq!((stamped.bytes, stamped.requests), (written.bytes, 2));
    }
}
