//! `ebbtide compare` and `ebbtide bench`, run as a user runs them.

mod bench;
mod compare;

use std::process::{Command, Output};

use serde_json::Value;

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebbtide"));
    command.args(arguments.split(' '));
    command
}

fn succeeded(mut command: Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The runs in the JSON that the program prints for `arguments`.
pub fn runs(arguments: &str) -> Vec<Value> {
    let json: Value = serde_json::from_str(&succeeded(command(&format!("{arguments} --json")))).unwrap();
    json["runs"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_refused(arguments: &str, cause: &str) {
    let output = command(arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains(cause), "{message}");
}
