//! Prefetching the members that scripts will look up, where their sources spell them out. These are only
//! hints.

use std::rc::Rc;

use smallvec::SmallVec;

use super::cache::Digest;
use super::engine::{Compiled, Name};
use super::lexer::Token::{self, Literal, Number, Word};
use crate::command::{Aims, Flags, Keyed};
use crate::keyspace::DbIndex;
use crate::server::commands::COMMANDS;
use crate::server::state::Server;

/// Most of a long script's calls are on branches that one run does not take.
const MOST_LOOKUPS: usize = 4;

/// What a call such as `redis.call('HGET', KEYS[1], 'state')` wants.
pub(super) struct Lookup {
    flags: Flags,
    /// Counted from zero.
    key: usize,
    member: Box<[u8]>,
}

pub(super) fn lookups(tokens: &[Token]) -> Box<[Lookup]> {
    let mut lookups: Vec<Lookup> = Vec::new();
    for lookup in (0..tokens.len()).filter_map(|start| lookup(&tokens[start..])) {
        let is_new = lookups.iter().all(|other| (other.key, &other.member) != (lookup.key, &lookup.member));
        if is_new && lookups.len() < MOST_LOOKUPS {
            lookups.push(lookup);
        }
    }
    lookups.into()
}

fn lookup(tokens: &[Token]) -> Option<Lookup> {
    let [Literal(Some(name)), Word(b","), Word(b"KEYS"), Word(b"["), Number(key), rest @ ..] = tokens else {
        return None;
    };
    let [Word(b"]"), Word(b","), Literal(Some(member)), ..] = *rest else { return None };
    let flags = COMMANDS.find(&[name])?.spec.flags;
    let key = usize::try_from(crate::text::parse_u64(key)?).ok()?.checked_sub(1)?;
    flags.intersects(Flags::AT_FIRST | Flags::AT_EACH).then(|| Lookup { flags, key, member: member.into() })
}

/// For a batch of requests, once the entries of their keys have been prefetched.
#[inline(never)]
pub(in crate::server) fn prefetch<'a>(
    server: &Server,
    db: DbIndex,
    requests: impl Iterator<Item = Keyed<'a>>,
) {
    let find = |request: Keyed<'a>| {
        let compiled = match request.spec.name {
            "eval" | "eval_ro" => server.scripts.find(Name::Source(request.args[1])),
            "evalsha" | "evalsha_ro" => server.scripts.find(Name::Digest(&Digest::parse(request.args[1])?)),
            _ => None,
        };
        Some((compiled?, request.hashes))
    };
    let scripts: SmallVec<[(Rc<Compiled>, &[u64]); 32]> = requests.filter_map(find).collect();
    let mut aims = Aims::default();
    for (compiled, hashes) in &scripts {
        for Lookup { flags, key, member } in &compiled.script.lookups {
            aims.add_for(*flags, &[member], hashes.get(*key..=*key).unwrap_or_default());
        }
    }
    aims.prefetch(&server.engine, db);
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_literal_members_of_numbered_keys_are_foreseen() {
        let source = b"redis.call('HGET', KEYS[2], 'a') redis.call('hset', KEYS[2], 'a', 1)
                       redis.call('set', KEYS[1], 'b') call('hget', KEYS[0], 'c')
                       call('hget', KEYS[1], ARGV[1]) call(\"sismember\", KEYS[1], \"d\")";
        let lookups = super::lookups(&super::super::lexer::tokens(source).unwrap());
        let found: Vec<_> = lookups.iter().map(|lookup| (lookup.key, &*lookup.member)).collect();
        assert_eq!(found, [(1, &b"a"[..]), (0, b"d")]);
    }
}
