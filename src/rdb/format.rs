//! The versions of the format: those that are read, and the four that can be written.

use super::Fault;

const NEWEST_REDIS_VERSION: u16 = 14;
const VALKEY_VERSION: u16 = 80;
/// Files of earlier versions end without a checksum.
const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

/// Which servers a snapshot is written for.
///
/// Ebbtide reads all of them back without loss: what a format has no place for, such as the deadlines of
/// hash fields, goes into a note that other servers skip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RdbFormat {
    /// Redis 6 and later, and every Valkey. They lose field deadlines and the counters behind a stream's lag.
    Redis6,
    /// Redis 7.0 and later, and every Valkey. They lose field deadlines.
    #[default]
    Redis7,
    /// Redis 7.4 and later, with field deadlines.
    Redis8,
    /// Valkey 9 and later, with field deadlines.
    Valkey9,
}

impl RdbFormat {
    pub(super) fn version(self) -> Version {
        Version(match self {
            RdbFormat::Redis6 => 9,
            RdbFormat::Redis7 => 10,
            RdbFormat::Redis8 => 12,
            RdbFormat::Valkey9 => VALKEY_VERSION,
        })
    }
}

/// A version that can be read. Valkey's numbers begin at 80, so the number also tells the family.
#[derive(Clone, Copy, Debug)]
pub(super) struct Version(u16);

impl Version {
    pub(super) fn new(number: u16) -> Result<Self, Fault> {
        match number {
            1..=NEWEST_REDIS_VERSION | VALKEY_VERSION => Ok(Version(number)),
            _ => Err(Fault::Lacking(format!("RDB version {number}"))),
        }
    }

    pub(super) fn from_header(header: [u8; 9]) -> Result<Self, Fault> {
        let digits = header.strip_prefix(b"REDIS").or_else(|| header.strip_prefix(b"VALKEY"));
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let version = Version::new(number.ok_or(Fault::Corrupt("no RDB signature"))?)?;
        if version.header().as_bytes() != header {
            return Err(Fault::Lacking(format!("the format {}", header.escape_ascii())));
        }
        Ok(version)
    }

    pub(super) fn header(self) -> String {
        if self.is_valkey() { format!("VALKEY{:03}", self.0) } else { format!("REDIS{:04}", self.0) }
    }

    pub(super) fn number(self) -> u16 {
        self.0
    }

    pub(super) fn is_valkey(self) -> bool {
        self.0 == VALKEY_VERSION
    }

    pub(super) fn has_checksum(self) -> bool {
        self.0 >= FIRST_VERSION_WITH_CHECKSUM
    }
}
