//! Closed-loop load: requests stamped from templates, pipelined over several connections by one thread.

use std::ops::Range;

use anyhow::Result;

use super::client::{Batch, Connection};
use super::keys::write_digits;

/// Encoded requests with holes for numbers, so that making one is a copy and a few digits.
pub struct Template {
    encoded: Batch,
    key_holes: Vec<Range<usize>>,
    member_holes: Vec<Range<usize>>,
}

impl Template {
    /// Reads commands such as `HGET h:#### f%%`, with `;` between several.
    ///
    /// A run of `#` stands for the digits of a key's number, and a run of `%` for those of a second number.
    pub fn new(text: &str) -> Self {
        let mut encoded = Batch::default();
        for command in text.split(';') {
            encoded.command(&command.split_whitespace().collect::<Vec<_>>());
        }
        Self { key_holes: runs(&encoded.bytes, b'#'), member_holes: runs(&encoded.bytes, b'%'), encoded }
    }

    /// Appends the requests to `batch`. Each further `#` hole takes a new number from `key`.
    pub fn stamp(&self, batch: &mut Batch, mut key: impl FnMut() -> u64, member: u64) {
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(&self.encoded.bytes);
        batch.requests += self.encoded.requests;
        let copy = &mut batch.bytes[start..];
        self.key_holes.iter().for_each(|hole| write_digits(&mut copy[hole.clone()], key()));
        self.member_holes.iter().for_each(|hole| write_digits(&mut copy[hole.clone()], member));
    }
}

fn runs(bytes: &[u8], mark: u8) -> Vec<Range<usize>> {
    let mut end = 0;
    let marked = bytes.chunk_by(|left, right| left == right).filter_map(|run| {
        end += run.len();
        (run[0] == mark).then(|| end - run.len()..end)
    });
    marked.collect()
}

/// Keeps a batch of `depth` requests in flight on every connection, and waits for the last replies.
///
/// `write` appends the requests for each of `items`.
pub fn pipeline<T>(
    connections: &mut [Connection],
    depth: usize,
    mut items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Batch, T),
) -> Result<()> {
    let mut batch = Batch::default();
    for turn in (0..connections.len()).cycle() {
        while batch.requests < depth
            && let Some(item) = items.next()
        {
            write(&mut batch, item);
        }
        if batch.requests == 0 {
            break;
        }
        connections[turn].drain()?;
        connections[turn].send(&mut batch)?;
    }
    connections.iter_mut().try_for_each(Connection::drain)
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
