//! Who is served: the password, protected mode, `maxclients`, and HTTP that has strayed to the port.

use std::hint::black_box;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Request;
use crate::command::{Family, Flags, Keys, Outcome, Refusal, commands, is};
use crate::config::Config;
use crate::resp::Reply;
use crate::server::commands::SessionHandler;
use crate::server::flags::SessionFlags;
use crate::server::net::stream::Address;
use crate::server::session::Session;

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "connection":
    "auth", -2, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY], Keys::None, auth,
        "Gives the password, as the user `default`.";
};

const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";
const PROTECTED: &str = "-DENIED Ebbtide is running in protected mode: no password is set, so only clients \
    on the same machine are served. Set requirepass or, if the network is trusted, protected-mode no.\r\n";

/// The last words to a new connection that is not to be served.
pub(in crate::server) fn turn_away(config: &Config, peer: &Address, clients: usize) -> Option<&'static str> {
    if config.protected_mode && config.requirepass.is_none() && !peer.is_local() {
        return Some(PROTECTED);
    }
    (clients >= config.maxclients).then_some(TOO_MANY_CLIENTS)
}

pub(in crate::server) fn fit_maxclients(config: &mut Config, threads: usize) {
    let fit = make_descriptors(config.maxclients, threads);
    if fit < config.maxclients {
        tracing::warn!(
            maxclients = fit,
            "Lowered maxclients to fit the limit on open files; raise ulimit -n"
        );
        config.maxclients = fit;
    }
}

/// Raises the limit on open files for `maxclients`, and returns how many of them fit under it.
pub(in crate::server) fn make_descriptors(maxclients: usize, threads: usize) -> usize {
    /// For listeners, logs and data files; each request thread takes two more.
    const RESERVED: usize = 48;
    let reserved = RESERVED + 2 * threads;
    let (wanted, Rlimit { current, maximum }) = ((maxclients + reserved) as u64, getrlimit(Resource::Nofile));
    let mut limit = current.unwrap_or(u64::MAX);
    let raised = wanted.min(maximum.unwrap_or(u64::MAX));
    if limit < raised && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok() {
        limit = raised;
    }
    (limit.min(wanted) as usize).saturating_sub(reserved).max(1)
}

impl Session {
    pub(in crate::server) fn is_authenticated(&self) -> bool {
        !self.flags.contains(SessionFlags::UNAUTHENTICATED)
    }

    /// For a new or reset session. A password that is set later does not concern it.
    pub(in crate::server) fn log_out(&mut self, config: &Config) {
        self.flags.set(SessionFlags::UNAUTHENTICATED, config.requirepass.is_some());
    }
}

pub(in crate::server) fn admit(request: &mut Request) -> Outcome {
    if !request.session.is_authenticated() {
        request.session.log_out(&request.worker.config());
    }
    if request.session.is_authenticated() || request.command.spec.flags.contains(Flags::NO_AUTH) {
        return Ok(());
    }
    Err(Refusal::new("NOAUTH Authentication required."))
}

/// `login` is the user and password of HELLO's AUTH option.
pub(in crate::server) fn log_in_with_hello(request: &mut Request, login: Option<(&[u8], &[u8])>) -> Outcome {
    match login {
        Some((user, password)) => log_in(request, user, password),
        None if request.session.is_authenticated() => Ok(()),
        None => Err(Refusal::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> \
             AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol \
             version at the same time",
        )),
    }
}

fn log_in(request: &mut Request, user: &[u8], password: &[u8]) -> Outcome {
    let is_right = request.config().requirepass.as_ref().is_none_or(|secret| same_secret(secret, password));
    if user != b"default" || !is_right {
        request.worker.meter.counters.failed_logins.add(1);
        return Err(Refusal::new("WRONGPASS invalid username-password pair or user is disabled."));
    }
    request.session.flags.remove(SessionFlags::UNAUTHENTICATED);
    Ok(())
}

/// Takes a time that depends only on the length of the guess.
fn same_secret(secret: &[u8], guess: &[u8]) -> bool {
    let pairs = guess.iter().zip(secret.iter().cycle());
    pairs.fold(secret.len() ^ guess.len(), |difference, (a, b)| black_box(difference | usize::from(a ^ b)))
        == 0
}

fn auth(request: &mut Request, reply: &mut Reply) -> Outcome {
    match request.args[1..] {
        [_] if request.config().requirepass.is_none() => {
            return Err(Refusal::new(
                "ERR AUTH <password> called without any password configured for the default user. Are you \
                 sure your configuration is correct?",
            ));
        }
        [password] => log_in(request, b"default", password)?,
        [user, password] => log_in(request, user, password)?,
        _ => return Err(Refusal::SYNTAX),
    }
    reply.ok();
    Ok(())
}

/// Whether a request that is no command is a line of HTTP. A web page can make a browser send one to a local
/// port, with commands in its body.
pub(super) fn is_http(args: &[&[u8]]) -> bool {
    matches!(args, [_, _, version] if version.starts_with(b"HTTP/"))
        || args.first().is_some_and(|name| is(name, "post") || is(name, "host:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_turns_away_other_machines_until_there_is_a_password() {
        let tcp = |address: &str| Address::Tcp(address.parse().unwrap());
        let default = Config::default();
        for local in
            [tcp("127.0.0.1:1"), tcp("[::1]:1"), tcp("[::ffff:127.0.0.1]:1"), Address::Unix("s".into())]
        {
            assert_eq!(turn_away(&default, &local, 0), None);
        }
        for remote in [tcp("192.0.2.1:1"), tcp("[2001:db8::1]:1"), tcp("[::ffff:192.0.2.1]:1")] {
            assert_eq!(turn_away(&default, &remote, 0), Some(PROTECTED));
            assert_eq!(turn_away(&Config { protected_mode: false, ..default.clone() }, &remote, 0), None);
            assert_eq!(
                turn_away(&Config { requirepass: Some("x".into()), ..default.clone() }, &remote, 0),
                None
            );
        }
    }

    #[test]
    fn only_the_whole_password_matches() {
        assert!(same_secret(b"ab", b"ab"));
        for guess in ["", "a", "aB", "abab", "ab\0"] {
            assert!(!same_secret(b"ab", guess.as_bytes()), "{guess:?}");
        }
    }
}
