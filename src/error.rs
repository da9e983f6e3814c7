//! What can go wrong.

/// The result of an operation on a keyspace.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was refused. Nothing was changed. A missing key is `None`, never an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The key holds another type.
    #[error("the key holds another type of value")]
    WrongType,
    /// The value is not a 64-bit integer in decimal.
    #[error("the value is not a 64-bit integer")]
    NotAnInteger,
    /// The counter would leave the range of `i64`.
    #[error("the counter would overflow")]
    Overflow,
    /// The time to live is zero, or ends too late to express in Unix milliseconds.
    #[error("the time to live is zero or too long")]
    InvalidTtl,
    /// The index is not below the number of databases.
    #[error("there is no database with that index")]
    NoSuchDatabase,
    /// A key or string is longer than [`MAX_STRING_BYTES`](crate::MAX_STRING_BYTES).
    #[error("a key or string may not be longer than 512 MiB")]
    TooLarge,
    /// The memory limit is reached, and the eviction policy allows nothing more to go.
    #[error("the memory limit is reached and nothing can be evicted")]
    OutOfMemory,
    /// A closure that runs under a lock called back into a keyspace, which could deadlock.
    #[error("a closure that runs under a lock called back into a keyspace")]
    Reentrant,
    /// A transaction used a key that it did not declare.
    #[error("the transaction did not declare this key")]
    UndeclaredKey,
    /// The keyspace was built without an expiry feed.
    #[error("the keyspace has no expiry feed")]
    NoFeed,
    /// The keyspace's files cannot be written, for this reason. Writes are refused until they can. The write
    /// that first meets the failure has been made in memory, and may or may not outlive a crash.
    #[error("{0}")]
    Storage(Box<str>),
    /// A command answered with this error, in Redis's wording.
    #[error("{0}")]
    Command(Box<str>),
}

/// Why a keyspace could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A setting is outside its range.
    #[error("{setting} must be from {min} to {max}, not {value}")]
    OutOfRange {
        /// The setting's name.
        setting: &'static str,
        /// What was given.
        value: usize,
        /// The least that is allowed.
        min: usize,
        /// The most that is allowed.
        max: usize,
    },
    /// The keyspace's files cannot be loaded or created.
    #[error(transparent)]
    Storage(#[from] crate::StorageError),
    /// The operating system refused a thread or random numbers.
    #[error("the operating system refused a resource: {0}")]
    System(#[from] std::io::Error),
}
