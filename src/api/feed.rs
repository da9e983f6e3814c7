//! Consuming the expiry feed in process, through the same commands that a client would send.

use std::time::{Duration, Instant, SystemTime};

use super::Db;
use crate::error::{Error, Result};
use crate::keyspace::system_time;
use crate::resp::Response;
use crate::text::parse_i64;
use crate::value::Kind;

/// A member of a consumer group on a database's expiry feed. See [`Db::feed_consumer`].
#[derive(Debug)]
pub struct FeedConsumer {
    db: Db,
    key: Vec<u8>,
    group: Vec<u8>,
    name: Vec<u8>,
    /// How far it has got through what it left unacknowledged last time; `None` once it is through.
    resuming_after: Option<Vec<u8>>,
}

/// An expired key or hash field, from the feed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeedEntry {
    /// Its id in the stream, such as `1767225600000-0`.
    pub id: String,
    /// The key that expired, or whose field did.
    pub key: Vec<u8>,
    /// The type that the key held.
    pub kind: Kind,
    /// The field's name, if it was a field that expired.
    pub field: Option<Vec<u8>>,
    /// The string's or field's value. For a key of any other type, a payload for `RESTORE`.
    pub value: Vec<u8>,
    /// The last millisecond in which it lived.
    pub deadline: SystemTime,
}

impl Db {
    /// Joins `group` on this database's [expiry feed](crate::Builder::expiry_feed), creating the group if
    /// need be. Each entry goes to one consumer of each group, and stays until every group has acknowledged
    /// it.
    ///
    /// ```
    /// use std::time::Duration;
    /// use ebbtide::{ExpiryFeed, Keyspace};
    ///
    /// let db = Keyspace::builder().expiry_feed(ExpiryFeed::new("due").matching("job:*")).build()?.db(0)?;
    /// let mut worker = db.feed_consumer("workers", "first")?;
    /// db.set_with_ttl("job:1", "send the reminder", Duration::from_millis(5))?;
    ///
    /// let jobs = worker.read(10, Duration::from_secs(60))?;
    /// assert_eq!(jobs[0].value, b"send the reminder");
    /// worker.acknowledge(&jobs)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NoFeed`], or [`Error::WrongType`] if the feed's key holds something else.
    pub fn feed_consumer(&self, group: impl AsRef<[u8]>, name: impl AsRef<[u8]>) -> Result<FeedConsumer> {
        let key = self.engine().feed.route().ok_or(Error::NoFeed)?.key().bytes.to_vec();
        let (group, name) = (group.as_ref().to_vec(), name.as_ref().to_vec());
        // Asked first, because creating a group is refused when memory is full, which is when a consumer is
        // needed.
        if self.call(&[&b"XPENDING"[..], &key, &group]).is_err() {
            match self.call(&[&b"XGROUP"[..], b"CREATE", &key, &group, b"0", b"MKSTREAM"]) {
                Err(Error::Command(text)) if text.starts_with("BUSYGROUP") => {}
                created => drop(created?),
            }
        }
        Ok(FeedConsumer { db: self.clone(), key, group, name, resuming_after: Some(b"0".to_vec()) })
    }
}

impl FeedConsumer {
    /// Gives up to `count` entries, waiting up to `timeout` for the first. What a consumer of the same name
    /// read earlier and did not acknowledge comes first, so an entry may be seen more than once.
    ///
    /// # Errors
    /// [`Error::Command`] with `NOGROUP` if the stream or the group has been deleted.
    pub fn read(&mut self, count: usize, timeout: Duration) -> Result<Vec<FeedEntry>> {
        const LONGEST_WAIT: Duration = Duration::from_secs(u32::MAX as u64);
        let until = Instant::now() + timeout.min(LONGEST_WAIT);
        if count == 0 {
            return Ok(Vec::new());
        }
        loop {
            let generation = self.db.engine().feed.generation();
            let delivered = self.deliver(count)?;
            if let Some(after) = self.resuming_after.as_mut() {
                match delivered.last() {
                    Some((id, _)) => id.clone_into(after),
                    None => self.resuming_after = None,
                }
            } else if delivered.is_empty() && !self.db.engine().feed.wait(generation, until) {
                return Ok(Vec::new());
            }
            let mut entries = Vec::with_capacity(delivered.len());
            for (id, fields) in delivered {
                match FeedEntry::parse(&id, fields) {
                    Some(entry) => entries.push(entry),
                    // Dropped for the length limit while it was pending, or not written by the feed.
                    None => drop(self.acknowledge_ids([&id[..]].into_iter())?),
                }
            }
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
    }

    /// Says that these entries have been dealt with. Returns how many of them were pending.
    pub fn acknowledge<'a>(&self, entries: impl IntoIterator<Item = &'a FeedEntry>) -> Result<usize> {
        self.acknowledge_ids(entries.into_iter().map(|entry| entry.id.as_bytes()))
    }

    fn acknowledge_ids<'a>(&self, ids: impl Iterator<Item = &'a [u8]>) -> Result<usize> {
        let mut args = vec![&b"XACK"[..], &self.key, &self.group];
        ids.for_each(|id| args.push(id));
        Ok(match (args.len() > 3).then(|| self.db.call(&args)).transpose()? {
            Some(Response::Integer(count)) => count as usize,
            _ => 0,
        })
    }

    /// One XREADGROUP, as ids with their fields.
    fn deliver(&self, count: usize) -> Result<Vec<(Vec<u8>, Response)>> {
        let (count, cursor) = (count.min(isize::MAX as usize).to_string(), self.resuming_after.as_deref());
        let member = [&b"XREADGROUP"[..], b"GROUP", &self.group, &self.name];
        let what = [b"COUNT", count.as_bytes(), b"STREAMS", &self.key, cursor.unwrap_or(b">")];
        let Response::Map(streams) = self.db.call(&[&member[..], &what].concat())? else {
            return Ok(Vec::new());
        };
        let entries = streams.into_iter().flat_map(|(_, entries)| items(entries));
        Ok(entries.filter_map(|entry| pair(&mut items(entry))).collect())
    }
}

fn items(response: Response) -> std::vec::IntoIter<Response> {
    if let Response::Array(items) = response { items.into_iter() } else { Default::default() }
}

/// The next two items, of which the first is a string.
fn pair(items: &mut impl Iterator<Item = Response>) -> Option<(Vec<u8>, Response)> {
    let Response::Bytes(name) = items.next()? else { return None };
    Some((name, items.next()?))
}

impl FeedEntry {
    fn parse(id: &[u8], fields: Response) -> Option<FeedEntry> {
        let (mut key, mut kind, mut field, mut value, mut deadline) = (None, Kind::Hash, None, None, None);
        let mut fields = items(fields);
        while let Some((name, Response::Bytes(bytes))) = pair(&mut fields) {
            match &name[..] {
                b"key" => key = Some(bytes),
                b"type" => kind = Kind::ALL.into_iter().find(|kind| kind.name().as_bytes() == bytes)?,
                b"field" => field = Some(bytes),
                b"value" | b"dump" => value = Some(bytes),
                b"deadline" => deadline = parse_i64(&bytes).map(system_time),
                _ => {}
            }
        }
        let id = String::from_utf8_lossy(id).into_owned();
        Some(FeedEntry { id, key: key?, kind, field, value: value?, deadline: deadline? })
    }
}
