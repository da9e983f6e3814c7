//! Replays `expiry_cases.json`: situations in which other servers were reported to get expiry wrong.

use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::support::{Reply, Server, unix_ms};

#[derive(Deserialize)]
struct Case {
    name: String,
    kind: String,
    steps: Vec<Step>,
}

/// A step sleeps, or sends, or checks the next reply, or sends and checks.
type Step = serde_json::Map<String, Value>;

/// `want` is a literal reply, `{"error": prefix}`, `{"between": [low, high]}` or `{"set": [items]}`.
fn matches(got: &Reply, want: &Value) -> bool {
    match (got, want) {
        (_, Value::Null) => got.is_nil(),
        (Reply::Int(got), Value::Number(want)) => want.as_i64() == Some(*got),
        (_, Value::String(want)) => got.as_bytes() == Some(want.as_bytes()),
        (Reply::Array(got), Value::Array(want)) => {
            got.len() == want.len() && got.iter().zip(want).all(|(got, want)| matches(got, want))
        }
        (Reply::Error(got), _) => want["error"].as_str().is_some_and(|prefix| got.starts_with(prefix)),
        (Reply::Int(got), _) => {
            <(i64, i64)>::deserialize(&want["between"]).is_ok_and(|(low, high)| (low..=high).contains(got))
        }
        (Reply::Array(got), _) => want["set"].as_array().is_some_and(|want| {
            got.len() == want.len() && want.iter().all(|want| got.iter().any(|got| matches(got, want)))
        }),
        _ => false,
    }
}

/// Replaces `{now_ms+N}` and `{now_s-N}`, which count from the start of the case.
fn expand(arg: &Value, start_ms: i64) -> String {
    let arg = arg.as_str().unwrap();
    let offset = |prefix| arg.strip_prefix(prefix)?.strip_suffix('}')?.parse::<i64>().ok();
    let time = offset("{now_ms").map(|ms| start_ms + ms).or(offset("{now_s").map(|s| start_ms / 1000 + s));
    time.map_or_else(|| arg.to_owned(), |time| time.to_string())
}

fn replay(server: &Server, case: &Case) -> Result<(), String> {
    let mut clients = [server.client(), server.client()];
    clients[0].ok("CONFIG SET notify-keyspace-events ''");
    clients[0].ok("FLUSHALL");
    let start_ms = unix_ms();
    for (index, step) in case.steps.iter().enumerate() {
        if let Some(ms) = step.get("sleep_ms") {
            thread::sleep(Duration::from_millis(ms.as_u64().unwrap()));
            continue;
        }
        let client = &mut clients[step["conn"].as_u64().unwrap() as usize];
        if let Some(Value::Array(args)) = step.get("send") {
            client.try_send(&args.iter().map(|arg| expand(arg, start_ms)).collect::<Vec<_>>()).unwrap();
        }
        if let Some(want) = step.get("want") {
            let got = client.try_read();
            if !got.as_ref().is_ok_and(|got| matches(got, want)) {
                return Err(format!(
                    "{}, step {}: {} got {got:?}",
                    case.name,
                    index + 1,
                    Value::from(step.clone())
                ));
            }
        }
    }
    Ok(())
}

fn assert_cases_pass(server: &Server, is_chosen: impl Fn(&str) -> bool) {
    let mut cases: Vec<Case> = serde_json::from_str(include_str!("expiry_cases.json")).unwrap();
    cases.retain(|case| is_chosen(&case.kind));
    assert!(!cases.is_empty());
    let failures: Vec<_> = cases.iter().filter_map(|case| replay(server, case).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_case_passes() {
    assert_cases_pass(&Server::start(), |_| true);
}

#[test]
fn dead_keys_are_never_seen_with_the_sweeper_off() {
    let server = Server::with(&["--enable-debug-command", "yes"]);
    server.client().ok("DEBUG SET-ACTIVE-EXPIRE 0");
    assert_cases_pass(&server, |kind| kind == "dead-key");
}
