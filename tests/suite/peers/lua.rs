//! Scripts, the sandbox and the bundled libraries answer as Valkey's do, error texts included.

use crate::support::{Program, Reply, Server};

/// One script a line, with `@@` for a line break.
const SCRIPTS: &str = include_str!("scripts.txt");

fn without_product_name(reply: Reply) -> Reply {
    match reply {
        Reply::Error(text) => Reply::Error(text.replace("Valkey", "Ebbtide")),
        other => other,
    }
}

#[test]
#[ignore = "needs real peers"]
fn scripts_answer_as_on_valkey() {
    let servers = [Server::start(), Program::Valkey.start(&[])];
    let mut disagreements = Vec::new();
    for connect in [Server::client, Server::client3] {
        let mut clients = servers.each_ref().map(connect);
        for script in SCRIPTS.lines() {
            let call = ["EVAL", &script.replace("@@", "\n"), "0"];
            let [ours, theirs] = clients.each_mut().map(|client| without_product_name(client.call(&call)));
            if ours != theirs {
                disagreements.push(format!("{script}\n  ours:   {ours:?}\n  Valkey: {theirs:?}"));
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
#[ignore = "needs real peers"]
fn patterns_match_as_on_valkey() {
    let seed = fastrand::u32(1..1 << 30).to_string();
    println!("seed {seed}");
    let call = ["EVAL", include_str!("patterns.lua"), "0", &seed];
    let replies = [Server::start(), Program::Valkey.start(&[])].map(|server| server.client().call(&call));
    let [Reply::Array(ours), Reply::Array(theirs)] = replies else { panic!("got {replies:?}") };
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}
