//! Error replies. Clients match on their wording, so it is Redis's.

use std::borrow::Cow;
use std::fmt::Display;

use crate::error::Error;
use crate::resp::{Mark, Reply};
use crate::value::MAX_MEMBERS;

/// After an error, whatever the handler had written is taken back.
pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

/// Takes back what a handler has written since `start`, if it failed or its reply was cut.
#[inline(always)]
pub(crate) fn whole_or_nothing(outcome: Outcome, reply: &mut Reply, start: Mark) -> Outcome {
    if outcome.is_ok() && !reply.is_cut() {
        return Ok(());
    }
    reply.rewind(start);
    outcome.and(Err(Refusal::REPLY_TOO_LARGE))
}

/// An error reply's text, from its code on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal(Cow<'static, str>);

/// How much of a client's text an error repeats.
const ECHO_BYTES: usize = 128;

impl Refusal {
    pub(crate) const SYNTAX: Refusal = Refusal::new("ERR syntax error");
    pub(crate) const WRONG_TYPE: Refusal =
        Refusal::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub(crate) const NOT_AN_INTEGER: Refusal = Refusal::new("ERR value is not an integer or out of range");
    pub(crate) const HASH_VALUE_NOT_AN_INTEGER: Refusal = Refusal::new("ERR hash value is not an integer");
    pub(crate) const NO_KEYS: Refusal = Refusal::new("ERR numkeys should be greater than 0");
    pub(crate) const NOT_A_FLOAT: Refusal = Refusal::new("ERR value is not a valid float");
    pub(crate) const NOT_POSITIVE: Refusal = Refusal::new("ERR value is out of range, must be positive");
    pub(crate) const OVERFLOW: Refusal = Refusal::new("ERR increment or decrement would overflow");
    pub(crate) const NO_SUCH_KEY: Refusal = Refusal::new("ERR no such key");
    pub(crate) const NO_SUCH_DATABASE: Refusal = Refusal::new("ERR DB index is out of range");
    pub(crate) const TOO_LARGE: Refusal =
        Refusal::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    pub(crate) const OUT_OF_MEMORY: Refusal =
        Refusal::new("OOM command not allowed when used memory > 'maxmemory'.");
    /// Never sent: see [`super::Call::may_retry`].
    pub(crate) const NOT_YET: Refusal = Refusal::new("TRYAGAIN");
    pub(crate) const REPLY_TOO_LARGE: Refusal =
        Refusal::new("ERR the command ran, but its reply is larger than max-reply-size");

    /// `text` starts with its code.
    pub(crate) const fn new(text: &'static str) -> Refusal {
        Refusal(Cow::Borrowed(text))
    }

    /// With the code `ERR`.
    #[cold]
    pub(crate) fn err(message: impl Display) -> Refusal {
        Refusal::from(format!("ERR {message}"))
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    /// The start of a client's argument, for use in a message.
    pub(crate) fn echo(arg: &[u8]) -> Cow<'_, str> {
        String::from_utf8_lossy(&arg[..arg.len().min(ECHO_BYTES)])
    }

    /// For a command that could bring a collection to this size.
    #[inline(always)]
    pub(crate) fn unless_members_fit(members: usize) -> Outcome {
        if members > MAX_MEMBERS {
            return Err(Refusal::err(format_args!(
                "a set, sorted set or hash may have at most {MAX_MEMBERS} members"
            )));
        }
        Ok(())
    }

    pub(crate) fn arity(command: &str) -> Refusal {
        Refusal::err(format_args!("wrong number of arguments for '{command}' command"))
    }

    pub(crate) fn invalid_expire_time(command: &str) -> Refusal {
        Refusal::err(format_args!("invalid expire time in '{command}' command"))
    }

    pub(super) fn unknown_subcommand(container: &str, subcommand: &[u8]) -> Refusal {
        let (subcommand, container) = (Refusal::echo(subcommand), container.to_uppercase());
        Refusal::err(format_args!("unknown subcommand '{subcommand}'. Try {container} HELP."))
    }

    /// For a subcommand whose options make no sense.
    pub(crate) fn subcommand_syntax(args: &[&[u8]]) -> Refusal {
        let (container, subcommand) = (Refusal::echo(args[0]).to_uppercase(), Refusal::echo(args[1]));
        Refusal::err(format_args!(
            "unknown subcommand or wrong number of arguments for '{subcommand}'. Try {container} HELP."
        ))
    }

    pub(super) fn unknown_command(name: &[u8], args: &[&[u8]]) -> Refusal {
        let mut start = String::new();
        for arg in args {
            let Some(room @ 1..) = ECHO_BYTES.checked_sub(start.len()) else { break };
            start += &format!("'{}' ", Refusal::echo(&arg[..arg.len().min(room)]));
        }
        Refusal::err(format_args!(
            "unknown command '{}', with args beginning with: {start}",
            Refusal::echo(name)
        ))
    }
}

/// The text starts with its code.
impl From<String> for Refusal {
    fn from(text: String) -> Refusal {
        Refusal(Cow::Owned(text))
    }
}

/// The library's errors that have a wording in Redis.
const WORDINGS: [(Error, Refusal); 7] = [
    (Error::WrongType, Refusal::WRONG_TYPE),
    (Error::NotAnInteger, Refusal::NOT_AN_INTEGER),
    (Error::NotAnInteger, Refusal::HASH_VALUE_NOT_AN_INTEGER),
    (Error::Overflow, Refusal::OVERFLOW),
    (Error::NoSuchDatabase, Refusal::NO_SUCH_DATABASE),
    (Error::TooLarge, Refusal::TOO_LARGE),
    (Error::OutOfMemory, Refusal::OUT_OF_MEMORY),
];

impl From<Error> for Refusal {
    #[cold]
    fn from(error: Error) -> Refusal {
        match (WORDINGS.into_iter().find(|(known, _)| *known == error), error) {
            (Some((_, refusal)), _) => refusal,
            (None, Error::Command(text)) => Refusal::from(String::from(text)),
            (None, other) => Refusal::err(other),
        }
    }
}

impl From<Refusal> for Error {
    #[cold]
    fn from(refusal: Refusal) -> Error {
        let known = WORDINGS.into_iter().find(|(_, wording)| *wording == refusal);
        known.map_or_else(|| Error::Command(refusal.0.into()), |(error, _)| error)
    }
}
