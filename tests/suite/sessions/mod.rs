//! What connections do to each other: transactions, blocking, messages, tracking and CLIENT.

mod blocking;
mod client;
mod notifications;
mod pause;
mod pubsub;
mod tracking;
mod transactions;

use crate::support::{Client, Reply, Server, eventually, unix_ms};

/// Consecutive connections land on different request threads.
fn server() -> Server {
    Server::with(&["--threads", "3", "--enable-debug-command", "yes"])
}

/// Asserts that nothing has been pushed to the client, and that no reply is owed to it.
#[track_caller]
fn assert_silent(client: &mut Client) {
    let reply = client.run("PING quiet");
    assert!(reply.is(&"quiet".into()) || reply.is(&["pong", "quiet"].into()), "got {reply:?}");
}

/// A new client, once `line` has blocked it.
fn blocked(server: &Server, line: &str) -> Client {
    let (mut client, mut observer) = (server.client(), server.client());
    let id = client.run("CLIENT ID").int();
    client.send(line);
    eventually("it blocks", || observer.run(&format!("CLIENT LIST ID {id}")).text().contains("flags=b"));
    client
}

/// Runs the lines between MULTI and EXEC, and returns EXEC's reply.
fn exec(client: &mut Client, lines: &[&str]) -> Reply {
    client.pipeline([&["MULTI"], lines, &["EXEC"]].concat()).pop().unwrap()
}

/// Waits for a key to die without sending anything to the server, which would remove it.
fn outlive(client: &mut Client, key: &str) {
    let deadline = client.run(&format!("PEXPIRETIME {key}")).int();
    eventually("the deadline passes", || unix_ms() > deadline + 1);
}
