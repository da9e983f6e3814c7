//! Sends the same random commands to Ebbtide and to a real Valkey, and compares the replies in RESP2 and
//! RESP3, the keyspace events and the data that is left.
//!
//! The commands come from `templates/`, which is read at run time. `EBBTIDE_SEED` and `EBBTIDE_ROUNDS` choose
//! other and more rounds.

mod duel;
pub mod grammar;
mod rules;

use std::collections::BTreeSet;

use crate::support::{Program, Server};
use duel::Duel;
use grammar::Grammar;

fn assert_agreement(program: Program, families: &[&str]) {
    let grammar = Grammar::load(families);
    let seeds = crate::seeding::seeds(60);
    let first_seed = seeds.start;
    let mut duel = Duel::against_valkey(program);
    for seed in seeds {
        duel.round(&grammar, seed);
    }
    for (title, account) in &duel.disagreements {
        println!("{title}: {account}");
    }
    let count = duel.disagreements.len();
    drop(duel);
    assert!(count == 0, "{families:?} disagree in {count} ways with EBBTIDE_SEED={first_seed}");
}

macro_rules! families {
    ($($family:ident),*) => {
        pub const FAMILIES: &[&str] = &[$(stringify!($family)),*];
        $(
            #[test]
            #[ignore = "needs real peers"]
            fn $family() {
                assert_agreement(Program::Ebbtide, &[stringify!($family)]);
            }
        )*
    };
}

families!(
    strings,
    keys,
    expiry,
    bitmaps,
    hyperloglog,
    lists,
    hashes,
    field_ttls,
    sets,
    sorted_sets,
    streams,
    sort,
    dump,
    transactions,
    pubsub,
    scripts,
    server,
    persistence,
    replication,
    cluster
);

#[test]
#[ignore = "needs real peers"]
fn all_types_on_the_same_keys() {
    assert_agreement(
        Program::Ebbtide,
        &["strings", "keys", "expiry", "lists", "hashes", "sets", "sorted_sets"],
    );
}

/// Each adds `templates/large/` to a family, so that its values pass the sizes at which forms change.
mod large {
    use super::*;

    macro_rules! large_families {
        ($($family:ident),*) => {$(
            #[test]
            #[ignore = "needs real peers"]
            fn $family() {
                let family = stringify!($family);
                assert_agreement(Program::Ebbtide, &[family, &format!("large/{family}")]);
            }
        )*};
    }

    large_families!(hyperloglog, lists, hashes, field_ttls, sets, sorted_sets, streams);
}

/// A failure here is a fault in a template: it lacks a rule that its replies need.
#[test]
#[ignore = "needs real peers"]
fn valkey_agrees_with_itself() {
    FAMILIES.iter().for_each(|family| assert_agreement(Program::Valkey, &[family]));
}

#[test]
fn every_command_has_a_template() {
    let grammar = Grammar::load(FAMILIES);
    let mut rng = fastrand::Rng::with_seed(0);
    let drawn = (0..20_000).flat_map(|_| grammar.draw(grammar.pick(&mut rng), &mut rng));
    let covered: BTreeSet<_> = drawn.map(|command| command[0].to_ascii_lowercase()).collect();
    let table = Server::start().client().run("COMMAND");
    let names = table.items().iter().map(|command| command[0].text());
    let missing: Vec<_> = names.filter(|name| !covered.contains(name.as_bytes())).collect();
    assert!(missing.is_empty(), "no template sends {missing:?}");
}
