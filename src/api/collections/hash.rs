//! Hashes, whose fields may have deadlines of their own.

use std::time::{Duration, SystemTime};

use super::answer::Answer;
use super::{Handle, Page, Store, digits};
use crate::api::expiry::instant_after;
use crate::api::{Expiry, Ttl};
use crate::error::{Error, Result};
use crate::keyspace::{Cursor, unix_ms};

/// A handle on a hash. A dead field is never shown. See [`Store`] for what all handles share.
///
/// A method on one field takes constant time, or logarithmic where a deadline is involved.
///
/// ```
/// use std::time::Duration;
/// # let clock = ebbtide::ManualClock::new();
/// # let db = ebbtide::Keyspace::builder().clock(clock.clone()).build()?.db(0)?;
///
/// let mut user = db.hash("user:7");
/// user.set("name", "Ada")?;
/// user.set_with_ttl("otp", "4711", Duration::from_secs(30))?;
/// clock.advance(Duration::from_secs(31));
/// assert_eq!(user.get("otp")?, None);
/// assert_eq!(user.len()?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct HashKey<S>(pub(super) Handle<S>);

impl<S: Store> HashKey<S> {
    /// A field's value.
    pub fn get(&mut self, field: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.0.ask("HGET", &[field.as_ref()])
    }

    /// The values of several fields, at one instant.
    pub fn get_many(&mut self, fields: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(self.0.ask_about("HMGET", fields)?.unwrap_or_default())
    }

    /// Whether there is such a field.
    pub fn contains(&mut self, field: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("HEXISTS", &[field.as_ref()])
    }

    /// Sets a field without a deadline, and returns whether it is new.
    pub fn set(&mut self, field: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("HSET", &[field.as_ref(), value.as_ref()])
    }

    /// Sets a field that dies after `ttl`.
    pub fn set_with_ttl(
        &mut self,
        field: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.set_many([(field, value)], Expiry::After(ttl))
    }

    /// Sets several fields in one step, each with the deadline that `expiry` says.
    pub fn set_many<F: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        fields: impl IntoIterator<Item = (F, V)>,
        expiry: Expiry,
    ) -> Result<()> {
        let fields = Vec::from_iter(fields);
        let pairs: Vec<&[u8]> =
            fields.iter().flat_map(|(field, value)| [field.as_ref(), value.as_ref()]).collect();
        if pairs.is_empty() { Ok(()) } else { self.set_pairs(&[], &pairs, expiry) }
    }

    /// Sets a field if there is none of that name, and returns whether it did.
    pub fn set_if_missing(
        &mut self,
        field: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: Expiry,
    ) -> Result<bool> {
        self.set_pairs(&[b"FNX"], &[field.as_ref(), value.as_ref()], expiry)
    }

    fn set_pairs<T: Answer>(&mut self, condition: &[&[u8]], pairs: &[&[u8]], expiry: Expiry) -> Result<T> {
        let time;
        let lifetime: &[&[u8]] = match expiry {
            Expiry::Never => &[],
            Expiry::Keep => &[b"KEEPTTL"],
            Expiry::After(Duration::ZERO) => return Err(Error::InvalidTtl),
            Expiry::After(ttl) => {
                time = instant_after(ttl, 0)?.to_string();
                &[b"PX", time.as_bytes()]
            }
            Expiry::At(deadline) => {
                time = unix_ms(deadline).to_string();
                &[b"PXAT", time.as_bytes()]
            }
        };
        self.ask_timed(
            "HSETEX",
            &[condition, lifetime, &[b"FIELDS", &digits(pairs.len() / 2)], pairs].concat(),
        )
    }

    /// These commands are well formed, so a refusal without an error of its own is about the time.
    fn ask_timed<T: Answer>(&mut self, command: &str, args: &[&[u8]]) -> Result<T> {
        self.0
            .ask(command, args)
            .map_err(|error| if matches!(error, Error::Command(_)) { Error::InvalidTtl } else { error })
    }

    /// Adds to a counter in a field, and returns the sum. A missing field counts as zero, and a deadline
    /// stays.
    ///
    /// # Errors
    /// [`Error::NotAnInteger`] and [`Error::Overflow`].
    pub fn increment(&mut self, field: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.0.ask("HINCRBY", &[field.as_ref(), itoa::Buffer::new().format(by).as_bytes()])
    }

    /// Removes a field, and returns whether it was there.
    pub fn remove(&mut self, field: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("HDEL", &[field.as_ref()])
    }

    /// Removes a field, and returns its value.
    pub fn take(&mut self, field: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.0.ask("HGETDEL", &[b"FIELDS", b"1", field.as_ref()]).map(|[value]: [_; 1]| value)
    }

    /// Gives a field a new time to live, and returns whether there was one. Zero expires it at once.
    pub fn expire(&mut self, field: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.set_deadline("HPEXPIRE", field.as_ref(), instant_after(ttl, 0)?)
    }

    /// Gives a field a deadline, and returns whether there was one. A time that is not in the future expires
    /// it.
    pub fn expire_at(&mut self, field: impl AsRef<[u8]>, deadline: SystemTime) -> Result<bool> {
        self.set_deadline("HPEXPIREAT", field.as_ref(), unix_ms(deadline))
    }

    fn set_deadline(&mut self, command: &str, field: &[u8], ms: i64) -> Result<bool> {
        let [found] =
            self.ask_timed(command, &[itoa::Buffer::new().format(ms).as_bytes(), b"FIELDS", b"1", field])?;
        Ok(found)
    }

    /// Removes a field's deadline, and returns whether it had one.
    pub fn persist(&mut self, field: impl AsRef<[u8]>) -> Result<bool> {
        self.0.ask("HPERSIST", &[b"FIELDS", b"1", field.as_ref()]).map(|[had]: [_; 1]| had)
    }

    /// How long a field has left. The key's own deadline is separate: see [`Db::ttl`](crate::Db::ttl).
    pub fn ttl(&mut self, field: impl AsRef<[u8]>) -> Result<Ttl> {
        Ok(match self.0.ask::<[i64; 1]>("HPTTL", &[b"FIELDS", b"1", field.as_ref()])? {
            [ms @ 0..=i64::MAX] => Ttl::Remaining(Duration::from_millis(ms as u64)),
            [-1] => Ttl::Persistent,
            _ => Ttl::Missing,
        })
    }

    /// The number of live fields.
    pub fn len(&mut self) -> Result<usize> {
        self.0.ask("HLEN", &[])
    }

    /// Whether there is no live field, and so no key.
    pub fn is_empty(&mut self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// Every field with its value, in no order. It takes linear time.
    pub fn to_vec(&mut self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.0.ask("HGETALL", &[])
    }

    /// About `count` fields from `cursor` on. One that is there for the whole scan comes at least once.
    pub fn scan(&mut self, cursor: Cursor, count: usize) -> Result<Page<(Vec<u8>, Vec<u8>)>> {
        self.0.scan_pairs("HSCAN", cursor, count)
    }
}
