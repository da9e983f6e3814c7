//! CONFIG.

use parking_lot::Mutex;

use super::{SessionHandler, help};
use crate::command::{Family, Keys, Outcome, Refusal, commands};
use crate::config::{SetError, logging};
use crate::persistence::StorageError;
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::dispatch::access;
use crate::server::feed;
use crate::server::persistence::storage;
use crate::text::glob_matches_ignore_case;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "server":
    "config|get", -3, [ADMIN NOSCRIPT LOADING STALE], Keys::None, get,
        "Gives the settings that match any of the patterns.";
    "config|set", -4, [ADMIN NOSCRIPT LOADING STALE EXCLUSIVE], Keys::None, set,
        "Changes all of the named settings, or none.";
    "config|rewrite", 2, [ADMIN NOSCRIPT LOADING STALE], Keys::None, rewrite,
        "Saves the running settings to the configuration file.";
    "config|resetstat", 2, [ADMIN NOSCRIPT LOADING STALE EXCLUSIVE], Keys::None, reset_stats,
        "Sets the statistics to zero.";
    "config|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
};

fn get(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (config, patterns) = (request.config(), &request.args[2..]);
    let found = match patterns {
        [plain] if !plain.iter().any(|byte| b"*?[\\".contains(byte)) => {
            config.values(|name| name.as_bytes().eq_ignore_ascii_case(plain))
        }
        _ => config
            .values(|name| patterns.iter().any(|pattern| glob_matches_ignore_case(pattern, name.as_bytes()))),
    };
    reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

fn set(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (changes, []) = request.args[2..].as_chunks() else { return Err(Refusal::SYNTAX) };
    let (server, before) = (request.server(), request.config());
    let changes = changes.iter().map(|&[name, value]| (name, value));
    feed::check_new_key(request, &before.with_changes(changes.clone()).map_err(Refusal::err)?)?;
    if request.session.park.is_some() {
        return Ok(());
    }
    let changed = server.reconfigure(|old| {
        let new = old.with_changes(changes)?;
        let fit = access::make_descriptors(new.maxclients, server.threads);
        if fit < new.maxclients {
            let reason = format!(
                "The operating system is not able to handle the specified number of clients, try with {fit}"
            );
            return Err(SetError::Refused { name: "maxclients".into(), reason });
        }
        if storage(&new).is_automatic() {
            let name = if new.appendonly { "appendonly" } else { "save" };
            let refused =
                |error: StorageError| SetError::Refused { name: name.into(), reason: error.to_string() };
            server.persistence.claim_folder().map_err(refused)?;
        }
        logging::update(old, &new);
        Ok(new)
    });
    changed.map_err(Refusal::err)?;
    let after = request.config();
    if (before.timeout, before.client_output_buffer_limit)
        != (after.timeout, after.client_output_buffer_limit)
    {
        // A silent client is otherwise not looked at again.
        server.clients.iter().for_each(|client| client.wake());
    }
    feed::follow_settings(request)?;
    if request.session.park.is_none() {
        reply.ok();
    }
    Ok(())
}

fn rewrite(request: &mut Request, reply: &mut Reply) -> Outcome {
    /// Otherwise older settings could overwrite newer ones.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let config = request.config();
    let file = config.file.as_ref().ok_or(Refusal::new("ERR The server is running without a config file"))?;
    config.rewrite(file).map_err(|error| Refusal::err(format_args!("Rewriting config file: {error}")))?;
    reply.ok();
    Ok(())
}

fn reset_stats(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.server().engine.reset_stats();
    request.server().observed.counters.reset();
    reply.ok();
    Ok(())
}
